"""Tests of the QQ fake. test_gateway.py covers the gateway protocol that it shares with Discord."""

import contextlib
import itertools
import json
from dataclasses import replace

import pytest

from dshsim import CouldNotRun
from dshsim.roles.chat.reference.bots.qq import QQBot
from tests.support.channel_client import ANN, BO
from tests.support.gateway_client import MALFORMED_BODIES, QQHarness, generate_mutations

pytestmark = pytest.mark.filterwarnings("ignore:Sending a large body")


def build_keyboard_message(row_count=1, row_length=1, **action_overrides):
    button = {"id": "1", "render_data": {"label": "Yes"}, "action": {"type": 1, "data": "yes"} | action_overrides}
    button_rows = [{"buttons": [button] * row_length}] * row_count
    return {"msg_type": 2, "markdown": {"content": "Go on?"}, "keyboard": {"content": {"rows": button_rows}}}


class QQBotHarness(QQHarness):
    """A connected QQ client that has received one message, in a direct chat or in a group."""

    def __init__(self, *, is_group=False, variant=None):
        super().__init__()
        if variant:
            self.channel.apply_variant(variant)
        self.chat = self.channel.open_chat(ANN, BO, is_group=True) if is_group else self.chat
        self.client = self.start_session()
        self.send_user_text("hello", mentions_bot=True)
        [self.event] = self.client.receive_frames()
        event_payload = self.event["d"]
        self.path = (
            f"v2/groups/{event_payload['group_openid']}"
            if is_group
            else f"v2/users/{event_payload['author']['user_openid']}"
        )
        self._sequence_numbers = itertools.count(1)

    def send_reply(self, endpoint="messages", **fields):
        body = {"content": "hi", "msg_id": self.event["d"]["id"], "msg_seq": next(self._sequence_numbers)} | fields
        return self.call_api("POST", f"{self.path}/{endpoint}", body).json()

    def send_and_get_error_code(self, **fields):
        return self.send_reply(**fields).get("code")

    def send_stream_frame(self, text, index, **fields):
        return self.send_reply("stream_messages", **{"content_raw": text, "index": index, "input_state": 1} | fields)


@pytest.fixture
def create_bot():
    with contextlib.ExitStack() as exit_stack:
        yield lambda **options: exit_stack.enter_context(contextlib.closing(QQBotHarness(**options)))


@pytest.fixture
def bot(create_bot):
    return create_bot()


def test_token_is_reused_until_last_minute_of_lifetime(bot):
    first_token = bot.get_token()
    bot.kernel.advance_time(7139)
    assert (bot.get_token(), bot.request_token()["expires_in"]) == (first_token, "61")
    bot.kernel.advance_time(2)
    assert bot.get_token() != first_token
    assert bot.call_api("GET", "gateway", token=first_token).status_code == 200
    bot.kernel.advance_time(60)
    assert bot.call_api("GET", "gateway", token=first_token).json()["code"] == 11244
    assert bot.call_api("GET", "gateway", token="Bot old-style").json()["code"] == 11241
    assert bot.request_token("wrong")["code"] == 100016


@pytest.mark.parametrize(("variant", "expected_status"), [(None, 401), ("expired-token-500", 500)])
def test_expired_token_status_depends_on_variant(create_bot, variant, expected_status):
    bot = create_bot(variant=variant)
    token = bot.get_token()
    bot.channel.expire_token()
    assert bot.call_api("GET", "users/@me", token=token).status_code == expected_status


@pytest.mark.parametrize(("is_group", "window_seconds"), [(False, 3600), (True, 300)])
def test_reply_is_rejected_after_reply_window(create_bot, is_group, window_seconds):
    bot = create_bot(is_group=is_group)
    bot.kernel.advance_time(window_seconds)
    assert bot.send_and_get_error_code() is None
    bot.kernel.advance_time(1)
    assert (bot.send_and_get_error_code(), bot.send_and_get_error_code(msg_id=None)) == (40034005, None)


@pytest.mark.parametrize(
    ("is_group", "variant", "accepted_count"),
    [(False, None, 4), (True, None, 5), (False, "five-direct-replies", 5), (True, "lax-replies", 8)],
)
def test_reply_count_is_limited_per_message(create_bot, is_group, variant, accepted_count):
    bot = create_bot(is_group=is_group, variant=variant)
    assert [bot.send_and_get_error_code() for _ in range(8)] == [None] * accepted_count + [40034128] * (
        8 - accepted_count
    )


