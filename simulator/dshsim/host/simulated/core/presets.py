"""The `agentPresets` service. An agent has the question tool only after a preset is mounted on its context."""

import functools
from typing import Any

from dshsim.cordis import Context, JsError, Json, Service, constant, read_only, returns_promise
from dshsim.host import catalog
from dshsim.host.simulated.js_messages import create_remote_error, create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime

_UNSCOPED_CONTEXT_MESSAGE = (
    "agent-presets: refusing to compose an unscoped context; the scope key is what joins an agent to its preset"
)
_ALREADY_MOUNTED_MESSAGE = (
    "dsh-scope: scope key is already bound to a parent; re-linking requires the binding returned by the original bind"
)


def log_mounted_preset(status_change: Json) -> None:
    """Log the preset of the running agent in `status_change`, unless the session header or log already records one."""
    driver = status_change["agent"]._driver
    is_logged = "agentPreset" in driver.log.header or driver.log.get_latest_data("agent-preset/selected")
    if status_change["status"] == "running" and driver.preset and not is_logged:
        driver.log.append("agent-preset/selected", {"agentPreset": driver.preset})


class AgentPresetService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("agentPresets"))
        self._runtime = runtime

    @constant
    def default_id(self) -> str:
        return catalog.DEFAULT_PRESET

    @read_only
    @returns_promise
    def resolve(self, preset_id: str | None = None) -> Json:
        return self._resolve_preset(preset_id)

    @returns_promise
    def mount(self, agent_ctx: Context, preset_id: str | None = None) -> Json:
        return self._mount_preset(agent_ctx, preset_id)

    @returns_promise
    def recompose(self, agent_ctx: Context, preset_id: str) -> Json:
        preset = self._mount_preset(agent_ctx, preset_id, allow_replacement=True)
        if not self._runtime.shape.is_legacy:
            self._runtime.ctx.emit("tools/change")
        return preset

    def _mount_preset(self, agent_ctx: Context | None, preset_id: object, *, allow_replacement: bool = False) -> Json:
        presets_are_files = self._runtime.traits.presets_are_files
        if agent_ctx is None:
            raise create_undefined_property_error("Symbol(dsh.scope)")
        agent: Any = agent_ctx.agent
        if agent is None:
            raise JsError(
                _UNSCOPED_CONTEXT_MESSAGE if presets_are_files else "Agent preset binding requires a scoped context"
            )
        preset = self._resolve_preset(preset_id)
        if presets_are_files and agent._driver.preset is not None and not allow_replacement:
            raise JsError(_ALREADY_MOUNTED_MESSAGE)
        agent._driver.preset = preset["id"]
        return preset

    def _resolve_preset(self, preset_id: object) -> Json:
        traits, presets_by_id = self._runtime.traits, self._presets
        requested_id = catalog.DEFAULT_PRESET if preset_id is None else preset_id
        if isinstance(requested_id, str) and requested_id in presets_by_id:
            return dict(presets_by_id[requested_id]) if traits.presets_are_files else {"id": requested_id}
        message = (
            f'agent-presets: preset "{to_js_string(requested_id)}" not found (available: {", ".join(presets_by_id)})'
            if traits.presets_are_files
            else f"Unknown agent preset: {to_js_string(requested_id)}"
        )
        if traits.has_legacy_api:
            raise JsError(message, presetId=requested_id, available=[*presets_by_id])
        raise create_remote_error(
            "agent-preset/not-found", message, agentPreset=requested_id, available=[*presets_by_id]
        )

    @functools.cached_property
    def _presets(self) -> dict[str, Json]:
        numbered_presets = enumerate(catalog.get_preset_names_by_id(self._runtime.shape).items(), start=1)
        return {
            preset_id: {"id": preset_id, **self._build_file_fields(preset_id, display_name), "order": sort_order}
            for sort_order, (preset_id, display_name) in numbered_presets
        }

    def _build_file_fields(self, preset_id: str, display_name: str) -> Json:
        if not self._runtime.traits.presets_are_files:
            return {}
        preset_path = self._runtime.directories.dsh_home.joinpath("dshsim", "presets", preset_id, "agent.cordis.yml")
        return {"trust": "system", "path": str(preset_path), "name": display_name}

    @read_only
    @returns_promise
    def list(self) -> list[Json]:
        return [*map(dict, self._presets.values())]
