"""An xdist scheduler that starts the longest cases first, and keeps cases that can share a process on one worker."""

from collections import defaultdict, deque
from collections.abc import Sequence

import pytest
from xdist.remote import Producer
from xdist.scheduler import LoadScheduling
from xdist.workermanage import WorkerController

from dshsim.runner.cost_model import CaseEstimate

_MIN_QUEUE_LENGTH = 2
"""An xdist worker starts a test only after it has received the next one."""
_QUEUE_SECONDS = 0.25
"""The estimated work that is sent in advance, so that a worker does not wait for the controller after a short case."""


class LongestFirstScheduling(LoadScheduling):
    def __init__(
        self, config: pytest.Config, log: Producer, estimates: Sequence[CaseEstimate], *, should_sort: bool
    ) -> None:
        """Schedule the collection by `estimates`, which has one entry per test once the workers have collected.

        If `should_sort` is false, the order of the collection is used.
        """
        super().__init__(config, log)
        self._estimates, self._should_sort = estimates, should_sort
        self._indices_by_process_key: dict[str, deque[int]] = defaultdict(deque)
        """The tests that no worker has received, longest first. No deque is empty."""
        self._process_keys_by_node: dict[WorkerController, str] = {}

    @property
    def tests_finished(self) -> bool:
        return not self._indices_by_process_key and super().tests_finished

    @property
    def has_pending(self) -> bool:
        return bool(self._indices_by_process_key) or super().has_pending

    def schedule(self) -> None:
        if self.node2collection and not self.collection and self._check_nodes_have_same_collection():
            self.collection = next(iter(self.node2collection.values()))
            self.pending[:] = range(len(self.collection))
            self._enqueue_pending_tests()
            # Give each worker one of the longest tests before any worker receives a second test.
            for node in self.nodes:
                if self._indices_by_process_key:
                    self._send_test(node, is_longest=True)
        for node in self.nodes:
            self.check_schedule(node)

    def check_schedule(self, node: WorkerController, duration: float = 0) -> None:
        self._enqueue_pending_tests()
        queue = self.node2pending[node]
        while self._indices_by_process_key and not node.shutting_down:
            is_full = sum(self._estimates[index].seconds for index in queue) >= _QUEUE_SECONDS
            if is_full and len(queue) >= _MIN_QUEUE_LENGTH:
                return
            # A test that waits behind a long one cannot move to an idle worker, so it is the shortest.
            self._send_test(node, is_longest=not (is_full and self._is_long(queue[-1])))
        node.shutdown()

    def _is_long(self, index: int) -> bool:
        """Return whether the test `index` takes much longer than the shortest one that can share its process."""
        seconds, process_key, _ = self._estimates[index]
        indices = self._indices_by_process_key.get(process_key)
        return self._should_sort and bool(indices and seconds > 2 * self._estimates[indices[-1]].seconds)

    def _enqueue_pending_tests(self) -> None:
        """Move the tests in `pending`, where xdist also returns those of a crashed worker, to the sorted deques."""
        if self._should_sort:
            self.pending.sort(key=lambda index: -self._estimates[index].seconds)
        for index in reversed(self.pending):
            process_key = self._estimates[index].process_key if self._should_sort else ""
            self._indices_by_process_key[process_key].appendleft(index)
        self.pending.clear()

    def _send_test(self, node: WorkerController, *, is_longest: bool) -> None:
        current_key = self._process_keys_by_node.get(node, "")
        used_keys = set(self._process_keys_by_node.values())

        def compute_priority(process_key: str) -> float:
            estimate = self._estimates[self._indices_by_process_key[process_key][0]]
            # A start is avoidable if another worker already has the process, so it counts twice.
            start_count = 0 if process_key == current_key else 2 if process_key in used_keys else 1
            return estimate.seconds - start_count * estimate.process_start_seconds

        process_key = max(self._indices_by_process_key, key=compute_priority) if is_longest else current_key
        indices = self._indices_by_process_key[process_key]
        index = indices.popleft() if is_longest else indices.pop()
        if not indices:
            del self._indices_by_process_key[process_key]
        self._process_keys_by_node[node] = process_key
        self.node2pending[node].append(index)
        node.send_runtest_some([index])
