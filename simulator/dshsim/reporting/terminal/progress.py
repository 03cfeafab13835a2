"""Prints the progress and the time left of a command: on one updating line of a terminal, or on a few log lines."""

from collections import Counter
from collections.abc import Callable, Iterable
from time import monotonic  # Imported by name, so that it stays real time while a Python subject's clock is patched.
from typing import Self

from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.results.model import CaseResult

MAX_SMALL_RUN_CASE_COUNT = 30
_MAX_LISTED_FAILURE_COUNT = 5
_TERMINAL_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 60
_LOG_STEP_COUNT = 10


class ProgressMeter:
    def __init__(
        self, print_text: Callable[[str], None], interval_seconds: float = _LOG_INTERVAL_SECONDS, step_count: int = 0
    ) -> None:
        """Call `print_text` every `interval_seconds`, and after each of `step_count` equal parts of the work."""
        self._print_text, self._interval_seconds, self._step_count = print_text, interval_seconds, step_count
        self._started_at = self._printed_at = monotonic()
        self._printed_step_index = 0

    @classmethod
    def from_printer(cls, printer: TerminalPrinter, *, should_log_steps: bool = False) -> Self:
        """Return a meter for `printer`. A log gets a line per minute, and if `should_log_steps` is true, per 10%."""
        if printer.is_terminal:
            return cls(printer.show_status, _TERMINAL_INTERVAL_SECONDS)
        return cls(printer.print_line, step_count=_LOG_STEP_COUNT * should_log_steps)

    def update(self, fraction: float, count_text: str, details: Iterable[str] = ()) -> None:
        """Show that `fraction` of the work is done. `details` follow the time left, as a narrow terminal cuts them."""
        now, step_index = monotonic(), int(fraction * self._step_count)
        is_due = now - self._printed_at >= self._interval_seconds or step_index > self._printed_step_index
        if not is_due or fraction >= 1:
            return
        self._printed_at, self._printed_step_index = now, step_index
        elapsed_seconds = now - self._started_at
        parts = [f"{int(fraction * 100):3}%  {count_text}"]
        if fraction:
            parts.append(f"about {_format_seconds(elapsed_seconds * (1 - fraction) / fraction)} left")
        self._print_text(", ".join([*parts, *details, f"{_format_seconds(elapsed_seconds)} elapsed"]))


class ProgressReporter:
    """Prints the progress of a run, with each case if the run is small or verbose, or else with the first failures."""

    def __init__(self, printer: TerminalPrinter, case_count: int, estimated_seconds: float) -> None:
        """Report on `case_count` cases, whose estimates add up to `estimated_seconds`."""
        self._printer, self._case_count, self._estimated_seconds = printer, case_count, estimated_seconds
        self._should_list_cases = printer.is_verbose or case_count <= MAX_SMALL_RUN_CASE_COUNT
        self._meter = ProgressMeter.from_printer(printer, should_log_steps=not self._should_list_cases)
        self._finished_ids: set[str] = set()
        self._finished_seconds = 0.0
        self._failure_counts = Counter[str]()
        printer.show_status(f"  0%  0/{case_count} cases")

    def add_case(self, case: CaseResult, estimated_seconds: float) -> None:
        """Report the finished `case`, which has the estimate `estimated_seconds`."""
        # A case is reported twice if its teardown fails.
        self._finished_seconds += estimated_seconds * (case.id not in self._finished_ids)
        self._finished_ids.add(case.id)
        if case.has_failed:
            self._failure_counts[case.verdict] += 1
        if self._should_list_cases or (case.has_failed and self._failure_counts.total() <= _MAX_LISTED_FAILURE_COUNT):
            self._print_case(case)
        if len(self._finished_ids) < self._case_count:
            self._meter.update(
                self._finished_seconds / self._estimated_seconds,
                f"{len(self._finished_ids)}/{self._case_count} cases",
                (f"{count} {verdict}" for verdict, count in self._failure_counts.items()),
            )

    def _print_case(self, case: CaseResult) -> None:
        width, verdict_text = len(str(self._case_count)), self._printer.format_verdict(case.verdict, 14)
        self._printer.print_line(f"{len(self._finished_ids):{width}}/{self._case_count}  {verdict_text}  {case.id}")
        for measurement in case.measured:
            self._printer.print_line(f"{'':{2 * width + 21}}{measurement}")


def _format_seconds(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
