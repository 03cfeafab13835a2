"""The built-in scenarios pass on correct bridges, fail under defects, and are deterministic."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter

import pytest

from dshsim.channels import CHANNELS
from dshsim.roles.chat.reference.defects import DEFECTS, HOST_DEFECTS, SERVICE_DEFECTS
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY
from tests.support.caught_by import DEFECTS_BY_FEATURE
from tests.support.command import run_dshsim
from tests.support.paths import JS_BRIDGE_DIRECTORY

BRIDGE_ARGUMENTS = {"python": [], "javascript": [JS_BRIDGE_DIRECTORY]}
APPLICABLE_CASE_OPTIONS = ["-k", "approvals/ or a-plain-reply"]
"""Selects only applicable cases: other cases end before the first random draw, so their digests ignore the seed."""
REPEATED_RUN_PARAMETERS = [
    pytest.param([], ["--host=remote", "--host=format-v4", "--channel=telegram"], "for:chat", 2, id="python"),
    pytest.param(
        [JS_BRIDGE_DIRECTORY],
        ["--host=api-proxy"],
        "not long and (approvals/ or faults/ or replies/)",
        2,
        id="javascript",
    ),
    pytest.param(
        [],
        ["--host=snapshot"],
        "not (long or replies/ or groups or questions or store)",
        1,
        id="every-channel-and-role",
    ),
]

pytestmark = pytest.mark.node


def build_selection_options(defect):
    """Return the options that select the cases that detect `defect`. The full matrix would take an hour."""
    feature_options = [
        f"--features={BUILT_IN_FEATURES_DIRECTORY / 'chat' / feature_name}.feature"
        for feature_name, defects in DEFECTS_BY_FEATURE.items()
        if defect in defects
    ]
    assert feature_options, f"tests/support/caught_by.py lists no feature for the defect {defect}"
    if defect in HOST_DEFECTS:
        return [*feature_options, "--channel=telegram", "-k", "not long"]
    if defect in SERVICE_DEFECTS:
        channel = SERVICE_DEFECTS[defect].__base__.__module__.rpartition(".")[2]
        return [*feature_options, "--host=api-proxy", f"--channel={channel}"]
    keyword_options = [] if defect == "reply-sent-twice" else ["-k", "telegram or service-rules"]
    return [*feature_options, "--host=api-proxy", *keyword_options]


@pytest.fixture(scope="module")
def runs_by_defect(tmp_path_factory):
    directories = {defect: tmp_path_factory.mktemp(defect) for defect in DEFECTS}

    def run_with_defect(defect):
        return run_dshsim(directories[defect], "run", "--defect", defect, *build_selection_options(defect))

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(DEFECTS, pool.map(run_with_defect, DEFECTS), strict=True))


@pytest.mark.parametrize("defect", DEFECTS)
def test_defect_is_detected(runs_by_defect, defect):
    assert runs_by_defect[defect].exit_code == 1
    assert "dshsim itself failed" not in runs_by_defect[defect].output


def test_every_passing_scenario_host_and_channel_fails_under_some_defect(runs_by_defect, dshsim):
    # Every host with one channel, and every channel with one host. `make demo` runs the full matrix.
    correct_run = dshsim("run", "-k", "for:chat and (telegram or api-proxy)")
    assert correct_run.exit_code == 0
    passed_cases = [case for case in correct_run.results["cases"] if case["verdict"] == "passed"]
    failed_cases = [
        case for run in runs_by_defect.values() for case in run.results["cases"] if case["verdict"] == "failed"
    ]
    assert {case["channel"] for case in passed_cases} == set(CHANNELS)
    for get_key in lambda case: case["id"].partition("[")[0], itemgetter("host"), itemgetter("channel"):
        assert set(map(get_key, passed_cases)) - set(map(get_key, failed_cases)) == set()


@pytest.mark.parametrize(
    ("defect", "check"),
    [
        ("broadcasts", "reply"),
        ("left-on-progress", "progress"),
        ("logs-credentials", "credentials"),
        ("keeps-listening", "leftovers"),
    ],
)
def test_invariant_check_detects_defect_that_no_step_asserts(runs_by_defect, defect, check):
    assert f'the check "{check}"' in runs_by_defect[defect].output


@pytest.mark.parametrize(("plugin_paths", "matrix_options", "keywords", "repeat_count"), REPEATED_RUN_PARAMETERS)
def test_isolated_and_shuffled_runs_have_equal_digests(
    dshsim, tmp_path, plugin_paths, matrix_options, keywords, repeat_count
):
    isolated_run = dshsim("run", *plugin_paths, *matrix_options, "-k", keywords, "--isolate", "--seed", 7)
    assert isolated_run.exit_code == 0
    options = [f"--dshsim-plugin={path}" for path in plugin_paths] + ["--dshsim-seed=7", "--dshsim-out=repeated"]
    options += [option.replace("--", "--dshsim-", 1) for option in matrix_options]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--dshsim", "-p", "repeat_shuffled", "-k", keywords, *options],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(JS_BRIDGE_DIRECTORY.parent), "REPEATS": str(repeat_count)},
        check=True,
    )
    repeated_cases = json.loads((tmp_path / "repeated" / "results.json").read_bytes())["cases"]
    get_outcome = itemgetter("id", "verdict", "trace_digest")
    expected_counts = dict.fromkeys(map(get_outcome, isolated_run.results["cases"]), repeat_count)
    assert Counter(map(get_outcome, repeated_cases)) == expected_counts


@pytest.mark.parametrize("language", BRIDGE_ARGUMENTS)
def test_digests_depend_on_seed_but_not_on_worker_count(dshsim, language):
    command = ["run", *BRIDGE_ARGUMENTS[language], "--host=remote", "--channel=telegram", *APPLICABLE_CASE_OPTIONS]
    serial_digests, parallel_digests, reseeded_digests = (
        dshsim(*command, *options).get_case_values("trace_digest") for options in ([], ["--jobs=2"], ["--seed=1"])
    )
    assert serial_digests == parallel_digests
    assert not set(serial_digests.values()) & set(reseeded_digests.values())
