"""The log writer. A log is a sequence of checksummed zstd frames: one for the header, then one per event batch."""

import os
from collections.abc import Iterable
from compression.zstd import CompressionParameter, ZstdCompressor
from pathlib import Path

from dshsim.session_files.paths import LOCK_FILE_NAME, create_private_directory
from dshsim.session_files.rows import Row, encode_source_ranges, pack_events
from dshsim.utils.compact_json import encode_json_bytes

BATCH_WINDOW_MS = 200
"""The time during which events are collected into one batch."""

_HEADER_FIELDS = (
    *("version", "id", "createdAt", "cwd", "parentSession", "isSeeded", "origin", "delegationDepth", "agentPreset"),
)
_APPEND_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)

_FRAME_OPTIONS: dict[int, int] = {CompressionParameter.checksum_flag: 1, CompressionParameter.content_size_flag: 0}
_BATCH_COMPRESSOR = ZstdCompressor(options=_FRAME_OPTIONS | {CompressionParameter.compression_level: 1})
# Level -1 disables entropy coding, so the frame size does not depend on the characters in a temporary directory's name.
_HEADER_COMPRESSOR = ZstdCompressor(options=_FRAME_OPTIONS | {CompressionParameter.compression_level: -1})


def encode_header_frame(header: Row) -> bytes:
    header_fields = {"delegationDepth": 0, "isSeeded": False, **header}
    if header["version"] == 0:
        del header_fields["isSeeded"]
    header_row = {"type": "session", **{name: header_fields[name] for name in _HEADER_FIELDS if name in header_fields}}
    return _HEADER_COMPRESSOR.compress(_encode_json_lines([header_row]), ZstdCompressor.FLUSH_FRAME)


def encode_batch_frame(events: Iterable[Row], version: int, *, use_ranges: bool = True) -> bytes:
    """Return `events` as one frame in format `version`. The oldest release requires `use_ranges=False`."""
    rows = pack_events(events) if version == 0 else events
    return _BATCH_COMPRESSOR.compress(
        _encode_json_lines(map(encode_source_ranges, rows) if use_ranges else rows), ZstdCompressor.FLUSH_FRAME
    )


def create_log(path: Path, frames: bytes, modified_ms: int, *, has_lock_file: bool) -> None:
    """Write `frames` to a new log at `path`, creating its directories and, if `has_lock_file`, the empty lock file."""
    create_private_directory(path.parent)
    if has_lock_file:
        touch_lock_file(path, modified_ms)
    append_frames(path, frames, modified_ms)


def touch_lock_file(log_path: Path, modified_ms: int) -> None:
    append_frames(log_path.with_name(LOCK_FILE_NAME), b"", modified_ms, mode=0o666)


def append_frames(path: Path, frames: bytes, modified_ms: int, *, mode: int = 0o600) -> None:
    """Append `frames` to `path`, created with `mode` if missing, and set its modification time to `modified_ms`."""
    file_descriptor = os.open(path, _APPEND_FLAGS, mode)
    try:
        while frames:
            frames = frames[os.write(file_descriptor, frames) :]
        os.utime(file_descriptor if os.utime in os.supports_fd else path, ns=(modified_ms * 10**6,) * 2)
    finally:
        os.close(file_descriptor)


def _encode_json_lines(rows: Iterable[Row]) -> bytes:
    return b"\n".join([*map(encode_json_bytes, rows), b""])
