"""A pytest plugin that prints the time left. pytest's own percentage counts tests, although the longest run first."""

from collections.abc import Sequence

import pytest

from dshsim.reporting.terminal.progress import ProgressMeter
from dshsim.runner.cost_model import CaseEstimate


class TimeLeftPlugin:
    def __init__(self, config: pytest.Config, estimates: Sequence[CaseEstimate]) -> None:
        """Measure the session of `config` by `estimates`, which has one entry per test after the collection."""
        self._config, self._estimates = config, estimates
        self._meter = ProgressMeter(self._print_line)
        self._seconds_by_node_id: dict[str, float] = {}
        self._total_seconds = self._finished_seconds = 0.0
        self._finished_count = 0

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._index_estimates([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._index_estimates(ids)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if seconds := self._seconds_by_node_id.get(nodeid):
            self._finished_count += 1
            self._finished_seconds += seconds
            count_text = f"{self._finished_count}/{len(self._estimates)} tests"
            self._meter.update(self._finished_seconds / self._total_seconds, count_text)

    def _index_estimates(self, node_ids: Sequence[str]) -> None:
        seconds = [estimate.seconds for estimate in self._estimates]
        # The lengths differ if two workers collect different tests, which xdist reports.
        self._seconds_by_node_id, self._total_seconds = dict(zip(node_ids, seconds, strict=False)), sum(seconds)

    def _print_line(self, text: str) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            assert isinstance(reporter, pytest.TerminalReporter)
            # Unlike `write_line`, this ends a line of dots in the quiet mode too.
            reporter.line(f"\ndshsim: {text.lstrip()}")
