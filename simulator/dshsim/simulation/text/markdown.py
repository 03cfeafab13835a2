"""Compiles Markdown to patterns that match any rendering: converted, stripped or verbatim."""

import functools
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from dshsim.simulation.text.pattern import (
    Gap,
    MarkupLevel,
    PatternBuilder,
    Separator,
    TextPattern,
    compile_code,
    compile_prose,
)
from dshsim.simulation.text_matching import remove_invisible_characters

_MARKDOWN_SYNTAX_PATTERN = re.compile(r"[\n*_`~\[<&\\]|^\s*[-+>#\d]|^\s")
"""Matches possible Markdown syntax. A text without a match is one plain paragraph, and is not parsed."""
_TASK_MARKER_PATTERN = re.compile(r"\[([ xX])\] (?=.)")
_CHECK_MARKS = "xX✓✔☑✅☒✗✘🗸🗹√"
_CHECKED_TASK_PATTERN = re.compile(rf"(?s).*[{_CHECK_MARKS}■◼⬛●◉🔘🟢🟩]")
_UNCHECKED_TASK_PATTERN = re.compile(rf"(?s:.*\n)?[^{_CHECK_MARKS}]*\Z")
_ITEM_MARKER_PATTERN = re.compile(r"\s*\S")
"""Matches the number of an ordered list's item, or a symbol that replaces the number."""
_CIRCLED_NUMBERS = "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"
_CELL_SYNTAX_PATTERN = re.compile(r"(<br ?/?>|\|)")
_INLINE_GAP = Gap(markup=MarkupLevel.INLINE)
_BLOCK_GAP = Gap(Separator.LINE_BREAK, MarkupLevel.BLOCK)
_CELL_GAP = Gap(Separator.ANY, MarkupLevel.BLOCK)
_BACKSLASH_GAP = Gap(optional_texts=("\\",))


@functools.lru_cache(maxsize=4096)
def compile_markdown(markdown_source: str) -> tuple[TextPattern, ...]:
    """Return the alternative patterns for `markdown_source`. The first pattern matches the usual rendering."""
    if not _MARKDOWN_SYNTAX_PATTERN.search(markdown_source):
        return (compile_prose(markdown_source),)
    text = remove_invisible_characters(markdown_source)
    parser_env: dict[str, object] = {}
    tokens = _create_parser().parse(text, parser_env)
    has_table = any(token.type == "table_open" for token in tokens)
    patterns = [_MarkdownCompiler().compile(tokens)]
    if has_table:
        patterns.append(_MarkdownCompiler(tables_as_records=True).compile(tokens))
    if has_table or parser_env.get("references"):
        # Most dialects support neither tables nor link references, and show their source verbatim.
        patterns.append(_MarkdownCompiler().compile(_create_parser("table", "reference").parse(text)))
    return (*(pattern for pattern in patterns if pattern.characters), compile_code(markdown_source))


@functools.lru_cache(maxsize=256)
def list_repeatable_texts(markdown_source: str) -> tuple[str, ...]:
    """Return the texts that a rendering of `markdown_source` may repeat: table headers and link definitions."""
    if "|" not in markdown_source and "]:" not in markdown_source:
        return ()
    parser_env: dict[str, Any] = {}
    tokens = _create_parser().parse(remove_invisible_characters(markdown_source), parser_env)
    source_lines = re.split(r"\r\n?|\n", markdown_source)
    header_lines = [source_lines[token.map[0]] for token in tokens if token.type == "thead_open" and token.map]
    return *header_lines, *(link_reference["href"] for link_reference in parser_env.get("references", {}).values())


@functools.lru_cache(maxsize=256)
def strip_inline_markup(markdown_source: str) -> str:
    """Return `markdown_source` without the delimiters of its emphasis, code spans and links, and without escapes."""
    tokens = _create_parser().parseInline(markdown_source)[0].children or []
    return "".join("\n" if token.type.endswith("break") else token.content for token in tokens)


@functools.cache
def _create_parser(*disabled_rules: str) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # Keep escapes and entities as tokens, and link targets as they were written.
    parser.disable(["text_join", *disabled_rules])
    vars(parser).update(normalizeLink=str, normalizeLinkText=str)
    return parser


