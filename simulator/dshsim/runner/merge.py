"""Merges the output directories of several runs or shards, and evaluates the gate on the merged results."""

from dataclasses import dataclass
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.reporting.gate import finalize_gate, open_baseline, write_outputs
from dshsim.reporting.output.directory import (
    PREVIOUS_RUN_DIRECTORY,
    RUN_FILE_NAMES,
    OutputDirectory,
    invalidate_earlier_results,
    is_incomplete,
    require_complete,
)
from dshsim.results.merge import merge_results
from dshsim.results.model import RESULTS_FILE_NAME, Results
from dshsim.runner.check_catalog import CheckCatalog
from dshsim.settings import GateSettings
from dshsim.utils.interrupts import defer_interrupts
from dshsim.utils.text import sanitize_text


@dataclass(frozen=True)
class MergedRun:
    results: Results
    file_count: int
    update_summary: str
    """The outcome of `--update-baseline`, or empty."""
    is_baseline_omitted: bool
    """Whether an input was evaluated with a baseline and the merge was not."""


def merge_runs(input_paths: list[Path], settings: GateSettings, output_directory: Path) -> MergedRun:
    """Merge the results in `input_paths`, and write the outputs of a run to `output_directory`."""
    resolved_output_directory = output_directory.resolve()
    input_directories = {
        directory.resolve() for input_path in input_paths for directory in _list_directories(input_path)
    }
    if (
        resolved_output_directory / PREVIOUS_RUN_DIRECTORY in input_directories
        and (output_directory / RESULTS_FILE_NAME).exists()
    ):
        raise UsageError(
            f"{output_directory / PREVIOUS_RUN_DIRECTORY}: a merge into {output_directory} would replace it."
            " Give another --out."
        )
    is_in_place = resolved_output_directory in input_directories
    if not is_in_place:
        invalidate_earlier_results(output_directory)
    results_files = [path for input_path in input_paths for path in _find_results_files(input_path)]
    results_by_path = {path: Results.read(path) for path in results_files}
    merged_results = merge_results(results_by_path)
    merged_results.gate.gaps += _find_incomplete_runs(input_paths, resolved_output_directory)
    baseline = open_baseline(settings, merged_results.subject)
    check_catalog = CheckCatalog(Path(case.source) for case in merged_results.cases if case.source)
    with OutputDirectory(output_directory) as output, defer_interrupts():
        output.require_writable(RUN_FILE_NAMES)
        update_summary = finalize_gate(merged_results, settings, baseline, check_catalog.has_check)
        output.begin_run()
        for path, input_results in results_by_path.items():
            has_moved = path.parent.resolve() == resolved_output_directory
            output.copy_traces(input_results, output_directory / PREVIOUS_RUN_DIRECTORY if has_moved else path.parent)
        write_outputs(merged_results, output)
    is_baseline_omitted = not baseline and any(
        input_results.gate.baseline for input_results in results_by_path.values()
    )
    return MergedRun(merged_results, len(results_by_path), update_summary, is_baseline_omitted)


def _list_directories(path: Path) -> list[Path]:
    """Return the directories whose results the argument `path` can refer to."""
    return [path, *_list_subdirectories(path)] if path.is_dir() else [path.parent]


def _list_subdirectories(path: Path) -> list[Path]:
    return sorted(directory for directory in path.glob("*/") if directory.name != PREVIOUS_RUN_DIRECTORY)


def _find_incomplete_runs(paths: list[Path], output_directory: Path) -> list[str]:
    return [
        sanitize_text(f"The run in {directory.as_posix()} has no results: it failed, was killed or has not ended.")
        for path in paths
        for directory in _list_subdirectories(path)
        if is_incomplete(directory) and directory.resolve() != output_directory
    ]


def _find_results_files(path: Path) -> list[Path]:
    """Return the results files in `path`, or in its subdirectories: CI downloads each artifact into its own."""
    if path.is_dir() or path.name == RESULTS_FILE_NAME:
        require_complete(path if path.is_dir() else path.parent)
    if not path.is_dir():
        return [path]
    direct_files = list(path.glob(RESULTS_FILE_NAME))
    nested_files = [file for directory in _list_subdirectories(path) for file in directory.glob(RESULTS_FILE_NAME)]
    if direct_files and nested_files:
        # The direct file may be left from an earlier merge, and would then give a stale verdict.
        raise UsageError(
            f"{path}: has results both in itself and in its subdirectories."
            f" Name {direct_files[0]}, or those subdirectories."
        )
    if direct_files or nested_files:
        return direct_files or nested_files
    raise UsageError(
        f'{path}: no {RESULTS_FILE_NAME} in it or in its subdirectories. Give the --out directory of a "dshsim run".'
    )
