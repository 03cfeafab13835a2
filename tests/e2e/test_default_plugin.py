"""Tests that a run without a plugin argument tests and names the plugin in the working directory."""

import json
from pathlib import Path

import pytest

from dshsim.loader.default_plugin import apply_default_plugin
from dshsim.settings import Settings
from tests.support.command import run_dshsim

PROFILE_TEXT = '[channels.telegram]\ncredentials = { BOT_TOKEN = "{{ bot.token }}" }\n'
WORLD_TEST_SOURCE = """
from dshsim import Say

def test_reply(world):
    ann = world.user("Ann")
    ann.send(Say("Hello there, Ann."))
    ann.expect_reply()
"""


@pytest.fixture
def broken_plugin(write_plugin):
    return write_plugin("import 'grammy';\nexport function apply() {}", PROFILE_TEXT)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.mark.parametrize(
    ("files", "working_directory", "paths", "expected"),
    [
        ({"a/package.json": {}}, "a", [], "a"),
        ({"a/dshsim.toml": ""}, "a/tests/unit", [], "a"),
        ({"a/package.json": {"dsh": {}}}, "a/tests", [], "a"),
        ({"a/package.json": {"peerDependencies": {"@deepseek-ai/cordis": "*"}}}, "a/tests", [], "a"),
        ({"a/dshsim.toml": "", "a/b/dshsim.toml": ""}, "a/b", [], "a/b"),
        ({"a/dshsim.toml": ""}, "b", ["../a/tests/test_reply.py"], "a"),
        ({"a/package.json": {"name": "unrelated"}}, "a/b", [], None),
        ({"a/dshsim.toml": "", "a/b/.git/HEAD": ""}, "a/b/c", [], None),
        ({}, "a", [], None),
        ({"a/index.mjs": ""}, "a", [], "a"),
        ({"a/dshsim.toml": "", "a/src/index.ts": ""}, "a/src", [], "a"),
        ({"a/package.json": {}, "a/index.js": "", "a/.git/HEAD": ""}, "a/tests", [], "a"),
        ({"a/package.json": {}, "a/.git/HEAD": ""}, "a/tests", [], None),
        ({"a/dshsim.toml": "", "a/tests/package.json": {"type": "module"}}, "a/tests", [], "a"),
        ({"a/package.json": {"workspaces": ["b"]}, "a/b/dshsim.toml": ""}, "a", ["b/tests"], "a/b"),
        ({"a/package.json": {}, "a/index.js": "", "b/dshsim.toml": ""}, "a", ["../b/features"], "a"),
    ],
)
def test_nearest_plugin_is_selected(tmp_path, files, working_directory, paths, expected):
    write_files(tmp_path, files)
    settings = apply_default_plugin(Settings(), tmp_path / working_directory, map(Path, paths))
    assert settings.plugin == (expected and tmp_path / expected)


@pytest.mark.parametrize("settings", [Settings(plugin=Path("other")), Settings(defect="hides-options")])
def test_explicit_plugin_or_defect_takes_precedence(broken_plugin, settings):
    assert apply_default_plugin(settings, broken_plugin) == settings


@pytest.mark.parametrize("arguments", [["run", "-k", "replies/a-plain-reply-arrives.1"], ["doctor"]])
@pytest.mark.node
def test_command_without_plugin_argument_tests_the_working_directory(broken_plugin, arguments):
    run = run_dshsim(broken_plugin, *arguments, "--host=api-proxy")
    assert run.exit_code == 1
    assert "Plugin:  fixture" in run.output
    assert "grammy" in run.output


def test_doctor_without_a_plugin_exits_with_code_2(dshsim):
    run = dshsim("doctor")
    assert (run.exit_code, "Give the plugin's directory" in run.output) == (2, True)


def test_repro_uses_its_reference_subject_in_a_plugin_directory(broken_plugin):
    run = run_dshsim(broken_plugin, "repro", "typed-continue", "--fixed")
    assert "grammy" not in run.output
    assert set(run.get_case_values("verdict").values()) == {"passed"}


@pytest.mark.node
def test_pytest_without_options_tests_and_names_the_default_plugin(pytester, broken_plugin, monkeypatch):
    write_files(broken_plugin, {"tests/test_reply.py": WORLD_TEST_SOURCE})
    with (broken_plugin / "dshsim.toml").open("a") as profile:
        profile.write('[claims]\nhosts = ["api-proxy"]\n')
    monkeypatch.chdir(broken_plugin)
    pytest_result = pytester.runpytest_subprocess("-q")
    pytest_result.assert_outcomes(failed=1)
    pytest_result.stdout.fnmatch_lines(["*grammy*", "dshsim tested fixture (*index.mjs)"])


@pytest.mark.slow
def test_pytest_reports_that_it_tested_a_reference_subject(pytester):
    pytester.makepyfile(WORLD_TEST_SOURCE)
    pytest_result = pytester.runpytest_subprocess("-q", "-n1", "-k", "remote-telegram")
    pytest_result.assert_outcomes(passed=1)
    pytest_result.stdout.fnmatch_lines(["dshsim tested no plugin of yours, but the reference subject *"])
