"""The fold of one session's events into turns, shared by the live turn log and the readers of stored logs."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from dshsim.cordis import Json


def is_compaction_rewrite(event: Json) -> bool:
    """Return whether compaction wrote `event` to replace earlier events. Such an event has an ordinary type."""
    return bool(event.get("surfaceOp", "append") != "append")


def normalize_end_reason(reason: Json | None) -> Json:
    """Return the `reason` of a `turn/end`. Newer releases log none if the turn was cancelled with an unknown cause."""
    return reason or {"kind": "aborted"}


class TurnFold[TurnT, InboxEntryT, ResultT = None](ABC):
    """Assigns each event of one session to its turn, and matches each consumed message to its inbox entry.

    A subclass defines what is stored for a turn and for a queued message.
    """

    max_inbox_size: ClassVar[float] = math.inf
    """The entry count above which the oldest inbox entry is dropped."""
    includes_trailing_events: ClassVar[bool] = False
    """Whether the events between a `turn/end` and the next `turn/start` belong to the ended turn."""

    def __init__(self) -> None:
        self._current_turn: TurnT | None = None
        self._inbox_entries: dict[str, InboxEntryT] = {}

    def apply_event(self, event: Json, timestamp: float) -> ResultT | None:
        """Pass `event` to its handler and return the handler's result. `timestamp` is on the caller's clock."""
        if is_compaction_rewrite(event):
            return None
        turn = self._current_turn
        match event["type"]:
            case "turn/start":
                self._current_turn = self._start_turn(event, timestamp)
            case "agent/inbox/spliced":
                self._record_splice(event["data"], timestamp)
            case "user/message":
                inbox_entry = self._inbox_entries.pop(str(event["data"].get("id")), None)
                return self._consume_message(turn, event, inbox_entry, timestamp)
            case "turn/end" if turn is not None:
                if not self.includes_trailing_events:
                    self._current_turn = None
                return self._end_turn(turn, event, timestamp)
            case _:
                return self._handle_other_event(turn, event, timestamp)
        return None

    def _record_splice(self, splice: Json, timestamp: float) -> None:
        for message in splice.get("inserted", ()):
            self._inbox_entries[str(message.get("id"))] = self._create_inbox_entry(message, splice, timestamp)
            if len(self._inbox_entries) > self.max_inbox_size:
                del self._inbox_entries[next(iter(self._inbox_entries))]

    @abstractmethod
    def _start_turn(self, event: Json, timestamp: float) -> TurnT:
        """Return the turn that `event` starts. `_current_turn` is still the previous turn, if that has not ended."""

    @abstractmethod
    def _create_inbox_entry(self, message: Json, splice: Json, timestamp: float) -> InboxEntryT:
        """Return the value to store for `message`, which `splice` inserts, until the agent consumes it."""

    @abstractmethod
    def _consume_message(
        self, turn: TurnT | None, event: Json, inbox_entry: InboxEntryT | None, timestamp: float
    ) -> ResultT | None:
        """Handle a `user/message`. `inbox_entry` is None if the message did not pass through the inbox."""

    @abstractmethod
    def _end_turn(self, turn: TurnT, event: Json, timestamp: float) -> ResultT | None:
        """Handle the `turn/end` of `turn`."""

    @abstractmethod
    def _handle_other_event(self, turn: TurnT | None, event: Json, timestamp: float) -> ResultT | None:
        """Handle any other event. `turn` is None between turns."""
