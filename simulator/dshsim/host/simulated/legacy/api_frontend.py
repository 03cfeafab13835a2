"""Construction and wiring of the legacy API's services."""

from dshsim.host.simulated.api.gateway import WEB_PAGE_TRANSPORT, Gateway, build_command_endpoints
from dshsim.host.simulated.api.sessions import SessionApi
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.legacy.api import LegacyApi
from dshsim.host.simulated.legacy.api_proxy import ApiProxy
from dshsim.host.simulated.legacy.client_notifier import ClientNotifier
from dshsim.host.simulated.legacy.http_transport import LegacyHttpTransport
from dshsim.host.simulated.services.storage_services import StorageServices
from dshsim.host.simulated.web.web_services import WebServices
from dshsim.host.web_client import LegacyWebClient, WebClient


class LegacyApiFrontend:
    def __init__(
        self, core_services: CoreServices, storage_services: StorageServices, web_services: WebServices
    ) -> None:
        self._web_services = web_services
        session_api = SessionApi(core_services, storage_services, web_services)
        self._legacy_api = LegacyApi(
            session_api,
            web_services.workspace_store,
            ClientNotifier(core_services, session_api.projections, storage_services.job_service),
        )
        web_services.start_server(LegacyHttpTransport(self._legacy_api))
        self.services: dict[str, object] = {
            **session_api.services,
            "apiProxy": ApiProxy(self._legacy_api, "apiProxy"),
            "typertGateway": Gateway(session_api, build_command_endpoints(storage_services.command_service)),
        }

    def create_web_page(self) -> WebClient:
        return LegacyWebClient(
            self._legacy_api.runtime.kernel,
            self._web_services.access_control.entry_url,
            ApiProxy(self._legacy_api, WEB_PAGE_TRANSPORT),
        )
