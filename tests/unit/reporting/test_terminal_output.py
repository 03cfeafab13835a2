"""Tests of the progress and the summary that a run prints."""

import io
import itertools
from pathlib import Path

import pytest

from dshsim.reporting.terminal import progress
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.results.model import FailureEvidence
from tests.support.gate import build_case, build_results


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def report_cases(monkeypatch):
    """Return a function that reports cases with the given estimates, and returns the output."""

    def report(estimates, verdict="passed", *, stream=None, seconds_per_estimate=1, is_verbose=False):
        stream, clock = stream or io.StringIO(), 0
        monkeypatch.setattr(progress, "monotonic", lambda: clock)
        printer = TerminalPrinter(stream, is_verbose=is_verbose)
        reporter = progress.ProgressReporter(printer, len(estimates), sum(estimates))
        for index, estimate in enumerate(estimates):
            clock += estimate * seconds_per_estimate
            reporter.add_case(build_case(f"f/{index}", verdict), estimate)
        printer.show_status("")
        return stream.getvalue()

    return report


def test_small_or_verbose_run_prints_each_case(report_cases):
    assert report_cases([1, 1]).splitlines()[1] == "2/2  passed          f/1[remote-telegram]"
    assert len(report_cases([1] * 100, seconds_per_estimate=0.1, is_verbose=True).splitlines()) == 100


@pytest.mark.parametrize(("verdict", "expected_count"), [("passed", 9), ("not-applicable", 9), ("failed", 14)])
def test_log_has_a_few_lines_for_thousands_of_cases(report_cases, verdict, expected_count):
    assert len(report_cases([1] * 3000, verdict, seconds_per_estimate=0.01).splitlines()) == expected_count


def test_log_has_a_line_each_minute(report_cases):
    assert len(report_cases([1] * 100, seconds_per_estimate=30).splitlines()) == 49


def test_time_left_is_weighted_by_the_estimates(report_cases):
    first_line = report_cases([50, *[1] * 150], seconds_per_estimate=2).splitlines()[0]
    assert first_line == " 25%  1/151 cases, about 5:00 left, 1:40 elapsed"


def test_terminal_updates_one_line_and_erases_it(report_cases, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    output = report_cases([1] * 100, "could-not-run", stream=FakeTerminal())
    *failure_lines, last_line = output.split("\n")
    assert len(failure_lines) == 5
    assert " 50%  50/100 cases, about 0:50 left, 50 could-not-run, 0:50\r" in last_line
    assert last_line.endswith(f"\r{' ' * 59}\r")


def test_small_run_of_long_cases_shows_the_time_left(report_cases):
    assert " 25%  1/4 cases, about 1:30 left" in report_cases([30] * 4, stream=FakeTerminal())
    assert report_cases([30] * 4).splitlines()[2] == " 50%  2/4 cases, about 1:00 left, 1:00 elapsed"


def test_status_line_is_restored_below_a_printed_line_and_fits_a_resized_terminal(monkeypatch):
    stream = FakeTerminal()
    monkeypatch.setenv("COLUMNS", "80")
    with TerminalPrinter(stream) as printer:
        printer.show_status("status")
        monkeypatch.setenv("COLUMNS", "4")
        printer.print_line("line")
    assert stream.getvalue() == "\rstatus\r   \rline\n\rsta\r   \r"


def print_summary(cases, is_verbose=False):
    stream = io.StringIO()
    TerminalPrinter(stream, is_verbose=is_verbose).print_summary(build_results(*cases), Path("reports"), "", 1)
    return stream.getvalue()


def test_summary_of_hundreds_of_failures_is_limited_and_names_their_causes():
    evidence = FailureEvidence(timeline=["a timeline row"] * 30)
    cases = [
        build_case(
            f"f/{cause}-{index}", verdict, symptom="s", message=f"{verdict} by cause {cause}.", evidence=evidence
        )
        for verdict, cause, index in itertools.product(("not-applicable", "failed"), range(70), range(20))
    ]
    output = print_summary(cases)
    assert len(output.splitlines()) < 700
    assert output.count("a timeline row") == 10 * 30
    assert "failed: f/59-0[remote-telegram]\n   and: 19 more\n    failed by cause 59.\n" in output
    for expected_text in "200 more cases have other", "1200 of the cases: other reasons", "`dshsim report reports`":
        assert expected_text in output
    verbose_output = print_summary(cases, is_verbose=True)
    assert all(case.id in verbose_output for case in cases if case.verdict == "failed")
    assert verbose_output.count("a timeline row") == 70 * 30
