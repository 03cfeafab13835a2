"""Tests of the estimates of a case's run time."""

import contextlib

import pytest

from dshsim.roles.registry import ROLES
from dshsim.runner.cost_model import estimate_case
from dshsim.runner.features import read_scenarios
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext

PROFILE_TEXT = '[channels.telegram]\n[channels.slack]\n[channels.qq]\nenv.TOKEN = "{{ bot.secret }}"'
DEFAULT_MATRIX_ENTRY = MatrixEntry("remote", "telegram")


@pytest.fixture
def worker_context(write_plugin):
    settings = Settings(plugin=write_plugin("export function apply() {}", PROFILE_TEXT), host=["remote"])
    with contextlib.closing(WorkerContext(ROLES, settings)) as worker_context:
        yield worker_context


@pytest.fixture
def estimate_seconds(worker_context, tmp_path):
    """Return a function that returns the estimate of each check of a scenario."""

    def estimate(*lines, header="Feature: F\nScenario: S", matrix_entry=DEFAULT_MATRIX_ENTRY):
        (tmp_path / "f.feature").write_text("\n".join([header, *lines]))
        [scenario] = read_scenarios(tmp_path / "f.feature")
        return [estimate_case(worker_context, matrix_entry, scenario, check).seconds for check in scenario.check_ids]

    return estimate


def test_estimate_grows_with_durations_restarts_and_a_real_host(estimate_seconds):
    short_seconds = estimate_seconds("Then x")
    assert estimate_seconds('Given the agent will say "9 hours"', "Then x") == short_seconds
    turn_seconds = estimate_seconds("Given the agent will work for 1 hour", "Then x")
    assert short_seconds < estimate_seconds("Given 1 hour passes", "Then x") < turn_seconds
    assert estimate_seconds(*["Given the agent will work for 30 minutes"] * 2, "Then 1 hour passes") == turn_seconds
    assert estimate_seconds("When the host restarts", "Then x") > short_seconds
    assert estimate_seconds("Then x", matrix_entry=MatrixEntry("real:0.1.2rc1", "telegram")) > short_seconds


def test_estimate_reads_examples_and_chinese_steps(estimate_seconds):
    outline_seconds = estimate_seconds(
        "Given the agent will work for <n> hours", "Then x", "Examples:", "|n|", "|1|", "|2|"
    )
    assert outline_seconds[0] < outline_seconds[1]
    chinese_header = "# language: zh-CN\n功能: F\n场景: S"
    assert estimate_seconds("假如智能体将工作两小时", "那么x", header=chinese_header) == outline_seconds[1:]


def test_process_key_differs_by_real_host_and_by_environment_variables(worker_context):
    def get_process_key(host, channel):
        return estimate_case(worker_context, MatrixEntry(host, channel), None, "test").process_key

    assert get_process_key("remote", "telegram") == get_process_key("api-proxy", "slack")
    assert get_process_key("real:0.1.2rc1", "telegram") == get_process_key("real:0.1.2rc1", "slack")
    matrix_entries = ("remote", "slack"), ("remote", "qq"), ("real:0.1.2rc1", "slack"), ("real:0.2.1rc2", "slack")
    assert len({get_process_key(*matrix_entry) for matrix_entry in matrix_entries}) == 4
