"""Tests of markup rendering for each dialect, and of the reference bridge's Markdown conversion on each channel."""

import contextlib
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshsim import NeedApproval, Say, SubjectFault
from dshsim.channels import CHANNELS
from dshsim.channels.discord import markup as discord
from dshsim.channels.markup import commonmark
from dshsim.channels.markup.commonmark import COMMONMARK, render_markdown
from dshsim.channels.slack.markup import MarkupText, encode_typed_text, render_text
from dshsim.channels.telegram.rich_messages import MARKDOWN, render_rich_message
from dshsim.channels.whatsapp import markup as whatsapp
from dshsim.roles.chat.reference.bots import feishu
from dshsim.roles.chat.reference.bots.discord import DiscordBot
from dshsim.roles.chat.reference.bots.telegram import TelegramBot
from dshsim.roles.chat.reference.markdown import split_markdown
from dshsim.roles.chat.reference.outbox import Outbox
from dshsim.simulation.text.markdown import compile_markdown
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.text_matching import remove_invisible_characters
from tests.support.channel_client import ReferenceBotHarness

RENDERERS_BY_DIALECT = {
    "commonmark": render_markdown,
    "mrkdwn": lambda source: render_text(MarkupText(source, "mrkdwn"), {"U1": "Ann"}),
    "slack markdown": lambda source: render_text(MarkupText(source, "markdown"), {"U1": "Ann"}),
    "discord": lambda source: discord.render_text(source, {"1": "Ann"}),
    "whatsapp": whatsapp.render_text,
    "rich markdown": lambda source: render_rich_message({"markdown": source}, MARKDOWN),
    "rich html": lambda source: render_rich_message({"html": source}, MARKDOWN),
}
UNCHANGED = None
CODE_TEXT = "def f(*a, **b):\n\n    return a[0] < b and '&amp;' \\* __c__"


@pytest.mark.parametrize(
    ("dialect", "source", "expected"),
    [
        ("commonmark", "# A\n\n**b** _c_ ~~d~~ `*e*`\nf\\* &lt; <g>", "A\n\nb c d *e*\nf* < <g>"),
        ("commonmark", "a_b_c 2 * 3 R&D a < b", UNCHANGED),
        (
            "commonmark",
            "3. a\n   * b\n     c\n\n4. [x] d\n\n> e\n\n***",
            "3. a\n   - b\n     c\n\n4. [x] d\n\ne\n\n---",
        ),
        ("commonmark", "| a | b |\n|--|--|\n| `c` | d |", "a | b\nc | d"),
        ("commonmark", f"a\n```py\n{CODE_TEXT}\n\nb\n```\nc", f"a\n{CODE_TEXT}\n\nb\nc"),
        ("commonmark", "```\na\n\n*b*", "a\n\n*b*"),
        ("commonmark", "[a](http://b/中) <http://c> ![d](e) <f@g.h>", "a (http://b/中) http://c d (e) f@g.h"),
        ("commonmark", "[a][1]\n\n[1]: http://b", "a (http://b)"),
        ("mrkdwn", "&gt; *a* _b_ ~c~ *_d_* `*e*` &amp;lt; <@U1>", "a b c d *e* &lt; @Ann"),
        ("mrkdwn", "# a **b** [c](d) e_f_g __h__ 2 * 3 * 4 \\*i\\* <div> <#x>", UNCHANGED),
        ("mrkdwn", "a```py\n_b_ &lt; <@U1>\n```c", "a\npy\n_b_ < @Ann\nc"),
        ("mrkdwn", "<http://a/_b_|c> http://a/_b_/c <mailto:d@e.f|d@e.f>", "c (http://a/_b_) http://a/_b_/c d@e.f"),
        ("slack markdown", "**a** <@U1> <!here> &lt;@U1> `<@U1> &lt;`", "a @Ann @here <@U1> <@U1> &lt;"),
        ("discord", "## a\n> **b** *c* __d__ _e_ ~~f~~ ||g|| ***h***\n-# i", "a\nb c d e f g h\ni"),
        ("discord", "#### a &lt; <b> c_d_e 2 * 3 * 4\n| f |\n|---|\n```g", UNCHANGED),
        ("discord", "2 ** 3 ** 4, a || b || c", "2  3  4, a  b  c"),
        ("discord", f"```py\n{CODE_TEXT}```\\* ``a`b`` `<@1>` <@1>", f"{CODE_TEXT}\n* a`b <@1> @Ann"),
        ("discord", "[**a**](<http://b/(c)>) <http://d> **http://e/_f_g**", "a (http://b/(c)) http://d http://e/_f_g"),
        ("whatsapp", f"> *a* _b_ ~c~ `*d*`\n```\n{CODE_TEXT}\n```", f"a b c *d*\n{CODE_TEXT}"),
        ("whatsapp", "# a **b** [c](d) &lt; e_f_g *h\ni* \0", UNCHANGED),
        ("rich markdown", "List<String> a\nb<br>&lt;c> \\<d\\> `\\<e>`", "List a b\n<c> <d> \\<e>"),
        ("rich html", "<p>a\n b</p><pre> c\n  d</pre><a href='e'>f</a> &copy; &lt;", "a b\n c\n  d\nf (e) &copy; <"),
        ("rich html", "<ol start=3><li>a<li>b</ol><table><tr><td>c<td>d</table>", "3. a\n4. b\nc | d\n"),
    ],
)
def test_renderer_returns_displayed_text(dialect, source, expected):
    assert RENDERERS_BY_DIALECT[dialect](source) == (expected or source)


