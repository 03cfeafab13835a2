"""Rendering of WhatsApp markup, which has no escapes, headings, tables or labelled links."""

import re

from dshsim.channels.markup.delimited import (
    URL_PATTERN,
    DelimiterGrammar,
    compile_literals,
    compile_word_styles,
    render_delimited_markup,
)

_DELIMITER_GRAMMAR = DelimiterGrammar(
    compile_literals(r"```(?P<block>(?s:.+?))```", r"(?<!`)`(?P<code>[^`\n]++)`(?!`)", URL_PATTERN),
    (re.compile(r"^> ()", re.MULTILINE), *compile_word_styles("*_~")),
)


def render_text(source: str) -> str:
    return render_delimited_markup(source, _DELIMITER_GRAMMAR, lambda literal_match: literal_match[0])
