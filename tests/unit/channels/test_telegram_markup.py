"""Tests of Telegram's parse modes and rich messages."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshsim.channels.telegram import Telegram
from dshsim.channels.telegram.content import parse_rich_text, parse_text
from dshsim.channels.telegram.errors import BadRequestError, InvalidMarkupError
from dshsim.channels.telegram.parameters import MethodParameters


def parse_markup(parse_mode, text, **extra_params):
    params = MethodParameters({"parse_mode": parse_mode, "text": text, **extra_params}, Telegram.limits)
    text, message_fields = parse_text(params, Telegram.limits, too_long_message="message is too long")
    entities = [dict(entity) for entity in message_fields.get("entities", [])]
    return text, [
        (entity.pop("type"), entity.pop("offset"), entity.pop("length"), *entity.values()) for entity in entities
    ]


def parse_rich_message(rich_message):
    return parse_rich_text(MethodParameters({"rich_message": rich_message}, Telegram.limits), Telegram.limits)[0]


@pytest.mark.parametrize(
    ("mode", "source", "text", "entities"),
    [
        ("HTML", "😀<B>a<i>😀</i></b>", "😀a😀", [("bold", 2, 3), ("italic", 3, 2)]),
        ("HTML", "&lt;&amp&#65;&#x42;&nbsp;&#0; > &#55357;&#56832;", "<&AB&nbsp;&#0; > 😀", []),
        (
            "HTML",
            "<a href='https://a.example/?b&amp;c'>x</>",
            "x (https://a.example/?b&c)",
            [("text_link", 0, 1, "https://a.example/?b&c")],
        ),
        ("HTML", '<a href="nowhere">x</a><b></b>', "x", []),
        ("HTML", '<pre><code class="language-py">x</code></pre>', "x", [("pre", 0, 1, "py")]),
        ("HTML", "<span class=tg-spoiler>x</span>", "x", [("spoiler", 0, 1)]),
        ("HTML", "<blockquote expandable>x</blockquote>", "x", [("expandable_blockquote", 0, 1)]),
        ("HTML", '<tg-emoji emoji-id="5">👍</tg-emoji>', "👍", [("custom_emoji", 0, 2, "5")]),
        ("HTML", " \r\n a\r\n<b>b \n</b>", "a\nb", [("bold", 2, 1)]),
        ("MarkdownV2", r"*a _b_* 1\.", "a b 1.", [("bold", 0, 3), ("italic", 2, 1)]),
        ("MarkdownV2", "__a__~b~||c||", "abc", [("underline", 0, 1), ("strikethrough", 1, 1), ("spoiler", 2, 1)]),
        ("MarkdownV2", "___a_\r__", "a", [("italic", 0, 1), ("underline", 0, 1)]),
        ("MarkdownV2", "**a**", "a", []),
        (
            "MarkdownV2",
            r"[a](https://a.example/\))",
            "a (https://a.example/))",
            [("text_link", 0, 1, "https://a.example/)")],
        ),
        ("MarkdownV2", "`a.b`\n```py\nc-\\`\n```", "a.b\nc-`", [("code", 0, 3), ("pre", 4, 3, "py")]),
        ("MarkdownV2", ">a\n>b\nc", "a\nb\nc", [("blockquote", 0, 4)]),
        ("MarkdownV2", "**>a\n>b||", "a\nb", [("expandable_blockquote", 0, 3)]),
        ("MarkdownV2", "![👍](tg://emoji?id=5)", "👍", [("custom_emoji", 0, 2, "5")]),
        ("MarkdownV2", "![now](TG://time?format=t&unix=5)", "now", [("date_time", 0, 3, 5)]),
        ("Markdown", r"*a_b* \_c. `d`", "a_b _c. d", [("bold", 0, 3), ("code", 8, 1)]),
        ("Markdown", "```py\na`b```[c](t.me)", "a`b\nc (t.me)", [("pre", 0, 3, "py"), ("text_link", 3, 1, "t.me")]),
        ("", "\n *a*\tb\r\n", "*a* b", []),
    ],
)
def test_parse_text_returns_text_and_entities(mode, source, text, entities):
    assert parse_markup(mode, source) == (text, entities)


@pytest.mark.parametrize(
    ("mode", "source", "reason"),
    [
        ("HTML", "é<br>", 'Unsupported start tag "br" at byte offset 2'),
        ("HTML", "1 < 2", 'Unsupported start tag "" at byte offset 2'),
        ("HTML", "a<b", "Unclosed start tag at byte offset 1"),
        ("HTML", '<a href="x>y</a>', "Unclosed start tag at byte offset 0"),
        ("HTML", "<b>a", 'Can\'t find end tag corresponding to start tag "b"'),
        ("HTML", "<b>a</i>", 'Unmatched end tag at byte offset 4, expected "</b>", found "</i>"'),
        ("HTML", "a</b>", "Unexpected end tag at byte offset 1"),
        ("HTML", "<b>a</b", "Unclosed end tag at byte offset 4"),
        ("HTML", "<b />", 'Empty attribute name in the tag "b" at byte offset 0'),
        ("HTML", "<a href=http://a>b</a>", "Unexpected end of name token at byte offset 8"),
        ("HTML", "<span>a</span>", 'Tag "span" must have class "tg-spoiler" at byte offset 0'),
        ("HTML", "<tg-emoji>a</tg-emoji>", "Invalid custom emoji identifier specified"),
        ("MarkdownV2", "Done.", "Character '.' is reserved and must be escaped with the preceding '\\'"),
        ("MarkdownV2", "a > b", "Character '>' is reserved and must be escaped with the preceding '\\'"),
        ("MarkdownV2", "好*a", "Can't find end of Bold entity at byte offset 3"),
        ("MarkdownV2", "```py\na", "Can't find end of PreCode entity at byte offset 0"),
        ("MarkdownV2", ">_a\nb_", "Can't find end of Italic entity at byte offset 1"),
        ("MarkdownV2", "[a](b", "Can't find end of a URL at byte offset 4"),
        ("MarkdownV2", "![a](b)", "Invalid tg://emoji or tg://time URL specified"),
        ("Markdown", "snake_case", "Can't find end of the entity starting at byte offset 5"),
        ("Markdown", "```a", "Can't find end of the entity starting at byte offset 0"),
    ],
)
def test_invalid_markup_raises_telegram_error_message(mode, source, reason):
    with pytest.raises(InvalidMarkupError) as error_info:
        parse_markup(mode, source)
    assert error_info.value.description == f"Bad Request: can't parse entities: {reason}"


def test_explicit_entities_are_shifted_by_trimming_and_ignored_with_parse_mode():
    entities = [{"type": "bold", "offset": 2, "length": 9}]
    assert parse_markup("", " ab", entities=entities) == ("ab", [("bold", 1, 1)])
    assert parse_markup("HTML", " ab", entities=entities) == ("ab", [])


@pytest.mark.parametrize(
    ("rich_message", "text"),
    [
        ({"markdown": "# A\n**b _c_** [d](e) f_g_h 2 * 3\n```py\n**i**\n```"}, "A\nb c d (e) f_g_h 2 * 3\n**i**"),
        ({"html": "<h1>A</h1><p>b &lt; <b>c</b></p>"}, "A\nb < c"),
        ({"blocks": [{"text": ["a", {"type": "bold", "text": "b"}]}, {"items": [{"text": "c"}]}]}, "ab\nc"),
    ],
)
def test_rich_message_renders_as_plain_text(rich_message, text):
    assert parse_rich_message(rich_message) == text


MARKUP_FRAGMENTS = [
    *"_*[]()~`>|!\\\n\r <>/=\"'&a.😀\0",
    *["```", "||", "__", "![", "](t.me)", "(tg://time?unix=1)", "\n>", "&#55357;", "&#x110000;", "&lt"],
    *["<b>", "</b>", "</>", "<a href=", "<pre>", "<code class='language-c'>", "<tg-time unix=1>", "<span "],
]


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS) | st.text(max_size=2), max_size=12).map("".join))
@settings(derandomize=True, max_examples=400, deadline=None, database=None)
def test_arbitrary_markup_is_rejected_or_yields_entities_within_bounds(markup_source):
    for parse_mode in "HTML", "Markdown", "MarkdownV2":
        with contextlib.suppress(BadRequestError):
            text, entities = parse_markup(parse_mode, markup_source)
            utf16_length = len(text.encode("utf-16-le")) // 2
            assert all(0 <= offset < offset + length <= utf16_length for _, offset, length, *_ in entities)
    for format_name in "html", "markdown":
        with contextlib.suppress(BadRequestError):
            assert 0 < len(parse_rich_message({format_name: markup_source})) <= len(markup_source)
