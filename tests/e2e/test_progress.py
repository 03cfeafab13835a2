"""Tests of the progress output of the long-running commands."""

import itertools
import re
import subprocess
import sys

import pytest

from dshsim import cli
from dshsim.reporting.terminal import progress

TIME_LEFT_PATTERN = r"\d+%  {}, about \d+:\d\d left"


@pytest.fixture
def run_with_fast_clock(monkeypatch, capsys):
    """Return a function that runs a command in this process, with a minute between any two updates of its meter."""
    monkeypatch.setattr(progress, "monotonic", itertools.count(step=60).__next__)

    def run(*arguments):
        cli.main(list(map(str, arguments)))
        return "".join(capsys.readouterr())

    return run


@pytest.mark.node
def test_doctor_shows_the_time_left_and_neutralizes_workflow_commands(run_with_fast_clock, write_plugin):
    plugin = write_plugin("export function apply() { throw new Error('first\\n::error::second'); }")
    output = run_with_fast_clock("doctor", plugin, "--host=remote", "--host=dsh-0.4.0")
    assert re.search(TIME_LEFT_PATTERN.format("1/2 checks"), output), output
    assert re.findall(r"(?m)^ *(: ?:error::second)", output) == [": :error::second"], output


@pytest.mark.node
def test_init_shows_the_time_left(run_with_fast_clock, write_plugin):
    output = run_with_fast_clock("init", write_plugin("export function apply() {}"))
    assert re.search(TIME_LEFT_PATTERN.format(r"\d+ probes"), output), output


@pytest.mark.slow
def test_run_ends_without_a_traceback_if_its_pipe_is_closed(tmp_path):
    command = sys.executable, "-m", "dshsim", "run", "-k", "plain-reply", "--host=remote", "--jobs=1"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"\n" in iter(process.stdout.readline, b""), "the heading has no end"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 3)


@pytest.mark.slow
def test_explore_prints_a_few_lines_with_the_time_left(dshsim):
    run = dshsim("explore", "--seconds=3", "--jobs=1", "--host=remote", "--channel=telegram")
    assert 1 <= len(re.findall(TIME_LEFT_PATTERN.format(r"\d+ cases"), run.output)) <= 9, run.output


@pytest.mark.slow
@pytest.mark.parametrize("worker_count", [0, 1])
def test_pytest_shows_the_time_left(pytester, worker_count):
    pytester.makeconftest(
        "import itertools\n"
        "from dshsim.reporting.terminal import progress\n"
        "progress.monotonic = itertools.count(step=60).__next__"
    )
    pytester.makepyfile("def test_a(): pass\ndef test_b(): pass")
    run = pytester.runpytest_subprocess("--dshsim", ".", "-q", f"-n{worker_count}")
    run.stdout.fnmatch_lines(["dshsim: 50%  1/2 tests, about 1:00 left, 1:00 elapsed", "2 passed *"])
