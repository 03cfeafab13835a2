"""The limits and variants of the Slack fake. docs/reference/channels/slack.md contains the same tables."""

from dshsim.channels.limits import Limit, Variant

_METHOD_REFERENCE_SOURCE = "Slack's method reference"
_RATE_LIMIT_GUIDE_SOURCE = "Slack's guide to rate limits"
_SOCKET_MODE_GUIDE_SOURCE = "Slack's guide to Socket Mode"
_BLOCK_MODELS_SOURCE = "slack-sdk, models/blocks"
_RETRY_ISSUES_SOURCE = "vercel/chat #666; slackapi/bolt-js #2487"

LIMITS = {
    "post_length": Limit(40000, "code points, after which text is truncated", _METHOD_REFERENCE_SOURCE, "source"),
    "post_part_length": Limit(4000, "code points, after which text is split", "slack-go/slack #972", "report"),
    "update_length": Limit(4000, "code points", _METHOD_REFERENCE_SOURCE, "source"),
    "markdown_length": Limit(12000, "code points in a call", _METHOD_REFERENCE_SOURCE, "source"),
    "stream_lifetime": Limit(300, "seconds", "slackapi/node-slack-sdk #2702", "report"),
    "blocks": Limit(50, "blocks in a message", "slackapi/bolt-js #2509", "report"),
    "section_length": Limit(3000, "code points", _BLOCK_MODELS_SOURCE, "source"),
    "section_fields": Limit(10, "fields", _BLOCK_MODELS_SOURCE, "source"),
    "header_length": Limit(150, "code points", _BLOCK_MODELS_SOURCE, "source"),
    "context_elements": Limit(10, "elements", _BLOCK_MODELS_SOURCE, "source"),
    "action_elements": Limit(25, "elements", _BLOCK_MODELS_SOURCE, "source"),
    "button_label_length": Limit(75, "code points", _BLOCK_MODELS_SOURCE, "source"),
    "button_value_length": Limit(2000, "code points", _BLOCK_MODELS_SOURCE, "source"),
    "id_length": Limit(255, "code points in a block's or an action's id", _BLOCK_MODELS_SOURCE, "source"),
    "post_rate": Limit(1, "messages per second per chat", _RATE_LIMIT_GUIDE_SOURCE, "source"),
    "post_burst": Limit(60, "messages per burst per chat", "burst size not published; set high", "guess"),
    "tier_2": Limit(20, "calls of a method per minute", _RATE_LIMIT_GUIDE_SOURCE, "source"),
    "tier_3": Limit(50, "calls of a method per minute", _RATE_LIMIT_GUIDE_SOURCE, "source"),
    "tier_4": Limit(100, "calls of a method per minute", _RATE_LIMIT_GUIDE_SOURCE, "source"),
    "tier_burst": Limit(3, "minutes of rate allowance per burst", "burst size not published; set high", "guess"),
    "ack_deadline": Limit(3, "seconds", "slackapi/python-slack-sdk #1280", "report"),
    "second_retry": Limit(60, "seconds after the first, which is immediate", _RETRY_ISSUES_SOURCE, "report"),
    "third_retry": Limit(300, "seconds after the second", _RETRY_ISSUES_SOURCE, "report"),
    "connections": Limit(10, "concurrent sockets", "slackapi/node-slack-sdk #1654", "report"),
    "ticket_lifetime": Limit(300, "seconds", "not published; set high", "guess"),
    "ping_interval": Limit(10, "seconds", "@slack/socket-mode times out after 30 s without a ping", "guess"),
    "silence": Limit(35, "seconds without a frame from the bot", "not published", "guess"),
    "connection_lifetime": Limit(18000, "seconds", f"a few hours, by {_SOCKET_MODE_GUIDE_SOURCE}", "guess"),
    "refresh_warning": Limit(10, "seconds before a socket closes", _SOCKET_MODE_GUIDE_SOURCE, "source"),
}

VARIANTS = {
    "channel-messages": Variant(
        "The app also subscribes to `message.channels`: it receives all group messages, and a mention twice",
        "Slack's event reference",
    ),
    "frequent-refresh": Variant(
        "A socket lasts six minutes, as with `debug_reconnects=true`",
        _SOCKET_MODE_GUIDE_SOURCE,
        {"connection_lifetime": 360},
    ),
    "whole-long-posts": Variant(
        "A long post is not split; the reference documents only truncation",
        _METHOD_REFERENCE_SOURCE,
        {"post_part_length": 40000},
    ),
    "small-bursts": Variant(
        "Bursts barely exceed the published rates", _RATE_LIMIT_GUIDE_SOURCE, {"post_burst": 5, "tier_burst": 1}
    ),
}
