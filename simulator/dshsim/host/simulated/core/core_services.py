"""Construction and wiring of the agent loop and its services."""

from collections.abc import Callable
from typing import Any

from dshsim.cordis import Json, await_value
from dshsim.host.custom_profile import QUESTION_TOOL_PACKAGE
from dshsim.host.scripted_tools import PRESET_TOOLS, ScriptedToolRegistry
from dshsim.host.simulated.core import retry
from dshsim.host.simulated.core.agent import AgentServices
from dshsim.host.simulated.core.approval import ApprovalService
from dshsim.host.simulated.core.presets import AgentPresetService, log_mounted_preset
from dshsim.host.simulated.core.questions import UserQuestionService, create_question_tool
from dshsim.host.simulated.core.registries import AgentRegistry, SessionRegistry
from dshsim.host.simulated.core.scoped_registry import PRESET_SCOPE
from dshsim.host.simulated.core.session_manager import SessionManager
from dshsim.host.simulated.core.system_prompt import SystemPromptService
from dshsim.host.simulated.core.time_context import TimeContextInjector
from dshsim.host.simulated.core.token_meter import TokenMeter
from dshsim.host.simulated.core.tools import ToolService
from dshsim.host.simulated.core.turn_runner import TurnRunner
from dshsim.host.simulated.runtime import HostRuntime


class CoreServices:
    def __init__(self, runtime: HostRuntime) -> None:
        self.runtime = runtime
        self.questions = UserQuestionService(runtime)
        self.presets = AgentPresetService(runtime)
        tool_service = ToolService(runtime)
        self.agent_services = AgentServices(
            runtime,
            tool_service,
            SystemPromptService(runtime, tool_service._list_schemas),
            ApprovalService(runtime),
            TurnRunner,
        )
        self.sessions = SessionManager(self.agent_services)
        self._register_built_in_tools(tool_service)
        # DSH flushes a session's log before each step and tool call. Only a prepended listener runs earlier.
        for event_name in "agent/pre-step", "tools/execute":
            runtime.ctx.on(event_name, _flush_log)
        # A regular listener, as in DSH: a plugin's listener runs earlier only if it is prepended.
        if runtime.traits.has_request_finish:
            runtime.ctx.on("agent/request-finish", self._handle_request_finish)
        else:
            runtime.ctx.on("agent/request-error", self._handle_request_error)
        if runtime.traits.logs_mounted_preset:
            runtime.ctx.on("agent/status", log_mounted_preset)
        if runtime.traits.has_time_context:
            TimeContextInjector(runtime)

    @property
    def services(self) -> dict[str, object]:
        return {
            "agentPresets": self.presets,
            "agents": AgentRegistry(self.runtime, self.sessions),
            "approval": self.agent_services.approval,
            "sessions": SessionRegistry(self.runtime, self.sessions),
            "systemPrompt": self.agent_services.system_prompt,
            "tokenMeter": TokenMeter(self.runtime),
            "tools": self.agent_services.tools,
            "userQuestions": self.questions,
        }

    def _register_built_in_tools(self, tool_service: ToolService) -> None:
        runtime, tool_registry = self.runtime, tool_service._definitions
        scripted_tools = self.agent_services.scripted_tools = ScriptedToolRegistry(
            runtime.model,
            runtime.traits,
            request_approval=lambda request: self.agent_services.approval.request(request),
            get_agent=lambda session_id: self.sessions.drivers[session_id].agent,
            has_tool=tool_service.get,
            register_tool=lambda tool, agent: tool_registry.register(
                agent.ctx if agent else runtime.ctx, tool["name"], tool
            ),
        )
        custom_profile = runtime.custom_profile
        question_tools = (
            []
            if custom_profile and QUESTION_TOOL_PACKAGE not in custom_profile.packages
            else [create_question_tool(self.questions)]
        )
        for definition in *question_tools, *map(scripted_tools.build_definition, PRESET_TOOLS):
            tool_registry.add_built_in(None if custom_profile else PRESET_SCOPE, definition["name"], definition)
        if runtime.traits.has_working_directory and not runtime.traits.has_workspace_root:
            tool_registry.add_built_in(None, "working_directory", scripted_tools.build_definition("working_directory"))

    def _handle_request_finish(self, payload: Json, call_next: Callable[[], Any]) -> Any:
        if "failure" not in payload["reason"]:
            return call_next()
        failure_fields = {"failure": payload["reason"]["failure"], "provider": payload["config"]["provider"]}
        return self._handle_request_error(payload | failure_fields, call_next)

    def _handle_request_error(self, payload: Json, call_next: Callable[[], Any]) -> Any:
        return retry.retry_with_backoff(self.runtime, payload["agent"]._driver.log, payload, call_next)


async def _flush_log(payload: Json, call_next: Callable[[], Any]) -> Any:
    await payload["agent"]._driver.log.flush_and_wait()
    return await await_value(call_next())
