"""Helpers of the benchmarks, for timing functions and commands and for printing result rows."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from _pytest import timing  # The only clock that is not patched while a Python subject runs.

from dshsim import World
from dshsim.results.model import CaseResult, Results
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.worker_context import WorkerContext

BENCHMARKS_DIRECTORY = Path(__file__).parent
DSHSIM_COMMAND = sys.executable, "-m", "dshsim"
PYTEST_COMMAND = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"
SHAPE_NAME = "dsh-0.4.0"
VERDICT_EXIT_CODES = 0, 1, 3
LABEL_WIDTH = 76


def measure_seconds(measured_function: Callable[[], object]) -> float:
    started_at = timing.perf_counter()
    measured_function()
    return timing.perf_counter() - started_at


def measure_median(sample_count: int, measure_sample: Callable[[], float]) -> float:
    return statistics.median(measure_sample() for _ in range(sample_count))


def measure_interleaved_medians(sample_count: int, *measure_functions: Callable[[], float]) -> list[float]:
    """Return the median of each of `measure_functions`, interleaving samples so that load spikes affect all equally."""
    samples_by_round = [[measure_sample() for measure_sample in measure_functions] for _ in range(sample_count)]
    return list(map(statistics.median, zip(*samples_by_round, strict=True)))


@contextlib.contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def open_worker_context(settings: Settings) -> contextlib.closing[WorkerContext]:
    return contextlib.closing(WorkerContext(ROLES, settings))


def open_world(worker_context: WorkerContext) -> contextlib.closing[World]:
    """Return a `World` on the first host and channel of `worker_context`."""
    return contextlib.closing(World(worker_context, worker_context.list_matrix_entries()[0]))


def run_command(working_directory: Path, *command: object, exit_codes: Sequence[int] = (0,)) -> str:
    """Run `command` in `working_directory`, assert that its exit code is in `exit_codes`, and return its output."""
    process = subprocess.run(
        list(map(str, command)), cwd=working_directory, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    assert process.returncode in exit_codes, (process.stdout + process.stderr)[-2000:]
    return process.stdout


def measure_command(working_directory: Path, *command: object, exit_codes: Sequence[int] = (0,)) -> float:
    """Return the wall seconds of `run_command`, including start-up."""
    return measure_seconds(lambda: run_command(working_directory, *command, exit_codes=exit_codes))


def read_cases(working_directory: Path) -> list[CaseResult]:
    """Return the cases of the last `dshsim run` in `working_directory`."""
    return Results.read(working_directory / "reports").cases


def print_row(label: str, value_text: str) -> None:
    print(f"{label:<{LABEL_WIDTH}}{value_text}".rstrip(), flush=True)


def print_duration(label: str, seconds: float, suffix: str = "") -> None:
    duration_text = f"{seconds:>7,.2f} s " if seconds >= 1 else f"{seconds * 1000:>7,.1f} ms"
    print_row(label, f"{duration_text}  {suffix}")


def print_ratio(label: str, seconds: float, peer_seconds: float, max_ratio: float) -> None:
    """Print a row for `label` with `seconds`, its ratio to `peer_seconds`, and whether that is within `max_ratio`."""
    ratio = seconds / peer_seconds
    print_duration(label, seconds, f"ratio {ratio:,.3g}: {'meets' if ratio <= max_ratio else 'MISSES'} {max_ratio:,}")


def print_speedup(label: str, seconds: float, virtual_seconds: float, min_speedup: float) -> None:
    """Print a row for `label` with `seconds`, and whether `virtual_seconds` is at least `min_speedup` times that."""
    speedup = virtual_seconds / seconds
    status = "meets" if speedup >= min_speedup else "MISSES"
    print_duration(label, seconds, f"{speedup:,.0f} times the wall clock: {status} {min_speedup:,}")
