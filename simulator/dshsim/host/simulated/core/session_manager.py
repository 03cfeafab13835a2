"""The sessions of a host, and the lifecycle of their agents: creation, resumption and disposal."""

import asyncio
import contextlib
import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

from dshsim.cordis import AbortSignal, Context, FrozenObject, JsError, Json, await_plugin, create_not_simulated_error
from dshsim.host.simulated.core.agent import AgentDriver, AgentServices
from dshsim.host.simulated.core.session import SessionLog, copy_as_lossless_json
from dshsim.host.simulated.core.session_collection import SessionCollection
from dshsim.host.simulated.host_io import LOG_READ_OPERATIONS, wait_for_io
from dshsim.host.simulated.js_messages import create_type_error, create_undefined_property_error

DriverSetup = Callable[[AgentDriver], None]
"""The host's internal equivalent of the `setup` option. The callback receives the driver instead of a context."""

_HEADER_META_KEYS = ("cwd", "parentSession", "origin", "delegationDepth", "agentPreset")


class SessionManager:
    logs: SessionCollection
    """The logs of the live and stored sessions. `StorageServices` sets this attribute."""

    def __init__(self, agent_services: AgentServices) -> None:
        self.drivers: dict[str, AgentDriver] = {}
        """The drivers of the live sessions, by session ID."""
        self.on_session_live: list[Callable[[AgentDriver], None]] = []
        """Callbacks for a session that has become live. Called before any plugin's listener."""
        self._agent_services = agent_services
        self._runtime = agent_services.runtime
        self._session_counter = itertools.count(1)
        self._disposal_tasks: dict[AgentDriver, asyncio.Task[None]] = {}

    async def create(
        self, owner_context: Context, options: Json, configure_driver: DriverSetup | None = None
    ) -> AgentDriver:
        """Create a session from the `options` of `agents.create`. Its agent is disposed with `owner_context`."""
        runtime, header_fields = self._runtime, options.get("meta") or {}
        if (session_id := options.get("sessionId")) is None:
            session_id = self._generate_session_id()
        if not runtime.traits.has_session_data:
            self._require_not_live(session_id)
        if "seed" in options:
            raise create_not_simulated_error("agents.create with a seed")
        if "cwd" in header_fields and not os.path.isabs(header_fields["cwd"]):  # noqa: PTH117
            raise JsError(f'session header cwd must be an absolute path, got "{header_fields["cwd"]}"')
        if runtime.traits.stored_session_has_single_writer and session_id in self.logs:
            raise JsError(f'session "{session_id}" already exists', name="SessionAlreadyExistsError")
        header = FrozenObject(
            version=runtime.traits.log_format,
            id=session_id,
            createdAt=header_fields.get("createdAt", runtime.kernel.unix_ms),
            **copy_as_lossless_json(
                {
                    field_name: header_fields[field_name]
                    for field_name in _HEADER_META_KEYS
                    if field_name in header_fields
                },
                "the session header",
            ),
            **({"isSeeded": False} if runtime.traits.header_has_seeded_flag else {}),
        )
        return await self._start_session(
            owner_context, SessionLog(runtime, header), options, configure_driver, "startup"
        )

    async def resume(
        self, owner_context: Context, options: Json, configure_driver: DriverSetup | None = None
    ) -> AgentDriver:
        """Resume a session from the `options` of `agents.resume`. Its agent is disposed with `owner_context`."""
        session_id, traits = options["resumeSessionId"], self._runtime.traits
        if session_id in self.drivers and traits.stored_session_has_single_writer:
            message = f'session "{session_id}" is already owned by an active write handle'
            raise JsError(message, name="SessionAlreadyOwnedError")
        if session_id in self.drivers:
            raise JsError(f'cannot prepare session "{session_id}" while it is live')
        log = SessionLog(self._runtime, *self.logs.read(session_id))
        if not log.events or log.events[-1]["type"] != "session/end-seed":
            log.append("session/end-seed", {})
        return await self._start_session(owner_context, log, options, configure_driver, "resume")

    def dispose(self, driver: AgentDriver) -> asyncio.Task[None]:
        if driver not in self._disposal_tasks:
            driver.lifetime_signal.abort(JsError(f'agent "{driver.log.id}" lifecycle disposed'))
            driver.cancel({"kind": "disposed"}, keep_inbox=False)
            self._disposal_tasks[driver] = self._runtime.kernel.loop.create_task(self._dispose_session(driver))
        return self._disposal_tasks[driver]

    def _generate_session_id(self) -> str:
        match self._runtime.traits.missing_session_id_result:
            case "a mismatch":
                raise JsError('agent id "undefined" does not match session id "session-1"')
            case "a counter":
                return f"session-{next(self._session_counter)}"
            case "a TypeError":
                raise create_undefined_property_error("id")
        return self._runtime.generate_uuid()

    def _require_not_live(self, session_id: str) -> None:
        if session_id in self.drivers:
            raise JsError(f'session "{session_id}" already exists')

    async def _start_session(
        self,
        owner_context: Context,
        log: SessionLog,
        options: Json,
        configure_driver: DriverSetup | None,
        start_source: str,
    ) -> AgentDriver:
        driver = AgentDriver(self._agent_services, log, options.get("agentOptions") or {})
        if configure_driver:
            configure_driver(driver)
        if owner_context is not self._runtime.ctx:
            owner_context.effect(lambda: functools.partial(self._dispose_ignoring_errors, driver))
        try:
            traits = self._runtime.traits
            await wait_for_io(LOG_READ_OPERATIONS if start_source == "resume" else traits.agent_creation_operations)
            if traits.setup_follows_session_created:
                await driver.run_maintenance(lambda _: self._initialize_live_session(driver, options, start_source))
            else:
                await self._run_setup(driver, options)
                driver.is_registered = True
                self._publish_session(driver, start_source)
                await self._publish_agent(driver, start_source)
        except JsError:
            await self._dispose_ignoring_errors(driver)
            raise
        return driver

    async def _initialize_live_session(self, driver: AgentDriver, options: Json, start_source: str) -> None:
        self._publish_session(driver, start_source)
        await self._run_setup(driver, options)
        driver.is_registered = True
        await self._dispatch_agent_created(driver, start_source, driver.lifetime_signal)

    async def _run_setup(self, driver: AgentDriver, options: Json) -> None:
        if setup_callback := options.get("setup"):
            traits = self._runtime.traits
            setup_result: Any = await await_plugin(
                setup_callback, driver.ctx, *([] if traits.agent_is_on_context else [driver.agent])
            )
            if setup_result is None:
                return
            # DSH calls `commit` on any value that `setup` returns.
            if not (commit_callback := getattr(setup_result, "commit", None)):
                receiver_expression = "setupCommit" if traits.setup_follows_session_created else "(intermediate value)"
                raise create_type_error(f"{receiver_expression}?.commit is not a function")
            await await_plugin(commit_callback)

    def _publish_session(self, driver: AgentDriver, start_source: str) -> None:
        """Make the session of `driver` live and emit `session/created`.

        A listener that throws, here or in `_publish_agent`, vetoes the session.
        """
        log = driver.log
        self._require_not_live(log.id)
        self.logs.register_live_log(log, is_resumed=start_source == "resume")
        self.drivers[log.id], log.agent = driver, driver.agent
        for observer in self.on_session_live:
            observer(driver)
        self._runtime.ctx.emit("session/created", log.session, target_agent=driver.agent, is_vetoable=True)
        log.is_published = True

    async def _publish_agent(self, driver: AgentDriver, start_source: str) -> None:
        if self._runtime.traits.awaits_agent_created_listeners:
            await driver.run_maintenance(functools.partial(self._dispatch_agent_created, driver, start_source))
        else:
            self._runtime.ctx.emit(
                "agent/created", {"agent": driver.agent}, target_agent=driver.agent, is_vetoable=True
            )
            driver.emit_event("agent/session-start", {"source": start_source})

    async def _dispatch_agent_created(self, driver: AgentDriver, start_source: str, signal: AbortSignal) -> None:
        payload = {"agent": driver.agent, "source": start_source, "signal": signal}
        await self._runtime.ctx.serial("agent/created", payload, target_agent=driver.agent)

    async def _dispose_session(self, driver: AgentDriver) -> None:
        ctx, log = self._runtime.ctx, driver.log
        await driver.close()
        await wait_for_io(self._runtime.traits.agent_disposal_operations)
        if self.drivers.get(log.id) is driver:
            del self.drivers[log.id]
            log.agent = None
            if log.writer:
                log.writer.write_ignoring_errors()
            if driver.is_registered:
                driver.emit_event("agent/disposed", {})
            ctx.emit("session/disposed", log.session, target_agent=driver.agent)
            if log.first_unwritable_seq is not None:
                log.flush()

    async def _dispose_ignoring_errors(self, driver: AgentDriver) -> None:
        with contextlib.suppress(JsError):
            await self.dispose(driver)
