"""Tests of the WeCom fake and of the reference bot's handling of its limits."""

import contextlib
import copy
import random

import pytest

from dshsim import CouldNotRun
from dshsim.roles.chat.reference.bots.bot import BotApiError
from dshsim.roles.chat.reference.bots.wecom import WecomBot
from tests.support.channel_client import ANN, BO, ChannelHarness

SOCKET_URL = "wss://openws.work.weixin.qq.com/"


def build_card(task_id="t1", keys=("yes", "no"), **fields):
    buttons = [{"text": key[:3].title(), "key": key} for key in keys]
    main_title = {"title": "Go on?"}
    return {
        "card_type": "button_interaction",
        "task_id": task_id,
        "main_title": main_title,
        "button_list": buttons,
        **fields,
    }


class WecomHarness(ChannelHarness):
    def __init__(self):
        super().__init__("wecom")
        self.ann_id = self.channel.get_user_id(ANN)
        self.credentials = {"bot_id": self.channel.bot_identity["id"], "secret": self.channel.bot_identity["secret"]}
        self.client = self.connect_websocket(SOCKET_URL)
        assert self.send_command("aibot_subscribe", self.credentials) == 0
        self.req_id = self.receive_user_message()["headers"]["req_id"]

    def send_command(self, cmd, body=None, req_id="r1"):
        self.client.send({"cmd": cmd, "headers": {"req_id": req_id}, "body": body})
        [self.last_ack] = self.client.receive_frames()
        assert self.last_ack["headers"] == {"req_id": req_id}
        return self.last_ack["errcode"]

    def receive_user_message(self, text="hi", *args, **options):
        self.send_user_text(text, *args, **options)
        [frame] = self.client.receive_frames()
        return frame

    def advance_time_with_pings(self, duration_seconds):
        for elapsed_seconds in range(0, duration_seconds, 100):
            self.kernel.advance_time(min(100, duration_seconds - elapsed_seconds))
            self.send_command("ping")

    def send_stream_chunk(self, content, finish=False, stream_id="s1"):
        body = {"msgtype": "stream", "stream": {"id": stream_id, "content": content, "finish": finish}}
        return self.send_command("aibot_respond_msg", body, self.req_id)

    def push_markdown(self, content="hello", chat_id=None):
        body = {"chatid": chat_id or self.ann_id, "msgtype": "markdown", "markdown": {"content": content}}
        return self.send_command("aibot_send_msg", body)

    def push_card(self, card):
        return self.send_command(
            "aibot_send_msg", {"chatid": self.ann_id, "msgtype": "template_card", "template_card": card}
        )


@pytest.fixture
def harness():
    with contextlib.closing(WecomHarness()) as harness:
        yield harness


def test_wrong_secret_is_rejected_and_secret_is_not_traced(harness):
    harness.client = harness.connect_websocket(SOCKET_URL)
    assert harness.send_command("aibot_subscribe", harness.credentials | {"secret": "wrong"}) == 853000
    assert harness.push_markdown() == 846609
    assert harness.credentials["secret"] not in repr(harness.kernel.trace.entries)


def test_second_subscriber_replaces_first_and_can_reply(harness):
    first_client, harness.client = harness.client, harness.connect_websocket(SOCKET_URL)
    assert harness.send_command("aibot_subscribe", harness.credentials) == 0
    assert [frame["body"]["event"] for frame in first_client.receive_frames()] == [{"eventtype": "disconnected_event"}]
    assert (first_client.close_code, harness.channel.is_listening, harness.send_stream_chunk("mine")) == (1000, True, 0)


def test_idle_client_is_disconnected_and_offline_messages_are_dropped(harness):
    harness.kernel.network.blackhole_connections("openws.work.weixin.qq.com")
    harness.kernel.advance_time(119)
    assert harness.channel.is_listening
    harness.kernel.advance_time(2)
    assert not harness.channel.is_listening
    harness.send_user_text("anyone?")
    harness.client = harness.connect_websocket(SOCKET_URL)
    harness.send_command("aibot_subscribe", harness.credentials)
    assert harness.receive_user_message("now?")["body"]["text"] == {"content": "now?"}


