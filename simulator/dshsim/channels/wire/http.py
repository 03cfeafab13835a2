"""The HTTP server of a fake service: routing, error responses and request tracing."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

lazy from aiohttp import web

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.wire.decoding import MalformedInputError, decode_json
from dshsim.kernel.buffered_http_server import Request, serve_buffered_http
from dshsim.kernel.http_server import BufferedResponse, Response, build_json_response, format_date_header
lazy from dshsim.channels.wire.socket import ServerSocket

MAX_BODY_BYTES = 4 * 2**20
"""An upper bound for the body of any modelled call. Each fake enforces its service's lower limits."""
_MAX_TRACED_BYTES = 2000


class ApiError(Exception):
    """An API error response, which many services send with status 200. `reason` appears only in the trace."""

    def __init__(self, reason: str, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.response = build_json_response(body, status)
        self.response.headers.update(headers or {})


class ApiCall:
    """An HTTP request that matched a route."""

    # Not a dataclass, which would evaluate the annotations and so import aiohttp.
    def __init__(self, channel: Channel, request: Request, path_parameters: Mapping[str, str]) -> None:
        self.channel = channel
        self.request = request
        self.path_parameters = path_parameters
        """The values of the route's `{placeholders}`."""
        self.body = b""
        self.socket: ServerSocket | None = None

    @property
    def content_type(self) -> str:
        """The media type of the body, in lower case and without parameters."""
        return self.request.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    def decode_body[T](self, target_type: type[T]) -> T:
        """Decode the body as JSON into `target_type`, ignoring the content type. An empty body counts as `{}`."""
        return decode_json(self.body or b"{}", target_type)

    async def upgrade_to_websocket(self, heartbeat_interval: float | None = None) -> ServerSocket:
        """Complete the WebSocket handshake and return the socket. A disconnect cancels the calling handler.

        The handler must read frames until the socket closes. If `heartbeat_interval` is set, the server pings the
        client after that many idle seconds, and closes the connection if no pong arrives.
        """
        response = web.WebSocketResponse(compress=False, max_msg_size=MAX_BODY_BYTES, heartbeat=heartbeat_interval)
        if not (isinstance(self.request, web.BaseRequest) and response.can_prepare(self.request)):
            raise MalformedInputError("not a WebSocket handshake")
        response.headers["Date"] = format_date_header(self.channel.kernel)
        await response.prepare(self.request)
        self.socket = ServerSocket(self.channel.kernel, self.request, response)
        self.channel.record_trace(f"accepts a socket at {self.request.path}", is_routine=True)
        return self.socket


RouteHandler = Callable[[ApiCall], object]
"""A sync or async handler that returns a `BufferedResponse`, or the JSON body of a 200 response."""


class Route(NamedTuple):
    method: str
    path: str
    handler: RouteHandler
    is_routine: bool = False


def guard_routes(guard: Callable[[ApiCall], None], *routes: Route, path_prefix: str = "") -> list[Route]:
    """Return `routes` under `path_prefix`, with handlers that first call `guard`, which may raise `ApiError`."""

    def run_guarded_handler(handler: RouteHandler, call: ApiCall) -> object:
        guard(call)
        return handler(call)

    return [
        Route(method, path_prefix + path, functools.partial(run_guarded_handler, handler), is_routine)
        for method, path, handler, is_routine in routes
    ]


async def await_if_needed[T](value_or_awaitable: T | Awaitable[T]) -> T:
    return await value_or_awaitable if inspect.isawaitable(value_or_awaitable) else value_or_awaitable


class HttpApi:
    """The base HTTP API. Subclasses override the `build_*_response` methods with their service's error format."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def serve_routes(self, host: str, *routes: Route) -> None:
        """Serve `routes` on `host`. A request that matches no route halts the case with `CouldNotRun`."""
        serve_buffered_http(
            self.channel.kernel, host, 443, lambda request: self._handle_request(request, routes), tls=True
        )

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        """Return the error response for a malformed or oversized request."""
        return ApiError(str(error), 400, {})

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        """Return the error response for `injected_error`."""
        return ApiError("service unavailable", 503, {})

    async def _handle_request(self, request: Request, routes: tuple[Route, ...]) -> Response:
        method, path = request.method, request.rel_url.path_safe
        call_name = f"{method} {request.rel_url.raw_path[:200]}"
        for route in routes:
            if route.method == method and (match := _compile_path_pattern(route.path).fullmatch(path)):
                return await self._build_response(call_name, route, ApiCall(self.channel, request, match.groupdict()))
        self.channel.halt_unmodelled(call_name)
        return BufferedResponse(status=501)

    async def _build_response(self, call_name: str, route: Route, call: ApiCall) -> Response:
        try:
            handler_result = await self._run_handler(route.handler, call)
        except ApiError as error:
            self.channel.record_rejection(call_name, str(error), _format_traced_body(call))
            return error.response
        finally:
            if call.socket:
                call.socket.release()
        if call.socket:
            return call.socket.response
        self.channel.record_trace(f"{call_name} → ok", _format_traced_body(call), is_routine=route.is_routine)
        return handler_result if isinstance(handler_result, BufferedResponse) else build_json_response(handler_result)

    async def _run_handler(self, handler: RouteHandler, call: ApiCall) -> object:
        try:
            call.body = await _read_body(call.request)
            return await await_if_needed(handler(call))
        except MalformedInputError as error:
            raise self.build_malformed_response(call, error) from None
        except InjectedSendError as injected_error:
            raise self.build_fault_response(call, injected_error) from None


@functools.cache
def _compile_path_pattern(path: str) -> re.Pattern[str]:
    return re.compile(path.replace(".", r"\.").replace("{", "(?P<").replace("}", ">[^/]+)") + "/?")


async def _read_body(request: Request) -> bytes:
    try:
        body = await request.read() if request.body_exists else b""
    except web.HTTPRequestEntityTooLarge, web.RequestPayloadError:
        raise MalformedInputError("the body is too large, or cannot be read") from None
    if len(body) > MAX_BODY_BYTES:
        raise MalformedInputError("the body is too large")
    return body


def _format_traced_body(call: ApiCall) -> str:
    return call.body[:_MAX_TRACED_BYTES].decode(errors="replace")
