"""Construction of the web profile's services."""

from collections.abc import Mapping
from typing import Protocol

lazy from aiohttp import web

from dshsim.cordis import create_not_simulated_error
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.web.access_control import AccessControl
from dshsim.host.simulated.web.connection import AuthenticationService, ConnectionService, FetchRoutes
from dshsim.host.simulated.web.model_services import AgentDefaultModelService, DefaultModelStore, LlmService
from dshsim.host.simulated.web.peer_factory import PeerFactory
from dshsim.host.simulated.web.responses import Handler, Request
from dshsim.host.simulated.web.server import HttpServer, WebServerService
from dshsim.host.simulated.web.workspace_services import WorkspaceController, WorkspaceRegistry
from dshsim.host.simulated.web.workspace_store import WorkspaceStore

_AUTHENTICATION_KEYS = ("connection.authentication", "connection:authentication")


class ApiTransport(Protocol):
    """A release's HTTP API under `/api`. It receives only authorized requests."""

    websocket_handlers: Mapping[str, Handler]
    """The WebSocket handlers, by path."""

    async def handle_request(self, request: Request) -> web.StreamResponse: ...


class WebServices:
    """The container of this package's services. `services` maps each service name to its instance."""

    def __init__(self, core_services: CoreServices) -> None:
        self._runtime = runtime = core_services.runtime
        self.access_control = access_control = AccessControl(runtime)
        self._http_server = HttpServer(runtime, access_control)
        self._fetch_routes: FetchRoutes = {}
        self.peer_factory = PeerFactory(runtime)
        """The part of `connection` that the host's internal clients use."""
        self.workspace_store = WorkspaceStore(runtime, core_services.sessions)
        self.workspace_controller = WorkspaceController(runtime, self.workspace_store)
        self.default_model_store = DefaultModelStore(runtime)
        self.services: dict[str, object] = {
            "agentDefaultModel": AgentDefaultModelService(runtime, self.default_model_store),
            "connection": ConnectionService(
                runtime, self._http_server, access_control, self.peer_factory, self._fetch_routes
            ),
            **dict.fromkeys(_AUTHENTICATION_KEYS, AuthenticationService(runtime, access_control, self.peer_factory)),
            "llm": LlmService(runtime),
            "webServer": WebServerService(runtime, self._http_server, self.peer_factory),
            "workspaceController": self.workspace_controller,
            "workspaceRegistry": WorkspaceRegistry(runtime, self.workspace_store),
        }

    def start_server(self, transport: ApiTransport) -> None:
        """Start the HTTP server. `transport` handles the `/api` requests that match no fetch route."""

        async def handle_api_request(request: Request) -> web.StreamResponse:
            if request.path.removeprefix("/api/") in self._runtime.traits.file_routes:
                raise create_not_simulated_error(f"the route {request.path}")
            return await self._fetch_routes.get(request.path, {}).get(request.method, transport.handle_request)(request)

        self._http_server.add_route("prefix", "/api", self._http_server.add_authorization(handle_api_request))
        self._http_server.listen(transport.websocket_handlers)
        if self._runtime.traits.routes_need_authentication:
            self._runtime.ctx.on("webserver/entry-url", _reject_entry_url_event)


def _reject_entry_url_event() -> None:
    """Raise `NotSimulated`: DSH's listener mutates the caller's array, but Python receives only a copy."""
    raise create_not_simulated_error('the event "webserver/entry-url"')
