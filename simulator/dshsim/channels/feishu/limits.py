"""The limits and variants of the Feishu fake. docs/reference/channels/feishu.md shows the same tables."""

from dshsim.channels.limits import Limit, Variant

_PLATFORM_DOCS_SOURCE = "Feishu Open Platform documentation"
_SDK_SOURCE = "lark-oapi, ws/client.py"
_CARD_ISSUE_SOURCE = "openclaw/openclaw #139443"

LIMITS = {
    "token_lifetime": Limit(7200, "seconds", _PLATFORM_DOCS_SOURCE, "source"),
    "token_overlap": Limit(
        1800, "seconds before expiry in which a new token is issued", _PLATFORM_DOCS_SOURCE, "source"
    ),
    "connections": Limit(50, "connections of an app", _PLATFORM_DOCS_SOURCE, "source"),
    "ping_interval": Limit(120, "seconds", _SDK_SOURCE, "source"),
    "reconnect_interval": Limit(120, "seconds", _SDK_SOURCE, "source"),
    "reconnect_jitter": Limit(30, "seconds", _SDK_SOURCE, "source"),
    "silence": Limit(300, "seconds without a frame", "not published; two missed pings", "guess"),
    "ack_time": Limit(3, "seconds", _PLATFORM_DOCS_SOURCE, "source"),
    "first_retry": Limit(15, "seconds after a failed push", _PLATFORM_DOCS_SOURCE, "source"),
    "second_retry": Limit(300, "seconds after a failed push", _PLATFORM_DOCS_SOURCE, "source"),
    "third_retry": Limit(3600, "seconds after a failed push", _PLATFORM_DOCS_SOURCE, "source"),
    "fourth_retry": Limit(21600, "seconds after a failed push", _PLATFORM_DOCS_SOURCE, "source"),
    "lost_acks": Limit(0, "acks of each message event", "a reliable network; see the variants", "guess"),
    "text_bytes": Limit(153600, "UTF-8 bytes of `content`", _PLATFORM_DOCS_SOURCE, "source"),
    "card_bytes": Limit(30720, "UTF-8 bytes of a card or a post", _PLATFORM_DOCS_SOURCE, "source"),
    "card_tables": Limit(5, "tables in a card", "measured by the maintainer of dsh-im", "report"),
    "stream_length": Limit(100000, "code points", _PLATFORM_DOCS_SOURCE, "source"),
    "stream_lifetime": Limit(600, "seconds", f"{_PLATFORM_DOCS_SOURCE}; {_CARD_ISSUE_SOURCE}", "source"),
    "text_edits": Limit(20, "edits of a message", _PLATFORM_DOCS_SOURCE, "source"),
    "uuid_lifetime": Limit(3600, "seconds", _PLATFORM_DOCS_SOURCE, "source"),
    "chat_rate": Limit(5, "messages per second per chat", _PLATFORM_DOCS_SOURCE, "source"),
    "card_rate": Limit(10, "updates per second per card", _PLATFORM_DOCS_SOURCE, "source"),
    "api_rate": Limit(50, "calls per second per API", _PLATFORM_DOCS_SOURCE, "source"),
    "api_minute_rate": Limit(1000, "calls per minute per API", _PLATFORM_DOCS_SOURCE, "source"),
    "burst": Limit(10, "seconds of rate allowance per burst", "set high: simulated calls take no time", "guess"),
}

VARIANTS = {
    "card-edits-dropped": Variant(
        "Text streamed to a card after ten minutes is acknowledged and discarded, not rejected", "user reports"
    ),
    "card-errors-with-200": Variant(
        "Errors of the card API have HTTP status 200, on which the Node SDK does not throw", "not published"
    ),
    "acks-lost": Variant(
        "The first ack of each message event is lost, so the event is redelivered", "user reports", {"lost_acks": 1}
    ),
    "acks-lost-for-hours": Variant(
        "Four acks of each message event are lost, so its last copy arrives seven hours late",
        "user reports",
        {"lost_acks": 4},
    ),
    "all-group-messages": Variant(
        "The app has the scope `im:message.group_msg`, and needs no mention", _PLATFORM_DOCS_SOURCE
    ),
    "no-bursts": Variant("A burst is limited to one second's allowance", _PLATFORM_DOCS_SOURCE, {"burst": 1}),
}
