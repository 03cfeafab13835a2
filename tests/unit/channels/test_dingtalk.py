"""Tests of the DingTalk fake's protocol rules, and of how the reference bot handles them."""

import contextlib
import json
import random

import pytest
from websockets.exceptions import InvalidStatus

from dshsim import CouldNotRun
from dshsim.roles.chat.reference.bots.bot import BotApiError
from tests.support.channel_client import ANN, BO, ChannelHarness, ReferenceBotHarness

API_URL, LEGACY_API_URL = "https://api.dingtalk.com/v1.0", "https://oapi.dingtalk.com"
MESSAGE_SUBSCRIPTION = {"type": "CALLBACK", "topic": "/v1.0/im/bot/messages/get"}
AI_CARD_TEMPLATE_ID = "382e4302-551d-4880-bf29-a30acfab2e71.schema"


class DingTalkHarness(ChannelHarness):
    def __init__(self):
        super().__init__("dingtalk")
        self.client_id, self.client_secret = (
            self.channel.bot_identity["client_id"],
            self.channel.bot_identity["client_secret"],
        )
        self.ann_id = self.channel.get_user_id(ANN)
        self.token = ""
        self.token = self.request_token()

    def call_api(self, method, path, **body):
        return self.send_request(
            method, f"{API_URL}/{path}", json=body, headers={"x-acs-dingtalk-access-token": self.token}
        )

    def request_token(self):
        return self.call_api("POST", "oauth2/accessToken", appKey=self.client_id, appSecret=self.client_secret).json()[
            "accessToken"
        ]

    def request_socket_url(self, subscription=MESSAGE_SUBSCRIPTION):
        body = {"clientId": self.client_id, "clientSecret": self.client_secret, "subscriptions": [subscription]}
        return "{endpoint}?ticket={ticket}".format(**self.call_api("POST", "gateway/connections/open", **body).json())

    def receive_message(self, text="hi", chat=None, **options):
        client = self.connect_websocket(self.request_socket_url())
        self.send_user_text(text, chat, **options)
        [frame] = client.receive_frames()
        self.kernel.run_until_complete(client.socket.close())
        return json.loads(frame["data"])

    def send_webhook_reply(self, message, text="ok", **body):
        body = body or {"msgtype": "text", "text": {"content": text}}
        response = self.send_request("POST", message["sessionWebhook"], json=body)
        assert response.status_code == 200
        return response.json()["errcode"]

    def send_robot_message(self, text="ok", path="oToMessages/batchSend", **overrides):
        content_json = json.dumps({"content": text}, ensure_ascii=False)
        body = {"robotCode": self.client_id, "userIds": [self.ann_id], "msgKey": "sampleText", "msgParam": content_json}
        return self.call_api("POST", f"robot/{path}", **body | overrides)

    def create_card(self, template_id=AI_CARD_TEMPLATE_ID, **card_variables):
        card_data = {"cardParamMap": card_variables}
        return self.call_api("POST", "card/instances", outTrackId="c", cardTemplateId=template_id, cardData=card_data)

    def deliver_card(self, space_id=None):
        space_id = space_id or f"dtv1.card//IM_ROBOT.{self.ann_id}"
        return self.call_api("POST", "card/instances/deliver", outTrackId="c", openSpaceId=space_id)

    def update_card(self, card_variables, **options):
        return self.call_api(
            "PUT", "card/instances", outTrackId="c", cardData={"cardParamMap": card_variables}, **options
        )

    def stream_card_content(self, guid, content, **options):
        return self.call_api(
            "PUT", "card/streaming", outTrackId="c", guid=guid, key="msgContent", content=content, **options
        )


@pytest.fixture
def harness():
    with contextlib.closing(DingTalkHarness()) as harness:
        yield harness


def get_status_and_code(response):
    return response.status_code, response.json().get("code")


def test_invalid_credentials_are_rejected_in_each_api_format(harness):
    token_response = harness.call_api("POST", "oauth2/accessToken", appKey=harness.client_id, appSecret="wrong")
    ticket_response = harness.call_api(
        "POST", "gateway/connections/open", clientId=harness.client_id, clientSecret="wrong", subscriptions=[]
    )
    legacy_response = harness.send_request(
        "GET", f"{LEGACY_API_URL}/gettoken?appkey={harness.client_id}&appsecret=wrong"
    )
    assert (get_status_and_code(token_response), get_status_and_code(ticket_response)) == (
        (400, "invalidClientIdOrSecret"),
        (401, "authFailed"),
    )
    assert (legacy_response.status_code, legacy_response.json()["errcode"]) == (200, 40089)


