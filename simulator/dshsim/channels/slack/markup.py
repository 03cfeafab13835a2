"""Conversion between Slack markup and displayed text. Slack never rejects markup as invalid."""

import functools
import html
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from dshsim.channels.markup import format_link
from dshsim.channels.markup.commonmark import Dialect, render_markdown
from dshsim.channels.markup.delimited import (
    URL_PATTERN,
    DelimiterGrammar,
    compile_literals,
    compile_word_styles,
    render_delimited_markup,
)

type MarkupSyntax = Literal["mrkdwn", "markdown", "tokens", "plain_text"]
"""The syntax of a text. `tokens` parses only `<…>` tokens and the three entities; `plain_text` only the entities."""

_ADDRESS_PATTERN = re.compile(
    r"\bhttps?://[^\s<>|`]*[^\s<>|`.,;:!?)'\"]|(?<![\w.+/:-])(?P<email>[\w.+-]++@[a-z\d-]++(?:\.[a-z]{2,}+)++)(?![\w:])",
    re.ASCII,
)
_TOKEN_PATTERN = re.compile(
    r"<(?P<target>[@#][A-Z\d]++|!(?:here|channel|everyone|(?:subteam|date)\^[^<>|]++)|(?:https?://|mailto:)[^\s<>|]++)"
    r"(?:\|(?P<label>[^<>]*+))?>"
)
_MARKDOWN_DIALECT = Dialect(token_pattern=_TOKEN_PATTERN)
_MRKDWN_GRAMMAR = DelimiterGrammar(
    compile_literals(
        r"```(?P<block>(?s:.+?))```", r"(?<!`)`(?P<code>[^`\n]++)`(?!`)", _TOKEN_PATTERN.pattern, URL_PATTERN
    ),
    (re.compile(r"^(?:>|&gt;) ?()", re.MULTILINE), *compile_word_styles("*_~")),
)


class MarkupText(NamedTuple):
    source: str
    syntax: MarkupSyntax


def encode_typed_text(text: str) -> str:
    """Escape `&`, `<` and `>` in `text`, and enclose URLs and email addresses in angle brackets."""
    segments, text_index = [], 0
    for address_match in _ADDRESS_PATTERN.finditer(text):
        token = (
            f"mailto:{address_match[0]}|{address_match[0]}" if address_match["email"] else escape_text(address_match[0])
        )
        segments += [escape_text(text[text_index : address_match.start()]), f"<{token}>"]
        text_index = address_match.end()
    return "".join([*segments, escape_text(text[text_index:])])


def escape_text(text: str) -> str:
    return html.escape(text, quote=False)


def decode_entities(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def render_text(text: MarkupText, names_by_id: Mapping[str, str]) -> str:
    """Return `text` as displayed, resolving mentions through `names_by_id`."""
    render_token = functools.partial(_render_token, names_by_id)
    source = text.source
    if text.syntax == "markdown":
        return render_markdown(
            source, _MARKDOWN_DIALECT, lambda token_match: decode_entities(render_token(token_match))
        )
    if text.syntax == "mrkdwn":
        source = render_delimited_markup(source, _MRKDWN_GRAMMAR, lambda literal_match: literal_match[0])
    # In mrkdwn, tokens are also parsed inside code spans and code blocks.
    return decode_entities(source if text.syntax == "plain_text" else _TOKEN_PATTERN.sub(render_token, source))


def _render_token(names_by_id: Mapping[str, str], token_match: re.Match[str]) -> str:
    target_prefix, target_name, label = token_match["target"][0], token_match["target"][1:], token_match["label"] or ""
    if target_prefix in "@#":
        return target_prefix + names_by_id.get(target_name, label or target_name)
    return (label or f"@{target_name}") if target_prefix == "!" else format_link(label, token_match["target"])
