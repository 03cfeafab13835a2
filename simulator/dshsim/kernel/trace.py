"""The chronological record of all events in a test case."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from dshsim.utils.compact_json import encode_json_bytes

TraceCategory = Literal["step", "chat", "host", "wire", "log"]

MAX_LOG_LINES = 20_000
MAX_LOG_LINE_LENGTH = 4_000
_MAX_NOTES = 20
_MAX_ACCESSED_NAMES = 500


class TraceEntry(NamedTuple):
    timestamp_ms: int
    category: TraceCategory
    text: str
    data: object
    """JSON details of the entry. They must not be mutated after recording."""
    is_routine: bool
    """True for polls, heartbeats and stream chunks, which the digest includes and a short timeline omits."""


create_entry: Callable[[tuple[int, TraceCategory, str, object, bool]], TraceEntry] = functools.partial(
    tuple.__new__, TraceEntry
)
"""Creates an entry from a tuple of its fields, without the Python-level constructor of a named tuple."""


class Trace:
    def __init__(self, get_now_ms: Callable[[], int], *, on_read: Callable[[], object] = bool) -> None:
        """Create an empty trace that takes timestamps from `get_now_ms`, and calls `on_read` when `entries` is read."""
        self.notes: list[str] = []
        self.accessed_names: dict[str, None] = {}
        self._entries: list[TraceEntry] = []
        self._get_now_ms = get_now_ms
        self._on_read = on_read
        self._log_line_count = 0

    @property
    def entries(self) -> list[TraceEntry]:
        self._on_read()
        return self._entries

    def record(self, category: TraceCategory, text: str, data: object = None, *, is_routine: bool = False) -> None:
        self._entries.append(create_entry((self._get_now_ms(), category, text, data, is_routine)))

    def start_capture(self) -> Callable[[], list[TraceEntry]]:
        """Return a function that returns the entries recorded after this call. It does not count as a read."""
        start_index = len(self._entries)
        return lambda: self._entries[start_index:]

    def extend(self, entries: Iterable[TraceEntry]) -> None:
        """Append `entries`, which must not be older than the last entry."""
        self._entries.extend(entries)

    def record_log(self, source: str, text: str) -> None:
        """Record `text` as the subject's log output from `source`. Lines beyond `MAX_LOG_LINES` are dropped."""
        self._log_line_count += 1
        if self._log_line_count <= MAX_LOG_LINES:
            self.record(
                "log", f"{source}: {text[:MAX_LOG_LINE_LENGTH].rstrip()}", is_routine=source in ("info", "debug")
            )
        else:
            self.add_note(f"The plugin wrote more than {MAX_LOG_LINES:,} log lines; the rest were dropped.")

    def add_note(self, text: str) -> None:
        """Record `text` as a note that may explain a failure. Duplicates are ignored."""
        if len(self.notes) < _MAX_NOTES and text not in self.notes:
            self.notes.append(text)

    def record_access(self, name: str) -> None:
        """Record `name` as a host member or event that the subject has accessed or looked up."""
        if len(self.accessed_names) < _MAX_ACCESSED_NAMES:
            self.accessed_names[name] = None

    def compute_digest(self, temporary_root: Path) -> str:
        """Return a hash of the entries and their timestamps that is independent of the path `temporary_root`.

        Log entries are excluded: they contain process ids and warnings that are printed once per process.
        """
        serialized_entries = encode_json_bytes([entry[:4] for entry in self.entries if entry.category != "log"])
        # DSH and plugins also derive directory names from the workspace's path.
        for path_text in str(temporary_root), temporary_root.name:
            serialized_entries = serialized_entries.replace(encode_json_bytes(path_text)[1:-1], b"")
        return hashlib.sha256(serialized_entries).hexdigest()[:16]