def test_token_request_extends_token_lifetime_to_two_hours(harness):
    harness.kernel.advance_time(7000)
    legacy_response = harness.send_request(
        "GET", f"{LEGACY_API_URL}/gettoken?appkey={harness.client_id}&appsecret={harness.client_secret}"
    )
    assert legacy_response.json()["access_token"] == harness.token
    harness.kernel.advance_time(7199)
    assert harness.send_robot_message().is_success
    harness.kernel.advance_time(1)
    assert get_status_and_code(harness.send_robot_message()) == (400, "InvalidAuthentication")
    assert {harness.request_token(), harness.token} < harness.channel.secrets
    assert get_status_and_code(harness.send_robot_message()) == (400, "InvalidAuthentication")


def test_ticket_is_single_use_and_expires_after_90_seconds(harness):
    used_url, expired_url = harness.request_socket_url(), harness.request_socket_url()
    harness.kernel.advance_time(89)
    harness.connect_websocket(used_url)
    with pytest.raises(InvalidStatus, match="401"):
        harness.connect_websocket(used_url)
    harness.kernel.advance_time(1)
    with pytest.raises(InvalidStatus, match="401"):
        harness.connect_websocket(expired_url)


def test_message_is_delivered_to_one_subscriber_or_lost_without_subscribers(harness):
    event_client = harness.connect_websocket(harness.request_socket_url({"type": "EVENT", "topic": "*"}))
    assert not harness.channel.is_listening
    harness.send_user_text("lost")
    first_client, second_client = (
        harness.connect_websocket(harness.request_socket_url()),
        harness.connect_websocket(harness.request_socket_url()),
    )
    for _ in range(20):
        harness.send_user_text("hi")
    frame_counts = len(first_client.receive_frames()), len(second_client.receive_frames())
    assert (sum(frame_counts), all(frame_counts), event_client.receive_frames()) == (20, True, [])


def test_handshake_response_has_virtual_date(harness):
    harness.kernel.advance_time(3661)
    client = harness.connect_websocket(harness.request_socket_url())
    assert client.socket.response.headers["Date"] == "Tue, 01 Sep 2026 01:01:01 GMT"


def test_gateway_tolerates_ignored_system_pings_but_drops_dead_connection(harness):
    client = harness.connect_websocket(harness.request_socket_url())
    harness.kernel.advance_time(1300)
    assert [frame["headers"]["topic"] for frame in client.receive_frames()] == ["ping", "ping"]
    assert harness.channel.is_listening
    harness.kernel.network.blackhole_connections("wss-open-connection.dingtalk.com")
    assert harness.kernel.run_until(lambda: not harness.channel.is_listening, timeout=63)


def test_expired_connection_receives_disconnect_notice_and_is_closed(harness):
    harness.channel.apply_variant("short-connection")
    client = harness.connect_websocket(harness.request_socket_url())
    harness.kernel.advance_time(129)
    harness.send_user_text("not delivered")
    assert ([frame["headers"]["topic"] for frame in client.receive_frames()], client.close_code) == (
        ["disconnect"],
        None,
    )
    harness.kernel.advance_time(1)
    assert client.close_code == 1000


@pytest.mark.parametrize("delay_seconds", [16, 60])
def test_redelivery_variant_redelivers_unacknowledged_message_once(harness, delay_seconds):
    harness.channel.apply_variant(f"redelivery-{delay_seconds}s")
    client = harness.connect_websocket(harness.request_socket_url())
    harness.send_user_text("acknowledged")
    harness.send_user_text("not")
    first_frame, second_frame = client.receive_frames()
    harness.kernel.advance_time(delay_seconds - 1)
    client.send({"code": 200, "headers": first_frame["headers"]})
    assert client.receive_frames() == []
    harness.kernel.advance_time(1)
    [redelivered_frame] = client.receive_frames()
    assert redelivered_frame["data"] == second_frame["data"]
    assert redelivered_frame["headers"]["messageId"] != second_frame["headers"]["messageId"]
    harness.kernel.advance_time(300)
    assert client.receive_frames() == []


