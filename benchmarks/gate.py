"""Benchmark of every built-in scenario on dsh-im, beside its own tests, with the peak memory of a worker."""

import contextlib
import subprocess
from collections import Counter
from pathlib import Path

import psutil
from _pytest import timing
from measurement import (
    DSHSIM_COMMAND,
    SHAPE_NAME,
    VERDICT_EXIT_CODES,
    create_temporary_directory,
    print_duration,
    print_ratio,
    print_row,
    read_cases,
    run_command,
)

from dshsim.node.installation import find_node

MAX_WORKER_MEGABYTES = 600
_SAMPLE_INTERVAL_SECONDS = 0.25


def run_with_memory_sampling(working_directory: Path, *run_arguments: object) -> tuple[float, float]:
    """Run `dshsim run` with `run_arguments`. Return its wall seconds, and the peak MB of a worker with its children."""
    command = [*DSHSIM_COMMAND, "run", *map(str, run_arguments)]
    peak_bytes, started_at = 0, timing.perf_counter()
    with psutil.Popen(command, cwd=working_directory, stdout=subprocess.DEVNULL) as main_process:
        while not psutil.wait_procs([main_process], timeout=_SAMPLE_INTERVAL_SECONDS)[0]:
            with contextlib.suppress(psutil.NoSuchProcess):
                python_children = [child for child in main_process.children() if child.exe() == main_process.exe()]
                for worker in python_children or [main_process]:
                    processes = [worker, *worker.children(recursive=True)]
                    peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
        assert main_process.returncode in VERDICT_EXIT_CODES, f"{command} exited with {main_process.returncode}"
    return timing.perf_counter() - started_at, peak_bytes / 2**20


def print_memory(label: str, megabytes: float) -> None:
    status = "meets" if megabytes <= MAX_WORKER_MEGABYTES else "MISSES"
    print_row(label, f"{megabytes:>7,.0f} MB  {status} {MAX_WORKER_MEGABYTES} MB")


def measure_own_tests(plugin_path: Path) -> tuple[float, dict[str, int]]:
    """Run the tests of dsh-im at `plugin_path` on all cores. Return the wall seconds and the reporter's counts."""
    # Node's default concurrency leaves one core idle.
    options = f"--test-concurrency={psutil.cpu_count()}", "--test-reporter=tap"
    started_at = timing.perf_counter()
    tap_output = run_command(
        plugin_path, find_node(), "--test", *options, "test/*.test.mjs", "test/channels/*/*.test.mjs", exit_codes=(0, 1)
    )
    elapsed_seconds = timing.perf_counter() - started_at
    summary_fields = (line.split() for line in tap_output.splitlines() if line.startswith(("# tests ", "# pass ")))
    counts_by_name = {name: int(count_text) for _, name, count_text in summary_fields}
    assert counts_by_name["pass"] > 0.9 * counts_by_name["tests"], (
        f"{plugin_path}: too few of its tests pass ({counts_by_name}). Install its development dependencies"
    )
    return elapsed_seconds, counts_by_name


def benchmark_gate(plugin_path: Path) -> None:
    own_seconds, counts_by_name = measure_own_tests(plugin_path)
    print_duration(f"dsh-im's own tests: {counts_by_name['pass']:,} of {counts_by_name['tests']:,} pass", own_seconds)
    with create_temporary_directory() as working_directory:
        gate_seconds, peak_megabytes = run_with_memory_sampling(working_directory, plugin_path, f"--host={SHAPE_NAME}")
        verdict_counts = Counter(case.verdict for case in read_cases(working_directory))
    print_ratio(f"Every built-in scenario: {verdict_counts.total():,} cases", gate_seconds, own_seconds, 0.5)
    print_row("  Verdicts", ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common()))
    print_memory("  Peak memory of a worker with its Node process", peak_megabytes)
