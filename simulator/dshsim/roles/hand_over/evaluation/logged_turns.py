"""Reconstruction of turns from session events, for the hand-over evaluators."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from dshsim.cordis import Json
from dshsim.host.turn_fold import TurnFold, normalize_end_reason
from dshsim.host.turns import extract_text, is_host_context
from dshsim.roles.hand_over.evaluation.log_parser import format_iso_time

EventsBySession = Mapping[str, Iterable[Json]]
"""Session events, keyed by session id."""


@dataclass
class LoggedTurn:
    """The events of one turn."""

    start: Json
    prompts: list[Json] = field(default_factory=list)
    outputs: list[Json] = field(default_factory=list)
    """The agent's messages and tool calls."""
    end: Json | None = None
    queued_ms: float = math.inf
    """The Unix time at which the turn's first message entered the inbox."""

    @property
    def prompt(self) -> str:
        return extract_text(self.prompts[0]["data"].get("content")) if self.prompts else ""

    @property
    def started_ms(self) -> int:
        return int(self.start["time"])

    @property
    def ended_ms(self) -> float:
        return self.end["time"] if self.end else math.inf

    @property
    def end_reason(self) -> str | None:
        return normalize_end_reason(self.end["data"].get("reason"))["kind"] if self.end else None


class _LoggedTurnFold(TurnFold[LoggedTurn, float]):
    """Collects the `LoggedTurn`s of one session. Timestamps are Unix milliseconds."""

    includes_trailing_events = True

    def __init__(self) -> None:
        super().__init__()
        self.turns: list[LoggedTurn] = []

    def _start_turn(self, event: Json, timestamp: float) -> LoggedTurn:
        self.turns.append(LoggedTurn(event))
        return self.turns[-1]

    def _create_inbox_entry(self, message: Json, splice: Json, timestamp: float) -> float:
        return timestamp

    def _consume_message(
        self, turn: LoggedTurn | None, event: Json, inbox_entry: float | None, timestamp: float
    ) -> None:
        if turn and not is_host_context(event["data"]):
            turn.prompts.append(event)
            if inbox_entry is not None:
                turn.queued_ms = min(turn.queued_ms, inbox_entry)

    def _end_turn(self, turn: LoggedTurn, event: Json, timestamp: float) -> None:
        turn.end = event

    def _handle_other_event(self, turn: LoggedTurn | None, event: Json, timestamp: float) -> None:
        if turn and event["type"] in ("assistant/message", "tool/call"):
            turn.outputs.append(event)


def build_logged_turns(session_id: str, events: EventsBySession) -> list[LoggedTurn] | None:
    """Return the turns of `session_id`, or None if `events` has no unique match for that id.

    `session_id` may be a prefix, because a quoted log may truncate ids.
    """
    matching_ids = (
        [session_id] if session_id in events else [full_id for full_id in events if full_id.startswith(session_id)]
    )
    if not session_id or len(matching_ids) != 1:
        return None
    turn_fold = _LoggedTurnFold()
    for event in events[matching_ids[0]]:
        turn_fold.apply_event(event, event["time"])
    return turn_fold.turns


def format_event(event: Json) -> str:
    """Return `event` as one line of evidence: time, sequence number, type, and tool name or end reason."""
    event_data = event["data"]
    name_or_reason = event_data.get("name") or (event_data.get("reason") or {}).get("kind") or ""
    return f"{format_iso_time(event['time'])} seq {event['seq']} {event['type']} {name_or_reason}".rstrip()
