"""Writes a run's failures into a baseline. Only the lines that the results contradict are changed."""

import contextlib
import itertools
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from dshsim.baseline.baseline import DEFAULT_REASON, NO_VIOLATION, Baseline, BaselineEntry
from dshsim.baseline.evaluation import CheckExistsPredicate, explain_startup_failure, iter_baseline_matches
from dshsim.host.registry import is_real_host
from dshsim.results.model import CaseResult, Results
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.utils.text_files import replace_file, translate_write_errors


def find_blocking_reason(results: Results) -> str:
    """Return the reason why `results` must not be written into a baseline, or an empty string."""
    if any(case.bad_input for case in results.cases):
        return "a scenario or the profile is wrong"
    if not results.complete:
        return "the run was interrupted"
    if any(case.failure_verdict and not case.failure for case in results.cases):
        return "the results are from an older dshsim, which did not record how each case failed"
    if all(case.verdict == "not-applicable" or case.failure_verdict == "could-not-run" for case in results.cases):
        return "no case passed or failed"
    return explain_startup_failure(results)


def update_baseline_file(
    baseline: Baseline, results: Results, has_check: CheckExistsPredicate, reason: str | None
) -> str:
    """Update the file of `baseline` to match `results`, with `reason` for new entries. Return a summary."""
    editor, change_counts = _BaselineEditor(baseline), Counter[str]()
    for entry, matrix_entry, case, stale_reason in iter_baseline_matches(results, baseline, has_check):
        if stale_reason:
            editor.remove_line(entry, matrix_entry)
            change_counts["removed"] += 1
        elif case and not editor.is_entry_current(entry, case):
            editor.remove_line(entry, matrix_entry)
            editor.add_case(case, entry.reason, original_entry=entry)
            change_counts["changed"] += 1
    tested_keys = {(case.check, MatrixEntry(case.host, case.channel)) for case in results.cases}
    for case in results.cases:
        if case.failure_verdict and not baseline.find_entry(case):
            # Lines for hosts that this case represents could never become stale, and would hide a regression.
            for entry, represented_entry in baseline.find_equivalent_lines(case):
                if (case.check, represented_entry) not in tested_keys:
                    editor.remove_line(entry, represented_entry)
                    change_counts["removed"] += 1
            editor.add_case(case, " ".join((reason or "").split()))
            change_counts["added"] += 1
    if change_counts or not baseline.path.exists() or not baseline.path.stat().st_size:
        _write_baseline_file(baseline.path, editor.render_text() if change_counts else "\n".join(baseline.lines) + "\n")
    summary = ", ".join(
        f"{change_counts[change_kind]} {change_kind}" for change_kind in ("added", "changed", "removed")
    )
    return summary + (". Check that the reasons of the changed ones still hold" if change_counts["changed"] else "")


def format_relative_path(path: Path, base_directory: Path) -> str:
    # Windows has no relative path from one drive to another.
    with contextlib.suppress(ValueError):
        return Path(os.path.relpath(path, base_directory)).as_posix()
    return path.absolute().as_posix()


