"""The queue of messages for the bot, acknowledged by a polling cursor."""

import asyncio
import base64
import contextlib
import math

from dshsim.channels.channel import POLL_GRACE_PERIOD_SECONDS, Channel
from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.polling import BusyPollDetector


class WeixinInbox:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._busy_poll_detector = BusyPollDetector(channel.kernel)
        self._poll_timestamps: list[float] = []
        channel.poll_timestamps = self._poll_timestamps
        self._messages: list[Json] = []
        self._index_by_cursor: dict[str, int] = {}
        self._acknowledged_count = 0
        self._pending_polls: list[asyncio.Event] = []
        self._last_response_at = -math.inf

    @property
    def is_listening(self) -> bool:
        return (
            bool(self._pending_polls) or self._channel.kernel.now < self._last_response_at + POLL_GRACE_PERIOD_SECONDS
        )

    def push_message(self, message: Json) -> None:
        self._messages.append({"seq": len(self._messages) + 1, **message})
        for arrival_event in self._pending_polls:
            arrival_event.set()

    async def poll_messages(self, cursor: str) -> Json:
        """Acknowledge the messages before `cursor` and return those after it, long polling if there are none.

        An old cursor replays messages. An empty cursor starts at the oldest unacknowledged message.
        """
        if cursor and cursor not in self._index_by_cursor:
            raise MalformedInputError("unknown get_updates_buf")
        start_index = self._index_by_cursor.get(cursor, self._acknowledged_count)
        self._acknowledged_count = max(self._acknowledged_count, start_index)
        if start_index == len(self._messages):
            await self._wait_for_message()
        self._last_response_at = self._channel.kernel.now
        if start_index < len(self._messages):
            self._poll_timestamps.append(self._last_response_at)
            self._busy_poll_detector.record_delivery(len(self._messages))
        next_cursor = base64.b64encode(f"cursor:{len(self._messages)}".encode()).decode()
        self._index_by_cursor[next_cursor] = len(self._messages)
        return {
            "ret": 0,
            "msgs": self._messages[start_index:],
            "get_updates_buf": next_cursor,
            "longpolling_timeout_ms": int(self._channel.get_limit("poll_timeout") * 1000),
        }

    async def _wait_for_message(self) -> None:
        arrival_event = asyncio.Event()
        self._pending_polls.append(arrival_event)
        self._last_response_at = -math.inf
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._channel.get_limit("poll_hold")):
                    await arrival_event.wait()
        finally:
            self._pending_polls.remove(arrival_event)
