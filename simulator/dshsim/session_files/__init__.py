"""DSH's session log files: their paths, their writer and their reader."""

from dshsim.session_files.paths import VERSION_BY_FORMAT, build_log_path, find_newest_log
from dshsim.session_files.reader import LogReader, UnreadableLog
from dshsim.session_files.writer import (
    BATCH_WINDOW_MS,
    append_frames,
    create_log,
    encode_batch_frame,
    encode_header_frame,
    touch_lock_file,
)

__all__ = [
    "BATCH_WINDOW_MS",
    "VERSION_BY_FORMAT",
    "LogReader",
    "UnreadableLog",
    "append_frames",
    "build_log_path",
    "create_log",
    "encode_batch_frame",
    "encode_header_frame",
    "find_newest_log",
    "touch_lock_file",
]