def test_gateway_does_not_redeliver_by_default(harness):
    client = harness.connect_websocket(harness.request_socket_url())
    harness.send_user_text("hi")
    harness.kernel.advance_time(300)
    assert len(client.receive_frames()) == 1


def test_mention_is_stripped_inbound_and_resolved_outbound(harness):
    group = harness.channel.open_chat(ANN, BO, is_group=True)
    message = harness.receive_message("hi", group, mentions_bot=True)
    assert (message["text"], message["atUsers"]) == ({"content": " hi"}, [{"dingtalkId": message["chatbotUserId"]}])
    markdown_fields = {"title": "Hello", "text": f"**a**<br>@{harness.ann_id}"}
    harness.send_webhook_reply(
        message, msgtype="markdown", markdown=markdown_fields, at={"atUserIds": [harness.ann_id]}
    )
    assert harness.get_bot_texts(group) == ["a\n@Ann Lee"]
    quoted_message = harness.receive_message("why?", group, quoted_message=group.messages[-1])["text"]["repliedMsg"]
    assert (quoted_message["senderId"], quoted_message["content"]) == (
        message["chatbotUserId"],
        {"text": "a\n@Ann Lee"},
    )


@pytest.mark.parametrize(("variants", "lifetime_seconds"), [([], 5400), (["short-webhook"], 60)])
def test_webhook_expires_at_advertised_time(harness, variants, lifetime_seconds):
    for variant in variants:
        harness.channel.apply_variant(variant)
    message = harness.receive_message()
    assert message["sessionWebhookExpiredTime"] - message["createAt"] == lifetime_seconds * 1000
    harness.kernel.advance_time(lifetime_seconds)
    assert harness.send_webhook_reply(message, "in time") == 0
    harness.kernel.advance_time(1)
    assert (harness.send_webhook_reply(message, "late"), harness.get_bot_texts()) == (300001, ["in time"])


def test_webhook_validates_byte_size_and_message_type(harness):
    message = harness.receive_message()
    assert [harness.send_webhook_reply(message, "汉" * 6666 + suffix) for suffix in ("ab", "abc")] == [0, 460101]
    assert [harness.send_webhook_reply(message, msgtype=message_type) for message_type in ("text", "txt", "empty")] == [
        40035,
        400105,
        0,
    ]
    assert len(harness.get_bot_texts()) == 1
    with pytest.raises(CouldNotRun, match="actionCard"):
        harness.send_webhook_reply(message, msgtype="actionCard")


@pytest.mark.parametrize(("variants", "max_reply_count"), [([], 300), (["slow-webhook"], 20)])
def test_webhook_is_rate_limited_per_minute(harness, variants, max_reply_count):
    for variant in variants:
        harness.channel.apply_variant(variant)
    message = harness.receive_message()
    assert [harness.send_webhook_reply(message) for _ in range(max_reply_count + 1)] == [0] * max_reply_count + [130101]
    harness.kernel.advance_time(60)
    assert harness.send_webhook_reply(message) == 0


def test_robot_message_reports_unknown_users_and_enforces_size_limit(harness):
    longest_text = "a" * (15000 - len('{"content": ""}'))
    assert harness.send_robot_message(longest_text, userIds=[harness.ann_id, "nobody"]).json()[
        "invalidStaffIdList"
    ] == ["nobody"]
    assert get_status_and_code(harness.send_robot_message(longest_text + "a")) == (
        400,
        "invalidParameter.msgParam.tooLong",
    )
    assert harness.send_robot_message(msgKey="sampleMarkdown", msgParam='{"title": "T", "text": "a<br>b"}').is_success
    assert harness.get_bot_texts() == [longest_text, "a\nb"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"robotCode": "other"},
        {"msgKey": "text"},
        {"msgParam": {"content": "not a string"}},
        {"userIds": []},
        {"path": "groupMessages/send", "openConversationId": "nowhere"},
    ],
)
def test_robot_message_with_invalid_field_is_rejected(harness, overrides):
    assert (harness.send_robot_message(**overrides).status_code, harness.get_bot_texts()) == (400, [])


