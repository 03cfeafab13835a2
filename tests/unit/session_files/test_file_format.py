"""The session log file format. tests/fidelity/test_stores.py compares it with that of real DSH."""

import json
import tracemalloc
from compression import zstd
from pathlib import Path

import pytest

from dshsim.session_files import (
    LogReader,
    UnreadableLog,
    build_log_path,
    encode_batch_frame,
    encode_header_frame,
    find_newest_log,
)

CHECKSUM_FLAG = 0b100
HEADER = {"version": 0, "id": "a", "createdAt": 1, "cwd": "/项目", "delegationDepth": 0}
HEADER_LINE = json.dumps({"type": "session", **HEADER}).encode() + b"\n"
MILLION_CHUNK_ROW = {
    "type": "text-chunks",
    "seq0": 0,
    "time0": 0,
    "data": {"turn": 1, "step": 1, "dt": [0] * (10**6 - 1), "texts": [""] * 10**6},
}


def build_event(seq, event_type="turn/start", data=None, **extra_fields):
    return {"type": event_type, "seq": seq, "time": 100 + seq * seq, "data": data or {"turn": seq}, **extra_fields}


def build_chunk_events(first_seq, chunk_count, **chunk_fields):
    return [
        build_event(first_seq + i, "assistant/chunk", {"turn": 1, "step": 1, "chunk": chunk_fields})
        for i in range(chunk_count)
    ]


EVENTS = [
    *build_chunk_events(0, 3, type="reasoning-delta", index=0, text="想"),
    *build_chunk_events(3, 2, type="text-delta", index=1, text="half of \ud83d"),
    *build_chunk_events(5, 4, type="text-delta", index=2, text="b"),
    *build_chunk_events(9, 3, type="tool-call-delta", index=3, id="c", name="bash", argumentsDelta="{"),
    build_event(12, "assistant/message", sourceEventSeqs=[0, 1, 2, 4, 5, 7, 8, 9, 10]),
]


@pytest.fixture
def open_log(tmp_path):
    """A function that writes `byte_chunks` to a log file and returns a `LogReader` for the file."""

    def write_and_open_log(*byte_chunks, **reader_options):
        (tmp_path / "session.jsonl.zstd").write_bytes(b"".join(byte_chunks))
        return LogReader(tmp_path / "session.jsonl.zstd", **reader_options)

    return write_and_open_log


def decode_rows(frame):
    assert frame[4] & CHECKSUM_FLAG
    return [json.loads(line) for line in zstd.decompress(frame).splitlines()]


def test_build_log_path_escapes_cwd_and_session_id():
    assert build_log_path(Path("r"), "C:\\my 项目😀/", "im:1", 3).parts[1:] == (
        "--C-my~0020~9879~76EE~D83D~DE00---",
        "im~003A1",
        "session.v3.jsonl.zstd",
    )
    assert build_log_path(Path("r"), None, "..", 0) == Path("r/_no-cwd/~002E~002E/session.jsonl.zstd")


def test_find_newest_log_returns_highest_format_version(tmp_path):
    assert find_newest_log(tmp_path) is None
    for file_name in (
        "session.jsonl.zstd",
        "session.v10.jsonl.zstd",
        "session.v4.jsonl.zstd",
        "session.v11.jsonl.zstd.tmp",
    ):
        (tmp_path / file_name).touch()
    assert find_newest_log(tmp_path) == (10, "session.v10.jsonl.zstd")


def test_format_0_packs_chunk_runs_and_reader_unpacks_them(open_log):
    rows = decode_rows(frame := encode_batch_frame(EVENTS, 0))
    expected_types = ["reasoning-chunks", "assistant/chunk", "assistant/chunk", "text-chunks", "tool-call-chunks"]
    assert [row["type"] for row in rows[:-1]] == expected_types
    assert rows[-1]["sourceEventSeqs"] == [[0, 2], 4, 5, [7, 10]]
    assert decode_rows(encode_batch_frame(EVENTS, 0, use_ranges=False))[-1] == EVENTS[-1]
    reader = open_log(encode_header_frame(HEADER), frame)
    assert (reader.header, list(reader), reader.warning) == (HEADER, EVENTS, None)


