"""Tests of the Discord fake. test_gateway.py covers the gateway protocol that it shares with QQ."""

import contextlib
import json
from dataclasses import replace

import pytest

from dshsim import CouldNotRun
from tests.support.channel_client import ANN, BO
from tests.support.gateway_client import MALFORMED_BODIES, DiscordHarness, generate_mutations

pytestmark = pytest.mark.filterwarnings("ignore:Sending a large body")

MESSAGE_CONTENT_INTENT = 1 << 15


def build_button(custom_id="yes", label="Yes", **overrides):
    return {"type": 2, "style": 1, "label": label, "custom_id": custom_id} | overrides


def build_row(*buttons):
    return {"type": 1, "components": list(buttons)}


class DiscordBotHarness(DiscordHarness):
    def __init__(self):
        super().__init__()
        direct_channel = self.call_api(
            "POST", "users/@me/channels", {"recipient_id": self.channel.get_user_id(ANN)}
        ).json()
        self.messages_path = f"channels/{direct_channel['id']}/messages"

    def send_message(self, content="hi", **fields):
        return self.call_api("POST", self.messages_path, {"content": content} | fields)

    def create_interaction(self):
        """Post a button and click it. Return the interaction's callback path and webhook path."""
        client = self.start_session()
        self.send_message("Go on?", components=[build_row(build_button())])
        self.click_button()
        interaction = client.receive_frames()[-1]["d"]
        interaction_token = interaction["token"]
        return (
            f"interactions/{interaction['id']}/{interaction_token}/callback",
            f"webhooks/{interaction['application_id']}/{interaction_token}",
        )


@pytest.fixture
def bot():
    with contextlib.closing(DiscordBotHarness()) as bot:
        yield bot


def get_status_and_code(response):
    return response.status_code, response.json().get("code")


@pytest.mark.parametrize(
    ("limit", "build_fields"),
    [
        (2000, lambda size: {"content": "😀" * size}),
        (25, lambda size: {"nonce": "n" * size}),
        (5, lambda size: {"components": [build_row(build_button(str(i))) for i in range(size)]}),
        (5, lambda size: {"components": [build_row(*(build_button(str(i)) for i in range(size)))]}),
        (80, lambda size: {"components": [build_row(build_button(label="l" * size))]}),
        (100, lambda size: {"components": [build_row(build_button("i" * size))]}),
        (10, lambda size: {"embeds": [{"title": "t"}] * size}),
        (4096, lambda size: {"embeds": [{"description": "d" * size}]}),
        (6000, lambda size: {"embeds": [{"description": "d" * 3000}, {"description": "d" * (size - 3000)}]}),
    ],
)
def test_send_enforces_size_limits(bot, limit, build_fields):
    assert bot.send_message(**build_fields(limit)).status_code == 200
    assert get_status_and_code(bot.send_message(**build_fields(limit + 1))) == (400, 50035)
    assert len(bot.get_bot_texts()) == 1


def test_api_returns_error_codes_for_invalid_requests(bot):
    client = bot.start_session()
    bot.send_user_text("mine")
    user_message_path = f"{bot.messages_path}/{client.receive_frames()[0]['d']['id']}"
    assert get_status_and_code(bot.send_request("GET", "https://discord.com/api/v10/users/@me")) == (401, 0)
    assert get_status_and_code(bot.send_message(" \n")) == (400, 50006)
    assert get_status_and_code(bot.send_message(components=[build_row(build_button(), build_button())])) == (400, 50035)
    assert get_status_and_code(bot.send_message(components=[build_row(build_button(""))])) == (400, 50035)
    assert get_status_and_code(bot.send_message(message_reference={"message_id": 1})) == (400, 50035)
    assert get_status_and_code(bot.call_api("POST", bot.messages_path, content=b"{")) == (400, 50109)
    assert get_status_and_code(bot.call_api("POST", bot.messages_path, content=MALFORMED_BODIES[-1])) == (413, 40005)
    assert get_status_and_code(bot.call_api("POST", "channels/1/typing")) == (404, 10003)
    assert get_status_and_code(bot.call_api("PUT", f"{bot.messages_path}/1/reactions/x/@me")) == (404, 10008)
    assert get_status_and_code(bot.call_api("POST", "users/@me/channels", {"recipient_id": 1})) == (404, 10013)
    assert get_status_and_code(bot.call_api("PATCH", user_message_path, {"content": "x"})) == (403, 50005)
    assert get_status_and_code(bot.call_api("DELETE", user_message_path)) == (403, 50003)
    assert bot.get_bot_texts() == []
    assert bot.send_message(message_reference={"message_id": 1, "fail_if_not_exists": False}).json()["type"] == 0