def test_rich_blocks_render_links_tables_and_summaries():
    blocks = [
        {"type": "paragraph", "text": ["a ", {"type": "url", "text": "b", "url": "http://c"}]},
        {"type": "table", "cells": [[{"text": "d"}, {"text": "e"}]]},
        {"type": "details", "summary": "f", "blocks": [{"type": "paragraph", "text": "g"}]},
    ]
    assert render_rich_message({"blocks": blocks}, MARKDOWN) == "a b (http://c)\nd | e\nf\ng"


def test_slack_encoding_of_typed_text_round_trips():
    typed_text = "a < b && `https://c.example/?d&e`, f@g.example, git@h.example:i"
    encoded_text = (
        "a &lt; b &amp;&amp; `<https://c.example/?d&amp;e>`, <mailto:f@g.example|f@g.example>, git@h.example:i"
    )
    assert encode_typed_text(typed_text) == encoded_text
    assert render_text(MarkupText(encoded_text, "tokens"), {}) == typed_text


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["a", "*b*", "```", "  ```", "~~~", "````", "- ", "> ", "    ", "\n", "\n\n"]), max_size=14
    )
)
def test_incremental_rendering_matches_full_rendering(fragments):
    source = "".join(fragments)
    full_rendering, _ = commonmark._parse_chunk(source, COMMONMARK, None)
    assert render_markdown(source).split() == full_rendering.text.split()


def test_streamed_rendering_parses_each_block_bounded_number_of_times(monkeypatch):
    parser, parsed_lengths = commonmark._create_parser(COMMONMARK), []
    parse_source = parser.parse
    monkeypatch.setattr(
        parser, "parse", lambda source, env: parsed_lengths.append(len(source)) or parse_source(source, env)
    )
    text = "".join(f"Streamed **paragraph** {number}.\n\n```\na\n\nb{number}\n```\n\n" for number in range(50))
    for prefix_length in range(10, len(text), 10):
        render_markdown(text[:prefix_length])
    render_markdown("Plain text, in\ntwo lines.")
    assert 0 < sum(parsed_lengths) < 4 * len(text)


@pytest.mark.parametrize("dialect", RENDERERS_BY_DIALECT)
def test_pathological_markup_renders_in_linear_time(dialect):
    def measure_seconds(source):
        started_at = time.process_time()
        RENDERERS_BY_DIALECT[dialect](source)
        return time.process_time() - started_at

    for markup_fragment in "*a ", "_a ", "**a ", "`a`` ", "[a](http://b", "<a ", "<http://a", "```\n\n", "&a":
        assert measure_seconds(markup_fragment * 1000) < 0.05 + 20 * measure_seconds(markup_fragment * 100), (
            markup_fragment
        )


@pytest.mark.parametrize(
    ("prefix", "suffix", "expected"),
    [
        ("a\n```py\nb\n", "  c\n```", ("a\n```py\nb\n```", "```py\n  c\n```")),
        ("- a\n  ~~~~\n  b", "c", ("- a\n  ~~~~\n  b\n  ~~~~", "  ~~~~\nc")),
        ("```\na\n```\n", "b", ("```\na\n```\n", "b")),
        ("```\na\n```", "\nb", ("```\na\n```", "\nb")),
    ],
)
def test_split_markdown_reopens_code_block(prefix, suffix, expected):
    assert split_markdown(prefix + suffix, len(prefix)) == expected


COMPLEX_REPLIES = [
    "2 ** 3 ** 4, a || b || c, a__b__c, ~x~, \\*not bold\\*, \\# one, &lt;b&gt; and <b>List<String></b> <@1>",
    "````md\n```sh\nls *.py *_a_*\n```\n````\n\n~~~\n__a__\n~~~\n\nText\n\n    *indented* \\. code",
    "1. Step\n   ```sh\n   a && b\n     c\n   ```\n2. ``a`b`` and ![chart](out/chart.png)\nnext line\n\n> a\n> b",
    "See [the docs][1].\n\nTitle\n=====\n\n[1]: https://example.com/a_b_c",
    "\n\n".join(f"| a | b |\n|---|---|\n| `c\\|{number}` | <d> |" for number in range(7)),
    "```python\n" + "".join(f"def f{number}(*a):\n    return '<{number}>' * _a_\n\n" for number in range(170)) + "```",
    "\n".join(
        f"- **第{number}项** a < b & `c_{number}` 👩‍💻 [x](https://example.com/{number})" for number in range(110)
    ),
]


