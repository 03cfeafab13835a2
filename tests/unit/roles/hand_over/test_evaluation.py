"""Tests of hand-over evaluation on the log and events of dsh-auto-memory's first acceptance run."""

import pytest

from dshsim.roles.hand_over.evaluation.log_evaluator import evaluate_card, find_unverified_combinations
from dshsim.roles.hand_over.evaluation.log_parser import parse_cards, parse_lines
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.registry import ROLES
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

HAND_OVER_SECTION = ROLES.find_subject(
    ROLES.get_role("hand-over").reference_directory, entry=None, profile=None, defect=None
).source.profile.get_section(HandOverSection)


def evaluate_log(log_text=DIAGNOSTIC_LOG, old_rows=None, first_message="接续上一会话的任务。"):
    """Evaluate the first card in `log_text`. Return the evaluation, and the status of each criterion by name."""
    events_by_session_id = (
        {
            OLD_SESSION_ID: build_events(*old_rows),
            NEW_SESSION_ID: build_events(*build_turn_rows("39:08.200", first_message)),
        }
        if old_rows
        else {}
    )
    card = parse_cards(parse_lines(log_text.splitlines()), HAND_OVER_SECTION.log)[0]
    evaluation = evaluate_card(card, events_by_session_id, HAND_OVER_SECTION)
    return evaluation, {criterion.name: criterion.status for criterion in evaluation.criteria}


def remove_lines(log_text, line_fragment):
    return "".join(line for line in log_text.splitlines(keepends=True) if line_fragment not in line)


def test_late_ritual_half_passes_and_leaves_three_combinations_unverified():
    evaluation, status_by_criterion = evaluate_log(old_rows=ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS + LATE_RITUAL_ROWS)
    assert (evaluation.verdict, evaluation.round, evaluation.click) == ("half-passed", "B", "idle")
    assert evaluation.reason == "criterion 3: the ritual timed out, and was done 113 s later"
    assert [status_by_criterion[name] for name in ("1", "2", "3", "3′", "4", "successor")] == [
        *("passed", "passed", "failed", "not-applicable", "passed", "passed")
    ]
    assert find_unverified_combinations([evaluation]) == [("A", "idle"), ("A", "running"), ("B", "running")]
    assert all(criterion.evidence for criterion in evaluation.criteria if criterion.status in ("passed", "failed"))


@pytest.mark.parametrize(
    "old_rows",
    [
        None,
        ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS,
        ABORTED_TURN_ROWS
        + FAILED_RITUAL_ROWS
        + build_turn_rows("40:58.000", "继续", ("41:00.000", "tool/call", {"name": "read"})),
    ],
    ids=["no-events", "no-later-turn", "unrelated-tool-call"],
)
def test_ritual_timeout_fails_without_evidence_of_a_late_ritual(old_rows):
    assert evaluate_log(old_rows=old_rows)[0].verdict == "failed"


def test_logged_outcome_fails_if_the_events_contradict_it():
    log_text = DIAGNOSTIC_LOG.replace("ritual=timeout", "ritual=updated")
    assert evaluate_log(log_text)[0].verdict == "passed"
    assert (
        "had not answered"
        in evaluate_log(log_text, ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS + LATE_RITUAL_ROWS)[0].reason
    )
    evaluation, status_by_criterion = evaluate_log(log_text, build_turn_rows("36:00.000", "work", end="45:00.000"))
    assert (evaluation.click, status_by_criterion["2"], status_by_criterion["overlap"]) == (
        "running",
        "failed",
        "failed",
    )


def test_pack_before_the_stop_is_valid_and_does_not_end_the_ritual_wait():
    armed_line, *other_lines = DIAGNOSTIC_LOG.splitlines(keepends=True)
    early_pack_line = "2026-09-14T09:37:37.776Z prev-session pack built: sid=session-d2c13583… msgs=128 contSeq=21\n"
    evaluation, status_by_criterion = evaluate_log(
        "".join([armed_line, early_pack_line, *other_lines]), ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS + LATE_RITUAL_ROWS
    )
    assert status_by_criterion["2"] == "passed"
    assert evaluation.reason == "criterion 3: the ritual timed out, and was done 113 s later"


def test_stop_after_the_ritual_is_reported_as_too_late():
    armed_line, stop_line, _, ritual_line, *other_lines = DIAGNOSTIC_LOG.splitlines(keepends=True)
    assert evaluate_log("".join([armed_line, ritual_line, stop_line, *other_lines]))[0].reason.endswith(
        "stopped too late"
    )


def test_stamp_fallback_half_passes():
    assert evaluate_log(DIAGNOSTIC_LOG.replace("ritual=timeout", "ritual=stamp-fallback"))[0].verdict == "half-passed"


@pytest.mark.parametrize("line_fragment", ["armed: sid=session-d2", "stopped old turn", "pack built", "host-executed"])
def test_missing_log_line_fails_the_evaluation(line_fragment):
    assert (
        evaluate_log(remove_lines(DIAGNOSTIC_LOG.replace("ritual=timeout", "ritual=updated"), line_fragment))[0].verdict
        == "failed"
    )


def test_ineffective_stop_and_missing_successor_are_both_reported():
    log_without_stop = remove_lines(DIAGNOSTIC_LOG, "stopped old turn").replace("stopped=ok", "stopped=no-old-session")
    assert evaluate_log(log_without_stop)[0].reason == "criterion 2: the stop had no effect (no-old-session)"
    assert "worse than running in parallel" in evaluate_log(remove_lines(DIAGNOSTIC_LOG, "host-executed"))[0].reason


@pytest.mark.parametrize(
    ("old_rows", "first_message", "verdict"),
    [
        (ABORTED_TURN_ROWS, "未启用白板/账本【第2层 user: 【第0层", "passed"),
        (ABORTED_TURN_ROWS, "【第2层", "failed"),
        (ABORTED_TURN_ROWS, "未启用白板/账本【第1层 【第2层", "failed"),
        (ABORTED_TURN_ROWS + FAILED_RITUAL_ROWS, "未启用白板/账本", "failed"),
        (None, "", "unverified"),
    ],
)
def test_round_a_is_evaluated_on_the_first_message_of_the_new_session(old_rows, first_message, verdict):
    log_text = remove_lines(DIAGNOSTIC_LOG, "refresh ritual").replace("ritual=timeout", "ritual=handoff-disabled")
    evaluation, status_by_criterion = evaluate_log(log_text, old_rows, first_message)
    assert (evaluation.verdict, evaluation.round, status_by_criterion["3"]) == (verdict, "A", "not-applicable")
