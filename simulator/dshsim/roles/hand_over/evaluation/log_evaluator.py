"""The criteria of a hand-over on a real machine, evaluated from the plugin's log and any available session events."""

from collections.abc import Iterable

from dshsim.roles.hand_over.evaluation.evaluator import (
    NO_SUCCESSOR_REASON,
    STOP_TIMEOUT_MS,
    CriterionResult,
    HandOverEvaluator,
)
from dshsim.roles.hand_over.evaluation.log_parser import LoggedCard
from dshsim.roles.hand_over.evaluation.logged_turns import EventsBySession, format_event
from dshsim.roles.hand_over.evaluation.records import (
    ROUND_STATE_COMBINATIONS,
    HandOverEvaluation,
    OldSessionState,
    Round,
)
from dshsim.roles.hand_over.profile import HandOverSection

_LOG_DELAY_MS = 100
"""The maximum delay between a host event and the log line that reports the event."""


def evaluate_card(card: LoggedCard, events: EventsBySession, profile: HandOverSection) -> HandOverEvaluation:
    """Evaluate the hand-over that `card` records against `profile`, verifying the log with the sessions in `events`."""
    return LogEvaluator(card, events, profile).evaluate()


def find_unverified_combinations(evaluations: Iterable[HandOverEvaluation]) -> list[tuple[Round, OldSessionState]]:
    """Return the combinations of round and old session state that none of `evaluations` verifies."""
    covered_combinations = {
        (evaluation.round, evaluation.click) for evaluation in evaluations if evaluation.verdict != "unverified"
    }
    return [combination for combination in ROUND_STATE_COMBINATIONS if combination not in covered_combinations]


class LogEvaluator(HandOverEvaluator):
    """Evaluates a `LoggedCard`."""

    def __init__(self, card: LoggedCard, events: EventsBySession, profile: HandOverSection) -> None:
        super().__init__(
            card.old_session, card.new_session, card.start_line.timestamp_ms if card.start_line else 0, events, profile
        )
        self._card = card
        self._ritual_result = card.get_field("handed_over", "ritual")
        # The "agreed" and "expired" lines are logged before the stop. Any other first line is logged after the stop.
        self._timestamp_error_ms = 0 if card.find_message("agreed", "expired") else _LOG_DELAY_MS

    @property
    def round(self) -> Round | None:
        if self._ritual_result == self._profile.results.skipped:
            return "A"
        return "B" if self._ritual_result or self._card.find_message("ritual") else None

    def _check_successor(self) -> CriterionResult:
        card = self._card
        if card.find_message("handed_over"):
            return "passed", "a new session followed", card.format_lines("handed_over")
        if card.find_message("stopped") or ((turn := self.running_turn) and turn.end_reason == "aborted"):
            return "failed", NO_SUCCESSOR_REASON, card.format_lines("stopped", "failed")
        return "not-applicable", "nothing was stopped", []

    def _check_card(self) -> CriterionResult:
        if evidence_lines := self._card.format_lines("armed"):
            return "passed", "the session was armed", evidence_lines
        return "failed", "the log does not say that the session was armed", []

    def _check_stop(self) -> CriterionResult:
        card, turn = self._card, self.running_turn
        if not (stop_message := card.find_message("stopped")):
            stop_result = card.get_field("handed_over", "stopped")
            reason = f"the stop had no effect ({stop_result})" if stop_result else "the old turn was not stopped"
            return "failed", reason, card.format_lines("handed_over", "failed")
        evidence = [*card.format_lines("stopped"), *([format_event(turn.end)] if turn and turn.end else [])]
        if card.find_message("stopped", "ritual", "handed_over") is not stop_message:
            return "failed", "the old turn was stopped too late", card.format_lines("stopped", "ritual", "handed_over")
        if turn and turn.ended_ms > stop_message.line.timestamp_ms + STOP_TIMEOUT_MS:
            return "failed", "the log says that the old turn was stopped, but it ran on", evidence
        return "passed", "the old turn was stopped" if turn else "the stop was called", evidence

    def _check_ritual(self) -> CriterionResult:
        ritual_result, result_names, evidence_lines = (
            self._ritual_result,
            self._profile.results,
            self._card.format_lines("ritual", "handed_over"),
        )
        if ritual_result == result_names.weak:
            return "half-passed", "the ritual was judged only by a change of its files", evidence_lines
        if ritual_result == result_names.timeout:
            return self._describe_ritual_timeout(self._get_wait_end_ms(), evidence_lines)
        if ritual_result != result_names.updated:
            return (
                "failed",
                f"the ritual ended as {ritual_result}" if ritual_result else "the ritual has no result",
                evidence_lines,
            )
        response_events = [event for event in self._find_ritual_outputs() if event["time"] <= self._get_wait_end_ms()]
        if self._old_turns is not None and not response_events:
            return (
                "failed",
                "the log says that the ritual was done, but the old session had not answered it",
                evidence_lines,
            )
        return (
            "passed",
            "the old session answered the ritual",
            [*evidence_lines, *map(format_event, response_events[:4])],
        )

    def _check_new_session(self) -> CriterionResult:
        card = self._card
        evidence_lines = card.format_lines("packed", "handed_over", "failed")
        message_kinds = [message.kind for message in card.messages]
        if "handed_over" not in message_kinds:
            return "failed", "no new session was made", evidence_lines
        if "packed" not in message_kinds[: message_kinds.index("handed_over")]:
            return "failed", "the old session was not packed before the new one was made", evidence_lines
        if (stop_result := card.get_field("handed_over", "stopped")) != self._profile.results.stopped:
            return (
                "failed",
                f"the new session was made, but the stop ended as {stop_result or 'unknown'}",
                evidence_lines,
            )
        if self._new_turns == []:
            return "failed", "the new session was never given its first message", evidence_lines
        return "passed", "the old session was packed, and a new one made", evidence_lines

    def _has_ritual_timed_out(self) -> bool:
        return self._ritual_result == self._profile.results.timeout

    def _get_successor_ms(self) -> int | None:
        if not (message := self._card.find_message("handed_over")):
            return None
        return self._new_turns[0].started_ms if self._new_turns else message.line.timestamp_ms

    def _format_successor_evidence(self) -> list[str]:
        return self._card.format_lines("stopped", "handed_over")

    def _get_wait_end_ms(self) -> int:
        """Return the Unix time at which the plugin stopped waiting for the ritual.

        A "packed" line from before the stop is ignored, because it does not mark the end of the wait.
        """
        stop_message = self._card.find_message("stopped")
        messages = self._card.messages[self._card.messages.index(stop_message) if stop_message else 0 :]
        timestamps_ms = (message.line.timestamp_ms for message in messages if message.kind in ("packed", "handed_over"))
        return next(timestamps_ms, self._started_ms)
