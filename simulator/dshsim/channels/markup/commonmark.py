"""Rendering of CommonMark with GFM tables and strikethrough, and of the services' dialects, to plain text."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

lazy from markdown_it import MarkdownIt
lazy from markdown_it.rules_inline import StateInline
lazy from markdown_it.token import Token

from dshsim.channels.markup import format_link

type TokenRenderer = Callable[[re.Match[str]], str]

_INLINE_MARKUP_PATTERN = re.compile(r"[\\`*_~\[<&|]")
_BLOCK_MARKUP_PATTERN = re.compile(r"^(?:[ \t#>+=:-]|\d+[.)])", re.MULTILINE)
_CHUNK_END_PATTERN = re.compile(r"\n\n(?=\S)")
_TAG_PATTERN = re.compile(r"<(/?)([\w-]*)")
_URL_ATTRIBUTE_PATTERN = re.compile(r"""\s(?:href|url)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_TEXT_BY_TAG = {"br": "\n", "hr": "\n---\n"}
_MAX_NESTING_DEPTH = 60


@dataclass(frozen=True)
class Dialect:
    """A service's differences from CommonMark. No dialect has HTML blocks."""

    disabled_rules: tuple[str, ...] = ()
    """The names of the disabled markdown-it rules, whose syntax is rendered literally."""
    tags: frozenset[str] = frozenset()
    """The HTML tags that the service renders."""
    hides_unknown_tags: bool = False
    soft_break: str = "\n"
    visible_escapes: str = ""
    """The characters whose escaping backslash is rendered literally."""
    token_pattern: re.Pattern[str] | None = None
    """The pattern of service-specific tokens, such as mentions. Each token starts with `<`."""


COMMONMARK = Dialect()


class RenderedDocument(NamedTuple):
    text: str
    table_count: int = 0
    image_urls: tuple[str, ...] = ()


def render_markdown(source: str, dialect: Dialect = COMMONMARK, render_token: TokenRenderer | None = None) -> str:
    """Render `source` in `dialect` to plain text. `render_token` receives each match of `dialect.token_pattern`."""
    return render_document(source, dialect, render_token).text


def render_document(source: str, dialect: Dialect, render_token: TokenRenderer | None = None) -> RenderedDocument:
    """Render `source` like `render_markdown`, and also return its table count and image URLs."""
    if _is_plain_text(source, dialect):
        return RenderedDocument(source)
    rendered_chunks = list(_render_chunks(source.replace("\r\n", "\n"), dialect, render_token))
    return RenderedDocument(
        "".join(chunk.text for chunk in rendered_chunks).strip("\n"),
        sum(chunk.table_count for chunk in rendered_chunks),
        tuple(url for chunk in rendered_chunks for url in chunk.image_urls),
    )


def _is_plain_text(source: str, dialect: Dialect) -> bool:
    has_soft_break = dialect.soft_break != "\n" and "\n" in source.replace("\n\n", "")
    return not (has_soft_break or _INLINE_MARKUP_PATTERN.search(source) or _BLOCK_MARKUP_PATTERN.search(source))


def _render_chunks(source: str, dialect: Dialect, render_token: TokenRenderer | None) -> Iterator[RenderedDocument]:
    """Render the top-level blocks of `source` separately, so that after an append only the last one is reparsed."""

    def render_chunk(chunk: str) -> tuple[RenderedDocument, str]:
        if _is_plain_text(chunk, dialect):
            return RenderedDocument(chunk), ""
        if dialect.token_pattern and dialect.token_pattern.search(chunk):
            return _parse_chunk(chunk, dialect, render_token)
        return _parse_cached_chunk(chunk, dialect, None)

    # A link reference definition applies to all blocks.
    has_definitions, chunk_start = "]:" in source, 0
    while chunk_start < len(source):
        boundary_match = None if has_definitions else _CHUNK_END_PATTERN.search(source, chunk_start)
        chunk_end = boundary_match.start() if boundary_match else len(source)
        document, open_fence = render_chunk(source[chunk_start:chunk_end])
        if open_fence and boundary_match:
            closing_fence_pattern = re.compile(rf"\n {{0,3}}{open_fence[0]}{{{len(open_fence)},}}+[ \t]*+(?=\n|\Z)")
            chunk_end = match.end() if (match := closing_fence_pattern.search(source, chunk_end)) else len(source)
            document, _ = render_chunk(source[chunk_start:chunk_end])
        yield document
        separator = "\n\n" if source.startswith("\n\n", chunk_end) else "\n"
        yield RenderedDocument(separator)
        chunk_start = chunk_end + len(separator)


