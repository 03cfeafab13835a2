"""The `connection` service: plugins' authenticated RPC channels and fetch routes, and peers for gateway calls."""

import functools
import re
from typing import Any

lazy from aiohttp import web

from dshsim.cordis import (
    AbortSignal,
    Context,
    HostObject,
    IdentityObject,
    JsError,
    Json,
    Service,
    await_plugin,
    create_not_simulated_error,
    get_caller_context,
)
from dshsim.host.simulated.core.session import copy_as_json
from dshsim.host.simulated.js_messages import create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web import rpc
from dshsim.host.simulated.web.access_control import AccessControl
from dshsim.host.simulated.web.handler_proxy import PluginHandlerProxy
from dshsim.host.simulated.web.peer_factory import PeerFactory
from dshsim.host.simulated.web.responses import Handler, Request
from dshsim.host.simulated.web.server import HttpServer
from dshsim.utils.compact_json import encode_compact_json

FetchRoutes = dict[str, dict[str, Handler]]
"""The handlers by path, then by HTTP method."""


class ConnectionService(Service):
    def __init__(
        self,
        runtime: HostRuntime,
        http_server: HttpServer,
        access_control: AccessControl,
        peer_factory: PeerFactory,
        fetch_routes: FetchRoutes,
    ) -> None:
        super().__init__(*runtime.get_host_object_args("connection"))
        self._runtime = runtime
        self._http_server = http_server
        self._access_control = access_control
        self._peer_factory = peer_factory
        self._fetch_routes = fetch_routes

    @property
    def rpc(self) -> RpcChannelRegistry:
        return RpcChannelRegistry(self._runtime, self._http_server, get_caller_context())

    @property
    def fetch(self) -> FetchRouteRegistry:
        return FetchRouteRegistry(self._runtime, self._fetch_routes, get_caller_context())

    def create_peer(self, options: Json | None) -> IdentityObject:
        if options is None:
            raise create_undefined_property_error("principal")
        peer = self._peer_factory.create_peer(options)
        get_caller_context().effect(lambda: peer["dispose"])
        return peer

    def authenticated_url(self, base_url: object) -> str:
        return self._access_control.build_login_url(base_url)

    def request_rejection(self, request: Any) -> int | None:
        return self._access_control.get_rejection_status(_get_headers(request))


class AuthenticationService(Service):
    """The service that Cordis exposes as `connection.authentication` to a plugin that injects it."""

    def __init__(self, runtime: HostRuntime, access_control: AccessControl, peer_factory: PeerFactory) -> None:
        super().__init__(*runtime.get_host_object_args("connection.authentication"))
        self._access_control = access_control
        self._peer_factory = peer_factory

    def authenticate(self, request: Any) -> Json:
        is_logged_in = self._access_control.is_logged_in(_get_headers(request))
        return {"peer": self._peer_factory.browser_peer} if is_logged_in else {"rejection": 401}


class RpcChannelRegistry(HostObject):
    """The object `connection.rpc`."""

    def __init__(self, runtime: HostRuntime, http_server: HttpServer, owner_context: Context) -> None:
        super().__init__(*runtime.get_host_object_args("connection.rpc"))
        self._runtime = runtime
        self._http_server = http_server
        self._owner_context = owner_context

    def handle(self, channel: str, handler: object, options: object = None) -> object:
        runtime = self._runtime
        if not re.fullmatch(r"/[A-Za-z0-9._~-]+", to_js_string(channel)) or channel == "/api":
            raise JsError(f"connection: invalid or reserved RPC channel {_quote_value(channel)}")
        if options is None and runtime.traits.rpc_needs_options:
            raise create_undefined_property_error("authority")
        if runtime.traits.rpc_cannot_register:
            raise JsError('cannot get property "webServer" without inject')

        async def handle_request(request: Request) -> web.StreamResponse:
            if not (endpoint_name := rpc.parse_endpoint(channel, request.rel_url.raw_path)):
                raise rpc.create_not_found_error()
            request_body = await rpc.read_json(request)
            return await rpc.handle_rpc_request(
                runtime,
                request,
                request_body,
                endpoint_name,
                functools.partial(_call_rpc_handler, runtime, handler, request.path),
            )

        remove_route = self._http_server.add_route(
            "prefix", channel, self._http_server.add_authorization(handle_request)
        )
        return self._owner_context.create_effect_result(remove_route)


class FetchRouteRegistry(HostObject):
    """The object `connection.fetch`."""

    def __init__(self, runtime: HostRuntime, fetch_routes: FetchRoutes, owner_context: Context) -> None:
        super().__init__(*runtime.get_host_object_args("connection.fetch"))
        self._runtime = runtime
        self._routes = fetch_routes
        self._owner_context = owner_context

    def register(self, route: Json | None) -> object:
        if route is None:
            raise create_undefined_property_error("path")
        path, http_methods = route.get("path"), route.get("methods")
        if path is None:
            raise create_undefined_property_error("startsWith")
        if not (endpoint_name := rpc.parse_endpoint("/api", path)):
            raise JsError(f"connection: invalid exact Fetch route {_quote_value(path)}")
        if http_methods is None:
            raise create_undefined_property_error("length")
        if error_message := self._find_route_error(endpoint_name, http_methods):
            raise JsError(f"connection: exact Fetch route {_quote_value(path)} {error_message}")
        self._routes[path] = dict.fromkeys(
            http_methods, PluginHandlerProxy(self._runtime, route["fetch"], is_fetch=True)
        )

        def remove_route() -> None:
            del self._routes[path]

        return self._owner_context.create_effect_result(remove_route)

    def _find_route_error(self, endpoint_name: str, http_methods: list[str]) -> str | None:
        if not http_methods:
            return "declares no methods"
        if len({*http_methods}) < len(http_methods):
            return "repeats a method"
        is_registered = f"/api/{endpoint_name}" in self._routes or endpoint_name in self._runtime.traits.file_routes
        return "is already registered" if is_registered else None


async def _call_rpc_handler(
    runtime: HostRuntime, handler: object, path: str, envelope: Json, signal: AbortSignal
) -> object:
    handler_result = await await_plugin(handler, envelope["method"], envelope["payload"], signal)
    if handler_result is None and runtime.traits.rpc_needs_result:
        raise create_undefined_property_error("ok")
    try:
        return copy_as_json(handler_result, "the result")
    except JsError:
        raise create_not_simulated_error(f"a result of {path} that is not plain data") from None


def _get_headers(request: Any) -> Any:
    return request["headers"] if isinstance(request, dict) else request.headers


def _quote_value(value: object) -> str:
    return encode_compact_json(value) if isinstance(value, str | dict) else to_js_string(value)
