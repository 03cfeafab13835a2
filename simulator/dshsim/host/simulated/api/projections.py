"""Projections, the values that DSH derives from a session's log, and the `sessionProjections` service."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dshsim.cordis import (
    AwaitableFunction,
    Dispose,
    IdentityObject,
    JsError,
    Json,
    Service,
    create_not_simulated_error,
    get_caller_context,
    read_only,
    returns_promise,
)
from dshsim.host.simulated.api.folds import FOLDS_BY_KEY
from dshsim.host.simulated.api.plugin_projections import PluginProjection
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.core.model_selection import get_last_used_selection, get_pending_selection
from dshsim.host.simulated.core.session import Session, SessionLog
from dshsim.host.simulated.js_messages import to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.permissions import get_permission_preset
from dshsim.host.simulated.services.storage_services import StorageServices

_COMMON_PROJECTION_KEYS = (
    *("sessionStats", "title", "goal", "tokenUsage", "contextPressure", "contextBreakdown", "subagentTiming"),
    *("subagent", "permissions", "sessionListMetadata", "imageLimits"),
)
_PROJECTION_KEYS_BY_EVENT_TYPE = {
    event_type: [key for key, fold in FOLDS_BY_KEY.items() if event_type in fold.event_types.split()]
    for source_fold in FOLDS_BY_KEY.values()
    for event_type in source_fold.event_types.split()
}


@dataclass
class _FoldState:
    event_count: int = 0
    states: Json = field(default_factory=lambda: {key: fold.initial_state for key, fold in FOLDS_BY_KEY.items()})
    last_changed_keys: list[str] = field(default_factory=list)


class ProjectionStore:
    """The projections of all sessions. A log is folded on demand, and each event only once."""

    def __init__(self, core_services: CoreServices, storage_services: StorageServices) -> None:
        self._traits = core_services.runtime.traits
        self._drivers = core_services.sessions.drivers
        self._storage_services: Json = storage_services.services
        self._keys = [*_COMMON_PROJECTION_KEYS, *self._traits.added_projections]
        self._fold_states: dict[SessionLog, _FoldState] = collections.defaultdict(_FoldState)
        self._plugin_projections: dict[str, PluginProjection] = {}

    @property
    def summary_keys(self) -> list[str]:
        omitted_keys = self._traits.projections_omitted_from_summary
        plugin_keys = (key for key, projection in self._plugin_projections.items() if projection.is_in_summary)
        return [*(key for key in self._keys if key not in omitted_keys), *plugin_keys]

    def add_plugin_projection(self, key: str, projection: PluginProjection) -> Dispose:
        if key in (*self._keys, *FOLDS_BY_KEY, *self._plugin_projections):
            raise create_not_simulated_error(f'a second projection called "{key}"')
        self._plugin_projections[key] = projection
        return lambda: self._plugin_projections.__delitem__(key)

    def get_state(self, log: SessionLog, key: str) -> Any:
        return self._fold_new_events(log).states[key]

    def build_snapshot(self, log: SessionLog, requested_keys: list[str] | None = None) -> Json:
        visible_keys = [
            *self._keys,
            *(key for key, projection in self._plugin_projections.items() if projection.is_visible),
        ]
        values_by_key = {
            key: self._get_value(log, key) for key in visible_keys if requested_keys is None or key in requested_keys
        }
        if self._traits.projects_inbox_only_with_agent and not self._drivers:
            values_by_key.pop("inbox", None)
        return {"asOfSeq": len(log.events) - 1, "values": values_by_key}

    def build_meta(self, log: SessionLog, requested_keys: list[str] | None) -> Json:
        state_versions = dict(self._traits.projection_state_versions)
        state_versions |= {key: projection.state_version for key, projection in self._plugin_projections.items()}
        status_fields = {"seq": len(log.events) - 1, "registered": True, "error": False}
        return {
            key: status_fields | {"stateVersion": state_versions[key]}
            for key in state_versions
            if requested_keys is None or key in requested_keys
        }

    def iter_changes(self, log: SessionLog) -> Iterator[tuple[str, Any]]:
        """Return an iterator of (key, value) for the projections that the latest event of `log` changed."""
        changed_keys = [key for key in self._fold_new_events(log).last_changed_keys if key in self._keys]
        changed_keys += [key for key, projection in self._plugin_projections.items() if projection.has_changed(log)]
        return ((key, self._get_value(log, key)) for key in changed_keys)

    def build_permission_catalog(self) -> Json:
        permission_options, default_preset = (
            self._list_permission_options(),
            self._storage_services["permissionPresets"].default_preset,
        )
        return {"options": permission_options, "defaultOptions": permission_options, "defaultPreset": default_preset}

    def _get_value(self, log: SessionLog, key: str) -> Any:
        if key in self._plugin_projections:
            return self._plugin_projections[key].get_value(log)
        match key:
            case "agentPreset":
                return get_agent_preset(log)
            case "agentPresetSelectable":
                return not (log.last_turn_number and get_agent_preset(log))
            case "modelSelection":
                with_default_effort = not self._traits.agent_owns_model_selection
                last_used_selection = get_last_used_selection(log, with_default_effort=with_default_effort)
                pending_selection = get_pending_selection(log, with_default_effort=with_default_effort)
                return {"lastUsed": last_used_selection, "next": pending_selection or last_used_selection}
            case "workingDirectory":
                return log.header.get("cwd")
            case "imageLimits":
                return dict(self._storage_services["attachments"].image_limits)
            case "permissions":
                return self._build_permissions_view(log)
        return FOLDS_BY_KEY[key].view(self.get_state(log, key))

    def _build_permissions_view(self, log: SessionLog) -> Json:
        current_preset = get_permission_preset(self.get_state(log, "permissions"))
        option_fields = (
            {"options": self._list_permission_options(current_preset)}
            if self._traits.projects_permission_options
            else {}
        )
        return {"currentValue": current_preset, **option_fields}

    def _list_permission_options(self, *extra_names: str) -> list[Json]:
        preset_service = self._storage_services["permissionPresets"]
        return [*map(preset_service.option_of, dict.fromkeys([*preset_service.names, *extra_names]))]

    def _fold_new_events(self, log: SessionLog) -> _FoldState:
        fold_state = self._fold_states[log]
        for event in log.events[fold_state.event_count :]:
            fold_state.last_changed_keys = []
            for key in _PROJECTION_KEYS_BY_EVENT_TYPE.get(event["type"], ()):
                previous_state = fold_state.states[key]
                fold_state.states[key] = FOLDS_BY_KEY[key].apply(previous_state, event)
                if fold_state.states[key] is not previous_state:
                    fold_state.last_changed_keys.append(key)
        fold_state.event_count = len(log.events)
        return fold_state


class SessionProjectionService(Service):
    def __init__(self, runtime: HostRuntime, projection_store: ProjectionStore) -> None:
        super().__init__(*runtime.get_host_object_args("sessionProjections"))
        self._traits = runtime.traits
        self._projection_store = projection_store

    def register(self, definition: Any) -> Dispose:
        if self._traits.projection_registration == "a callable promise":
            return self._register_awaitable(definition)
        dispose_effect = self._register_projection(definition)[1]

        def unregister_projection() -> None:
            """Remove the projection. Unlike the disposer of a Cordis effect, this function is not a thenable."""
            dispose_effect()

        return unregister_projection if self._traits.projection_registration == "a function" else dispose_effect

    def _register_awaitable(self, definition: Any) -> AwaitableFunction:
        disposers: list[Dispose] = []

        @returns_promise
        def create_handle() -> IdentityObject:
            projection, dispose = self._register_projection(definition)
            disposers.append(dispose)

            def get_state(session: Session) -> Any:
                return projection.get_state(session._log)

            return IdentityObject(
                dispose=returns_promise(lambda: dispose()),
                stateOf=get_state,
                readerFor=lambda session: lambda: get_state(session),
            )

        return AwaitableFunction(lambda: disposers[0]() if disposers else None, create_handle())

    @read_only
    def snapshot(self, session: Session, keys: list[str] | None = None) -> Json:
        snapshot = self._projection_store.build_snapshot(session._log, None if self._traits.has_legacy_api else keys)
        if self._traits.projection_state_versions:
            snapshot["meta"] = self._projection_store.build_meta(session._log, keys)
        return snapshot

    get_projections = snapshot

    def _register_projection(self, definition: Any) -> tuple[PluginProjection, Dispose]:
        if not (isinstance(definition, dict) and isinstance(definition.get("key"), str)):
            raise create_not_simulated_error("a projection definition that is not a plain object with a string key")
        key, state_version = definition["key"], definition.get("stateVersion")
        if type(state_version) is not int or state_version < 0:
            raise JsError(
                f'session projection "{key}" stateVersion must be a non-negative integer,'
                f" got {to_js_string(state_version)}"
            )
        projection = PluginProjection(self._traits, definition)
        remove_projection = self._projection_store.add_plugin_projection(key, projection)
        return projection, get_caller_context().effect(lambda: remove_projection)


def get_agent_preset(log: SessionLog) -> str | None:
    preset: str | None = (log.get_latest_data("agent-preset/selected") or log.header).get("agentPreset")
    return preset
