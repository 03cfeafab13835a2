"""`dshsim doctor`: prints whether the plugin loads and activates on each host, and the cause of each failure."""

import argparse
import contextlib
import sys
import textwrap
from pathlib import Path

from dshsim.errors import ExitStatus, UsageError
from dshsim.loader.default_plugin import apply_default_plugin
from dshsim.reporting.terminal.heading import format_heading, format_stubbed_packages
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.reporting.terminal.progress import ProgressMeter
from dshsim.results.model import Verdict, compute_exit_status
from dshsim.roles.registry import ROLES
from dshsim.runner.doctor import Diagnosis, diagnose_plugin
from dshsim.settings import Settings
from dshsim.simulation.worker_context import WorkerContext
from dshsim.utils.text import escape_control_characters


def main(options: argparse.Namespace) -> ExitStatus:
    settings = apply_default_plugin(Settings.from_options(options), Path.cwd())
    if not settings.plugin:
        raise UsageError(f"{Path.cwd()}: no package.json or dshsim.toml. Give the plugin's directory or tarball.")
    with contextlib.closing(WorkerContext(ROLES, settings)) as worker_context:
        locations_by_error: dict[str, str] = {}
        verdicts: list[Verdict] = []
        with TerminalPrinter(sys.stdout) as printer:
            printer.print_line(f"{format_heading(worker_context.source, worker_context.default_hosts)}\n")
            matrix_entries, meter = worker_context.list_matrix_entries(["sparse"]), ProgressMeter.from_printer(printer)
            for matrix_entry in matrix_entries:
                meter.update(len(verdicts) / len(matrix_entries), f"{len(verdicts)}/{len(matrix_entries)} checks")
                diagnosis = diagnose_plugin(worker_context, matrix_entry)
                _print_diagnosis(printer, diagnosis, worker_context, locations_by_error)
                verdicts.append(diagnosis.verdict)
        if worker_context.subject.stubbed_modules:
            printer.print_line(f"\n{format_stubbed_packages(worker_context.subject.stubbed_modules)}")
        if not worker_context.profile.roles:
            printer.print_line(
                "\nNo channel was tried: that needs a [channels.NAME] section in a profile, which `dshsim init` writes."
            )
    return compute_exit_status(verdicts)


def _print_diagnosis(
    printer: TerminalPrinter, diagnosis: Diagnosis, worker_context: WorkerContext, locations_by_error: dict[str, str]
) -> None:
    """Print `diagnosis`. `locations_by_error` records where each multi-line error first occurred, to print it once."""
    (host, channel), host_version, evidence = diagnosis.matrix_entry, diagnosis.host_version, diagnosis.evidence
    host = escape_control_characters(
        host + (f" (DSH {host_version})" if host_version and host_version not in host else "")
    )
    if diagnosis.verdict == "passed":
        connection_clause = f", connects to {channel}" if channel else ""
        activation_clause = "" if "activation" in worker_context.profile.checks.off else ", activates"
        printer.print_line(f"{host}: loads{activation_clause}{connection_clause} and runs for a virtual minute")
        detail_lines = evidence.notes
    else:
        location = f"{host} with {channel}" if len(worker_context.channels) > 1 else host
        error_text = "\n".join([diagnosis.error_message, *evidence.notes])
        first_location = locations_by_error.setdefault(error_text, location) if "\n" in error_text else location
        is_first = first_location == location
        printer.print_line(f"{location}: {diagnosis.verdict}{'' if is_first else f', as on {first_location}'}")
        detail_lines = [diagnosis.error_message, *evidence.timeline, *evidence.notes] if is_first else []
    for detail_line in detail_lines:
        printer.print_line(textwrap.indent(detail_line, "    "))
