"""The limits and variants of the WeCom fake. docs/reference/channels/wecom.md contains the same tables."""

from dshsim.channels.limits import Limit, Variant

_SDK_SOURCE = "@wecom/aibot-node-sdk 1.0.7, index.d.ts"
_IDLE_EXPIRY_SOURCE = "sunnoy/openclaw-plugin-wecom #107"
_RATE_LIMIT_SOURCE = "neutree-ai/agent-platform #121"

LIMITS = {
    "text_bytes": Limit(20480, "UTF-8 bytes", _SDK_SOURCE, "source"),
    "stream_lifetime": Limit(600, "seconds from the first frame", "openkursar/hello-halo #275", "report"),
    "stream_idle_time": Limit(
        360, "seconds from the last frame, with `idle-stream-expiry`", _IDLE_EXPIRY_SOURCE, "report"
    ),
    "reply_window": Limit(86400, "seconds for a callback's `req_id`", "not known; set high", "guess"),
    "card_update_time": Limit(5, "seconds from the click", _SDK_SOURCE, "source"),
    "minute_rate": Limit(30, "new messages per minute per chat", _RATE_LIMIT_SOURCE, "report"),
    "hour_rate": Limit(1000, "new messages per hour per chat", _RATE_LIMIT_SOURCE, "report"),
    "buttons": Limit(6, "buttons on a card", _SDK_SOURCE, "source"),
    "button_key_bytes": Limit(1024, "bytes", _SDK_SOURCE, "source"),
    "task_id_bytes": Limit(128, "bytes", _SDK_SOURCE, "source"),
    "silence_time": Limit(120, "seconds without a frame", "not published; four of the SDK's heartbeats", "guess"),
}

VARIANTS = {
    "idle-stream-expiry": Variant(
        "A stream ends after six minutes without a frame, regardless of its age", _IDLE_EXPIRY_SOURCE
    ),
    "silent-stream-expiry": Variant(
        "A frame for an expired stream is acknowledged and dropped", "WecomTeam/wecom-openclaw-plugin #90"
    ),
    "long-text-cut": Variant("An overlong text is accepted and truncated", "openkursar/hello-halo #275"),
    "flat-click": Variant("A click has `event_key` and `task_id` only directly in `event`", _SDK_SOURCE),
    "nested-click": Variant("A click has both only in `event.template_card_event`", "WeCom's robot documentation"),
}
