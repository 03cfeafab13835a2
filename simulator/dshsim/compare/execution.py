"""Runs the two sides of a comparison in parallel processes."""

import contextlib
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from dshsim.compare.case_traces import build_trace_capture_arguments, get_trace_path
from dshsim.compare.comparison import ComparedRun, Comparison
from dshsim.errors import CouldNotRun, UsageError
from dshsim.host.registry import normalize_host_name
from dshsim.loader.default_plugin import apply_default_plugin
from dshsim.reporting.output.directory import LOG_FILE_NAME, OutputDirectory, invalidate_earlier_results
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.reporting.terminal.progress import MAX_SMALL_RUN_CASE_COUNT, ProgressMeter
from dshsim.results.checksums import TEXT_COMMENT, append_checksum
from dshsim.results.model import Results
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from dshsim.runner.launcher import run_selected_cases
from dshsim.runner.plan import RunPlan
from dshsim.settings import RunOptions, Settings
from dshsim.utils import gc_tuning
from dshsim.utils.interrupts import handle_interrupts
from dshsim.utils.text_files import replace_file, translate_write_errors

SIDE_NAMES = ("old", "new")
"""The names of the two sides, which are also subdirectories of the output directory."""


def build_side_settings(settings: Settings, plugins: Sequence[Path]) -> dict[str, Settings]:
    """Return the settings for each of two `plugins`, or else of two hosts in `settings`, by name, old side first."""
    if len(plugins) == 2:
        return {name: replace(settings, plugin=plugin) for name, plugin in zip(SIDE_NAMES, plugins, strict=True)}
    hosts = list(dict.fromkeys(map(normalize_host_name, settings.host)))
    if len(plugins) > 2 or len(hosts) != 2:
        raise UsageError(
            "a comparison has two sides. Give two versions of a plugin, as in: dshsim compare OLD NEW;"
            " or two different hosts, as in: dshsim compare PLUGIN --host events --host snapshot"
        )
    settings = apply_default_plugin(replace(settings, plugin=next(iter(plugins), None)), Path.cwd())
    return {host: replace(settings, host=[host]) for host in hosts}


def invalidate_side_results(output_directory: Path) -> None:
    for side_name in SIDE_NAMES:
        invalidate_earlier_results(output_directory / side_name)


def prepare_side_directories(output_directory: Path) -> None:
    """Raise `UsageError` if an output file of either side cannot be written in `output_directory`."""
    for side_name in SIDE_NAMES:
        with OutputDirectory(output_directory / side_name) as side_output:
            side_output.begin_run([LOG_FILE_NAME])
            side_output.prepare_file(LOG_FILE_NAME)


@contextlib.contextmanager
def run_comparison(
    settings_by_side: Mapping[str, Settings],
    run_options: RunOptions,
    output_directory: Path,
    printer: TerminalPrinter,
    *,
    is_across_hosts: bool,
) -> Iterator[Comparison]:
    """Run both sides and yield their comparison, whose traces are deleted on exit. `printer` shows the progress."""
    with tempfile.TemporaryDirectory(prefix="dshsim-compare-") as temporary_directory:
        trace_directories = [Path(temporary_directory, side_name) for side_name in SIDE_NAMES]
        side_results = _run_both_sides(
            list(settings_by_side.values()), run_options, output_directory, trace_directories, printer
        )
        compared_runs = map(ComparedRun, settings_by_side, side_results, trace_directories, strict=True)
        yield Comparison(*compared_runs, is_across_hosts=is_across_hosts)


def _run_both_sides(
    side_settings: list[Settings],
    run_options: RunOptions,
    output_directory: Path,
    trace_directories: list[Path],
    printer: TerminalPrinter,
) -> list[Results]:
    futures: list[Future[Results]] = []
    try:
        for side_name, settings, trace_directory in zip(SIDE_NAMES, side_settings, trace_directories, strict=True):
            trace_directory.mkdir()
            # Each side has its own pool, because pytest and a Python subject change the global state of a process.
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            futures.append(pool.submit(_run_side, settings, run_options, output_directory / side_name, trace_directory))
            pool.shutdown(wait=False)
        seconds_by_trace_path = _estimate_cases(side_settings, run_options, trace_directories)
        case_count, total_seconds = len(seconds_by_trace_path), sum(seconds_by_trace_path.values())
        meter = ProgressMeter.from_printer(printer, should_log_steps=case_count > MAX_SMALL_RUN_CASE_COUNT)
        while wait(futures, timeout=1).not_done:
            trace_paths = [path for directory in trace_directories for path in directory.iterdir()]
            if len(trace_paths) < case_count:
                finished_seconds = sum(seconds_by_trace_path.get(path, 0) for path in trace_paths)
                meter.update(finished_seconds / total_seconds, f"{len(trace_paths)}/{case_count} cases")
    except KeyboardInterrupt:
        # The signal may have reached only this process. On Windows, `terminate` would skip the workers' cleanup.
        for process in multiprocessing.active_children() if os.name == "posix" else ():
            process.terminate()
        raise
    finally:
        # Wait for an interrupted side to write its partial results.
        wait(futures)
        printer.show_status("")
    try:
        return [future.result() for future in futures]
    except BrokenProcessPool:
        raise CouldNotRun(
            f"the process of one side has died. See {LOG_FILE_NAME} in {output_directory} for its progress"
        ) from None


def _estimate_cases(
    side_settings: list[Settings], run_options: RunOptions, trace_directories: list[Path]
) -> dict[Path, float]:
    """Return the estimated seconds of the cases of both sides, by the trace file that each case writes at its end."""
    scenarios = find_scenarios(run_options.feature_paths or [BUILT_IN_FEATURES_DIRECTORY])
    return {
        get_trace_path(directory, case_id): estimate.seconds
        for settings, directory in zip(side_settings, trace_directories, strict=True)
        for case_id, estimate in RunPlan(scenarios, settings, run_options.keywords).estimate_cases().items()
    }


def _run_side(settings: Settings, run_options: RunOptions, output_directory: Path, trace_directory: Path) -> Results:
    gc_tuning.raise_collection_threshold()
    pytest_options = build_trace_capture_arguments(trace_directory)
    with handle_interrupts(), _open_log(output_directory / LOG_FILE_NAME) as log_file:
        results = run_selected_cases(run_options, settings, output_directory, log_file, pytest_options, gate=None)
    gc_tuning.freeze_loaded_objects()
    return results


@contextlib.contextmanager
def _open_log(path: Path) -> Iterator[TextIO]:
    with translate_write_errors(path):
        log_file = path.open("x")
    try:
        with log_file:
            yield log_file
    finally:
        replace_file(path, append_checksum([path.read_bytes()], TEXT_COMMENT))