def test_reply_quota_counts_stream_once_and_ignores_typing_and_rejections(bot):
    stream_id = bot.send_stream_frame("a", 0)["id"]
    bot.send_stream_frame("b", 1, stream_msg_id=stream_id)
    assert bot.send_and_get_error_code(msg_type=6, input_notify={"input_second": 60}) is None
    assert bot.send_and_get_error_code(content="汉" * 5001) == 40054007
    assert [bot.send_and_get_error_code() for _ in range(4)] == [None, None, None, 40034128]


@pytest.mark.parametrize(
    ("fields", "expected_code"),
    [
        ({"msg_seq": 1}, 40054005),
        ({"msg_seq": None}, 40054005),
        ({"msg_id": "unknown"}, 40034024),
        ({"msg_id": None, "event_id": "unknown"}, 40034025),
        ({"msg_type": 2}, 22006),
        ({"content": ""}, 22006),
        ({"msg_type": 2, "markdown": {"content": ""}}, 40034011),
        ({"msg_type": 6, "input_notify": {"input_second": 61}}, 40011000),
        (build_keyboard_message(row_count=6), 40011000),
        (build_keyboard_message(row_length=6), 40011000),
        (build_keyboard_message(row_count=5, row_length=5), None),
    ],
)
def test_send_returns_error_code_for_invalid_fields(bot, fields, expected_code):
    assert (bot.send_and_get_error_code(), bot.send_and_get_error_code(**fields)) == (None, expected_code)


def test_proactive_messages_are_limited_by_rate_and_quota(bot):
    bot.channel.limits["proactive_quota"] = replace(bot.channel.limits["proactive_quota"], value=21)
    assert [bot.send_and_get_error_code(msg_id=None) for _ in range(21)] == [None] * 20 + [40034100]
    bot.kernel.advance_time(60)
    assert [bot.send_and_get_error_code(msg_id=None) for _ in range(2)] == [None, 40034100]


def test_no_proactive_variant_rejects_proactive_messages(create_bot):
    bot = create_bot(variant="no-proactive")
    assert (
        bot.send_and_get_error_code(msg_id=None),
        bot.send_and_get_error_code(msg_id=None, event_id=bot.event["id"]),
    ) == (40034105, None)


def test_stream_is_append_only(bot):
    stream_fields = {"stream_msg_id": bot.send_stream_frame("one", 0)["id"]}
    assert bot.send_stream_frame("other", 1, input_mode="replace", **stream_fields)["code"] == 40007
    assert bot.send_stream_frame(" again", 0, **stream_fields)["code"] == 40011000
    assert bot.send_stream_frame("x" * 4998, 1, **stream_fields)["code"] == 40054007
    bot.send_stream_frame(" two", 2, **stream_fields)
    bot.send_stream_frame("one two three", 3, input_mode="replace", input_state=10, **stream_fields)
    assert bot.send_stream_frame(" four", 4, **stream_fields)["code"] == 40007
    assert bot.get_bot_texts() == ["one two three"]


def test_stream_frames_are_rate_limited(bot):
    stream_id = bot.send_stream_frame("a", 0)["id"]
    assert [bot.send_stream_frame("a", index, stream_msg_id=stream_id).get("code") for index in range(1, 51)] == [
        None
    ] * 49 + [50002]


def test_recall_is_rejected_after_two_minutes(bot):
    first_path, second_path = (
        f"{bot.path}/messages/{bot.send_reply(content=text)['id']}" for text in ("first", "second")
    )
    bot.kernel.advance_time(120)
    bot.call_api("DELETE", first_path)
    bot.kernel.advance_time(1)
    assert (bot.call_api("DELETE", second_path).json()["code"], bot.get_bot_texts()) == (40064004, ["second"])


@pytest.mark.parametrize(("variant", "expected_events"), [(None, []), ("all-group-messages", ["GROUP_MESSAGE_CREATE"])])
def test_group_message_requires_mention_or_variant(create_bot, variant, expected_events):
    bot = create_bot(is_group=True, variant=variant)
    assert (bot.event["d"]["content"], bot.chat.messages[0].text) == (" hello", "@dshsim hello")
    bot.send_user_text("aside")
    assert [frame["t"] for frame in bot.client.receive_frames()] == expected_events
    bot.send_reply(content=f'<qqbot-at-user id="{bot.channel.get_user_id(BO)}" /> look')
    bot.send_user_text("why?", quoted_message=bot.chat.messages[-1])
    assert bot.client.receive_frames()[0]["d"]["msg_elements"][0]["content"] == "@Bo look"


