"""The pytest plugin that collects the case records from all workers, and writes them to the output directory."""

import argparse
import hashlib
import importlib.metadata
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dshsim.errors import UsageError
from dshsim.reporting.gate import finalize_gate, write_outputs
from dshsim.reporting.gate_messages import format_baseline_mismatch, format_summary_lines
from dshsim.reporting.output.directory import OutputDirectory
from dshsim.results.drift import CaseObservation, diagnose_drift
from dshsim.results.model import (
    REFERENCE_SUBJECTS_NAME,
    SHARD_GAP_PREFIX,
    Results,
    SubjectInfo,
    compute_run_kind,
)
from dshsim.results.revision import has_code_changed, read_revision
from dshsim.runner.case_record import CaseRecord, get_case_record
from dshsim.runner.check_catalog import CheckCatalog
from dshsim.runner.gate_plugin import GatePlugin
from dshsim.runner.selection import read_selection
from dshsim.settings import GateSettings
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.utils.text import escape_control_characters

_DRY_RUN_OPTIONS = ("help", "version", "markers", "collectonly", "showfixtures", "setupplan", "setuponly")


def build_subject_info(worker_contexts: WorkerContextRegistry) -> SubjectInfo:
    plugin_source, default_hosts = worker_contexts.main_context.source, worker_contexts.main_context.default_hosts
    return SubjectInfo(
        name=REFERENCE_SUBJECTS_NAME if worker_contexts.uses_reference_subjects else plugin_source.name,
        version=plugin_source.version,
        entry=str(plugin_source.entry),
        defect=plugin_source.defect,
        untested_profile=plugin_source.profile.plugin.untested,
        hosts_out_of_range=[host for host in default_hosts.claimed if host not in default_hosts.selected]
        if default_hosts
        else [],
    )


def is_dry_run(options: argparse.Namespace) -> bool:
    """Return whether `options` make pytest run no case, in which case the earlier outputs are kept."""
    return any(getattr(options, option_name, False) for option_name in _DRY_RUN_OPTIONS)


class ResultRecorder:
    def __init__(self, worker_contexts: WorkerContextRegistry, gate_plugin: GatePlugin, config: pytest.Config) -> None:
        self._output_directory = None
        if config.option.dshsim_out and not is_dry_run(config.option):
            self._output_directory = OutputDirectory(config.option.dshsim_out)
            config.add_cleanup(self._output_directory.close)
            self._output_directory.begin_run()
        dshsim_version = importlib.metadata.version("dshsim")
        self.results = Results(
            dshsim_version=dshsim_version,
            subject=build_subject_info(worker_contexts),
            seed=worker_contexts.main_context.settings.seed,
        )
        self.results.started_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.results.selections = [read_selection(config, worker_contexts.main_context.settings)]
        self.results.subject.revision = (
            read_revision(worker_contexts.main_context.source) if worker_contexts.main_context.settings.plugin else None
        )
        self.source = replace(worker_contexts.main_context.source, name=self.results.subject.name)
        self.default_hosts = worker_contexts.main_context.default_hosts
        self.update_summary = ""
        """The outcome of `--update-baseline`, or empty."""
        self.error: UsageError | None = None
        """The error that prevented the evaluation of the gate or the writing of the output files."""
        self._gate_plugin = gate_plugin
        self.records: dict[tuple[str, str], CaseRecord] = {}
        """The records by pytest node id and case id. A failure in the teardown replaces the record of the call.

        Neither id is unique alone: the node id omits a file outside pytest's root, and the case id omits the directory.
        """
        self._crashed_node_ids: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (record := get_case_record(report)):
            # xdist reports a crashed worker with a phase other than these three.
            if report.when not in ("setup", "call", "teardown"):
                self._crashed_node_ids.append(report.nodeid)
            return
        case, full_trace, record.full_trace = record.result, record.full_trace, None
        self.records[report.nodeid, case.id] = record
        if self._output_directory and case.evidence and full_trace is not None:
            trace_file_name = re.sub(r"\W+", "-", case.id).strip("-")[:60]
            trace_file_name += f"-{hashlib.sha256(case.id.encode()).hexdigest()[:6]}.txt"
            trace_path = self._output_directory.write_trace(trace_file_name, full_trace.encode())
            case.evidence.trace_file = str(trace_path)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        is_empty_shard = bool(self._gate_plugin.shard) and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
        has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or is_empty_shard
        has_run_all_cases = has_ended and not session.shouldfail
        self.results.complete = has_run_all_cases and not self._crashed_node_ids
        self.results.cases = sorted((record.result for record in self.records.values()), key=lambda case: case.id)
        diagnose_drift(
            CaseObservation(record.result, record.group_key, record.accessed_members)
            for record in self.records.values()
        )
        self.results.kind = compute_run_kind(self.results.cases)
        if shard := self._gate_plugin.shard:
            self.results.shard = shard
            self.results.gate.gaps = [f"{SHARD_GAP_PREFIX} {shard.index}/{shard.count}."]
        self.results.gate.gaps += [
            f"A worker process crashed in {escape_control_characters(node_id)}." for node_id in self._crashed_node_ids
        ]
        if is_dry_run(session.config.option):
            return
        revision = self.results.subject.revision
        if revision and has_code_changed(self.source, revision):
            self.results.gate.gaps.append("The plugin's code changed during the run. Run it again.")
        check_catalog = CheckCatalog(Path(argument.partition("::")[0]) for argument in session.config.args)
        try:
            self.update_summary = finalize_gate(
                self.results, self._gate_plugin.settings, self._gate_plugin.baseline, check_catalog.has_check
            )
            write_outputs(self.results, self._output_directory)
        except UsageError as error:
            self.error = error
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
            return
        is_gate = self._gate_plugin.baseline or self.results.non_shard_gaps
        if is_gate and exitstatus == pytest.ExitCode.OK and self.results.run_exit_status:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif is_empty_shard and not self.results.run_exit_status:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        drift_by_case = [
            (case.id, case.evidence.drift) for case in self.results.cases if case.evidence and case.evidence.drift
        ]
        if drift_by_case:
            terminalreporter.section("dshsim: differences between hosts")
        for case_id, drift_lines in drift_by_case:
            terminalreporter.line("\n    ".join([case_id, *drift_lines]))
        has_gate = self._gate_plugin.settings != GateSettings() or self._output_directory or self.results.non_shard_gaps
        if self.error:
            terminalreporter.line(escape_control_characters(f"dshsim: {self.error}"), red=True)
        elif has_gate and not is_dry_run(terminalreporter.config.option):
            terminalreporter.section("dshsim: the gate")
            mismatched_cases = (case for case in self.results.cases if case.known and case.known.differs)
            for case in mismatched_cases:
                terminalreporter.line(f"{case.id}: {format_baseline_mismatch(case)}")
            terminalreporter.line("\n".join(format_summary_lines(self.results, self.update_summary)))
