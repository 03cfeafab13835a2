"""A kernel that runs in real time, and continues after errors that would end a case."""

import selectors
import time
from typing import Any

from dshsim.errors import DshsimError
from dshsim.kernel.kernel import Kernel, NetworkedLoop


class _WallClockLoop(NetworkedLoop):
    """A loop that blocks on real sockets instead of skipping idle time. Time is in whole milliseconds from zero."""

    _selector: selectors.BaseSelector
    _process_events: Any

    def __init__(self) -> None:
        self._started_at = time.monotonic()
        super().__init__()

    def _create_selector(self) -> selectors.BaseSelector:
        return selectors.DefaultSelector()

    def _wait(self, timeout_ms: float) -> None:
        if timeout_ms == 0 or self._run_idle_callback():
            timeout_ms = 0
        else:
            remaining_ms = 0 if self._stop_condition() else max(self._limit_ms - self.now_ms, 0)
            timeout_ms = min(timeout_ms, remaining_ms)
            if not remaining_ms:
                self.stop()
        ready_events = self._selector.select(timeout_ms / 1000)
        self.advance_clock(int((time.monotonic() - self._started_at) * 1000))
        self._process_events(ready_events)


class WallClockKernel(Kernel):
    _loop_class = _WallClockLoop

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[DshsimError] = []

    @property
    def unix_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def halt(self, error: DshsimError) -> None:
        """Record `error` without halting, because there is no case to end and other clients may be connected."""
        self.errors.append(error)
