"""The criteria of a hand-over in a scenario, evaluated from the host's events."""

from collections.abc import Sequence
from dataclasses import dataclass

from dshsim.roles.hand_over.evaluation.evaluator import (
    NO_SUCCESSOR_REASON,
    STOP_TIMEOUT_MS,
    CriterionResult,
    HandOverEvaluator,
)
from dshsim.roles.hand_over.evaluation.log_parser import format_iso_time
from dshsim.roles.hand_over.evaluation.logged_turns import EventsBySession, format_event
from dshsim.roles.hand_over.evaluation.records import Round
from dshsim.roles.hand_over.profile import HandOverSection

_TIMEOUT_TOLERANCE_MS = 1000


@dataclass(frozen=True)
class CardOffer:
    """An offered card. A card emits no host event, so the data comes from the plugin's log or state route."""

    session_id: str
    timestamp_ms: int
    evidence: str


@dataclass
class HandOverAttempt:
    """One hand-over, complete or incomplete."""

    old_session: str
    started_ms: int
    """The Unix time of the first host event: the stop, the ritual's message or the new session's creation."""
    offer: CardOffer | None
    ritual_sent_ms: int | None = None
    new_session: str = ""
    created_ms: int | None = None
    opened_ms: int | None = None
    """The Unix time at which the new session received its first message."""


@dataclass(frozen=True)
class PluginState:
    """The plugin state that the criteria require in addition to the host's events."""

    round: Round | None = None
    """The configured round, or None if the setting changed during the test case."""
    ritual_timeout_seconds: float = 0
    reported_ritual_result: object = None
    note_errors: Sequence[str] = ()
    """One description for each note that the agent wrote and the plugin did not store."""
    failure_evidence: Sequence[str] = ()
    """Lines that are added to the evidence if there is no new session. They affect no criterion's status."""


class EventEvaluator(HandOverEvaluator):
    """Evaluates a `HandOverAttempt` from the host's events and the `PluginState`."""

    def __init__(
        self, attempt: HandOverAttempt, events: EventsBySession, profile: HandOverSection, plugin_state: PluginState
    ) -> None:
        super().__init__(attempt.old_session, attempt.new_session, attempt.started_ms, events, profile)
        self._attempt = attempt
        self._plugin_state = plugin_state

    @property
    def round(self) -> Round:
        return self._plugin_state.round or ("A" if self._attempt.ritual_sent_ms is None else "B")

    def _check_successor(self) -> CriterionResult:
        if self._attempt.new_session:
            return "passed", "a new session followed", self._format_successor_evidence()
        if (turn := self.running_turn) and turn.end and turn.end_reason == "aborted":
            return "failed", NO_SUCCESSOR_REASON, [format_event(turn.end), *self._plugin_state.failure_evidence]
        return "not-applicable", "nothing was stopped", []

    def _check_card(self) -> CriterionResult:
        if offer := self._attempt.offer:
            return "passed", "a card was offered", [offer.evidence]
        return "failed", "neither the page nor the log had a card before the hand-over", []

    def _check_stop(self) -> CriterionResult:
        if not (turn := self.running_turn):
            return "not-applicable", "the old session was idle", []
        evidence = [format_event(turn.end or turn.start)]
        if turn.ended_ms <= self._started_ms + STOP_TIMEOUT_MS:
            return "passed", "the old turn was stopped", evidence
        is_late = turn.end_reason == "aborted"
        return "failed", "the old turn was stopped too late" if is_late else "the old turn was not stopped", evidence

    def _check_ritual(self) -> CriterionResult:
        sent_ms, created_ms = self._attempt.ritual_sent_ms, self._attempt.created_ms
        if created_ms is None:
            return "not-applicable", "there is no new session", []
        if sent_ms is None:
            return "failed", "the old session was sent no message that begins with hand_over.marks.ritual", []
        completed_turn = next((turn for turn in self.ritual_turns if turn.end_reason == "completed"), None)
        response_events = self._find_note_calls() or (completed_turn.outputs if completed_turn else [])
        evidence = [f"{format_iso_time(sent_ms)} the ritual is sent", *self._format_successor_evidence()]
        if not response_events or response_events[-1]["time"] > created_ms:
            if self._has_ritual_timed_out():
                return self._describe_ritual_timeout(created_ms, evidence)
            reason = "the new session was created before the old session had answered the ritual"
            return "failed", reason, [*evidence, *(format_event(turn.end) for turn in self.ritual_turns if turn.end)]
        evidence += map(format_event, response_events[-4:])
        if self._plugin_state.note_errors:
            return (
                "failed",
                "the plugin did not store the notes that the agent wrote",
                [*self._plugin_state.note_errors],
            )
        if self._plugin_state.reported_ritual_result == self._profile.results.weak:
            return "half-passed", "the ritual was judged only by a change of its files", evidence
        return "passed", "the old session answered the ritual", evidence

    def _check_new_session(self) -> CriterionResult:
        if self._attempt.new_session:
            return "passed", "a new session was created and given its first message", self._format_successor_evidence()
        is_evidence_reported = self._check_successor()[0] == "failed"
        return (
            "failed",
            "no new session was made",
            [] if is_evidence_reported else [*self._plugin_state.failure_evidence],
        )

    def _has_ritual_timed_out(self) -> bool:
        sent_ms, created_ms = self._attempt.ritual_sent_ms, self._attempt.created_ms
        timeout_ms = self._plugin_state.ritual_timeout_seconds * 1000 - _TIMEOUT_TOLERANCE_MS
        return sent_ms is not None and created_ms is not None and created_ms - sent_ms >= timeout_ms

    def _get_successor_ms(self) -> int | None:
        return self._attempt.opened_ms

    def _format_successor_evidence(self) -> list[str]:
        opened_ms = self._attempt.opened_ms
        return [] if opened_ms is None else [f"{format_iso_time(opened_ms)} the new session takes its first message"]
