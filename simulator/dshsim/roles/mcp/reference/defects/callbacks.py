"""Defects in task callbacks."""

import json

import msgspec

from dshsim.cordis import Context, Json
from dshsim.roles.mcp.reference.callback_sender import CALLBACK_DEFAULTS, CallbackSender
from dshsim.roles.mcp.reference.defects.registry import register_defect
from dshsim.roles.mcp.reference.responses import ToolError
from dshsim.roles.mcp.reference.settings import McpBridgeSettings


@register_defect("empty-events-rejected")
class _RejectsEmptyEvents(CallbackSender):
    """An empty list of events is rejected instead of subscribing to all events."""

    def resolve_options(self, requested_options: Json | None) -> Json | None:
        if requested_options and requested_options.get("events") == []:
            raise ToolError("invalid parameter value", "callback.events", "the list is empty", "name an event")
        return super().resolve_options(requested_options)


@register_defect("schema-default-masks-preset")
class _DefaultsOverridePreset(CallbackSender):
    """Defaults are applied before the preset, so they override the preset for omitted fields."""

    def resolve_options(self, requested_options: Json | None) -> Json | None:
        return super().resolve_options(None if requested_options is None else CALLBACK_DEFAULTS | requested_options)


@register_defect("preset-masks-task")
class _PresetOverridesTask(CallbackSender):
    """The preset overrides the task's callback options."""

    def resolve_options(self, requested_options: Json | None) -> Json | None:
        return super().resolve_options(requested_options and requested_options | self.settings.callback_preset)


@register_defect("no-callback-preset")
class _IgnoresCallbackPreset(CallbackSender):
    """The preset is ignored, and a callback without a URL is silently dropped."""

    def __init__(self, ctx: Context, settings: McpBridgeSettings) -> None:
        super().__init__(ctx, msgspec.structs.replace(settings, callback_preset={}))

    def resolve_options(self, requested_options: Json | None) -> Json | None:
        return super().resolve_options(requested_options) if requested_options and "url" in requested_options else None


@register_defect("callback-events-ignored")
class _IgnoresEventFilter(CallbackSender):
    """A callback is sent for every final status, regardless of the subscribed events."""

    def is_subscribed(self, subscribed_events: list[str], task_status: str) -> bool:
        return True


@register_defect("signs-other-bytes")
class _SignsReencodedBody(CallbackSender):
    """The signature is computed over a different encoding of the body than the one that is sent."""

    def build_signature_headers(self, secret: str, body: str) -> dict[str, str]:
        return super().build_signature_headers(secret, json.dumps(json.loads(body)))
