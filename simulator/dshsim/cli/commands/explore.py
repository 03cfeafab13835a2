"""`dshsim explore`: searches for failures, and prints each cause as a short scenario."""

import argparse
import functools
import math
import sys
import textwrap
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.explore.exploration import resolve_scope, run_exploration
from dshsim.explore.findings import Finding
from dshsim.explore.worker import SearchProgress
from dshsim.loader.default_plugin import apply_default_plugin
from dshsim.reporting.terminal.heading import format_heading
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.reporting.terminal.progress import ProgressMeter
from dshsim.settings import Settings, validate_job_count
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.utils.interrupts import is_interrupted

_MAX_DURATION_SECONDS = 7 * 86_400


def main(options: argparse.Namespace) -> int:
    settings, job_count = (
        apply_default_plugin(Settings.from_options(options), Path.cwd()),
        validate_job_count(options.jobs),
    )
    if not 0 < options.seconds <= _MAX_DURATION_SECONDS:
        raise UsageError(f"--seconds must be between 0 and {_MAX_DURATION_SECONDS}, got {options.seconds:g}")
    if options.findings is not None and options.findings < 1:
        raise UsageError(f"--findings must be 1 or more, got {options.findings}")
    scope = resolve_scope(settings)
    with TerminalPrinter(sys.stdout) as printer:
        printer.print_line(f"{format_heading(scope.source)}\nRoles:   {', '.join(scope.roles)}\n")
        exploration_result = run_exploration(
            settings,
            options.out,
            duration_seconds=options.seconds,
            job_count=job_count,
            max_cause_count=options.findings,
            on_progress=functools.partial(_update_meter, ProgressMeter.from_printer(printer, should_log_steps=True)),
        )
    for finding_number, finding in enumerate(exploration_result.findings, start=1):
        _print_finding(printer, finding_number, finding)
    _print_totals(
        printer,
        exploration_result.progress,
        len(exploration_result.findings),
        scope.matrix_entries,
        exploration_result.search_seconds,
        scope.subject_label,
    )
    return exploration_result.exit_status


def _update_meter(meter: ProgressMeter, progress: SearchProgress, fraction: float) -> None:
    details = f"{len(progress.causes)} to confirm", f"{progress.virtual_seconds / 3600:,.1f} virtual hours"
    meter.update(fraction, f"{progress.case_count:,} cases", details)


def _print_finding(printer: TerminalPrinter, finding_number: int, finding: Finding) -> None:
    cause, case = finding.cause, finding.case
    other_entries = sorted(map(str, cause.failing_matrix_entries - {cause.minimal_failure.matrix_entry}))
    printer.print_line(f"\nFinding {finding_number}, in {cause.case_count} of the cases: {finding.path}")
    scenario_text = finding.path.read_text().partition("Scenario:")[2].partition("\n")[2]
    lines = [textwrap.dedent(scenario_text), case.message, ""]
    lines += [
        f"On {cause.minimal_failure.matrix_entry}"
        + (f", and also on {', '.join(other_entries)}" if other_entries else "")
    ]
    lines += [f"Repeat with: {case.evidence.repeat}"] if case.evidence else []
    printer.print_line(textwrap.indent("\n".join(lines), "    "))


def _print_totals(
    printer: TerminalPrinter,
    progress: SearchProgress,
    confirmed_count: int,
    matrix_entries: set[MatrixEntry],
    wall_seconds: float,
    subject_label: str,
) -> None:
    for message, case_count in progress.blocking_reasons.most_common(5):
        printer.print_line(f"\ncould-not-run, in {case_count} of the cases: {message}")
    if unconfirmed_count := len(progress.causes) - confirmed_count:
        printer.print_line(f"\n{unconfirmed_count} more did not fail again when their feature files were run.")
    wall_minutes, virtual_hours = wall_seconds / 60, progress.virtual_seconds / 3600
    printer.print_line(
        f"\nCovered {len(progress.matrix_entries)} of {len(matrix_entries)} hosts and channels together,"
        f" {len(progress.step_kinds)} kinds of move, and {len(progress.step_kind_pairs):,} pairs of them in a row."
        f"\n{progress.case_count:,} cases and {virtual_hours:,.1f} virtual hours in {math.ceil(wall_seconds)} s:"
        f" {progress.case_count / wall_minutes:,.0f} cases"
        f" and {virtual_hours / wall_minutes:,.1f} virtual hours a minute."
        f" {progress.evaluated_count:,} were generated and evaluated; the rest ended early or were used for shrinking."
        + "\nThe search was interrupted, so it is incomplete." * is_interrupted()
        + f"\n{confirmed_count or 'No'} finding{'s' * (confirmed_count != 1)} in {subject_label}."
    )
