"""Construction of an agent's model requests. Only the parts that changed since the previous request are logged."""

from dshsim.cordis import AbortSignal, FrozenObject, JsError, Json, returns_promise
from dshsim.host import catalog
from dshsim.host.simulated.core.prompt_sections import PromptSectionLog
from dshsim.host.simulated.core.session import SessionLog, copy_as_lossless_json
from dshsim.host.simulated.core.system_prompt import render_parts
from dshsim.host.simulated.js_messages import create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.store.migration import SYSTEM_PROMPT_PACKAGE
from dshsim.host.turns import extract_text

_CONTEXT_SOURCE_KIND = "runtime-context"


class RequestBuilder:
    def __init__(self, runtime: HostRuntime, log: SessionLog, agent: object, agent_options: Json) -> None:
        self._runtime = runtime
        self._log = log
        self._agent = agent
        self._agent_options = agent_options
        self._has_logged_header = False
        self._starts_series = False
        self._context_source = self._runtime.build_host_source(SYSTEM_PROMPT_PACKAGE, _CONTEXT_SOURCE_KIND)
        self._context_sections: object = None
        self.section_log = (
            PromptSectionLog(self._runtime, self._log) if self._runtime.traits.logs_section_updates else None
        )
        for event in self._log.events:
            if event["type"] == "user/message":
                self.record_logged_message(event["data"])

    def build_context_message(self, assembly: Json) -> FrozenObject | None:
        """Return a message with the contexts of `assembly`, or None if they equal the last logged ones."""
        sections = render_parts(assembly, "context")
        if sections == self._context_sections:
            return None
        content = [{"type": "text", "text": "\n\n".join(section["text"] for section in sections)}]
        return self._runtime.create_message(
            "user", content, {**self._context_source, "form": "snapshot", "sections": sections}
        )

    def replace_context_message(self, messages: list[Json], assembly: Json) -> list[Json]:
        """Return `messages` with the proposed context message replaced by one that is built from `assembly`."""
        context_index = next(
            (index for index, message in enumerate(messages) if self._is_context_message(message)), len(messages)
        )
        return [
            *messages[:context_index],
            *filter(None, [self.build_context_message(assembly)]),
            *messages[context_index + 1 :],
        ]

    def record_logged_message(self, message: Json) -> None:
        if self._is_context_message(message):
            self._context_sections = message["source"].get("sections")

    async def resolve_config(self, step_position: Json, selected_route: Json, signal: AbortSignal) -> Json:
        """Return the request config that the `agent/request` waterfall produces from `selected_route`."""
        propose_config = returns_promise(lambda: _apply_route(self._build_default_config(), selected_route))
        payload = {**step_position, "signal": signal, "agent": self._agent}
        config = await self._runtime.ctx.waterfall(
            "agent/request", payload, default_handler=propose_config, target_agent=self._agent
        )
        signal.raise_if_aborted()
        if self._runtime.traits.freezes_model_per_step:
            self._require_selected_model(config, selected_route)
        if not (isinstance(config, dict) and config.get("provider") and config.get("model")):
            raise JsError(
                f'agent "{self._log.id}" has no provider/model: set AgentOptions.provider and AgentOptions.model'
                " or supply both via the agent/request waterfall"
            )
        return dict(copy_as_lossless_json(dict(config), 'session event "request/header"'))

    def _require_selected_model(self, config: object, selected_route: Json) -> None:
        if not isinstance(config, dict):
            raise create_undefined_property_error("provider")
        model_selections = config, selected_route
        quoted_routes = [
            f'"{to_js_string(route.get("provider"))}/{to_js_string(route.get("model"))}"' for route in model_selections
        ]
        quoted_efforts = [f'"{route.get("reasoningEffort", "adapter default")}"' for route in model_selections]
        for field_label, (proposed_value, fixed_value) in ("", quoted_routes), ("reasoning effort ", quoted_efforts):
            if proposed_value != fixed_value:
                raise JsError(
                    f'agent "{self._log.id}": agent/request proposed {field_label}{proposed_value}'
                    f" after step preparation fixed {fixed_value}; use agent.model.select() before step preparation"
                )

    def log_system_prompt(
        self, step_position: Json, system_prompt: str, tool_schemas: list[Json], config: Json
    ) -> None:
        previous_event = self._log.get_latest_event("system/message")
        if previous_event and extract_text(previous_event["data"]["message"]["content"]) == system_prompt:
            return
        message_source = self._runtime.build_host_source(SYSTEM_PROMPT_PACKAGE, "system-prompt")
        event_data = {
            **step_position,
            "message": self._runtime.create_message(
                "system", [{"type": "text", "text": system_prompt}], message_source
            ),
        }
        stays_in_history = "systemPromptUpdate" in catalog.build_request_context(self._runtime.shape, config)
        if previous_event is None or (stays_in_history and tool_schemas == self.get_logged_header().get("tools", [])):
            self._log.append_to_surface("system/message", event_data)
        else:
            self._log.append_to_surface("system/message", event_data, replaced_seq=previous_event["seq"])
            self._starts_series = True

    def log_header(self, step_position: Json, system_prompt: str, tool_schemas: list[Json], config: Json) -> None:
        log, shape, previous_header = self._log, self._runtime.shape, self.get_logged_header()
        adapter_defaults = {
            key: value for key, value in catalog.get_request_defaults(shape, config).items() if key not in config
        }
        header: Json = {
            "config": config | adapter_defaults,
            "adapterDefaults": dict.fromkeys(adapter_defaults, True),
            "system": "" if shape.traits.logs_system_prompt else system_prompt,
            "tools": tool_schemas,
        }
        header = {key: value for key, value in header.items() if value}
        may_start_series = self._has_logged_header or shape.traits.resumption_starts_series
        series_fields = {"startsSeries": True} if self._starts_series and may_start_series else {}
        if not self._has_logged_header or header != previous_header:
            header_reason = "change" if self._has_logged_header else "resume" if previous_header else "initial"
            header_event = log.append("request/header", {"header": header, "reason": header_reason, **series_fields})
            if previous_header and shape.traits.logs_tool_changes:
                self._log_tool_changes(
                    step_position, previous_header.get("tools", []), tool_schemas, header_event["seq"]
                )
        elif series_fields:
            log.append("request/header", {"header": header, "reason": "series"})
        self._has_logged_header, self._starts_series = True, False
        if log.get_latest_data("request/context") != (request_context := catalog.build_request_context(shape, config)):
            log.append("request/context", request_context)

    def _log_tool_changes(
        self, step_position: Json, previous_tools: list[Json], current_tools: list[Json], header_seq: int
    ) -> None:
        previous_names, current_names = (
            [tool["name"] for tool in tool_schemas] for tool_schemas in (previous_tools, current_tools)
        )
        addition_blocks = [
            {"type": "tool-addition", "toolName": tool_name}
            for tool_name in current_names
            if tool_name not in previous_names
        ]
        removal_blocks = [
            {"type": "tool-removal", "toolName": tool_name}
            for tool_name in previous_names
            if tool_name not in current_names
        ]
        if addition_blocks or removal_blocks:
            message = self._runtime.create_message(
                "developer", addition_blocks + removal_blocks, {"kind": "tool-registry"}
            )
            event_data = {**step_position, "message": message, **({"headerSeq": header_seq} if addition_blocks else {})}
            self._log.append_to_surface("developer/message", event_data)

    def _is_context_message(self, message: Json) -> bool:
        return bool(self._context_source.items() <= message["source"].items())

    def get_logged_header(self) -> Json:
        return dict((self._log.get_latest_data("request/header") or {}).get("header", {}))

    def _build_default_config(self) -> Json:
        if self._has_logged_header:
            header = self.get_logged_header()
            return {
                key: value for key, value in header["config"].items() if key not in header.get("adapterDefaults", ())
            }
        agent_options = self._agent_options
        option_keys = (
            "provider",
            "model",
            "maxTokens",
            *([] if self._runtime.shape.is_legacy else ["reasoningEffort"]),
        )
        return {"provider": "", "model": ""} | {key: agent_options[key] for key in option_keys if key in agent_options}


def _apply_route(config: Json, selected_route: Json) -> Json:
    """Return `config` with the provider, model and reasoning effort of `selected_route`, if that is not empty."""
    if not selected_route:
        return config
    return {key: value for key, value in config.items() if key != "reasoningEffort"} | selected_route
