"""Builds the When and Then steps of one turn: the user's actions, their timing, and the assertions."""

import math
from collections.abc import Sequence

from dshsim.session_import.maskers import TextMasker
from dshsim.session_import.recording import RecordedCall, RecordedMessage, RecordedTurn
from dshsim.session_import.turn_summary import WAITING_STATUS
from dshsim.utils.gherkin_text import format_quoted_list, format_wait_step, quote_field

USER_NAME = "Ann"
REACTION_SECONDS = 1


class UserStepBuilder:
    def __init__(self, turn: RecordedTurn, turn_number: int, masker: TextMasker, max_wait_seconds: float) -> None:
        self.steps: list[str | RecordedTurn] = []
        """The step texts. A `RecordedTurn` is a placeholder for the steps that send its request."""
        self.elapsed_seconds = 0.0
        self.deferred_messages: list[RecordedMessage] = []
        """The messages deferred until the turn has no pending interaction. Messages left at the end are not sent."""
        self._turn, self._turn_label, self._masker, self._max_wait_seconds = (
            turn,
            f"turn {turn_number}",
            masker,
            max_wait_seconds,
        )
        self._assertion_steps: list[str] = []
        self._masked_answers: list[str] = []

    def add_actions(
        self,
        progress_marker: str,
        started_at: float,
        received_messages: Sequence[RecordedMessage],
        *,
        is_cancelled: bool,
        max_offset_seconds: float,
    ) -> float:
        """Add steps that send `received_messages` at `progress_marker`, and cancel the turn if `is_cancelled`.

        Return the duration of those steps in seconds.
        """
        received_messages, self.deferred_messages = [*self.deferred_messages, *received_messages], []
        if progress_marker and (received_messages or is_cancelled):
            self.steps.append(f"When {self._turn_label} reaches {progress_marker}")
        action_seconds = self._add_message_steps(received_messages, started_at, max_offset_seconds)
        if is_cancelled:
            action_seconds += self._add_wait_step(
                min(self._turn.ended_at - started_at, max_offset_seconds) - action_seconds
            )
            self.steps.append(f"When {USER_NAME} cancels the turn")
        return action_seconds

    def add_interaction_steps(
        self, call: RecordedCall, progress_marker: str, steering_messages: Sequence[RecordedMessage], is_cancelled: bool
    ) -> None:
        """Add the steps in which the user answers the question or decides the approval of `call`."""
        self.steps += [
            f"When {self._turn_label} reaches {progress_marker}",
            f"Then {USER_NAME} is shown what the turn waits for",
        ]
        action_seconds = self._add_message_steps(steering_messages, call.started_at)
        if call.resolved_at or is_cancelled:
            self._add_wait_step((call.resolved_at or self._turn.ended_at) - call.started_at - action_seconds)
        for answer_texts in call.answers:
            self._masked_answers += map(self._masker.mask_term, answer_texts)
            self.steps.append(
                f"When {USER_NAME} answers {format_quoted_list(self._masked_answers[-len(answer_texts) :])}"
            )
        if call.resolved_at and call.decision:
            self.steps.append(f"When {USER_NAME} {'approves' if call.decision == 'allowed-once' else 'rejects'}")
        if is_cancelled and call.decision != "allowed-once":
            self.steps.append(f"When {USER_NAME} cancels the turn")

    def add_final_steps(self, summary_parts: Sequence[str]) -> None:
        """Add the turn's assertions, and the steps that send the messages received after its end."""
        turn = self._turn
        self.steps += [
            f"Then {self._turn_label} goes {quote_field(', '.join([*summary_parts, str(turn.ending)]))}",
            *self._assertion_steps,
        ]
        if self._masked_answers:
            self.steps.append(f"Then {self._turn_label} has got the answers {format_quoted_list(self._masked_answers)}")
        if turn.ending != WAITING_STATUS:
            self._add_message_steps(turn.received_messages, turn.ended_at)

    def _add_message_steps(
        self, messages: Sequence[RecordedMessage], started_at: float, max_offset_seconds: float = math.inf
    ) -> float:
        action_seconds = 0.0
        for message in messages:
            action_seconds += self._add_wait_step(
                min(message.timestamp - started_at, max_offset_seconds) - action_seconds
            )
            if message.turn:
                self.steps.append(message.turn)
            else:
                quoted_text = quote_field(self._masker.mask_text(message.text))
                self.steps.append(f"When {USER_NAME} steers the turn with {quoted_text}")
                self._assertion_steps.append(f"Then {self._turn_label} has taken in {quoted_text}")
        return action_seconds

    def _add_wait_step(self, seconds: float) -> float:
        """Add a wait so that the next action, which takes `REACTION_SECONDS`, ends after `seconds`.

        Return the combined duration of the wait and the action, in seconds.
        """
        seconds = round(min(seconds, self._max_wait_seconds) - REACTION_SECONDS, 3)
        if seconds > 0:
            self.steps.append(f"When {format_wait_step(seconds)}")
        self.elapsed_seconds += (waited_seconds := max(seconds, 0) + REACTION_SECONDS)
        return waited_seconds
