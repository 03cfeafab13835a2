"""A faster HTTP server for handlers that do not stream.

Nearly every request arrives in one write, and nearly every response is a `BufferedResponse`. This server handles that
case without aiohttp. At the first request of any other kind, it passes the connection to aiohttp.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import cast

lazy from aiohttp import web

from dshsim.kernel.http_server import (
    KEEP_ALIVE_TIMEOUT_SECONDS,
    MAX_BODY_BYTES,
    SERVER_NAME,
    BufferedResponse,
    Response,
    create_aiohttp_protocol,
    format_date_header,
)
from dshsim.kernel.kernel import Kernel
from dshsim.kernel.request_head import END_OF_HEAD, MAX_HEAD_BYTES, RequestHead, parse_request_head

_REASON_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class BufferedRequest:
    """A request that has arrived completely. Its members behave like those of `web.BaseRequest`."""

    __slots__ = ("_body", "body_exists", "headers", "method", "rel_url")

    def __init__(self, head: RequestHead, body: bytes) -> None:
        self.method, self.rel_url, self.headers = head.method, head.rel_url, head.headers
        self.body_exists = bool(body)
        self._body = body

    @property
    def query(self) -> Mapping[str, str]:
        return self.rel_url.query

    async def read(self) -> bytes:
        return self._body


type Request = BufferedRequest | web.BaseRequest
"""A multipart request or a WebSocket handshake is always a `web.BaseRequest`."""
type Handler = Callable[[Request], Awaitable[Response]]


def serve_buffered_http(kernel: Kernel, host: str, port: int, handler: Handler, *, tls: bool = False) -> None:
    """Like `serve_http`, for a `handler` that returns a `BufferedResponse` for each `BufferedRequest`."""
    kernel.network.listen(host, port, lambda: _BufferedHttpProtocol(kernel, handler), tls=tls)


class _BufferedHttpProtocol(asyncio.Protocol):
    """The server side of one connection. Like aiohttp, it calls the handler one loop iteration after the request."""

    _transport: asyncio.Transport

    def __init__(self, kernel: Kernel, handler: Handler) -> None:
        self._kernel = kernel
        self._handler = handler
        self._handler_task: asyncio.Task[None] | None = None
        self._pipelined_data = bytearray()
        self._keep_alive_timer: asyncio.TimerHandle | None = None
        self._keep_alive_deadline = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._restart_keep_alive_timeout()

    def connection_lost(self, error: Exception | None) -> None:
        if self._keep_alive_timer:
            self._keep_alive_timer.cancel()
        if self._handler_task:
            self._handler_task.cancel()
        self._keep_alive_timer = self._handler_task = None

    def data_received(self, data: bytes) -> None:
        if self._handler_task:
            self._pipelined_data += data
            return
        head_bytes, separator, body = data.partition(END_OF_HEAD)
        head = parse_request_head(head_bytes) if separator and len(head_bytes) <= MAX_HEAD_BYTES else None
        if head and len(body) == head.content_length <= MAX_BODY_BYTES:
            self._handler_task = self._kernel.loop.create_task(self._handle_request(head, body))
        else:
            self._pass_to_aiohttp(data)

    async def _handle_request(self, head: RequestHead, body: bytes) -> None:
        try:
            response = await self._handler(BufferedRequest(head, body))
            assert isinstance(response, BufferedResponse)
        except Exception as error:
            self._kernel.halt_on_internal_error(error)
            response = BufferedResponse(500)
        self._handler_task = None
        should_close = head.should_close or response.should_close
        self._transport.write(_serialize_response(response, format_date_header(self._kernel), should_close))
        if should_close or self._transport.is_closing():
            self._transport.close()
        elif self._pipelined_data:
            self._pass_to_aiohttp(bytes(self._pipelined_data))
        else:
            self._restart_keep_alive_timeout()

    def _pass_to_aiohttp(self, data: bytes) -> None:
        """Replace this protocol with aiohttp's for the rest of the connection, starting with `data`."""
        self.connection_lost(None)
        protocol = create_aiohttp_protocol(self._kernel, self._handler)
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(data)

    def _restart_keep_alive_timeout(self) -> None:
        self._keep_alive_deadline = self._kernel.now + KEEP_ALIVE_TIMEOUT_SECONDS
        if not self._keep_alive_timer:
            self._check_keep_alive_timeout()

    def _check_keep_alive_timeout(self) -> None:
        self._keep_alive_timer = None
        if round(self._keep_alive_deadline - self._kernel.now, 3) > 0:
            self._keep_alive_timer = self._kernel.loop.call_at(
                self._keep_alive_deadline, self._check_keep_alive_timeout
            )
        elif not self._handler_task:
            self._transport.close()


def _serialize_response(response: BufferedResponse, date: str, should_close: bool) -> bytes:
    status = response.status
    head = f"HTTP/1.1 {status} {_REASON_PHRASES.get(status, '')}\r\n"
    for name, value in response.headers.items():
        head += f"{name}: {value}\r\n"
    length_line = "" if status == 204 else f"Content-Length: {len(response.body)}\r\n"
    close_line = "Connection: close\r\n" if should_close else ""
    return f"{head}Date: {date}\r\n{length_line}Server: {SERVER_NAME}\r\n{close_line}\r\n".encode() + response.body
