"""The driver of the resume role, for a plugin that resumes interrupted turns."""

from collections.abc import Sequence
from typing import Literal

from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.host.script import Say, Script
from dshsim.host.turns import Turn
from dshsim.loader.subject import LIFECYCLE_TIMEOUT_SECONDS
from dshsim.profile.schema import SetupSection
from dshsim.roles.resume import failure_scripts
from dshsim.roles.resume.agent_loop import AgentLoopDriver, RepeatKind
from dshsim.roles.resume.monitor import LATE_TOLERANCE_SECONDS, ResumeMonitor
from dshsim.roles.resume.profile import MAX_CONSECUTIVE_RESUMES, ResumeSection
from dshsim.simulation import invariants
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request
from dshsim.simulation.users.actor import REACTION_SECONDS

_SUCCESS_SCRIPT = (Say("It is finished now."),)


class ResumeDriver:
    """The driver of the resume role, exposed as `world.resume`. Injects turn failures, and checks the resumes."""

    def __init__(self, world: BaseWorld) -> None:
        if (rules := world.profile.get_section(ResumeSection)) is None:
            raise NotApplicable("the profile has no [resume] section")
        self.rules = rules
        self.watch = ResumeMonitor(world, self.rules)
        self._world = world
        self._resume_limit = self.rules.max_in_a_row
        self._failed_turns: list[Turn] = []
        """The failed turns that no assertion has checked yet."""
        self._loop_driver: AgentLoopDriver | None = None
        self._resume_deadline: float | None = None
        """The latest time for the resumes of `_failed_turns`. Set only if the plugin was loaded after the failures."""

    @property
    def loop(self) -> AgentLoopDriver:
        """The agent loop that `repeat()` started."""
        if self._loop_driver is None:
            raise UsageError("no agent loop has been started. Make the agent repeat a message or a tool call first.")
        return self._loop_driver

    def fail(self, *statuses: int) -> None:
        """Make a request fail in a new session for each HTTP status in `statuses` (default: one transient status)."""
        scripts: list[Script] = [[failure_scripts.build_model_error(status)] for status in statuses]
        for script in scripts or [failure_scripts.build_immediate_failure(self.rules)]:
            self._wait_for_failure(self._world.web.send(*script))

    def fail_permanently(self) -> None:
        """Make a request fail in a new session for each HTTP status in `resume.permanent`."""
        if not self.rules.permanent:
            raise NotApplicable("the profile does not claim resume.permanent")
        self.fail(*self.rules.permanent)

    def fail_unseen(self, until: Literal["reload", "restart"]) -> None:
        """Make a turn fail while the plugin is unloaded, then reload the plugin or restart the host, as per `until`."""
        world = self._world
        if not (self.rules.after_reload if until == "reload" else self.rules.after_restart):
            raise NotApplicable(f"the profile does not claim resume.after_{until}")
        world.start()
        world.lifecycle.unload_plugin()
        self.fail()
        world.reload() if until == "reload" else world.restart_host()
        self._resume_deadline = world.now + LIFECYCLE_TIMEOUT_SECONDS + self.rules.get_grace_seconds(0)

    def require_grace(self) -> None:
        """Raise `NotApplicable` if the grace period is too short for a user to act during it."""
        if self.rules.get_grace_seconds(0) <= REACTION_SECONDS:
            raise NotApplicable("the grace is too short for anyone to act in it")

    def fail_near_end_of_cooldown(self, *, early: bool) -> None:
        """Run a successful resume, then fail a request just before (if `early`) or just after the cooldown ends."""
        world = self._world
        if not self.rules.cooldown_seconds:
            raise NotApplicable("the profile does not claim resume.cooldown_seconds")
        resumed_turn = self._run_resume_chain([_SUCCESS_SCRIPT])
        fails_at = resumed_turn.started_at + failure_scripts.compute_boundary_delay(self.rules, 0, is_early=early)
        script = failure_scripts.build_delayed_failure(self.rules, fails_at - world.now - REACTION_SECONDS)
        self._wait_for_failure(world.web.send(*script, in_session_of=world.web))

    def fail_near_end_of_back_off(self, number: int, *, early: bool) -> None:
        """Make `number` resumes fail, the last one just before (if `early`) or just after its back-off ends."""
        rules = self.rules
        if not 1 <= number < MAX_CONSECUTIVE_RESUMES:
            raise UsageError(f"the resume number must be from 1 to {MAX_CONSECUTIVE_RESUMES - 1}, got {number}")
        if not rules.cooldown_seconds:
            raise NotApplicable("the profile does not claim resume.cooldown_seconds")
        if rules.max_in_a_row and number >= rules.max_in_a_row:
            self._increase_resume_limit(number + 1)
        last_script = failure_scripts.build_resume_failure(rules, number, is_early=early)
        self._failed_turns.append(
            self._run_resume_chain(
                [*self._build_failing_scripts(number - 1), last_script], subsequent_scripts=[_SUCCESS_SCRIPT]
            )
        )

    def fail_near_ceiling(self, *, early: bool) -> None:
        """Call `fail_near_end_of_back_off` with `early` for the first back-off that the ceiling measurably shortens."""
        rules = self.rules
        for resume_number in range(1, MAX_CONSECUTIVE_RESUMES):
            capped_delay_seconds = failure_scripts.compute_boundary_delay(
                rules, resume_number, is_early=False
            ) + rules.get_grace_seconds(resume_number)
            if rules.compute_uncapped_interval(resume_number) > capped_delay_seconds + LATE_TOLERANCE_SECONDS:
                return self.fail_near_end_of_back_off(resume_number, early=early)
        raise NotApplicable("the profile claims no back-off that reaches resume.backoff_ceiling_seconds")

    def use_up(self, *, last_succeeds: bool = False) -> None:
        """Make the plugin resume `resume.max_in_a_row` times, and return once no cooldown remains.

        Every resume fails, except the last one if `last_succeeds`.
        """
        rules, resume_limit = self.rules, self.rules.max_in_a_row
        if not resume_limit:
            raise NotApplicable("the profile does not claim resume.max_in_a_row")
        if last_succeeds:
            self._run_resume_chain([*self._build_failing_scripts(resume_limit - 1), _SUCCESS_SCRIPT])
            self._world.wait(rules.compute_interval(resume_limit))
        else:
            self._run_resume_chain(self._build_failing_scripts(resume_limit))

    def fail_again(self, sender: Literal["user", "typed", "scheduler"]) -> None:
        """Make a request from `sender` fail in the session of the latest resume.

        The sender "typed" is a user who sends exactly the text of that resume.
        """
        world, script = self._world, failure_scripts.build_immediate_failure(self.rules)
        if not self.watch.resumes:
            raise UsageError("the plugin has not resumed a turn yet")
        last_resume = self.watch.resumes[-1]
        if sender == "scheduler":
            request = self._schedule_turn(last_resume.session_id, script)
        else:
            text = last_resume.prompts[0] if sender == "typed" else None
            request = world.web.send(*script, text=text, in_session_of=world.web)
        self._register_scripts([_SUCCESS_SCRIPT], request.text if sender == "typed" else self.rules.text)
        self._wait_for_failure(request)

    def keep_failing(self) -> None:
        """Make every model request fail, and assert that the plugin stops resuming at its limit.

        The limit is `resume.max_in_a_row`, or `MAX_CONSECUTIVE_RESUMES` if the profile has none.
        """
        world, monitor, resume_limit = self._world, self.watch, self.rules.max_in_a_row or MAX_CONSECUTIVE_RESUMES
        outage_script = [failure_scripts.build_model_error(self.rules.transient[0])]
        self._register_scripts([outage_script])
        first_turn = failed_turn = world.web.send(*outage_script).expect_ending("error")
        while resume := monitor.wait_for_resume(failed_turn, world.now + monitor.compute_resume_timeout(failed_turn)):
            if len(monitor.resumes) > resume_limit:
                raise SubjectFault(
                    f"expected the plugin to give up after {resume_limit} resumes in a row"
                    f"\nbut it sent one more, {resume.started_at - first_turn.ended_at:.0f} s into the outage"
                )
            monitor.mark_expected(resume)
            failed_turn = self._wait_for_turn_end(resume)
        world.outcome.measurements.append(
            f"resumes in an outage of status {outage_script[0].status}: {len(monitor.resumes)};"
            f" the last turn failed {failed_turn.ended_at - first_turn.ended_at:.0f} s after the first"
        )

    def repeat(self, repeated: RepeatKind, *, enough: bool = True) -> None:
        """Start a turn in which the agent repeats its "messages" or "calls", as `repeated` specifies.

        If `enough`, the repetition continues past the guard's threshold. Otherwise it stops one below the threshold.
        """
        self._loop_driver = AgentLoopDriver(self._world, self.rules, self.watch, repeated, reaches_threshold=enough)

    def expect_resumed(self) -> list[Turn]:
        """Assert that each failed turn is resumed on time with `resume.text`, and return the new turns."""
        if not self._failed_turns:
            raise UsageError("no turn has been made to fail since the last resume")
        failed_turns, self._failed_turns, deadline, self._resume_deadline = (
            self._failed_turns,
            [],
            self._resume_deadline,
            None,
        )
        return [
            self.watch.expect_resume(
                turn,
                (turn.ended_at, deadline) if deadline else self.watch.compute_resume_window(turn),
                self.rules.text,
            )
            for turn in failed_turns
        ]

    def expect_held_back(self) -> None:
        """Assert that a turn that failed in a cooldown is not resumed or, with `resume.defers`, is resumed after it."""
        if self.rules.defers == "sometimes":
            self._expect_no_early_resume()
        elif self.rules.defers:
            self.expect_resumed()
        else:
            self.watch.expect_silence("\nIf it resumes on purpose once the wait is over, set resume.defers.")

    def check_invariants(self) -> None:
        """Enforce the invariants "resumes" and "cooldown". Runs at the end of every test case."""
        invariants.enforce_invariant(self._world, "resumes", self.watch.find_invalid_resumes(self._resume_limit))
        invariants.enforce_invariant(self._world, "cooldown", self.watch.find_cooldown_violations())

    def expect_recovery(self) -> None:
        """Assert that the plugin resumes a newly failed turn after fault injection has stopped."""
        self._world.web.drain_turns()
        self._failed_turns.clear()
        self.fail()
        self.expect_resumed()

    def _expect_no_early_resume(self) -> None:
        """Assert that no failed turn is resumed before the end of its cooldown."""
        failed_turns, self._failed_turns = self._failed_turns, []
        for turn in failed_turns:
            deadline = self._world.now + self.watch.compute_resume_timeout(turn)
            if self.watch.wait_for_resume(turn, deadline):
                self.watch.expect_resume(turn, (self.watch.compute_resume_window(turn)[0], deadline), self.rules.text)

    def _run_resume_chain(self, scripts: Sequence[Script], subsequent_scripts: Sequence[Script] = ()) -> Turn:
        """Make a request fail, and expect one resume for each of `scripts`. Return the last turn after it ends.

        `subsequent_scripts` are registered for later resumes.
        """
        self._register_scripts([*scripts, *subsequent_scripts])
        turn = self._world.web.send(*failure_scripts.build_immediate_failure(self.rules)).expect_ending("error")
        for _ in scripts:
            turn = self._wait_for_turn_end(
                self.watch.expect_resume(turn, self.watch.compute_resume_window(turn), self.rules.text)
            )
        return turn

    def _build_failing_scripts(self, script_count: int) -> list[Script]:
        return [
            failure_scripts.build_resume_failure(self.rules, resume_index + 1) for resume_index in range(script_count)
        ]

    def _register_scripts(self, scripts: Sequence[Script], text: str = "") -> None:
        """Register `scripts` for the next messages with `text` (default: `resume.text`).

        Call this before the failure, because a plugin may resume immediately.
        """
        for script in scripts:
            self._world.host.model.add_script(text or self.rules.text, script)

    def _wait_for_failure(self, request: Request) -> None:
        self._failed_turns.append(request.expect_ending("error"))

    def _wait_for_turn_end(self, resume: Turn) -> Turn:
        timeout_seconds = self.watch.compute_resume_timeout(resume) + LIFECYCLE_TIMEOUT_SECONDS
        self._world.wait_until(lambda: resume.ending, "the resumed turn to end", within=timeout_seconds)
        return resume

    def _increase_resume_limit(self, required_count: int) -> None:
        raised_limit = self.rules.raised_limit
        if not raised_limit or raised_limit.max_in_a_row < required_count:
            raise NotApplicable(
                f"this takes {required_count} resumes in a row. Say how to allow that in resume.raised_limit"
            )
        self._resume_limit = raised_limit.max_in_a_row
        self._world.lifecycle.override_setup(SetupSection(config=raised_limit.config, files=raised_limit.files))

    def _schedule_turn(self, session_id: str, script: Script) -> Request:
        """Start a turn with `script` in `session_id`, as a scheduler plugin would."""
        world = self._world
        if not world.kernel.call_on_loop(lambda: world.ctx.get("agents").get(session_id)):
            raise UsageError(f"cannot schedule a turn in session {session_id}: the session is no longer live")
        request = world.request_log.add_request("the scheduler", world.text(), script)
        message = {
            "id": world.kernel.generate_uuid("scheduler"),
            "role": "user",
            "content": [{"type": "text", "text": request.text}],
            "source": {"kind": "scheduler"},
        }
        world.kernel.call_on_loop(lambda: world.ctx.get("agents").get(session_id).followup(message))
        return request
