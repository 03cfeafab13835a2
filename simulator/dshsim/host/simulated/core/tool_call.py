"""The execution of one tool call, from `tool/call` through the listeners and the tool to `tool/result`."""

import json
from typing import Any

lazy import jsonschema

from dshsim.cordis import (
    AbortSignal,
    FrozenObject,
    IdentityObject,
    JsError,
    Json,
    await_plugin,
    call_plugin,
    create_not_simulated_error,
    returns_promise,
)
from dshsim.host.simulated.core.agent import AgentDriver
from dshsim.host.simulated.core.session import copy_as_lossless_json
from dshsim.host.simulated.js_messages import create_type_error

_DENIAL_MESSAGE_TEMPLATES = {
    "rejected": 'the user rejected tool "{}"',
    "cancelled": 'approval for tool "{}" was cancelled',
    "unavailable": 'tool "{}" requires approval, but no approval channel is available',
}


def _build_error_result(message: str, **error_info: object) -> Json:
    error = {"message": message, **({"info": error_info} if error_info else {})}
    return {"content": [{"type": "text", "text": f"Error: {message}"}], "isError": True, "error": error}


def _convert_error_to_result(error: JsError) -> Json:
    """Convert `error` to a tool result. DSH keeps the name and code only for a `HarnessError`."""
    has_harness_code = "code" in error.properties and (error.class_names is None or "HarnessError" in error.class_names)
    return _build_error_result(
        str(error), **({"name": error.name, "code": error.properties["code"]} if has_harness_code else {})
    )


def _append_contexts(tool_result: Json, context_messages: list[Json]) -> Json:
    return (
        tool_result | {"additionalContexts": [*tool_result.get("additionalContexts", ()), *context_messages]}
        if context_messages
        else tool_result
    )


