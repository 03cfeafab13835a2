"""Tests of `dshsim accept judge`, which evaluates hand-overs from a real machine's log and session files."""

import json
import textwrap

import pytest

from dshsim.acceptance.ledger import read_ledger, summarize_ledger
from dshsim.session_files import build_log_path, create_log, encode_batch_frame, encode_header_frame
from tests.support.acceptance import SECRET, create_accept_runner
from tests.support.hand_over_logs import (
    ABORTED_TURN_ROWS,
    DIAGNOSTIC_LOG,
    FAILED_RITUAL_ROWS,
    LATE_RITUAL_ROWS,
    NEW_SESSION_ID,
    OLD_SESSION_ID,
    build_events,
    build_turn_rows,
)

PROFILE_OPTION = "--profile=dsh-auto-memory-pre"
RECORD_OPTIONS = "--record", "--tester=Ann", "--plugin-version=3.0.0", "--dsh-version=0.1.5rc1"
LOG_NAME, CONFIG_NAME = "dsh-auto-memory-pre-diagnose.log", "dsh-auto-memory-pre.json"


@pytest.fixture
def accept(tmp_path, monkeypatch, capsys):
    return create_accept_runner(tmp_path, monkeypatch, capsys)


@pytest.fixture
def judge(accept, tmp_path):
    """Return a function that runs `dshsim accept judge` on a log with `content`."""

    def run_judge(content, *arguments):
        (tmp_path / "run.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return accept("judge", PROFILE_OPTION, "--log=run.log", *arguments)

    return run_judge


def write_session(home_directory, session_id, event_rows):
    log_path = build_log_path(home_directory / "sessions", "D:\\work", session_id, 3)
    log_path.parent.mkdir(parents=True)
    header_frame = encode_header_frame({"version": 3, "id": session_id, "createdAt": 0})
    create_log(log_path, header_frame + encode_batch_frame(build_events(*event_rows), 3), 0, has_lock_file=False)
    return log_path


def parse_criteria(output):
    """Return the status of each criterion in `output`, by criterion number."""
    return {
        fields[0]: fields[1] for fields in map(str.split, output.splitlines()) if fields[:1] and fields[0] in "1234"
    }


def test_timed_out_ritual_half_passes_only_if_it_completes_later(accept, judge, tmp_path):
    old_log_path = write_session(
        tmp_path / "home", OLD_SESSION_ID, ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS + LATE_RITUAL_ROWS
    )
    write_session(tmp_path / "home", NEW_SESSION_ID, build_turn_rows("39:08.200", "接续上一会话的任务。"))
    (tmp_path / "home" / LOG_NAME).write_text(DIAGNOSTIC_LOG)
    exit_code, output = accept("judge", "--home=home")
    assert (exit_code, parse_criteria(output)) == (0, {"1": "passed", "2": "passed", "3": "failed", "4": "passed"})
    assert "half-passed: criterion 3: the ritual timed out, and was done 113 s later" in output
    assert "Still unverified: round A, idle; round A, running; round B, running\n" in output
    assert "armed 221 s later" in output
    assert "2026-09-14T09:41:01.529Z seq 9 tool/call memory_note_pre" in output
    assert [line for line in DIAGNOSTIC_LOG.splitlines() if line not in output] == ["    at a line of some stack"]

    assert [
        judge(DIAGNOSTIC_LOG, f"--session={session_path}")[0]
        for session_path in (old_log_path, old_log_path.parent, old_log_path.parents[1], "home")
    ] == [0] * 4
    log_without_ritual = write_session(tmp_path / "other", OLD_SESSION_ID, ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS)
    for arguments in [f"--session={log_without_ritual}"], []:
        exit_code, output = judge(DIAGNOSTIC_LOG, *arguments)
        assert (exit_code, "failed: criterion 3: the ritual timed out\n" in output, "round A" in output) == (
            1,
            True,
            True,
        )


def test_verdict_is_recorded_once_and_superseded_with_session_evidence(judge, tmp_path):
    def get_cell_states():
        return {
            combination: cell.state
            for combination, cell in summarize_ledger(read_ledger(tmp_path / "acceptance")).hand_overs.items()
        }

    judge(DIAGNOSTIC_LOG, *RECORD_OPTIONS)
    assert get_cell_states()["B", None] == "failed"
    old_log_path = write_session(tmp_path, OLD_SESSION_ID, ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS + LATE_RITUAL_ROWS)
    for _ in range(2):
        judge(DIAGNOSTIC_LOG, *RECORD_OPTIONS, f"--session={old_log_path}", "--zone=Asia/Shanghai")
    assert list(get_cell_states().values()) == ["pending", "pending", "half-passed", "pending"]
    _, entry = read_ledger(tmp_path / "acceptance").entries
    assert (entry.display_time, entry.criteria[0].evidence) == (
        "2026-09-14 17:37 Asia/Shanghai",
        DIAGNOSTIC_LOG.splitlines()[:1],
    )


def encode_as_select_string(lines):
    """Return `lines` encoded as redirected output of PowerShell's Select-String."""
    return "\r\n".join(["", *lines, "", ""]).encode("utf-16")


LOG_LINES = [line for line in DIAGNOSTIC_LOG.splitlines() if line[0] != " "]


@pytest.mark.parametrize(
    "content",
    [
        DIAGNOSTIC_LOG.replace("\n", "\r\n").encode("utf-8-sig"),
        DIAGNOSTIC_LOG.encode("utf-16"),
        (DIAGNOSTIC_LOG + "2026-09-14T09:50:00.000Z 上游拒绝请求\n").encode("gbk"),
        encode_as_select_string(
            f"> C:\\Users\\张\\.dsh\\a.log:{line_number}:{line}" for line_number, line in enumerate(LOG_LINES)
        ),
        encode_as_select_string(line[offset : offset + 79] for line in LOG_LINES for offset in range(0, len(line), 79)),
        encode_as_select_string(
            wrapped_line for line in LOG_LINES for wrapped_line in textwrap.wrap(line, 79, break_on_hyphens=False)
        ),
        DIAGNOSTIC_LOG.replace("auto-continue", "\x1b[7mauto-continue\x1b[0m").replace(" ritual", "\xa0ritual"),
        DIAGNOSTIC_LOG.replace("2026-09-14T09", "2026/9/14 17").replace("Z ", " +0800 "),
        DIAGNOSTIC_LOG.replace("2026-09-14T09", "[2026-09-14 17").replace("Z ", "] "),
    ],
    ids=range(9),
)
def test_windows_log_variants_yield_the_same_output(judge, content):
    assert judge(content, "--zone=+08:00")[1].replace("��", "…") == judge(DIAGNOSTIC_LOG)[1]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (DIAGNOSTIC_LOG.replace("08.082Z", "08.082"), 'run.log: line 4: "2026-09-14T09:39:08.082" has no time zone'),
        (
            DIAGNOSTIC_LOG.replace("2026-09-14T09:37", "9/14/2026 09:37"),
            "run.log: line 2: it does not begin with a date",
        ),
        (DIAGNOSTIC_LOG.replace("09-14T09:37", "09-31T09:37"), "run.log: line 2: "),
        (DIAGNOSTIC_LOG.encode() + DIAGNOSTIC_LOG.encode("utf-16-le"), "run.log: a zero byte in line 8"),
    ],
    ids=range(4),
)
def test_unparsable_log_line_is_reported_with_its_number(judge, content, expected_message):
    exit_code, output = judge(content)
    assert (exit_code, expected_message in output) == (2, True)


