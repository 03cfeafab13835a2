"""WebSocket helpers shared by the bots."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from dshsim.roles.chat.reference.bots.bot import REQUEST_TIMEOUT_SECONDS, TLS_CONTEXT


@contextlib.asynccontextmanager
async def open_socket(url: str, ping_interval_seconds: float | None = None) -> AsyncIterator[ClientConnection]:
    """Open a WebSocket to `url`, converting WebSocket errors to `ConnectionError`.

    Omit `ping_interval_seconds` if the service's protocol has its own heartbeat.
    """
    with _convert_websocket_errors():
        socket = await connect(
            url, ssl=TLS_CONTEXT, proxy=None, compression=None, ping_interval=ping_interval_seconds, max_size=None
        )
        try:
            yield socket
        finally:
            # Skip the closing handshake, which never completes on a broken connection.
            socket.transport.abort()


async def receive_with_keepalive(
    socket: ClientConnection, ping_frame: str | bytes, idle_timeout_seconds: float
) -> bytes:
    """Return the next frame from `socket`, sending `ping_frame` after `idle_timeout_seconds` without one.

    Raise `TimeoutError` if no frame arrives within `REQUEST_TIMEOUT_SECONDS` of the ping.
    """
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(idle_timeout_seconds):
            return await socket.recv(decode=False)
    await socket.send(ping_frame)
    async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
        return await socket.recv(decode=False)


class RpcConnection:
    """Request/response calls over the bot's current WebSocket. The receive loop must pass each ack to `resolve_ack`."""

    def __init__(self) -> None:
        self.socket: ClientConnection | None = None
        self._pending_acks: dict[str, asyncio.Future[Any]] = {}

    async def send_frame(self, frame: object) -> None:
        if self.socket is None:
            raise ConnectionError("not connected yet")
        with _convert_websocket_errors():
            await self.socket.send(json.dumps(frame))

    async def call(self, call_id: str, frame: object) -> Any:
        """Send `frame` and return the ack for `call_id`. Raise `TimeoutError` after `REQUEST_TIMEOUT_SECONDS`."""
        ack_future = self._pending_acks[call_id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                await self.send_frame(frame)
                return await ack_future
        finally:
            self._pending_acks.pop(call_id, None)

    def resolve_ack(self, call_id: str, ack: object) -> None:
        if (ack_future := self._pending_acks.get(call_id)) and not ack_future.done():
            ack_future.set_result(ack)


@contextlib.contextmanager
def _convert_websocket_errors() -> Iterator[None]:
    try:
        yield
    except WebSocketException as error:
        raise ConnectionError(str(error)) from error
