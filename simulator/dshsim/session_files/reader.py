"""A streaming reader for session logs of any format, compressed or not."""

import codecs
import contextlib
import functools
import json
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from dshsim.errors import UsageError
from dshsim.session_files.rows import Row, count_events, decode_source_ranges, unpack_row

MAX_BYTES = 2**30
MAX_LINE_BYTES = 2**26

_MAX_SOURCE_SEQ_COUNT = 2**21
_MAX_COMPRESSION_RATIO = 2**15
"""The maximum compression ratio of zstd: four bytes can expand to 128 KiB."""
_BASE_PARSE_BUDGET = 2**22
_PARSE_BUDGET_PER_BYTE = 128
_EVENT_PARSE_COST = 32
"""The parse cost of a line or a packed event. A JSON value costs 1, and the budget scales with the file size."""
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COMPRESSED_CHUNK_BYTES = 2**12
_UNCOMPRESSED_CHUNK_BYTES = 2**16
_WRONG_FILE_HINT = "Specify a session*.jsonl or session*.jsonl.zstd file from DSH_HOME/sessions."
_CORRUPT_FILE_HINT = "The file is corrupt; copy it again from its source."


class UnreadableLog(UsageError):
    """Raised if a log file is missing, corrupt, too large or not a session log."""

    def __init__(self, path: Path, cause: str, hint: str) -> None:
        super().__init__(f"{path}: {cause}. {hint}")
        self.cause = cause