def _parse_chunk(source: str, dialect: Dialect, render_token: TokenRenderer | None) -> tuple[RenderedDocument, str]:
    """Return the document, and the marker of a top-level fence that `source` leaves open."""
    tokens = _create_parser(dialect).parse(f"{source}\n", {"render_token": render_token})
    open_fence = ""
    if tokens and (last_token := tokens[-1]).type == "fence" and last_token.map:
        is_closed = last_token.map[1] - last_token.map[0] == last_token.content.count("\n") + 2
        open_fence = "" if is_closed else last_token.markup
    document = RenderedDocument(
        "\n".join(_render_lines(tokens, re.split(r"[\r\n]", source), dialect)),
        sum(token.type == "table_open" for token in tokens),
        tuple(str(child.attrs["src"]) for token in tokens for child in token.children or () if child.type == "image"),
    )
    return document, open_fence


_parse_cached_chunk = functools.lru_cache(maxsize=1024)(_parse_chunk)


@functools.cache
def _create_parser(dialect: Dialect) -> MarkdownIt:
    def parse_service_token(state: StateInline, is_validation_only: bool) -> bool:
        match = dialect.token_pattern and dialect.token_pattern.match(state.src, state.pos, state.posMax)
        if not match:
            return False
        if not is_validation_only:
            state.push("text_special", "", 0).content = state.env["render_token"](match)
        state.pos = match.end()
        return True

    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING_DEPTH}).enable(["table", "strikethrough"])
    parser.disable(["html_block", "text_join", *dialect.disabled_rules])
    parser.inline.ruler.before("autolink", "service_token", parse_service_token)
    # Keep URLs verbatim, without percent-encoding or Punycode.
    vars(parser).update(normalizeLink=str, normalizeLinkText=str)
    return parser


def _render_lines(tokens: Sequence[Token], source_lines: Sequence[str], dialect: Dialect) -> list[str]:
    lines: list[str] = []
    indent_stack = [""]
    list_marker = ""
    """The list markers that precede the next line."""
    row_cells: list[str] | None = None
    previous_start_line = 0

    def add_text(text: str) -> None:
        nonlocal list_marker
        for line in text.split("\n"):
            lines.append((list_marker or indent_stack[-1]) + line)
            list_marker = ""

    for token in tokens:
        if token.map and token.map[0] > previous_start_line:
            previous_start_line = token.map[0]
            if lines and not source_lines[previous_start_line - 1].strip("> \t"):
                lines.append("")
        match token.type:
            case "list_item_open":
                list_marker = (list_marker or indent_stack[-1]) + (
                    f"{token.info}{token.markup} " if token.info else "- "
                )
                indent_stack.append(" " * len(list_marker))
            case "list_item_close":
                if list_marker:
                    add_text("")
                indent_stack.pop()
            case "tr_open":
                row_cells = []
            case "tr_close":
                add_text(" | ".join(row_cells or ()))
                row_cells = None
            case "inline":
                (add_text if row_cells is None else row_cells.append)(_render_inline(token.children or (), dialect))
            case "fence" | "code_block":
                if list_marker:
                    add_text("")
                lines.append(token.content.removesuffix("\n"))
            case "hr":
                add_text("---")
    return lines


def _render_inline(tokens: Sequence[Token], dialect: Dialect) -> str:
    fragments: list[str] = []
    open_links: list[tuple[int, str]] = []

    def close_link() -> None:
        if open_links:
            label_start_index, url = open_links.pop()
            fragments[label_start_index:] = [format_link("".join(fragments[label_start_index:]), url)]

    for token in tokens:
        match token.type:
            case "text_special" if token.info == "escape" and token.content in dialect.visible_escapes:
                fragments.append(token.markup)
            case "text" | "text_special" | "code_inline" if token.content:
                fragments.append(token.content)
            case "softbreak" if fragments[-1:] != ["\n"]:
                fragments.append(dialect.soft_break)
            case "hardbreak":
                fragments.append("\n")
            case "link_open":
                open_links.append((len(fragments), str(token.attrs["href"])))
            case "link_close":
                close_link()
            case "image":
                fragments.append(format_link(_render_inline(token.children or (), dialect), str(token.attrs["src"])))
            case "html_inline" if tag_match := _TAG_PATTERN.match(token.content):
                tag_name = tag_match[2].lower()
                if tag_name not in dialect.tags:
                    fragments.append("" if dialect.hides_unknown_tags else token.content)
                elif tag_name not in ("a", "link"):
                    fragments.append(_TEXT_BY_TAG.get(tag_name, ""))
                elif tag_match[1]:
                    close_link()
                else:
                    attribute_match = _URL_ATTRIBUTE_PATTERN.search(token.content)
                    open_links.append((len(fragments), "".join(attribute_match.groups("")) if attribute_match else ""))
    return "".join(fragments)
