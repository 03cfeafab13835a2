"""The host's HTTP server, and the `webServer` service through which plugins register routes."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

lazy from aiohttp import web

from dshsim.cordis import Dispose, JsError, Json, Service, call_plugin, constant, create_not_simulated_error
from dshsim.host.host import PORT
from dshsim.host.simulated.js_messages import create_type_error, create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web.access_control import AccessControl, create_login_required_error
from dshsim.host.simulated.web.handler_proxy import PluginHandlerProxy
from dshsim.host.simulated.web.peer_factory import PeerFactory
from dshsim.host.simulated.web.responses import (
    Handler,
    HttpError,
    Request,
    close_connection,
    trace_request,
)
from dshsim.kernel.http_server import serve_http
from dshsim.kernel.network import LOOPBACK
lazy from dshsim.host.simulated.web.node_responses import NodeBufferedResponse


class HttpServer:
    """Dispatches a request to an exact route, else to the longest prefix route, else to the web page handler."""

    def __init__(self, runtime: HostRuntime, access_control: AccessControl) -> None:
        self._runtime = runtime
        self._access_control = access_control
        self._exact_routes: dict[str, Handler] = {}
        self._prefix_routes: dict[str, Handler] = {}
        self._websocket_handlers: Mapping[str, Handler] = {}
        for path in runtime.traits.built_in_routes:
            self.add_route("prefix" if path.endswith("/") else "exact", path.removesuffix("/"), _handle_built_in_route)

    def add_route(self, kind: object, path: str, handler: Handler) -> Dispose:
        """Register `handler` for `path` and return a disposer. Any `kind` other than "exact" adds a prefix route."""
        handlers_by_path = self._exact_routes if kind == "exact" else self._prefix_routes
        if path in handlers_by_path:
            raise JsError(f'webserver: duplicate {to_js_string(kind)} route "{path}"')
        handlers_by_path[path] = handler

        def remove_route() -> None:
            handlers_by_path.pop(path, None)

        return remove_route

    def add_authorization(self, handler: Handler, auth_policy: str = "required") -> Handler:
        """Return `handler` wrapped with an access check for `auth_policy`."""

        async def handle_authorized_request(request: Request) -> web.StreamResponse:
            self._access_control.authorize_request(request, auth_policy)
            return await handler(request)

        return handle_authorized_request

    def listen(self, websocket_handlers: Mapping[str, Handler]) -> None:
        self._websocket_handlers = websocket_handlers
        serve_http(self._runtime.kernel, LOOPBACK, PORT, self._handle_request)

    async def _handle_request(self, request: Request) -> web.StreamResponse:
        path, trace = request.rel_url.raw_path, self._runtime.kernel.trace
        is_upgrade = "Upgrade" in request.headers and "upgrade" in request.headers.get("Connection", "").lower()
        handler = self._handle_upgrade if is_upgrade else self._find_handler(path)
        if self._runtime.traits.routes_need_authentication:
            self._runtime.require_no_listeners(
                "webserver/authorize", f"webserver/{'upgrade' if is_upgrade else 'request'}"
            )
        if path.startswith("/api/") and path not in self._exact_routes:
            trace.record_access("/api")
        try:
            return await handler(request)
        except HttpError as error:
            trace_request(trace, request, f"{error.status} {error.text}")
            return NodeBufferedResponse(status=error.status, body=error.text.encode(), headers=error.headers)

    def _find_handler(self, path: str) -> Handler:
        matching_prefixes = [prefix for prefix in self._prefix_routes if f"{path}/".startswith(f"{prefix}/")]
        return self._exact_routes.get(path) or (
            self._prefix_routes[max(matching_prefixes, key=len)] if matching_prefixes else self._handle_page_request
        )

    async def _handle_upgrade(self, request: Request) -> web.StreamResponse:
        if handler := self._websocket_handlers.get(request.path):
            self._access_control.authorize_request(request, is_upgrade=True)
            return await handler(request)
        trace_request(self._runtime.kernel.trace, request, "no such WebSocket, so the connection is dropped")
        return close_connection(request)

    async def _handle_page_request(self, request: Request) -> web.StreamResponse:
        traits = self._runtime.traits
        if request.method not in ("GET", "HEAD"):
            raise HttpError(405, headers={"Allow": "GET, HEAD"} if traits.page_lists_allowed_methods else {})
        # A legacy release serves its web page for every unmatched path.
        if traits.needs_cookie:
            if request.path in ("/", "/index.html"):
                return self._access_control.handle_index_request(request)
            if not PurePosixPath(request.path).suffix:
                raise HttpError(404, headers={})
        raise create_not_simulated_error(f"the web page, at {request.path}")


async def _handle_built_in_route(request: Request) -> web.StreamResponse:
    if request.path == "/connect" and not request.query:
        raise create_login_required_error()
    raise create_not_simulated_error(f"the route {request.path}")


class WebServerService(Service):
    def __init__(self, runtime: HostRuntime, http_server: HttpServer, peer_factory: PeerFactory) -> None:
        super().__init__(*runtime.get_host_object_args("webServer"))
        self._runtime = runtime
        self._http_server = http_server
        self._peer_factory = peer_factory

    @constant
    def port(self) -> int:
        return PORT

    @constant
    def host(self) -> str:
        return LOOPBACK

    def register(self, route: Any) -> Dispose:
        """Register `route`. As in DSH, it outlives the plugin unless the plugin calls the returned disposer."""
        if route is None:
            raise create_undefined_property_error("kind")
        handler: Handler = PluginHandlerProxy(self._runtime, route.get("handler") or _raise_missing_handler_error)
        if self._runtime.traits.routes_need_authentication:
            handler = self._create_authorized_handler(route)
        return self._http_server.add_route(route.get("kind"), to_js_string(route.get("path")), handler)

    def _create_authorized_handler(self, route: Json) -> Handler:
        auth_policy = route.get("auth") or "required"
        if "resource" in route or not isinstance(auth_policy, str):
            raise create_not_simulated_error("webServer.register with a resource, or with a function for auth")

        def call_route_handler(node_request: object, node_response: object) -> object:
            peer = None if auth_policy == "anonymous" else self._peer_factory.browser_peer
            return call_plugin(route.get("handler") or _raise_missing_handler_error, node_request, node_response, peer)

        return self._http_server.add_authorization(PluginHandlerProxy(self._runtime, call_route_handler), auth_policy)


def _raise_missing_handler_error() -> None:
    raise create_type_error("route.handler is not a function")
