"""Tests that steps bypass pytest-bdd's step loop only if the session does not use it, and with the same results."""

import json

import pytest

FEATURE_TEXT = """
Feature: Own
  Background:
    Given the agent will say "<text>"
  Scenario Outline: Talking
    When Ann sends a request
    Then Ann sees "first"
    Examples:
      | text   |
      | first  |
      | second |
  Scenario: Unused script
    Then every check holds
"""
PYTEST_BDD_CALL_LOGGER = """
import importlib
from pathlib import Path

module = importlib.import_module("pytest_bdd.scenario")
get_step_function = module.get_step_function
module.get_step_function = lambda **arguments: Path("calls").touch() or get_step_function(**arguments)
"""


@pytest.fixture
def run_with_conftest(dshsim, tmp_path):
    """Return a function that returns the cases of a run, and whether pytest-bdd looked up a step."""

    def run(conftest_source):
        (tmp_path / "own.feature").write_text(FEATURE_TEXT)
        (tmp_path / "conftest.py").write_text(PYTEST_BDD_CALL_LOGGER + conftest_source)
        cases = dshsim("run", "--features=own.feature", "--host=remote", "--channel=telegram").results["cases"]
        return [case | {"wall_seconds": 0} for case in cases], (tmp_path / "calls").exists()

    return run


def test_results_are_equal_with_and_without_a_pytest_bdd_hook(run_with_conftest):
    direct_cases, has_used_pytest_bdd = run_with_conftest("")
    assert [case["verdict"] for case in direct_cases] == ["passed", "failed", "could-not-run"]
    assert not has_used_pytest_bdd
    assert run_with_conftest("def pytest_bdd_after_step(): pass") == (direct_cases, True)


def test_pytest_bdd_step_overrides_a_built_in_step(run_with_conftest):
    cases, _ = run_with_conftest("import pytest_bdd\n@pytest_bdd.then('Ann sees \"first\"')\ndef ignore(): pass")
    assert cases[1]["verdict"] == "passed"


def test_conftest_can_use_the_fixtures_of_built_in_pytest_plugins(run_with_conftest):
    cases, _ = run_with_conftest(
        "import pytest\n@pytest.fixture(autouse=True)\ndef annotate(record_property, doctest_namespace): pass"
    )
    assert cases[0]["verdict"] == "passed"


@pytest.mark.slow
def test_cucumber_report_has_the_steps(pytester):
    pytester.makefile(".feature", own=FEATURE_TEXT)
    options = "--dshsim", "--dshsim-host=remote", "--dshsim-channel=telegram", "--cucumberjson=out.json"
    pytester.runpytest_subprocess("own.feature", *options)
    [feature] = json.loads((pytester.path / "out.json").read_text())
    assert len(feature["elements"][0]["steps"]) == 3
