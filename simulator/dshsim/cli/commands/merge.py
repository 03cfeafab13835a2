"""`dshsim merge`: merges the results of shards or runs, and prints the summary."""

import argparse
import sys

from dshsim.errors import ExitStatus
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.runner.merge import merge_runs
from dshsim.settings import GateSettings
from dshsim.utils.text import sanitize_text


def main(options: argparse.Namespace) -> ExitStatus:
    merged_run = merge_runs(options.results, GateSettings.from_options(options), options.out)
    results, printer = merged_run.results, TerminalPrinter(sys.stdout)
    subject_label = f"{results.subject.name} {results.subject.version}"
    printer.print_line(sanitize_text(f"Merged {merged_run.file_count} file(s) of {subject_label}".rstrip()))
    if merged_run.is_baseline_omitted:
        printer.print_line(
            "The inputs were evaluated with a baseline, which applies here only if --baseline names it again."
        )
    wall_seconds = sum(case.wall_seconds for case in results.cases)
    printer.print_summary(results, options.out, merged_run.update_summary, wall_seconds)
    return results.exit_status
