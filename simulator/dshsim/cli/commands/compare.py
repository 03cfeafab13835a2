"""`dshsim compare`: prints the differences between two versions of a plugin, or between two hosts."""

import argparse
import contextlib
import sys
import textwrap
from dataclasses import replace

from dshsim.compare.execution import (
    SIDE_NAMES,
    build_side_settings,
    invalidate_side_results,
    prepare_side_directories,
    run_comparison,
)
from dshsim.compare.formatter import format_comparison
from dshsim.errors import ExitStatus
from dshsim.reporting.terminal.heading import format_heading, format_stubbed_packages
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.results.model import RESULTS_FILE_NAME
from dshsim.roles.registry import ROLES
from dshsim.runner.recorder import build_subject_info
from dshsim.settings import RunOptions, Settings
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.utils.text import sanitize_text


def main(options: argparse.Namespace) -> ExitStatus:
    invalidate_side_results(options.out)
    run_options = RunOptions.from_options(options)
    settings_by_side = build_side_settings(Settings.from_options(options), options.plugins)
    # Resolving both plugins first reports an error in one before the other has run for minutes.
    headings = [_format_side_heading(settings) for settings in settings_by_side.values()]
    prepare_side_directories(options.out)
    printer, is_across_hosts = TerminalPrinter(sys.stdout), len(options.plugins) < 2
    if is_across_hosts:
        printer.print_line(sanitize_text(f"{headings[0]}\nHosts:   from {' to '.join(settings_by_side)}"))
    else:
        for side_name, heading in zip(settings_by_side, headings, strict=True):
            printer.print_line(f"{side_name}  {textwrap.indent(heading, ' ' * (len(side_name) + 2)).lstrip()}")

    with run_comparison(
        settings_by_side, run_options, options.out, printer, is_across_hosts=is_across_hosts
    ) as comparison:
        if stubbed_packages := {*comparison.old.results.stand_ins, *comparison.new.results.stand_ins}:
            printer.print_line(sanitize_text(format_stubbed_packages(stubbed_packages)))
        for line in format_comparison(comparison):
            printer.print_line(line)
    results_paths = (str(options.out / side_name / RESULTS_FILE_NAME) for side_name in SIDE_NAMES)
    printer.print_line(sanitize_text(f"Results: {' and '.join(results_paths)}"))
    return comparison.exit_status


def _format_side_heading(settings: Settings) -> str:
    with contextlib.closing(WorkerContextRegistry(ROLES, settings)) as worker_contexts:
        return format_heading(
            replace(worker_contexts.main_context.source, name=build_subject_info(worker_contexts).name)
        )