def test_api_accepts_percent_encoded_path(bot):
    assert bot.call_api("GET", "users/%40me").json()["id"] == bot.channel.bot_identity["id"]


def test_send_renders_mentions_escapes_and_embeds(bot):
    embed = {"title": "Title", "fields": [{"name": "Key", "value": "Value"}], "footer": {"text": "Foot"}}
    bot.send_message(rf" <@{bot.channel.get_user_id(ANN)}> **a** \* `\*` C:\Users ", embeds=[embed])
    assert bot.get_bot_texts() == ["@Ann Lee a * \\* C:\\Users\nTitle\nKey\nValue\nFoot"]


def test_edit_keeps_omitted_fields_and_each_change_emits_event(bot):
    client = bot.start_session()
    message_path = f"{bot.messages_path}/{bot.send_message(components=[build_row(build_button())]).json()['id']}"
    assert bot.call_api("PATCH", message_path, {"content": "new"}).json()["edited_timestamp"]
    assert (bot.get_bot_texts(), len(bot.chat.messages[0].buttons)) == (["new"], 1)
    bot.call_api("PATCH", message_path, {"components": [build_row(build_button(disabled=True))]})
    assert (bot.get_bot_texts(), bot.chat.messages[0].buttons) == (["new"], ())
    bot.call_api("DELETE", message_path)
    assert (bot.get_bot_texts(), get_status_and_code(bot.call_api("GET", message_path))) == ([], (404, 10008))
    assert [frame["t"].removeprefix("MESSAGE_") for frame in client.receive_frames()] == [
        "CREATE",
        "UPDATE",
        "UPDATE",
        "DELETE",
    ]


def test_enforced_nonce_deduplicates_until_it_expires(bot):
    for text, delay_seconds in ("first", 180), ("repeat", 1), ("later", 0):
        bot.send_message(text, nonce=7, enforce_nonce=True)
        bot.kernel.advance_time(delay_seconds)
    assert bot.get_bot_texts() == ["first", "later"]


@pytest.mark.parametrize(("intent", "expected_content"), [(0, ""), (MESSAGE_CONTENT_INTENT, "aside")])
def test_group_content_requires_mention_or_content_intent(bot, intent, expected_content):
    client, group = bot.start_session(bot.intents | intent), bot.channel.open_chat(ANN, BO, is_group=True)
    bot.send_user_text("aside", group)
    bot.send_user_text("you", group, mentions_bot=True)
    assert [frame["d"]["content"] for frame in client.receive_frames()] == [
        expected_content,
        f"<@{bot.channel.bot_identity['id']}> you",
    ]
    assert group.messages[-1].text == "@dshsim you"


def test_interaction_accepts_one_callback_and_token_expires_after_15_minutes(bot):
    callback_path, webhook_path = bot.create_interaction()
    assert get_status_and_code(bot.call_api("POST", webhook_path, {"content": "early"})) == (404, 10015)
    bot.kernel.advance_time(3)
    assert bot.call_api("POST", callback_path, {"type": 7, "data": {"content": "Chosen"}}).status_code == 204
    assert get_status_and_code(bot.call_api("POST", callback_path, {"type": 6})) == (400, 40060)
    bot.call_api("POST", webhook_path, {"content": "More"})
    bot.kernel.advance_time(898)
    assert get_status_and_code(bot.call_api("POST", webhook_path, {"content": "late"})) == (401, 50027)
    assert bot.get_bot_texts() == ["Chosen", "More"]


def test_interaction_callback_is_rejected_after_deadline(bot):
    callback_path, _ = bot.create_interaction()
    bot.kernel.advance_time(3.001)
    assert get_status_and_code(bot.call_api("POST", callback_path, {"type": 6})) == (404, 10062)


@pytest.mark.parametrize(
    ("callback_type", "expected_texts"), [(4, ["Go on?", "Done"]), (5, ["Go on?", "Done"]), (6, ["Done"])]
)
def test_original_refers_to_response_or_clicked_message(bot, callback_type, expected_texts):
    callback_path, webhook_path = bot.create_interaction()
    response = bot.call_api(
        "POST", f"{callback_path}?with_response=1", {"type": callback_type, "data": {"content": "Wait"}}
    )
    assert response.json()["resource"]["type"] == callback_type
    bot.call_api("PATCH", f"{webhook_path}/messages/@original", {"content": "Done"})
    assert bot.get_bot_texts() == expected_texts


