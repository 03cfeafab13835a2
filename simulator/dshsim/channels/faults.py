"""Fault injection for one channel, with counts of the message losses and duplicates that checks must tolerate."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from dshsim.errors import UnfiredFaultError
from dshsim.kernel import Kernel

SendFaultKind = Literal["refused", "rate-limited", "delayed", "applied but unanswered", "acknowledged and dropped"]

RETRY_AFTER_SECONDS = 3
DELAY_SECONDS = 4
"""The duration of the fault `delayed`. Shorter than every official client's timeout, so it never justifies a retry."""


class InjectedSendError(Exception):
    """An injected send failure. Each fake maps it to its service's transient error or rate limit response."""

    def __init__(self, retry_after: int | None) -> None:
        self.retry_after = retry_after


@dataclass
class Fault:
    description: str
    has_fired: bool = False


@dataclass
class _ScheduledFault:
    fault: Fault
    fault_kind: SendFaultKind
    is_due: Callable[[], bool]


class ChannelFaults:
    """The scheduled and fired faults of one channel."""

    def __init__(self, kernel: Kernel, channel_name: str) -> None:
        self.registered_faults: list[Fault] = []
        self.tolerated_duplicate_count = 0
        self.disconnect_count = 0
        """The number of times that the bot's connections were reset or blackholed."""
        self.outages: list[tuple[float, float]] = []
        """The start and end times of the intervals in which no delivery could succeed."""
        self.rejection_timestamps: list[float] = []
        """The times at which the fault `refused` fired."""
        self.delivery_count = 0
        """The number of calls so far that attempted to post or edit text in a chat."""
        self.is_dropping = False
        self.rate_limit_seconds: float = RETRY_AFTER_SECONDS
        self._rejected_until = -math.inf
        self._kernel = kernel
        self._channel_name = channel_name
        self._scheduled_faults: list[_ScheduledFault] = []
        self._rate_limited_until: dict[str, float] = {}
        self._pending_duplicates: list[Fault] = []

    def schedule_send_fault(
        self, fault_kind: SendFaultKind, target_description: str, is_due: Callable[[], bool]
    ) -> None:
        """Schedule a fault of `fault_kind` that fires once, at the first delivery for which `is_due()` is true."""
        self._scheduled_faults.append(
            _ScheduledFault(self._register_fault(f"{target_description} is {fault_kind}"), fault_kind, is_due)
        )

    def reject_sends(self, seconds: float) -> None:
        """Reject every delivery for the next `seconds`, and record the interval as an outage."""
        self._rejected_until = self._kernel.now + seconds
        self.outages.append((self._kernel.now, self._rejected_until))
        self.schedule_send_fault(
            "refused", f"every send for {seconds:g} s", lambda: self._kernel.now < self._rejected_until
        )

    def require_fired(self) -> None:
        """Raise `UnfiredFaultError` if a registered fault has not fired."""
        if unfired_descriptions := [fault.description for fault in self.registered_faults if not fault.has_fired]:
            raise UnfiredFaultError(unfired_descriptions[0])

    def cancel_pending_faults(self) -> None:
        """Discard the faults that have not fired."""
        self._scheduled_faults, self._pending_duplicates = [], []
        self.registered_faults = [fault for fault in self.registered_faults if fault.has_fired]

    def duplicate_next_message(self) -> None:
        self._pending_duplicates.append(self._register_fault("a message is delivered twice"))

    def take_delivery_copies(self) -> range:
        """Return a range with one item per delivery of the next user message, consuming a pending duplicate fault."""
        if not self._pending_duplicates:
            return range(1)
        self._mark_fired(self._pending_duplicates.pop(0))
        return range(2)

    @contextlib.asynccontextmanager
    async def intercept_delivery(self, api_name: str) -> AsyncIterator[None]:
        """Inject any due fault around a block that posts or edits chat text. The block must not await.

        May raise `InjectedSendError` before the block, or never return after it. Rate limits apply per `api_name`.
        """
        self.delivery_count += 1
        now, fault_kind = self._kernel.now, self._fire_due_fault()
        if fault_kind == "refused":
            self.rejection_timestamps.append(now)
        if fault_kind == "rate-limited":
            self._rate_limited_until[api_name] = now + self.rate_limit_seconds
        if (
            retry_after := math.ceil(round(self._rate_limited_until.get(api_name, 0) - now, 3))
        ) > 0 or fault_kind == "refused":
            raise InjectedSendError(retry_after if retry_after > 0 else None)
        if fault_kind == "delayed":
            initial_disconnect_count = self.disconnect_count
            await asyncio.sleep(DELAY_SECONDS)
            # After a disconnect the bot receives no response, so it may retry a send that was applied.
            self.tolerated_duplicate_count += self.disconnect_count > initial_disconnect_count
        with self.drop_deliveries() if fault_kind == "acknowledged and dropped" else contextlib.nullcontext():
            yield
        if fault_kind == "applied but unanswered":
            self.tolerated_duplicate_count += 1
            await asyncio.Event().wait()

    @contextlib.contextmanager
    def drop_deliveries(self) -> Iterator[None]:
        """Silently drop the bot's posts and edits within the block. The undetectable loss is tolerated."""
        self.is_dropping = True
        try:
            yield
        finally:
            self.is_dropping = False

    def _register_fault(self, description: str) -> Fault:
        self.registered_faults.append(Fault(description))
        return self.registered_faults[-1]

    def _fire_due_fault(self) -> SendFaultKind | None:
        due_fault = next(
            (scheduled_fault for scheduled_fault in self._scheduled_faults if scheduled_fault.is_due()), None
        )
        if due_fault is None:
            return "refused" if self._kernel.now < self._rejected_until else None
        self._scheduled_faults.remove(due_fault)
        self._mark_fired(due_fault.fault)
        return due_fault.fault_kind

    def _mark_fired(self, fault: Fault) -> None:
        fault.has_fired = True
        self._kernel.trace.record("wire", f"{self._channel_name} fault: {fault.description}")
