"""Checks that the bot's messages contain no programming artifact, such as `[object Object]`."""

import json
import re
from collections.abc import Iterator

from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import quote_text

_ARTIFACT_PATTERN = re.compile(
    r"""
    \b(?P<value>undefined|NaN|Invalid\ Date)(?:m?s)?\b
    | (?P<object>\[object\ \w+] | \[Function | <(?:coroutine|generator)\ object | \ object\ at\ 0x)
    | ^(?P<null>null|None)$
    | (?P<template>\$\{)[^{}\n]+} | (?P<placeholder>\{\{)\ ?[\w.]+\ ?}}
    | (?P<block>"type":\ ?"(?:text|reasoning|tool-call)")
    | (?P<entity>&(?:amp|lt|gt|quot|\#39|\#x27);)
    | (?P<character>[\ud800-\udfff\ufffd\0\x1b])
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)


def find_artifacts(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each artifact in the bot's messages, including edited and deleted ones."""
    source_text = None
    for user in {user.chat_view: user for user in reversed(world.users.values())}.values():
        for text in dict.fromkeys(user.chat_view.list_text_history()):
            for match in _ARTIFACT_PATTERN.finditer(text):
                # During streaming, an unclosed code span may show an HTML entity that the final text renders correctly.
                if match["entity"] and text not in user.chat_view.list_texts():
                    continue
                source_text = source_text or _join_source_texts(world)
                if match[match.lastgroup or 0] not in source_text:
                    excerpt = text[max(0, match.start() - 30) : match.end() + 30]
                    yield (
                        f"expected {user.name} to see no programming artifact\nbut the bot wrote {quote_text(match[0])}"
                        f"\n  in {quote_text(excerpt, 200)}"
                    )


def _join_source_texts(world: BaseWorld) -> str:
    """Return all text that a plugin may relay: user messages, agent output, tool calls and host errors."""
    source_texts = [message.text for user in world.users.values() for message in user.chat.messages if message.author]
    for request in world.requests:
        source_texts += [request.text, *request.visible_texts, *request.options]
        source_texts += [
            field_value
            for action in request.script
            for field_value in vars(action).values()
            if isinstance(field_value, str)
        ]
    for turn in world.turns:
        source_texts += [turn.error, *turn.texts]
        source_texts += [
            f"{json.dumps(call.arguments, ensure_ascii=False)}\n{call.result or ''}" for call in turn.calls
        ]
    return "\n".join(source_texts)
