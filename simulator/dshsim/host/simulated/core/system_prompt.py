"""The `systemPrompt` service. The built-in parts have DSH's names and order, but placeholder text."""

import math
import re
from collections.abc import Callable
from typing import Any

from dshsim.cordis import (
    AbortSignal,
    Dispose,
    JsError,
    Json,
    Service,
    call_plugin,
    create_not_simulated_error,
    get_caller_context,
    returns_promise,
)
from dshsim.host.simulated.core.scoped_registry import PRESET_SCOPE, ScopedRegistry, format_per_agent_hint
from dshsim.host.simulated.js_messages import create_type_error, create_undefined_property_error
from dshsim.host.simulated.runtime import HostRuntime

_VARIABLE_PATTERN = re.compile(r"\{\{([^{}]*)\}\}")

_WEB_SECTION_ORDERS = {"ui:deliverable-file-references": 9000, "harness:source": 10_000, "app:web-surface": 10_100}


def _create_logged_value_provider(event_type: str, field_name: str) -> Callable[[Json], str]:
    return lambda context: (
        f"{event_type} is {(context['agent']._driver.log.get_latest_data(event_type) or {}).get(field_name)}."
    )


class SystemPromptService(Service):
    def __init__(self, runtime: HostRuntime, get_tool_schemas: Callable[[object], list[Json]]) -> None:
        super().__init__(*runtime.get_host_object_args("systemPrompt"))
        self._runtime = runtime
        self._get_tool_schemas = get_tool_schemas

        def create_registry(part_kind: str, hint_kind: str) -> ScopedRegistry[Any]:
            return ScopedRegistry(
                f"prompt {part_kind}",
                format_per_agent_hint(hint_kind),
                lambda: runtime.ctx.emit("system-prompt/change"),
            )

        self._sections, self._contexts = create_registry("section", "override"), create_registry("context", "override")
        self._variables = create_registry("variable", "value")
        self._register_built_in_parts()

    def section(self, section: Json) -> Dispose:
        name = _validate_order("section", section)["name"]
        if not self._runtime.traits.logs_section_updates:
            return self._sections.register(get_caller_context(), name, section)
        if section.get("complete"):
            raise create_not_simulated_error("systemPrompt.section with complete: true")
        return self._sections.register(get_caller_context(), name, section, allow_shadowing=True)

    def context(self, context: Json) -> Dispose:
        return self._contexts.register(get_caller_context(), context["name"], _validate_order("context", context))

    def variable(self, name: str, provider: object) -> Dispose:
        return self._variables.register(get_caller_context(), name, provider)

    def _register_built_in_parts(self) -> None:
        traits, persona_section_name = self._runtime.traits, "deployment:persona"
        built_in_contexts: dict[str, tuple[int, object]] = {
            "sandbox:policy": (110, _create_logged_value_provider("sandbox/mode", "mode")),
            "approval:policy": (115, _create_logged_value_provider("approval/policy", "policy")),
        }
        text_by_section_name = {
            f"{persona_section_name}-prefix"
            if traits.logs_system_prompt
            else persona_section_name: "You run on {{model}}."
        }
        if traits.has_working_directory:
            context_orders = {"working-directory:current": 100}
            context_orders |= (
                {} if self._runtime.custom_profile else {"harness:source": 10_000, "app:web-surface": 10_100}
            )
            built_in_contexts |= {name: (order, "Simulated.") for name, order in context_orders.items()}
        elif traits.logs_system_prompt:
            text_by_section_name[f"{persona_section_name}-suffix"] = "You work in {{cwd}}."
        else:
            text_by_section_name[persona_section_name] += " You work in {{cwd}}."
        if traits.logs_section_updates and self._runtime.custom_profile:
            text_by_section_name.clear()  # The web app configures the persona.
        for name, text in text_by_section_name.items():
            self._sections.add_built_in(None, name, {"order": 0, "text": text})
        file_reference_scope = None if traits.logs_section_updates else PRESET_SCOPE
        if not (traits.logs_section_updates and self._runtime.custom_profile):
            self._sections.add_built_in(
                file_reference_scope, "context:file-reference", {"order": 900, "text": "Read files."}
            )
        if traits.logs_section_updates:
            section_orders = {"harness:identity": -1000} | ({} if self._runtime.custom_profile else _WEB_SECTION_ORDERS)
            for name, order in section_orders.items():
                self._sections.add_built_in(None, name, {"order": order, "text": "Simulated."})
        for name, (order, text_provider) in built_in_contexts.items():
            self._contexts.add_built_in(None, name, {"order": order, "text": text_provider})

    def _refresh_contexts(self, assembly: Json, agent: Any, signal: AbortSignal) -> Json:
        parts_by_name = {
            part["name"]: part
            for part in _evaluate_parts(self._contexts.get_visible_entries(agent), _build_prompt_context(agent, signal))
        }
        return {**assembly, "contexts": [parts_by_name.get(part["name"], part) for part in assembly["contexts"]]}

    async def _assemble_prompt(self, agent: Any, signal: AbortSignal) -> Json:
        traits, driver = self._runtime.traits, agent._driver
        prompt_context, agent_settings = (
            _build_prompt_context(agent, signal),
            {**agent.options, **driver.selected_route},
        )
        prompt_context |= driver.step_tools.payload_fields
        variables = {name: agent_settings.get(name) for name in ("provider", "model")}
        variables |= {} if self._runtime.traits.has_working_directory else {"cwd": agent._driver.log.header.get("cwd")}
        variables |= {
            name: call_plugin(provider, prompt_context)
            for name, provider in self._variables.get_visible_entries(agent).items()
        }
        sections = self._sections.get_visible_entries(agent)
        if section_log := driver.request_builder.section_log:
            sections |= section_log.build_retirements(sections)
        tool_fields = {"tools": sorted(self._get_tool_schemas(agent), key=lambda tool: tool["name"])}
        assembly = {
            "sections": _evaluate_parts(sections, prompt_context, ("order", "retire") if section_log else ()),
            "contexts": _evaluate_parts(self._contexts.get_visible_entries(agent), prompt_context),
            **(tool_fields if traits.assembly_has_tools else {}),
            "variables": variables,
        }
        final_assembly = await self._runtime.ctx.waterfall(
            "system-prompt/assemble",
            assembly,
            prompt_context,
            default_handler=returns_promise(lambda: assembly),
            target_agent=agent,
        )
        if not (isinstance(final_assembly, dict) and final_assembly.keys() >= assembly.keys()):
            raise create_type_error('a listener of "system-prompt/assemble" gave no assembly')
        if section_log:
            final_assembly = final_assembly | {
                "sections": [_render_section(final_assembly, section) for section in final_assembly["sections"]]
            }
        return final_assembly if traits.assembly_has_tools else final_assembly | tool_fields