class LogReader:
    """An iterable over the events of the log at `path`, read line by line. Invalid input raises `UnreadableLog`."""

    def __init__(self, path: Path, *, max_bytes: int = MAX_BYTES) -> None:
        self.path = path
        self.torn_write_offset: int | None = None
        """The byte offset of an incomplete last frame or line, set after iteration. Its complete lines are used."""
        self._max_bytes = max_bytes
        self._parse_budget = 0

    @functools.cached_property
    def header(self) -> Row:
        """The log's first row, without the `type` field."""
        header: Any = None
        with contextlib.suppress(ValueError, RecursionError):
            header = _decode_json(next(self._iter_lines(), b""))
        match header:
            case {"type": "session", "version": int(), "id": str(), "createdAt": int()}:
                return {name: value for name, value in header.items() if name != "type"}
        raise UnreadableLog(self.path, "it does not begin with a session's header", _WRONG_FILE_HINT)

    @property
    def truncation_description(self) -> str | None:
        """The description of the log's truncation, without its path, or None. Available after iteration."""
        if (byte_offset := self.torn_write_offset) is None:
            return None
        return f"the log is truncated in a write that began at byte {byte_offset}; all preceding events are used"

    @property
    def warning(self) -> str | None:
        """The user-facing warning about a truncated log, or None. Available after iteration."""
        return self.truncation_description and f"{self.path}: {self.truncation_description}."

    def __iter__(self) -> Iterator[Row]:
        """Yield the events in their in-memory form: packed chunks are unpacked, and source ranges are expanded."""
        self.header  # noqa: B018
        remaining_bytes = self._max_bytes - self._compute_decompressed_size()
        for line_number, line in enumerate(self._iter_lines(), start=1):
            if line_number == 1 or not line.strip():
                continue
            try:
                row = _decode_json(line)
                self._consume_parse_budget((count_events(row) - 1) * _EVENT_PARSE_COST)
                events = unpack_row(row)
                if not _is_event(events[0]):
                    raise ValueError
                if "sourceEventSeqs" in row:
                    seq_ranges = decode_source_ranges(row)
                    seq_count = sum(map(len, seq_ranges))
                    if seq_count > _MAX_SOURCE_SEQ_COUNT or (remaining_bytes := remaining_bytes - 8 * seq_count) < 0:
                        raise self._create_size_limit_error()
                    row["sourceEventSeqs"] = [seq for seq_range in seq_ranges for seq in seq_range]
            except ValueError, LookupError, TypeError, OverflowError, RecursionError:
                raise UnreadableLog(
                    self.path, f"line {line_number} is not a session event", _CORRUPT_FILE_HINT
                ) from None
            yield from events

    def _consume_parse_budget(self, parse_cost: int) -> None:
        self._parse_budget -= parse_cost
        if self._parse_budget < 0:
            cause = "it expands to far more lines or values than a session log of its size can hold"
            raise UnreadableLog(self.path, cause, "Is it the right file?")

    def _compute_decompressed_size(self) -> int:
        """Return the decompressed size, or the file size if the file cannot expand past `max_bytes`.

        Decompression is much faster than parsing, so an oversized file raises `UnreadableLog` before any event is read.
        """
        with self._open_file() as (file, is_compressed):
            size_bytes = self.path.stat().st_size
            if is_compressed and size_bytes * _MAX_COMPRESSION_RATIO > self._max_bytes:
                size_bytes = 0
                for chunk in self._iter_decompressed_chunks(file):
                    if (size_bytes := size_bytes + len(chunk)) > self._max_bytes:
                        break
        if size_bytes > self._max_bytes:
            raise self._create_size_limit_error()
        return size_bytes

    def _iter_lines(self) -> Iterator[bytes]:
        self.torn_write_offset = None
        with self._open_file() as (file, is_compressed):
            partial_line = bytearray()
            self._parse_budget = _BASE_PARSE_BUDGET + _PARSE_BUDGET_PER_BYTE * self.path.stat().st_size
            for chunk in (
                self._iter_decompressed_chunks(file)
                if is_compressed
                else iter(lambda: file.read(_UNCOMPRESSED_CHUNK_BYTES), b"")
            ):
                self._consume_parse_budget(chunk.count(b",") + chunk.count(b"\n") * _EVENT_PARSE_COST)
                first_segment, *other_segments = chunk.split(b"\n")
                partial_line += first_segment
                if len(partial_line) > MAX_LINE_BYTES:
                    raise UnreadableLog(self.path, "a line is longer than the limit of 64 MiB", _WRONG_FILE_HINT)
                if other_segments:
                    yield bytes(partial_line)
                    partial_line = bytearray(other_segments.pop())
                    yield from other_segments
            if partial_line.strip() and self.torn_write_offset is None:
                # An editor may have dropped the last line break.
                if is_compressed or _is_json(bytes(partial_line)):
                    yield bytes(partial_line)
                else:
                    self.torn_write_offset = file.tell() - len(partial_line)

    def _iter_decompressed_chunks(self, file: BinaryIO) -> Iterator[bytes]:
        """Decompress `file` in bounded chunks. Set `torn_write_offset` if the last frame is incomplete."""
        decompressor, frame_offset, compressed_bytes = zstd.ZstdDecompressor(), 0, b""
        while not decompressor.needs_input or (
            compressed_bytes := compressed_bytes or file.read(_COMPRESSED_CHUNK_BYTES)
        ):
            try:
                yield decompressor.decompress(compressed_bytes, max_length=_UNCOMPRESSED_CHUNK_BYTES)
            except zstd.ZstdError as error:
                cause = f"the frame at byte {frame_offset} is corrupt ({str(error).rpartition(': ')[2]})"
                raise UnreadableLog(self.path, cause, _CORRUPT_FILE_HINT) from None
            compressed_bytes = decompressor.unused_data
            if decompressor.eof:
                decompressor, frame_offset = zstd.ZstdDecompressor(), file.tell() - len(compressed_bytes)
        self.torn_write_offset = frame_offset if frame_offset < file.tell() else None

    @contextlib.contextmanager
    def _open_file(self) -> Iterator[tuple[BinaryIO, bool]]:
        """Yield the file, positioned after any byte order mark, and whether its magic number indicates zstd."""
        try:
            with self.path.open("rb") as file:
                leading_bytes = file.read(len(_ZSTD_MAGIC))
                if leading_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise UnreadableLog(self.path, "it is UTF-16 text", "Save it again with the encoding UTF-8.")
                file.seek(len(codecs.BOM_UTF8) if leading_bytes.startswith(codecs.BOM_UTF8) else 0)
                yield file, leading_bytes == _ZSTD_MAGIC
        except OSError as error:
            raise UnreadableLog(self.path, str(error.strerror), "Check the path.") from None

    def _create_size_limit_error(self) -> UnreadableLog:
        cause = f"it expands past the limit of {self._max_bytes / 2**20:,.0f} MiB"
        return UnreadableLog(self.path, cause, "Is it the right file?")


def _decode_json(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        # JavaScript writes a lone surrogate as an escape, which `json` accepts and msgspec rejects.
        return json.loads(line)


def _is_json(line: bytes) -> bool:
    try:
        _decode_json(line)
    except ValueError, RecursionError:
        return False
    return True


def _is_event(row: Row) -> bool:
    has_seq_and_time = isinstance(row["seq"], int) and isinstance(row["time"], (int, float))
    return has_seq_and_time and isinstance(row["type"], str) and "data" in row
