"""Tests of how a comparison classifies pairs of outcomes and finds the divergence of two traces."""

import msgspec
import pytest

from dshsim.compare.case_traces import CaseTrace, TraceEvent, get_trace_path
from dshsim.compare.comparison import ComparedRun, Comparison
from dshsim.compare.divergence import find_divergence
from dshsim.compare.formatter import format_comparison
from dshsim.results.model import CaseResult, FailureSignature, Results, SubjectInfo


def build_run(directory, *outcomes, complete=True):
    """Return a run in `directory` with one case per item of `outcomes`.

    An outcome is a verdict, a (passed step count, symptom) pair for a failure, or None for an absent case.
    """
    directory.mkdir()
    cases = []
    for index, outcome in enumerate(outcomes):
        passed_step_count, symptom = outcome if isinstance(outcome, tuple) else (9, "")
        default_fields = {"title": "", "requirements": [], "virtual_seconds": 0, "wall_seconds": 0, "trace_digest": ""}
        case = CaseResult(
            id=f"f/{index}[remote]", host="remote", channel=None, verdict=outcome, message=symptom, **default_fields
        )
        if symptom:
            case.verdict, case.failure = "failed", FailureSignature(step=f"step {passed_step_count}", symptom=symptom)
        get_trace_path(directory, case.id).write_bytes(
            msgspec.json.encode(CaseTrace(passed_step_count=passed_step_count))
        )
        cases += [case] if outcome else []
    subject_info = SubjectInfo(name="p", version="1", entry="", defect=None)
    results = Results(dshsim_version="", subject=subject_info, seed=0, complete=complete, cases=cases)
    return ComparedRun(directory.name, results, directory)


@pytest.mark.parametrize(
    ("old_outcome", "new_outcome", "expected_change", "exit_code"),
    [
        ((2, "lost"), "passed", "fixed", 0),
        ((2, "lost"), "half-passed", "fixed", 0),
        ("half-passed", (2, "lost"), "broke", 1),
        ("passed", "half-passed", "half passed, from a pass", 0),
        ((2, "lost"), (2, "lost"), "failed alike", 0),
        ((2, "lost"), (2, "twice"), "failed differently", 0),
        ((2, "lost"), (3, "lost"), "failed at a later step", 0),
        ((2, "lost"), (1, "lost"), "failed at an earlier step", 1),
        ((2, "lost"), "not-applicable", "ran on one side only", 0),
        ((2, "lost"), None, "ran on one side only", 0),
        (None, (2, "lost"), "ran on one side only", 0),
        ((2, "lost"), "could-not-run", "could not run", 3),
        ("could-not-run", "passed", "could not run", 3),
    ],
)
def test_outcome_pair_determines_change_and_exit_code(old_outcome, new_outcome, expected_change, exit_code, tmp_path):
    comparison = Comparison(
        build_run(tmp_path / "a", old_outcome, "passed"),
        build_run(tmp_path / "b", new_outcome, "passed"),
        is_across_hosts=False,
    )
    assert (comparison.pairs[0].change, comparison.exit_status) == (expected_change, exit_code)
    assert list(format_comparison(comparison))[-1].endswith(f": 1 {expected_change}, 1 passed on both")


@pytest.mark.parametrize(
    ("outcomes", "complete", "expected_reason"),
    [([], False, "no case was selected"), ([(0, "no start")], True, "has passed"), (["passed"], False, "not all ran")],
)
def test_inconclusive_comparison_exits_with_code_3(outcomes, complete, expected_reason, tmp_path):
    compared_runs = build_run(tmp_path / "a", *outcomes), build_run(tmp_path / "b", *outcomes, complete=complete)
    comparison = Comparison(*compared_runs, is_across_hosts=False)
    assert comparison.exit_status == 3
    assert expected_reason in list(format_comparison(comparison))[-1]


def build_trace(lines, passed_step_count=0):
    """Return a trace of `lines`, each "SECONDS LANE TEXT". A trailing + assigns the event to the second step."""
    split_lines = (line.split(" ", 2) for line in lines)
    events = [
        TraceEvent(int(seconds) * 1000, lane, text.rstrip("+"), 0, int(text.endswith("+")))
        for seconds, lane, text in split_lines
    ]
    return CaseTrace(events=events, passed_step_count=passed_step_count)


@pytest.mark.parametrize(
    ("old_lines", "new_lines", "qualifier", "last_word"),
    [
        (
            ["1 chat id a1b2c3 in /tmp/a/b", '2 host got "x"'],
            ["1 chat id 9f8e7d in /tmp/c/d", '2 host got "y"'],
            "",
            '"x"',
        ),
        (["1 chat hello", "1 host starts", "2 chat A"], ["1 host starts", "1 chat hello", "2 chat B"], "", "A"),
        (["1 wire getMe", "2 chat A"], ["1 log ready", "2 chat B"], "", "A"),
        (["1 chat A"], ["1 chat A", "2 chat A"], "", "A"),
        (["1 chat bot → Ann, edits message 1: dra", "2 chat bot → Ann, edits message 1: draft"], [], "", "draft"),
        (["1 chat A", "1 chat B"], ["1 chat B", "1 chat A"], " in the order of events", "B"),
        (["1 chat A", "9 chat later+"], ["1 chat A", "2 wire 429"], "", "429"),
        (["1 chat A", "2 chat B"], ["1 chat A", "9 chat B"], " in time", "B"),
    ],
    ids=["ids", "same timestamp", "calls and logs", "duplicate", "drafts", "order", "later steps", "time"],
)
def test_divergence_is_the_first_significant_difference(old_lines, new_lines, qualifier, last_word):
    divergence = find_divergence(
        build_trace(old_lines, passed_step_count=2), build_trace(new_lines), benign_patterns=()
    )
    assert (divergence.qualifier, divergence.first_row.event.text.split()[-1]) == (qualifier, last_word)
    assert divergence.first_row in divergence.context_rows


def test_traces_that_differ_only_in_ids_do_not_diverge():
    assert (
        find_divergence(build_trace(["1 chat call_17a"]), build_trace(["1 chat call_93b"]), benign_patterns=()) is None
    )