class _BaselineEditor:
    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._removed_line_numbers: set[int] = set()
        self._added_lines: dict[BaselineEntry, list[str]] = defaultdict(list)
        """The new `on:` lines of each entry."""
        self._originals_by_new_entry: dict[BaselineEntry, BaselineEntry | None] = {}
        """For each new entry, the existing entry from which it inherits its reason, if any."""
        self._entries_by_check: dict[str, list[BaselineEntry]] = defaultdict(list)
        for entry in baseline.entries:
            self._entries_by_check[entry.check].append(entry)

    def is_entry_current(self, entry: BaselineEntry, case: CaseResult) -> bool:
        assert case.failure_verdict
        assert case.failure
        has_same_file = entry.values.get("file", "").replace("\\", "/") == self._get_relative_source_path(case)
        violated_checks = case.failure.violated_checks
        has_same_checks = violated_checks is None or entry.violated_checks == set(violated_checks)
        return has_same_file and has_same_checks and not entry.describe_mismatch(case.failure_verdict, case.failure)

    def remove_line(self, entry: BaselineEntry, matrix_entry: MatrixEntry) -> None:
        self._removed_line_numbers.add(entry.matrix_line_numbers[matrix_entry])

    def add_case(self, case: CaseResult, reason: str, original_entry: BaselineEntry | None = None) -> None:
        """Add an `on:` line for `case`. If `reason` is empty, reuse any entry with the same failure signature."""
        assert case.failure
        matching_entries = (
            candidate_entry
            for candidate_entry in self._entries_by_check[case.check]
            if self.is_entry_current(candidate_entry, case)
        )
        entry = next(
            (candidate_entry for candidate_entry in matching_entries if reason in ("", candidate_entry.reason)), None
        )
        if entry is None:
            values_by_key = {
                "reason": reason or DEFAULT_REASON,
                "file": self._get_relative_source_path(case),
                "step": case.failure.step,
            }
            values_by_key[str(case.failure_verdict)] = case.failure.symptom
            if case.failure.violated_checks is not None:
                values_by_key["violates"] = ", ".join(case.failure.violated_checks) or NO_VIOLATION
            entry = BaselineEntry(case.check, {key: value for key, value in values_by_key.items() if value})
            self._entries_by_check[case.check].append(entry)
            self._originals_by_new_entry[entry] = original_entry
        is_exact = case.host_is_explicit and not is_real_host(case.host)
        self._added_lines[entry].append(_format_on_line(MatrixEntry(case.host, case.channel)) + " only" * is_exact)

    def render_text(self) -> str:
        lines, entries = self._baseline.lines, self._baseline.entries
        insertions_by_line_number: dict[int, list[str]] = defaultdict(list)
        removed_line_numbers = set(self._removed_line_numbers)
        for entry in entries:
            if removed_line_numbers.issuperset(entry.matrix_line_numbers.values()) and entry not in self._added_lines:
                removed_line_numbers.update(entry.key_line_numbers.values())
            for line in sorted(self._added_lines.get(entry, ())):
                later_line_numbers = (
                    self._find_comment_start(line_number)
                    for matrix_entry, line_number in entry.matrix_line_numbers.items()
                    if _format_on_line(matrix_entry) > line
                )
                insertions_by_line_number[next(later_line_numbers, max(entry.matrix_line_numbers.values()) + 1)].append(
                    line
                )
        # Insert in name order instead of appending, to reduce merge conflicts between branches.
        remaining_entries = iter(entries)
        next_entry = next(remaining_entries, None)
        for new_entry, original_entry in sorted(
            self._originals_by_new_entry.items(), key=lambda entry_pair: entry_pair[0].check
        ):
            while next_entry and next_entry.check <= new_entry.check:
                next_entry = next(remaining_entries, None)
            entry_lines = [
                f"check: {new_entry.check}",
                *(f"  {key}: {value}" for key, value in new_entry.values.items()),
            ]
            entry_lines += sorted(self._added_lines[new_entry])
            if original_entry and original_entry.key_line_numbers["check"] in removed_line_numbers:
                insertions_by_line_number[original_entry.key_line_numbers["check"]] += [*entry_lines, ""]
            else:
                insertions_by_line_number[
                    self._find_comment_start(next_entry.key_line_numbers["check"]) if next_entry else len(lines) + 1
                ] += ["", *entry_lines, ""]
        line_groups = (
            [*insertions_by_line_number[line_number], *[line] * (line_number not in removed_line_numbers)]
            for line_number, line in enumerate([*lines, ""], 1)
        )
        return re.sub(r"\n{3,}", "\n\n", "\n".join(itertools.chain.from_iterable(line_groups))).rstrip("\n") + "\n"

    def _find_comment_start(self, line_number: int) -> int:
        """Return the first line number of the comment block directly above `line_number`, or else `line_number`."""
        while self._baseline.lines[line_number - 2].lstrip().startswith("#"):
            line_number -= 1
        return line_number

    def _get_relative_source_path(self, case: CaseResult) -> str:
        return format_relative_path(Path(case.source), self._baseline.path.parent) if case.source else ""


def _format_on_line(matrix_entry: MatrixEntry) -> str:
    return f"  on: {matrix_entry.host} {matrix_entry.channel or ''}".rstrip()


def _write_baseline_file(path: Path, text: str) -> None:
    """Write `text` to `path`, preserving a symbolic link and the file's line endings."""
    target_path = path.resolve()
    with translate_write_errors(path):
        target_path.parent.mkdir(parents=True, exist_ok=True)
        newline = "\r\n" if target_path.exists() and b"\r" in target_path.read_bytes() else "\n"
    replace_file(target_path, text.replace("\n", newline).encode())