@pytest.mark.parametrize(("variant", "quota"), [(None, 100), ("tight-rates", 5)])
def test_chat_quota_is_reported_in_rate_limit_headers(bot, variant, quota):
    if variant:
        bot.channel.apply_variant(variant)
    assert [int(bot.send_message().headers["X-RateLimit-Remaining"]) for _ in range(quota)] == [*reversed(range(quota))]
    rate_limited_response = bot.send_message()
    assert (
        rate_limited_response.status_code,
        rate_limited_response.json()["retry_after"],
        rate_limited_response.headers["Retry-After"],
    ) == (429, 5, "5")
    bot.kernel.advance_time(5)
    assert bot.send_message().status_code == 200


def test_api_enforces_global_rate_limit(bot):
    response_bodies = [bot.call_api("GET", "users/@me").json() for _ in range(300)]
    assert ("id" in response_bodies[-2], response_bodies[-1]["global"], response_bodies[-1]["retry_after"]) == (
        True,
        True,
        0.02,
    )


def test_identify_enforces_interval_and_daily_limit(bot):
    bot.channel.limits["identifies"] = replace(bot.channel.limits["identifies"], value=2)
    bot.start_session()
    assert [frame["op"] for frame in bot.open_socket(2, token=bot.get_token(), intents=0).receive_frames()] == [9]
    bot.kernel.advance_time(5)
    bot.start_session()
    assert bot.call_api("GET", "gateway/bot").json()["session_start_limit"]["remaining"] == 0
    client = bot.open_socket(2, token=bot.get_token(), intents=0)
    assert (client.receive_frames(), client.close_code) == ([], 4004)


@pytest.mark.parametrize(("close_code", "expected_opcode"), [(1000, 9), (4000, 0)])
def test_session_ends_only_on_normal_close_code(bot, close_code, expected_opcode):
    client = bot.start_session()
    bot.kernel.run_until_complete(client.socket.close(close_code))
    assert [frame["op"] for frame in bot.resume_session(client, 1).receive_frames()] == [expected_opcode]


def test_identify_rejects_privileged_intent_with_variant(bot):
    bot.channel.apply_variant("no-privileged-intents")
    client = bot.open_socket(2, token=bot.get_token(), intents=MESSAGE_CONTENT_INTENT)
    assert (client.receive_frames(), client.close_code) == ([], 4014)


def test_gateway_rejects_oversized_frame(bot):
    client = bot.open_socket(1, padding="x" * 4096)
    assert (client.receive_frames(), client.close_code) == ([], 4002)


def test_select_menu_raises_could_not_run(bot):
    with pytest.raises(CouldNotRun, match="component of type 3"):
        bot.send_message(components=[build_row({"type": 3})])


def test_thread_creation_raises_could_not_run(bot):
    with pytest.raises(CouldNotRun, match="Discord's threads"):
        bot.call_api("POST", f"{bot.messages_path}/{bot.send_message().json()['id']}/threads", {"name": "topic"})


def test_api_returns_no_server_error_for_fuzzed_bodies(bot):
    callback_path, webhook_path = bot.create_interaction()
    message_id = bot.send_message().json()["id"]
    embed = {"title": "t", "author": {"name": "a"}, "fields": [{"name": "n", "value": "v"}]}
    message = {"content": "hi", "embeds": [embed], "components": [build_row(build_button())], "nonce": "n", "flags": 0}
    message["message_reference"] = {"message_id": message_id}
    for method, path, body in [
        ("POST", callback_path, {"type": 7, "data": message}),
        ("POST", bot.messages_path, message),
        ("PATCH", f"{bot.messages_path}/{message_id}", message),
        ("POST", webhook_path, message),
        ("PATCH", f"{webhook_path}/messages/@original", message),
        ("POST", "users/@me/channels", {"recipient_id": "1"}),
        ("PUT", "applications/1/commands", [{"name": "a"}]),
    ]:
        for content in [*MALFORMED_BODIES, *map(json.dumps, generate_mutations(body, 40))]:
            with bot.suppress_unmodelled_errors():
                assert bot.call_api(method, path, content=content).status_code < 500
    bot.kernel.advance_time(5)
    assert bot.send_message().status_code == 200
