"""Reads a session log in one pass, and retains only the latest turns that fit in a feature file."""

from collections import Counter, deque

from dshsim.cordis import Json
from dshsim.host.releases import RELEASES_BY_VERSION
from dshsim.host.turn_fold import TurnFold
from dshsim.host.turns import is_from_user
from dshsim.session_files import VERSION_BY_FORMAT, LogReader, UnreadableLog
from dshsim.session_import.payloads import clamp_count, replace_lone_surrogates
from dshsim.session_import.recording import RecordedMessage, RecordedTurn, Recording
from dshsim.session_import.turn_reader import TurnReader, convert_to_seconds

EMPTY_TURN_WARNING = "A turn that ended before its first step is omitted"

_DSH_EVENT_TYPES = {
    event_type for release in RELEASES_BY_VERSION.values() for event_type in release.traits.readable_event_types
}
_REPLAYED_EVENT_PREFIXES = (
    "agent/inbox/",
    "approval/asked",
    "approval/decided",
    "assistant/",
    "llm/",
    "step/",
    "tool/call",
    "tool/result",
    "turn/",
    "user/",
)
_HOST_GENERATED_EVENT_PREFIXES = ("developer/", "request/", "session/", "session-log-deepseek/", "system/")
_DEFAULT_SETTINGS = {
    "permission/preset": "workspace-write",
    "sandbox/mode": "workspace-write",
    "approval/policy": "ask",
}
_LABELS_BY_EVENT_PREFIX = {
    "compaction": "Compaction",
    "subagent": "A subagent",
    "team": "A subagent",
    "image": "An image or a file",
}
_UNCONSUMED_MESSAGE_WARNING = "A message that never reached the agent is omitted"


def read_recording(log_reader: LogReader, turn_numbers: range, *, should_keep_text: bool, max_bytes: int) -> Recording:
    """Return the latest turns from `log_reader` in `turn_numbers` that fit in `max_bytes`. Turn numbers start at 1."""
    format_version = log_reader.header["version"]
    if format_version > max(VERSION_BY_FORMAT.values()):
        raise UnreadableLog(
            log_reader.path, f"its format, {format_version}, is newer than this dshsim supports", "Upgrade dshsim."
        )
    recording_reader = _RecordingReader(turn_numbers, should_keep_text, max_bytes)
    for event in log_reader:
        try:
            recording_reader.apply_event(event, convert_to_seconds(event["time"]))
        except LookupError, TypeError, AttributeError, ValueError, RecursionError:
            error_cause = f"event {event['seq']} is malformed"
            raise UnreadableLog(log_reader.path, error_cause, "If the file is unchanged, please report this.") from None
    recording_reader.store_open_turn()
    warning_counts = recording_reader.warnings
    warning_counts[_UNCONSUMED_MESSAGE_WARNING] += recording_reader.unconsumed_message_count
    warning_counts["The parent session is omitted"] += "parentSession" in log_reader.header
    return Recording(
        format_version,
        list(recording_reader.turns),
        recording_reader.turn_count,
        recording_reader.model,
        warning_counts,
    )


