"""Steps for plugins that hand a full session over to a new session."""

from collections.abc import Sequence

from dshsim.errors import NotApplicable
from dshsim.host.script import Say, Work
from dshsim.roles.hand_over.evaluation.records import OldSessionState, Round
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector
lazy from dshsim.roles.hand_over.sessions import SessionLabel

step = StepCollector()
_STEP_INTERVAL_SECONDS = 10


@step("hand-over is switched {switch}")
def set_hand_over_enabled(context: StepContext, switch: bool) -> None:
    """Set hand-over to `switch` in the config file. Config edits do not notify a running plugin."""
    context.world.hand_over.panel.configure(enabled=switch)


@step("the hand-over threshold is {fraction}")
def set_threshold(context: StepContext, fraction: float) -> None:
    """Configure `fraction` of the context window as the level that triggers a card."""
    context.world.hand_over.panel.configure(threshold=fraction)


@step("the hand-over cooldown is {duration}")
def set_cooldown(context: StepContext, duration: float) -> None:
    """Configure `duration` as the period without cards after a hand-over."""
    context.world.hand_over.panel.configure(cooldown_minutes=duration / 60)


@step("the round is {round}")
def set_round(context: StepContext, round: Round) -> None:
    """Disable the plan and the ledger if `round` is A; enable both if `round` is B."""
    context.world.hand_over.panel.configure(notes=round == "B")


@step("the ritual's timeout is {duration}")
def set_ritual_timeout(context: StepContext, duration: float) -> None:
    """Configure `duration` as the timeout for writing the old session's notes."""
    context.world.hand_over.panel.configure(ritual_timeout_seconds=duration)


@step("the ritual's timeout is at its maximum")
def set_max_ritual_timeout(context: StepContext) -> None:
    """Set the ritual's timeout to `hand_over.timings.max_ritual_timeout_seconds`."""
    set_ritual_timeout(context, context.world.hand_over.timings.max_ritual_timeout_seconds)


@step("the ritual's timeout is above its maximum")
def set_excessive_ritual_timeout(context: StepContext) -> None:
    """Set the ritual's timeout to 100 seconds above `hand_over.timings.max_ritual_timeout_seconds`."""
    set_ritual_timeout(context, context.world.hand_over.timings.max_ritual_timeout_seconds + 100)


@step("the plugin takes the window to be {number} tokens")
def override_context_window(context: StepContext, number: int) -> None:
    """Configure the plugin with a context window of `number` tokens, overriding the model's."""
    context.world.hand_over.panel.configure(window_tokens=number)


@step("the plugin is asked for its config")
def reload_config(context: StepContext) -> None:
    """Call the plugin's config reload route."""
    context.world.hand_over.panel.reload()


@step("the profile claims the ritual")
def require_ritual(context: StepContext) -> None:
    """Require `hand_over.features.ritual`; otherwise the case is not applicable."""
    context.world.hand_over.require_features("ritual")


@step("the profile claims that a hand-over survives a failed ritual")
def require_ritual_fallback(context: StepContext) -> None:
    """Require `hand_over.features.ritual` and `ritual_fallback`."""
    context.world.hand_over.require_features("ritual", "ritual_fallback")


