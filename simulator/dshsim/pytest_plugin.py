"""The pytest plugin, which imports and changes nothing until a dshsim option or the `world` fixture is used."""

import argparse
import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from dshsim.errors import UsageError
from dshsim.settings import (
    DETECT_PLUGIN_INI_KEY,
    GATE_OPTIONS,
    LAST_FAILED_INI_KEY,
    ONLY_VERDICTS_INI_KEY,
    OPTIONS,
    PYTEST_PREFIX,
    SHUFFLE_OPTION,
    GateSettings,
    Settings,
)

# No `lazy import` here: pluggy reads every attribute of a plugin module, which would resolve it.
if TYPE_CHECKING:
    from dshsim.runner.case_runner import CaseRunner
    from dshsim.simulation.matrix_entry import MatrixEntry
    from dshsim.simulation.world import World

_CASE_RUNNER_PLUGIN_NAME = "dshsim-cases"
_SUBJECT_PROPERTY = "dshsim_subject"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    option_group = parser.getgroup("dshsim")
    option_group.addoption("--dshsim", action="store_true", help="run .feature files; with no path, dshsim's own")
    for option_name, option_kwargs in (OPTIONS | GATE_OPTIONS).items():
        option_group.addoption(f"--{PYTEST_PREFIX}{option_name}", **option_kwargs)
    option_group.addoption(f"--{PYTEST_PREFIX}shuffle", **SHUFFLE_OPTION)
    option_group.addoption(
        f"--{PYTEST_PREFIX}out", type=Path, metavar="DIR", help="write results.json, JUnit XML and traces there"
    )
    parser.addini(ONLY_VERDICTS_INI_KEY, "report no phase of a dshsim case but the one with its verdict", type="bool")
    parser.addini(LAST_FAILED_INI_KEY, f"select only the failed cases in --{PYTEST_PREFIX}out", type="bool")
    parser.addini(DETECT_PLUGIN_INI_KEY, "default to the plugin in the working directory", type="bool", default=True)
    if isinstance(config := pluginmanager.get_plugin("pytestconfig"), pytest.Config):
        config.add_cleanup(lambda: _invalidate_after_parse_error(config))


def _invalidate_after_parse_error(config: pytest.Config) -> None:
    """Invalidate earlier results if `config` has a malformed option (`--dshsim-seed=x`), which skips later hooks."""
    options = getattr(config, "known_args_namespace", None)
    if config.args or options is None or hasattr(options, "dshsim_out"):
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(f"--{PYTEST_PREFIX}out", type=Path)
    environment_arguments = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    cli_arguments = [*config.getini("addopts"), *environment_arguments, *config.invocation_params.args]
    with contextlib.suppress(argparse.ArgumentError, pytest.UsageError):
        _invalidate_results(parser.parse_known_args(cli_arguments, options)[0])


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Invalidate earlier results before an unknown option, a conftest.py or the profile can end the run."""
    _invalidate_results(early_config.known_args_namespace)


def _invalidate_results(options: argparse.Namespace) -> None:
    if not getattr(options, "dshsim_out", None) or "PYTEST_XDIST_WORKER" in os.environ:
        return
    from dshsim.reporting.output.directory import invalidate_earlier_results
    from dshsim.runner.recorder import is_dry_run

    try:
        if not is_dry_run(options):
            invalidate_earlier_results(options.dshsim_out)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    settings, gate_settings = (
        Settings.from_options(options, PYTEST_PREFIX),
        GateSettings.from_options(options, PYTEST_PREFIX),
    )
    has_settings = settings != Settings() or gate_settings != GateSettings() or options.dshsim_shuffle is not None
    if not (options.dshsim or options.dshsim_out or has_settings):
        return
    if options.dshsim:
        from dshsim.utils import gc_tuning

        gc_tuning.raise_collection_threshold()
    from dshsim.runner import collection, gate_plugin, interrupt_plugin, order_plugin, recorder, time_left_plugin
    from dshsim.utils.text_files import require_utf8_mode

    config.pluginmanager.register(interrupt_plugin.InterruptPlugin(config))
    try:
        require_utf8_mode()
        worker_contexts = _get_case_runner(config).worker_contexts
        if options.dshsim:
            collection.enable_feature_collection(config, worker_contexts)
        case_order = order_plugin.OrderPlugin(config, is_isolated=settings.isolate)
        config.pluginmanager.register(case_order)
        gate_evaluator = gate_plugin.GatePlugin(gate_settings, recorder.build_subject_info(worker_contexts))
        config.pluginmanager.register(gate_evaluator)
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(recorder.ResultRecorder(worker_contexts, gate_evaluator, config))
            config.pluginmanager.register(time_left_plugin.TimeLeftPlugin(config, case_order.estimates))
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Do not test for "world": the user's project may define an unrelated fixture of that name.
    if "dshsim_matrix_entry" in metafunc.fixturenames:
        try:
            _get_case_runner(metafunc.config).parametrize_test(metafunc)
        except UsageError as error:
            pytest.fail(f"dshsim: {error}", pytrace=False)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Print the tested subjects, read from the test reports because only xdist's workers resolve subjects."""
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    user_properties = (user_property for report in reports for user_property in getattr(report, "user_properties", ()))
    for subject_label in sorted(
        {property_value for property_name, property_value in user_properties if property_name == _SUBJECT_PROPERTY}
    ):
        terminalreporter.line(f"dshsim tested {subject_label}")


@pytest.fixture
def world(request: pytest.FixtureRequest, dshsim_matrix_entry: MatrixEntry) -> Iterator[World]:
    """A new `World` with the plugin under test. The test is parametrized over the hosts and channels."""
    case_runner = _get_case_runner(request.config)
    if not request.config.getini(ONLY_VERDICTS_INI_KEY):
        request.node.user_properties.append((_SUBJECT_PROPERTY, case_runner.describe_subject(request.node)))
    case_world = case_runner.open_world(request.node, dshsim_matrix_entry)
    yield case_world
    case_world.close()


def _get_case_runner(config: pytest.Config) -> CaseRunner:
    from dshsim.loader.default_plugin import apply_default_plugin
    from dshsim.runner.case_runner import CaseRunner

    case_runner = config.pluginmanager.get_plugin(_CASE_RUNNER_PLUGIN_NAME)
    if not isinstance(case_runner, CaseRunner):
        settings = Settings.from_options(config.option, PYTEST_PREFIX)
        if config.getini(DETECT_PLUGIN_INI_KEY):
            test_paths = (Path(argument.partition("::")[0]) for argument in config.option.file_or_dir)
            settings = apply_default_plugin(settings, config.invocation_params.dir, test_paths)
        case_runner = CaseRunner(settings)
        config.add_cleanup(case_runner.worker_contexts.close)
        config.pluginmanager.register(case_runner, _CASE_RUNNER_PLUGIN_NAME)
    return case_runner
