"""The `permissionPresets` service. A preset is a named pair of sandbox mode and approval policy."""

from collections.abc import Callable, Iterable
from typing import Any

from dshsim.cordis import JsError, Json, Service, call_plugin
from dshsim.host.simulated.core.approval import ApprovalService
from dshsim.host.simulated.core.session import Session, SessionLog
from dshsim.host.simulated.js_messages import create_type_error
from dshsim.host.simulated.runtime import HostRuntime

_SETTINGS_BY_PRESET = {
    "read-only": {"sandbox": "read-only", "approval": "ask"},
    "workspace-write": {"sandbox": "workspace-write", "approval": "ask"},
    "danger-full-access": {"sandbox": "danger-full-access", "approval": "never"},
}
_DEFAULT_PRESET, _CUSTOM_PRESET = "workspace-write", "custom"
_PRESET_NAMES_TEXT = ", ".join(_SETTINGS_BY_PRESET)
_SETTING_BY_EVENT_TYPE = {"sandbox/mode": ("sandbox", "mode"), "approval/policy": ("approval", "policy")}


class PermissionPresetService(Service):
    def __init__(self, runtime: HostRuntime, approval_service: ApprovalService) -> None:
        super().__init__(*runtime.get_host_object_args("permissionPresets"))
        self._traits = runtime.traits
        self._approval_service = approval_service

    @property
    def presets(self) -> Json:
        return _SETTINGS_BY_PRESET

    @property
    def names(self) -> list[str]:
        return list(_SETTINGS_BY_PRESET)

    @property
    def default_preset(self) -> str:
        return _DEFAULT_PRESET

    def resolve(self, name: str) -> Json:
        return _resolve_preset(name)

    def option_of(self, name: str) -> Json:
        if name == _CUSTOM_PRESET:
            description = "Current sandbox and approval settings do not match a preset."
            return {"value": name, "name": "Custom", "description": description}
        _resolve_preset(name)
        return {"value": name, "name": name}

    def current(self, session_or_events: Any) -> str:
        if isinstance(session_or_events, list) != self._traits.permissions_read_events:
            raise create_type_error(self._traits.log_reader_error_message)
        return get_permission_preset(
            session_or_events
            if isinstance(session_or_events, list)
            else _get_latest_setting_events(session_or_events._log)
        )

    def set(self, session: Session, name: str) -> None:
        log = session._log
        _switch_preset(log, name, lambda policy: log.append("approval/policy", {"policy": policy}))

    def apply(self, session: Session, name: str, set_approval: object) -> None:
        _switch_preset(session._log, name, lambda policy: call_plugin(set_approval, policy))

    def _run_command(self, invocation: Json) -> Json:
        agent, preset_name = invocation["agent"], invocation["rawInput"].strip()
        log = agent._driver.log
        if not preset_name:
            current_preset = get_permission_preset(_get_latest_setting_events(log))
            return {"kind": "success", "text": f"current preset {current_preset} (available: {_PRESET_NAMES_TEXT})"}
        if preset_name not in _SETTINGS_BY_PRESET:
            return {"kind": "error", "text": f'unknown preset "{preset_name}" (available: {_PRESET_NAMES_TEXT})'}
        _switch_preset(log, preset_name, lambda policy: self._approval_service.set_policy(agent, policy))
        return {"kind": "success", "text": f"preset {preset_name}"}


def log_initial_permissions(session: Session) -> None:
    """Log the permission events that the setup of the new `session` has not logged."""
    log = session._log
    if (
        not log.get_latest_data("permission/preset")
        and (preset_name := get_permission_preset(_get_latest_setting_events(log))) != _CUSTOM_PRESET
    ):
        log.append("permission/preset", {"preset": preset_name})
    for event_type, (setting_name, field_name) in _SETTING_BY_EVENT_TYPE.items():
        if not log.get_latest_data(event_type):
            log.append(event_type, {field_name: _SETTINGS_BY_PRESET[_DEFAULT_PRESET][setting_name]})


def _resolve_preset(preset_name: str) -> Json:
    if preset_name not in _SETTINGS_BY_PRESET:
        raise JsError(f'permission: unknown preset "{preset_name}" (known: {_PRESET_NAMES_TEXT})')
    return _SETTINGS_BY_PRESET[preset_name]


def _get_latest_setting_events(log: SessionLog) -> Iterable[Json]:
    return filter(None, map(log.get_latest_event, _SETTING_BY_EVENT_TYPE))


def _fold_settings(events: Iterable[Json]) -> Json:
    settings = dict(_SETTINGS_BY_PRESET[_DEFAULT_PRESET])
    for event in events:
        if event["type"] in _SETTING_BY_EVENT_TYPE:
            setting_name, field_name = _SETTING_BY_EVENT_TYPE[event["type"]]
            settings[setting_name] = event["data"][field_name]
    return settings


def get_permission_preset(events: Iterable[Json]) -> str:
    """Return the name of the preset that matches the settings in `events`, or "custom"."""
    settings = _fold_settings(events)
    return next(
        (preset_name for preset_name, preset_settings in _SETTINGS_BY_PRESET.items() if preset_settings == settings),
        _CUSTOM_PRESET,
    )


def _switch_preset(log: SessionLog, preset_name: str, set_approval: Callable[[str], object]) -> None:
    preset_settings, settings = _resolve_preset(preset_name), _fold_settings(_get_latest_setting_events(log))
    if preset_settings != settings:
        log.append("permission/preset", {"preset": preset_name})
    if preset_settings["sandbox"] != settings["sandbox"]:
        log.append("sandbox/mode", {"mode": preset_settings["sandbox"]})
    if preset_settings["approval"] != settings["approval"]:
        set_approval(preset_settings["approval"])
