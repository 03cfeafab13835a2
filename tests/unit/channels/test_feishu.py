"""Wire-level tests of the Feishu fake."""

import base64
import contextlib
import json
import random

import pytest
from websockets.exceptions import InvalidStatus

from dshsim import CouldNotRun
from dshsim.channels.feishu.frames import CONTROL_METHOD, DATA_METHOD, decode_frame, encode_frame
from dshsim.roles.chat.reference.bots.feishu import FeishuBot
from tests.support.channel_client import ANN, BO, ChannelHarness

API_URL = "https://open.feishu.cn"
SEND_PATH = "im/v1/messages?receive_id_type=open_id"
BUTTON_ELEMENT = {"tag": "button", "text": {"tag": "plain_text", "content": "Go"}, "value": {"n": 1}}


def build_card(text, *extra_elements, **fields):
    elements = [{"tag": "markdown", "element_id": "md", "content": text}, *extra_elements]
    return {"schema": "2.0", "body": {"elements": elements}, **fields}


def dump_json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class FeishuAppHarness(ChannelHarness):
    def __init__(self):
        super().__init__("feishu")
        self.sequence = 0
        self.request_token()

    def request_token(self, **overrides):
        response_body = self.send_request(
            "POST",
            f"{API_URL}/open-apis/auth/v3/tenant_access_token/internal",
            json=self.channel.bot_identity | overrides,
        ).json()
        self.token = response_body.get("tenant_access_token")
        return response_body

    def request_endpoint(self, **overrides):
        body = {
            "AppID": self.channel.bot_identity["app_id"],
            "AppSecret": self.channel.bot_identity["app_secret"],
            **overrides,
        }
        return self.send_request("POST", f"{API_URL}/callback/ws/endpoint", json=body).json()

    def open_socket(self):
        return self.connect_websocket(self.request_endpoint()["data"]["URL"])

    def call_api(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        self.response = self.send_request(method, f"{API_URL}/open-apis/{path}", json=body, headers=headers)
        self.data = self.response.json().get("data")
        return self.response.json()["code"]

    def send_message(self, content, message_type="text", **fields):
        content = dump_json({"text": content} if isinstance(content, str) else content)
        fields = {"receive_id": self.channel.get_user_id(ANN), **fields}
        return self.call_api("POST", SEND_PATH, msg_type=message_type, content=content, **fields)

    def create_message(self, content, message_type="text"):
        assert self.send_message(content, message_type) == 0
        return f"im/v1/messages/{self.data['message_id']}"

    def create_streaming_card(self, *extra_elements):
        card_json = dump_json(build_card("…", *extra_elements, config={"streaming_mode": True}))
        assert self.call_api("POST", "cardkit/v1/cards", type="card_json", data=card_json) == 0
        self.card_id = self.data["card_id"]
        return self.create_message({"type": "card", "data": {"card_id": self.card_id}}, "interactive")

    def update_card(self, method, path_suffix, **body):
        self.sequence += 1
        return self.call_api(
            method, f"cardkit/v1/cards/{self.card_id}{path_suffix}", **{"sequence": self.sequence, **body}
        )

    def stream_text(self, text, **fields):
        return self.update_card("PUT", "/elements/md/content", content=text, **fields)

    def set_streaming(self, is_enabled):
        return self.update_card("PATCH", "/settings", settings=dump_json({"config": {"streaming_mode": is_enabled}}))

    def collect_push_times(self, socket, seconds, code=None):
        """Return the arrival times of events over `seconds`, sending pings and acknowledging each with `code`."""
        arrival_times, deadline = [], self.kernel.now + seconds
        while self.kernel.now < deadline:
            socket.send(encode_frame(CONTROL_METHOD, {}, type="ping"))
            for frame in take_event_frames(socket):
                arrival_times.append((self.kernel.now, json.loads(frame.payload)))
                if code:
                    send_ack(socket, frame, code)
            self.kernel.run_until(lambda: socket._frames, timeout=200)
        assert all(event == arrival_times[0][1] for _, event in arrival_times)
        return [timestamp for timestamp, _ in arrival_times]


def take_event_frames(socket):
    return [frame for frame in map(decode_frame, socket.receive_frames()) if frame.method == DATA_METHOD]


def take_events(socket):
    return [json.loads(frame.payload)["event"] for frame in take_event_frames(socket)]


def send_ack(socket, frame, code=200, response=None):
    encoded_response = response and base64.b64encode(json.dumps(response).encode()).decode()
    socket.send(
        encode_frame(DATA_METHOD, {"code": code, "data": encoded_response}, message_id=frame.get_header("message_id"))
    )


@pytest.fixture
def app():
    with contextlib.closing(FeishuAppHarness()) as app:
        yield app


def test_invalid_credentials_are_rejected(app):
    assert app.request_endpoint(AppSecret="no")["code"] == 1000040345
    assert [app.request_token(app_id="no")["code"], app.request_token(app_secret="no")["code"]] == [10003, 10014]
    assert app.send_request("GET", f"{API_URL}/open-apis/bot/v3/info/").json()["code"] == 99991661
    with pytest.raises(InvalidStatus):
        app.connect_websocket("wss://msg-frontier.feishu.cn/ws/v2?ticket=no")


def test_token_is_reused_then_overlaps_with_successor_and_expires(app):
    first_token = app.token
    app.kernel.advance_time(5400)
    assert (app.request_token()["expire"], app.token) == (1800, first_token)
    app.kernel.advance_time(1)
    assert app.request_token()["expire"] == 7200
    assert {first_token, app.token} < app.channel.secrets
    app.token = first_token
    assert app.call_api("GET", "bot/v3/info") == 0
    app.kernel.advance_time(1799)
    assert app.send_message("late") == 99991663


def test_events_are_distributed_over_at_most_50_connections(app):
    sockets = [app.open_socket() for _ in range(50)]
    with pytest.raises(InvalidStatus) as exc_info:
        app.open_socket()
    assert exc_info.value.response.headers["handshake-autherrcode"] == "1000040350"
    for _ in range(5):
        app.send_user_text("hi")
    event_counts = [len(take_event_frames(socket)) for socket in sockets]
    assert max(event_counts) < sum(event_counts) == 5


def test_connection_replies_to_ping_and_closes_after_idle_timeout(app):
    socket = app.open_socket()
    app.kernel.advance_time(200)
    socket.send(encode_frame(CONTROL_METHOD, {}, type="ping"))
    [pong_frame] = map(decode_frame, socket.receive_frames())
    assert (pong_frame.get_header("type"), json.loads(pong_frame.payload)["PingInterval"]) == ("pong", 120)
    app.kernel.advance_time(299)
    assert app.channel.is_listening
    app.kernel.advance_time(2)
    assert not app.channel.is_listening


@pytest.mark.parametrize(
    ("variant", "code", "expected_times"),
    [
        (None, 200, [0]),
        (None, None, [0, 18, 321, 3924, 25527]),
        (None, 500, [0, 15, 315, 3915, 25515]),
        ("acks-lost", 200, [0, 18]),
        ("acks-lost-for-hours", 200, [0, 18, 321, 3924, 25527]),
    ],
)
def test_event_is_redelivered_until_acknowledged(app, variant, code, expected_times):
    if variant:
        app.channel.apply_variant(variant)
    socket = app.open_socket()
    app.send_user_text("hi")
    assert app.collect_push_times(socket, 27000, code) == expected_times


def test_ack_after_timeout_is_ignored(app):
    socket = app.open_socket()
    app.send_user_text("hi")
    app.kernel.advance_time(4)
    send_ack(socket, *take_event_frames(socket))
    assert app.collect_push_times(socket, 400, 200) == [18]


def test_message_sent_while_disconnected_is_delivered_on_retry(app):
    app.send_user_text("hi")
    app.kernel.advance_time(20)
    assert app.collect_push_times(app.open_socket(), 400, 200) == [315]


def test_group_message_requires_mention_or_variant(app):
    socket, group = app.open_socket(), app.channel.open_chat(ANN, BO, is_group=True)
    app.send_user_text("not delivered", group)
    app.channel.apply_variant("all-group-messages")
    app.send_user_text("again", group, quoted_message=app.send_user_text("hi", group, mentions_bot=True))
    first_message, second_message = (event["message"] for event in take_events(socket))
    assert (json.loads(first_message["content"]), first_message["mentions"][0]["key"]) == (
        {"text": "@_user_1 hi"},
        "@_user_1",
    )
    assert first_message["mentions"][0]["mentioned_type"] == "bot"
    assert second_message["parent_id"] == second_message["root_id"] == first_message["message_id"]
    assert app.call_api("GET", f"im/v1/messages/{second_message['parent_id']}") == 0
    assert app.data["items"][0]["body"]["content"] == first_message["content"]


def test_click_locks_card_until_ack_which_can_replace_it(app):
    socket = app.open_socket()
    app.create_streaming_card(BUTTON_ELEMENT)
    app.click_button()
    [frame] = take_event_frames(socket)
    assert json.loads(frame.payload)["event"]["action"]["value"] == {"n": 1}
    assert app.stream_text("too soon") == 200810
    send_ack(socket, frame, response={"card": {"type": "raw", "data": build_card("done")}})
    app.kernel.run_until_idle()
    assert (app.get_bot_texts(), app.chat.messages[-1].buttons) == (["done"], ())


def test_unacknowledged_click_is_not_redelivered(app):
    socket = app.open_socket()
    app.create_streaming_card(BUTTON_ELEMENT)
    app.click_button()
    assert app.collect_push_times(socket, 100) == [0]
    assert app.stream_text("free again") == 0


@pytest.mark.parametrize(
    ("message_type", "content", "text"),
    [
        ("text", {"text": '<at user_id="all"></at> <b><i>x</i></b> **y** &lt;'}, "@all x **y** &lt;"),
        (
            "post",
            {"zh_cn": {"title": "T", "content": [[{"tag": "a", "text": "a"}, {"tag": "md", "text": "*b*"}]]}},
            "T\nab",
        ),
        ("interactive", build_card("<at id=all></at> <font color='red'>&#60;</font> `&lt;`"), "@all < &lt;"),
        ("interactive", {"elements": [{"tag": "div", "text": {"tag": "lark_md", "content": "old"}}]}, "old"),
        ("interactive", build_card("x", {"tag": "column_set", "columns": [{"elements": [BUTTON_ELEMENT]}]}), "x [Go]"),
    ],
)
def test_message_content_is_rendered_to_plain_text(app, message_type, content, text):
    app.create_message(content, message_type)
    assert app.chat.bot_text_history == [(0, text)]


def test_invalid_messages_are_rejected(app):
    assert [app.send_message(""), app.send_message({"txt": "x"}), app.send_message("x", "poem")] == [230001] * 3
    assert app.send_message({"schema": "2.0"}, "interactive") == 230099
    assert app.send_message(build_card("x", {"tag": "action", "actions": [BUTTON_ELEMENT]}), "interactive") == 230099
    assert "200861" in app.response.text
    assert app.send_message("x", receive_id="ou_stranger") == 230013
    assert app.call_api("POST", "im/v1/messages?receive_id_type=chat_id", msg_type="text", content="{}") == 230002
    assert app.call_api("POST", "im/v1/messages/om_no/reply", msg_type="text", content="{}") == 99992354
    assert (app.call_api("POST", SEND_PATH), app.response.status_code, app.get_bot_texts()) == (99992402, 400, [])


@pytest.mark.parametrize(
    ("message_type", "content"), [("image", {"image_key": "k"}), ("interactive", {"type": "template"})]
)
def test_media_and_templates_raise_could_not_run(app, message_type, content):
    with pytest.raises(CouldNotRun, match=r"image messages|card templates"):
        app.send_message(content, message_type)


@pytest.mark.parametrize(
    ("message_type", "build_content", "max_bytes"),
    [("text", lambda text: {"text": text}, 153600), ("interactive", build_card, 30720)],
)
def test_size_limits_count_utf8_bytes(app, message_type, build_content, max_bytes):
    multibyte_count, ascii_count = divmod(max_bytes - len(dump_json(build_content(""))), 3)
    text = "汉" * multibyte_count + "a" * ascii_count
    assert [
        app.send_message(build_content(text), message_type),
        app.send_message(build_content(text + "a"), message_type),
    ] == [
        0,
        230025,
    ]


def test_uuid_deduplicates_sends_for_one_hour(app):
    for text, delay_seconds in ("one", 3599), ("two", 1), ("three", 0):
        assert app.send_message(text, uuid="u") == 0
        app.kernel.advance_time(delay_seconds)
    assert app.get_bot_texts() == ["one", "three"]


def test_text_message_allows_20_edits_and_one_recall(app):
    message_path = app.create_message("first")
    result_codes = [
        app.call_api("PUT", message_path, msg_type="text", content=dump_json({"text": str(index)}))
        for index in range(21)
    ]
    assert (result_codes, app.get_bot_texts()) == ([0] * 20 + [230072], ["19"])
    assert app.call_api("PATCH", message_path, content=dump_json(build_card("x"))) == 230001
    assert [app.call_api("DELETE", message_path), app.call_api("DELETE", message_path), app.get_bot_texts()] == [
        0,
        230011,
        [],
    ]


def test_user_message_allows_replies_and_reactions_but_not_edit_or_recall(app):
    socket = app.open_socket()
    message = app.send_user_text("hi")
    message_path, content_json = (
        f"im/v1/messages/{take_events(socket)[0]['message']['message_id']}",
        dump_json({"text": "x"}),
    )
    assert [
        app.call_api("PUT", message_path, msg_type="text", content=content_json),
        app.call_api("DELETE", message_path),
    ] == [230071, 230026]
    assert app.call_api("POST", f"{message_path}/reply", msg_type="text", content=content_json) == 0
    assert app.chat.messages[-1].quoted_message is message
    assert app.call_api("POST", f"{message_path}/reactions", reaction_type={"emoji_type": "OnIt"}) == 0
    reaction_path = f"{message_path}/reactions/{app.data['reaction_id']}"
    assert [app.call_api("DELETE", reaction_path), app.call_api("DELETE", reaction_path)] == [0, 231011]


def test_card_is_replaceable_through_card_api_and_message_api(app):
    message_path = app.create_streaming_card()
    assert app.call_api("PUT", message_path, msg_type="text", content=dump_json({"text": "x"})) == 230054
    assert app.update_card("PUT", "", card={"type": "card_json", "data": dump_json(build_card("replaced"))}) == 0
    assert app.call_api("PATCH", message_path, content=dump_json(build_card("patched"))) == 0
    assert [text for _, text in app.chat.bot_text_history] == ["…", "replaced", "patched"]


def test_invalid_card_updates_are_rejected(app):
    app.create_streaming_card()
    assert app.send_message({"type": "card", "data": {"card_id": app.card_id}}, "interactive") == 230099
    assert [app.stream_text("x", sequence=0), app.stream_text("kept", uuid="u"), app.stream_text("x", uuid="u")] == [
        300317,
        0,
        200770,
    ]
    assert [app.stream_text(""), app.stream_text("a" * 100_001), app.stream_text("汉" * 10_240)] == [
        10002,
        10002,
        200860,
    ]
    assert app.update_card("PUT", "/elements/no/content", content="x") == 300313
    assert [app.set_streaming(False), app.stream_text("x")] == [0, 300309]
    app.card_id = "1"
    assert (app.stream_text("x"), app.get_bot_texts()) == (200740, ["kept"])


@pytest.mark.parametrize(
    ("variant", "codes", "status"),
    [
        (None, [200850, 300309], 400),
        ("card-errors-with-200", [200850, 300309], 200),
        ("card-edits-dropped", [0, 0], 200),
    ],
)
def test_stream_times_out_after_ten_minutes_until_reenabled(app, variant, codes, status):
    if variant:
        app.channel.apply_variant(variant)
    app.create_streaming_card()
    app.kernel.advance_time(599)
    app.stream_text("in time")
    app.kernel.advance_time(1)
    assert ([app.stream_text("late"), app.stream_text("later")], app.response.status_code) == (codes, status)
    assert (app.set_streaming(True), app.get_bot_texts()) == (0, ["in time"])
    assert (app.stream_text("again"), app.get_bot_texts()) == (0, ["again"])


@pytest.mark.parametrize(("variant", "burst_size"), [(None, 50), ("no-bursts", 5)])
def test_send_is_rate_limited_per_chat(app, variant, burst_size):
    if variant:
        app.channel.apply_variant(variant)
    assert [app.send_message("x") for _ in range(burst_size + 1)] == [0] * burst_size + [230020]
    app.kernel.advance_time(0.2)
    assert [app.send_message("x"), app.send_message("x")] == [0, 230020]


def test_calls_are_rate_limited_per_card_and_per_api(app):
    app.channel.apply_variant("no-bursts")
    message_path = app.create_streaming_card()
    assert [app.stream_text("x") for _ in range(11)] == [0] * 10 + [99991400]
    assert [app.call_api("GET", message_path) for _ in range(51)] == [0] * 50 + [99991400]
    for _ in range(950):
        app.kernel.advance_time(0.02)
        assert app.call_api("GET", message_path) == 0
    app.kernel.advance_time(1)
    assert app.call_api("GET", message_path) == 99991400
    assert (app.response.status_code, app.response.headers["x-ogw-ratelimit-reset"]) == (429, "40")


def test_reference_bot_replaces_timed_out_card_and_expired_token(app):
    app.channel.apply_variant("card-edits-dropped")
    socket = app.open_socket()
    app.send_user_text("hi")
    stream = FeishuBot(app.http_client, app.channel.bot_identity).create_stream(
        take_events(socket)[0]["message"]["chat_id"]
    )
    app.kernel.run_until_complete(stream.update_text("so far", is_final=False))
    app.kernel.advance_time(601)
    app.channel.expire_token()
    app.kernel.run_until_complete(stream.update_text("the answer", is_final=True))
    assert (app.get_bot_texts(), len(app.channel.rejection_timestamps)) == (["the answer"], 1)


FUZZ_KEYS = [
    "tag",
    "text",
    "content",
    "elements",
    "body",
    "value",
    "behaviors",
    "i18n_elements",
    "config",
    "data",
    "type",
]
FUZZ_SCALARS = [None, True, -1, 1e300, "", "x", "\ud83d", "2.0", "button", "markdown", "card", "raw", "callback", "at"]


def generate_fuzz_value(rng, depth=4):
    node_type = rng.randrange(4) if depth else 0
    if node_type == 0:
        return rng.choice(FUZZ_SCALARS)
    if node_type == 1:
        return [generate_fuzz_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {key: generate_fuzz_value(rng, depth - 1) for key in rng.sample(FUZZ_KEYS, 4)}


@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_api_returns_result_code_for_fuzzed_bodies(app):
    rng, card_message_path, text_message_path = random.Random(1), app.create_streaming_card(), app.create_message("x")
    card_path = f"cardkit/v1/cards/{app.card_id}"
    routes = [("PUT", path) for path in (text_message_path, card_path, f"{card_path}/elements/md/content")]
    routes += [
        ("PATCH", card_message_path),
        ("PATCH", f"{card_path}/settings"),
        ("GET", text_message_path),
        ("GET", "bot/v3/info"),
    ]
    routes += [
        ("POST", path)
        for path in (SEND_PATH, f"{text_message_path}/reply", f"{text_message_path}/reactions", "cardkit/v1/cards")
    ]
    routes += [("POST", f"auth/v3/{token_type}_access_token/internal") for token_type in ("app", "tenant")]
    routes += [
        ("POST", "../callback/ws/endpoint"),
        ("DELETE", f"{text_message_path}/reactions/%ff"),
        ("DELETE", text_message_path),
    ]
    for method, path in routes:
        bodies = [
            rng.randbytes(40),
            b"app_id=\xff",
            b"[" * 5000,
            b"x" * (4 * 2**20 + 1),
            json.dumps(generate_fuzz_value(rng)),
        ]
        for _ in range(15):
            app.sequence += 1
            content_json = json.dumps(
                rng.choice(
                    [
                        generate_fuzz_value(rng),
                        build_card("x", generate_fuzz_value(rng)),
                        build_card("x", BUTTON_ELEMENT | {"text": generate_fuzz_value(rng)}),
                    ]
                )
            )
            card_source = {"type": "card_json", "data": content_json}
            fields = {
                "content": content_json,
                "settings": content_json,
                "card": card_source,
                "sequence": app.sequence,
                **card_source,
            }
            message_type = rng.choice(["text", "post", "interactive"])
            bodies.append(json.dumps(fields | {"msg_type": message_type, "receive_id": app.channel.get_user_id(ANN)}))
        for body in bodies:
            headers = {"Authorization": f"Bearer {app.token}"}
            assert (
                "code" in app.send_request(method, f"{API_URL}/open-apis/{path}", content=body, headers=headers).json()
            )


def test_connection_ignores_malformed_frames_and_closes_on_oversized_frame(app):
    rng, socket = random.Random(1), app.open_socket()
    app.create_streaming_card(BUTTON_ELEMENT)
    message = app.chat.messages[-1]
    for _ in range(40):
        app.kernel.call_on_loop(lambda: app.channel.click_button(app.chat, ANN, message, message.buttons[0]))
        [frame] = take_event_frames(socket)
        socket.send(encode_frame(DATA_METHOD, generate_fuzz_value(rng), message_id=frame.get_header("message_id")))
        send_ack(
            socket,
            frame,
            response={"card": {"type": "raw", "data": build_card("x", BUTTON_ELEMENT, generate_fuzz_value(rng))}},
        )
    huge_length = b"\xff" * 9 + b"\x01"
    for frame in [
        "text",
        b"\x42" + huge_length,
        b"\x7a" + huge_length,
        *(rng.randbytes(index % 30) for index in range(300)),
    ]:
        socket.send(frame)
    app.kernel.run_until_idle()
    assert app.channel.is_listening
    assert len(app.channel.rejection_timestamps) > 300
    socket.send(b"x" * (4 * 2**20 + 1))
    app.kernel.advance_time(20)
    assert not app.channel.is_listening


def test_slash_commands_are_created_listed_and_deleted(app):
    commands_path = "application/v7/app_slash_commands"
    assert [app.call_api("POST", commands_path, command=command_name) for command_name in ("new", "stop", "new")] == [
        0,
        0,
        40000000,
    ]
    app.call_api("GET", commands_path)
    deletion_path = f"{commands_path}/{app.data['items'][0]['command_id']}"
    assert [app.call_api("DELETE", deletion_path) for _ in range(2)] == [0, 99992402]
    app.call_api("GET", commands_path)
    assert [item["command"] for item in app.data["items"]] == ["stop"]


def test_thread_supports_replies_and_clicks_but_not_user_messages(app):
    socket, root_path = app.open_socket(), app.create_message("root")
    app.call_api("POST", f"{root_path}/reply", msg_type="text", content=dump_json({"text": "quote"}))
    assert "thread_id" not in app.data
    app.call_api(
        "POST",
        f"{root_path}/reply",
        msg_type="interactive",
        content=dump_json(build_card("Go?", BUTTON_ELEMENT)),
        reply_in_thread=True,
    )
    assert app.data["thread_id"].startswith("omt_")
    app.click_button()
    assert [event["action"]["value"] for event in take_events(socket)] == [{"n": 1}]
    with pytest.raises(CouldNotRun, match=r"threads \(reply_in_thread\)"):
        app.send_user_text("yes")


def test_unknown_tags_are_hidden_only_in_card_markdown(app):
    markdown_source = "# List<String> &#60;a> `<b>` [c](https://d.example)"
    app.create_message(build_card(markdown_source) | {"config": {"summary": {"content": "preview"}}}, "interactive")
    app.create_message(
        {"elements": [{"tag": "div", "text": {"tag": "lark_md", "content": markdown_source}}]}, "interactive"
    )
    app.create_message({"zh_cn": {"content": [[{"tag": "md", "text": markdown_source}]]}}, "post")
    app.create_message(markdown_source)
    expected_suffix = "<a> <b> c (https://d.example)"
    assert app.get_bot_texts() == [
        f"List {expected_suffix}",
        f"# List {expected_suffix}",
        f"List<String> {expected_suffix}",
        markdown_source,
    ]
    assert app.chat.notices == [(0, "preview")]


def test_card_with_local_image_or_six_tables_is_rejected(app):
    markdown_table = "| a |\n|---|\n| b |\n\n"
    markdown_sources = ["![a](out/a.png)", markdown_table * 6, "![a](img_v3_1) `![b](c.png)`", markdown_table * 5]
    assert [app.send_message(build_card(markdown_source), "interactive") for markdown_source in markdown_sources] == [
        230099,
        230099,
        0,
        0,
    ]


def test_table_element_is_rendered_and_toast_is_recorded(app):
    socket = app.open_socket()
    table_element = {"tag": "table", "columns": [{"name": "n", "display_name": "Name"}], "rows": [{"n": "Ann"}]}
    app.create_message(build_card("x", table_element, BUTTON_ELEMENT), "interactive")
    app.click_button()
    send_ack(socket, take_event_frames(socket)[0], response={"toast": {"type": "info", "content": "Done"}})
    app.kernel.run_until_idle()
    assert (app.get_bot_texts(), [text for _, text in app.chat.notices]) == (["x\nName\nAnn"], ["Done"])


def test_user_code_block_is_delivered_as_post(app):
    socket = app.open_socket()
    app.send_user_text("see\n```go\n  a\n```", mentions_bot=True)
    message = take_events(socket)[0]["message"]
    first_line_elements, code_elements = json.loads(message["content"])["content"]
    assert (message["message_type"], [element["tag"] for element in first_line_elements]) == ("post", ["at", "text"])
    assert code_elements == [{"tag": "code_block", "language": "GO", "text": "  a\n"}]