@pytest.mark.parametrize("action", ["reply", "recall"])
def test_reaction_requires_robot_code_and_message_id(harness, action):
    message, path = harness.receive_message(), f"robot/emotion/{action}"
    body = {
        "robotCode": harness.client_id,
        "openConversationId": message["conversationId"],
        "openMsgId": message["msgId"],
    }
    assert harness.call_api("POST", path, **body, emotionType=2).json() == {"success": True}
    for invalid_fields in {"robotCode": "other"}, {"openMsgId": None}:
        assert harness.call_api("POST", path, **body | invalid_fields).status_code == 400


def test_card_is_displayed_after_delivery_and_accepts_streams_and_updates(harness):
    harness.create_card(msgTitle="Title")
    assert harness.get_bot_texts() == []
    harness.deliver_card()
    for guid, content in ("1", "a"), ("2", "<br>`<br>`"), ("2", "again"):
        harness.stream_card_content(guid, content)
    assert harness.get_bot_texts() == ["Title\na\n<br>"]
    harness.stream_card_content("3", "b", isFull=True)
    harness.update_card({"staticMsgContent": "c"}, cardUpdateOptions={"updateCardDataByKey": True})
    assert harness.get_bot_texts() == ["Title\nb\nc"]
    harness.update_card({"msgContent": "d", "msgTitle": "hidden", "sys_full_json_obj": '{"order": ["msgContent"]}'})
    assert harness.get_bot_texts() == ["d"]
    harness.update_card({"flowStatus": "3"})
    assert harness.get_bot_texts() == [""]


def test_card_requires_unique_id_and_valid_space(harness):
    assert get_status_and_code(harness.stream_card_content("1", "a")) == (400, "param.cardNotExist")
    harness.create_card()
    assert get_status_and_code(harness.create_card()) == (400, "param.cardAlreadyExist")
    assert get_status_and_code(harness.deliver_card(f"IM_ROBOT.{harness.ann_id}")) == (400, "param.openSpaceIdInvalid")
    response_body = harness.deliver_card("dtv1.card//IM_GROUP.nowhere").json()
    assert (response_body["success"], response_body["result"][0]["success"], harness.get_bot_texts()) == (
        True,
        False,
        [],
    )


@pytest.mark.parametrize(
    ("send_request", "feature_name"),
    [
        (lambda harness: harness.create_card("own.schema"), "template own.schema"),
        (lambda harness: harness.create_card(sys_full_json_obj='{"msgButtons": [{"text": "Yes"}]}'), "buttons"),
        (lambda harness: (harness.create_card(), harness.deliver_card("dtv1.card//ONE_BOX.x")), "ONE_BOX"),
        (lambda harness: harness.send_robot_message(msgKey="sampleFile"), "sampleFile"),
    ],
)
def test_unmodelled_feature_raises_could_not_run_with_its_name(harness, send_request, feature_name):
    with pytest.raises(CouldNotRun, match=feature_name):
        send_request(harness)


def test_card_api_returns_403_when_rate_limit_is_exceeded(harness):
    harness.create_card()
    assert all(harness.update_card({}).is_success for _ in range(199))
    assert get_status_and_code(harness.update_card({})) == (403, "Forbidden.AccessDenied.QpsLimitForAppkeyAndApi")
    harness.kernel.advance_time(1)
    assert [harness.update_card({}).status_code for _ in range(41)] == [200] * 40 + [403]


def test_missing_scopes_reject_only_card_calls(harness):
    harness.channel.apply_variant("cards-refused")
    for response, required_scope in (
        (harness.create_card(), "Card.Instance.Write"),
        (harness.stream_card_content("1", "a"), "Card.Streaming.Write"),
    ):
        assert get_status_and_code(response) == (403, "Forbidden.AccessDenied.AccessTokenPermissionDenied")
        assert response.json()["accessdenieddetail"] == {"requiredScopes": [required_scope]}
    assert harness.send_robot_message().is_success


