"""Benchmark of the default run, beside as many pytest-bdd cases with empty steps."""

from measurement import (
    DSHSIM_COMMAND,
    PYTEST_COMMAND,
    create_temporary_directory,
    measure_command,
    measure_median,
    print_duration,
    print_ratio,
    read_cases,
)

_EMPTY_STEP_COUNT = 6
_EMPTY_STEPS_SOURCE = """
from pytest_bdd import scenarios, step

step("a step")(lambda: None)
scenarios("empty.feature")
"""


def measure_empty_cases(case_count: int) -> float:
    """Return the wall seconds of plain pytest-bdd for `case_count` empty cases, on one core or all, if faster."""
    steps_text = "Given a step\n" * _EMPTY_STEP_COUNT
    scenarios_text = "".join(f"Scenario: Case {case_index}\n{steps_text}" for case_index in range(case_count))
    with create_temporary_directory() as working_directory:
        (working_directory / "empty.feature").write_text(f"Feature: Empty\n{scenarios_text}")
        (working_directory / "test_empty.py").write_text(_EMPTY_STEPS_SOURCE)
        return measure_median(
            3,
            lambda: min(
                measure_command(working_directory, *PYTEST_COMMAND, workers_option)
                for workers_option in ("-n0", "-nlogical")
            ),
        )


def benchmark_default_run() -> None:
    with create_temporary_directory() as working_directory:
        default_seconds = measure_command(working_directory, *DSHSIM_COMMAND, "run")
        case_count = len(read_cases(working_directory))
        empty_seconds = measure_empty_cases(case_count)
        print_duration(f"{case_count:,} pytest-bdd cases with six empty steps", empty_seconds)
        print_ratio("The default run", default_seconds, empty_seconds, 5)
        print_duration("  Its report", measure_command(working_directory, *DSHSIM_COMMAND, "report", "reports"))
        pytest_seconds = measure_command(working_directory, *PYTEST_COMMAND, "--dshsim", "-nlogical")
        print_ratio("  The same run as `pytest --dshsim -n logical`", pytest_seconds, empty_seconds, 5)
