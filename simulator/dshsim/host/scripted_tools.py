"""Stub tools for scripted calls, on both simulated and real hosts. The stubs have no side effects."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dshsim.cordis import AbortedError, Dispose, JsError, Json
from dshsim.errors import CouldNotRun
from dshsim.host.script import NeedApproval, Recorded, Tool
from dshsim.host.scripted_model import ScriptedModel, ToolInvocation
from dshsim.host.traits import Traits
from dshsim.host.turns import QUESTION_TOOL, STUB_TOOL_SUFFIX

PRESET_TOOLS = ("bash", "read")

_ESCALATED_SANDBOX_MODE = "danger-full-access"
ESCALATION_REASON_PREFIX = f"escalate sandbox to {_ESCALATED_SANDBOX_MODE}: "
_APPROVAL_ERROR_MESSAGES = {
    "rejected": f'the user rejected escalating this command to "{_ESCALATED_SANDBOX_MODE}"',
    "cancelled": f'approval for escalating to "{_ESCALATED_SANDBOX_MODE}" was cancelled',
    "unavailable": (
        f'sandbox escalation to "{_ESCALATED_SANDBOX_MODE}" requires approval, but no approval channel is available'
    ),
}
_DISPLAY_REASONS = {
    "en": f"Allow this operation with {_ESCALATED_SANDBOX_MODE} permissions: ",
    "zh": f"允许本次操作使用 {_ESCALATED_SANDBOX_MODE} 权限：",
}


class ScriptedToolRegistry:
    """Registers a stub tool for each scripted call, and implements the stubs."""

    def __init__(
        self,
        model: ScriptedModel,
        traits: Traits,
        *,
        request_approval: Callable[[Json], Any],
        get_agent: Callable[[str], Any],
        has_tool: Callable[[str, Any], object],
        register_tool: Callable[[Json, Any], Dispose],
    ) -> None:
        """Install the tool hooks on `model`.

        The last argument of `has_tool` and `register_tool` is an agent. None registers the tool for all agents.
        """
        self._model = model
        self._traits = traits
        self._request_approval = request_approval
        self._get_agent = get_agent
        self._has_tool = has_tool
        self._register_tool = register_tool
        self._latest_calls: dict[str, list[ToolInvocation]] = {}
        """The calls of the latest response, by session id."""
        self._shadow_tool_disposers: defaultdict[object, dict[str, Dispose]] = defaultdict(dict)
        """The disposers of the agent-scoped stubs that shadow other tools, by agent and tool name."""
        self._generated_tool_disposers: list[Dispose] = []
        self._scripted_tool_names = set(PRESET_TOOLS)
        self._claimed_messages: dict[str, list[Json]] = {}
        self._scripted_call_names: dict[str, dict[str, str]] = {}
        """By session and call id, the names of the tools that dshsim has registered for the latest response."""
        model.prepare_tools, model.unregister_generated_tools, model.validate_tool_result = (
            self._prepare_tools,
            self._unregister_generated_tools,
            self._require_known_tool,
        )

    def prepare_step(self, session_id: str, claimed_message: Json | None = None) -> None:
        """Register the tools for the next response of `session_id`, on a host that freezes tools per step.

        Call it without `claimed_message` at `turn/start` and `step/end`, and then with each message that the next
        step claims from the inbox.
        """
        messages = [*self._claimed_messages.get(session_id, ()), claimed_message] if claimed_message else []
        self._claimed_messages[session_id] = messages
        self._register_tools(session_id, self._model.peek_calls(session_id, messages))

    def _require_known_tool(self, session_id: str, tool_result: Json) -> None:
        """Raise `CouldNotRun` if `tool_result` is an UNKNOWN_TOOL error for a stub registered for `session_id`."""
        is_unknown_tool = (tool_result.get("error") or {}).get("code") == "UNKNOWN_TOOL"
        if is_unknown_tool and (
            tool_name := self._scripted_call_names.get(session_id, {}).get(tool_result["message"]["source"]["callId"])
        ):
            raise CouldNotRun(f'dshsim did not register the scripted tool "{tool_name}" in time for DSH to call it')

    def _unregister_generated_tools(self) -> None:
        while self._generated_tool_disposers:
            self._generated_tool_disposers.pop()()
        self._scripted_tool_names = set(PRESET_TOOLS)

    def _prepare_tools(self, session_id: str, calls: list[ToolInvocation]) -> list[ToolInvocation]:
        calls = self._latest_calls[session_id] = self._register_tools(session_id, calls)
        for call in calls:
            if isinstance(call.action, Tool) and call.name not in self._scripted_tool_names:
                self._model.plugin_calls[session_id, call.id] = call.action
        self._scripted_call_names[session_id] = {
            call.id: call.name
            for call in calls
            if (_is_simulation_only(call) or call.name in self._scripted_tool_names)
            # If the plugin hides a tool from an agent, the resulting error is not attributed to dshsim.
            and self._has_tool(call.name, self._get_agent(session_id))
        }
        return calls

    def _register_tools(self, session_id: str, calls: Sequence[ToolInvocation]) -> list[ToolInvocation]:
        """Register the tools of `calls` for `session_id`, and return the calls with the registered tool names."""
        if not (calls or self._shadow_tool_disposers):
            return []
        agent = self._get_agent(session_id)
        disposers = self._shadow_tool_disposers.get(agent, {})
        # Stop shadowing a plugin's tool when the turn ends, or when the script calls that tool explicitly.
        for tool_name in sorted(disposers.keys() - {call.name for call in calls if _is_simulation_only(call)}):
            if not calls or any(call.name == tool_name for call in calls):
                disposers.pop(tool_name)()
        if not disposers:
            self._shadow_tool_disposers.pop(agent, None)
        return [self._ensure_tool_registered(agent, call) for call in calls]

    def _ensure_tool_registered(self, agent: object, invocation: ToolInvocation) -> ToolInvocation:
        """Register a stub for `invocation` if it needs one, and return the invocation with the registered name."""
        tool_name = invocation.name
        if _is_simulation_only(invocation):
            tool_name = next(
                (
                    candidate_name
                    for candidate_name in (tool_name, tool_name + STUB_TOOL_SUFFIX)
                    if self._try_shadow_tool(agent, candidate_name)
                ),
                "",
            )
            if not tool_name:
                raise CouldNotRun(f'DSH would not let dshsim stand in for the tool "{invocation.name}"')
        elif tool_name != QUESTION_TOOL and not self._has_tool(tool_name, agent):
            self._generated_tool_disposers.append(self._register_tool(self.build_definition(tool_name), None))
            self._scripted_tool_names.add(tool_name)
        return replace(invocation, name=tool_name)

    def _try_shadow_tool(self, agent: Any, tool_name: str) -> bool:
        """Register the stub `tool_name` in the scope of `agent`, shadowing any global tool. Return True on success.

        Registration fails if the plugin has already registered `tool_name` for `agent`, or if DSH reserves the name.
        """
        disposers, session_id = self._shadow_tool_disposers[agent], agent.id

        def is_concurrent(arguments: Json) -> bool:
            calls = self._latest_calls[session_id]
            return any(call.is_concurrent and (call.name, call.arguments) == (tool_name, arguments) for call in calls)

        if tool_name != QUESTION_TOOL and tool_name not in disposers:
            with contextlib.suppress(JsError):
                disposers[tool_name] = self._register_tool(
                    self.build_definition(tool_name) | {"isConcurrencySafe": is_concurrent}, agent
                )
        return tool_name in disposers

    def build_definition(self, name: str) -> Json:
        """Return the DSH tool definition of a stub called `name`."""
        return {
            "name": name,
            "description": "Scripted by dshsim.",
            "parameters": {"type": "object"},
            "output": {"schema": {"type": "string"}, "render": lambda _, text: [{"type": "text", "text": text}]},
            "execute": self._execute_call,
        }

    async def _execute_call(self, arguments: Json, execution: Json) -> str:
        action = next(
            invocation.action
            for invocation in self._latest_calls[execution["agent"].id]
            if invocation.id == execution["callId"]
        )
        if isinstance(action, NeedApproval):
            await self._require_approval(execution, ESCALATION_REASON_PREFIX + action.justification)
            return action.output
        assert isinstance(action, Tool | Recorded)
        if isinstance(action, Recorded) and action.reason is not None:
            await self._require_approval(
                execution, action.reason, rejection_message=action.result if action.fails else None
            )
        # DSH reports the call as aborted if the tool returns after its signal has aborted.
        with contextlib.suppress(AbortedError):
            await execution["signal"].race(asyncio.sleep(action.seconds))
            if action.fails:
                raise JsError(action.result)
        return action.result

    async def _require_approval(self, execution: Json, reason: str, rejection_message: str | None = None) -> None:
        approval_request = {
            "agent": execution["agent"],
            "toolName": execution["name"],
            "callId": execution["callId"],
            "reason": reason,
            "signal": execution["signal"],
        }
        if self._traits.approval_has_display_reason and reason.startswith(ESCALATION_REASON_PREFIX):
            justification = reason.removeprefix(ESCALATION_REASON_PREFIX)
            approval_request["displayReason"] = {
                language: prefix + justification for language, prefix in _DISPLAY_REASONS.items()
            }
        approval_outcome = await self._request_approval(approval_request)
        if approval_outcome in _APPROVAL_ERROR_MESSAGES:
            raise JsError(rejection_message or _APPROVAL_ERROR_MESSAGES[approval_outcome])


def _is_simulation_only(invocation: ToolInvocation) -> bool:
    """Return whether `invocation` must reach only a stub, because its arguments come from a feature file."""
    return isinstance(invocation.action, Recorded | NeedApproval)
