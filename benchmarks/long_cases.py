"""Benchmarks of long built-in cases beside the wall clock, each as a command of its own."""

from pathlib import Path

from measurement import (
    DSHSIM_COMMAND,
    SHAPE_NAME,
    VERDICT_EXIT_CODES,
    create_temporary_directory,
    measure_command,
    print_speedup,
    read_cases,
)

from dshsim.results.model import CaseResult

_LONG_TURN_CHECK = "waiting/a-turn-of-67-minutes-delivers-its-result"
_CHAIN_CHECK = "chains/a-new-session-that-does-not-grow-is-not-handed-over.3"


def measure_run(plugin_path: Path, check_id: str, *options: str) -> tuple[float, list[CaseResult]]:
    """Return the wall seconds of `dshsim run` for `check_id` on `plugin_path`, and the cases."""
    command = *DSHSIM_COMMAND, "run", plugin_path, f"--host={SHAPE_NAME}", f"-k={check_id}", *options
    with create_temporary_directory() as working_directory:
        elapsed_seconds = measure_command(working_directory, *command, exit_codes=VERDICT_EXIT_CODES)
        return elapsed_seconds, read_cases(working_directory)


def benchmark_one_case(label: str, plugin_path: Path, check_id: str, min_speedup: int, *options: str) -> None:
    samples = [measure_run(plugin_path, check_id, *options) for _ in range(3)]
    elapsed_seconds, (case,) = sorted(samples, key=lambda sample: sample[0])[1]
    assert case.verdict == "passed", case.message
    print_speedup(f"{label}, with start-up", elapsed_seconds, case.virtual_seconds, min_speedup)


def benchmark_long_turn(plugin_path: Path) -> None:
    benchmark_one_case("A 67-minute turn on Telegram", plugin_path, _LONG_TURN_CHECK, 1000, "--channel=telegram")
    elapsed_seconds, cases = measure_run(plugin_path, _LONG_TURN_CHECK)
    virtual_seconds = sum(case.virtual_seconds for case in cases)
    print_speedup(f"  On {len(cases)} channels in one run, with start-up", elapsed_seconds, virtual_seconds, 1000)


def benchmark_chain(plugin_path: Path) -> None:
    benchmark_one_case("A 24-hour chain on dsh-auto-memory", plugin_path, _CHAIN_CHECK, 25_000)
