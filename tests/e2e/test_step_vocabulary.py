"""End-to-end tests of Chinese feature files and user-defined steps."""

import inspect
import re
import shutil

import pytest

from tests.support.paths import REPOSITORY_ROOT, TESTS_DIRECTORY

DATA_DIRECTORY = TESTS_DIRECTORY / "vocabulary"
FEATURE_HEADER = "# language: zh-CN\n功能: 我的\n  场景: 问候\n"


def test_chinese_features_pass_for_every_role(dshsim, tmp_path):
    shutil.copytree(DATA_DIRECTORY, tmp_path / "mine")
    run = dshsim("run", "--features=mine", "--host=snapshot", "-k", "telegram or not for:chat")
    assert set(run.get_case_values("verdict").values()) == {"passed"}, run.output
    assert sorted(run.get_case_values("role").values()) == ["chat"] * 3 + ["hand-over", "mcp", "resume", "resume"]


@pytest.fixture
def feature_directory(tmp_path):
    """A feature directory two levels below a project root that holds the manual's example step."""
    manual_text = (REPOSITORY_ROOT / "docs/guides/writing-scenarios.md").read_text()
    (tmp_path / "dshsim_steps.py").write_text(re.search("```python\n(.*?)```", manual_text, re.S)[1])
    directory = tmp_path / "features" / "mine"
    directory.mkdir(parents=True)
    (directory / "conftest.py").write_text(
        inspect.cleandoc("""
            from pytest_bdd import given
            from dshsim import Say, step

            @step("the agent will recite {poem}")
            def _(script, poem):
                script.append(Say(poem))

            @given("a table")
            def _(datatable):
                assert datatable == [["a"]]
        """)
    )
    (directory / "a.feature").write_text(
        FEATURE_HEADER
        + inspect.cleandoc("""
            假如 a table
              | a |
            而且 the agent will recite 床前明月光
            当小王发送请求
            那么小王看到“床前明月光”
            而且小王至多收到一条消息
          场景: 太多
            假如小王之前和智能体聊过
            那么 小王 has at most 0 messages
        """),
    )
    return directory


def test_custom_steps_run_under_dshsim_run(dshsim, feature_directory):
    run = dshsim("run", "--features=features", "--host=snapshot", "--channel=telegram")
    assert run.get_case_values("verdict") == {
        "a/问候[snapshot-telegram]": "passed",
        "a/太多[snapshot-telegram]": "failed",
    }
    assert "assert len(world.user(person).messages) <= number" in run.output


def test_custom_steps_run_under_pytest(pytester, feature_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = pytester.runpytest_subprocess("--dshsim", "--dshsim-host=snapshot", "--dshsim-channel=telegram", "features")
    run.assert_outcomes(passed=1, failed=1)


def test_all_unknown_steps_are_reported_before_any_case_runs(dshsim, feature_directory, tmp_path):
    (feature_directory / "b.feature").write_text(
        FEATURE_HEADER + "当小王最多收到3条消息\n那么 Ann approves by <way>\n例子:\n| way |\n| text |\n| click |\n",
    )
    (feature_directory / "sub").mkdir()
    (feature_directory / "sub" / "c.feature").write_text(FEATURE_HEADER + "那么宿主重启\n")
    (feature_directory / "sub" / "dshsim_steps.py").write_text("\nimport no_such_module\n")
    run = dshsim("run", "--features=features", "--host=snapshot", "--channel=telegram")
    assert (run.exit_code, "passed" in run.output) == (2, False)
    assert re.search(r"b.feature:4: 当 小王最多收到3条消息\n.*--lang zh.*\n +\{person\}至多收到", run.output)
    assert re.search(r"b.feature:5: 那么 Ann approves by click\n.*\n +\{person\} approves by", run.output)
    assert "{way} is one of: text | button" in run.output
    assert "dshsim_steps.py:2: ModuleNotFoundError" in run.output
