"""The chat messages and the timeline of a case, recorded for every verdict and shown in the HTML report."""

import msgspec

from dshsim.kernel.trace import TraceCategory


class TranscriptMessage(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A chat message in its state at the end of the case."""

    author: str = ""
    """The sender's name. Empty for the bot."""
    at_ms: int
    text: str
    length: int = 0
    """The original length of `text` if it is truncated, otherwise 0."""
    edited_at_ms: int = 0
    buttons: list[str] = []
    quotes: str = ""
    skipped: int = 0
    """The number of messages omitted before this one."""


class ChatTranscript(msgspec.Struct, kw_only=True, omit_defaults=True):
    people: list[str]
    is_group: bool = False
    messages: list[TranscriptMessage]


class TimelineRow(msgspec.Struct, array_like=True, omit_defaults=True):
    """A timeline event: virtual milliseconds, lane, text and, optionally, the number of rows omitted before it."""

    at_ms: int
    lane: TraceCategory
    text: str
    skipped: int = 0


class CaseTranscript(msgspec.Struct, kw_only=True, omit_defaults=True):
    chats: list[ChatTranscript] = []
    timeline: list[TimelineRow] = []
    failing_row: int | None = None
    """The index of the failing step in `timeline`. None if no step failed, e.g. if only a final invariant did."""
    repeat: str = ""