@pytest.mark.parametrize(
    ("action", "expected_events"),
    [
        ({}, ["INTERACTION_CREATE"]),
        ({"type": 2}, ["GROUP_AT_MESSAGE_CREATE"]),
        ({"type": 0}, []),
        ({"permission": {"type": 0, "specify_user_ids": ["somebody else"]}}, []),
    ],
)
def test_button_action_type_determines_event(create_bot, action, expected_events):
    bot = create_bot(is_group=True)
    bot.send_reply(**build_keyboard_message(**action))
    bot.click_button()
    assert [frame["t"] for frame in bot.client.receive_frames()] == expected_events


def test_sticker_attachment_is_downloadable(bot):
    bot.kernel.call_on_loop(lambda: bot.channel.send_sticker(bot.chat, ANN))
    [attachment] = bot.client.receive_frames()[0]["d"]["attachments"]
    assert bot.send_request("GET", attachment["url"]).content.startswith(b"GIF89a")


def test_reference_bot_sends_after_reply_window_and_token_expire(create_bot):
    harness = create_bot(is_group=True)
    bot = QQBot(harness.http_client, harness.channel.bot_identity)
    chat_id = harness.kernel.run_until_complete(bot.handle_event(harness.event["t"], harness.event["d"])).chat_id
    harness.kernel.run_until_complete(bot.send(chat_id, "in time"))
    harness.kernel.advance_time(301)
    harness.channel.expire_token()
    for text in "late", "later":
        harness.kernel.run_until_complete(bot.send(chat_id, text))
    assert (harness.get_bot_texts(), len(harness.channel.rejection_timestamps)) == (["in time", "late", "later"], 2)


def test_media_message_raises_could_not_run(bot):
    with pytest.raises(CouldNotRun, match="media messages"):
        bot.send_reply(msg_type=7)


def test_api_returns_no_server_error_for_fuzzed_bodies(create_bot):
    bot = create_bot(variant="lax-replies")
    reply_fields, token = {"msg_id": bot.event["d"]["id"], "msg_seq": 9}, bot.get_token()
    stream_frame = {
        "input_state": 1,
        "index": 1,
        "content_raw": "b",
        "stream_msg_id": bot.send_stream_frame("a", 0)["id"],
    }
    for method, path, body in [
        (
            "POST",
            f"{bot.path}/messages",
            build_keyboard_message(permission={"type": 0}) | {"message_reference": {"message_id": "x"}},
        ),
        ("POST", f"{bot.path}/messages", reply_fields | {"msg_type": 0, "content": "hi"}),
        ("POST", f"{bot.path}/messages", reply_fields | {"msg_type": 6, "input_notify": {"input_second": 5}}),
        ("POST", f"{bot.path}/stream_messages", reply_fields | stream_frame),
        ("POST", "app/getAppAccessToken", {"appId": "1", "clientSecret": "s"}),
        ("PUT", "interactions/1", {"code": 0}),
    ]:
        for content in [*MALFORMED_BODIES, *map(json.dumps, generate_mutations(body, 40))]:
            with bot.suppress_unmodelled_errors():
                assert bot.call_api(method, path, token=token, content=content).status_code < 500
    assert bot.send_and_get_error_code(msg_seq=1234) is None


def test_rendering_applies_only_to_markdown_and_keeps_two_escapes(bot):
    markdown_source = r"**a** \* \# 1\. <b>"
    bot.send_reply(content=markdown_source)
    bot.send_reply(msg_type=2, content=None, markdown={"content": markdown_source})
    bot.send_stream_frame(markdown_source, 0, content_type="markdown")
    assert bot.get_bot_texts() == [markdown_source, r"a * \# 1\. <b>", r"a * \# 1\. <b>"]


@pytest.mark.parametrize(("variant", "expected_code"), [(None, None), ("long-labels-refused", 40034029)])
def test_long_label_is_rejected_only_with_variant(create_bot, variant, expected_code):
    message = build_keyboard_message()
    message["keyboard"]["content"]["rows"][0]["buttons"][0]["render_data"]["label"] = "x" * 11
    assert create_bot(variant=variant).send_and_get_error_code(**message) == expected_code
