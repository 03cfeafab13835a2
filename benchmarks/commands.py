"""Benchmarks of whole commands, including start-up, of pytest and of the Python API."""

import shutil
import subprocess
from pathlib import Path

from _pytest import timing
from cases import measure_case_seconds, run_text_turn
from gate import print_memory, run_with_memory_sampling
from measurement import (
    DSHSIM_COMMAND,
    PYTEST_COMMAND,
    SHAPE_NAME,
    VERDICT_EXIT_CODES,
    create_temporary_directory,
    measure_command,
    measure_median,
    open_worker_context,
    print_duration,
    print_ratio,
    read_cases,
    run_command,
)

from dshsim.settings import Settings

CHECK_ID = "replies/a-plain-reply-arrives.1"
LEDGER_ENTRY_COUNT = 2000
_TEST_SOURCE = """
from dshsim import Say

def test_a_reply(world):
    world.user("Ann").send(Say("Done."))
    world.user("Ann").expect_reply()
"""


def benchmark_command(working_directory: Path, label: str, *command: object, sample_count: int = 3) -> float:
    """Print and return the median wall seconds of `sample_count` runs of `command`."""
    elapsed_seconds = measure_median(
        sample_count, lambda: measure_command(working_directory, *command, exit_codes=VERDICT_EXIT_CODES)
    )
    print_duration(label, elapsed_seconds)
    return elapsed_seconds


def measure_init(plugin_path: Path, *, package_name: str | None = None) -> float:
    """Return the wall seconds of `dshsim init` on a copy of `plugin_path` that has no profile.

    The copy's `package_name`, if given, is changed, so that no built-in profile matches it.
    """
    with create_temporary_directory() as working_directory:
        ignored_names = shutil.ignore_patterns("node_modules", ".git*", "dshsim.toml", "features")
        plugin_copy = shutil.copytree(plugin_path, working_directory / "plugin", ignore=ignored_names)
        (plugin_copy / "node_modules").symlink_to(plugin_path / "node_modules", target_is_directory=True)
        for file_name in ("package.json", "cordis.patch.yml") if package_name else ():
            file_text = (plugin_copy / file_name).read_text()
            (plugin_copy / file_name).write_text(file_text.replace(package_name, "unknown-bridge"))
        elapsed_seconds = measure_command(plugin_copy, *DSHSIM_COMMAND, "init", ".", exit_codes=VERDICT_EXIT_CODES)
        assert (plugin_copy / "dshsim.toml").is_file(), f"dshsim init wrote no profile for {plugin_path}"
    return elapsed_seconds


def benchmark_init(plugin_path: Path) -> None:
    with create_temporary_directory() as working_directory:
        doctor_command = *DSHSIM_COMMAND, "doctor", plugin_path, f"--host={SHAPE_NAME}"
        doctor_seconds = benchmark_command(working_directory, "`doctor` on dsh-im, on one host", *doctor_command)
    print_ratio("`init` on dsh-im", measure_init(plugin_path), doctor_seconds, 5)
    unknown_seconds = measure_init(plugin_path, package_name="@xmanrui/dsh-im")
    print_ratio("  The same under a name that no built-in profile matches", unknown_seconds, doctor_seconds, 5)


def benchmark_plugin_commands(plugin_path: Path) -> None:
    """Time every interface that takes a plugin on the chat bridge at `plugin_path`, on its first host and channel."""
    with open_worker_context(Settings(plugin_path)) as worker_context:
        host, channel = worker_context.hosts[0], worker_context.channels[0]
    options = f"--host={host}", f"--channel={channel}"
    pytest_options = f"--dshsim-plugin={plugin_path}", *(option.replace("--", "--dshsim-") for option in options)
    print(f"{plugin_path.name} on {host} and {channel}")
    with create_temporary_directory() as working_directory:

        def benchmark_dshsim(label: str, *arguments: object, sample_count: int = 3) -> None:
            benchmark_command(working_directory, f"  {label}", *DSHSIM_COMMAND, *arguments, sample_count=sample_count)

        benchmark_dshsim("run: one case", "run", plugin_path, *options, "-k", CHECK_ID)
        benchmark_dshsim("doctor", "doctor", plugin_path, options[0])
        print_duration("  init", measure_init(plugin_path))
        compare_options = *options, "-k", CHECK_ID, "--out=comparison"
        benchmark_dshsim("compare: one case", "compare", plugin_path, plugin_path, *compare_options)
        explore_options = *options, "--seconds=5", "--findings=1", "--out=exploration"
        benchmark_dshsim("explore: 5 s, then shrinking", "explore", plugin_path, *explore_options, sample_count=1)
        run_seconds, peak_megabytes = run_with_memory_sampling(working_directory, plugin_path, *options)
        print_duration(f"  run: {len(read_cases(working_directory)):,} cases", run_seconds)
        print_memory("    Peak memory of a worker with its Node process", peak_megabytes)
        benchmark_dshsim("report", "report", "reports")
        benchmark_dshsim("merge", "merge", "reports", "--out=merged")
        gate_command = *PYTEST_COMMAND, "--dshsim", *pytest_options, "-nlogical"
        benchmark_command(working_directory, "  pytest: the same cases", *gate_command, sample_count=1)
        (working_directory / "test_one.py").write_text(_TEST_SOURCE)
        benchmark_command(working_directory, "  pytest: one test with `world`", *PYTEST_COMMAND, *pytest_options)
    case_seconds = measure_case_seconds(Settings(plugin_path, host=[host], channel=[channel]), run_text_turn, 50, 1)
    print_duration("  Python API: one more case", case_seconds)


def benchmark_other_commands(dsh_directory: Path) -> None:
    """Time the commands that need no plugin."""
    with create_temporary_directory() as working_directory:
        for arguments in (
            ("--help",),
            ("list", "scenarios"),
            ("run", f"--host={SHAPE_NAME}", "--channel=telegram", "-k", CHECK_ID),
            ("repro", "dsh-im-70"),
            ("surface", f"real:{dsh_directory}"),
        ):
            benchmark_command(working_directory, arguments[0], *DSHSIM_COMMAND, *arguments)
        print_duration("serve: until its first output", measure_median(3, measure_serve_start))
        _benchmark_accept(working_directory)


def measure_serve_start() -> float:
    started_at = timing.perf_counter()
    with subprocess.Popen([*DSHSIM_COMMAND, "serve"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "dshsim serve exited without output"
        elapsed_seconds = timing.perf_counter() - started_at
        process.terminate()
    return elapsed_seconds


def _benchmark_accept(working_directory: Path) -> None:
    plugin_options = "--plugin-name=bridge", "--plugin-version=1.0.0", "--dsh-version=0.1.2-rc.1"
    entry_options = "--channel=slack", "--check=final-reply", "--verdict=failed", "--tester=Ann"
    command = *DSHSIM_COMMAND, "accept", *plugin_options, *entry_options
    run_command(working_directory, *command, exit_codes=VERDICT_EXIT_CODES)
    (entry_path,) = (working_directory / "acceptance").glob("*.toml")
    benchmark_command(working_directory, "accept: one entry", *command)
    for copy_number in range(1, LEDGER_ENTRY_COUNT):
        entry_text = entry_path.read_text().replace("Ann", f"Tester {copy_number}")
        entry_path.with_stem(f"copy-{copy_number}").write_text(entry_text)
    benchmark_command(working_directory, f"accept: one entry, into a ledger of {LEDGER_ENTRY_COUNT:,}", *command)
