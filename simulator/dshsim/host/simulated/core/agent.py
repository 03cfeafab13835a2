"""The agent's state machine, and the `Agent` object through which plugins control it."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from dshsim.cordis import (
    AbortSignal,
    Context,
    FrozenObject,
    HostObject,
    JsError,
    Json,
    await_plugin,
    constant,
    read_only,
)
from dshsim.host.scripted_tools import ScriptedToolRegistry
from dshsim.host.simulated.core.approval import ApprovalService
from dshsim.host.simulated.core.inbox import AgentInbox, Inbox, InboxTarget, parse_message
from dshsim.host.simulated.core.model_selection import AgentModel, get_agent_selection
from dshsim.host.simulated.core.repeated_call_detector import RepeatedCallDetector
from dshsim.host.simulated.core.request_builder import RequestBuilder
from dshsim.host.simulated.core.session import Session, SessionLog, copy_as_json
from dshsim.host.simulated.core.step_tools import StepTools
from dshsim.host.simulated.core.system_prompt import SystemPromptService
from dshsim.host.simulated.core.tools import ToolService
from dshsim.host.simulated.runtime import HostRuntime

AgentPhase = Literal["idle", "running", "maintenance"]


class OpenTurn(Protocol):
    """A turn whose `turn/start` has been logged. `TurnRunner` implements it."""

    async def run(self) -> bool:
        """Run the turn to its end, and return whether the agent may continue with a queued turn."""


@dataclass
class AgentServices:
    """The services that all agents of a host share."""

    runtime: HostRuntime
    tools: ToolService
    system_prompt: SystemPromptService
    approval: ApprovalService
    open_turn: Callable[[AgentDriver, AbortSignal], OpenTurn]
    scripted_tools: ScriptedToolRegistry = field(init=False)
    agents_ctx: Context = field(init=False)
    """The parent of each agent's context. An agent's context can read only the services injected here."""


class AgentDriver:
    """The internal state of one agent, and the loop that runs its turns.

    A cancelled or failed turn stops the loop: queued messages stay queued until the next message wakes the agent.
    """

    step_tools: StepTools
    """The tools of the current step. `TurnRunner` sets them before each step."""

    def __init__(self, agent_services: AgentServices, log: SessionLog, options: Json) -> None:
        self.agent_services = agent_services
        self.runtime = agent_services.runtime
        self.log = log
        self.agent = Agent(self, FrozenObject(copy_as_json(options, "agentOptions")))
        self.inbox = Inbox(self.runtime, log, self.emit_event)
        self.request_builder = RequestBuilder(self.runtime, log, self.agent, self.agent.options)
        self.repeated_call_detector = RepeatedCallDetector(self.runtime)
        self.preset: str | None = None
        self.select_model: Callable[[], Json] | None = None
        """The host API's model selection callback. It is called once per step, so a retry keeps its model."""
        self.selected_route: Json = {}
        self.is_registered = False
        """Whether the `agents` service exposes the agent. The session may become live earlier."""
        self.lifetime_signal = AbortSignal()
        self.phase: AgentPhase = "idle"
        self.active_task: asyncio.Future[Any] | None = None
        self.attempt_counter, self.stream_revision_counter = itertools.count(1), itertools.count(1)
        self._signal = AbortSignal()
        self._is_wake_requested = False

    @functools.cached_property
    def ctx(self) -> Context:
        scope_properties = {"agent": self.agent} if self.runtime.traits.agent_is_on_context else {}
        return self.agent_services.agents_ctx.create_scope(self.agent, scope_properties)

    def emit_event(self, event_name: str, payload_fields: Json) -> None:
        self.runtime.ctx.emit(event_name, {**payload_fields, "agent": self.agent}, target_agent=self.agent)

    @functools.cached_property
    def model(self) -> AgentModel:
        return AgentModel(self.runtime, self.log, self.get_selection)

    def get_selection(self) -> Json:
        """Return the model selection for the next step, or an empty dict if the agent's options determine it."""
        if self.select_model:
            return self.select_model()
        return (
            get_agent_selection(self.log, self.agent.options) if self.runtime.traits.agent_owns_model_selection else {}
        )

    def assemble_prompt(self, signal: AbortSignal) -> Awaitable[Json]:
        self.selected_route = self.get_selection()
        return self.agent_services.system_prompt._assemble_prompt(self.agent, signal)

    async def close(self) -> None:
        await self.agent.when_idle()
        if "ctx" in vars(self):
            await self.ctx.dispose()

    def send(self, message: FrozenObject, target_queue: InboxTarget, *, wake: bool) -> None:
        """Add `message` to `target_queue`. With `wake`, start a turn now, or as soon as the agent can run one."""
        is_after_abort = wake and self.phase != "idle" and self._signal.aborted
        self.inbox.add("next-turn" if is_after_abort else target_queue, message)
        if wake and self.phase == "idle":
            self._start_turn_loop()
        elif wake and (is_after_abort or self.phase == "maintenance"):
            self._is_wake_requested = True

    def cancel(self, cause: object, *, keep_inbox: bool) -> None:
        if not keep_inbox:
            self.inbox.clear()
            self._is_wake_requested = False
        if self.phase != "idle":
            self._signal.abort(cause)

    def run_maintenance(self, job: Callable[[AbortSignal], Any]) -> asyncio.Future[Any]:
        """Run `job` in the maintenance phase, during which no turn starts. Raise `JsError` unless the agent is idle."""
        if self.phase != "idle":
            raise JsError(f'agent "{self.log.id}" already has active work')
        self._begin_phase("maintenance")

        async def run_job() -> Any:
            try:
                return await await_plugin(job, self._signal)
            finally:
                self._enter_idle_phase()

        self.active_task = self.runtime.kernel.loop.create_task(run_job())
        return self.active_task

    def _begin_phase(self, phase: AgentPhase) -> None:
        self._signal, self._is_wake_requested = AbortSignal(), False
        self._set_phase(phase)

    def _start_turn_loop(self) -> None:
        if self.lifetime_signal.aborted and self.runtime.traits.appends_only_when_live:
            return
        self.active_task = self.runtime.kernel.spawn_task(self._run_turn_loop(self._open_turn()))

    def _open_turn(self) -> OpenTurn:
        self._begin_phase("running")
        return self.agent_services.open_turn(self, self._signal)

    async def _run_turn_loop(self, turn: OpenTurn) -> None:
        while await turn.run() and self.inbox.has_pending:
            turn = self._open_turn()
        self._enter_idle_phase()

    def _enter_idle_phase(self) -> None:
        should_wake = self._is_wake_requested
        self._set_phase("idle")
        if should_wake and self.phase == "idle" and self.inbox.has_pending:
            self._start_turn_loop()

    def _set_phase(self, phase: AgentPhase) -> None:
        previous_status, self.phase = self.agent.status, phase
        if self.agent.status != previous_status:
            self.emit_event("agent/status", {"status": self.agent.status})