class _MarkdownCompiler:
    """Converts markdown-it tokens to a `TextPattern`."""

    def __init__(self, *, tables_as_records: bool = False) -> None:
        """Create a compiler. With `tables_as_records`, each cell follows its header and there is no header row."""
        self._builder = PatternBuilder()
        self._tables_as_records = tables_as_records
        self._is_in_table = False

    def compile(self, tokens: Sequence[Token]) -> TextPattern:
        builder = self._builder
        header_tokens: list[Token] = []
        column_index = 0
        item_numbers: list[int] = []
        for token_index, token in enumerate(tokens):
            match token.type:
                case "inline" if self._tables_as_records and tokens[token_index - 1].type == "th_open":
                    header_tokens.append(token)
                case "inline":
                    self._add_inline(token.children or [], is_item=tokens[token_index - 2].type == "list_item_open")
                case "fence" | "code_block":
                    builder.add_gap(Gap(optional_texts=(token.info.strip(), *token.info.split()[:1])))
                    builder.add_gap(_CELL_GAP)
                    builder.add_code(token.content)
                    builder.add_gap(_BLOCK_GAP)
                case "ordered_list_open":
                    item_numbers.append(int(token.attrs.get("start", 1)))
                case "ordered_list_close":
                    item_numbers.pop()
                case "list_item_open" if token.info:
                    item_number = item_numbers[-1]
                    item_numbers[-1] += 1
                    builder.add_gap(_BLOCK_GAP)
                    number_labels = token.info, str(item_number), *_CIRCLED_NUMBERS[item_number - 1 : item_number]
                    builder.add_gap(Gap(optional_texts=number_labels, required_markers=(_ITEM_MARKER_PATTERN,)))
                case "table_close" if tokens[token_index - 1].type == "thead_close" and header_tokens:
                    for header_token in header_tokens:
                        self._add_inline(header_token.children or [])
                        builder.add_gap(_CELL_GAP)
                    self._is_in_table = False
                case "table_open" | "table_close":
                    self._is_in_table, header_tokens = token.nesting > 0, []
                    builder.add_gap(_BLOCK_GAP)
                case "tr_open":
                    column_index = 0
                    builder.add_gap(_BLOCK_GAP)
                case "td_open" if self._tables_as_records:
                    # A renderer may omit an empty cell.
                    if tokens[token_index + 1].content:
                        self._add_inline(header_tokens[column_index].children or [])
                    else:
                        builder.add_gap(Gap(optional_texts=(header_tokens[column_index].content,)))
                    builder.add_gap(_CELL_GAP)
                    column_index += 1
                case "th_open" | "th_close" | "td_open" | "td_close":
                    builder.add_gap(_CELL_GAP)
                case _:
                    builder.add_gap(_BLOCK_GAP)
        return builder.build()

    def _add_inline(self, tokens: Sequence[Token], *, is_item: bool = False) -> None:
        builder = self._builder
        link_index = 0
        for token_index, token in enumerate(tokens):
            match token.type:
                case "text" if (
                    is_item and token_index == 0 and (marker_match := _TASK_MARKER_PATTERN.match(f"{token.content}."))
                ):
                    state_pattern = _UNCHECKED_TASK_PATTERN if marker_match[1] == " " else _CHECKED_TASK_PATTERN
                    builder.add_gap(Gap(optional_texts=(marker_match[1].strip(),), required_markers=(state_pattern,)))
                    self._add_text(token.content[marker_match.end() :])
                case "text":
                    self._add_text(token.content)
                case "text_special" if token.info == "escape":
                    builder.add_gap(_BACKSLASH_GAP)
                    builder.add_prose(token.content)
                case "text_special" if content := remove_invisible_characters(token.content).strip():
                    builder.add_gap(Gap(alternative_forms=((token.markup, len(content)),)))
                    builder.add_prose(content)
                    builder.add_gap(Gap())
                case "text_special":
                    builder.add_gap(Gap(markup=MarkupLevel.INLINE, optional_texts=(token.markup,)))
                case "softbreak" | "hardbreak":
                    builder.add_gap(Gap(Separator.SPACE, MarkupLevel.BLOCK, ("\\",) * (token.type == "hardbreak")))
                case "code_inline":
                    builder.add_gap(_INLINE_GAP)
                    if "  " in token.content and not self._is_in_table:
                        builder.add_code(token.content)
                    else:
                        self._add_text(token.content, is_code=True)
                    builder.add_gap(_INLINE_GAP)
                case "link_open":
                    link_index = token_index
                    builder.add_gap(_INLINE_GAP)
                case "link_close":
                    self._add_link_target(
                        tokens[link_index],
                        "".join(label_token.content for label_token in tokens[link_index:token_index]),
                    )
                case "image":
                    builder.add_gap(Gap(markup=MarkupLevel.BLOCK))
                    self._add_inline(token.children or [])
                    self._add_link_target(token, token.content)
                case _:
                    builder.add_gap(_INLINE_GAP)

    def _add_text(self, text: str, *, is_code: bool = False) -> None:
        for text_segment in _CELL_SYNTAX_PATTERN.split(text) if self._is_in_table else [text]:
            if self._is_in_table and text_segment == "|":
                self._builder.add_gap(_BACKSLASH_GAP)
            if (
                self._is_in_table
                and not is_code
                and text_segment.startswith("<br")
                and _CELL_SYNTAX_PATTERN.fullmatch(text_segment)
            ):
                self._builder.add_gap(Gap(Separator.ANY, MarkupLevel.BLOCK, (text_segment,)))
            else:
                self._builder.add_prose(text_segment)

    def _add_link_target(self, link_token: Token, label: str) -> None:
        """Add the target URL of `link_token` after `label`. The URL is optional if `label` already shows it."""
        target_url = str(link_token.attrs.get("href") or link_token.attrs.get("src") or "")
        optional_texts: tuple[str, ...] = (str(link_token.attrs.get("title", "")),)
        if label.rstrip("/") in (target_url.rstrip("/"), target_url.partition(":")[2].strip("/")):
            optional_texts += (target_url,)
        elif target_url:
            target_length = len("".join(target_url.split()))
            encoded_urls = {quote(target_url, safe="%/:?#[]@!$&'()*+,;="), unquote(target_url)} - {target_url}
            self._builder.add_gap(
                Gap(Separator.ANY, MarkupLevel.BLOCK, (), tuple((text, target_length) for text in encoded_urls))
            )
            self._builder.add_prose(target_url)
        self._builder.add_gap(Gap(markup=MarkupLevel.INLINE, optional_texts=optional_texts))
