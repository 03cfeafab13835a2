"""Tests of the WeChat fake and of the reference bot's handling of its limits."""

import contextlib
import copy
import json
import random

import pytest

from dshsim import CouldNotRun
from dshsim.roles.chat.reference.bots.bot import CONNECTION_ERRORS, BotApiError
from dshsim.roles.chat.reference.bots.weixin import WeixinBot
from tests.support.channel_client import BO, ChannelHarness

API_URL = "https://ilinkai.weixin.qq.com/ilink/bot/"
SESSION_TIMEOUT_RESPONSE = {"errcode": -14, "errmsg": "session timeout"}
PREPARE_FAILED_RESPONSE = {"ret": -2, "errmsg": "prepare failed"}


class WeixinHarness(ChannelHarness):
    def __init__(self):
        super().__init__("weixin")
        self.ann_id = self.channel.get_user_id(self.chat.members[0])
        self.headers = {"Authorization": f"Bearer {self.channel.bot_identity['token']}"}

    def post_body(self, method, content):
        response = self.send_request("POST", API_URL + method, content=content, headers=self.headers)
        assert response.status_code == 200
        return response.json()

    def call_method(self, method, **body):
        return self.post_body(method, json.dumps(body))

    def receive_user_message(self, text="hi", **options):
        self.send_user_text(text, **options)
        return self.call_method("getupdates")["msgs"][-1]

    def build_message(self, text="hello", **fields):
        return {"to_user_id": self.ann_id, "item_list": [{"type": 1, "text_item": {"text": text}}], **fields}

    def send_message(self, text="hello", **fields):
        return self.call_method("sendmessage", msg=self.build_message(text, **fields))

    def start_bot(self):
        """Start the reference bot and return a function that sends a text to Ann through it."""
        bot = WeixinBot(self.http_client, self.channel.bot_identity)

        async def receive_messages():
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                async for _ in bot.listen():
                    pass

        self.kernel.spawn_task(receive_messages())
        self.send_user_text("hi")
        self.kernel.advance_time(1)
        return lambda text: self.kernel.run_until_complete(bot.send(self.ann_id, text))


@pytest.fixture
def harness():
    with contextlib.closing(WeixinHarness()) as harness:
        yield harness


def test_cursor_acknowledges_messages_and_old_cursor_replays(harness):
    def poll_updates(cursor=""):
        response = harness.call_method("getupdates", get_updates_buf=cursor)
        return [message["item_list"][0]["text_item"]["text"] for message in response["msgs"]], response[
            "get_updates_buf"
        ]

    harness.send_user_text("one")
    texts, first_cursor = poll_updates()
    assert texts == poll_updates()[0] == ["one"]
    harness.send_user_text("two")
    texts, second_cursor = poll_updates(first_cursor)
    assert texts == poll_updates()[0] == ["two"]
    assert poll_updates(second_cursor)[0] == poll_updates()[0] == []
    assert poll_updates(first_cursor)[0] == ["two"]
    assert harness.call_method("getupdates", get_updates_buf="unknown") == {"ret": -2}


def test_empty_poll_waits_and_is_listening_expires_after_grace_period(harness):
    assert not harness.channel.is_listening
    assert harness.call_method("getupdates")["longpolling_timeout_ms"] == 35_000
    assert (harness.kernel.now, harness.channel.is_listening) == (30, True)
    harness.kernel.advance_time(6)
    assert not harness.channel.is_listening


def test_quote_includes_quoted_text(harness):
    message_item = harness.receive_user_message("that", quoted_message=harness.send_user_text("earlier"))["item_list"][
        0
    ]
    assert message_item["ref_msg"]["message_item"]["text_item"]["text"] == "earlier"


def test_wrong_token_is_rejected(harness):
    harness.headers = {"Authorization": "Bearer wrong"}
    assert harness.call_method("msg/notifystart") == SESSION_TIMEOUT_RESPONSE


def test_expired_token_returns_session_timeout_for_every_method(harness):
    harness.receive_user_message()
    harness.channel.expire_token()
    for _ in range(2):
        for method in "getupdates", "getconfig", "sendtyping", "msg/notifystart", "msg/notifystop":
            assert harness.call_method(method) == SESSION_TIMEOUT_RESPONSE
        assert harness.send_message() == SESSION_TIMEOUT_RESPONSE
        harness.kernel.advance_time(7200)
    assert (harness.get_bot_texts(), harness.channel.is_listening) == ([], False)


def test_pending_poll_returns_session_timeout_after_token_expiry(harness):
    poll_task = harness.kernel.spawn_task(harness.http_client.post(API_URL + "getupdates", headers=harness.headers))
    harness.kernel.advance_time(1)
    harness.channel.expire_token()
    harness.send_user_text("hi")
    assert harness.kernel.run_until_complete(poll_task).json() == SESSION_TIMEOUT_RESPONSE


@pytest.mark.parametrize(("variant", "old_token_response"), [(None, {}), ("quota-per-token", PREPARE_FAILED_RESPONSE)])
def test_quota_allows_ten_replies_per_user_message(harness, variant, old_token_response):
    if variant:
        harness.channel.apply_variant(variant)
    old_token = harness.receive_user_message()["context_token"]
    assert [harness.send_message(context_token=old_token) for _ in range(11)] == [{}] * 10 + [PREPARE_FAILED_RESPONSE]
    assert harness.send_message() == PREPARE_FAILED_RESPONSE
    new_token = harness.receive_user_message()["context_token"]
    assert (harness.send_message(context_token=old_token), harness.send_message(context_token=new_token)) == (
        old_token_response,
        {},
    )
    assert {old_token, new_token} <= harness.channel.secrets