class ToolCall:
    def __init__(self, driver: AgentDriver, step_position: Json, call_block: Json, signal: AbortSignal) -> None:
        self._driver = driver
        self._step_position = step_position
        self._call_block = call_block
        self._signal = signal
        self._tool_service = driver.agent_services.tools
        self._tool_name: str = call_block["name"]
        self._has_started = self._concludes_turn = False
        self._deferred_contexts: list[Json] = []
        self._step_tools = driver.step_tools
        tool = self._step_tools.find_tool(self._tool_name) if driver.runtime.traits.execution_has_definition else None
        self._execution = IdentityObject(
            **self._step_tools.payload_fields,
            **({"definition": tool} if tool else {}),
            callId=call_block["id"],
            rootCallId=call_block["id"],
            name=self._tool_name,
            arguments=FrozenObject(json.loads(call_block["arguments"])),
            agent=driver.agent,
            signal=signal,
            deferContext=self._deferred_contexts.append,
            concludeTurn=lambda: setattr(self, "_concludes_turn", True),
        )

    @property
    def is_concurrent(self) -> bool:
        tool = self._step_tools.find_tool(self._tool_name) or {}
        try:
            return (
                "isConcurrencySafe" in tool
                and call_plugin(tool["isConcurrencySafe"], self._execution["arguments"]) is True
            )
        except JsError:
            return False

    def log_call(self) -> None:
        call_fields = {
            "callId": self._call_block["id"],
            "name": self._tool_name,
            "arguments": self._call_block["arguments"],
        }
        self._call_seq = self._driver.log.append("tool/call", {**self._step_position, **call_fields})["seq"]

    async def run(self) -> Json | JsError:
        try:
            return await self._authorize_call() or await self._dispatch_execution()
        except JsError as error:
            return error

    async def commit(self, outcome: Json | JsError) -> bool:
        """Post-process and log `outcome`. Return whether the tool concluded the turn."""
        driver = self._driver
        try:
            if isinstance(outcome, JsError):
                raise outcome
            tool_result = copy_as_lossless_json(await self._post_process_result(outcome), "the tool's result")
        except JsError as error:
            tool_result = _convert_error_to_result(error)
        driver.runtime.ctx.emit("tools/result", self._execution, tool_result, target_agent=driver.agent)
        self._log_result(tool_result)
        for context_message in tool_result.get("additionalContexts", ()):
            driver.inbox.add("next-step", FrozenObject(context_message))
        return "concludesTurn" in tool_result

    def skip(self) -> None:
        """Log the call with an aborted result, without executing the tool."""
        self.log_call()
        self._log_result(self._build_aborted_result())

    def _log_result(self, tool_result: Json) -> None:
        event_data = {**self._step_position, "message": self._build_result_message(tool_result)}
        event_data |= {"error": tool_result["error"]["info"]} if "info" in tool_result.get("error", ()) else {}
        event_data |= {"meta": tool_result["meta"]} if "meta" in tool_result else {}
        self._driver.log.append_to_surface("tool/result", event_data, [self._call_seq])

    async def _authorize_call(self) -> Json | None:
        """Run `tools/pre-execute`, the approval and the guards. Return an error result, or None if the tool may run."""
        decision = await self._run_waterfall(
            "tools/pre-execute", default_handler=returns_promise(lambda: {"kind": "allow"})
        )
        denial_reason = decision.get("reason") if decision.get("kind") not in ("allow", "ask") else None
        denial_info: Json = {}
        if decision.get("kind") == "ask":
            approval_request = {
                "agent": self._driver.agent,
                "toolName": self._tool_name,
                "callId": self._call_block["id"],
            }
            approval_request |= {
                "signal": self._signal,
                **({"reason": decision["reason"]} if "reason" in decision else {}),
            }
            approval_outcome = await self._driver.agent_services.approval.request(approval_request)
            denial_reason = _DENIAL_MESSAGE_TEMPLATES.get(approval_outcome, "").format(self._tool_name)
            if denial_reason and self._driver.runtime.traits.denials_have_codes:
                denial_info = {"name": "ApprovalError", "code": f"APPROVAL_{approval_outcome.upper()}"}
        if self._signal.aborted:
            return self._build_aborted_result()
        denial_reason = denial_reason or self._tool_service._find_denial_reason(self._execution)
        return _build_error_result(denial_reason, **denial_info) if denial_reason else None

    async def _dispatch_execution(self) -> Json:
        tool_result = await self._run_waterfall("tools/execute", default_handler=self._execute_tool)
        tool_result = (
            self._build_aborted_result() if self._signal.aborted and not tool_result.get("isError") else tool_result
        )
        return _append_contexts(tool_result, self._deferred_contexts)

    async def _execute_tool(self) -> Json:
        if (tool := self._step_tools.find_tool(self._tool_name)) is None:
            return _build_error_result(
                f'unknown tool "{self._tool_name}"', name="ToolNotFoundError", code="UNKNOWN_TOOL"
            )
        self._has_started, kernel = True, self._driver.runtime.kernel
        deadline_ms = kernel.unix_ms + tool.get("timeoutMs", float("inf"))
        try:
            output_value = await await_plugin(tool["execute"], self._execution["arguments"], self._execution)
            if kernel.unix_ms > deadline_ms:
                raise create_not_simulated_error(f'the timeout of its tool "{self._tool_name}"')
            return self._build_success_result(tool["output"], output_value)
        except JsError as error:
            return _convert_error_to_result(error)

    def _build_success_result(self, output_spec: Json, output_value: Any) -> Json:
        try:
            output_value = copy_as_lossless_json(output_value, "the value")
            error_message = _find_schema_error(output_spec.get("schema", {}), output_value)
        except JsError:
            error_message = "value is not lossless JSON"
        if error_message:
            message = f'tool "{self._tool_name}" returned invalid output: {error_message}'
            raise JsError(message, name="ToolOutputError", code="INVALID_TOOL_OUTPUT")
        arguments = self._execution["arguments"]
        tool_result = {
            "isError": False,
            "value": output_value,
            "content": call_plugin(output_spec["render"], arguments, output_value),
        }
        if build_meta := output_spec.get("presentationMeta"):
            tool_result["meta"] = call_plugin(build_meta, arguments, output_value)
        return tool_result | ({"concludesTurn": True} if self._concludes_turn else {})

    async def _post_process_result(self, tool_result: Json) -> Json:
        decision = await self._run_waterfall(
            "tools/post-execute", tool_result, default_handler=returns_promise(lambda: {"kind": "accept"})
        )
        context_messages = self._driver.repeated_call_detector.record_call(
            self._tool_name, self._execution["arguments"]
        )
        context_messages += decision.get("additionalContexts", ())
        if decision.get("kind") == "block":
            text = "\n".join(block.get("text", "") for block in decision["feedback"])
            return _append_contexts(
                {"content": decision["feedback"], "isError": True, "error": {"message": text}}, context_messages
            )
        if "value" in decision:
            raise create_not_simulated_error('a decision of "tools/post-execute" that replaces the value')
        return _append_contexts(
            tool_result | ({"content": decision["content"]} if "content" in decision else {}), context_messages
        )

    async def _run_waterfall(self, event_name: str, *args: object, default_handler: Any) -> Json:
        driver = self._driver
        listener_result = await driver.runtime.ctx.waterfall(
            event_name, self._execution, *args, default_handler=default_handler, target_agent=driver.agent
        )
        if not isinstance(listener_result, dict):
            raise create_type_error(f'a listener of "{event_name}" gave no result')
        return listener_result

    def _build_aborted_result(self) -> Json:
        if self._has_started:
            return _build_error_result("tool call aborted", name="AbortError", code="ABORTED")
        return _build_error_result(
            "tool call aborted before dispatch", name="AbortError", code="ABORTED_BEFORE_DISPATCH"
        )

    def _build_result_message(self, tool_result: Json) -> Json:
        runtime, call_id = self._driver.runtime, self._call_block["id"]
        result_fields = {"toolCallId": call_id, "content": tool_result["content"], "isError": tool_result["isError"]}
        message_source = {"kind": "tool", "callId": call_id}
        if runtime.traits.results_have_tool_role:
            return {**runtime.create_message("tool", [], message_source), **result_fields}
        return runtime.create_message("user", [{"type": "tool-result", **result_fields}], message_source)


def _find_schema_error(schema: Json, value: object) -> str | None:
    if schema == {"type": "string" if isinstance(value, str) else isinstance(value, dict) and "object"}:
        return None
    return next((error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(value)), None)
