"""The limits and variants of the Discord fake. docs/reference/channels/discord.md shows the same table."""

from dshsim.channels.limits import Limit, Variant

_API_DOCS_SOURCE = "discord/discord-api-docs"
_API_SPEC_SOURCE = "discord/discord-api-spec"

LIMITS = {
    "text_length": Limit(2000, "code points", f"{_API_DOCS_SOURCE}; the unit is a guess", "source"),
    "nonce_length": Limit(25, "code points", _API_SPEC_SOURCE, "source"),
    "nonce_time": Limit(180, "seconds", f'{_API_DOCS_SOURCE} says "the past few minutes"', "guess"),
    "rows": Limit(5, "rows of buttons", _API_DOCS_SOURCE, "source"),
    "row_length": Limit(5, "buttons in a row", _API_DOCS_SOURCE, "source"),
    "label_length": Limit(80, "code points", _API_DOCS_SOURCE, "source"),
    "custom_id_length": Limit(100, "code points", _API_SPEC_SOURCE, "source"),
    "embeds": Limit(10, "embeds in a message", _API_DOCS_SOURCE, "source"),
    "embed_description_length": Limit(4096, "code points", _API_DOCS_SOURCE, "source"),
    "embeds_length": Limit(6000, "code points in all embeds", _API_DOCS_SOURCE, "source"),
    "click_answer_time": Limit(3, "seconds", _API_DOCS_SOURCE, "source"),
    "click_token_time": Limit(900, "seconds", _API_DOCS_SOURCE, "source"),
    "overall_rate": Limit(50, "calls per second", _API_DOCS_SOURCE, "source"),
    "overall_burst": Limit(300, "calls per burst", "set high: simulated calls take no time", "guess"),
    "chat_quota": Limit(100, "sends, or edits, per chat per period", "not published; set high", "guess"),
    "chat_period": Limit(5, "seconds", "not published", "guess"),
    "heartbeat_interval": Limit(41.25, "seconds", "observed from the Gateway", "report"),
    "heartbeat_timeout": Limit(90, "seconds without a heartbeat", "not published", "guess"),
    "resume_time": Limit(300, "seconds", f'{_API_DOCS_SOURCE} says "a few minutes"', "guess"),
    "frame_bytes": Limit(4096, "bytes", _API_DOCS_SOURCE, "source"),
    "frame_rate": Limit(120, "frames per minute", _API_DOCS_SOURCE, "source"),
    "identify_interval": Limit(5, "seconds", _API_DOCS_SOURCE, "source"),
    "identifies": Limit(1000, "new sessions per day", _API_DOCS_SOURCE, "source"),
}

VARIANTS = {
    "tight-rates": Variant(
        "A chat accepts five sends and five edits per five seconds", "rate headers that bots report", {"chat_quota": 5}
    ),
    "no-privileged-intents": Variant(
        "The bot lacks the message content, members and presences intents: requesting one closes with 4014",
        _API_DOCS_SOURCE,
    ),
}
