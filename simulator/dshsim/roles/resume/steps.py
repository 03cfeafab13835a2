"""Steps for plugins that resume failed turns. Timings and limits come from the profile's `[resume]` table."""

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector
lazy from dshsim.roles.resume.agent_loop import RepeatKind

step = StepCollector()


@step("a turn fails", "a turn fails in another session")
def fail_turn(context: StepContext) -> None:
    """Fail a web request in a new session with a transient error."""
    context.world.resume.fail()


@step("a turn fails with each transient error")
def fail_transiently(context: StepContext) -> None:
    """Fail a request in a new session for each status in `resume.transient`."""
    context.world.resume.fail(*context.world.resume.rules.transient)


@step("a turn fails with each permanent error")
def fail_permanently(context: StepContext) -> None:
    """Fail a request in a new session for each status in `resume.permanent`."""
    context.world.resume.fail_permanently()


@step("a turn fails unseen, and the plugin is loaded again")
def fail_before_reload(context: StepContext) -> None:
    """Fail a turn while the plugin is unloaded. Requires `resume.after_reload`."""
    context.world.resume.fail_unseen("reload")


@step("a turn fails unseen, and the host restarts")
def fail_before_restart(context: StepContext) -> None:
    """Fail a turn with the plugin unloaded, leaving the session only on disk. Requires `resume.after_restart`."""
    context.world.resume.fail_unseen("restart")


@step("the web user writes in that session during the grace")
def send_during_grace_period(context: StepContext) -> None:
    """Start a successful turn 1 second after the failure."""
    context.world.resume.require_grace()
    context.world.web.send(*context.pop_script(), in_session_of=context.world.web)


@step("the plugin is unloaded during the grace")
def unload_during_grace_period(context: StepContext) -> None:
    """Unload the plugin permanently."""
    context.world.resume.require_grace()
    context.world.lifecycle.unload_plugin()


@step("a resume succeeds, and the next turn fails just {side} the cooldown ends")
def fail_near_end_of_cooldown(context: StepContext, side: str) -> None:
    """Complete one resume, then fail a turn just before or after (`side`) the end of the cooldown."""
    context.world.resume.fail_near_end_of_cooldown(early=side == "before")


@step("resume number {number} fails just {side} its back-off ends")
def fail_near_end_of_backoff(context: StepContext, number: int, side: str) -> None:
    """Fail `number` resumes, the last just before or after (`side`) its back-off ends. Must be the first step."""
    context.world.resume.fail_near_end_of_back_off(number, early=side == "before")


@step("the back-off reaches its ceiling, and a resume fails just {side} that")
def fail_near_ceiling(context: StepContext, side: str) -> None:
    """Fail a resume just before or after (`side`) the end of the first capped back-off."""
    context.world.resume.fail_near_ceiling(early=side == "before")


@step("the plugin has used up its resumes")
def exhaust_resumes(context: StepContext) -> None:
    """Fail `resume.max_in_a_row` resumes, each just after its back-off."""
    context.world.resume.use_up()


@step("the plugin's last allowed resume has succeeded")
def exhaust_resumes_with_success(context: StepContext) -> None:
    """Run `resume.max_in_a_row` resumes, of which only the last succeeds, and wait for its back-off."""
    context.world.resume.use_up(last_succeeds=True)


@step("the web user writes in that session, and the turn fails")
def fail_user_turn(context: StepContext) -> None:
    """Send generated text in the latest resume's session, and fail the resulting turn."""
    context.world.resume.fail_again("user")


@step("the web user types what the plugin last sent, and the turn fails")
def fail_turn_with_resume_text(context: StepContext) -> None:
    """Send the exact text of the latest resume as the web user, and fail the resulting turn."""
    context.world.resume.fail_again("typed")


@step("a scheduled turn fails in that session")
def fail_scheduled_turn(context: StepContext) -> None:
    """Start a failing turn from another plugin, without user intervention."""
    context.world.resume.fail_again("scheduler")


@step.check("the plugin gives up on a model that fails for good")
def expect_bounded_resumes(context: StepContext) -> None:
    """Assert at most `resume.max_in_a_row` resumes (50 if unlimited); report the count."""
    context.world.resume.keep_failing()


@step("the agent keeps repeating its {repeated}")
def start_loop(context: StepContext, repeated: RepeatKind) -> None:
    """Repeat the agent's messages or calls (`repeated`) in a new session. Requires `resume.loop_guard`."""
    context.world.resume.repeat(repeated)


@step("the agent repeats its {repeated} once less than the guard allows")
def start_loop_below_threshold(context: StepContext, repeated: RepeatKind) -> None:
    """Repeat the agent's messages or calls (`repeated`) once less than the threshold, then complete the turn."""
    context.world.resume.repeat(repeated, enough=False)


@step("the agent is gone when the plugin first tries to stop it")
def inject_missing_agent_fault(context: StepContext) -> None:
    """Make `agents.get` return nothing for about 2 seconds while the turn runs."""
    context.world.resume.loop.fail_cancel("gone")


@step("the plugin's first cancel throws")
def inject_cancel_error(context: StepContext) -> None:
    """Make `agent.cancel` throw for about 2 seconds."""
    context.world.resume.loop.fail_cancel("throws")


@step.check("the plugin stops the turn and starts it again")
def expect_turn_restarted(context: StepContext) -> None:
    """Assert cancellation at the threshold (up to 2 messages later), then the guard's text in time."""
    context.world.resume.loop.expect_restart()


@step.check("the plugin resumes it", "the plugin resumes each of them")
def expect_resumed(context: StepContext) -> None:
    """Assert `resume.text` within 2 seconds after the grace period (1 minute after start-up)."""
    context.world.resume.expect_resumed()


@step.check("the plugin holds back")
def expect_cooldown_respected(context: StepContext) -> None:
    """Assert no resume or, with `resume.defers`, one resume after the cooldown or back-off."""
    context.world.resume.expect_held_back()


@step.check("the plugin sends nothing", "the plugin sends nothing more")
def expect_no_more_resumes(context: StepContext) -> None:
    """Assert no unexpected turn during grace period, back-off and 30 more seconds."""
    context.world.resume.watch.expect_silence()


@step("that is what the agent does at each resume")
def script_resumes(context: StepContext) -> None:
    """Run the preceding script for each `resume.text`."""
    context.world.host.model.add_script(context.world.resume.rules.text, context.pop_script())
