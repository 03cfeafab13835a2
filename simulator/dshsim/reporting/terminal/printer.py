"""Prints to a terminal or a CI log: single lines, a status line, and the summary of a run's failures and totals."""

import os
import re
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Self, TextIO

from dshsim.reporting.gate_messages import (
    explain_against_baseline,
    format_baseline_mismatch,
    format_summary_lines,
    format_totals,
)
from dshsim.reporting.provenance import format_subject
from dshsim.reporting.terminal.heading import format_stubbed_packages
from dshsim.results.model import RESULTS_FILE_NAME, CaseResult, Results
from dshsim.utils.text import sanitize_line, sanitize_text

_ANSI_CODES_BY_VERDICT = {
    "passed": 32,
    "half-passed": 36,
    "failed": 31,
    "known-failure": 35,
    "could-not-run": 33,
    "not-applicable": 2,
}
_WORKFLOW_COMMAND_PATTERN = re.compile(r"(?m)^([^\S\n]*:)(?=:)|(##)(?=\[)")
"""The start of a workflow command, which the GitHub Actions runner executes wherever it occurs in a job's output."""
_MAX_EXPLAINED_GROUP_COUNT = 10
"""The number of groups that are printed with their evidence. Later groups have only their message."""
_MAX_GROUP_COUNT = 60
_MAX_GROUP_ID_COUNT = 10
_MAX_MESSAGE_LINE_COUNT = 3
_MAX_MESSAGE_LINE_LENGTH = 300