class _RecordingReader(TurnFold[TurnReader, RecordedMessage]):
    max_inbox_size = 10_000

    def __init__(self, turn_numbers: range, should_keep_text: bool, max_bytes: int) -> None:
        super().__init__()
        self.turns = deque[RecordedTurn]()
        self.turn_count = self.unconsumed_message_count = 0
        self.model: tuple[str, int] | None = None
        self.warnings = Counter[str]()
        self._turn_numbers = turn_numbers
        self._should_keep_text = should_keep_text
        self._max_bytes = max_bytes
        self._estimated_bytes = 0
        self._latest_turn: RecordedTurn | None = None
        self._latest_trigger_message: RecordedMessage | None = None

    def store_open_turn(self) -> None:
        """Store the current turn, if any, although it has no `turn/end`."""
        if self._current_turn:
            self._store_turn(self._current_turn.turn)

    def _end_turn(self, turn: TurnReader, event: Json, timestamp: float) -> None:
        turn.handle_event(event["type"], event["data"], timestamp)
        self._store_turn(turn.turn)

    def _handle_other_event(self, turn: TurnReader | None, event: Json, timestamp: float) -> None:
        event_type, event_data = event["type"], event["data"]
        if event_type == "request/context" and self.turn_count <= self._turn_numbers[-1]:
            self.model = (
                replace_lone_surrogates(event_data.get("model", "")),
                clamp_count(event_data.get("contextWindow")),
            )
        elif not event_type.startswith(_REPLAYED_EVENT_PREFIXES):
            self._record_skipped_event(event_type, event_data)
        elif turn:
            turn.handle_event(event_type, event_data, timestamp)

    def _store_turn(self, turn: RecordedTurn) -> None:
        if turn.number not in self._turn_numbers:
            return
        if not turn.steps:
            self.warnings[EMPTY_TURN_WARNING] += 1
            return
        turn.prompt = turn.prompt or RecordedMessage(turn.steps[0].started_at)
        turn.prompt.turn = turn
        turn.prompt.destination_list.append(turn.prompt)
        # Release the reference, which would otherwise retain all earlier turns in memory.
        turn.prompt.destination_list = []
        self.turns.append(turn)
        self._estimated_bytes += turn.estimated_bytes
        while self._estimated_bytes > self._max_bytes and len(self.turns) > 1:
            self._estimated_bytes -= self.turns.popleft().estimated_bytes

    def _start_turn(self, event: Json, timestamp: float) -> TurnReader:
        self.store_open_turn()
        self.turn_count += 1
        turn, previous_turn = RecordedTurn(self.turn_count, timestamp), self._latest_turn
        if previous_turn and previous_turn.ending != "completed" and self._latest_trigger_message:
            # The message may have arrived between a cancellation and the turn's end. The log has no cancellation time.
            turn.trigger_message, self._latest_trigger_message.destination_list = (
                self._latest_trigger_message,
                previous_turn.received_messages,
            )
        self._latest_turn, self._latest_trigger_message = turn, None
        return TurnReader(turn, should_keep_text=self._should_keep_text, max_bytes=self._max_bytes)

    def _create_inbox_entry(self, message: Json, splice: Json, timestamp: float) -> RecordedMessage:
        inbox_entry = self._create_message(timestamp)
        self.unconsumed_message_count += is_from_user(message)
        if splice.get("target") == "next-turn" or is_from_user(message):
            self._latest_trigger_message = inbox_entry
        return inbox_entry

    def _create_message(self, timestamp: float) -> RecordedMessage:
        turn = self._latest_turn
        if turn is None or turn.number not in self._turn_numbers:
            return RecordedMessage(timestamp)
        return RecordedMessage(
            timestamp,
            destination_list=turn.steps[-1].received_messages
            if self._current_turn and turn.steps
            else turn.received_messages,
        )

    def _consume_message(
        self, turn: TurnReader | None, event: Json, inbox_entry: RecordedMessage | None, timestamp: float
    ) -> None:
        self.unconsumed_message_count -= bool(inbox_entry) and is_from_user(event["data"])
        if turn:
            turn.consume_message(inbox_entry or RecordedMessage(timestamp), event["data"])
        else:
            self.warnings["A message outside any turn is omitted"] += 1

    def _record_skipped_event(self, event_type: str, event_data: Json) -> None:
        if event_type.startswith(_HOST_GENERATED_EVENT_PREFIXES) or (
            event_type in _DEFAULT_SETTINGS and _DEFAULT_SETTINGS[event_type] in event_data.values()
        ):
            return
        # The name of a plugin-defined event may be private.
        event_label = f"An event {event_type}" if event_type in _DSH_EVENT_TYPES else "A plugin-defined event"
        if event_type.startswith("compaction/") and event_type not in ("compaction/start", "compaction/prune"):
            return
        warning_counts = self._current_turn.turn.warnings if self._current_turn else self.warnings
        warning_counts[f"{_LABELS_BY_EVENT_PREFIX.get(event_type.partition('/')[0], event_label)} is omitted"] += 1
