"""Evaluates results against a baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from dshsim.baseline.baseline import Baseline, BaselineEntry
from dshsim.results.model import CaseResult, KnownFailure, Results, StaleEntry
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.utils.text import sanitize_text

CheckExistsPredicate = Callable[[str, Path | None], bool]
"""A function that returns whether a check exists: in the given file or, if that is None, among the built-in ones."""


class BaselineMatch(NamedTuple):
    """One `on:` line of a baseline entry, with its case in the run and the reason if it is stale."""

    entry: BaselineEntry
    matrix_entry: MatrixEntry
    case: CaseResult | None
    stale_reason: str


def evaluate_case(case: CaseResult, baseline: Baseline | None) -> None:
    """Set `case.known` and `case.verdict` according to `baseline`, after undoing any earlier evaluation."""
    if case.verdict == "known-failure" and case.known:
        case.verdict = case.known.accepts
    case.known = None
    if baseline is None:
        return
    entry = baseline.find_entry(case) or next((entry for entry, _ in baseline.find_equivalent_lines(case)), None)
    if entry and case.failure_verdict and case.failure and not case.bad_input:
        mismatch_description = entry.describe_mismatch(case.failure_verdict, case.failure)
        case.known = KnownFailure(
            reason=sanitize_text(entry.reason),
            accepts=entry.accepted_verdict,
            differs=sanitize_text(mismatch_description),
        )
        if not mismatch_description:
            case.verdict = "known-failure"


def explain_startup_failure(results: Results) -> str:
    """Return a reason if the plugin started in no case of `results`, or in none with a channel; otherwise "".

    A plugin that starts on some hosts or channels only may have known failures on the others.
    """
    chat_cases = [case for case in results.cases if case.channel]
    for cases, scope_suffix in (results.cases, ""), (chat_cases, " with a channel"):
        if {case.plugin_started for case in cases if case.verdict != "not-applicable"} - {None} == {False}:
            return f"the plugin failed to load, activate or connect in every case{scope_suffix}"
    return ""


def evaluate_results(results: Results, baseline: Baseline | None, has_check: CheckExistsPredicate) -> None:
    """Evaluate every case of `results` against `baseline`, and set the baseline fields of `results.gate`."""
    for case in results.cases:
        evaluate_case(case, baseline)
    results.gate.baseline_ignored = explain_startup_failure(results) if results.verdict_counts["known-failure"] else ""
    for case in results.cases if results.gate.baseline_ignored else ():
        evaluate_case(case, None)
    matches = list(iter_baseline_matches(results, baseline, has_check)) if baseline else []
    results.gate.baseline = sanitize_text(baseline.path.as_posix()) if baseline else None
    results.gate.not_covered = sum(not match.case and not match.stale_reason for match in matches)
    results.gate.stale = [
        StaleEntry(
            id=case.id if case else sanitize_text(f"{entry.check}[{matrix_entry}]"),
            line=entry.matrix_line_numbers[matrix_entry],
            why=sanitize_text(stale_reason),
            reason=sanitize_text(entry.reason),
        )
        for entry, matrix_entry, case, stale_reason in matches
        if stale_reason
    ]


def iter_baseline_matches(
    results: Results, baseline: Baseline, has_check: CheckExistsPredicate
) -> Iterator[BaselineMatch]:
    """Yield a match with `results` for each `on:` line of `baseline`."""
    cases_by_check = defaultdict(list)
    cases_by_line: dict[tuple[BaselineEntry | None, MatrixEntry], CaseResult] = {}
    stale_reasons_by_line: dict[tuple[BaselineEntry, MatrixEntry], str] = {}
    for case in results.cases:
        cases_by_check[case.check].append(case)
        cases_by_line[baseline.find_entry(case), MatrixEntry(case.host, case.channel)] = case
        # A represented line also accepts the failure on this case's host, so keeping it would hide a regression.
        if case.verdict in ("passed", "half-passed") and not case.host_is_explicit:
            for entry, matrix_entry in baseline.find_represented_lines(case):
                stale_reasons_by_line[entry, matrix_entry] = (
                    f"it now passes on {case.host}, which runs in place of all hosts."
                    f' If it still fails on {matrix_entry.host}, end the line with "only"'
                )
    for entry in baseline.entries:
        has_run = any(not baseline.is_for_other_file(entry, case) for case in cases_by_check[entry.check])
        check_exists = has_run or has_check(entry.check, baseline.get_source_file(entry))
        missing_check_reason = (
            "" if check_exists else f"there is no such check in {entry.values.get('file', 'the features')}"
        )
        for matrix_entry in entry.matrix_line_numbers:
            matching_case = cases_by_line.get((entry, matrix_entry))
            yield BaselineMatch(
                entry,
                matrix_entry,
                matching_case,
                _get_stale_reason(matching_case)
                if matching_case
                else stale_reasons_by_line.get((entry, matrix_entry), missing_check_reason),
            )


def _get_stale_reason(case: CaseResult) -> str:
    if case.failure_verdict:
        return ""
    return "it no longer applies" if case.verdict == "not-applicable" else "it now passes"
