"""The pytest plugin: the built-in features and the `world` fixture in a user's own pytest session."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dshsim
from dshsim.channels import CHANNELS
from dshsim.host.shapes import SHAPES

USER_TEST_SOURCE = """
from dshsim import Ask, Say

def test_question(world):
    ann = world.user("Ann")
    request = ann.send(Ask("Which?", ["red", "blue"]), Say("Blue it is."))
    ann.expect_question()
    ann.choose("blue")
    ann.expect_reply()
    assert request.turn.calls[0].answer["selected"] == ["blue"]
"""


@pytest.fixture
def run_pytest(pytester):
    return functools.partial(pytester.runpytest_subprocess, "--dshsim-channel=telegram")


def test_dshsim_option_runs_built_in_features(run_pytest):
    run_pytest("--dshsim", "-k", "a-plain-reply-arrives.1", "--strict-markers", "-W", "error").assert_outcomes(
        passed=len(SHAPES)
    )


def test_failure_shows_evidence_without_traceback(run_pytest):
    pytest_result = run_pytest("--dshsim", "--dshsim-defect=last-step-only", "-k", "several-steps and remote")
    pytest_result.stdout.fnmatch_lines(
        ["expected Ann to be left with*", "What Ann saw:", "Timeline*", "Repeat with: dshsim run*"]
    )
    pytest_result.stdout.no_fnmatch_line("*chat_user.py*")


@pytest.mark.slow
def test_world_fixture_runs_on_every_host_and_channel(run_pytest, pytester):
    pytester.makepyfile(USER_TEST_SOURCE)
    # On `neither`, the reference bridge cannot read the log.
    host_count = len(SHAPES) - 1
    pytester.runpytest_subprocess().assert_outcomes(passed=host_count * len(CHANNELS), skipped=len(CHANNELS))
    failed_result = run_pytest("--dshsim-defect=hides-options")
    failed_result.assert_outcomes(failed=host_count, skipped=1)
    failed_result.stdout.fnmatch_lines(["Repeat with: pytest *test_question*--dshsim-defect=hides-options*"])


def test_user_assertion_shows_traceback_and_timeline(run_pytest, pytester):
    pytester.makepyfile(USER_TEST_SOURCE.replace('== ["blue"]', '== ["red"], f"given {min(world.secrets)}"'))
    run_pytest("--dshsim-host=remote").stdout.fnmatch_lines(
        ["E*given [[]redacted]", "E*assert*'blue'*==*'red'*", "Timeline*"]
    )


def test_captured_output_is_redacted(run_pytest, pytester):
    pytester.makepyfile("""
        def test_token(world):
            print("token is", min(world.secrets))
            assert False
    """)
    run_pytest("--dshsim-host=remote", "--dshsim-channel=telegram").stdout.fnmatch_lines(["token is [[]redacted]"])


def test_clock_is_virtual_for_python_subject_and_restored_afterwards(run_pytest, pytester):
    pytester.makepyfile("""
        import datetime, time
        import httpx
        STARTED_AT = time.time()
        ORIGINAL_FUNCTIONS = time.monotonic, httpx.AsyncClient._transport_for_url

        def test_clock_is_virtual(world):
            world.start()
            world_start, monotonic_start = world.now, time.monotonic()
            world.wait(3600)
            assert time.monotonic() - monotonic_start == world.now - world_start
            assert datetime.datetime.now() == datetime.datetime(2026, 9, 1, 1)
            assert time.time() == world.kernel.unix_ms / 1000

        def test_clock_is_restored():
            assert 0 < time.time() - STARTED_AT < 3000
            assert (time.monotonic, httpx.AsyncClient._transport_for_url) == ORIGINAL_FUNCTIONS
    """)
    run_pytest("--dshsim-host=remote", "--dshsim-host=format-v4").assert_outcomes(passed=3)


def test_user_feature_can_use_steps_from_conftest(run_pytest, pytester):
    pytester.makeconftest("""
        from pytest_bdd import then

        @then("the bot sent one message")
        def assert_one_message(world):
            assert len(world.user("Ann").messages) == 1
    """)
    pytester.makefile(
        ".feature",
        custom="Feature: F\nScenario: S\nGiven Ann has talked to the agent before\nThen the bot sent one message",
    )
    run_pytest("--dshsim", "custom.feature", "--dshsim-host=remote").assert_outcomes(passed=1)


def test_unused_plugin_has_no_side_effects(pytester):
    pytester.makefile(".feature", unrelated="Feature: F\nScenario: S\nThen an unrelated step")
    pytester.makepyfile("""
        import os, sys, warnings
        import pytest

        @pytest.fixture
        def world():
            return "user fixture"

        def test_user_fixture(world, pytestconfig):
            assert world == "user fixture"
            print("modules", *sorted(sys.modules))
            print(sorted(os.environ), warnings.filters, pytestconfig.getini("markers"), sorted(os.listdir()))

        def test_failure():
            assert 1 == 2
    """)

    def run_session(*plugin_options):
        """Run pytest with `plugin_options`, and return the imported modules and the remaining output."""
        # With autoloading, the pytest plugins of dshsim's dependencies would mask dshsim's own imports.
        options = ["--disable-plugin-autoload", "-p", "no:cacheprovider", "-q", "-rA", *plugin_options]
        command = [sys.executable, "-B", "-m", "pytest", *options]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8").stdout
        assert "1 failed, 1 passed" in output
        modules_line = re.search(r"(?m)^modules .*", output)[0]
        return set(modules_line.split()), re.sub(r" in [\d.]+s", "", output.replace(modules_line, ""))

    baseline_modules, baseline_output = run_session()
    modules, output = run_session("-p", "dshsim")
    assert output == baseline_output
    assert "dshsim.pytest_plugin" in modules
    added_modules = {
        name for name in modules - baseline_modules if name.partition(".")[0] not in sys.stdlib_module_names
    }
    # Only dshsim's top-level modules are cheap to import. Its subpackages and third-party libraries are not.
    assert added_modules <= {"dshsim", *(f"dshsim.{path.stem}" for path in Path(dshsim.__file__).parent.glob("*.py"))}
