"""The `agents` and `sessions` services."""

from collections.abc import Awaitable

from dshsim.cordis import JsError, Json, Service, call_plugin, get_caller_context, read_only
from dshsim.host.simulated.core.agent import Agent, AgentDriver
from dshsim.host.simulated.core.session import Session
from dshsim.host.simulated.core.session_manager import SessionManager
from dshsim.host.simulated.runtime import HostRuntime


class AgentRegistry(Service):
    def __init__(self, runtime: HostRuntime, session_manager: SessionManager) -> None:
        super().__init__(*runtime.get_host_object_args("agents"))
        self._session_manager = session_manager

    def create(self, options: Json) -> Awaitable[Json]:
        return self._create_handle(self._session_manager.create(get_caller_context(), options))

    def resume(self, options: Json) -> Awaitable[Json]:
        return self._create_handle(self._session_manager.resume(get_caller_context(), options))

    @read_only
    def get(self, session_id: str) -> Agent | None:
        driver = self._session_manager.drivers.get(session_id)
        return driver.agent if driver and driver.is_registered else None

    @read_only
    def roots(self) -> list[Agent]:
        return [driver.agent for driver in self._session_manager.drivers.values() if driver.is_registered]

    list = roots

    def without_initiator(self, operation: object) -> object:
        """Call `operation`. No simulated feature exposes an initiator, so there is none to clear."""
        return call_plugin(operation)

    async def _create_handle(self, pending_driver: Awaitable[AgentDriver]) -> Json:
        driver = await pending_driver
        return {"agent": driver.agent, "dispose": lambda: self._session_manager.dispose(driver)}


class SessionRegistry(Service):
    def __init__(self, runtime: HostRuntime, session_manager: SessionManager) -> None:
        super().__init__(*runtime.get_host_object_args("sessions"))
        self._drivers = session_manager.drivers

    @read_only
    def get(self, session_id: str) -> Session | None:
        driver = self._drivers.get(session_id)
        return driver.log.session if driver else None

    @read_only
    def list(self) -> list[Session]:
        return [driver.log.session for driver in self._drivers.values()]

    async def flush(self, session: Session) -> bool:
        if session._log.agent is None:
            raise JsError(f'session "{session.id}" is not live in this store')
        await session._log.flush_and_wait()
        return True