def test_group_callback_includes_mention_and_quote(harness):
    group = harness.channel.open_chat(ANN, BO, is_group=True)
    body = harness.receive_user_message(
        "look", group, BO, mentions_bot=True, quoted_message=harness.send_user_text("earlier", group)
    )["body"]
    assert (body["text"]["content"], body["quote"]["text"]["content"]) == ("@SimBot look", "earlier")
    assert (harness.push_markdown(chat_id=body["chatid"]), harness.get_bot_texts(group)) == (0, ["hello"])


def test_stream_chunks_replace_text_until_finished(harness):
    assert [
        harness.send_stream_chunk("a"),
        harness.send_stream_chunk("b", True),
        harness.send_stream_chunk("c"),
        harness.send_stream_chunk("d", stream_id="s2"),
    ] == [0] * 4
    assert harness.get_bot_texts() == ["b", "d"]


def test_stream_expires_ten_minutes_after_first_frame(harness):
    harness.send_stream_chunk("thinking")
    harness.advance_time_with_pings(600)
    assert harness.send_stream_chunk("still thinking") == 0
    harness.advance_time_with_pings(1)
    assert harness.send_stream_chunk("done", True) == 846608
    assert ">10 minutes" in harness.last_ack["errmsg"]
    assert (harness.push_markdown("done"), harness.get_bot_texts()) == (0, ["still thinking", "done"])


def test_idle_expiry_variant_expires_stream_after_six_idle_minutes(harness):
    harness.channel.apply_variant("idle-stream-expiry")
    for _ in range(3):
        assert harness.send_stream_chunk("thinking") == 0
        harness.advance_time_with_pings(360)
    harness.advance_time_with_pings(1)
    assert harness.send_stream_chunk("done", True) == 846608
    assert ">6 minutes" in harness.last_ack["errmsg"]


def test_silent_expiry_variant_acknowledges_and_drops_frame(harness):
    harness.channel.apply_variant("silent-stream-expiry")
    harness.send_stream_chunk("thinking")
    harness.advance_time_with_pings(601)
    assert (harness.send_stream_chunk("done", True), harness.get_bot_texts(), harness.channel.rejection_timestamps) == (
        0,
        ["thinking"],
        [],
    )
    assert harness.chat.drop_timestamps


def test_stream_with_dropped_first_frame_is_posted_by_next_frame(harness):
    harness.channel.faults.schedule_send_fault("acknowledged and dropped", "the next call", lambda: True)
    assert (
        harness.send_stream_chunk("thinking"),
        harness.send_stream_chunk("done", True),
        harness.get_bot_texts(),
    ) == (
        0,
        0,
        ["done"],
    )


def test_reply_requires_valid_req_id(harness):
    assert (
        harness.send_command("aibot_respond_msg", {"msgtype": "markdown", "markdown": {"content": "a"}}, "other")
        == 846605
    )
    assert harness.send_command("aibot_respond_welcome_msg", {}, harness.req_id) == 846605
    harness.advance_time_with_pings(86_400)
    assert harness.send_stream_chunk("in time") == 0
    harness.advance_time_with_pings(1)
    assert harness.send_stream_chunk("late", stream_id="s2") == 846605


def test_text_limit_counts_bytes_and_truncates_at_character_boundary(harness):
    longest_text = "汉" * 6826 + "ab"
    assert [
        harness.send_stream_chunk(longest_text),
        harness.send_stream_chunk(longest_text + "c"),
        harness.push_markdown(longest_text + "c"),
    ] == [
        0,
        40058,
        40058,
    ]
    harness.channel.apply_variant("long-text-cut")
    assert harness.push_markdown("汉" * 7000) == 0
    assert harness.get_bot_texts() == [longest_text, "汉" * 6826]


