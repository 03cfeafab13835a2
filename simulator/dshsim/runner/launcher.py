"""Runs feature files in an in-process pytest session that prints dshsim's verdicts instead of pytest's output."""

import contextlib
import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import pytest

from dshsim.errors import CouldNotRun, UsageError
from dshsim.reporting.ci import github_summary
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.results.model import CaseSelection, Results
from dshsim.runner.console_plugin import ConsolePlugin
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from dshsim.runner.plan import RunPlan
from dshsim.runner.selection import build_selection
from dshsim.settings import LAST_FAILED_INI_KEY, PYTEST_PREFIX, GateSettings, RunOptions, Settings
from dshsim.utils.interrupts import is_interrupted

_ROOT_ENVIRONMENT_VARIABLE = "DSHSIM_PYTEST_ROOT"
"""pytest expands variables in `--rootdir` only once, so this variable can pass a path with a literal `$`."""
_UNUSED_PYTEST_PLUGINS = "cacheprovider", "debugging", "pastebin"
"""Built-in plugins that cost start-up time. `doctest` and `junitxml` stay, as a conftest.py may use their fixtures."""


def run_selected_cases(
    run_options: RunOptions,
    settings: Settings,
    output_directory: Path,
    stream: TextIO,
    pytest_options: Sequence[str] = (),
    *,
    gate: GateSettings | None,
) -> Results:
    """Run the cases that `run_options` selects. `gate` is None for a run that does not decide the CI job."""
    keywords = run_options.keywords
    plan = RunPlan(find_scenarios(run_options.feature_paths or [BUILT_IN_FEATURES_DIRECTORY]), settings, keywords)
    selection = build_selection(keywords or "", (path.as_posix() for path in run_options.feature_paths))
    if run_options.should_select_last_failed:
        if gate and gate.shard:
            raise UsageError(
                "--last-failed cannot be combined with --shard. Omit --shard, and give that shard's --out."
            )
        if plan.select_last_failed(output_directory):
            selection.pytest_filters.append("--last-failed")
            pytest_options = [*pytest_options, f"--override-ini={LAST_FAILED_INI_KEY}=true"]
        else:
            print(f"No selected case has a failure recorded in {output_directory}, so all of them run.", file=stream)
    job_count = run_options.job_count or plan.compute_worker_count(gate.shard[1] if gate and gate.shard else 1)
    pytest_arguments = [
        *([f"-k={keywords}"] if keywords else []),
        *(["-p", "xdist.plugin", f"--numprocesses={job_count}"] if job_count > 1 else []),
        *([] if run_options.shuffle_seed is None else [f"--{PYTEST_PREFIX}shuffle={run_options.shuffle_seed}"]),
        *["--exitfirst"] * run_options.should_fail_fast,
        *(gate.to_pytest_arguments() if gate else []),
        *pytest_options,
    ]
    return run_features(
        plan.files,
        settings,
        output_directory,
        stream,
        pytest_arguments,
        is_gate=gate is not None,
        selection=selection,
        is_verbose=run_options.is_verbose,
    )


def run_features(
    feature_paths: Sequence[Path],
    settings: Settings,
    output_directory: Path,
    stream: TextIO,
    pytest_options: Sequence[str] = (),
    *,
    is_gate: bool = True,
    selection: CaseSelection | None = None,
    is_verbose: bool = False,
) -> Results:
    """Run `feature_paths` in pytest, print the verdicts to `stream`, and write the results to `output_directory`.

    If `is_gate` is false, the failures do not decide the CI job, so no job summary is written.
    """
    scenario_paths = list(dict.fromkeys(scenario.path for scenario in find_scenarios(feature_paths)))
    root_directory = (
        BUILT_IN_FEATURES_DIRECTORY.resolve()
        if scenario_paths[0].is_relative_to(BUILT_IN_FEATURES_DIRECTORY.resolve())
        else scenario_paths[0].parent
    )
    arguments = [
        *map(str, scenario_paths),
        "--dshsim",
        *settings.to_arguments(PYTEST_PREFIX),
        f"--{PYTEST_PREFIX}out={output_directory}",
        *pytest_options,
        # Ignore the pytest configuration and plugins of the user's project.
        f"--config-file={Path(__file__).with_name('pytest.ini')}",
        f"--rootdir=${_ROOT_ENVIRONMENT_VARIABLE}",
        f"--confcutdir={root_directory}",
        "--disable-plugin-autoload",
        *("-p", "dshsim.pytest_plugin", "-p", "pytest_bdd.plugin"),
        *(argument for name in _UNUSED_PYTEST_PLUGINS for argument in ("-p", f"no:{name}")),
        "--assert=plain",
        "--capture=no",
        "--tb=no",
    ]
    for variable_name in "PYTEST_ADDOPTS", "PYTEST_PLUGINS", *[github_summary.ENVIRONMENT_VARIABLE] * (not is_gate):
        os.environ.pop(variable_name, None)
    os.environ[_ROOT_ENVIRONMENT_VARIABLE] = str(root_directory)
    printer = TerminalPrinter(stream, is_verbose=is_verbose)
    console_plugin, pytest_output, pytest_errors = ConsolePlugin(printer, selection), io.StringIO(), io.StringIO()
    with (
        printer,
        # xdist always creates pytest's temporary directory, which pytest would keep.
        tempfile.TemporaryDirectory(prefix="dshsim-pytest-") as temporary_directory,
        contextlib.redirect_stdout(pytest_output),
        contextlib.redirect_stderr(pytest_errors),
    ):
        exit_code = pytest.main([*arguments, f"--basetemp={temporary_directory}"], plugins=[console_plugin])

    if console_plugin.recorder_error:
        raise console_plugin.recorder_error
    if exit_code == pytest.ExitCode.USAGE_ERROR or console_plugin.collection_errors:
        raise UsageError(
            "\n".join(console_plugin.collection_errors) or pytest_errors.getvalue().removeprefix("ERROR: ").strip()
        )
    if exit_code == pytest.ExitCode.INTERNAL_ERROR:
        # pytest reports a closed `stream`, as after `| head`, as an internal error. This line raises it again.
        printer.print_line("")
        raise CouldNotRun(
            f"dshsim itself failed; please report this:\n{pytest_output.getvalue()}{pytest_errors.getvalue()}"
        )
    if not hasattr(console_plugin, "recorder"):
        # Interrupted before the session started.
        raise KeyboardInterrupt
    console_plugin.print_summary(output_directory)
    # xdist also ends a session that --fail-fast has stopped with this exit code.
    if exit_code == pytest.ExitCode.INTERRUPTED and (is_interrupted() or not console_plugin.has_failed_fast):
        raise KeyboardInterrupt
    return console_plugin.recorder.results
