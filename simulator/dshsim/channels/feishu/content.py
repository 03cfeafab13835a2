"""Rendering of Feishu's text, post and card messages to plain text, and encoding of users' messages."""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec

from dshsim.channels.chat import Button
from dshsim.channels.markup import USER_CODE_BLOCK_PATTERN, format_link
from dshsim.channels.markup.commonmark import Dialect, render_document, render_markdown
from dshsim.channels.wire.decoding import Json, MalformedInputError, convert_value
from dshsim.utils.compact_json import encode_compact_json

NamesById = Mapping[str, str]

_MENTION_PATTERN = re.compile(r"""<(?:at|person) (?:user_id|id) ?= ?["']?([\w-]++)[^<>]*+>([^<]*+)</(?:at|person)>""")
_TEXT_STYLE_PATTERN = re.compile(r"<([bius])>([^<]*)</\1>")
_POST_DIALECT = Dialect(tags=frozenset({"a", "b", "br", "font", "hr", "i", "s", "u"}), token_pattern=_MENTION_PATTERN)
_CARD_DIALECT = Dialect(
    tags=frozenset({"a", "br", "hr", "link"}), hides_unknown_tags=True, token_pattern=_MENTION_PATTERN
)
_SCHEMA_V1_DIALECT = replace(_CARD_DIALECT, disabled_rules=("blockquote", "heading", "lheading", "table"))
_LARK_MD_DIALECT = replace(_CARD_DIALECT, disabled_rules=(*_SCHEMA_V1_DIALECT.disabled_rules, "hr", "list"))
_IMAGE_SOURCE_PATTERN = re.compile("img_|(?:https?:)?//")
_TEXT_TAGS = ("markdown", "lark_md", "plain_text")
_SCHEMA_V1_TAGS = ("action", "note")
_CHILD_KEY_ORDER = (
    *("header", "title", "subtitle", "text_tag_list", "body", "label", "text", "placeholder", "options", "fields"),
    *("elements", "columns", "actions", "extra"),
)


class RenderedContent(NamedTuple):
    text: str
    buttons: tuple[Button, ...] = ()
    summary: str = ""
    """A card's preview text in notifications and in the chat list."""


class _TextContent(msgspec.Struct):
    text: str


class _PostSpan(msgspec.Struct):
    tag: str
    text: str = ""
    user_id: str = ""
    href: str = ""


class _PostContent(msgspec.Struct):
    content: list[list[_PostSpan]]
    title: str | None = None


def encode_typed_text(text: str, mention: Json | None) -> tuple[str, Json]:
    """Return the message type and content for a user's `text`. Text with a code block becomes a post."""
    first_prose, *remaining_parts = USER_CODE_BLOCK_PATTERN.split(text)
    if not remaining_parts:
        return "text", {"text": f"{mention['key']} {text}".rstrip() if mention else text}

    def encode_prose(prose: str) -> list[list[Json]]:
        lines = prose.removesuffix("\n").split("\n") if prose else []
        return [[{"tag": "text", "text": line, "style": []}] for line in lines]

    paragraphs = encode_prose(f" {first_prose}" if mention else first_prose)
    if mention:
        paragraphs[0].insert(0, {"tag": "at", "user_id": mention["key"], "user_name": mention["name"], "style": []})
    for language, code, prose in itertools.batched(remaining_parts, 3, strict=True):
        paragraphs.append([{"tag": "code_block", "language": language.upper() or "PLAIN_TEXT", "text": code}])
        paragraphs += encode_prose(prose)
    return "post", {"title": "", "content": paragraphs}


def render_text(content: Json, names_by_id: NamesById) -> RenderedContent:
    text = convert_value(content, _TextContent).text
    if not text:
        raise MalformedInputError("text is empty")
    return RenderedContent(_remove_styles(_MENTION_PATTERN.sub(functools.partial(_render_mention, names_by_id), text)))


def render_post(content: Json, names_by_id: NamesById) -> RenderedContent:
    """Render the first language version of the post `content`."""
    post = convert_value(next(iter(content.values()), None), _PostContent)
    lines = ["".join(_render_span(span, names_by_id) for span in line) for line in post.content]
    return RenderedContent("\n".join([post.title, *lines] if post.title else lines))


