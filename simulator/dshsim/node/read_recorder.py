"""Records the read-only host calls whose results `shim/read-cache.cjs` may reuse, and traces their repeats."""

import itertools
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from dshsim.cordis import Json
from dshsim.kernel import Kernel
from dshsim.kernel.trace import TraceEntry, create_entry


class ReadRecorder:
    """The trace entries of the pure reads of the latest revision.

    A read is pure if it leaves `VirtualLoop.impurity_count` unchanged. Its outcome then has the field `recording`. Node
    answers equal calls itself and reports them later, so that the trace gets the same entries.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.loop = kernel.loop
        self.trace = kernel.trace
        self._entries_by_id: dict[int, list[TraceEntry]] = {}
        self._revision = -1
        self._last_id = 0

    def run_read(self, read: Callable[[], Json]) -> Json:
        """Return the encoded outcome of the synchronous call `read`, and record the call if it is pure."""
        loop, get_entries = self.loop, self.trace.start_capture()
        initial_counts = loop.impurity_count, loop.ready_count
        outcome = read()
        if (loop.impurity_count, loop.ready_count) == initial_counts:
            outcome["recording"] = self.store_recording(get_entries())
        return outcome

    def store_recording(self, *entry_lists: list[TraceEntry]) -> Json:
        """Store `entry_lists`, the trace entries of a call and of its task, and return their description for Node."""
        if self._revision != self.loop.revision:
            self._revision = self.loop.revision
            self._entries_by_id.clear()
        entries_by_id = dict(enumerate(entry_lists, self._last_id + 1))
        self._last_id += len(entry_lists)
        self._entries_by_id |= entries_by_id
        return {"revision": self._revision, "ids": [*entries_by_id]}

    def has_recording(self, recording_id: int, revision: int) -> bool:
        return revision == self._revision and recording_id in self._entries_by_id

    def trace_repeats(self, repeats: list[Any]) -> None:
        """Trace `repeats`, a flat list in which each repeat is a recording's ID, a timestamp and a substitution."""
        self.trace.extend(self._iter_repeated_entries(repeats))

    def _iter_repeated_entries(self, repeats: list[Any]) -> Iterator[TraceEntry]:
        for recording_id, timestamp_ms, substitution in itertools.batched(repeats, 3, strict=True):
            for _, category, text, data, is_routine in self._entries_by_id[recording_id]:
                entry_data = _substitute_value(data, *substitution) if substitution else data
                yield create_entry((timestamp_ms, category, text, entry_data, is_routine))


class AsyncRead:
    """A call of a read-only coroutine method.

    The loop increments the revision before the task's step, and before its done callback. A read reverts both.
    """

    def __init__(
        self, recorder: ReadRecorder, prepare_call: Callable[[], Callable[[], Awaitable[object]]], repeat: Any
    ) -> None:
        """Call `prepare_call`, which returns the function for the task. `repeat` names Node's cached result, if any."""
        self._recorder, self._loop, self._repeat = recorder, recorder.loop, repeat
        impurity_count, get_entries = self._loop.impurity_count, recorder.trace.start_capture()
        self._call = prepare_call()
        self._entry_lists = [get_entries()]
        self._is_pure = self._loop.impurity_count == impurity_count
        self._call_revision = self._loop.revision
        self._is_reverted = self._is_cached = False

    async def run(self) -> object:
        loop, recorder = self._loop, self._recorder
        revision, volatile_read_count = loop.revision, loop.volatile_read_count
        get_entries = recorder.trace.start_capture()
        if self._is_pure and self._repeat and recorder.has_recording(self._repeat[0], revision - 1):
            self._is_cached, return_value = True, None
            recorder.trace_repeats(self._repeat)
        else:
            return_value = await self._call()
        if loop.revision == revision:
            loop.revision, self._is_reverted = revision - 1, True
            self._entry_lists.append(get_entries())
            self._is_pure &= loop.volatile_read_count == volatile_read_count
        return return_value

    def finish(self, encode_outcome: Callable[[], Json]) -> Json:
        """Return the outcome for Node. Must be called by the task's done callback."""
        loop = self._loop
        loop.revision -= self._is_reverted
        if self._is_cached:
            return {"isCached": True}
        impurity_count, outcome = loop.impurity_count, encode_outcome()
        # A change since the call, such as the abort of its signal, may have affected only this result.
        is_unchanged = loop.revision == self._call_revision and loop.impurity_count == impurity_count
        if self._is_reverted and self._is_pure and is_unchanged:
            outcome["recording"] = self._recorder.store_recording(*self._entry_lists)
        return outcome


def _substitute_value(data: object, old_value: str, new_value: str) -> object:
    """Return the trace data `data`, with `old_value` replaced by `new_value` if `data` is a tuple that contains it."""
    return tuple(new_value if item == old_value else item for item in data) if type(data) is tuple else data
