"""The server side of a WebSocket connection."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from aiohttp import WSMsgType, web

from dshsim.channels.wire.decoding import Json
from dshsim.kernel import Kernel
from dshsim.utils.compact_json import encode_compact_json


class ServerSocket:
    """A WebSocket with non-blocking, ordered sends. Frames sent after it has closed are discarded."""

    def __init__(self, kernel: Kernel, request: web.BaseRequest, response: web.WebSocketResponse) -> None:
        self.response = response
        self.is_open = True
        self._kernel = kernel
        self._request = request
        self._jobs: set[asyncio.Task[None] | asyncio.TimerHandle] = set()

    @property
    def close_code(self) -> int | None:
        return self.response.close_code

    def send(self, frame: Json | bytes) -> None:
        if isinstance(frame, bytes):
            self._schedule_write(partial(self.response.send_bytes, frame))
        else:
            self._schedule_write(partial(self.response.send_str, encode_compact_json(frame)))

    def ping(self) -> None:
        self._schedule_write(self.response.ping)

    def close(self, code: int = 1000, reason: str = "") -> None:
        self._schedule_write(partial(self.response.close, code=code, message=reason.encode()))
        self.is_open = False

    def abort(self) -> None:
        """Close the connection without a closing handshake."""
        if self._request.transport:
            self._request.transport.abort()

    def start_job(self, job: Callable[[], Awaitable[object]]) -> None:
        """Run `job` in a task that is cancelled on disconnect, for example a command that a fault may delay."""

        async def run_job() -> None:
            await job()

        task = self._kernel.spawn_task(run_job())
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    def call_later(self, delay_seconds: float, callback: Callable[[], object]) -> None:
        """Call `callback` after `delay_seconds`, unless the connection has ended."""

        def run_callback() -> None:
            self._jobs.discard(timer)
            callback()

        timer = self._kernel.loop.call_later(delay_seconds, run_callback)
        self._jobs.add(timer)

    def call_periodically(self, interval_seconds: float, callback: Callable[[], object]) -> None:
        def run_and_reschedule() -> None:
            callback()
            self.call_later(interval_seconds, run_and_reschedule)

        self.call_later(interval_seconds, run_and_reschedule)

    def start_idle_timeout(self, timeout_seconds: float, on_timeout: Callable[[], object]) -> Callable[[], None]:
        """Call `on_timeout` after `timeout_seconds` of inactivity. Return a function that resets the timeout."""
        last_activity_at = self._kernel.now

        def reset_timeout() -> None:
            nonlocal last_activity_at
            last_activity_at = self._kernel.now

        def check_timeout() -> None:
            if (remaining_seconds := round(last_activity_at + timeout_seconds - self._kernel.now, 3)) > 0:
                self.call_later(remaining_seconds, check_timeout)
            else:
                on_timeout()

        check_timeout()
        return reset_timeout

    def release(self) -> None:
        """Mark the socket as closed, and cancel its tasks and timers."""
        self.is_open = False
        for job in self._jobs:
            job.cancel()

    async def __aiter__(self) -> AsyncIterator[str | bytes]:
        async for message in self.response:
            if self.is_open and message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                yield message.data

    def _schedule_write(self, write_frame: Callable[[], Awaitable[object]]) -> None:
        async def try_write() -> None:
            with contextlib.suppress(ConnectionError):
                await write_frame()

        if self.is_open:
            self._kernel.spawn_task(try_write())