def test_invalid_session_event_is_reported_with_its_seq(judge, tmp_path):
    session_log_path = write_session(
        tmp_path, OLD_SESSION_ID, [*ABORTED_TURN_ROWS, ("37:21.000", "turn/end", {"reason": "done"})]
    )
    exit_code, output = judge(DIAGNOSTIC_LOG, f"--session={session_log_path}")
    assert (exit_code, "turn/end at seq 3" in output) == (2, True)


def test_quoted_log_lines_are_redacted_and_escaped(judge, tmp_path):
    output = judge(DIAGNOSTIC_LOG.replace("ratio=0.07", f"\x1b]0;x\x07 {SECRET}"), *RECORD_OPTIONS)[1]
    for text in output, *read_ledger(tmp_path / "acceptance").entries[0].criteria[0].evidence:
        assert ("\\x1b]0;x\\x07 [redacted]" in text, SECRET in text) == (True, False)


def test_only_the_last_20_hand_overs_are_judged_and_recording_needs_since(judge, tmp_path):
    log_text = "".join(DIAGNOSTIC_LOG.replace("2026", str(year)) for year in range(1990, 2027))
    exit_code, output = judge(log_text, *RECORD_OPTIONS)
    assert (exit_code, "Judged 20: 20 failed" in output, "Not judged: 17 earlier" in output) == (2, True, True)
    judge(log_text, *RECORD_OPTIONS, "--since=2025-01-01 00:00Z")
    assert [entry.timestamp.year for entry in read_ledger(tmp_path / "acceptance").entries] == [2025, 2026]


@pytest.mark.parametrize(
    ("is_enabled", "log", "expected_cause"),
    [
        (False, "", "switched off"),
        (True, "", "logged nothing"),
        (True, "2026-09-14T09:00:00Z auto-continue not armed: session model unknown\n", "not known yet"),
        (True, DIAGNOSTIC_LOG, "cooldown of 10 minutes has 379 s left"),
    ],
    ids=range(4),
)
def test_missing_card_is_diagnosed(accept, tmp_path, is_enabled, log, expected_cause):
    (tmp_path / CONFIG_NAME).write_text(
        json.dumps({"autoContinueEnabled": is_enabled, "autoContinueCooldownMinutes": 10})
    )
    if log:
        (tmp_path / LOG_NAME).write_text(log)
    assert expected_cause in accept("judge", PROFILE_OPTION, "--home=.", *["--no-card"] * (log == DIAGNOSTIC_LOG))[1]