def test_rate_limits_apply_to_new_messages_but_not_stream_updates(harness):
    assert [harness.send_stream_chunk("a")] + [harness.push_markdown() for _ in range(30)] == [0] * 30 + [846607]
    assert (harness.send_stream_chunk("b"), harness.send_stream_chunk("c", stream_id="s2")) == (0, 846607)
    for index in range(970):
        if index % 30 == 0:
            harness.kernel.advance_time(60)
        assert harness.push_markdown() == 0
    harness.kernel.advance_time(60)
    assert harness.push_markdown() == 846607


def test_push_is_rejected_without_prior_inbound_message(harness):
    harness.channel.open_chat(BO)
    assert (
        harness.push_markdown(chat_id=harness.channel.get_user_id(BO))
        == harness.push_markdown(chat_id="nobody")
        == 846607
    )


def test_card_renders_as_text_and_buttons(harness):
    card = build_card(sub_title_text="It deletes.", horizontal_content_list=[{"keyname": "Tool", "value": "bash"}])
    body = {"msgtype": "stream_with_template_card", "stream": {"id": "s", "content": "Hm"}, "template_card": card}
    assert harness.send_command("aibot_respond_msg", body, harness.req_id) == 0
    assert harness.get_bot_texts() == ["Hm", "Go on?\nIt deletes.\nTool bash"]
    assert [button.label for button in harness.chat.messages[-1].buttons] == ["Yes", "No"]


def test_invalid_cards_are_rejected(harness):
    assert harness.push_card(build_card()) == harness.push_card(build_card("a" * 128, [*"abcde", "k" * 1024])) == 0
    invalid_cards = [build_card(task_id) for task_id in ("t1", "", "a:b", "汉", "a" * 129)]
    invalid_cards += [build_card("t2", keys) for keys in ("", "abcdefg", "aa", ["k" * 1025])] + [
        build_card("t2", card_type="other")
    ]
    assert [harness.push_card(card) for card in invalid_cards] == [40058] * len(invalid_cards)


@pytest.mark.parametrize(
    ("variant", "is_flat", "is_nested"),
    [(None, True, True), ("flat-click", True, False), ("nested-click", False, True)],
)
def test_click_event_format_depends_on_variant(harness, variant, is_flat, is_nested):
    if variant:
        harness.channel.apply_variant(variant)
    harness.push_card(build_card())
    harness.click_button()
    event = harness.client.receive_frames()[0]["body"]["event"]
    assert (event.get("event_key") == "yes") == is_flat
    assert (event.get("template_card_event", {}).get("event_key") == "yes") == is_nested


def test_card_update_is_accepted_within_five_seconds_of_click(harness):
    def update_card(req_id, task_id="t1"):
        notice_card = {"card_type": "text_notice", "task_id": task_id, "main_title": {"title": "Approved"}}
        body = {"response_type": "update_template_card", "template_card": notice_card}
        return harness.send_command("aibot_respond_update_msg", body, req_id)

    harness.push_card(build_card())
    harness.kernel.advance_time(3.3)  # In floating point, 8.3 - 3.3 exceeds 5.
    harness.click_button()
    click_id = harness.client.receive_frames()[0]["headers"]["req_id"]
    harness.kernel.advance_time(5)
    assert [update_card(harness.req_id), update_card(click_id, "t2"), update_card(click_id)] == [846605, 40058, 0]
    assert (harness.get_bot_texts(), harness.chat.messages[-1].buttons) == (["Approved"], ())
    harness.kernel.advance_time(1)
    assert update_card(click_id) == 846605