def test_reference_bot_sends_without_cards_webhook_or_valid_token():
    with contextlib.closing(ReferenceBotHarness("dingtalk")) as harness:
        harness.channel.apply_variant("cards-refused")
        group = harness.channel.open_chat(ANN, BO, is_group=True)
        harness.send_user_text("hi", group, mentions_bot=True)
        [incoming_message] = harness.collect_incoming_messages()
        for _ in range(3):
            with pytest.raises(BotApiError):
                harness.kernel.run_until_complete(
                    harness.bot.create_stream(harness.chat_id).update_text("draft", is_final=False)
                )
        assert len(harness.channel.rejection_timestamps) == 1
        harness.kernel.advance_time(7300)
        longest_text = '"' * (harness.bot.max_message_size // 2)
        harness.send_bot_text(longest_text)
        harness.send_bot_text("to the group", chat_id=incoming_message.chat_id)
        assert (harness.get_bot_texts(), harness.get_bot_texts(group)) == ([longest_text], ["to the group"])


FUZZ_VALUES = [
    None,
    True,
    -1,
    1e300,
    "",
    "\0",
    "\ud83d",
    "x" * 30_000,
    [],
    [[None]],
    {},
    {"cardParamMap": {"msgContent": [1]}},
]
MALFORMED_BODIES = [b"", b"\xff\xfe", b"{", b"[]", b"null", b"[" * 5000, b" " * (4 * 2**20 + 1)]


@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_api_returns_no_server_error_for_fuzzed_bodies(harness):
    message, rng = harness.receive_message(), random.Random(1)
    valid_fields = {
        **dict.fromkeys(("appKey", "clientId", "robotCode"), harness.client_id),
        **dict.fromkeys(("appSecret", "clientSecret"), harness.client_secret),
        "subscriptions": [MESSAGE_SUBSCRIPTION],
        "userIds": [harness.ann_id],
        "openConversationId": message["conversationId"],
        "msgKey": "sampleText",
        "msgParam": '{"content": "a"}',
        "msgtype": "text",
        "text": {"content": "a"},
        "at": {},
        "markdown": {},
        "cardTemplateId": AI_CARD_TEMPLATE_ID,
        "cardData": {},
        "cardUpdateOptions": {},
        "openSpaceId": f"dtv1.card//IM_ROBOT.{harness.ann_id}",
        "guid": "g",
        "key": "msgContent",
        "content": "a",
    }
    post_paths = ["oauth2/accessToken", "gateway/connections/open", "robot/oToMessages/batchSend"]
    post_paths += [
        "robot/groupMessages/send",
        "card/instances/createAndDeliver",
        "card/instances",
        "card/instances/deliver",
    ]
    routes = [("POST", f"{API_URL}/{path}") for path in post_paths]
    routes += [
        ("PUT", f"{API_URL}/card/instances"),
        ("PUT", f"{API_URL}/card/streaming"),
        ("POST", message["sessionWebhook"]),
    ]
    routes += [("GET", f"{LEGACY_API_URL}/gettoken"), ("GET", harness.request_socket_url().replace("wss:", "https:"))]
    for method, url in routes:
        field_overrides = [
            {"outTrackId": str(rng.randrange(200)), field_name: rng.choice(FUZZ_VALUES)}
            for field_name in [*valid_fields] * 2
        ]
        for body in MALFORMED_BODIES + [json.dumps(valid_fields | override) for override in field_overrides]:
            try:
                response = harness.send_request(
                    method, url, content=body, headers={"x-acs-dingtalk-access-token": harness.token}
                )
            except CouldNotRun as error:
                assert "card template" in str(error)  # noqa: PT017
                harness.kernel.halt_error = None
            else:
                assert response.status_code < 500
                assert response.json()


def test_gateway_ignores_malformed_frames_and_closes_on_oversized_frame(harness):
    client = harness.connect_websocket(harness.request_socket_url())
    malformed_frames = MALFORMED_BODIES[:-1] + [
        {"code": 200, "headers": {"messageId": invalid_id}} for invalid_id in (None, [], {})
    ]
    for frame in malformed_frames:
        client.send(frame)
    assert (len(harness.channel.rejection_timestamps), harness.channel.is_listening) == (len(malformed_frames), True)
    client.send(MALFORMED_BODIES[-1])
    assert harness.kernel.run_until(lambda: not harness.channel.is_listening, timeout=30)


def test_soft_breaks_become_spaces_only_in_ai_cards(harness):
    markdown_source = "**a**\nb<br>List<String>"
    harness.send_webhook_reply(
        harness.receive_message(), msgtype="markdown", markdown={"title": "Preview", "text": markdown_source}
    )
    harness.create_card(msgContent=markdown_source)
    harness.deliver_card()
    assert harness.get_bot_texts() == ["a\nb\nList<String>", "a b\nList<String>"]
    assert [text for _, text in harness.chat.notices] == ["Preview"]
