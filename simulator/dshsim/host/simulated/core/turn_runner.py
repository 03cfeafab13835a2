"""One turn of the agent loop: a sequence of steps, each with a model request and optional tool calls."""

from typing import Any

from dshsim.cordis import (
    AbortedError,
    AbortSignal,
    FrozenObject,
    JsError,
    Json,
    await_plugin,
    create_not_simulated_error,
    returns_promise,
)
from dshsim.host import catalog
from dshsim.host.script import Fail
from dshsim.host.scripted_model import ModelResponse
from dshsim.host.simulated.core import retry
from dshsim.host.simulated.core.agent import AgentDriver
from dshsim.host.simulated.core.call_pool import run_tool_calls
from dshsim.host.simulated.core.inbox import InboxTarget
from dshsim.host.simulated.core.model_errors import build_failure
from dshsim.host.simulated.core.response_stream import ResponseStream, wait_for_model
from dshsim.host.simulated.core.session import copy_as_lossless_json
from dshsim.host.simulated.core.step_tools import StepTools
from dshsim.host.simulated.core.system_prompt import render_parts
from dshsim.host.simulated.core.title_generator import TitleGenerator
from dshsim.host.simulated.core.tool_call import ToolCall
from dshsim.host.simulated.host_io import wait_for_io
from dshsim.host.simulated.js_messages import create_undefined_property_error