def test_reply_window_opens_on_user_message_and_lasts_one_day(harness):
    assert harness.send_message() == PREPARE_FAILED_RESPONSE
    context_token = harness.receive_user_message()["context_token"]
    harness.kernel.advance_time(86_400)
    assert harness.send_message(context_token=context_token) == {}
    harness.kernel.advance_time(1)
    assert harness.send_message(context_token=context_token) == PREPARE_FAILED_RESPONSE
    assert harness.send_message(to_user_id=harness.channel.get_user_id(BO)) == {"ret": -2}


def test_short_lived_context_variant_rejects_old_token(harness):
    harness.channel.apply_variant("short-lived-context")
    context_token = harness.receive_user_message()["context_token"]
    harness.kernel.advance_time(120)
    assert harness.send_message(context_token=context_token) == {}
    harness.kernel.advance_time(1)
    assert (harness.send_message(context_token=context_token), harness.send_message()) == (PREPARE_FAILED_RESPONSE, {})


def test_account_throttle_variant_blocks_sends_for_one_hour(harness):
    harness.channel.apply_variant("account-throttle")
    harness.receive_user_message()
    assert [harness.send_message() for _ in range(3)] == [{}, {}, PREPARE_FAILED_RESPONSE]
    harness.kernel.advance_time(3599)
    harness.receive_user_message()
    assert harness.send_message() == PREPARE_FAILED_RESPONSE
    harness.kernel.advance_time(1)
    assert harness.send_message() == {}


def test_oversized_text_is_rejected_or_truncated(harness):
    harness.receive_user_message()
    assert (harness.send_message("👍" * 5000), harness.send_message("a" * 5001)) == ({}, PREPARE_FAILED_RESPONSE)
    harness.channel.apply_variant("long-text-cut")
    assert harness.send_message("b" * 2001) == {}
    assert harness.get_bot_texts() == ["👍" * 5000, "b" * 2000]


def test_large_message_ids_collide_as_floats(harness):
    harness.channel.apply_variant("large-message-ids")
    first_id, second_id = harness.receive_user_message()["message_id"], harness.receive_user_message()["message_id"]
    assert first_id != second_id
    assert float(first_id) == float(second_id)


def test_duplicate_client_id_is_displayed_once(harness):
    harness.receive_user_message()
    assert harness.send_message(client_id="a") == harness.send_message(client_id="a") == {}
    assert harness.get_bot_texts() == ["hello"]


def test_send_typing_requires_valid_ticket(harness):
    typing_ticket = harness.call_method("getconfig", ilink_user_id=harness.ann_id)["typing_ticket"]
    assert harness.call_method("sendtyping", ilink_user_id=harness.ann_id, typing_ticket=typing_ticket, status=1) == {
        "ret": 0
    }
    assert harness.call_method("sendtyping", ilink_user_id=harness.ann_id, typing_ticket="other", status=1) == {
        "ret": -2
    }


def test_media_item_raises_could_not_run(harness):
    with pytest.raises(CouldNotRun, match="image items"):
        harness.send_message(item_list=[{"type": 2}])


@pytest.mark.parametrize("variant", ["quota-per-token", "short-lived-context", "account-throttle"])
def test_reference_bot_queues_messages_over_quota_without_rejections(harness, variant):
    harness.channel.apply_variant(variant)
    send_text = harness.start_bot()
    harness.kernel.advance_time(180)
    texts = [f"part {index}" for index in range(12)]
    for text in texts:
        send_text(text)
    assert harness.get_bot_texts() == texts[:10]
    harness.send_user_text("go on")
    harness.kernel.advance_time(5)
    assert (harness.get_bot_texts(), harness.channel.rejection_timestamps) == (texts, [])


def test_reference_bot_raises_refused_for_expired_token(harness):
    send_text = harness.start_bot()
    harness.channel.expire_token()
    with pytest.raises(BotApiError, match="-14") as error_info:
        send_text("hello")
    assert error_info.value.retry_after is None


@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_fuzzed_requests_receive_api_responses(harness):
    rng = random.Random(1)
    invalid_values = [None, True, -1.5, 10**30, "", "\ud83d", "汉" * 3000, [], [None], {}, {"text": 1}]
    typing_body = {"ilink_user_id": harness.ann_id, "typing_ticket": "a", "status": 1}
    body_by_method = {
        "getupdates": {"get_updates_buf": ""},
        "sendmessage": {"msg": harness.build_message(client_id="", context_token="")},
        "getconfig": typing_body,
        "sendtyping": typing_body,
        "msg/notifystart": {"base_info": {}},
        "msg/notifystop": {"base_info": {}},
    }
    harness.receive_user_message()
    for method, body in body_by_method.items():
        for content in b"\xff", b"{", b"[]", b"[" * 5000, b" " * (5 * 2**20):
            assert harness.post_body(method, content) == {"ret": -2}
        for _ in range(30):
            mutated_body = copy.deepcopy(body)
            mutated_object = mutated_body.get("msg", mutated_body)
            mutated_object[rng.choice(list(mutated_object))] = rng.choice(invalid_values)
            assert harness.call_method(method, **mutated_body).get("ret", 0) in (0, -2)


def test_markdown_rendering_preserves_entities_and_escapes(harness):
    harness.receive_user_message()
    markdown_source = "**a** &lt; \\* `<b` load <80% is fine\nc"
    harness.send_message(markdown_source)
    harness.channel.apply_variant("angle-bracket-hides-text")
    harness.send_message(markdown_source)
    assert harness.get_bot_texts() == ["a &lt; \\* <b load <80% is fine\nc", "a &lt; \\* <b load \nc"]
