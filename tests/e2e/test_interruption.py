"""Tests that SIGTERM and SIGHUP act like Ctrl-C: finished cases are saved, and no process or file leaks."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from dshsim.cli import main
from dshsim.explore.coordinator import run_search
from dshsim.results.checksums import has_valid_checksum
from dshsim.results.model import Results
from tests.support.polling import wait_until

FEATURE_TEXT = """
Feature: Own
  Scenario: First
    Then the agent has run 0 turns

  Scenario: Second
    Then the step blocks
"""
CONFTEST_SOURCE = """
import os, pathlib, threading
from pytest_bdd import then

@then("the step blocks")
def block(request):
    request.addfinalizer(lambda: 1 / 0)
    pathlib.Path(f"blocked-{os.getpid()}").touch()
    threading.Event().wait()
"""
FEATURE_OPTIONS = "--features=own.feature", "--channel=telegram", "--watchdog=600"


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def interrupt_command(tmp_path):
    """Return a function that starts the command and signals it when `is_ready(output)` becomes true.

    The function asserts that no process or temporary file leaks, and returns the exit code and the output.
    """
    (tmp_path / "own.feature").write_text(FEATURE_TEXT)
    (tmp_path / "conftest.py").write_text(CONFTEST_SOURCE)
    (tmp_path / "tmp").mkdir()
    log_path = tmp_path / "log"

    def run_and_signal(arguments, is_ready, send_signal, signal_number):
        with log_path.open("w") as log_file:
            process = subprocess.Popen(
                [sys.executable, "-m", "dshsim", *arguments],
                cwd=tmp_path,
                env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
                start_new_session=True,
                # Under `nohup` the test process ignores SIGHUP, and the command would inherit that disposition.
                preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
                stdout=log_file,
                stderr=subprocess.STDOUT,
            )
        try:
            wait_until(lambda: process.poll() is not None or is_ready(log_path.read_text()))
            assert process.poll() is None, log_path.read_text()
            children = psutil.Process(process.pid).children(recursive=True)
            send_signal(process.pid, signal_number)
            process.wait(timeout=60)
        finally:
            process.kill()
        wait_until(lambda: not any(map(is_running, children)), timeout_seconds=10)
        assert "Traceback" not in log_path.read_text()
        assert list((tmp_path / "tmp").iterdir()) == []
        return process.returncode, log_path.read_text()

    return run_and_signal


@pytest.mark.parametrize(
    ("send_signal", "signal_number", "jobs"),
    [(os.kill, signal.SIGHUP, 1), (os.kill, signal.SIGTERM, 2), (os.killpg, signal.SIGTERM, 2)],
)
def test_terminated_run_saves_its_finished_cases(interrupt_command, tmp_path, send_signal, signal_number, jobs):
    def is_ready(output):
        return "passed" in output and any(tmp_path.glob("blocked-*"))

    exit_code, output = interrupt_command(
        ["run", *FEATURE_OPTIONS, "--host=remote", f"--jobs={jobs}"], is_ready, send_signal, signal_number
    )
    results = Results.read(tmp_path / "reports")
    assert (exit_code, results.verdict_counts, results.complete) == (128 + signal_number, {"passed": 1}, False), output
    assert results.gate.exit_status == 3
    assert "<error" in (tmp_path / "reports/junit.xml").read_text()


def test_terminated_comparison_saves_the_finished_cases_of_both_sides(interrupt_command, tmp_path):
    arguments = ["compare", *FEATURE_OPTIONS, "--host=remote", "--host=events"]
    exit_code, _ = interrupt_command(
        arguments, lambda _: len(list(tmp_path.glob("blocked-*"))) == 2, os.kill, signal.SIGTERM
    )
    assert exit_code == 143
    for side in "old", "new":
        results = Results.read(tmp_path / "reports" / side)
        assert (results.verdict_counts, results.complete) == ({"passed": 1}, False)
        assert has_valid_checksum((tmp_path / "reports" / side / "run.txt").read_bytes())


def test_terminated_search_without_findings_is_reported_as_incomplete(interrupt_command, tmp_path):
    arguments = ["explore", "--host=remote", "--channel=telegram", "--jobs=1", "--seconds=600"]

    exit_code, output = interrupt_command(
        arguments, lambda _: any(tmp_path.glob("tmp/tmp*")), os.killpg, signal.SIGTERM
    )
    assert exit_code == 143
    assert output.endswith("The search was interrupted, so it is incomplete.\nNo findings in the reference subjects.\n")


def test_terminated_search_confirms_and_saves_its_findings(tmp_path, monkeypatch, capsys):
    def search_and_terminate(*arguments, on_progress, **options):
        def report_and_terminate(progress):
            if progress.causes:
                signal.raise_signal(signal.SIGTERM)
            on_progress(progress)

        return run_search(*arguments, on_progress=report_and_terminate, **options)

    monkeypatch.setattr("dshsim.explore.exploration.run_search", search_and_terminate)
    matrix_options = "--host=remote", "--channel=telegram"
    assert (
        main(
            ["explore", "--defect=reply-sent-twice", *matrix_options, "--jobs=1", "--seconds=600", f"--out={tmp_path}"]
        )
        == 1
    )
    assert "The search was interrupted" in capsys.readouterr().out
    assert list(tmp_path.glob("findings/*.feature"))
