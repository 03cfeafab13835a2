"""End-to-end tests of the CI gate, through the command and through pytest, and of its documented workflows."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from dshsim.cli import main
from dshsim.errors import SubjectFault
from dshsim.results.model import Results
from dshsim.scaffold.profile_draft import ProfileDraft
from dshsim.settings import GATE_OPTIONS
from scripts.results_schema import build_json_schema
from tests.support.command import run_dshsim
from tests.support.gate import build_case
from tests.support.paths import REPOSITORY_ROOT

MANUAL_TEXT = (REPOSITORY_ROOT / "docs/guides/ci-gate.md").read_text("utf-8")
TOKEN = "xoxb-123456789012-abcdefghijkl"


FEATURE_TEXT = """
Feature: Own
  Scenario: Asking
    Given the agent will ask "Which?" with the options "red" and "blue"
    When Ann sends a request
    Then Ann sees the question with all its options

  Scenario: Talking
    Given the agent will say something in Chinese
    When Ann sends a request
    Then Ann sees the whole reply, once
"""
USER_TEST_SOURCE = """
from dshsim import Say

def test_mine(world):
    world.user("Ann").send(Say(world.text()))
    assert world.text() == "never"
"""


def test_command_updates_and_enforces_the_baseline(gate, tmp_path):
    def run_gate(*options):
        common_arguments = (
            "run",
            "--features=own.feature",
            "--host=remote",
            "--channel=telegram",
            "--baseline=baseline.txt",
        )
        return run_dshsim(tmp_path, *common_arguments, *options)

    Path("own.feature").write_text(FEATURE_TEXT)
    assert run_gate("--defect=hides-options", "--update-baseline").exit_code == 0
    # This defect drops the whole question, so the case fails at the baseline's step with a different symptom.
    failed_run = run_gate("--defect=claims-no-interactions", "--seed=5", "--shard=1/2", "--out=shards/1")
    assert (failed_run.exit_code, "accepts only: expected Ann to see <option 1>" in failed_run.output) == (1, True)
    assert main(["merge", "shards", "--baseline=baseline.txt"]) == 1
    assert gate.results.gate.gaps
    assert Path(gate.results.cases[0].evidence.trace_file).parent.samefile("reports/traces")
    jsonschema.validate(failed_run.results, build_json_schema())


@pytest.mark.slow
def test_pytest_plugin_updates_and_enforces_the_baseline(pytester, monkeypatch):
    def run_pytest(*options):
        common_arguments = (
            "--dshsim",
            "--dshsim-host=remote",
            "--dshsim-channel=telegram",
            "--dshsim-baseline=baseline.txt",
        )
        plugin_options = "--disable-plugin-autoload", "-pdshsim.pytest_plugin", "-ppytest_bdd.plugin", "-pxdist.plugin"
        return pytester.runpytest_subprocess(".", "--assert=plain", *plugin_options, *common_arguments, *options)

    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    pytester.makefile(".feature", own=FEATURE_TEXT)
    pytester.makepyfile(test_own=USER_TEST_SOURCE)
    update_result = run_pytest("--dshsim-defect=hides-options", "--dshsim-update-baseline")
    assert (update_result.ret, update_result.parseoutcomes()) == (0, {"passed": 1, "xfailed": 2})
    fixed_result = run_pytest("-n1", "--dshsim-seed=5", "--dshsim-shard=1/1", "--dshsim-out=out")
    assert (fixed_result.ret, fixed_result.parseoutcomes()) == (1, {"passed": 2, "xfailed": 1})
    fixed_result.stdout.fnmatch_lines(["stale: baseline.txt:*own/asking*it now passes"])
    assert Results.read(pytester.path / "out").shard.total == 3


@pytest.mark.parametrize("source", ["import no_such_module", "def apply(ctx, config): pass"], ids=["import", "connect"])
def test_baseline_is_ignored_if_the_plugin_never_starts(gate, write_plugin, dshsim, source):
    plugin = write_plugin(source, "[channels.telegram]", name="plugin.py")
    gate.baseline.write_text("format: 1\ncheck: own/talking\nreason: r\nstep: *\nfailed: *\non: remote telegram\n")
    Path("own.feature").write_text(FEATURE_TEXT)
    run = dshsim("run", plugin, "--features=own.feature", "-k", "talking", "--host=remote", "--baseline=baseline.txt")
    assert (run.exit_code, run.get_case_values("verdict")) == (1, {"own/talking[remote-telegram]": "failed"}), (
        run.output
    )
    assert "accepts no failure of this run, because the plugin failed to load, activate or connect" in run.output


@pytest.mark.node
def test_gate_is_inconclusive_if_the_bot_ignores_every_message(gate, dshsim):
    plugin = shutil.copytree(REPOSITORY_ROOT / "tests/plugins/telegram-bridge", Path("plugin").absolute())
    profile_path = plugin / "dshsim.toml"
    Path("own.feature").write_text(f"{FEATURE_TEXT}\n  Scenario: Idle\n    Then every check holds\n")
    profile_path.write_text(f"{profile_path.read_text()}\n[setup.config]\nallowedUserIds = [1]\n")
    run = dshsim("run", plugin, "--features=own.feature", "--host=api-proxy", "--baseline=b.txt", "--update-baseline")
    assert gate.results.verdict_counts == {"known-failure": 2, "passed": 1}, run.output
    assert (run.exit_code, "does not hold: no request from a chat reached the agent" in run.output) == (3, True)


def test_known_failure_does_not_mask_a_new_violation(gate, dshsim):
    common_arguments = "run", "--features=own.feature", "--host=remote", "--channel=telegram", "--baseline=baseline.txt"
    Path("own.feature").write_text(FEATURE_TEXT.replace("the question with all its options", '"absent"'))
    assert dshsim(*common_arguments, "--update-baseline").exit_code == 0
    assert "violates: none" in gate.baseline.read_text()
    run = dshsim(*common_arguments, "--defect=claims-no-interactions")
    assert (run.exit_code, "it now also violates: asked" in run.output) == (1, True)


@pytest.mark.parametrize(
    ("plugin_source", "expected_checks"),
    [
        ("", []),
        ("console.log(config.token);", ["credentials"]),
        ("setInterval(() => {}, 1000);", ["leftovers"]),
        ("ctx.effect(() => () => { setTimeout(() => { throw new Error('late'); }); });", ["crash"]),
        ("console.log(config.token); setTimeout(() => { throw new Error('early'); }, 1000);", ["credentials"]),
    ],
)
@pytest.mark.node
def test_violated_checks_include_those_evaluated_after_unloading(js_world, plugin_source, expected_checks):
    world = js_world(plugin_source, profile=f'setup.config.token = "{TOKEN}"')
    with contextlib.suppress(SubjectFault):
        world.wait(2)
    assert world.find_violated_checks() == expected_checks


def test_manual_lists_every_gate_option_and_has_a_valid_baseline(gate):
    assert [name for name in GATE_OPTIONS if f"`--dshsim-{name}`" not in MANUAL_TEXT] == []
    gate.baseline.write_text(re.search("(?s)```text\n(.*?)```", MANUAL_TEXT)[1])
    assert gate.evaluate(build_case(verdict="passed"), name="my-plugin") == 0


def render_init_workflow(role):
    return ProfileDraft().render_template("workflow.yml", role=role, install_command="npm ci")


@pytest.mark.parametrize(
    ("workflow", "run_count"),
    [
        (re.search("(?s)```yaml\n(.*?)```", MANUAL_TEXT)[1], 1),
        (render_init_workflow("chat"), 2),
        (render_init_workflow(None), 0),
    ],
    ids=["manual", "chat", "no-role"],
)
@pytest.mark.dev_dependency
def test_workflows_pass_actionlint(workflow, run_count):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    actionlint = shutil.which("actionlint", path=search_path)
    assert actionlint, "Run: make actionlint"
    process = subprocess.run([actionlint, "-"], input=workflow, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert len(re.findall(r"(?m)^[^#\n]*dshsim run \.", workflow)) == run_count
