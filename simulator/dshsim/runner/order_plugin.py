"""A pytest plugin that determines the order of the cases, and their distribution over xdist's workers."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any

import pytest
lazy from xdist.remote import Producer

from dshsim.runner.cost_model import CaseEstimate
from dshsim.runner.items import ESTIMATE_KEY, get_case_id, get_matrix_entry, get_scenario
from dshsim.settings import PYTEST_PREFIX
lazy from dshsim.runner.scheduler import LongestFirstScheduling

_SHUFFLE_INPUT_KEY = "dshsim_shuffle"
_ESTIMATES_INPUT_KEY = "dshsim_estimates"
_OTHER_TEST_SECONDS, _OTHER_MODULE_SECONDS = 0.05, 0.5
"""The estimates for a test that is not a dshsim case, and for the fixtures of its module."""


class OrderPlugin:
    def __init__(self, config: pytest.Config, *, is_isolated: bool) -> None:
        self._worker_input = getattr(config, "workerinput", {})
        # Each worker parses the options again, which would draw another random seed.
        self.shuffle_seed: int | None = self._worker_input.get(_SHUFFLE_INPUT_KEY, config.option.dshsim_shuffle)
        self.estimates: list[CaseEstimate] = []
        """The estimate of each selected test, after the collection."""
        self._is_isolated = is_isolated

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.shuffle_seed is not None:
            terminalreporter.line(f"dshsim shuffled the cases with --{PYTEST_PREFIX}shuffle={self.shuffle_seed}")

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.shuffle_seed is not None:
            # Unlike `random.shuffle`, a hash keeps the relative order of two cases when -k deselects others.
            _sort_subset(
                items,
                get_matrix_entry,
                lambda item: hashlib.sha256(ascii((self.shuffle_seed, get_case_id(item))).encode()).digest(),
            )
            return
        _sort_subset(items, get_scenario, _rank_by_first_occurrence(lambda item: self._get_estimate(item).process_key))
        # A Python test stays in its module or class, whose fixtures would otherwise be set up again.
        get_parent_rank = _rank_by_first_occurrence(lambda item: item.parent)
        get_process_rank = _rank_by_first_occurrence(lambda item: self._get_estimate(item).process_key)
        _sort_subset(
            items,
            lambda item: get_matrix_entry(item) and not get_scenario(item),
            lambda item: (get_parent_rank(item), get_process_rank(item)),
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.estimates[:] = map(self._get_estimate, session.items)
        if channel := self._worker_input.get(_ESTIMATES_INPUT_KEY):
            channel.send(list(map(tuple, self.estimates)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give the worker `node` the seed, and a channel for the estimates, because only the workers collect."""
        channel = node.gateway.newchannel()
        channel.setcallback(self._receive_estimates)
        node.workerinput |= {_SHUFFLE_INPUT_KEY: self.shuffle_seed, _ESTIMATES_INPUT_KEY: channel}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Producer) -> LongestFirstScheduling | None:
        """Replace xdist's default scheduler, unless an option selects or configures a scheduler."""
        if config.option.dist != "load" or config.option.maxschedchunk is not None:
            return None
        has_explicit_order = config.getoption("failedfirst", False) or config.getoption("newfirst", False)
        return LongestFirstScheduling(
            config, log, self.estimates, should_sort=self.shuffle_seed is None and not has_explicit_order
        )

    def _receive_estimates(self, rows: list[tuple[float, str, float]]) -> None:
        if not self.estimates:
            self.estimates[:] = [CaseEstimate(*row) for row in rows]

    def _get_estimate(self, item: pytest.Item) -> CaseEstimate:
        if estimate := item.stash.get(ESTIMATE_KEY, None):
            return estimate.apply_isolation(self._is_isolated)
        return CaseEstimate(_OTHER_TEST_SECONDS, item.nodeid.partition("::")[0], _OTHER_MODULE_SECONDS)


def _rank_by_first_occurrence(get_key: Callable[[pytest.Item], Hashable]) -> Callable[[pytest.Item], int]:
    """Return a sort key that groups items by `get_key`, in the order in which the groups first occur."""
    ranks_by_key: dict[Hashable, int] = {}
    return lambda item: ranks_by_key.setdefault(get_key(item), len(ranks_by_key))


def _sort_subset(
    items: list[pytest.Item], is_included: Callable[[pytest.Item], object], get_key: Callable[[pytest.Item], Any]
) -> None:
    """Sort the `items` that satisfy `is_included` by `get_key`. The other items keep their indices."""
    indices = [index for index, item in enumerate(items) if is_included(item)]
    for index, item in zip(indices, sorted((items[index] for index in indices), key=get_key), strict=True):
        items[index] = item
