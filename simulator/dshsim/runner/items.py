"""Accessors for the test case of a pytest item: its matrix entry, scenario, id and rerun command."""

import dataclasses
import os
import shlex
import subprocess

import pytest

from dshsim.host.registry import is_real_host
from dshsim.runner.cost_model import CaseEstimate
from dshsim.runner.features import Scenario
from dshsim.settings import PYTEST_PREFIX, Settings
from dshsim.simulation.matrix_entry import MatrixEntry

CURRENT_STEP_KEY = pytest.StashKey[str]()
"""The stash key of the location and text of the step that is running."""
ESTIMATE_KEY = pytest.StashKey[CaseEstimate]()


def get_matrix_entry(item: pytest.Item | None) -> MatrixEntry | None:
    """Return the host and channel of `item`, or None if `item` is not a dshsim case."""
    matrix_entry = _get_parameter(item, "dshsim_matrix_entry")
    return matrix_entry if isinstance(matrix_entry, MatrixEntry) else None


def get_scenario(item_or_metafunc: object) -> Scenario | None:
    return getattr(getattr(item_or_metafunc, "function", None), "_dshsim_scenario", None)


def get_tags(item_or_metafunc: object) -> set[str]:
    scenario = get_scenario(item_or_metafunc)
    return scenario.tags if scenario else set()


def get_check_name(item: pytest.Item) -> str:
    """Return the check id of `item`, which is independent of the host, the channel and the working directory."""
    scenario = get_scenario(item)
    if scenario is None:
        return str(getattr(item, "originalname", item.name))
    example_row = _get_parameter(item, "_pytest_bdd_example")
    return scenario.check_ids[scenario.examples.index(example_row) if isinstance(example_row, dict) else 0]


def get_case_id(item: pytest.Item) -> str:
    return format_case_id(get_check_name(item), get_matrix_entry(item)) if get_scenario(item) else item.nodeid


def format_case_id(check_id: str, matrix_entry: MatrixEntry | None) -> str:
    return f"{check_id}[{matrix_entry}]"


def format_rerun_command(item: pytest.Item, matrix_entry: MatrixEntry, settings: Settings) -> str:
    """Return the shell command that runs only `item`, on `matrix_entry` and with `settings`."""
    settings = dataclasses.replace(
        settings, host=[matrix_entry.host], channel=[matrix_entry.channel] if matrix_entry.channel else []
    )
    if scenario := get_scenario(item):
        feature_arguments = [] if scenario.is_built_in else [f"--features={scenario.path}"]
        # The path of a real host may contain characters that are invalid in a -k expression.
        keyword = f"{get_check_name(item)}[" if is_real_host(matrix_entry.host) else get_case_id(item)
        arguments = ["dshsim", "run", *settings.to_arguments(), *feature_arguments, "-k", keyword]
    else:
        arguments = ["pytest", f"{item.path}::{item.nodeid.partition('::')[2]}", *settings.to_arguments(PYTEST_PREFIX)]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def _get_parameter(item: pytest.Item | None, parameter_name: str) -> object:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(parameter_name) if callspec else None
