"""Rendering of non-CommonMark markup that consists of paired delimiters in otherwise literal text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from dshsim.channels.markup import format_code_block

URL_PATTERN = r"https?://[^\s<>`\0]*[^\s<>`\0*_~|.,:;!?\"')\]]"
_PLACEHOLDER = "\0"


@dataclass(frozen=True)
class DelimiterGrammar:
    literal_pattern: re.Pattern[str]
    """The pattern of spans that ignore delimiters. The group `block` is a code block, and `code` is inline code."""
    style_patterns: tuple[re.Pattern[str], ...]
    """The style patterns, applied in order. Each match is replaced by its first group."""


def compile_literals(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join([*patterns, _PLACEHOLDER]))


def compile_word_styles(delimiters: str) -> tuple[re.Pattern[str], ...]:
    """Return patterns for single-character `delimiters` that pair within one line, around whole words."""
    return tuple(
        re.compile(
            rf"{delimiter}(?<![^\W_]{delimiter})(?<![\\/{delimiter}]{delimiter})(?!\s)([^{delimiter}\n]++)(?<!\s){delimiter}(?![^\W_]|[\\/{delimiter}])"
        )
        for delimiter in map(re.escape, delimiters)
    )


def render_delimited_markup(
    source: str, grammar: DelimiterGrammar, render_literal: Callable[[re.Match[str]], str]
) -> str:
    """Render `source` to plain text with `grammar`. `render_literal` receives each literal that is not code."""
    rendered_literals: list[str] = []

    def extract_literal(match: re.Match[str]) -> str:
        if match["block"] is not None:
            code = match["block"].removeprefix("\n").removesuffix("\n")
            rendered_literals.append(format_code_block(code, source, match.start(), match.end()))
        else:
            rendered_literals.append(match["code"] or render_literal(match))
        return _PLACEHOLDER

    text = grammar.literal_pattern.sub(extract_literal, source)
    for style_pattern in grammar.style_patterns:
        text = style_pattern.sub(r"\1", text)
    fragments = text.split(_PLACEHOLDER)
    return "".join(fragment + literal for fragment, literal in zip(fragments, [*rendered_literals, ""], strict=True))
