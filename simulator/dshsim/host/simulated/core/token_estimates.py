"""DSH's token estimates: four characters per token, plus four tokens for each block and each message."""

import contextlib
import math
from collections.abc import Iterator

from dshsim.cordis import Json, create_not_simulated_error
from dshsim.host.simulated.js_messages import stringify_json
from dshsim.host.traits import Traits

_CHARACTERS_PER_TOKEN = 4
_OVERHEAD_TOKENS = 4


@contextlib.contextmanager
def _reject_malformed_message() -> Iterator[None]:
    try:
        yield
    except AttributeError, KeyError, TypeError:
        raise create_not_simulated_error("the token estimate of a malformed message") from None


def get_event_message(event: Json) -> Json:
    """Return the message of a conversation `event`."""
    message: Json = event["data"] if event["type"] == "user/message" else event["data"]["message"]
    return message


@_reject_malformed_message()
def estimate_event_tokens(event: Json) -> int:
    message = get_event_message(event)
    if message.get("role") == "system":
        return _estimate_system_message_tokens(message, has_sections="sections" in message.get("source", ()))
    is_sent = message["content"] or event["type"] in ("user/message", "tool/result")
    return _estimate_content_tokens(message) if is_sent else 0


@_reject_malformed_message()
def estimate_message_tokens(message: Json, traits: Traits) -> int:
    is_system = traits.logs_system_prompt and message.get("role") == "system"
    return (
        _estimate_system_message_tokens(message, has_sections=traits.logs_section_updates)
        if is_system
        else _estimate_content_tokens(message)
    )


def estimate_system_tokens(request_header: Json) -> int:
    return _estimate_text_tokens(request_header["system"]) + _OVERHEAD_TOKENS if request_header.get("system") else 0


def estimate_tools_tokens(request_header: Json) -> int:
    return (
        _estimate_text_tokens(stringify_json(request_header["tools"])) + _OVERHEAD_TOKENS
        if request_header.get("tools")
        else 0
    )


def count_input_tokens(usage: Json) -> int:
    return sum(usage.get(usage_key, 0) for usage_key in ("inputTokens", "cacheReadTokens", "cacheWriteTokens"))


def _estimate_system_message_tokens(message: Json, *, has_sections: bool) -> int:
    """Estimate the tokens of a system `message`, counting all of its blocks as one text."""
    block_texts = [block["text"] if block["type"] == "text" else stringify_json(block) for block in message["content"]]
    if has_sections:
        block_texts = (
            ["\n\n".join(stripped_texts)] if (stripped_texts := [*filter(None, map(str.strip, block_texts))]) else []
        )
    return _estimate_text_tokens("".join(block_texts)) + _OVERHEAD_TOKENS if block_texts else 0


def _estimate_content_tokens(message_or_block: Json) -> int:
    return sum(map(_estimate_block_tokens, message_or_block["content"])) + _OVERHEAD_TOKENS


def _estimate_block_tokens(block: Json) -> int:
    match block["type"]:
        case "text" | "reasoning":
            return _estimate_text_tokens(block["text"]) + _OVERHEAD_TOKENS
        case "tool-call":
            return _estimate_text_tokens(block["name"]) + _estimate_text_tokens(block["arguments"]) + _OVERHEAD_TOKENS
        case "tool-result":
            return _estimate_content_tokens(block)
    return _estimate_text_tokens(stringify_json(block)) + _OVERHEAD_TOKENS


def _estimate_text_tokens(text: str) -> int:
    utf16_length = len(text.encode("utf-16-le", "surrogatepass")) // 2
    return math.ceil(utf16_length / _CHARACTERS_PER_TOKEN)
