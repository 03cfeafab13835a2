"""The limits and variants of the WeChat fake. docs/reference/channels/weixin.md contains the same tables."""

from dshsim.channels.limits import Limit, Variant

_CLIENT_SOURCE = "Tencent/openclaw-weixin"
_THROTTLE_SOURCE = "chenhg5/cc-connect #1640"

LIMITS = {
    "text_length": Limit(5000, "code points", f"{_CLIENT_SOURCE} #284: 5,000 passed and 7,337 did not", "report"),
    "send_quota": Limit(10, "messages since the user's last message", f"{_CLIENT_SOURCE} #81", "report"),
    "reply_window": Limit(86400, "seconds since the user's last message", f"{_CLIENT_SOURCE} #156, #204", "report"),
    "context_lifetime": Limit(120, "seconds, with `short-lived-context`", f"{_CLIENT_SOURCE} #286", "report"),
    "throttle_rate": Limit(2, "messages per second, with `account-throttle`", _THROTTLE_SOURCE, "report"),
    "throttle_time": Limit(3600, "seconds, with `account-throttle`", _THROTTLE_SOURCE, "report"),
    "poll_timeout": Limit(35, "seconds, as advertised to the bot", f"{_CLIENT_SOURCE}, src/api/api.ts", "source"),
    "poll_hold": Limit(30, "seconds for an empty poll", "not published; below the client timeout", "guess"),
}

VARIANTS = {
    "quota-per-token": Variant(
        "Each `context_token` has its own quota, and a new message does not renew an old token's",
        f"{_CLIENT_SOURCE} #81",
    ),
    "short-lived-context": Variant(
        "A send with a `context_token` older than two minutes gets `ret: -2`; one with no token is accepted",
        f"{_CLIENT_SOURCE} #286; NousResearch/hermes-agent #62383",
    ),
    "account-throttle": Variant(
        "After a third send within a second, every send gets `ret: -2` for an hour", _THROTTLE_SOURCE
    ),
    "long-text-cut": Variant(
        "A text of over 2,000 characters is accepted and truncated",
        "NousResearch/hermes-agent #16985",
        {"text_length": 2000},
    ),
    "angle-bracket-hides-text": Variant(
        "Outside code, `<` hides the text up to the next `>` or the end of the line", f"{_CLIENT_SOURCE} #245"
    ),
    "large-message-ids": Variant("Each `message_id` exceeds 2^53, so adjacent ids collide in JavaScript", "a guess"),
}