def render_card(card: Json, names_by_id: NamesById, max_table_count: float) -> RenderedContent:
    is_schema_v2 = card.get("schema") == "2.0"
    if not card.keys() & ({"header", "body"} if is_schema_v2 else {"header", "elements", "i18n_elements"}):
        raise MalformedInputError("ErrCode: 200621; ErrMsg: parse card json err")
    lines, buttons, table_count = [], [], 0
    markdown_dialect = _CARD_DIALECT if is_schema_v2 else _SCHEMA_V1_DIALECT
    for element in iter_elements(card):
        tag = element.get("tag")
        if is_schema_v2 and tag in _SCHEMA_V1_TAGS:
            raise MalformedInputError(f"ErrCode: 200861; ErrMsg: cards of schema V2 do not support the tag {tag}")
        if tag == "button":
            label = convert_value(element.get("text", {}), Json).get("content", "")
            buttons.append(Button(convert_value(label, str), _get_callback_value(element), _get_link_url(element)))
        elif tag == "table":
            lines += _render_table(element)
            table_count += 1
        elif tag == "plain_text":
            lines.append(convert_value(element.get("content", ""), str))
        elif is_text_element(element):
            markdown_source, dialect = (
                convert_value(element.get("content", ""), str),
                _LARK_MD_DIALECT if tag == "lark_md" else markdown_dialect,
            )
            document = render_document(markdown_source, dialect, functools.partial(_render_mention, names_by_id))
            if tag == "markdown" and not all(map(_IMAGE_SOURCE_PATTERN.match, document.image_urls)):
                raise MalformedInputError("ErrCode: 200570; ErrMsg: card contains invalid image keys")
            lines.append(document.text)
            table_count += document.table_count
    if table_count > max_table_count:
        raise MalformedInputError("ErrCode: 11310; ErrMsg: card table number over limit")
    return RenderedContent("\n".join(filter(None, lines)), tuple(buttons), get_summary(card))


def get_summary(card_or_settings: Json) -> str:
    match card_or_settings:
        case {"config": {"summary": {"content": str(summary)}}}:
            return summary
    return ""


def iter_elements(node: object) -> Iterator[Json]:
    """Yield the card elements in `node` recursively, in display order."""
    if isinstance(node, list):
        for child in node:
            yield from iter_elements(child)
    elif isinstance(node, dict):
        yield node
        if node.get("tag") != "button":
            localized_elements = list(convert_value(node.get("i18n_elements", {}), Json).values())
            yield from iter_elements([node[key] for key in _CHILD_KEY_ORDER if key in node] + localized_elements[:1])


def is_text_element(element: Json) -> bool:
    return element.get("tag") in _TEXT_TAGS


def serialize_content(content: Json) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))


def _get_callback_value(button: Json) -> str:
    """Return the callback value of `button` as JSON, or an empty string if it only opens a link."""
    behaviors = convert_value(button.get("behaviors", []), list[Json])
    value_source = next((behavior for behavior in behaviors if behavior.get("type") == "callback"), button)
    return encode_compact_json(value_source["value"]) if "value" in value_source else ""


def _get_link_url(button: Json) -> str:
    behaviors = convert_value(button.get("behaviors", []), list[Json])
    return str(
        next((behavior["default_url"] for behavior in behaviors if "default_url" in behavior), button.get("url", ""))
    )


def _render_table(table: Json) -> list[str]:
    columns, rows = (convert_value(table.get(key, []), list[Json]) for key in ("columns", "rows"))
    header_row = [column.get("display_name", "") for column in columns]
    body_rows = [[row.get(str(column.get("name")), "") for column in columns] for row in rows]
    return [" | ".join(map(str, cells)) for cells in (header_row, *body_rows)]


def _render_span(span: _PostSpan, names_by_id: NamesById) -> str:
    match span.tag:
        case "at":
            return f"@{names_by_id.get(span.user_id, '')}"
        case "md":
            return render_markdown(span.text, _POST_DIALECT, functools.partial(_render_mention, names_by_id))
    return format_link(span.text, span.href) if span.href else span.text


def _render_mention(names_by_id: NamesById, mention_match: re.Match[str]) -> str:
    return f"@{names_by_id.get(mention_match[1], mention_match[2])}"


def _remove_styles(text: str) -> str:
    # One pass per nesting level: there are four style tags.
    for _ in range(4):
        text = _TEXT_STYLE_PATTERN.sub(r"\2", text)
    return text