class Agent(HostObject):
    def __init__(self, driver: AgentDriver, options: FrozenObject) -> None:
        super().__init__(*driver.runtime.get_host_object_args("agent"))
        self._driver = driver
        self._options = options

    @constant
    def id(self) -> str:
        return self._driver.log.id

    @constant
    def session(self) -> Session:
        return self._driver.log.session

    @constant
    def options(self) -> FrozenObject:
        return self._options

    @constant
    def lifetime_signal(self) -> AbortSignal:
        return self._driver.lifetime_signal

    @property
    @read_only
    def ctx(self) -> Context:
        return self._driver.ctx

    @property
    @read_only
    def model(self) -> AgentModel:
        return self._driver.model

    @property
    @read_only
    def inbox(self) -> AgentInbox:
        return self._driver.inbox.host_object

    @property
    @read_only
    def status(self) -> str:
        return "running" if self._driver.phase == "running" else "idle"

    def followup(self, message: object) -> None:
        self._send_message("followup", message, "next-turn", wake=True)

    def steer(self, message: object) -> None:
        self._send_message("steer", message, "next-step", wake=True)

    def inject(self, message: object) -> None:
        self._send_message("inject", message, "next-step", wake=False)

    def cancel(self, cause: object = None, options: Json | None = None) -> None:
        self._driver.cancel(copy_as_json(cause, "the cause"), keep_inbox=bool(options and options.get("keepInbox")))

    def run_maintenance(self, job: Callable[[AbortSignal], Any]) -> asyncio.Future[Any]:
        return self._driver.run_maintenance(job)

    async def when_idle(self) -> None:
        while (task := self._driver.active_task) and not task.done():
            await asyncio.wait([task])

    def _send_message(self, member_name: str, message: object, target_queue: InboxTarget, *, wake: bool) -> None:
        self._trace.record_access(f"agent.{member_name}")
        self._driver.send(parse_message(f"agent.{member_name}", message), target_queue, wake=wake)
