"""The model selection that a session's log records, and the object `agent.model`."""

from collections.abc import Callable
from typing import Any

from dshsim.cordis import HostObject, Json
from dshsim.host.simulated.core.session import SessionLog, copy_as_lossless_json
from dshsim.host.simulated.js_messages import create_undefined_property_error
from dshsim.host.simulated.runtime import HostRuntime


def extract_selection(config: Json) -> Json:
    return {key: config[key] for key in ("provider", "model", "reasoningEffort") if key in config}


def get_last_used_selection(log: SessionLog, *, with_default_effort: bool) -> Json | None:
    request_data = log.get_latest_data("request/header")
    return _extract_used_selection(request_data, with_default_effort) if request_data else None


def get_pending_selection(log: SessionLog, *, with_default_effort: bool) -> Json | None:
    """Return the latest selection in `log`, or None if there is none or a later request has used it."""
    if not (selection_event := log.get_latest_event("model/selection")):
        return None
    later_requests = (
        event["data"] for event in log.events[selection_event["seq"] :] if event["type"] == "request/header"
    )
    is_used = any(
        _extract_used_selection(request_data, with_default_effort) == selection_event["data"]
        for request_data in later_requests
    )
    return None if is_used else selection_event["data"]


def get_recorded_selection(log: SessionLog, *, with_default_effort: bool = False) -> Json | None:
    """Return the pending selection in `log`, or else the last used one.

    `with_default_effort` applies only to the comparison that ends a pending selection, not to the result.
    """
    pending_selection = get_pending_selection(log, with_default_effort=with_default_effort)
    return pending_selection or get_last_used_selection(log, with_default_effort=False)


def _extract_used_selection(request_data: Json, with_default_effort: bool) -> Json:
    request_header = request_data["header"]
    selection = extract_selection(request_header["config"])
    if not with_default_effort and "reasoningEffort" in request_header.get("adapterDefaults", ()):
        selection.pop("reasoningEffort", None)
    return selection


def get_agent_selection(log: SessionLog, agent_options: Json) -> Json:
    """Return the selection recorded in `log`, else the one in `agent_options`, else an empty dict."""
    has_route = agent_options.get("provider") and agent_options.get("model")
    return get_recorded_selection(log) or (extract_selection(agent_options) if has_route else {})


def record_selection(log: SessionLog, selection: Json) -> None:
    if selection != get_recorded_selection(log):
        log.append("model/selection", copy_as_lossless_json(selection, 'session event "model/selection"'))


class AgentModel(HostObject):
    def __init__(self, runtime: HostRuntime, log: SessionLog, get_selection: Callable[[], Json]) -> None:
        super().__init__(*runtime.get_host_object_args("agent.model"))
        self._log = log
        self._get_selection = get_selection

    def current(self) -> Json | None:
        return dict(self._get_selection()) or None

    def select(self, selection: Any) -> None:
        if selection is None:
            raise create_undefined_property_error("provider")
        record_selection(self._log, extract_selection(selection))
