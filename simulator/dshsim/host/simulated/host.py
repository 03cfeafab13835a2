"""`SimulatedHost`, which assembles the simulated services for one shape."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dshsim.cordis import Context, Service, create_not_simulated_error
from dshsim.cordis.runtime import CordisRuntime
from dshsim.errors import NotSimulated
from dshsim.host.catalog import apply_declared_models, get_default_selection
from dshsim.host.host import PORT, Host, HostDirectories
from dshsim.host.settings_file import mark_settings_imported, read_sections
from dshsim.host.shapes import Shape
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.headless_api_frontend import HeadlessApiFrontend
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.goals import GoalService
from dshsim.host.simulated.services.profile_context import ProfileContext
from dshsim.host.simulated.services.projection_cache import ProjectionCache
from dshsim.host.simulated.services.storage_services import StorageServices
from dshsim.host.simulated.storage import HostStorage
from dshsim.host.simulated.web.web_services import WebServices
from dshsim.kernel import Kernel
from dshsim.kernel.network import LOOPBACK

if TYPE_CHECKING:
    from dshsim.host.simulated.legacy.api_frontend import LegacyApiFrontend
    from dshsim.host.simulated.modern.api_frontend import ModernApiFrontend

_AGENT_INJECTED_SERVICES = ("agents", "sessions", "llm", "tools", "systemPrompt")
_CORDIS_SERVICES = ("loader", "timer", "std:timer")
"""The services that the shim provides from Cordis's own packages."""


class SimulatedHost(Host):
    """A host whose DSH services are implemented in Python, with the surface and traits of `shape`."""

    def __init__(self, kernel: Kernel, directories: HostDirectories, shape: Shape) -> None:
        super().__init__(kernel, directories)
        self.shape = shape
        self._storage: HostStorage | None = None

    @property
    def has_log_reader(self) -> bool:
        return self.shape.has_log_reader

    def vary_member(self, member: str, variation: str) -> None:
        self.shape = self.shape.apply_variation(member, variation)

    def launch(self, env: Mapping[str, str], programs: Sequence[str]) -> CordisRuntime:
        if self.custom_profile:
            self.custom_profile.require_mountable()
        if self._write_settings():
            self.shape = apply_declared_models(self.shape, self._context_windows)
            if self.shape.traits.imports_settings_file:
                mark_settings_imported(self._directories.dsh_home)
        return self.shape.release_record.cordis_runtime

    async def start(self, ctx: Context, credentials: Mapping[str, str], env: Mapping[str, str]) -> None:
        custom_profile, is_first_start = self.custom_profile, self._storage is None
        storage = self._storage = self._storage or HostStorage(
            dict(credentials), read_sections(self._directories.dsh_home), get_default_selection(self.shape)
        )
        runtime = HostRuntime(
            self._kernel,
            ctx,
            self.shape,
            self.model,
            self._directories,
            storage,
            [self._handle_session_event],
            custom_profile,
        )
        core_services = CoreServices(runtime)
        self._session_manager = core_services.sessions
        storage_services = StorageServices(core_services, env)
        web_services = WebServices(core_services)
        if is_first_start:
            web_services.workspace_store.create_initial_workspaces()
        api_frontend = (HeadlessApiFrontend if custom_profile else _get_api_frontend_class(self.shape))(
            core_services, storage_services, web_services
        )
        simulated_services = runtime.services = {
            **core_services.services,
            **storage_services.services,
            **web_services.services,
            **api_frontend.services,
            "goals": GoalService(runtime, core_services.sessions),
            "profileContext": ProfileContext(runtime),
            "sessionProjectionCache": ProjectionCache(runtime, core_services.sessions),
            "dshHomePath": lambda *path_segments: str(self._directories.dsh_home.joinpath(*path_segments)),
            "appExit": _reject_app_exit,
        }
        # Provide every real service, so that a plugin activates as it would on DSH. Using a service that is not
        # simulated raises `NotSimulated`.
        service_names = [
            service_name for service_name in self.shape.surface.services if service_name not in _CORDIS_SERVICES
        ]
        service_names = (
            custom_profile.list_services(service_names, is_legacy=self.shape.is_legacy)
            if custom_profile
            else service_names
        )
        ctx.provide(
            {
                service_name: simulated_services.get(service_name)
                or Service(*runtime.get_host_object_args(service_name))
                for service_name in service_names
            }
        )
        core_services.agent_services.agents_ctx = await ctx.create_sibling(_AGENT_INJECTED_SERVICES)
        self.web = api_frontend.create_web_page()
        await self.web.open()

    def shut_down(self) -> None:
        async def dispose_sessions() -> None:
            for driver in list(self._session_manager.drivers.values()):
                await self._session_manager.dispose(driver)

        try:
            self._kernel.run_until_complete(dispose_sessions())
        except TimeoutError:
            raise NotSimulated("a simulated host cannot restart while the plugin holds a cancelled turn open") from None
        self._kernel.network.stop_listening(LOOPBACK, PORT)
        self._kernel.call_on_loop(lambda: self._kernel.network.reset_connections(LOOPBACK))

    def close(self) -> None:
        """Do nothing: the kernel owns all resources of a simulated host."""


def _get_api_frontend_class(shape: Shape) -> type[LegacyApiFrontend | ModernApiFrontend]:
    """Return the API frontend class for `shape`. Local imports avoid loading the unused frontend."""
    if shape.is_legacy:
        from dshsim.host.simulated.legacy.api_frontend import LegacyApiFrontend

        return LegacyApiFrontend
    from dshsim.host.simulated.modern.api_frontend import ModernApiFrontend

    return ModernApiFrontend


def _reject_app_exit() -> None:
    raise create_not_simulated_error("appExit")
