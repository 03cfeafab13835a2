"""Conversion of Markdown to a chat service's dialect, and splitting that preserves code blocks."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

URL_PATTERN = r"https?://[^\s<>]+"
_MAX_LANGUAGE_LENGTH = 20
_MARKUP_PATTERN = re.compile(r"[\\`*_~\[<&|]|^(?:[ \t#>+-]|\d+[.)] )", re.MULTILINE)
_COMMONMARK_SPECIAL_PATTERN = re.compile(
    rf"{URL_PATTERN}|(?P<special>[\\`*~<|]|(?<!\w)_|_(?![^\W_])|\](?=[(:])|&(?=#?\w+;)|^[#>+=-]|^\d(?=\d*[.)] ))"
)


def escape_commonmark(text: str) -> str:
    """Escape markup in `text` as numeric character references, which more dialects support than backslash escapes."""
    return _COMMONMARK_SPECIAL_PATTERN.sub(lambda match: f"&#{ord(match[0])};" if match["special"] else match[0], text)


@dataclass(frozen=True)
class MarkdownSyntax:
    """The rules of a chat service's Markdown dialect."""

    escape: Callable[[str], str] = escape_commonmark
    delimiters: Mapping[str, str] = field(default_factory=lambda: {"strong": "**", "em": "*", "s": "~~"})
    link_format: str = "[{label}]({url})"
    line_break: str = "\n"
    has_only_backtick_fences: bool = False
    """Whether a code block must be delimited by exactly three backticks."""
    max_table_count: float = math.inf
    """The maximum number of tables per message. Additional tables are converted to code blocks."""


COMMONMARK = MarkdownSyntax()


def has_markup(text: str) -> bool:
    return bool(_MARKUP_PATTERN.search(text))


def format_code_block(code: str, language: str = "") -> str:
    fence = _create_delimiter(code, 3)
    return f"{fence}{language}\n{code}\n{fence}"


def convert_markdown(markdown: str, syntax: MarkdownSyntax = COMMONMARK) -> str:
    """Return `markdown` converted to the dialect that `syntax` describes."""
    if not has_markup(markdown) and syntax.line_break == "\n":
        return markdown
    source_lines, parser_environment = re.split(r"\r\n?|\n", markdown), dict[str, dict[str, dict[str, list[int]]]]()
    tokens = _create_parser().parse(markdown, parser_environment)
    # Maps the start line of each changed block to its end line and replacement text.
    edits_by_line = {
        link_reference["map"][0]: (link_reference["map"][1], "")
        for link_reference in parser_environment.get("references", {}).values()
    }
    table_count, cells_by_line = 0, dict[int, list[str]]()
    for token_index, token in enumerate(tokens):
        start_line, end_line = token.map or (0, 0)
        match token.type:
            case "fence" | "code_block" if syntax.has_only_backtick_fences:
                code = token.content.removesuffix("\n").replace("```", "`\u200b`\u200b`")
                edits_by_line[start_line] = end_line, f"```\n{code}\n```"
            case "table_open" if (table_count := table_count + 1) > syntax.max_table_count:
                edits_by_line[start_line] = end_line, format_code_block("\n".join(source_lines[start_line:end_line]))
            case "inline" if tokens[token_index - 1].tag in ("th", "td"):
                cell_text = _render_inline(token.children or (), syntax)
                cells_by_line.setdefault(start_line, []).append(
                    cell_text if syntax.has_only_backtick_fences else cell_text.replace("|", "\\|")
                )
            case "inline":
                line_prefix = source_lines[start_line].partition(token.content.partition("\n")[0] or "\n")[0]
                edits_by_line[start_line] = end_line, line_prefix + _render_inline(token.children or (), syntax)
    for start_line, row_cells in cells_by_line.items():
        edits_by_line.setdefault(start_line, (start_line + 1, f"| {' | '.join(row_cells)} |"))
    output_lines, line_index = [], 0
    while line_index < len(source_lines):
        line_index, output_text = edits_by_line.get(line_index, (line_index + 1, source_lines[line_index]))
        output_lines.append(output_text)
    return "\n".join(output_lines)


def split_markdown(markdown: str, split_index: int) -> tuple[str, str]:
    """Return the parts of `markdown` before and after `split_index`, closing and reopening a split code block."""
    leading_text, trailing_text = markdown[:split_index], markdown[split_index:]
    if trailing_text and ("```" in leading_text or "~~~" in leading_text):
        line_number, last_line = leading_text.count("\n"), leading_text.rpartition("\n")[2].strip(" >")
        for token in _create_parser().parse(leading_text + trailing_text.partition("\n")[0] + "\n"):
            if token.type == "fence" and token.map and token.map[0] < line_number < token.map[1]:
                if line_number == token.map[1] - 1 and last_line.startswith(token.markup):
                    break
                fence_prefix = leading_text.split("\n")[token.map[0]].partition(token.markup)[0]
                opening_fence = fence_prefix + token.markup + token.info[:_MAX_LANGUAGE_LENGTH]
                closing_fence = re.sub(r"[^>\s]", " ", fence_prefix) + token.markup
                return f"{leading_text.removesuffix('\n')}\n{closing_fence}", f"{opening_fence}\n{trailing_text}"
    return leading_text, trailing_text


@functools.cache
def _create_parser() -> MarkdownIt:
    parser = MarkdownIt("js-default")
    vars(parser).update(normalizeLink=lambda url: url.replace(" ", "%20"), normalizeLinkText=str)
    return parser


def _create_delimiter(code: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(backtick_sequence) + 1 for backtick_sequence in re.findall("`+", code))])


def _render_inline(tokens: Sequence[Token], syntax: MarkdownSyntax) -> str:
    fragments: list[str] = []
    link_index, link_token = 0, None
    for token in tokens:
        match token.type:
            case "text":
                fragments.append(syntax.escape(token.content))
            case "code_inline":
                delimiter, padding = _create_delimiter(token.content, 1), " " * ("`" in token.content)
                fragments.append(f"{delimiter}{padding}{token.content}{padding}{delimiter}")
            case "softbreak" | "hardbreak":
                fragments.append(syntax.line_break)
            case "link_open":
                link_index, link_token = len(fragments), token
            case "link_close" if link_token and link_token.markup != "autolink":
                label = "".join(fragments[link_index:])
                fragments[link_index:] = [syntax.link_format.format(label=label, url=link_token.attrs["href"])]
            case "image":
                # Render as a link, because chat services display only uploaded images.
                label = _render_inline(token.children or (), syntax) or "image"
                fragments.append(syntax.link_format.format(label=label, url=token.attrs["src"]))
            case _:
                fragments.append(syntax.delimiters.get(token.tag, ""))
    return "".join(fragments)
