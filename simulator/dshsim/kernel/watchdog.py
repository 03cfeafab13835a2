"""Detection of a stalled virtual clock. The only part of the kernel that uses real time."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator

_POLL_INTERVAL_SECONDS = 0.1

_active_watchdogs: set[Watchdog] = set()


class Watchdog:
    """Calls `on_stall` on another thread if `get_progress()` returns the same non-None value for `timeout_seconds`."""

    def __init__(
        self, timeout_seconds: float, get_progress: Callable[[], object], on_stall: Callable[[], None]
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self._get_progress = get_progress
        self._on_stall = on_stall
        self._last_progress: object = None
        self._stalled_tick_count = 0
        _active_watchdogs.add(self)
        _start_watchdog_thread()

    @contextlib.contextmanager
    def scale_timeout(self, factor: float) -> Iterator[None]:
        """Multiply the timeout by `factor` within the context, for slow real-time work such as a cold package load."""
        self.timeout_seconds *= factor
        try:
            yield
        finally:
            self.timeout_seconds /= factor

    def reset_timeout(self) -> None:
        """Restart the timeout, because dshsim itself, not the plugin, has been working."""
        self._stalled_tick_count = 0

    def close(self) -> None:
        _active_watchdogs.discard(self)

    def check_progress(self) -> None:
        # Count ticks instead of measuring elapsed time, so that a system suspend is not reported as a stall.
        progress = self._get_progress()
        self._stalled_tick_count = (
            self._stalled_tick_count + 1 if progress is not None and progress == self._last_progress else 0
        )
        self._last_progress = progress
        if self._stalled_tick_count * _POLL_INTERVAL_SECONDS >= self.timeout_seconds:
            self._stalled_tick_count = 0
            self._on_stall()


@functools.cache
def _start_watchdog_thread() -> None:
    """Start the thread that all test cases share. A thread per case would add 5% to the cost of a case."""

    def poll_watchdogs() -> None:
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            for watchdog in _active_watchdogs.copy():
                watchdog.check_progress()

    threading.Thread(target=poll_watchdogs, name="dshsim-watchdog", daemon=True).start()
