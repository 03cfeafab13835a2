"""Lookup of the session that a request names, and resumption of a stored session that is not live."""

import asyncio
import collections

from dshsim.cordis import JsError, Json
from dshsim.host.simulated.api.errors import to_remote_error
from dshsim.host.simulated.api.model_selector import ModelSelector
from dshsim.host.simulated.api.projections import get_agent_preset
from dshsim.host.simulated.core.agent import AgentDriver
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.core.session_manager import DriverSetup
from dshsim.host.simulated.js_messages import create_remote_error, create_undefined_property_error, to_js_string
from dshsim.host.store import LOG_READ_TRACE_TEXT


class SessionResolver:
    def __init__(self, core_services: CoreServices, model_selector: ModelSelector) -> None:
        self.start_locks: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)
        """Locks by session ID, each held while its session is created or resumed."""
        self._core_services = core_services
        self._is_legacy = core_services.runtime.traits.has_legacy_api
        self._session_manager = core_services.sessions
        self._model_selector = model_selector

    def resolve_log(self, session_id: str | None, *, requires_cwd: bool = False) -> SessionLog:
        """Return the log of `session_id`, or raise `JsError`.

        A session without a cwd is found only while it is live, and never with `requires_cwd`.
        """
        if session_id is None and not self._is_legacy:
            raise _create_observation_error("undefined", create_undefined_property_error("length"))
        log = self._session_manager.logs.get(to_js_string(session_id))
        if log is None or ("cwd" not in log.header and (requires_cwd or log.agent is None)):
            raise _create_not_found_error(session_id)
        self.require_readable_log(log)
        return log

    def require_readable_log(self, log: SessionLog) -> None:
        if log.agent is None:
            try:
                self._core_services.runtime.kernel.trace.record("host", LOG_READ_TRACE_TEXT, is_routine=True)
                self._session_manager.logs.read(log.id)
            except JsError as error:
                raise (error if self._is_legacy else _create_observation_error(log.id, error)) from None

    def require_live_driver(self, session_id: str | None) -> AgentDriver:
        if not (driver := self._session_manager.drivers.get(to_js_string(session_id))):
            raise _create_not_found_error(session_id, " (not attached)")
        reject_subagent_session(driver.log)
        return driver

    async def resolve_driver(self, session_id: str | None) -> AgentDriver:
        """Return the driver of `session_id`, resuming the session if it is not live."""
        try:
            log = self.resolve_log(session_id)
            reject_subagent_session(log)
            if log.agent is not None:
                return self._session_manager.drivers[log.id]
            async with self.start_locks[log.id]:
                return self._session_manager.drivers.get(log.id) or await self.resume_session(log)
        except JsError as error:
            raise to_remote_error(error, f'resume failed for session "{to_js_string(session_id)}"') from None

    async def resume_session(self, log: SessionLog, preset: str | None = None) -> AgentDriver:
        """Resume the session of `log`. `preset`, if set, replaces the session's recorded preset."""
        session_options = {"resumeSessionId": log.id, "agentOptions": self._model_selector.agent_options}
        return await self._session_manager.resume(
            self._core_services.runtime.ctx, session_options, self._create_driver_setup(get_agent_preset(log), preset)
        )

    async def create_session(self, session_id: str, cwd: str, preset: str) -> AgentDriver:
        header_fields = {"cwd": cwd, "agentPreset": preset}
        session_options = {
            "sessionId": session_id,
            "meta": header_fields,
            "agentOptions": self._model_selector.agent_options,
        }
        return await self._session_manager.create(
            self._core_services.runtime.ctx, session_options, self._create_driver_setup(preset)
        )

    def _create_driver_setup(self, preset: str | None, replacement_preset: str | None = None) -> DriverSetup:
        preset_id = self._core_services.presets._resolve_preset(replacement_preset or preset)["id"]

        def configure_driver(driver: AgentDriver) -> None:
            self._model_selector.attach_driver(driver)
            driver.preset = preset_id
            if replacement_preset:
                switch_preset(driver, replacement_preset)

        return configure_driver


def switch_preset(driver: AgentDriver, preset: str) -> None:
    if preset != get_agent_preset(driver.log):
        driver.preset = preset
        driver.log.append("agent-preset/selected", {"agentPreset": preset})


def get_session_header(log: SessionLog) -> Json:
    return log.header if log.agent else log.stored_header


def reject_subagent_session(log: SessionLog, message: str = "") -> None:
    if log.header.get("origin") == "subagent":
        message = message or f'session "{log.id}" is owned by subagent routing'
        raise create_remote_error("session/agent-busy", message, reason="use subagent delivery for this child session")


def _create_observation_error(session_id: str, error: JsError) -> JsError:
    message = f'failed to observe session "{session_id}": {error}'
    return JsError(message, name="SessionQueryError", code="SESSION_QUERY_PERSISTENCE_FAILED")


def _create_not_found_error(session_id: str | None, message_suffix: str = "") -> JsError:
    error_details = {} if session_id is None else {"sessionId": session_id}
    return create_remote_error(
        "session/not-found", f'session "{to_js_string(session_id)}" not found{message_suffix}', **error_details
    )
