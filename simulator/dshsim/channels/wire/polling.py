"""Detection of a bot that polls in a busy loop."""

from collections import deque

from dshsim.errors import SubjectFault
from dshsim.kernel import Kernel

_MAX_REPEAT_COUNT = 100
_WINDOW_SECONDS = 1


class BusyPollDetector:
    """A detector for busy polling. The watchdog may not detect it, because Node's immediates advance the clock."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._deliveries: deque[tuple[int, float]] = deque(maxlen=_MAX_REPEAT_COUNT + 1)

    def record_delivery(self, event_id: int) -> None:
        """Fail the case if polls keep returning `event_id` as their last event, with no pause."""
        self._deliveries.append((event_id, self._kernel.now))
        first_id, first_timestamp = self._deliveries[0]
        is_repeated = len(self._deliveries) > _MAX_REPEAT_COUNT and first_id == event_id
        if is_repeated and self._kernel.now - first_timestamp < _WINDOW_SECONDS:
            self._kernel.halt(
                SubjectFault(
                    "expected the bot to confirm each event in its next poll"
                    f"\nbut it fetched the same event over {_MAX_REPEAT_COUNT} times within a second"
                )
            )
