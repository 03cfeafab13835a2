"""Plugin-defined projections: values that a plugin derives from each session's log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dshsim.cordis import JsError, Json, call_plugin, create_not_simulated_error
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.traits import Traits


@dataclass
class _ProjectionState:
    state: Any
    event_count: int = 0
    is_changed_by_last_event: bool = False


class PluginProjection:
    def __init__(self, traits: Traits, definition: Json) -> None:
        self._traits = traits
        self._definition = definition
        self._wire_definition: Json | None = definition.get("wire") if traits.projections_have_wire else definition
        self._states_by_log: dict[SessionLog, _ProjectionState] = {}

    @property
    def is_visible(self) -> bool:
        return self._wire_definition is not None

    @property
    def is_in_summary(self) -> bool:
        return not (
            self._traits.projections_omitted_from_summary and (self._wire_definition or {}).get("summary") is False
        )

    @property
    def state_version(self) -> int:
        return int(self._definition["stateVersion"])

    def get_state(self, log: SessionLog) -> Any:
        return self._fold_new_events(log).state

    def has_changed(self, log: SessionLog) -> bool:
        return self._fold_new_events(log).is_changed_by_last_event

    def get_value(self, log: SessionLog) -> Any:
        wire_definition = self._wire_definition or {}
        view_schema = wire_definition.get("viewSchema" if self._traits.projections_have_wire else "schema")
        view = self._call_plugin_function(wire_definition.get("view"), self._fold_new_events(log).state)
        return self._call_plugin_function(getattr(view_schema, "parse", None), view)

    def _fold_new_events(self, log: SessionLog) -> _ProjectionState:
        if log not in self._states_by_log:
            header_args = [log.header] if self._traits.projections_have_wire else []
            inherited_count_args = [0] if self._traits.reports_inherited_event_count else []
            self._states_by_log[log] = _ProjectionState(
                self._call_plugin_function(self._definition.get("init"), *header_args, *inherited_count_args)
            )
        projection_state = self._states_by_log[log]
        for event in log.events[projection_state.event_count :]:
            previous_state, projection_state.state = (
                projection_state.state,
                self._call_plugin_function(self._definition.get("apply"), projection_state.state, event),
            )
            # DSH compares by identity, but plain data loses its identity when it crosses the shim.
            projection_state.is_changed_by_last_event = projection_state.state != previous_state
            projection_state.event_count += 1
        return projection_state

    def _call_plugin_function(self, plugin_function: Callable[..., Any] | None, *args: object) -> Any:
        try:
            return call_plugin(plugin_function, *args)
        except JsError as error:
            raise create_not_simulated_error(
                f'a projection that fails ("{self._definition["key"]}": {error})'
            ) from None
