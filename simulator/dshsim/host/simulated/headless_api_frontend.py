"""The API services that remain in a DSH profile without the web app."""

from dshsim.host.simulated.api.projections import ProjectionStore, SessionProjectionService
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.services.storage_services import StorageServices
from dshsim.host.simulated.web.web_services import WebServices
from dshsim.host.web_client import NullWebClient, WebClient


class HeadlessApiFrontend:
    def __init__(
        self, core_services: CoreServices, storage_services: StorageServices, web_services: WebServices
    ) -> None:
        self._runtime = core_services.runtime
        self.services = {
            "sessionProjections": SessionProjectionService(
                core_services.runtime, ProjectionStore(core_services, storage_services)
            )
        }

    def create_web_page(self) -> WebClient:
        return NullWebClient(self._runtime.kernel, self._runtime.ctx.get("agents"))