@step("the agent will work until the countdown has been deferred")
def script_work_until_deferred(context: StepContext) -> None:
    """Script tool calls every 10 seconds, for half the deferrals in `hand_over.timings`."""
    timings = context.world.hand_over.timings
    if not timings.max_deferrals:
        raise NotApplicable("the profile has hand_over.timings.max_deferrals = 0")
    duration_seconds = _STEP_INTERVAL_SECONDS + timings.compute_delay_range(timings.max_deferrals // 2)[0]
    context.script.append(Work(duration_seconds, every=_STEP_INTERVAL_SECONDS))


@step("the agent will work beyond the last deferral")
def script_work_beyond_deferrals(context: StepContext) -> None:
    """Script tool calls for three times the longest countdown."""
    timings = context.world.hand_over.timings
    context.script.append(Work(3 * timings.compute_delay_range(timings.max_deferrals)[1], every=_STEP_INTERVAL_SECONDS))


@step("the agent will work for most of the pause after a rejection")
def script_work_during_rejection_pause(context: StepContext) -> None:
    """Script tool calls for 90% of `hand_over.timings.rejection_pause_seconds`."""
    pause_seconds = context.world.hand_over.timings.rejection_pause_seconds
    context.script.append(Work(0.9 * pause_seconds, every=pause_seconds / 10))


@step("the agent will speak until just before the ritual's timeout")
def script_reply_until_timeout(context: StepContext) -> None:
    """Stream one message until 10 seconds before the configured timeout."""
    duration_seconds = context.world.hand_over.panel.get_ritual_timeout_range()[0]
    context.script.append(Say(context.world.text(length=400), seconds=max(duration_seconds - 10, duration_seconds / 2)))


@step("the agent will speak beyond the ritual's timeout")
def script_reply_beyond_timeout(context: StepContext) -> None:
    """Stream one message for twice the maximum timeout."""
    duration_seconds = 2 * context.world.hand_over.timings.max_ritual_timeout_seconds
    context.script.append(Say(context.world.text(length=400), seconds=duration_seconds))


@step("the plan and the ledger will hold {content}")
def set_notes_content(context: StepContext, content: Sequence[str]) -> None:
    """Generate the plan and the ledger with `content`, for any writer. Must precede start-up."""
    context.world.lifecycle.require_not_started("set the content of the plan and the ledger")
    context.world.hand_over.notes.content_kinds = content


@step("the agent will write the plan and the ledger")
def script_note_writes(context: StepContext) -> None:
    """Script one call of the plugin's tool for the plan, and one for the ledger."""
    context.script += context.world.hand_over.notes.calls()


@step("that is the agent's answer to the ritual")
def script_ritual(context: StepContext) -> None:
    """Use the preceding script as the response to the ritual, instead of writing notes. Must precede start-up."""
    context.world.hand_over.script_ritual(*context.pop_script())


@step("that is what the agent does in each new session")
def script_new_sessions(context: StepContext) -> None:
    """Run the preceding script for each new session's first message. Must precede start-up."""
    context.world.hand_over.script_new_sessions(*context.pop_script())


@step("a plan and a ledger are on disk", "someone else rewrites the plan and the ledger")
def seed_notes(context: StepContext) -> None:
    """Write the plan and the ledger directly to disk, bypassing the plugin and the agent."""
    context.world.hand_over.notes.plant()


@step('the old session has the workspace "{text}", the model "{model:text}" and the permission "{permission:text}"')
def open_old_session(context: StepContext, text: str, model: str, permission: str) -> None:
    """Create the old session in workspace `text` with `model` and `permission`, preserving the host's defaults."""
    context.world.hand_over.sessions.open_old(text, model, permission)


@step("the web user sends a request in {session}", "the web user pastes {number} characters in {session}")
def send_request_in_session(context: StepContext, session: SessionLabel, number: int = 40) -> None:
    """Send a request of `number` characters (default: 40) that runs the script in `session`."""
    context.world.hand_over.sessions.send(session, *context.pop_script(), text=context.world.text(length=number))


@step("{session} reaches {number} tokens")
def fill_context(context: StepContext, session: SessionLabel, number: int) -> None:
    """Complete a two-step web turn in `session` that reports `number` tokens."""
    context.world.hand_over.sessions.fill(session, number)


@step("{session} reaches a level of {fraction}")
def fill_context_to_level(context: StepContext, session: SessionLabel, fraction: float) -> None:
    """Fill `session` to `fraction` of the default model's context window."""
    context.world.hand_over.sessions.fill_to_level(session, fraction)


@step("the web user agrees to the hand-over")
def accept_hand_over(context: StepContext) -> None:
    """Wait for the card and press its accept button."""
    context.world.hand_over.cards.decide(agree=True)


@step("the web user rejects the hand-over")
def reject_hand_over(context: StepContext) -> None:
    """Press the card's reject button."""
    context.world.hand_over.cards.decide(agree=False)


@step("it is {duration} since the card")
def wait_since_card(context: StepContext, duration: float) -> None:
    """Advance the clock to `duration` after the latest card."""
    context.world.advance_clock_to(context.world.hand_over.cards.offered_at + duration)


@step("it is {duration} since the hand-over")
def wait_since_hand_over(context: StepContext, duration: float) -> None:
    """Advance the clock to `duration` after the end of the latest hand-over."""
    context.world.advance_clock_to(context.world.hand_over.latest.ended_at + duration)


@step("the pause after the rejection has ended")
def wait_for_rejection_pause(context: StepContext) -> None:
    """Advance to `hand_over.timings.rejection_pause_seconds` after the latest card."""
    wait_since_card(context, context.world.hand_over.timings.rejection_pause_seconds)


@step("the cooldown is about to end")
def wait_until_before_cooldown_end(context: StepContext) -> None:
    """Advance to 4 seconds before the cooldown ends."""
    wait_since_hand_over(context, context.world.hand_over.panel.cooldown_minutes * 60 - 4)


@step("the cooldown has ended")
def wait_until_cooldown_end(context: StepContext) -> None:
    """Advance to 1 second after the cooldown ends."""
    wait_since_hand_over(context, context.world.hand_over.panel.cooldown_minutes * 60 + 1)


@step.check("the plugin reports that hand-over is switched {switch}")
def expect_enabled_state(context: StepContext, switch: bool) -> None:
    """Assert that the plugin's state route reports hand-over as `switch`."""
    context.world.hand_over.panel.expect_enabled(switch)


@step.check("the plugin reports a level of {fraction} for {session}")
def expect_level(context: StepContext, fraction: float, session: SessionLabel) -> None:
    """Assert that the reported level of `session` equals `fraction`, within 0.005."""
    context.world.hand_over.cards.expect_level(session, fraction)


@step.check("the plugin gives an advisory, and writes a ledger by itself")
def expect_advisory(context: StepContext) -> None:
    """Assert a logged advisory and a ledger file."""
    context.world.hand_over.cards.expect_advisory(given=True)


@step.check("the plugin gives no advisory, and writes no ledger")
def expect_no_advisory(context: StepContext) -> None:
    """Assert no logged advisory and no ledger file."""
    context.world.hand_over.cards.expect_advisory(given=False)


@step.check("a card is offered for {session}")
def expect_card(context: StepContext, session: SessionLabel) -> None:
    """Assert that a new card for `session` is visible within 10 minutes; diagnose any failure."""
    context.world.hand_over.cards.expect(session)


@step.check("a card is offered for {session}, unless the cooldown survives a restart")
def expect_card_after_restart(context: StepContext, session: SessionLabel) -> None:
    """Assert a card for `session`, or no card if `hand_over.cooldown_survives_restart` is set."""
    context.world.hand_over.cards.expect_after_restart(session)


@step.check("no card is offered")
def expect_no_card(context: StepContext) -> None:
    """Wait until idle; assert no card beyond those already matched."""
    context.world.hand_over.cards.expect_none()


@step.check("no card has been offered so far")
def expect_no_card_yet(context: StepContext) -> None:
    """Assert, without waiting, that no new card exists."""
    context.world.hand_over.cards.expect_none(so_far=True)


@step.check("the card is withdrawn as rejected")
def expect_card_rejected(context: StepContext) -> None:
    """Assert that the page shows no card and reports the rejection."""
    context.world.hand_over.cards.expect_rejection_kept()


@step.check("the session is handed over")
def expect_hand_over(context: StepContext) -> None:
    """Wait for a completed hand-over, like every assertion about it. The timeout is 15 minutes with default timings."""
    context.world.hand_over.latest.expect()


@step.check("the hand-over begins {duration} to {interval} after its card")
def expect_hand_over_delay(context: StepContext, duration: float, interval: float) -> None:
    """Assert that the stop, ritual or new session first occurs `duration` to `interval` after the card."""
    context.world.hand_over.latest.expect_delay(duration, interval)


@step.check("the hand-over begins when the countdown ends")
def expect_countdown(context: StepContext) -> None:
    """Assert that the delay after the card matches the countdown and heartbeat in `hand_over.timings`."""
    context.world.hand_over.latest.expect_countdown(is_deferred=False)


@step.check("the hand-over begins after the last deferral")
def expect_deferred_countdown(context: StepContext) -> None:
    """Assert that the delay after the card matches the countdown plus all deferrals."""
    context.world.hand_over.latest.expect_countdown(is_deferred=True)


@step.check("the hand-over passes")
def expect_pass(context: StepContext) -> None:
    """Assert that the latest hand-over meets every criterion."""
    context.world.hand_over.latest.expect_pass()


@step.check("the hand-over at least half passes")
def expect_at_least_half_pass(context: StepContext) -> None:
    """Assert that the hand-over passes or half passes. A half pass becomes the verdict."""
    context.world.hand_over.latest.expect_pass(at_least_half=True)


@step.check("every criterion but the ritual's holds")
def expect_pass_without_ritual(context: StepContext) -> None:
    """Assert every criterion except the ritual's, for a model that never responds."""
    context.world.hand_over.latest.expect_pass_without_ritual()


@step.check("it was round {round}, with the old session {click}")
def expect_round_and_state(context: StepContext, round: Round, click: OldSessionState) -> None:
    """Assert that the config selects `round`, and that the host's events show the old session in state `click`."""
    context.world.hand_over.latest.expect_case(round, click)


@step.check("the plugin's log records the hand-over")
def expect_log_lines(context: StepContext) -> None:
    """Assert card, stop, pack and new-session lines, in any order."""
    context.world.hand_over.latest.expect_log_lines()


@step.check("the old turn is interrupted")
def expect_old_turn_interrupted(context: StepContext) -> None:
    """Assert a user abort, with the partial answer marked interrupted."""
    context.world.hand_over.latest.expect_interruption()


@step.check("the ritual starts a turn of the old session at once")
def expect_immediate_ritual(context: StepContext) -> None:
    """Assert that the ritual is queued, not steered, and received within 1 second."""
    context.world.hand_over.latest.expect_ritual_at_once()


@step.check("the ritual's turn ends in an error after {number} retries")
def expect_ritual_retries(context: StepContext, number: int) -> None:
    """Assert that the host logs `number` model retries and an error ending for the ritual's turn."""
    context.world.hand_over.latest.expect_ritual_retries(number)


@step.check("the ritual times out after {duration} to {interval}")
def expect_ritual_timeout(context: StepContext, duration: float, interval: float) -> None:
    """Assert that the page reports a ritual timeout, and that the hand-over took `duration` to `interval`."""
    context.world.hand_over.latest.expect_ritual_timeout(duration, interval)


@step.check("the ritual times out as configured")
def expect_configured_timeout(context: StepContext) -> None:
    """Assert a ritual timeout at the configured or default value. An excessive value may be clamped or ignored."""
    context.world.hand_over.latest.expect_configured_timeout()


@step.check("the hand-over goes on without an answer to the ritual")
def expect_unanswered_ritual(context: StepContext) -> None:
    """Assert that the hand-over continues between the ritual's failure and timeout, and reports no answer."""
    context.world.hand_over.latest.expect_unanswered_ritual()


@step.check("the agent's plan and ledger are on disk")
def expect_notes_written(context: StepContext) -> None:
    """Assert that both files contain the agent's text, and that the ledger's name has its write time, to the second."""
    context.world.hand_over.notes.expect_written()


@step.check("the new session is given the plan, the ledger, the recent thread and the transcript")
def expect_material_with_notes(context: StepContext) -> None:
    """Assert three marked sections and the transcript's path in the first message."""
    context.world.hand_over.latest.expect_material(with_notes=True)


@step.check("the new session is given the recent thread and the transcript alone")
def expect_material_without_notes(context: StepContext) -> None:
    """Assert that the first message omits the stored plan and ledger."""
    context.world.hand_over.latest.expect_material(with_notes=False)


@step.check("the new session is given the material that the profile claims")
def expect_claimed_material(context: StepContext) -> None:
    """Assert that the first message has `hand_over.features.material`. Round A excludes the plan and ledger."""
    context.world.hand_over.latest.expect_claimed_material()


@step.check("the new session inherits the workspace, the model and the permission")
def expect_inherited_settings(context: StepContext) -> None:
    """Assert that the new session's directory, workspace, model and permission equal the old session's."""
    context.world.hand_over.latest.expect_inheritance()


@step.check("the new session is titled as a continuation")
def expect_continuation_title(context: StepContext) -> None:
    """Assert that the new session's title starts with `hand_over.title`."""
    context.world.hand_over.latest.expect_title()


@step.check("the other session is untouched")
def expect_other_session_unaffected(context: StepContext) -> None:
    """Assert that the other session completes its turns, receives no plugin message, and leaks no content."""
    context.world.hand_over.latest.expect_other_untouched()


@step.check("the chain has {number} link", "the chain has {number} links")
def expect_chain_length(context: StepContext, number: int) -> None:
    """Assert exactly `number` hand-overs, and report their count and timing."""
    context.world.hand_over.lineage.expect_chain(number, number)


@step.check("after {duration} the chain has {number} link", "after {duration} the chain has {number} links")
def expect_chain_after(context: StepContext, duration: float, number: int) -> None:
    """Wait for `duration`, then assert exactly `number` hand-overs. Fail early if the count exceeds `number`."""
    context.world.hand_over.lineage.expect_chain_after(duration, number, number)


@step.check("the chain has at least {number} links, at least {duration} apart")
def expect_spaced_chain(context: StepContext, number: int, duration: float) -> None:
    """Assert at least `number` hand-overs, at intervals of at least `duration`."""
    context.world.hand_over.lineage.expect_chain(number, seconds_apart=duration)


@step.check("after {duration} the chain has at least {number} links, at least {interval} apart")
def expect_spaced_chain_after(context: StepContext, duration: float, number: int, interval: float) -> None:
    """Wait for `duration`, then assert at least `number` hand-overs. Fail early on a gap shorter than `interval`."""
    context.world.hand_over.lineage.expect_chain_after(duration, number, seconds_apart=interval)
