"""The base class of the two hand-over evaluators, with the shared criteria and the verdict computation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dshsim.cordis import Json
from dshsim.host.turns import extract_text
from dshsim.roles.hand_over.evaluation.logged_turns import EventsBySession, LoggedTurn, build_logged_turns, format_event
from dshsim.roles.hand_over.evaluation.records import HandOverEvaluation, OldSessionState, Round
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.simulation.outcome import Criterion, CriterionStatus

STOP_TIMEOUT_MS = 1000
"""The time within which a cancelled turn must end."""
NO_SUCCESSOR_REASON = "the old turn was stopped and no new session followed, which is worse than running in parallel"

type CriterionResult = tuple[CriterionStatus, str, list[str]]
"""A criterion's status, reason and evidence."""


class HandOverEvaluator(ABC):
    """Evaluates one hand-over against the criteria. Subclasses read the evidence from host events or from a log."""

    _timestamp_error_ms = 0
    """The maximum delay of `started_ms` relative to the host's events."""

    def __init__(
        self, old_session: str, new_session: str, started_ms: int, events: EventsBySession, profile: HandOverSection
    ) -> None:
        self._profile = profile
        self._started_ms = started_ms
        self._old_turns = build_logged_turns(old_session, events)
        self._new_turns = build_logged_turns(new_session, events)

    @property
    @abstractmethod
    def round(self) -> Round | None: ...

    @property
    def session_state(self) -> OldSessionState | None:
        return None if self._old_turns is None else "running" if self.running_turn else "idle"

    @property
    def running_turn(self) -> LoggedTurn | None:
        """The old session's turn that was running when the hand-over began."""
        return next((turn for turn in self._old_turns or () if self._was_running(turn)), None)

    @property
    def ritual_turns(self) -> list[LoggedTurn]:
        """The old session's ritual turns. A plugin that retries the ritual has several."""
        earliest_ms = self._started_ms - self._timestamp_error_ms
        return [turn for turn in self._old_turns or () if turn.started_ms >= earliest_ms and self._is_ritual(turn)]

    @property
    def opening_message(self) -> str | None:
        """The new session's first message from the hand-over. Context that a plugin injects may precede the message."""
        if not self._new_turns:
            return None
        texts = (extract_text(prompt["data"].get("content")) for prompt in self._new_turns[0].prompts)
        return next((text for text in texts if text.startswith(self._profile.marks.opening)), self._new_turns[0].prompt)

    def evaluate(self) -> HandOverEvaluation:
        """Check every criterion, and return the results with the overall verdict."""
        # In order of severity, because the verdict names the first failure.
        results_by_criterion = {
            "successor": self._check_successor(),
            "overlap": self.check_overlap(),
            "1": self._check_card(),
            "2": self._check_stop(),
            "3": self._check_ritual_if_expected(),
            "3′": self._check_round_a(),
            "4": self._check_new_session(),
        }
        criteria = [Criterion(name, *criterion_result) for name, criterion_result in results_by_criterion.items()]
        verdict, reason = self._compute_verdict(criteria)
        return HandOverEvaluation(
            verdict, reason, self.round, self.session_state, sorted(criteria, key=lambda criterion: criterion.name)
        )

    def check_overlap(self) -> CriterionResult:
        """Check that the turns running or queued at the start of the hand-over ended before the new session started."""
        if (started_ms := self._get_successor_ms()) is None:
            return "not-applicable", "there is no new session", []
        if self._old_turns is None:
            return "unverified", "the old session's events are needed", []
        queued_turns = (turn for turn in self._old_turns if turn.queued_ms < self._started_ms <= turn.started_ms)
        old_turns = [turn for turn in (self.running_turn, *queued_turns) if turn and not self._is_ritual(turn)]
        if not old_turns:
            return "not-applicable", "the old session was idle", []
        evidence = [
            *self._format_successor_evidence(),
            *map(format_event, filter(None, [old_turns[-1].start, old_turns[-1].end])),
        ]
        if old_turns[-1].ended_ms > started_ms + STOP_TIMEOUT_MS:
            return "failed", "the stop had no effect: the old session's work ran beside the new session", evidence
        return "passed", "the old session's work ended before the new session began", evidence

    @abstractmethod
    def _check_successor(self) -> CriterionResult: ...

    @abstractmethod
    def _check_card(self) -> CriterionResult: ...

    @abstractmethod
    def _check_stop(self) -> CriterionResult: ...

    @abstractmethod
    def _check_ritual(self) -> CriterionResult: ...

    @abstractmethod
    def _check_new_session(self) -> CriterionResult: ...

    @abstractmethod
    def _has_ritual_timed_out(self) -> bool: ...

    @abstractmethod
    def _get_successor_ms(self) -> int | None:
        """Return the Unix time at which the new session started, or None if there is no new session."""

    @abstractmethod
    def _format_successor_evidence(self) -> list[str]: ...

    def _check_ritual_if_expected(self) -> CriterionResult:
        if not self._profile.features.ritual:
            return "not-applicable", "the profile disclaims the ritual", []
        return ("not-applicable", "this is round A", []) if self.round == "A" else self._check_ritual()

    def _check_round_a(self) -> CriterionResult:
        markers, opening_message, evidence = (
            self._profile.marks,
            self.opening_message,
            self._format_successor_evidence(),
        )
        if self.round != "A":
            return "not-applicable", "this is not round A", []
        if self._get_successor_ms() is None:
            return "not-applicable", "there is no new session", []
        if turns := self.ritual_turns:
            return (
                "failed",
                "the old session was sent the ritual all the same",
                [*evidence, format_event(turns[0].prompts[0])],
            )
        if opening_message is None:
            return "unverified", "the new session's events are needed", evidence
        if not {"plan", "ledger"} & set(self._profile.features.material):
            return "passed", "the ritual was skipped", evidence
        # The recent thread may quote an earlier hand-over.
        header = opening_message.partition(markers.thread)[0]
        if markers.without_notes not in header:
            return "failed", "the new session is not told that it lacks the plan and the ledger", evidence
        if markers.plan in header or markers.ledger in header:
            return "failed", "the new session is given the plan or the ledger, which are switched off", evidence
        return "passed", "the ritual was skipped, and the new session is told why", evidence

    def _describe_ritual_timeout(self, timed_out_at_ms: int, evidence: Sequence[str]) -> CriterionResult:
        note_calls = self._find_note_calls()
        completion_suffix = (
            f", and was done {(note_calls[-1]['time'] - timed_out_at_ms) / 1000:.0f} s later" if note_calls else ""
        )
        return "failed", f"the ritual timed out{completion_suffix}", [*evidence, *map(format_event, note_calls)]

    def _compute_verdict(self, criteria: Sequence[Criterion]) -> tuple[CriterionStatus, str]:
        ritual_criterion = next(criterion for criterion in criteria if criterion.name == "3")
        is_late = ritual_criterion.status == "failed" and self._has_ritual_timed_out() and bool(self._find_note_calls())
        for status in "failed", "unverified", "half-passed":
            for criterion in criteria:
                is_exempt = (criterion is ritual_criterion and is_late) or (criterion.name, status) == (
                    "overlap",
                    "unverified",
                )
                if criterion.status == status and not is_exempt:
                    return criterion.status, f"criterion {criterion.name}: {criterion.reason}"
        return (
            ("half-passed", f"criterion 3: {ritual_criterion.reason}")
            if is_late
            else ("passed", "every criterion holds")
        )

    def _was_running(self, turn: LoggedTurn) -> bool:
        # A turn that starts at the hand-over's timestamp and keeps running must have started after the stop.
        started_after_stop = turn.started_ms == self._started_ms and turn.ended_ms > self._started_ms + STOP_TIMEOUT_MS
        if started_after_stop or self._is_ritual(turn):
            return False
        if turn.end_reason != "aborted":
            return turn.started_ms <= self._started_ms < turn.ended_ms
        return turn.started_ms <= self._started_ms <= turn.ended_ms + self._timestamp_error_ms

    def _is_ritual(self, turn: LoggedTurn) -> bool:
        return turn.prompt.startswith(self._profile.marks.ritual)

    def _find_ritual_outputs(self) -> list[Json]:
        """Return the agent's outputs from the first ritual turn on, because a later turn may complete the ritual."""
        if not (ritual_turns := self.ritual_turns):
            return []
        turns = [turn for turn in self._old_turns or () if turn.start["seq"] >= ritual_turns[0].start["seq"]]
        return [event for turn in turns for event in turn.outputs if not event["data"].get("interrupted")]

    def _find_note_calls(self) -> list[Json]:
        """Return the first two tool calls in the ritual's outputs that write the plan or the ledger."""
        tool_names = self._profile.notes.write_plan.tool, self._profile.notes.write_ledger.tool
        return [event for event in self._find_ritual_outputs() if event["data"].get("name") in tool_names][
            : len(tool_names)
        ]
