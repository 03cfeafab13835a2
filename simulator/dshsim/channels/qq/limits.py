"""The limits and variants of the QQ fake. docs/reference/channels/qq.md shows the same table."""

from dshsim.channels.limits import Limit, Variant

_BOT_DOCS_SOURCE = "tencent-connect/bot-docs"
_API_REFERENCE_SOURCE = "bot.q.qq.com, API pages"
_UNPUBLISHED_SOURCE = "not published; set high"

LIMITS = {
    "text_length": Limit(5000, "code points", "not published", "guess"),
    "direct_reply_time": Limit(3600, "seconds", f"{_BOT_DOCS_SOURCE}; {_API_REFERENCE_SOURCE}", "source"),
    "group_reply_time": Limit(300, "seconds", f"{_BOT_DOCS_SOURCE}; {_API_REFERENCE_SOURCE}", "source"),
    "direct_replies": Limit(4, "replies to one message", _API_REFERENCE_SOURCE, "source"),
    "group_replies": Limit(5, "replies to one message", _API_REFERENCE_SOURCE, "source"),
    "proactive_rate": Limit(20, "messages per minute per chat", _API_REFERENCE_SOURCE, "source"),
    "proactive_quota": Limit(1000, "messages per day per chat", _API_REFERENCE_SOURCE, "source"),
    "stream_rate": Limit(50, "frames per second", _API_REFERENCE_SOURCE, "source"),
    "typing_time": Limit(60, "seconds", _API_REFERENCE_SOURCE, "source"),
    "recall_time": Limit(120, "seconds", _API_REFERENCE_SOURCE, "source"),
    "rows": Limit(5, "rows of buttons", _BOT_DOCS_SOURCE, "source"),
    "row_length": Limit(5, "buttons in a row", _BOT_DOCS_SOURCE, "source"),
    "label_length": Limit(10, "code points, with `long-labels-refused`", _API_REFERENCE_SOURCE, "source"),
    "token_lifetime": Limit(7200, "seconds", _BOT_DOCS_SOURCE, "source"),
    "token_overlap": Limit(60, "seconds before expiry in which a new token is issued", _BOT_DOCS_SOURCE, "source"),
    "heartbeat_interval": Limit(45, "seconds", _BOT_DOCS_SOURCE, "source"),
    "heartbeat_timeout": Limit(100, "seconds without a heartbeat", "not published", "guess"),
    "resume_time": Limit(300, "seconds", "not published", "guess"),
    "frame_rate": Limit(600, "frames per minute", _UNPUBLISHED_SOURCE, "guess"),
}

VARIANTS = {
    "five-direct-replies": Variant("A direct message allows five replies", _BOT_DOCS_SOURCE, {"direct_replies": 5}),
    "lax-replies": Variant(
        "A message allows 1,000 replies",
        "a user's report",
        {"direct_replies": 1000, "group_replies": 1000},
    ),
    "no-proactive": Variant("A proactive message is rejected with 40034105", _BOT_DOCS_SOURCE),
    "all-group-messages": Variant(
        "Group text without a mention arrives too, as `GROUP_MESSAGE_CREATE`", "tencent-connect/qqbot-nodejs"
    ),
    "long-labels-refused": Variant(
        "A button's label of over 10 characters gets 40034029",
        f"{_API_REFERENCE_SOURCE} give the limit; the rejection is unconfirmed",
    ),
    "expired-token-500": Variant("An expired token gets HTTP 500, not 401", "users' reports"),
}
