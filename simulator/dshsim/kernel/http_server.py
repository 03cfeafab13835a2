"""HTTP and WebSocket servers on the in-memory network. aiohttp is slow to import, so the first connection does that."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from typing import Any

lazy from aiohttp import web

from dshsim.kernel.kernel import Kernel
from dshsim.utils.compact_json import encode_ascii_json_bytes

MAX_BODY_BYTES = 64 * 2**20
KEEP_ALIVE_TIMEOUT_SECONDS = 3630
SERVER_NAME = "dshsim"

# aiohttp responds to a malformed request with status 400, and its default logger would also print a traceback.
_NULL_LOGGER = logging.Logger("dshsim.http", logging.CRITICAL)


@dataclass(slots=True)
class BufferedResponse:
    """A response whose whole body is known. The server adds the headers Date, Content-Length, Server and Connection."""

    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    should_close: bool = False
    """Whether to close the connection after this response."""


type Response = BufferedResponse | web.StreamResponse
type Handler = Callable[[web.BaseRequest], Awaitable[Response]]


def build_json_response(body: object, status: int = 200) -> BufferedResponse:
    return BufferedResponse(status, encode_ascii_json_bytes(body), {"Content-Type": "application/json"})


def format_date_header(kernel: Kernel) -> str:
    """Return the virtual time of `kernel` as the value of a Date header."""
    unix_days, seconds = divmod(kernel.unix_ms // 1000, 86_400)
    return f"{_format_day(unix_days)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02} GMT"


@functools.lru_cache(maxsize=1)
def _format_day(unix_days: int) -> str:
    return formatdate(unix_days * 86_400, usegmt=True).removesuffix("00:00:00 GMT")


def serve_http(kernel: Kernel, host: str, port: int, handler: Handler, *, tls: bool = False) -> None:
    """Serve `handler` at `host` and `port`.

    `handler` is cancelled when its client disconnects. An unexpected exception in it halts the test case.
    """
    kernel.network.listen(host, port, lambda: create_aiohttp_protocol(kernel, handler), tls=tls)


def create_aiohttp_protocol(kernel: Kernel, handler: Handler) -> asyncio.Protocol:
    """Return the server side of one connection, which passes its requests to `handler`."""

    async def handle_request(request: web.BaseRequest) -> web.StreamResponse:
        try:
            response = await handler(request)
        except web.HTTPException, ConnectionError:
            raise
        except Exception as error:
            kernel.halt_on_internal_error(error)
            response = BufferedResponse(500)
        if isinstance(response, BufferedResponse):
            response = _convert_response(response)
        if not response.prepared:
            response.headers["Date"] = format_date_header(kernel)
        return response

    def create_request(message: Any, payload: Any, protocol: Any, writer: Any, task: Any) -> web.BaseRequest:
        return web.BaseRequest(message, payload, protocol, writer, task, kernel.loop, client_max_size=MAX_BODY_BYTES)

    create_protocol = web.Server(
        handle_request,
        request_factory=create_request,
        handler_cancellation=True,
        loop=kernel.loop,
        keepalive_timeout=KEEP_ALIVE_TIMEOUT_SECONDS,
        max_line_size=2**18,
        access_log=None,
        logger=_NULL_LOGGER,
    )
    return create_protocol()


def _convert_response(response: BufferedResponse) -> web.Response:
    aiohttp_response = web.Response(status=response.status, body=response.body, headers=response.headers)
    aiohttp_response.headers["Server"] = SERVER_NAME
    if response.should_close:
        aiohttp_response.force_close()
    return aiohttp_response
