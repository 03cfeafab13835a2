"""Tests of the order of the cases."""

import re

import pytest

from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY

SELECTION = BUILT_IN_FEATURES_DIRECTORY / "chat" / "replies.feature", "-k", "plain-reply", "--dshsim-host=remote"


@pytest.fixture
def collect_ids(pytester):
    def collect(*arguments):
        run = pytester.runpytest_subprocess("--dshsim", "--collect-only", "-q", *arguments)
        return [line for line in run.outlines if "::" in line]

    return collect


@pytest.mark.slow
def test_shuffle_seed_determines_the_relative_order_of_any_selection(collect_ids):
    shuffled_ids = collect_ids(*SELECTION, "--dshsim-shuffle=0")
    default_ids = collect_ids(*SELECTION)
    assert sorted(shuffled_ids) == sorted(default_ids)
    assert shuffled_ids not in (default_ids, collect_ids(*SELECTION, "--dshsim-shuffle=1"))
    assert collect_ids(*SELECTION, "--dshsim-shuffle=0", "-k", "plain-reply and not slack") == [
        node_id for node_id in shuffled_ids if "slack" not in node_id
    ]


@pytest.mark.slow
def test_cases_of_one_real_host_are_adjacent_within_features_and_within_a_module(collect_ids, pytester):
    pytester.makefile(
        ".feature", own="Feature: F\nScenario: a\nThen every check holds\nScenario: b\nThen every check holds"
    )
    pytester.makepyfile(test_own="def test_a(world): pass\ndef test_plain(): pass\ndef test_b(world): pass")
    node_ids = collect_ids(".", "--dshsim-host=remote", "--dshsim-host=real:0.1.2rc1", "--dshsim-channel=qq")
    assert [re.search(r"::(\w+(\[\w+)?)", node_id)[1] for node_id in node_ids] == [
        *("a[remote", "b[remote", "a[real", "b[real"),
        *("test_a[remote", "test_b[remote", "test_plain", "test_a[real", "test_b[real"),
    ]


@pytest.mark.slow
def test_workers_share_the_random_seed_that_pytest_prints(pytester):
    run = pytester.runpytest_subprocess("--dshsim", *SELECTION, "-n2", "--dshsim-shuffle", "-v")
    assert run.ret == 0
    run.stdout.re_match_lines(
        ["scheduling tests via LongestFirstScheduling", r"dshsim shuffled the cases with --dshsim-shuffle=\d+"]
    )


def test_shuffled_run_prints_its_seed_and_has_the_same_results(dshsim):
    arguments = "run", "-k", "plain-reply", "--host=remote", "--channel=telegram", "--channel=slack"
    expected_digests = dshsim(*arguments).get_case_values("trace_digest")
    run = dshsim(*arguments, "--shuffle")
    assert re.search(r"Order: +random, --shuffle=\d+", run.output)
    assert list(run.get_case_values("trace_digest").items()) == list(expected_digests.items())


def test_plugin_can_follow_shuffle(dshsim, write_plugin, tmp_path):
    (tmp_path / "own.feature").write_text("Feature: F\nScenario: a\nThen every check holds")
    plugin = write_plugin("def apply(ctx, config): pass", name="index.py")
    run = dshsim("run", "--shuffle", plugin, "--features=own.feature", "--host=remote")
    assert re.search(r"Plugin: +fixture(?s:.*)Order: +random", run.output), run.output


def test_missing_path_after_shuffle_is_a_usage_error(dshsim):
    run = dshsim("run", "--shuffle", "./plugin")
    assert run.exit_code == 2
    assert '"./plugin" is not a seed' in run.output
