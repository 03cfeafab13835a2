"""Extraction of searchable text from events, and construction of result snippets."""

import re
from collections.abc import Iterator

from dshsim.cordis import Json

MATCH_START, MATCH_END = "\ufdd0", "\ufdd1"

_SNIPPET_LENGTH = 240
_INDEXED_TURN_END_KINDS = ("error", "aborted", "max-tokens", "interrupted")
_UNSTORABLE_CHARACTER_PATTERN = re.compile(f"[\0{MATCH_START}{MATCH_END}\ud800-\udfff]")


def extract_event_text(event: Json) -> str:
    """Return the searchable text of `event`, with characters that the index cannot store replaced by U+FFFD."""
    return _UNSTORABLE_CHARACTER_PATTERN.sub(
        "\ufffd", "\n".join(filter(None, map(str.strip, _iter_event_texts(event["type"], event["data"]))))
    )


def build_snippet(highlighted_text: str) -> str:
    """Return an excerpt of `highlighted_text`, without markers, whose first match starts at a third of its length."""
    marked_text = " ".join(highlighted_text.replace(MATCH_END, "").split())
    text = marked_text.replace(MATCH_START, "")
    if len(text) <= _SNIPPET_LENGTH:
        return text
    start_index = max(0, marked_text.find(MATCH_START) - _SNIPPET_LENGTH // 3)
    ellipsis_prefix = "…" if start_index else ""
    max_length = _SNIPPET_LENGTH - len(ellipsis_prefix)
    return ellipsis_prefix + (
        text[-max_length:]
        if start_index + max_length - 1 >= len(text)
        else text[start_index : start_index + max_length - 1] + "…"
    )


def _iter_event_texts(event_type: str, event_data: Json) -> Iterator[str]:
    match event_type:
        case "user/message":
            yield from _iter_content_texts(event_data["content"])
        case "assistant/message" | "tool/result":
            yield from _iter_content_texts(event_data["message"]["content"])
            yield from (event_data.get("error", {}).get(field_name, "") for field_name in ("name", "code"))
        case "tool/call":
            yield from (event_data["name"], event_data["arguments"])
        case "todo/write":
            yield from (
                todo_item[field_name] for todo_item in event_data["todos"] for field_name in ("status", "content")
            )
        case "turn/end" if event_data["reason"] and event_data["reason"]["kind"] in _INDEXED_TURN_END_KINDS:
            yield from (event_data["reason"]["kind"], event_data["reason"].get("error", {}).get("message", ""))


def _iter_content_texts(content: list[Json]) -> Iterator[str]:
    for block in content:
        match block["type"]:
            case "text":
                yield block["text"]
            case "tool-call":
                yield from (block["name"], block["arguments"])
            case "tool-result":
                yield from _iter_content_texts(block["content"])