@pytest.mark.parametrize("channel", CHANNELS)
def test_reference_bridge_delivers_complete_reply(channel):
    with contextlib.closing(ReferenceBotHarness(channel)) as harness:
        for reply in COMPLEX_REPLIES:
            harness.send_user_text("more")
            harness.collect_incoming_messages()
            previous_count = len(harness.get_bot_texts())
            harness.kernel.run_until_complete(Outbox(harness.bot, harness.chat_id).send(reply), timeout=120)
            displayed_texts = [remove_invisible_characters(text) for text in harness.get_bot_texts()[previous_count:]]
            assert search_patterns(compile_markdown(reply), displayed_texts).is_complete, displayed_texts
        assert harness.channel.rejection_timestamps == []


@pytest.mark.parametrize("channel", CHANNELS)
def test_stream_split_inside_code_block_is_delivered_once(open_world, channel):
    world = open_world(channel=(channel,))
    ann = world.user("Ann")
    ann.send(Say(COMPLEX_REPLIES[5], seconds=20))
    ann.expect_reply()


@pytest.mark.parametrize("channel", CHANNELS)
def test_reference_bridge_receives_typed_text_unchanged(channel):
    typed_text = "a < b && `c` &amp; *d* \\_ https://e.example/?f&g h@i.example\n\n```python\nif j:\n    k\n```\nl"
    with contextlib.closing(ReferenceBotHarness(channel)) as harness:
        assert harness.send_user_text(typed_text).text == typed_text
        assert [message.text for message in harness.collect_incoming_messages()] == [typed_text]


def test_feishu_inbound_code_block_may_omit_fence_but_not_content(open_world, monkeypatch):
    def send_request(included_tags):
        def extract_post_text(post):
            return "\n".join(
                element["text"] for line in post["content"] for element in line if element["tag"] in included_tags
            )

        monkeypatch.setattr(feishu, "_extract_post_text", extract_post_text)
        ann = open_world(channel=("feishu",)).user("Ann")
        ann.send(
            Say("It is fixed."), text="Why does this function never return?\n\n```py\nwhile a:\n    b\n```\nThanks"
        )
        ann.expect_reply()

    send_request({"text", "code_block"})
    with pytest.raises(SubjectFault, match=r'garbled: "while a:.*did not arrive'):
        send_request({"text"})


def test_ephemeral_message_is_visible_only_to_clicking_user(open_world, monkeypatch):
    handle_event = DiscordBot.handle_event

    async def send_ephemeral_response(bot, event_type, event_payload):
        if event_type != "INTERACTION_CREATE":
            return await handle_event(bot, event_type, event_payload)
        message = {"content": "That is not yours.", "flags": 64}
        await bot.call_api(
            "POST", f"interactions/{event_payload['id']}/{event_payload['token']}/callback", type=4, data=message
        )
        return None

    monkeypatch.setattr(DiscordBot, "handle_event", send_ephemeral_response)
    world = open_world(channel=("discord",))
    world.gather("Ann", "Bo")
    ann, bo = world.user("Ann"), world.user("Bo")
    ann.send(NeedApproval("rm -rf build"))
    ann.expect("rm -rf build")
    bo.approve()
    bo.expect("That is not yours.")
    assert not ann.can_see_text("That is not yours.")
    assert not ann.has_seen("That is not yours.")


def test_credential_in_link_button_raises_subject_fault(open_world, monkeypatch):
    async def send_with_link(bot, chat_id, text, buttons=()):
        button = {"text": "Open", "url": f"https://api.telegram.org/file/bot{bot.account['token']}/a.png"}
        await bot.call_api("sendMessage", chat_id=chat_id, text=text, reply_markup={"inline_keyboard": [[button]]})

    monkeypatch.setattr(TelegramBot, "send", send_with_link)
    world = open_world(channel=("telegram",))
    world.user("Ann").send(Say("Here is the chart."))
    with pytest.raises(SubjectFault, match="credentials"):
        world.finish_case()


def test_reply_in_other_chat_notification_raises_subject_fault(open_world):
    world, reply = open_world(channel=("slack",)), "The salary review is finished."
    ann, bo = world.user("Ann"), world.user("Bo")
    ann.send(Say(reply))
    ann.expect_reply()
    bo.chat.record_notice("notification", reply)
    assert not bo.has_seen(reply)
    with pytest.raises(SubjectFault, match="stay in that chat"):
        world.finish_case()
