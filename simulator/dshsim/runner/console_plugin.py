"""A pytest plugin that prints the heading, the progress and the summary of a run."""

import time
from pathlib import Path

import pytest

from dshsim.errors import UsageError
from dshsim.reporting.terminal.heading import format_heading
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.reporting.terminal.progress import ProgressReporter
from dshsim.results.model import CaseSelection
from dshsim.runner.case_record import get_case_record
from dshsim.runner.order_plugin import OrderPlugin
from dshsim.runner.recorder import ResultRecorder
from dshsim.runner.selection import COMMAND_SELECTION_KEY


class ConsolePlugin:
    recorder: ResultRecorder

    def __init__(self, printer: TerminalPrinter, selection: CaseSelection | None) -> None:
        self._selection = selection
        self.collection_errors: list[str] = []
        self._printer = printer
        self._started_at = time.perf_counter()
        self._progress_reporter: ProgressReporter | None = None
        self.has_failed_fast = False
        """Whether a failure has stopped the run because of `--fail-fast`."""

    @property
    def recorder_error(self) -> UsageError | None:
        return self.recorder.error if hasattr(self, "recorder") else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if self._selection:
            config.stash[COMMAND_SELECTION_KEY] = self._selection

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.recorder = _find_plugin(session.config, ResultRecorder)
        self._estimates = _find_plugin(session.config, OrderPlugin).estimates
        self._should_fail_fast = bool(session.config.option.maxfail)
        self._printer.print_line(format_heading(self.recorder.source, self.recorder.default_hosts))
        if (shuffle_seed := session.config.option.dshsim_shuffle) is not None:
            self._printer.print_line(f"Order:   random, --shuffle={shuffle_seed}")
        self._printer.print_line("")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report.longreprtext)

    def pytest_collection_finish(self) -> None:
        self._start_progress()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._start_progress()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._progress_reporter and (record := get_case_record(report)):
            self.has_failed_fast |= self._should_fail_fast and report.failed
            self._progress_reporter.add_case(record.result, record.estimated_seconds)

    def print_summary(self, output_directory: Path) -> None:
        results = self.recorder.results
        if self.has_failed_fast:
            case_counts = f"{len(results.cases)} of {len(self._estimates)}"
            self._printer.print_line(f"\n--fail-fast stopped the run after {case_counts} cases.")
        self._printer.print_summary(
            results, output_directory, self.recorder.update_summary, time.perf_counter() - self._started_at
        )

    def _start_progress(self) -> None:
        self._progress_reporter = self._progress_reporter or ProgressReporter(
            self._printer, len(self._estimates), sum(estimate.seconds for estimate in self._estimates)
        )


def _find_plugin[T](config: pytest.Config, plugin_class: type[T]) -> T:
    return next(plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, plugin_class))