@pytest.mark.parametrize(
    ("cmd", "body", "name"),
    [
        ("aibot_upload_media_init", {}, "aibot_upload_media_init"),
        ("aibot_respond_msg", {"msgtype": "image"}, "image messages"),
        ("aibot_respond_msg", {"msgtype": "stream", "stream": {"id": "s", "msg_item": [{}]}}, "images in a stream"),
        ("aibot_respond_msg", {"msgtype": "template_card", "template_card": {"card_type": "vote_interaction"}}, "vote"),
    ],
)
def test_unmodelled_feature_raises_could_not_run(harness, cmd, body, name):
    with pytest.raises(CouldNotRun, match=name):
        harness.send_command(cmd, body, harness.req_id)


def test_reference_bot_refuses_to_update_old_stream(harness):
    harness.channel.apply_variant("idle-stream-expiry")
    harness.channel.apply_variant("silent-stream-expiry")
    bot = WecomBot(harness.http_client, harness.channel.bot_identity)

    async def receive_messages():
        async for _ in bot.listen():
            pass

    harness.kernel.spawn_task(receive_messages())
    harness.kernel.advance_time(1)
    harness.send_user_text("hi")
    harness.kernel.advance_time(1)
    stream = harness.kernel.call_on_loop(lambda: bot.create_stream(harness.ann_id))
    harness.kernel.run_until_complete(stream.update_text("thinking", is_final=False))
    harness.kernel.advance_time(361)
    with pytest.raises(BotApiError):
        harness.kernel.run_until_complete(stream.update_text("done", is_final=True))


def test_fuzzed_frames_are_acknowledged_and_oversized_frame_closes_socket(harness):
    rng = random.Random(1)
    invalid_values = [None, True, -1.5, 10**30, "", "\ud83d", "汉" * 7000, [], [None], {}, {"id": 1}]
    harness.push_card(build_card())
    harness.click_button()
    click_id = harness.client.receive_frames()[0]["headers"]["req_id"]
    for malformed_frame in b"\xff", "", "{", "[]", "{}", "[" * 5000, '{"cmd": 1}', '{"cmd": "ping", "headers": []}':
        harness.client.send(malformed_frame)
        assert [ack["errcode"] for ack in harness.client.receive_frames()] == [40058]
    assert harness.send_command("aibot_send_msg", {"chatid": harness.ann_id, "msgtype": "text"}) == 40008
    base_body = {"chatid": harness.ann_id, "markdown": {"content": "a"}, "stream": {"id": "s", "content": "a"}}
    base_body |= {"response_type": "update_template_card", **harness.credentials}
    command_names = ["ping", "subscribe", "respond_msg", "send_msg", "respond_update_msg", "respond_welcome_msg"]
    for index in range(400):
        message_type = rng.choice(["markdown", "stream", "template_card", "stream_with_template_card"])
        body = copy.deepcopy(base_body) | {
            "msgtype": message_type,
            "template_card": build_card(rng.choice(["t1", f"n{index}"])),
        }
        mutated_object = rng.choice([body, body["markdown"], body["stream"], body["template_card"]])
        mutated_object[rng.choice(list(mutated_object))] = rng.choice(invalid_values)
        command_name = rng.choice(command_names)
        harness.send_command(
            command_name if command_name == "ping" else f"aibot_{command_name}",
            rng.choice([body] * 9 + [rng.choice(invalid_values)]),
            click_id,
        )
    assert harness.send_request("GET", SOCKET_URL.replace("wss", "https")).status_code == 400
    harness.client.send(" " * (5 * 2**20))
    harness.kernel.advance_time(15)
    assert (harness.client.close_code, harness.channel.is_listening) == (1009, False)


def test_markdown_is_rendered_in_pushes_and_streams(harness):
    markdown_source = (
        f"<think>a</think> **b** <font color='info'>c</font> <@{harness.channel.get_user_id(ANN)}> List<String>"
    )
    harness.receive_user_message()
    harness.push_markdown(markdown_source)
    harness.send_stream_chunk(markdown_source)
    assert harness.get_bot_texts() == ["a b c @Ann Lee List<String>"] * 2
