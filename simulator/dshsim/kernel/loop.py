"""A virtual-time asyncio event loop: when no callback is ready, the clock advances to the next timer."""

import asyncio
import heapq
import math
import selectors
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol

_MAX_UNCOMPACTED_TIMERS = 100

_is_outside_host = ContextVar[bool]("is_outside_host")


class PeerLoop(Protocol):
    """A second event loop that shares the virtual clock with `VirtualLoop`. The two never run concurrently."""

    @property
    def is_interrupted(self) -> bool:
        """Whether a call into the peer may have left it with pending work."""

    def has_work_by(self, limit_ms: int) -> bool: ...

    def run(self, limit_ms: int | None) -> None:
        """Run the peer until it has output or has no work due by `limit_ms`. The peer may advance the clock.

        If `limit_ms` is None, run only the peer's microtasks.
        """

    def queue_io(self, operation_count: int | None, on_done: Callable[[], object]) -> None:
        """Queue `operation_count` simulated I/O operations, then call `on_done`. See `VirtualLoop.queue_io`."""


class VirtualLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock counts whole milliseconds from 0 and advances only while it and its peer are idle."""

    _ready: deque[asyncio.Handle]
    _scheduled: list[Any]
    _stopping: bool
    _timer_cancelled_count: int

    def __init__(self) -> None:
        self.revision = 0
        """A counter that increments whenever the host may have changed: with each run, and with each callback that does
        not descend from `run_outside_host`. The peer reuses the result of a read-only call while it is unchanged."""
        self.volatile_read_count = 0
        """The number of reads of values that change without a new revision, such as the clock."""
        self.is_stop_condition_stable = False
        """Whether the latest evaluation of the stop condition was pure, so that only a callback can change it."""
        self._now_ms = 0
        self.peer: PeerLoop | None = None
        self.on_time_advanced: Callable[[int], None] | None = None
        self.isolate_run: Callable[[Callable[[], object]], AbstractContextManager[Callable[[], object]]] = nullcontext
        """A context manager around each run. It receives the stop condition and yields the condition to use."""
        self._stop_condition: Callable[[], object] = bool
        self._limit_ms = 0
        self._idle_callbacks: deque[Callable[[], object]] = deque()
        super().__init__(self._create_selector())

    @property
    def now_ms(self) -> int:
        self.volatile_read_count += 1
        return self._now_ms

    def get_timestamp_ms(self) -> int:
        """Return `now_ms` without counting a volatile read, for a timestamp that affects no result."""
        return self._now_ms

    @property
    def impurity_count(self) -> int:
        """A counter that is unchanged across a computation only if repeating it would give the same result."""
        return self.revision + self.volatile_read_count

    @property
    def ready_count(self) -> int:
        """The number of callbacks that are ready to run."""
        return len(self._ready)

    def count_volatile_read(self) -> None:
        self.volatile_read_count += 1

    def run_outside_host[*Args](self, callback: Callable[[*Args], object], *args: *Args) -> None:
        """Call `callback`, such that the callbacks and tasks that descend from it do not increment `revision`.

        They must not call the host. That holds for a channel, which cannot import it. They may complete a future that
        the host awaits, because a task always runs in its own context.
        """
        with _is_outside_host.set(True):
            callback(*args)

    def time(self) -> float:
        return self.now_ms / 1000

    def call_at[*Args](
        self, when: float, callback: Callable[[*Args], object], *args: *Args, context: Any = None
    ) -> asyncio.TimerHandle:
        # Round up to a whole millisecond. The small margin absorbs floating-point error, as in 0.1 + 0.2.
        return super().call_at(math.ceil(when * 1000 - 1e-4) / 1000, callback, *args, context=context)

    def run_in_executor[*Args, T](self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> asyncio.Future[T]:
        """Run `func` as a task on this thread, to avoid a race with the clock. Other tasks may run first."""

        async def call_function() -> T:
            return func(*args)

        return self.create_task(call_function())

    def queue_io(self, operation_count: int | None) -> asyncio.Future[None]:
        """Simulate `operation_count` sequential file operations, each queued behind the peer's, in zero virtual time.

        With 0, the future completes after all microtasks and before any I/O. With None, it completes like a network
        event, after all pending file I/O. With no peer, it completes when no callback is ready.
        """
        future = self.create_future()

        def complete_future() -> None:
            if not future.cancelled():
                future.set_result(None)

        self.peer.queue_io(operation_count, complete_future) if self.peer else self._idle_callbacks.append(
            complete_future
        )
        return future

    def advance_clock(self, now_ms: int) -> None:
        if now_ms > self._now_ms:
            self._now_ms = now_ms
            if self.on_time_advanced:
                self.on_time_advanced(now_ms)

    def run_until_condition(self, condition: Callable[[], object], limit_ms: int) -> None:
        """Run until `condition()` is true and the loop is idle, or until the clock reaches `limit_ms`."""
        self._limit_ms = limit_ms
        self.revision += 1
        with self.isolate_run(condition) as self._stop_condition:
            self.run_forever()

    def _create_selector(self) -> selectors.BaseSelector:
        return selectors.SelectSelector()

    def _run_idle_callback(self) -> bool:
        """Run the oldest idle callback, and return whether one was queued."""
        if not self._idle_callbacks:
            return False
        self._idle_callbacks.popleft()()
        return True

    def _run_once(self) -> None:
        """Run one iteration in the order of `BaseEventLoop._run_once`, with `_wait` instead of a selector."""
        if self._timer_cancelled_count:
            self._remove_cancelled_timers()
        ready_handles, timers = self._ready, self._scheduled
        if ready_handles or self._stopping:
            self._wait(0)
        else:
            self._wait(max(round(timers[0]._when * 1000) - self._now_ms, 0) if timers else math.inf)
        now = self._now_ms / 1000
        while timers and timers[0]._when <= now:
            timer = heapq.heappop(timers)
            timer._scheduled = False
            ready_handles.append(timer)
        for _ in range(len(ready_handles)):
            handle = ready_handles.popleft()
            if not handle._cancelled:
                self.revision += _is_outside_host not in handle.get_context()
                handle._run()

    def _remove_cancelled_timers(self) -> None:
        timers = self._scheduled
        if len(timers) > _MAX_UNCOMPACTED_TIMERS and self._timer_cancelled_count * 2 > len(timers):
            timers[:] = [timer for timer in timers if not timer._cancelled]
            heapq.heapify(timers)
            self._timer_cancelled_count = 0
        while timers and timers[0]._cancelled:
            heapq.heappop(timers)
            self._timer_cancelled_count -= 1

    def _wait(self, timeout_ms: float) -> None:
        """Run the peer or advance the clock. `timeout_ms` is the time until the next callback, and may be infinite."""
        peer = self.peer
        if timeout_ms == 0:
            # An `await` between two calls into the peer lets its promise callbacks run, as it would in JavaScript.
            if peer and peer.is_interrupted:
                peer.run(None)
            return
        if self._run_idle_callback():
            return
        due_ms, impurity_count = self._now_ms + timeout_ms, self.impurity_count
        limit_ms = self._now_ms if self._stop_condition() else self._limit_ms
        self.is_stop_condition_stable = self.impurity_count == impurity_count
        next_ms = int(min(due_ms, limit_ms))
        if peer and peer.has_work_by(next_ms):
            peer.run(next_ms)
            return
        self.advance_clock(next_ms)
        if due_ms > limit_ms:
            self.stop()
