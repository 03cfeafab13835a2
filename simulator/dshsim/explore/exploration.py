"""One run of `dshsim explore`: its scope, the search, and the confirmation of the findings."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from dshsim.errors import ExitStatus, UsageError
from dshsim.explore.coordinator import run_search
from dshsim.explore.findings import Finding, confirm_cause
from dshsim.explore.worker import SearchProgress, list_explorable_roles
from dshsim.loader.subject import PluginSource
from dshsim.reporting.provenance import format_revision, format_subject
from dshsim.results.revision import read_revision
from dshsim.roles.registry import ROLES
from dshsim.runner.plan import compute_max_worker_count
from dshsim.runner.recorder import build_subject_info
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.utils.interrupts import defer_interrupts, get_interrupt_status, is_interrupted
from dshsim.utils.text_files import translate_write_errors


@dataclass(frozen=True)
class ExplorationScope:
    source: PluginSource
    subject_label: str
    """The name, version and revision of the subject."""
    roles: list[str]
    matrix_entries: set[MatrixEntry]


@dataclass(frozen=True)
class ExplorationResult:
    progress: SearchProgress
    findings: list[Finding]
    search_seconds: float

    @property
    def exit_status(self) -> int:
        if self.findings:
            return ExitStatus.FAILURE
        if is_interrupted():
            return get_interrupt_status()
        is_incomplete = self.progress.blocking_reasons or self.progress.causes or not self.progress.evaluated_count
        return ExitStatus.INCOMPLETE if is_incomplete else ExitStatus.SUCCESS


def resolve_scope(settings: Settings) -> ExplorationScope:
    """Return what a search with `settings` covers. Raise `UsageError` if the profile has no explorable role."""
    with contextlib.closing(WorkerContextRegistry(ROLES, settings)) as worker_contexts:
        role_names, plugin_source = list_explorable_roles(worker_contexts), worker_contexts.main_context.source
        if not role_names:
            section_names = ", ".join(f"[{role.section_name}]" for role in ROLES if role.load_state_machine)
            raise UsageError(
                f"{plugin_source.profile_path or plugin_source.name}: nothing to explore."
                f" The profile needs one of {section_names}; see docs/reference/profiles.md."
            )
        subject_info = build_subject_info(worker_contexts)
        revision_suffix = f" ({format_revision(read_revision(plugin_source))})" if settings.plugin else ""
        matrix_entries = {
            matrix_entry
            for tags in ([f"for:{role_name}"] for role_name in role_names)
            if (worker_context := worker_contexts.get_context_for_tags(tags))
            for matrix_entry in worker_context.list_matrix_entries(tags)
        }
        return ExplorationScope(
            replace(plugin_source, name=subject_info.name),
            format_subject(subject_info) + revision_suffix,
            list(role_names),
            matrix_entries,
        )


def run_exploration(
    settings: Settings,
    output_directory: Path,
    *,
    duration_seconds: float,
    job_count: int | None,
    max_cause_count: int | None,
    on_progress: Callable[[SearchProgress, float], None],
) -> ExplorationResult:
    """Search for failures, and save each confirmed cause as a feature file under `output_directory`.

    `on_progress` receives the progress of the search, and the elapsed fraction of `duration_seconds`.
    """
    findings_directory, worker_count = output_directory / "findings", job_count or compute_max_worker_count()
    with translate_write_errors(output_directory):
        findings_directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=findings_directory).close()

    def handle_progress(progress: SearchProgress) -> None:
        if is_interrupted():
            raise KeyboardInterrupt
        on_progress(progress, (time.monotonic() - started_at) / duration_seconds)

    started_at = time.monotonic()
    # A signal ends the search in `handle_progress`. Causes found before the signal are still confirmed and saved.
    with defer_interrupts(), ThreadPoolExecutor(worker_count) as executor:
        progress = run_search(
            settings,
            duration_seconds=duration_seconds,
            worker_count=worker_count,
            max_cause_count=max_cause_count,
            on_progress=handle_progress,
        )
        if progress.usage_error:
            raise UsageError(progress.usage_error)
        search_seconds = time.monotonic() - started_at
        confirm_one_cause = functools.partial(confirm_cause, settings=settings, output_directory=findings_directory)
        return ExplorationResult(
            progress, list(filter(None, executor.map(confirm_one_cause, progress.causes))), search_seconds
        )
