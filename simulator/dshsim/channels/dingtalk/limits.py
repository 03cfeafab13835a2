"""The limits and variants of the DingTalk fake. docs/reference/channels/dingtalk.md shows the same tables."""

from dshsim.channels.limits import Limit, Variant

_PROTOCOL_SOURCE = "open-dingtalk/developerpedia, protocol.md"
_CONNECTOR_SOURCE = "DingTalk-Real-AI/dingtalk-openclaw-connector"
_TEST_SETTING_SOURCE = "a test setting, not a report"

LIMITS = {
    "token_lifetime": Limit(7200, "seconds since the last token request", "DingTalk API documentation", "source"),
    "ticket_lifetime": Limit(90, "seconds, for one connection", _PROTOCOL_SOURCE, "source"),
    "heartbeat": Limit(40, "idle seconds before a WebSocket ping; pong timeout is half", "not published", "guess"),
    "system_ping_interval": Limit(600, "seconds", "not published", "guess"),
    "connection_lifetime": Limit(86400, "seconds", "not published; set high", "guess"),
    "disconnect_notice": Limit(10, "seconds", _PROTOCOL_SOURCE, "source"),
    "redelivery_delay": Limit(0, "seconds without an ack; 0 disables redelivery", _PROTOCOL_SOURCE, "source"),
    "webhook_lifetime": Limit(5400, "seconds", f"samples in {_PROTOCOL_SOURCE}", "source"),
    "webhook_bytes": Limit(20000, "UTF-8 bytes of text", "reported for group webhooks; assumed for sessions", "guess"),
    "webhook_rate": Limit(300, "messages per minute per chat", "not published; set high", "guess"),
    "robot_message_bytes": Limit(15000, "UTF-8 bytes of `msgParam`", "constants of public clients", "report"),
    "card_rate": Limit(40, "calls per second", f"{_CONNECTOR_SOURCE} #410, #450", "report"),
    "card_burst": Limit(200, "calls per burst", "not published; set high: simulated calls take no time", "guess"),
}

VARIANTS = {
    "redelivery-16s": Variant(
        "An unacknowledged message is redelivered once after 16 s",
        "soimy/openclaw-channel-dingtalk #390",
        {"redelivery_delay": 16},
    ),
    "redelivery-60s": Variant(
        "An unacknowledged message is redelivered once after 60 s",
        f"npm dingtalk-stream 2.1.4, client.mjs; {_CONNECTOR_SOURCE} #302",
        {"redelivery_delay": 60},
    ),
    "cards-refused": Variant(
        "The app lacks the scopes `Card.Instance.Write` and `Card.Streaming.Write`: every card call gets 403",
        "users' reports",
    ),
    "slow-webhook": Variant(
        "A chat accepts 20 webhook messages per minute", "reported for group webhooks", {"webhook_rate": 20}
    ),
    "short-webhook": Variant("A session webhook expires after 60 s", _TEST_SETTING_SOURCE, {"webhook_lifetime": 60}),
    "short-connection": Variant(
        "The service closes each connection after 120 s", _TEST_SETTING_SOURCE, {"connection_lifetime": 120}
    ),
}
