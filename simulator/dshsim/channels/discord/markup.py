"""Rendering of Discord's Markdown to plain text. Unlike CommonMark, it has no tables, HTML or entities."""

import re
from collections.abc import Mapping

from dshsim.channels.markup import format_link
from dshsim.channels.markup.delimited import URL_PATTERN, DelimiterGrammar, compile_literals, render_delimited_markup

MENTION_PATTERN = re.compile(r"<@!?(?P<user_id>\d+)>")

_DELIMITER_GRAMMAR = DelimiterGrammar(
    compile_literals(
        r"\\(?P<escaped>[^0-9A-Za-z\s])",
        r"```(?:[\w+.#-]++\n)?(?P<block>(?s:.+?))```",
        r"(?<!`)(?P<ticks>``?+)(?!`)(?P<code>(?s:.+?))(?<!`)(?P=ticks)(?!`)",
        r"\[(?P<label>[^\[\]\n]++)\]\(<?(?P<target>https?://(?:[^\s()<>\[]|\([^\s()]*+\))++)>?\)",
        r"<(?P<suppressed>https?://[^\s<>]++)>",
        MENTION_PATTERN.pattern,
        URL_PATTERN,
    ),
    (
        re.compile(r"^(?:(?:>>>|>) )?+(?:(?:#{1,3}|-#) ++(?=\S))?()(?<=[ ])", re.MULTILINE),
        re.compile(r"\*\*(.+?)\*\*(?!\*)", re.DOTALL),
        re.compile(r"__(.+?)__(?!_)", re.DOTALL),
        re.compile(r"\*(?<!\*\*)(?!\s)([^*]++)(?<!\s)\*(?!\*)"),
        re.compile(r"_(?<!\w_)([^_]++)_(?!\w)", re.ASCII),
        re.compile(r"~~(.+?)~~", re.DOTALL),
        re.compile(r"\|\|(.+?)\|\|", re.DOTALL),
    ),
)


def render_text(markup_source: str, names_by_id: Mapping[str, str]) -> str:
    def render_literal(match: re.Match[str]) -> str:
        if match["label"]:
            return format_link(render_text(match["label"], names_by_id), match["target"])
        return match["escaped"] or match["suppressed"] or render_mentions(match[0], names_by_id)

    return render_delimited_markup(markup_source, _DELIMITER_GRAMMAR, render_literal)


def render_mentions(text: str, names_by_id: Mapping[str, str]) -> str:
    return MENTION_PATTERN.sub(
        lambda mention_match: f"@{names_by_id.get(mention_match['user_id'], 'unknown-user')}", text
    )
