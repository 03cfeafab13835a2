"""The limits and variants of the WhatsApp fake. docs/reference/channels/whatsapp.md contains the same tables."""

from dshsim.channels.limits import Limit, Variant

_HELP_CENTER_SOURCE = "WhatsApp Help Center"

LIMITS = {
    "text_length": Limit(65536, "UTF-16 units", "reported app limit; the response is unknown", "guess"),
    "edit_age": Limit(900, "seconds", _HELP_CENTER_SOURCE, "report"),
    "send_rate": Limit(1200, "messages and edits per minute", "not published; set high", "guess"),
    "idle_time": Limit(120, "seconds without a frame", "not published; Baileys pings every 30 seconds", "guess"),
    "backlog_delay": Limit(1, "seconds from login to delivery of queued messages", "not published", "guess"),
    "own_echo_delay": Limit(0.1, "seconds, on the dshsim-only path", "Baileys, Utils/event-buffer.js", "source"),
}

VARIANTS = {
    "self-chat": Variant(
        "The first user owns the account and uses its self-chat. The bot receives its own messages",
        "Baileys, `emitOwnEvents`",
    ),
    "lid-chats": Variant(
        "A direct message comes from the user's LID, with the phone number in `sender_pn`",
        "Baileys, Utils/decode-wa-message.js",
    ),
    "phone-groups": Variant(
        "Groups identify senders, mentions and quoted authors by phone number, not by LID",
        "Baileys, `addressing_mode`",
    ),
}
