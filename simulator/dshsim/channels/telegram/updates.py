"""The update queue, with `getUpdates` and the webhook methods."""

import asyncio
import math
import sys
from collections import deque
from typing import NamedTuple, NoReturn

from dshsim.channels.channel import POLL_GRACE_PERIOD_SECONDS
from dshsim.channels.limits import Limits
from dshsim.channels.telegram.catalog import UPDATE_TYPES
from dshsim.channels.telegram.errors import BadRequestError, TelegramApiError
from dshsim.channels.telegram.parameters import MethodParameters
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.polling import BusyPollDetector
from dshsim.errors import CouldNotRun
from dshsim.kernel import Kernel

FIRST_UPDATE_ID = 500_000_001


_CONCURRENT_POLL_MESSAGE = "terminated by other getUpdates request; make sure that only one bot instance is running"
_WEBHOOK_ACTIVE_MESSAGE = (
    "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"
)


class _PendingUpdate(NamedTuple):
    update: Json
    expires_at: float


class UpdateQueue:
    def __init__(self, kernel: Kernel, limits: Limits) -> None:
        self.poll_timestamps: list[float] = []
        self._kernel = kernel
        self._busy_poll_detector = BusyPollDetector(kernel)
        self._limits = limits
        self._pending_updates: deque[_PendingUpdate] = deque()
        self._next_id = FIRST_UPDATE_ID
        self._allowed_update_types: list[str] = []
        self._webhook_url = ""
        self._poll_future: asyncio.Future[str | None] | None = None
        """The future of the pending long poll. Its result is a conflict reason, or None for a normal response."""
        self._previous_poll = (0, -math.inf)
        self._listening_until = -math.inf
        self._next_conflict_at = -math.inf

    @property
    def is_listening(self) -> bool:
        # A bot with a webhook counts as listening, so that the first update raises `CouldNotRun` in `push_update`.
        return bool(self._webhook_url) or self._kernel.now < self._listening_until

    def push_update(
        self, update_type: str, payload: Json, *, lifetime_limit_name: str = "update_lifetime", copy_count: int = 1
    ) -> None:
        """Enqueue `copy_count` copies of an update that expires after the limit named `lifetime_limit_name`."""
        if self._webhook_url:
            self._kernel.halt(CouldNotRun("the bot set a Telegram webhook; dshsim delivers only to getUpdates"))
        elif self._allowed_update_types and update_type not in self._allowed_update_types:
            self._kernel.trace.record("wire", f"telegram drops a {update_type} update: it is not in allowed_updates")
        else:
            update = {"update_id": self._next_id, update_type: payload}
            self._next_id += 1
            self._pending_updates += [
                _PendingUpdate(update, self._kernel.now + self._limits[lifetime_limit_name].value)
            ] * copy_count
            _resolve_poll(self._poll_future, None)

    async def get_updates(self, params: MethodParameters) -> list[Json]:
        if self._webhook_url:
            await self._raise_conflict(_WEBHOOK_ACTIVE_MESSAGE)
        self._set_allowed_updates(params)
        offset, requested_timeout_seconds = params.get_integer("offset"), params.get_integer("timeout")
        max_update_count, timeout_seconds = self._throttle_poll(
            offset, params.get_integer("limit", sys.maxsize), requested_timeout_seconds
        )
        if offset < 0:
            self._listening_until = -math.inf
            while len(self._pending_updates) > -offset:
                self._pending_updates.popleft()
        updates = self._collect_batch(offset, max_update_count)
        if timeout_seconds and not updates:
            # A start-up flush (negative offset) discards its result, so its throttled wait does not count as listening.
            await self._wait_for_update(timeout_seconds, is_listening=offset >= 0 or requested_timeout_seconds > 0)
            updates = self._collect_batch(offset, max_update_count)
        if offset >= 0:
            self._listening_until = max(self._listening_until, self._kernel.now + POLL_GRACE_PERIOD_SECONDS)
        return updates

    def set_webhook(self, params: MethodParameters) -> bool:
        url = params.get_string("url")
        if url and not url.lower().startswith("https://") and "://" in url:
            raise BadRequestError("bad webhook: An HTTPS URL must be provided for webhook")
        self.delete_webhook(params)
        if url:
            self._webhook_url, self._listening_until = url, -math.inf
            _resolve_poll(self._poll_future, "terminated by setWebhook request")
        return True

    def delete_webhook(self, params: MethodParameters) -> bool:
        self._webhook_url = ""
        self._set_allowed_updates(params)
        if params.get_boolean("drop_pending_updates"):
            self._pending_updates.clear()
        return True

    def get_webhook_info(self, params: MethodParameters) -> Json:
        pending_count = sum(self._kernel.now <= pending_update.expires_at for pending_update in self._pending_updates)
        webhook_info = {
            "url": self._webhook_url,
            "has_custom_certificate": False,
            "pending_update_count": pending_count,
        }
        return (
            webhook_info | {"allowed_updates": self._allowed_update_types}
            if self._allowed_update_types
            else webhook_info
        )

    def _set_allowed_updates(self, params: MethodParameters) -> None:
        update_types = params.get_json("allowed_updates")
        if isinstance(update_types, list) and all(isinstance(update_type, str) for update_type in update_types):
            self._allowed_update_types = [
                update_type for update_type in map(str.lower, update_types) if update_type in UPDATE_TYPES
            ]

    def _throttle_poll(self, offset: int, max_update_count: int, timeout_seconds: float) -> tuple[int, float]:
        """Return `max_update_count` and `timeout_seconds`, clamped. Throttle a bot that rapidly repeats `offset`."""
        limits, now = self._limits, self._kernel.now
        previous_offset, previous_polled_at = self._previous_poll
        self._previous_poll = offset, now
        repeat_interval = now - previous_polled_at if offset == previous_offset else math.inf
        repeat_delay = limits["repeated_poll_wait"].value
        max_batch_size = (
            1 if repeat_interval < limits["repeated_poll_single"].value else int(limits["poll_batch"].value)
        )
        min_timeout = repeat_delay if repeat_interval < repeat_delay else 0
        return min(max(max_update_count, 1), max_batch_size), min(
            max(timeout_seconds, min_timeout), limits["poll_timeout"].value
        )

    def _collect_batch(self, offset: int, max_update_count: int) -> list[Json]:
        """Discard expired updates and those below `offset`. Return up to `max_update_count`, without dequeuing."""
        if offset > self._next_id + self._limits["offset_lead"].value:
            offset = 0
        batch: list[_PendingUpdate] = []
        while self._pending_updates and len(batch) < max_update_count:
            pending_update = self._pending_updates.popleft()
            if pending_update.update["update_id"] >= offset and self._kernel.now <= pending_update.expires_at:
                batch.append(pending_update)
        if batch:
            self._busy_poll_detector.record_delivery(batch[-1].update["update_id"])
        if batch and not self._pending_updates:
            self.poll_timestamps.append(self._kernel.now)
        self._pending_updates.extendleft(reversed(batch))
        return [pending_update.update for pending_update in batch]

    async def _wait_for_update(self, timeout_seconds: float, *, is_listening: bool) -> None:
        _resolve_poll(self._poll_future, _CONCURRENT_POLL_MESSAGE)
        poll_future = self._poll_future = self._kernel.loop.create_future()
        timer = self._kernel.loop.call_later(timeout_seconds, _resolve_poll, poll_future, None)
        self._listening_until = math.inf if is_listening else -math.inf
        try:
            conflict_reason = await poll_future
        finally:
            timer.cancel()
            if self._poll_future is poll_future:
                self._poll_future, self._listening_until = None, -math.inf
        if conflict_reason:
            await self._raise_conflict(conflict_reason)

    async def _raise_conflict(self, reason: str) -> NoReturn:
        interval_seconds = self._limits["conflict_interval"].value
        if self._kernel.now < self._next_conflict_at:
            await asyncio.sleep(interval_seconds)
        else:
            self._next_conflict_at = self._kernel.now + interval_seconds
        raise TelegramApiError(409, f"Conflict: {reason}")


def _resolve_poll(poll_future: asyncio.Future[str | None] | None, conflict_reason: str | None) -> None:
    if poll_future and not poll_future.done():
        poll_future.set_result(conflict_reason)
