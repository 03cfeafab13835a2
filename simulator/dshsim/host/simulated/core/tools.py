"""The `tools` service, which holds the tool definitions and guards of each agent."""

from typing import Any

from dshsim.cordis import Dispose, Json, Service, call_plugin, get_caller_context
from dshsim.host.simulated.core.scoped_registry import ScopedRegistry, format_per_agent_hint
from dshsim.host.simulated.js_messages import create_type_error
from dshsim.host.simulated.runtime import HostRuntime


class ToolService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("tools"))
        self._runtime = runtime
        self._definitions: ScopedRegistry[Json] = ScopedRegistry(
            "tool", format_per_agent_hint("variant"), lambda: runtime.ctx.emit("tools/change")
        )
        self._guards: ScopedRegistry[Any] = ScopedRegistry("guard", "", lambda: None)

    def register(self, definition: Json) -> Dispose:
        name, output_spec = definition["name"], definition.get("output")
        if not (isinstance(output_spec, dict) and callable(output_spec.get("render"))):
            message = f'tool "{name}" must declare output {{ schema, render, presentationMeta? }}'
            raise create_type_error(message)
        return self._definitions.register(get_caller_context(), name, definition)

    def guard(self, guard: object) -> Dispose:
        return self._guards.register(get_caller_context(), self._runtime.kernel.generate_uuid("guard"), guard)

    def get(self, name: str, agent: object = None) -> Json | None:
        return self._definitions.get_visible_entries(agent).get(name)

    def schemas(self, agent: object = None) -> list[Json]:
        return self._list_schemas(agent)

    def get_all(self, agent: object = None) -> list[Json]:
        return [*self._definitions.get_visible_entries(agent).values()]

    def _list_schemas(self, agent: object) -> list[Json]:
        definitions = self._definitions.get_visible_entries(agent).values()
        return [
            {key: definition.get(key) for key in ("name", "description", "parameters")} for definition in definitions
        ]

    def _find_denial_reason(self, execution: Json) -> str | None:
        denial_reasons = (
            call_plugin(guard, execution) for guard in self._guards.get_visible_entries(execution["agent"]).values()
        )
        return next((denial_reason for denial_reason in denial_reasons if denial_reason is not None), None)
