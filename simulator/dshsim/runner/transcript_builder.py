"""Builds the size-limited, sanitized records of the chats and the trace of a `World`."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from dshsim.channels.chat import Chat, Message, format_message
from dshsim.kernel.trace import TraceCategory, TraceEntry
from dshsim.results.model import FailureEvidence
from dshsim.results.transcript import CaseTranscript, ChatTranscript, TimelineRow, TranscriptMessage
from dshsim.simulation.world import World
from dshsim.utils.redaction import redact_known_secrets, redact_streams
from dshsim.utils.text import escape_control_characters, format_elapsed_time, sanitize_line, sanitize_text


class _TranscriptLimits(NamedTuple):
    max_row_count: int
    max_row_length: int
    max_message_count: int
    max_message_length: int


_PASSED_CASE_LIMITS = _TranscriptLimits(
    max_row_count=36, max_row_length=120, max_message_count=10, max_message_length=300
)
_FAILED_CASE_LIMITS = _TranscriptLimits(
    max_row_count=80, max_row_length=240, max_message_count=24, max_message_length=1000
)
_EVIDENCE_LIMITS = _TranscriptLimits(max_row_count=44, max_row_length=150, max_message_count=12, max_message_length=150)
_MAX_FULL_TRACE_ROW_LENGTH = 4000
_MAX_CONSECUTIVE_LANE_ROWS = 8
_MAX_BUTTONS = 12
_MAX_LABEL_LENGTH = 60


class TranscriptBuilder:
    """Renders a case as a structured transcript for the HTML report, or as text lines for a terminal or a file."""

    def __init__(self, world: World, secrets: frozenset[str]) -> None:
        """Render `world` with `secrets` redacted. They are a parameter because `world.secrets` is slow."""
        self._trace = world.kernel.trace
        self._secrets = secrets
        self._users = [user for user in world.users.values() if user.chat.messages]

    def build_transcript(self, *, has_failed: bool, step: str) -> CaseTranscript:
        """Return the structured transcript. This runs once per case, so it must stay cheap.

        `step` ends with the text of the current step, and is empty after the last step.
        """
        limits = _FAILED_CASE_LIMITS if has_failed else _PASSED_CASE_LIMITS
        entries = [entry for entry in self._trace.entries if entry.category == "step" or not entry.is_routine]
        step_indices = [index for index, entry in enumerate(entries) if entry.category == "step"]
        failing_index = next((index for index in reversed(step_indices) if step.endswith(entries[index].text)), None)
        step_indices = [index for index in step_indices if failing_index is None or index <= failing_index]
        row_indices = _select_row_indices(entries, step_indices, limits.max_row_count)
        # One search for secrets in all rows is faster than a search in each row.
        row_texts = "\n".join([entries[index].text for index in row_indices])
        row_secrets = self._secrets if redact_known_secrets(row_texts, self._secrets) != row_texts else ()
        chats = dict.fromkeys(user.chat for user in self._users)
        return CaseTranscript(
            chats=[_build_chat_transcript(chat, limits, self._secrets) for chat in chats],
            timeline=[
                _build_row(entries[index], skipped_count, limits.max_row_length, row_secrets)
                for index, skipped_count in _iter_with_skip_counts(row_indices)
            ],
            failing_row=row_indices.index(failing_index) if has_failed and failing_index is not None else None,
        )

    def build_evidence(self) -> FailureEvidence:
        """Return the chats, the timeline and the notes as text lines."""
        return FailureEvidence(
            chats={escape_control_characters(user.name): self._format_chat(user.chat) for user in self._users},
            timeline=self._format_timeline(),
            notes=[
                sanitize_line(note, 2 * _EVIDENCE_LIMITS.max_row_length, self._secrets) for note in self._trace.notes
            ],
        )

    def format_full_trace(self) -> str:
        """Return a line for every trace entry, with its data as JSON."""
        entries = self._trace.entries
        payloads = redact_streams([entry.data for entry in entries], self._secrets)
        suffixes = ("" if payload is None else f"  {json.dumps(payload, ensure_ascii=False)}" for payload in payloads)
        return "".join(
            f"{self._format_row(entry, _MAX_FULL_TRACE_ROW_LENGTH, suffix)}\n"
            for entry, suffix in zip(entries, suffixes, strict=True)
        )

    def _format_chat(self, chat: Chat) -> list[str]:
        lines = [
            sanitize_line(_format_chat_line(message), _EVIDENCE_LIMITS.max_message_length, self._secrets)
            for message in chat.visible_messages
        ]
        return _truncate_lines(lines, _EVIDENCE_LIMITS.max_message_count, "messages")

    def _format_timeline(self) -> list[str]:
        entries = [entry for entry in self._trace.entries if not entry.is_routine]
        lines: list[str] = []
        for lane, indices in _group_by_lane(entries):
            lane_lines = [self._format_row(entries[index], _EVIDENCE_LIMITS.max_row_length) for index in indices]
            lines += _truncate_lines(lane_lines, _MAX_CONSECUTIVE_LANE_ROWS, f"{lane} entries")
        return _truncate_lines(lines, _EVIDENCE_LIMITS.max_row_count, "rows")

    def _format_row(self, entry: TraceEntry, max_length: int, suffix: str = "") -> str:
        text = sanitize_line(entry.text + suffix, max_length, self._secrets)
        return f"{format_elapsed_time(entry.timestamp_ms / 1000):>10}  {entry.category}  {text}"


def _group_by_lane(entries: Sequence[TraceEntry]) -> Iterable[tuple[TraceCategory, Iterator[int]]]:
    """Group the indices of consecutive `entries` that have the same category."""
    return itertools.groupby(range(len(entries)), lambda index: entries[index].category)


def _select_row_indices(entries: Sequence[TraceEntry], step_indices: list[int], max_row_count: int) -> list[int]:
    event_indices = [
        index
        for lane, indices in _group_by_lane(entries)
        if lane != "step"
        for index in _select_head_and_tail(list(indices), _MAX_CONSECUTIVE_LANE_ROWS)
    ]
    step_indices = _select_head_and_tail(step_indices, max_row_count * 3 // 4)
    return sorted(step_indices + _select_head_and_tail(event_indices, max_row_count - len(step_indices)))


def _select_head_and_tail[T](items: list[T], max_count: int, placeholder: Sequence[T] = ()) -> list[T]:
    """Shorten `items` to `max_count` by replacing their middle with `placeholder`.

    Three quarters come from the end, where a failure is located.
    """
    if len(items) <= max_count:
        return items
    head_count = max_count // 4
    return [*items[:head_count], *placeholder, *items[head_count + len(placeholder) - max_count :]]


def _truncate_lines(lines: list[str], max_count: int, item_label: str) -> list[str]:
    return _select_head_and_tail(lines, max_count, [f"{'⋮':>10}  {len(lines) - max_count + 1} more {item_label}"])


def _format_chat_line(message: Message) -> str:
    is_edited = message.changed_at > message.sent_at
    edit_note = f"  (edited at {format_elapsed_time(message.changed_at)})" if is_edited else ""
    return f"{message.author.name if message.author else 'bot'}: {format_message(message)}{edit_note}"


def _iter_with_skip_counts(indices: list[int]) -> Iterator[tuple[int, int]]:
    return ((index, index - previous_index - 1) for previous_index, index in itertools.pairwise([-1, *indices]))


def _build_row(entry: TraceEntry, skipped_count: int, max_length: int, secrets: Collection[str]) -> TimelineRow:
    return TimelineRow(
        entry.timestamp_ms, entry.category, sanitize_line(entry.text, max_length, secrets), skipped_count
    )


def _build_chat_transcript(chat: Chat, limits: _TranscriptLimits, secrets: frozenset[str]) -> ChatTranscript:
    messages = chat.visible_messages
    selected_indices = _iter_with_skip_counts(
        _select_head_and_tail(list(range(len(messages))), limits.max_message_count)
    )
    return ChatTranscript(
        people=[sanitize_line(member.name, _MAX_LABEL_LENGTH) for member in chat.members],
        is_group=chat.is_group,
        messages=[
            _build_message(messages[index], skipped_count, limits.max_message_length, secrets)
            for index, skipped_count in selected_indices
        ],
    )


def _build_message(message: Message, skipped_count: int, max_length: int, secrets: frozenset[str]) -> TranscriptMessage:
    return TranscriptMessage(
        author=sanitize_line(message.author.name, _MAX_LABEL_LENGTH) if message.author else "",
        at_ms=round(message.sent_at * 1000),
        text=sanitize_text(message.text, secrets, max_length),
        length=len(message.text) if len(message.text) > max_length else 0,
        edited_at_ms=round(message.changed_at * 1000) if message.changed_at > message.sent_at else 0,
        buttons=[sanitize_line(button.label, _MAX_LABEL_LENGTH, secrets) for button in message.buttons[:_MAX_BUTTONS]],
        quotes=sanitize_line(message.quoted_message.text, _MAX_LABEL_LENGTH, secrets) if message.quoted_message else "",
        skipped=skipped_count,
    )
