"""The data of a session that a replay needs. Timestamps are those of the log, in seconds."""

from collections import Counter
from dataclasses import dataclass, field

from dshsim.cordis import Json
from dshsim.host.script import Ask
from dshsim.session_import.text_size import TextSize

TextOrSize = str | TextSize
PLACEHOLDER_TEXT = "(no text)"


@dataclass(eq=False)
class RecordedMessage:
    """A request that starts `turn`, or a steering message if `turn` is None."""

    timestamp: float
    text: str = ""
    turn: RecordedTurn | None = None
    destination_list: list[RecordedMessage] = field(default_factory=list)
    """The `received_messages` list of the step that was running on arrival, or else of the preceding turn."""


@dataclass
class RecordedFailure:
    duration_seconds: float
    status: int | None
    message: str


@dataclass
class RecordedCall:
    name: str
    arguments: Json
    started_at: float
    is_concurrent: bool
    """Whether the call started before the previous call had its result."""
    ask: Ask | None = None
    answers: list[list[str]] = field(default_factory=list)
    """The selected options or the free text, for each question."""
    approval_reason: str | None = None
    """The reason that the call needs approval, or None if it needs none."""
    decision: str | None = None
    resolved_at: float | None = None
    """The time of the answer or of the approval decision."""
    ended_at: float | None = None
    result: TextOrSize = ""
    has_failed: bool = False
    is_skipped: bool = False

    @property
    def is_interactive(self) -> bool:
        return bool(self.ask) or self.approval_reason is not None


@dataclass
class RecordedStep:
    started_at: float
    requested_at: float
    """The start time of the last model request attempt."""
    retried_at: float | None = None
    failures: list[RecordedFailure] = field(default_factory=list)
    """The failed model requests that were retried."""
    block_start_times: dict[str, float] = field(default_factory=dict)
    """The start time of the "reasoning" and "text" blocks, by block type."""
    reasoning: TextOrSize = ""
    text: str = ""
    responded_at: float | None = None
    token_usage: tuple[int, int] | None = None
    calls: list[RecordedCall] = field(default_factory=list)
    received_messages: list[RecordedMessage] = field(default_factory=list)


@dataclass(eq=False)
class RecordedTurn:
    number: int
    ended_at: float
    """The time of the latest event of the turn."""
    prompt: RecordedMessage | None = None
    trigger_message: RecordedMessage | None = None
    """The message that started this queued turn. After an incomplete turn, DSH resumes its queue only on a message."""
    steps: list[RecordedStep] = field(default_factory=list)
    ending: str | None = None
    error: RecordedFailure | None = None
    received_messages: list[RecordedMessage] = field(default_factory=list)
    """The messages that arrived after the turn ended."""
    warnings: Counter[str] = field(default_factory=Counter)
    """The number of occurrences of each difference between the replay and the session."""
    estimated_bytes: int = 0
    """The approximate size of the turn in a feature file."""
    is_truncated: bool = False


@dataclass
class Recording:
    format_version: int
    turns: list[RecordedTurn]
    turn_count: int
    """The number of turns in the whole session."""
    model: tuple[str, int] | None
    """The model's name and context window size."""
    warnings: Counter[str]
