"""Construction and wiring of the controllers and their gateway."""

import functools

from dshsim.host.simulated.api import requests
from dshsim.host.simulated.api.gateway import WEB_PAGE_TRANSPORT, Endpoint, build_command_endpoints
from dshsim.host.simulated.api.sessions import SessionApi
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.modern.gateway import ModernGateway
from dshsim.host.simulated.modern.model_controller import ModelController
from dshsim.host.simulated.modern.remote_events import RemoteEventBroker
from dshsim.host.simulated.modern.session_controller import SessionController
from dshsim.host.simulated.modern.session_events import register_session_event_emitters
from dshsim.host.simulated.services.storage_services import StorageServices
from dshsim.host.simulated.web.gateway_transport import GatewayHttpTransport
from dshsim.host.simulated.web.responses import TRACE_LABEL
from dshsim.host.simulated.web.web_services import WebServices
from dshsim.host.web_client import GatewayWebClient, WebClient


class ModernApiFrontend:
    def __init__(
        self, core_services: CoreServices, storage_services: StorageServices, web_services: WebServices
    ) -> None:
        self._runtime = core_services.runtime
        self._web_services = web_services
        session_api, workspace_controller = (
            SessionApi(core_services, storage_services, web_services),
            web_services.workspace_controller,
        )
        session_controller, model_controller = SessionController(session_api), ModelController(session_api)
        register_session_event_emitters(session_api)
        endpoints = {
            **session_controller._build_endpoints(),
            **model_controller._build_endpoints(),
            **build_command_endpoints(storage_services.command_service),
            "permissionPresets/catalog": Endpoint(
                lambda _: session_api.projections.build_permission_catalog(), is_read_only=True
            ),
            "workspace/create": Endpoint(
                lambda request, _: workspace_controller.create(request), [requests.CreateWorkspaceRequest]
            ),
            "workspace/follow": Endpoint(
                lambda signal: workspace_controller.follow(signal), is_read_only=True, is_stream=True
            ),
        }
        self._create_gateway = functools.partial(
            ModernGateway, session_api, endpoints, RemoteEventBroker(core_services.runtime)
        )
        web_services.start_server(
            GatewayHttpTransport(core_services.runtime, self._create_gateway(TRACE_LABEL), web_services.peer_factory)
        )
        self.services = {
            **session_api.services,
            "typertGateway": self._create_gateway("gateway"),
            "sessionController": session_controller,
            "modelController": model_controller,
        }

    def create_web_page(self) -> WebClient:
        gateway, needs_peer = self._create_gateway(WEB_PAGE_TRANSPORT), self._runtime.traits.gateway_needs_peer
        entry_url = self._web_services.access_control.entry_url
        return GatewayWebClient(
            self._runtime.kernel, entry_url, gateway, self._web_services.peer_factory, needs_peer=needs_peer
        )
