"""A proxy for plugins' HTTP handlers, which run in a Node server because they need its request and response objects."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, cast

from yarl import URL
lazy import aiohttp
lazy from aiohttp import web

from dshsim.cordis import JsError, await_plugin, create_not_simulated_error
from dshsim.cordis.local_context import LocalContext
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web.node_http import IncomingMessage, ServerResponse
from dshsim.host.simulated.web.responses import Request, close_connection, trace_request
from dshsim.kernel.network import LOOPBACK
lazy from dshsim.host.simulated.web.node_responses import NodeStreamResponse
lazy from dshsim.kernel.http_client import create_client_session
lazy from dshsim.node.cordis_bridge import MirroredContext

_FETCH_ORIGIN = "http://dsh.internal"


class PluginHandlerProxy:
    """Forwards requests to `handler`: a `(req, res)` listener or, with `is_fetch`, a Fetch API handler."""

    def __init__(self, runtime: HostRuntime, handler: Any, *, is_fetch: bool = False) -> None:
        self._runtime = runtime
        self._handler = handler
        self._is_fetch = is_fetch
        self._port: int | None = None

    async def __call__(self, request: Request) -> web.StreamResponse:
        if isinstance(self._runtime.ctx, LocalContext):
            return await self._handle_in_python(request)
        return await self._forward_to_node(request)

    async def _forward_to_node(self, request: Request) -> web.StreamResponse:
        kernel = self._runtime.kernel
        self._port = self._port or self._start_node_server(cast("MirroredContext", self._runtime.ctx))
        async with create_client_session(kernel) as client_session:
            with contextlib.suppress(aiohttp.ClientError):
                async with client_session.request(
                    request.method,
                    URL(f"http://{LOOPBACK}:{self._port}{request.raw_path}", encoded=True),
                    headers=_filter_end_to_end_headers(request.headers, "Content-Length", "Content-Encoding", "Expect"),
                    data=await request.read() or None,
                    allow_redirects=False,
                ) as upstream_response:
                    trace_request(kernel.trace, request, f"{upstream_response.status} from the plugin")
                    response = NodeStreamResponse(
                        status=upstream_response.status,
                        reason=upstream_response.reason,
                        headers=_filter_end_to_end_headers(upstream_response.headers),
                    )
                    await response.prepare(request)
                    async for chunk in upstream_response.content.iter_any():
                        await response.write(chunk)
                    return response
        return close_connection(request)

    async def _handle_in_python(self, request: Request) -> web.StreamResponse:
        if self._is_fetch:
            raise create_not_simulated_error(f"a request to {request.path}, which a fetch handler in Python serves")
        server_response = ServerResponse()
        self._runtime.kernel.spawn_task(
            self._call_listener(self._handler, IncomingMessage(request, await request.read()), server_response)
        )
        if (response := await server_response.response_future) is None:
            return close_connection(request)
        trace_request(self._runtime.kernel.trace, request, f"{response.status} from the plugin")
        return response

    def _start_node_server(self, ctx: MirroredContext) -> int:
        listener = ctx.create_fetch_listener(self._handler, _FETCH_ORIGIN) if self._is_fetch else self._handler
        return ctx.serve_http(
            lambda node_request, node_response: self._call_listener(listener, node_request, node_response)
        )

    async def _call_listener(self, listener: Callable[..., Any], node_request: Any, node_response: Any) -> None:
        try:
            await await_plugin(listener, node_request, node_response)
        except JsError as error:
            self._runtime.ctx.log("warn", error.stack)
            if node_response.headers_sent:
                node_response.destroy()
            else:
                node_response.write_head(400)
                node_response.end()


def _filter_end_to_end_headers(headers: Mapping[str, str], *excluded_names: str) -> list[tuple[str, str]]:
    """Return the items of `headers`, except for Transfer-Encoding and `excluded_names`."""
    return [
        header_item
        for header_item in headers.items()
        if header_item[0].title() not in ("Transfer-Encoding", *excluded_names)
    ]