class TerminalPrinter:
    def __init__(self, stream: TextIO, *, is_verbose: bool = False) -> None:
        """Print to `stream`. If `is_verbose` is true, the length of the output is not limited."""
        self._stream, self.is_verbose = stream, is_verbose
        self.is_terminal = stream.isatty()
        # Windows consoles other than Windows Terminal print colour codes as text.
        supports_color = os.name != "nt" or "WT_SESSION" in os.environ
        self._is_color_enabled = self.is_terminal and supports_color and not os.environ.get("NO_COLOR")
        self._status_text = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Erase the status line."""
        self.show_status("")

    def print_summary(self, results: Results, output_directory: Path, update_summary: str, wall_seconds: float) -> None:
        """Print the cases of `results` that have a message, grouped by equal outcome, and then the totals."""
        # Known failures are printed during a baseline update, so that the user can review them.
        groups = _group_by_outcome(
            case for case in results.cases if case.message and (update_summary or case.verdict != "known-failure")
        )
        self._print_inapplicable_groups([cases for cases in groups if cases[0].verdict == "not-applicable"])
        self._print_failure_groups(
            [cases for cases in groups if cases[0].verdict != "not-applicable"], output_directory
        )
        self.print_line("")
        if stubbed_packages := {package_name for case in results.cases for package_name in case.stand_ins}:
            self.print_line(sanitize_text(format_stubbed_packages(stubbed_packages)))
        if results.cases or results.gate.baseline or results.gate.gaps:
            for line in format_summary_lines(results, update_summary):
                self.print_line(line)
        virtual_minutes = sum(case.virtual_seconds for case in results.cases) / 60
        self.print_line(
            f"{format_subject(results.subject)}: {format_totals(results)}:"
            f" {virtual_minutes:,.1f} virtual minutes in {wall_seconds:.1f} s"
        )
        self.print_line(f"Results: {output_directory / RESULTS_FILE_NAME}")

    def format_verdict(self, verdict: str, width: int = 0) -> str:
        text = f"{verdict:{width}}"
        return f"\x1b[{_ANSI_CODES_BY_VERDICT[verdict]}m{text}\x1b[0m" if self._is_color_enabled else text

    def print_line(self, text: str) -> None:
        """Print `text` above the status line, with any GitHub workflow command in it neutralized."""
        status_text = self._status_text
        self.show_status("")
        print(_WORKFLOW_COMMAND_PATTERN.sub(r"\1\2 ", text), file=self._stream, flush=True)
        self.show_status(status_text)

    def show_status(self, text: str) -> None:
        """Show `text` on the last line of a terminal. An empty `text` erases that line."""
        if self.is_terminal and (text or self._status_text):
            # A wrapped line could not be overwritten, so the padding is truncated too.
            line = text.ljust(len(self._status_text))[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}", end="" if text else "\r", file=self._stream, flush=True)
            self._status_text = text

    def _print_inapplicable_groups(self, groups: list[list[CaseResult]]) -> None:
        shown_groups, omitted_groups = self._split_at(sorted(groups, key=len, reverse=True), _MAX_EXPLAINED_GROUP_COUNT)
        if groups:
            self.print_line("")
        for cases in shown_groups:
            is_upstream_limit = cases[0].finding == "upstream-limit"
            label = "an upstream limit, in" if is_upstream_limit else f"{self.format_verdict('not-applicable')},"
            self.print_line(f"{label} {len(cases)} of the cases: {sanitize_text(cases[0].message)}")
        if omitted_count := sum(map(len, omitted_groups)):
            self.print_line(f"{self.format_verdict('not-applicable')}, {omitted_count} of the cases: other reasons")

    def _print_failure_groups(self, groups: list[list[CaseResult]], output_directory: Path) -> None:
        groups = sorted(groups, key=lambda cases: not cases[0].has_failed)
        shown_groups, omitted_groups = self._split_at(groups, _MAX_GROUP_COUNT)
        explained_groups, abbreviated_groups = self._split_at(shown_groups, _MAX_EXPLAINED_GROUP_COUNT)
        for cases in explained_groups:
            self._print_case_ids(cases, _MAX_GROUP_ID_COUNT)
            self.print_line(textwrap.indent(explain_against_baseline(cases[0]), "    "))
        for cases in abbreviated_groups:
            self._print_case_ids(cases, 1)
            lines = [format_baseline_mismatch(cases[0]), *cases[0].message.splitlines()[:_MAX_MESSAGE_LINE_COUNT]]
            for line in filter(None, lines):
                self.print_line(f"    {sanitize_line(line, _MAX_MESSAGE_LINE_LENGTH)}")
        if omitted_count := sum(map(len, omitted_groups)):
            self.print_line(f"\n{omitted_count} more cases have other messages.")
        if abbreviated_groups:
            self.print_line(f"\nFor the evidence of every case, run `dshsim report {output_directory}`.")

    def _print_case_ids(self, cases: list[CaseResult], max_count: int) -> None:
        (first_case, *other_cases), omitted_cases = self._split_at(cases, max_count)
        finding_suffix = f" ({first_case.finding})" if first_case.finding not in (None, "defect") else ""
        self.print_line(f"\n{self.format_verdict(first_case.verdict)}{finding_suffix}: {sanitize_text(first_case.id)}")
        labels = [sanitize_text(case.id) for case in other_cases] + [f"{len(omitted_cases)} more"] * bool(omitted_cases)
        for label in labels:
            self.print_line(f"{'and':>{len(first_case.verdict)}}: {label}")

    def _split_at[T](self, items: list[T], max_count: int) -> tuple[list[T], list[T]]:
        """Return the first `max_count` of `items` and the rest. In verbose mode, the rest is empty."""
        return (items, []) if self.is_verbose else (items[:max_count], items[max_count:])


def _group_by_outcome(cases: Iterable[CaseResult]) -> list[list[CaseResult]]:
    cases_by_outcome: dict[tuple[str, ...], list[CaseResult]] = defaultdict(list)
    for case in cases:
        # Unsimulated features and failures before the first message do not depend on the scenario.
        is_scenario_specific = (
            case.evidence and case.evidence.chats and (case.verdict in ("failed", "known-failure") or case.bad_input)
        )
        scenario_title = case.title if is_scenario_specific else ""
        drift_lines = case.evidence.drift if case.evidence else []
        # Half passes are grouped by their first line, because the remaining lines differ only in ids.
        message = case.message.partition("\n")[0] if case.verdict == "half-passed" else case.message
        cases_by_outcome[
            case.verdict, sanitize_text(message), scenario_title, format_baseline_mismatch(case), *drift_lines
        ].append(case)
    return list(cases_by_outcome.values())