def test_truncated_log_yields_events_before_truncation(open_log):
    complete_frames, last_frame = (
        encode_header_frame(HEADER) + encode_batch_frame(EVENTS[:5], 0),
        encode_batch_frame(EVENTS[5:], 0),
    )
    for kept_byte_count in range(1, len(last_frame)):
        reader = open_log(complete_frames, last_frame[:kept_byte_count])
        assert list(reader) == (EVENTS if kept_byte_count >= len(last_frame) - 4 else EVENTS[:5])
        assert f"byte {len(complete_frames)}" in reader.warning


@pytest.mark.parametrize(("trailing_text", "is_torn"), [("", False), ("\r\n\r\n", False), ('\r\n{"type":"tu', True)])
def test_reader_accepts_plain_text_with_bom_and_crlf(open_log, trailing_text, is_torn):
    log_text = "\r\n".join(map(json.dumps, [{"type": "session", **HEADER}, *EVENTS])) + trailing_text
    reader = open_log(log_text.encode("utf-8-sig"))
    assert (list(reader), reader.torn_write_offset is not None) == (EVENTS, is_torn)


@pytest.mark.parametrize(
    ("content", "expected_cause"),
    [
        (b"", "does not begin with a session's header"),
        (b"\x89PNG\r\n\xff", "does not begin with a session's header"),
        (encode_header_frame(HEADER)[:20], "does not begin with a session's header"),
        (HEADER_LINE.decode().encode("utf-16"), "UTF-16"),
        (HEADER_LINE + b"[]\n", "line 2 is not a session event"),
        (HEADER_LINE + b'\n{"type":"turn/start"}\n', "line 3 is not a session event"),
        (HEADER_LINE + b"[" * 100_000 + b"\n", "line 2 is not a session event"),
        (encode_header_frame(HEADER) + encode_batch_frame(EVENTS, 0)[:-1] + b"?", r"the frame at byte \d+ is corrupt"),
        (encode_header_frame(HEADER) + b"plain text", r"the frame at byte \d+ is corrupt"),
        (HEADER_LINE + json.dumps(build_event(0, sourceEventSeqs=[[0, 10**12]])).encode(), "expands past the limit"),
        (zstd.compress(HEADER_LINE) + zstd.compress(b"a" * 2**20) * 65, "a line is longer than"),
        (zstd.compress(HEADER_LINE) + zstd.compress(b"\n" * 2**20) * 900, "far more lines or values"),
        (zstd.compress(HEADER_LINE) + zstd.compress(b"[" + b"{}," * 2**23 + b"0]\n"), "far more lines or values"),
        (zstd.compress(HEADER_LINE + json.dumps(MILLION_CHUNK_ROW).encode()), "far more lines or values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_log_error_includes_file_name_and_cause(open_log, content, expected_cause):
    with pytest.raises(UnreadableLog, match=rf"session\.jsonl\.zstd: .*{expected_cause}"):
        list(open_log(content))


def test_missing_file_raises_unreadable_log(tmp_path):
    with pytest.raises(UnreadableLog, match="none: No such file"):
        list(LogReader(tmp_path / "none"))


def test_oversized_log_is_rejected_before_first_event(open_log):
    reader = open_log(
        encode_header_frame(HEADER), encode_batch_frame([build_event(0)] * 20_000, 4) * 3, max_bytes=2**21
    )
    with pytest.raises(UnreadableLog, match="expands past the limit of 2 MiB"):
        next(iter(reader))


def test_reader_memory_is_independent_of_log_size(open_log):
    reader = open_log(
        encode_header_frame(HEADER), encode_batch_frame([build_event(0, data={"text": "长" * 30_000})], 4) * 1000
    )
    tracemalloc.start()
    try:
        assert sum(1 for _ in reader) == 1000
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()
