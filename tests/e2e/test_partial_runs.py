"""End-to-end tests of `--last-failed`, `--fail-fast` and a crashed worker."""

import pytest

OPTIONS = "run", "--features=own.feature", "--host=remote", "--channel=telegram"
FAILING_STEP = "the agent has run 9 turns"


@pytest.fixture
def write_feature(tmp_path):
    """Return a function that writes the scenarios a, b, c and d, of which those in its argument fail."""

    def write(failing_names):
        scenarios = (
            f"Scenario: {name}\nThen {FAILING_STEP if name in failing_names else 'every check holds'}\n"
            for name in "abcd"
        )
        (tmp_path / "own.feature").write_text(f"Feature: Own\n{''.join(scenarios)}")

    return write


def get_scenario_names(run):
    return "".join(case["title"] for case in run.results["cases"])


@pytest.mark.slow
def test_last_failed_keeps_the_failures_that_a_stopped_run_did_not_reach(dshsim, write_feature):
    write_feature("bd")
    first_run = dshsim(*OPTIONS, "--last-failed")
    assert (get_scenario_names(first_run), "so all of them run" in first_run.output) == ("abcd", True)
    stopped_run = dshsim(*OPTIONS, "--last-failed", "--fail-fast")
    assert (stopped_run.exit_code, get_scenario_names(stopped_run), stopped_run.results["complete"]) == (1, "b", False)
    assert "--fail-fast stopped the run after 1 of 2 cases" in stopped_run.output
    write_feature("")
    fixed_run = dshsim(*OPTIONS, "--last-failed")
    assert (fixed_run.exit_code, get_scenario_names(fixed_run)) == (0, "bd")
    assert "--last-failed" in fixed_run.results["selections"][0]["pytest_filters"]
    assert get_scenario_names(dshsim(*OPTIONS, "--last-failed")) == "abcd"


@pytest.mark.slow
def test_partial_runs_keep_the_baseline_entries_of_other_cases(dshsim, write_feature, tmp_path):
    options, baseline_path = (*OPTIONS, "--baseline=baseline.txt"), tmp_path / "baseline.txt"
    write_feature("ad")
    assert dshsim(*options, "--update-baseline").exit_code == 0
    baseline_text = baseline_path.read_text()
    write_feature("abd")
    stopped_run = dshsim(*options, "--fail-fast")
    assert list(stopped_run.get_case_values("verdict").values()) == ["known-failure", "failed"]
    assert (stopped_run.exit_code, stopped_run.results["gate"]["stale"]) == (1, [])
    write_feature("ad")
    last_failed_run = dshsim(*options, "--last-failed", "--update-baseline")
    assert (get_scenario_names(last_failed_run), baseline_path.read_text()) == ("b", baseline_text)
    assert "The gate holds for the selected cases only" in last_failed_run.output


@pytest.mark.slow
def test_fail_fast_stops_parallel_workers_with_the_exit_code_of_a_failure(dshsim, write_feature):
    write_feature("a")
    run = dshsim("run", "--features=own.feature", "--jobs=2", "--fail-fast")
    assert (run.exit_code, run.results["complete"]) == (1, False), run.output
    assert 0 < len(run.results["cases"]) < 100


@pytest.mark.slow
def test_crashed_worker_loses_only_its_case_which_is_named(dshsim, write_feature, tmp_path):
    write_feature("")
    (tmp_path / "conftest.py").write_text(
        "import os\ndef pytest_runtest_setup(item):\n    if item.name.startswith('a['): os._exit(9)"
    )
    run = dshsim(*OPTIONS, "--jobs=2", "--fail-fast")
    assert (run.exit_code, get_scenario_names(run)) == (3, "bcd"), run.output
    assert "A worker process crashed in own.feature::a[remote-telegram]." in run.output
    assert "--fail-fast stopped" not in run.output


def test_last_failed_with_a_shard_is_a_usage_error(dshsim):
    run = dshsim("run", "--last-failed", "--shard=1/2")
    assert (run.exit_code, "--last-failed cannot be combined with --shard" in run.output) == (2, True)


@pytest.mark.slow
def test_pytest_options_give_results_that_are_marked_as_partial(pytester, write_feature, tmp_path):
    def run_pytest(option):
        options = "--dshsim", "--dshsim-host=remote", "--dshsim-channel=telegram", "--dshsim-out=out"
        return pytester.runpytest_subprocess(*options, option)

    write_feature("bd")
    (pytester.path / "own.feature").symlink_to(tmp_path / "own.feature")
    pytester.makeini("[pytest]\naddopts = own.feature")
    stopped_run = run_pytest("--exitfirst")
    stopped_run.assert_outcomes(passed=1, failed=1)
    stopped_run.stdout.fnmatch_lines(["*some cases have no verdict*"])
    last_failed_run = run_pytest("--last-failed")
    last_failed_run.assert_outcomes(failed=1)
    last_failed_run.stdout.fnmatch_lines(["Selection: *--last-failed"])
