"""Checks of the turns that the plugin starts against the `[resume]` section of its profile."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from dshsim.errors import SubjectFault
from dshsim.host.turns import Turn
from dshsim.roles.resume.profile import ResumeSection
from dshsim.roles.resume.turn_index import SessionTurnIndex
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import quote_text
from dshsim.utils.word_boundaries import contains_text

LATE_TOLERANCE_SECONDS = 2
"""The maximum tolerated delay of a resume after its due time."""
_EARLY_TOLERANCE_SECONDS = 0.01
_IDLE_MARGIN_SECONDS = 30
"""The time to wait beyond the grace period and the back-off before concluding that no resume follows."""


class ResumeMonitor:
    """Finds the plugin's resumes, and checks their timing, text and number."""

    def __init__(self, world: BaseWorld, rules: ResumeSection) -> None:
        self._world = world
        self._rules = rules
        self._turn_index = SessionTurnIndex(world)
        self._expected_turn_ids: set[int] = set()

    @property
    def resumes(self) -> list[Turn]:
        """The turns that the plugin has started."""
        return list(filter(self._turn_index.is_resume, self._world.turns))

    def count_consecutive_failures(self, turn: Turn) -> int:
        """Return the number of consecutive unsuccessful resumes in the session, up to and including `turn`."""
        resumes = itertools.takewhile(self._turn_index.is_resume, self._turn_index.iter_backward_from(turn))
        return len(list(itertools.takewhile(lambda resume: resume.ending != "completed", resumes)))

    def find_previous_resume(self, turn: Turn) -> Turn | None:
        """Return the latest resume in the session of `turn`, up to and including `turn`, or None."""
        return next(filter(self._turn_index.is_resume, self._turn_index.iter_backward_from(turn)), None)

    def compute_resume_window(self, failed_turn: Turn) -> tuple[float, float]:
        """Return the earliest and the latest allowed time for the resume of `failed_turn`."""
        failure_count, previous_resume = (
            self.count_consecutive_failures(failed_turn),
            self.find_previous_resume(failed_turn),
        )
        grace_seconds = self._rules.get_grace_seconds(failure_count)
        cooldown_ends_at = (
            previous_resume.started_at + self._rules.compute_interval(failure_count) if previous_resume else 0
        )
        return (
            max(failed_turn.ended_at + grace_seconds, cooldown_ends_at),
            max(failed_turn.ended_at, cooldown_ends_at) + grace_seconds + LATE_TOLERANCE_SECONDS,
        )

    def wait_for_resume(self, failed_turn: Turn, deadline: float) -> Turn | None:
        """Return the first resume after `failed_turn` in its session, or None if none starts by `deadline`."""
        world = self._world

        def find_resume() -> Turn | None:
            return next(filter(self._turn_index.is_resume, self._turn_index.list_turns_after(failed_turn)), None)

        world.kernel.run_until(
            lambda: world.turns[-1] is not failed_turn and find_resume(), timeout=max(0, deadline - world.now)
        )
        return find_resume()

    def expect_resume(self, failed_turn: Turn, time_window: tuple[float, float], text: str) -> Turn:
        """Assert that the plugin resumes `failed_turn` within `time_window` with `text`, and return the resume."""
        window_start, window_end = time_window
        resume = self.wait_for_resume(failed_turn, window_end)
        expectation = (
            f"expected the plugin to resume {self._describe_turn(failed_turn)}"
            f" from {window_start - failed_turn.ended_at:.1f} to {window_end - failed_turn.ended_at:.1f} s"
            " after it ended"
        )
        if resume is None:
            raise SubjectFault(f"{expectation}\nbut it had sent nothing by then")
        if not window_start - _EARLY_TOLERANCE_SECONDS <= resume.started_at <= window_end:
            raise SubjectFault(f"{expectation}\nbut it did after {resume.started_at - failed_turn.ended_at:.1f} s")
        if not any(contains_text(prompt, text) for prompt in resume.prompts):
            raise SubjectFault(
                f"expected the plugin to send {quote_text(text)}\nbut it sent {quote_text(resume.prompts[0])}"
            )
        self.mark_expected(resume)
        return resume

    def expect_silence(self, hint: str = "") -> None:
        """Assert that no unexpected resume has started, or starts after all turns end. Append `hint` to the error."""
        world = self._world
        world.try_wait_until(lambda: self._find_unexpected_resume() or all(turn.ending for turn in world.turns))
        turn_count = len(world.turns)
        timeout_seconds = max(map(self.compute_resume_timeout, world.turns), default=_IDLE_MARGIN_SECONDS)
        if not self._find_unexpected_resume():
            world.kernel.run_until(
                lambda: len(world.turns) > turn_count and self._find_unexpected_resume(), timeout=timeout_seconds
            )
        if resume := self._find_unexpected_resume():
            previous_turns = itertools.islice(self._turn_index.iter_backward_from(resume), 1, 2)
            timing_description = "".join(
                f" {resume.started_at - turn.ended_at:.1f} s after {self._describe_turn(turn)}"
                for turn in previous_turns
            )
            raise SubjectFault(
                f"expected the plugin to send nothing more"
                f"\nbut it sent {quote_text(resume.prompts[0])}{timing_description}{hint}"
            )

    def compute_resume_timeout(self, turn: Turn) -> float:
        """Return the seconds to wait for a resume of `turn` before concluding that the plugin will not resume it."""
        failure_count = self.count_consecutive_failures(turn)
        return (
            self._rules.get_grace_seconds(failure_count)
            + self._rules.compute_interval(failure_count)
            + _IDLE_MARGIN_SECONDS
        )

    def mark_expected(self, resume: Turn) -> None:
        """Exempt `resume` from `expect_silence`."""
        self._expected_turn_ids.add(id(resume))

    def find_invalid_resumes(self, limit: int | None) -> Iterator[str]:
        """Yield a message for each resume of a turn that did not fail, and each consecutive resume over `limit`."""
        world, resumes = self._world, self._list_regular_resumes()
        resume_ids = set(map(id, resumes))
        # Count resumes by send time, because a user's message may wait in the inbox and run between two resumes.
        send_times_by_session = defaultdict[str, list[float]](list)
        for resume in resumes:
            bisect.insort(send_times_by_session[resume.session_id], resume.sent_at)
        for resume in resumes:
            sent_at = resume.sent_at
            earlier_turns = itertools.islice(self._turn_index.iter_backward_from(resume), 1, None)
            ended_turns = (turn for turn in earlier_turns if turn.ended_at <= sent_at)
            if not (previous_turn := next(ended_turns, None)):
                continue
            ended_at = previous_turn.ended_at
            was_stopped = previous_turn.ending == "aborted" and world.web.has_cancelled(ended_at - 1, ended_at)
            if previous_turn.ending == "completed" or was_stopped:
                turn_description = self._describe_turn(previous_turn)
                yield f"expected no resume of a turn that had not failed\nbut one followed {turn_description}"
            resetting_turns = (
                turn
                for turn in itertools.chain([previous_turn], ended_turns)
                if id(turn) not in resume_ids or turn.ending != "error"
            )
            reset_at = next((turn.started_at for turn in resetting_turns), 0)
            unload_times = (timestamp for timestamp in world.lifecycle.unload_timestamps if timestamp <= sent_at)
            counted_since = max([reset_at, *unload_times])
            send_times = send_times_by_session[previous_turn.session_id]
            if limit and bisect.bisect(send_times, sent_at) - bisect.bisect(send_times, counted_since) > limit:
                turn_description = self._describe_turn(previous_turn)
                yield f"expected {limit} resumes in a row at most\nbut one more followed {turn_description}"

    def find_cooldown_violations(self) -> Iterator[str]:
        """Yield a message for each resume sent within `resume.cooldown_seconds` of the previous one in its session."""
        last_send_times: dict[str, float] = {}
        for resume in self._list_regular_resumes():
            previous_sent_at = last_send_times.get(resume.session_id, -math.inf)
            last_send_times[resume.session_id] = resume.sent_at
            was_reloaded = self._world.lifecycle.was_unloaded(previous_sent_at, resume.sent_at)
            if (
                resume.sent_at - previous_sent_at < self._rules.cooldown_seconds - _EARLY_TOLERANCE_SECONDS
                and not was_reloaded
            ):
                yield (
                    f"expected {self._rules.cooldown_seconds:g} s between two resumes of a session"
                    f"\nbut one came after {resume.sent_at - previous_sent_at:.1f} s"
                )

    def _list_regular_resumes(self) -> list[Turn]:
        """Return the resumes that have `resume.text`, excluding the loop guard's messages."""
        loop_guard = self._rules.loop_guard
        matching_resumes = (resume for resume in self.resumes if contains_text(resume.prompts[0], self._rules.text))
        return [
            resume
            for resume in matching_resumes
            if not (loop_guard and contains_text(resume.prompts[0], loop_guard.text))
        ]

    def _find_unexpected_resume(self) -> Turn | None:
        return next((resume for resume in self.resumes if id(resume) not in self._expected_turn_ids), None)

    def _describe_turn(self, turn: Turn) -> str:
        description_parts = [turn.error or turn.ending or "running"]
        if failure_count := self.count_consecutive_failures(turn):
            description_parts.append(f"resume {failure_count} in a row")
        if previous_resume := self.find_previous_resume(turn):
            description_parts.append(f"{turn.ended_at - previous_resume.started_at:.1f} s after the last resume")
        return f"turn {turn.number} ({'; '.join(description_parts)})"
