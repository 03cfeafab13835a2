"""The limits and variants of the Telegram fake. docs/reference/channels/telegram.md contains the same tables."""

from dshsim.channels.limits import Limit, Variant

_SERVER_SOURCE = "tdlib/telegram-bot-api, Client.cpp"
_API_DOCS_SOURCE = "Bot API documentation"

LIMITS = {
    "text_length": Limit(
        4096, "code points after parsing", f"{_API_DOCS_SOURCE}; tdlib/td, MessageContent.cpp", "source"
    ),
    "text_bytes": Limit(32768, "bytes before parsing", _SERVER_SOURCE, "source"),
    "rich_text_length": Limit(32768, "code points after parsing", _API_DOCS_SOURCE, "source"),
    "parameter_bytes": Limit(1048576, "bytes in a request", "tdlib/td, HttpReader.h", "source"),
    "json_depth": Limit(100, "levels", "tdlib/td, HttpReader.cpp", "source"),
    "callback_data": Limit(64, "bytes", _API_DOCS_SOURCE, "source"),
    "callback_answer_length": Limit(200, "code points", _API_DOCS_SOURCE, "source"),
    "callback_answer_time": Limit(15, "seconds", "not published", "guess"),
    "commands": Limit(100, "commands in a list", _API_DOCS_SOURCE, "source"),
    "command_length": Limit(32, "code points", "tdlib/td, BotCommand.cpp", "source"),
    "command_description_length": Limit(256, "code points", "tdlib/td, BotCommand.cpp", "source"),
    "delete_batch": Limit(100, "messages", _SERVER_SOURCE, "source"),
    "delete_age": Limit(172800, "seconds", _API_DOCS_SOURCE, "source"),
    "poll_batch": Limit(100, "updates", _SERVER_SOURCE, "source"),
    "poll_timeout": Limit(50, "seconds", _SERVER_SOURCE, "source"),
    "repeated_poll_wait": Limit(3, "seconds", _SERVER_SOURCE, "source"),
    "repeated_poll_single": Limit(0.5, "seconds", _SERVER_SOURCE, "source"),
    "conflict_interval": Limit(3, "seconds", _SERVER_SOURCE, "source"),
    "offset_lead": Limit(10, "ids past the next update", "tdlib/td, TQueue.cpp", "source"),
    "update_lifetime": Limit(86400, "seconds", _SERVER_SOURCE, "source"),
    "click_lifetime": Limit(150, "seconds", _SERVER_SOURCE, "source"),
    "chat_rate": Limit(1, "messages per second per chat", _API_DOCS_SOURCE, "source"),
    "chat_burst": Limit(60, "messages per burst per chat", "burst size not published; set high", "guess"),
    "group_rate": Limit(20, "messages per minute per group", _API_DOCS_SOURCE, "source"),
    "overall_rate": Limit(30, "messages per second", _API_DOCS_SOURCE, "source"),
    "overall_burst": Limit(300, "messages per burst", "not published; set high: simulated calls take no time", "guess"),
    "edit_rate": Limit(300, "edits per minute per chat", "not published; set high, separate from messages", "guess"),
}

VARIANTS = {
    "no-tag-escapes": Variant(
        "In rich Markdown, a backslash before `<` stays in the text", "librefang/librefang #8127; dsh-im says otherwise"
    ),
}