def _build_prompt_context(agent: Any, signal: AbortSignal) -> Json:
    driver = agent._driver
    prompt_context = {"agent": agent, "scope": agent, "signal": signal}
    prompt_context |= {"session": agent.session} if driver.runtime.traits.logs_section_updates else {}
    return prompt_context | (
        {"modelSelection": driver.selected_route} if driver.runtime.traits.freezes_model_per_step else {}
    )


def _evaluate_parts(
    parts_by_name: dict[str, Json], prompt_context: Json, copied_keys: tuple[str, ...] = ()
) -> list[Json]:
    sorted_parts = sorted(parts_by_name.items(), key=lambda named_part: named_part[1]["order"])
    return [
        {"name": name, "text": call_plugin(text, prompt_context) if callable(text := part.get("text")) else text}
        | {key: part[key] for key in ("interpolate", *copied_keys) if key in part}
        for name, part in sorted_parts
    ]


def _validate_order(part_kind: str, part: Json) -> Json:
    order = part.get("order")
    if not (isinstance(order, int | float) and math.isfinite(order)):
        raise create_type_error(f'prompt {part_kind} "{part["name"]}" order must be a finite number')
    return part


def _render_section(assembly: Json, section: Json) -> Json:
    text = _interpolate_text(assembly, "section", section).strip()
    return {"order": 0, **section, "text": text, "interpolate": False}


def render_parts(assembly: Json, part_kind: str) -> list[Json]:
    """Return the non-empty parts of `part_kind` ("section" or "context") in `assembly`, with variables interpolated."""
    named_texts = ((part["name"], _interpolate_text(assembly, part_kind, part)) for part in assembly[f"{part_kind}s"])
    return [{"name": name, "text": text} for name, text in named_texts if text]


def _interpolate_text(assembly: Json, part_kind: str, part: Json) -> str:
    variables, part_label = assembly["variables"], f'{part_kind} "{part["name"]}"'

    def resolve_variable(variable_match: re.Match[str]) -> str:
        if variable_match[1] not in variables:
            variable_names = ", ".join(variables)
            raise JsError(
                f'unknown prompt variable "{variable_match[0]}" in {part_label}; registered variables: {variable_names}'
            )
        if variables[variable_match[1]] is None:
            raise JsError(f'prompt variable "{variable_match[0]}" has no value for this assembly ({part_label})')
        return str(variables[variable_match[1]])

    if not isinstance(text := part.get("text"), str):
        raise create_undefined_property_error("indexOf")
    return text if part.get("interpolate") is False else _VARIABLE_PATTERN.sub(resolve_variable, text)