class TurnRunner:
    """The executor of one turn. The constructor opens the turn synchronously, as `followup` does on real DSH."""

    def __init__(self, driver: AgentDriver, signal: AbortSignal) -> None:
        self._driver = driver
        self._runtime = driver.runtime
        self._log = driver.log
        self._signal = signal
        self._title_generator = TitleGenerator(driver.runtime, driver.log)
        turn_number = driver.log.last_turn_number + 1
        self._step_position = {"turn": turn_number, "step": 0}
        self._log.append("turn/start", {"turn": turn_number})
        self._claim_messages("next-turn")

    async def run(self) -> bool:
        """Run the turn to its end, and return whether the agent may continue with a queued turn."""
        end_reason: Json | None
        try:
            end_reason = await self._run_steps()
        except (AbortedError, JsError) as error:
            if self._runtime.traits.requeues_claimed_messages:
                self._driver.inbox.requeue_claimed()
            if isinstance(error, AbortedError) or self._signal.aborted:
                end_reason = self._build_abort_reason()
            else:
                failure = error.properties.get("failure") or {"message": str(error), "code": "UNKNOWN"}
                end_reason = {"kind": "error", "error": failure}
                self._emit_error(error)
        if end_reason == {"kind": "aborted", "reason": None}:
            # A signal aborted without a cause has an exception as its reason, so DSH fails to log `turn/end`.
            self._emit_error(JsError('session event "turn/end" carries non-JSON-serializable data'))
        else:
            self._log.append("turn/end", {"turn": self._step_position["turn"], "reason": end_reason})
        self._title_generator.set_fallback_title()
        return end_reason == {"kind": "completed"} and self._step_position["step"] > 0

    def _build_abort_reason(self) -> Json | None:
        cancel_cause = self._signal.reason
        if not self._runtime.traits.checks_cancel_cause:
            return {"kind": "aborted", "reason": cancel_cause}
        match cancel_cause:
            case {"kind": "user" | "parent" | "disposed" as cause_kind}:
                return {"kind": "aborted", "reason": {"kind": cause_kind}}
            case {"kind": "hook", "reason": hook_reason}:
                return {"kind": "aborted", "reason": {"kind": "hook", "reason": hook_reason}}
        return None

    def _emit_error(self, error: JsError) -> None:
        self._driver.emit_event("agent/error", {**self._step_position, "error": error})

    async def _run_steps(self) -> Json:
        inbox, turn_number = self._driver.inbox, self._step_position["turn"]
        is_model_finished = False
        while True:
            self._require_model()
            self._ensure_working_directory()
            assembly = await self._driver.assemble_prompt(self._signal)
            await wait_for_io(self._runtime.traits.step_preparation_operations)
            self._signal.raise_if_aborted()
            messages = await self._dispatch_pre_step(assembly)
            if messages is None:
                return {"kind": "blocked"}
            if not messages and (is_model_finished or self._step_position["step"] == 0):
                return {"kind": "completed"}
            self._step_position = {"turn": turn_number, "step": self._step_position["step"] + 1}
            self._log.append("step/start", self._step_position)
            inbox.claimed_messages.clear()
            try:
                is_model_finished = await self._run_step(assembly, messages)
            finally:
                if not self._runtime.kernel.halt_error:
                    self._log.append("step/end", self._step_position)
            self._signal.raise_if_aborted()
            if is_model_finished and not inbox.queues["next-step"]:
                await self._runtime.ctx.serial(
                    "agent/turn-stopping", self._build_payload(turn=turn_number), target_agent=self._driver.agent
                )
                self._signal.raise_if_aborted()
                if not inbox.queues["next-step"]:
                    return {"kind": "completed"}
            self._claim_messages("next-step")

    def _claim_messages(self, target_queue: InboxTarget) -> None:
        driver = self._driver
        self._claimed_messages = driver.inbox.claim(target_queue, self._step_position["turn"])
        if self._runtime.traits.freezes_tools_per_step:
            for message in None, *self._claimed_messages:
                driver.agent_services.scripted_tools.prepare_step(self._log.id, message)
        driver.step_tools = StepTools(self._runtime.traits, driver.agent_services.tools, driver.agent)

    def _require_model(self) -> None:
        if self._runtime.traits.freezes_model_per_step and not self._driver.get_selection():
            raise JsError(
                f'agent "{self._log.id}" has no provider/model: set AgentOptions.provider and AgentOptions.model'
                " or record a model selection"
            )

    def _ensure_working_directory(self) -> None:
        log = self._log
        event_type = "workspace-root/change" if self._runtime.traits.has_workspace_root else "working-directory/change"
        has_cwd = "cwd" in log.header or log.get_latest_data(event_type)
        if self._runtime.traits.has_working_directory and not has_cwd:
            log.append(event_type, {"cwd": str(self._runtime.directories.cwd)})

    async def _dispatch_pre_step(self, assembly: Json) -> list[Json] | None:
        """Dispatch `agent/pre-step` for `assembly`. Return the step's messages, or None if a listener rejects it."""
        context_message = self._driver.request_builder.build_context_message(assembly)
        self._driver.repeated_call_detector.reset_on_user_message([*self._claimed_messages])

        def build_enter_decision() -> Json:
            return {"kind": "enter", "messages": [*self._claimed_messages, *filter(None, [context_message])]}

        payload = self._build_payload(
            messages=self._claimed_messages, turn=self._step_position["turn"], step=self._step_position["step"] + 1
        )
        payload |= (
            {"modelSelection": self._driver.selected_route} if self._runtime.traits.freezes_model_per_step else {}
        )
        decision = await self._run_waterfall("agent/pre-step", payload, build_enter_decision)
        match decision:
            case {"kind": "reject"}:
                return None
            case {"messages": list(messages)}:
                return list(copy_as_lossless_json(messages, 'session event "user/message"'))
        raise create_undefined_property_error("kind")

    async def _run_step(self, assembly: Json, messages: list[Json]) -> bool:
        """Run one step from `assembly` and `messages`. Return whether no tool was called or one concluded the turn."""
        request_builder, step_position = self._driver.request_builder, self._step_position
        if not self._runtime.traits.logs_system_prompt:
            self._log_messages(messages)
        system_prompt = "\n\n".join(section["text"] for section in render_parts(assembly, "section"))
        tool_schemas = copy_as_lossless_json(assembly["tools"], 'session event "request/header"')
        while True:
            request_config = await request_builder.resolve_config(
                step_position, self._driver.selected_route, self._signal
            )
            route = {"provider": request_config["provider"], "model": request_config["model"]}
            self._title_generator.set_fallback_title()
            if route["provider"] == catalog.PROVIDER and (
                error_message := catalog.find_reasoning_effort_error(request_config)
            ):
                raise _create_llm_error({"message": error_message, "code": "UNSUPPORTED_REASONING_EFFORT"})
            if self._runtime.traits.refreshes_context:
                refreshed_assembly = self._driver.agent_services.system_prompt._refresh_contexts(
                    assembly, self._driver.agent, self._signal
                )
                messages = request_builder.replace_context_message(messages, refreshed_assembly)
            if request_builder.section_log:
                request_builder.section_log.log_updates(step_position, assembly["sections"])
            elif self._runtime.traits.logs_system_prompt:
                request_builder.log_system_prompt(step_position, system_prompt, tool_schemas, request_config)
            self._log_messages(messages)
            request_builder.log_header(step_position, system_prompt, tool_schemas, request_config)
            response_stream = ResponseStream(self._driver, step_position, route)
            self._title_generator.set_fallback_title()
            self._title_generator.request_model_title(route)
            if (tool_call_blocks := await self._run_attempt(response_stream, route)) is not None:
                break
        tool_calls = [ToolCall(self._driver, step_position, block, self._signal) for block in tool_call_blocks]
        return not tool_calls or await run_tool_calls(tool_calls, self._signal)

    async def _run_attempt(self, response_stream: ResponseStream, route: Json) -> list[Json] | None:
        """Send one request on `route` and return its tool calls, or None if the request must be retried."""
        start_time_ms, tool_call_blocks = self._runtime.kernel.unix_ms, []
        response = await self._send_model_request(response_stream, route)
        if isinstance(response, ModelResponse):
            tool_call_blocks = await response_stream.emit_response(response, self._signal)
        else:
            response_stream.fail(response)
        try:
            listener_action = await self._dispatch_outcome(response_stream, route, start_time_ms)
        except AbortedError, JsError:
            if isinstance(response, ModelResponse):
                (response_stream.interrupt if self._signal.aborted else response_stream.discard)()
            raise
        if isinstance(listener_action, dict) and listener_action.get("kind") == "retry":
            if isinstance(response, ModelResponse):
                response_stream.discard()
            if self._runtime.traits.has_request_finish and (before_resend := listener_action.get("beforeResend")):
                await await_plugin(before_resend)
                self._signal.raise_if_aborted()
            return None
        if not isinstance(response, ModelResponse):
            raise _create_llm_error(response)
        response_stream.commit()
        return tool_call_blocks

    def _log_messages(self, messages: list[Json]) -> None:
        """Log `messages` and remove them from the list, so that a retry does not log them again."""
        while messages:
            event = self._log.append_to_surface("user/message", messages.pop(0))
            self._driver.request_builder.record_logged_message(event["data"])
            self._title_generator.record_user_message(event)

    async def _send_model_request(self, response_stream: ResponseStream, route: Json) -> ModelResponse | Json:
        """Send a request on `route`, and return the model's response or a failure object."""
        runtime, log = self._runtime, self._log
        runtime.require_no_listeners("llm/stream")
        last_sent_seq = len(log.events) - 1
        try:
            log.flush()
            if route["provider"] != catalog.PROVIDER:
                if route["provider"] in catalog.get_provider_names_by_id(runtime.shape):
                    raise create_not_simulated_error(f"the provider {route['provider']}")
                return {"message": f'no adapter registered for provider "{route["provider"]}"', "code": "NO_ADAPTER"}
            await wait_for_model(runtime.kernel.loop, 0, self._signal)
            response = runtime.model.generate_response(log.id)
            if isinstance(response, ModelResponse):
                log.record_delivery(last_sent_seq)
            if response.seconds:
                await wait_for_model(runtime.kernel.loop, response.seconds, self._signal)
        except AbortedError, JsError:
            response_stream.interrupt()
            raise
        return build_failure(runtime.traits, response) if isinstance(response, Fail) else response

    async def _dispatch_outcome(self, response_stream: ResponseStream, route: Json, start_time_ms: int) -> object:
        """Dispatch the outcome of `response_stream` to the listeners, and return their action."""
        payload = self._build_payload(**self._step_position)
        if route["provider"] == catalog.PROVIDER:
            payload["retryPolicy"] = retry.build_retry_policy(self._runtime.traits)
        if self._runtime.traits.has_request_finish:
            payload |= {
                "attemptId": response_stream.attempt_id,
                "reason": response_stream.finish_reason,
                **response_stream.usage,
            }
            payload |= {"config": self._driver.request_builder.get_logged_header()["config"]}
            payload |= {"startTime": start_time_ms, "endTime": self._runtime.kernel.unix_ms}
            return await self._run_waterfall("agent/request-finish", payload, lambda: None)
        if failure := response_stream.finish_reason.get("failure"):
            payload |= {"provider": route["provider"], "failure": failure}
            return await self._run_waterfall("agent/request-error", payload, lambda: None)
        return None

    async def _run_waterfall(self, event_name: str, payload: Json, default_handler: Any) -> Any:
        listener_result = await self._runtime.ctx.waterfall(
            event_name, payload, default_handler=returns_promise(default_handler), target_agent=self._driver.agent
        )
        self._signal.raise_if_aborted()
        return listener_result

    def _build_payload(self, **fields: Any) -> Json:
        return {**fields, "signal": self._signal, "agent": self._driver.agent}


def _create_llm_error(failure: Json) -> JsError:
    return JsError(failure["message"], name="LlmError", code=failure["code"], failure=FrozenObject(failure))
