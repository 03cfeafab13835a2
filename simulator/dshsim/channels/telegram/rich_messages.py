"""Rendering of rich messages as displayed text. Telegram's parser is not public, so no syntax is rejected."""

import re
from dataclasses import replace
from html.parser import HTMLParser

from dshsim.channels.markup import format_link
from dshsim.channels.markup.commonmark import Dialect, render_markdown

MARKDOWN = Dialect(tags=frozenset({"a", "br", "hr"}), hides_unknown_tags=True, soft_break=" ")
MARKDOWN_WITHOUT_TAG_ESCAPES = replace(MARKDOWN, visible_escapes="<")

_UNSUPPORTED_ENTITY_PATTERN = re.compile(r"&(?!#|(?:lt|gt|amp|quot|apos|nbsp|hellip|[mn]dash|[lr][sd]quo);)")
_WHITESPACE_PATTERN = re.compile(r"\s+", re.ASCII)
_BLOCK_TAG_PATTERN = re.compile(
    "p|h[1-6]|pre|blockquote|li|[ou]l|tr|table|hr|footer|aside|details|summary|(?:fig)?caption"
)
_TEXT_FIELDS = ("text", "summary", "caption", "credit", "expression", "alternative_text")


def render_rich_message(rich_message: object, dialect: Dialect) -> str:
    """Return the displayed text of `rich_message`, which holds HTML, blocks, or Markdown in `dialect`."""
    match rich_message:
        case {"markdown": str(markdown)}:
            return render_markdown(markdown, dialect)
        case {"html": str(html)}:
            renderer = _HtmlRenderer()
            renderer.feed(_UNSUPPORTED_ENTITY_PATTERN.sub("&amp;", html))
            renderer.close()
            return "".join(renderer.segments)
        case {"blocks": list(blocks)}:
            return _render_blocks(blocks)
    return ""


class _HtmlRenderer(HTMLParser):
    """An HTML-to-text converter that collapses whitespace outside `pre`, as a browser does."""

    def __init__(self) -> None:
        super().__init__()
        self.segments: list[str] = []
        self._is_preformatted = False
        self._open_link: tuple[int, str] | None = None
        self._item_numbers: list[int | None] = []
        """The next item number of each open list, or None for an unordered list."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if _BLOCK_TAG_PATTERN.fullmatch(tag):
            self._end_line()
        match tag:
            case "br":
                self.segments.append("\n")
            case "pre":
                self._is_preformatted = True
            case "a":
                self._open_link = len(self.segments), attributes.get("href", "")
            case "td" | "th" if not self._is_at_line_start():
                self.segments.append(" | ")
            case "ul":
                self._item_numbers.append(None)
            case "ol":
                start_attribute = attributes.get("start", "")
                self._item_numbers.append(int(start_attribute) if re.fullmatch("[0-9]{1,9}", start_attribute) else 1)
            case "li" if self._item_numbers and (item_number := self._item_numbers[-1]) is not None:
                self.segments.append(f"{item_number}. ")
                self._item_numbers[-1] = item_number + 1
            case "li":
                self.segments.append("- ")

    def handle_endtag(self, tag: str) -> None:
        if _BLOCK_TAG_PATTERN.fullmatch(tag):
            self._end_line()
        if tag == "pre":
            self._is_preformatted = False
        elif tag in ("ol", "ul"):
            del self._item_numbers[-1:]
        elif tag == "a" and self._open_link:
            (label_start_index, url), self._open_link = self._open_link, None
            self.segments[label_start_index:] = [format_link("".join(self.segments[label_start_index:]), url)]

    def handle_data(self, data: str) -> None:
        if not self._is_preformatted:
            data = _WHITESPACE_PATTERN.sub(" ", data).removeprefix(" " if self._is_at_line_start() else "")
        if data:
            self.segments.append(data)

    def _is_at_line_start(self) -> bool:
        return not self.segments or self.segments[-1].endswith("\n")

    def _end_line(self) -> None:
        if not self._is_at_line_start():
            self.segments.append("\n")


def _render_blocks(node: object, separator: str = "\n") -> str:
    """Return the text of `node`, with one line per block. `separator` joins the items of a list."""
    match node:
        case str():
            return node
        case list():
            return separator.join(filter(None, (_render_blocks(child, separator) for child in node)))
        case {"text": text, "url": str(url)}:
            return format_link(_render_blocks(text, ""), url)
        case {"cells": list(rows), **other_fields}:
            lines = [_render_blocks(row, " | ") for row in rows]
            return _render_blocks([_render_blocks(other_fields.get("caption"), ""), *lines])
        case dict():
            children = [
                _render_blocks(child, "" if field_name in _TEXT_FIELDS else "\n")
                for field_name, child in node.items()
                if field_name in _TEXT_FIELDS or not isinstance(child, str)
            ]
            return _render_blocks(children)
    return ""
