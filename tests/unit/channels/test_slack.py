"""Tests of the Slack fake with raw HTTP and WebSocket clients."""

import contextlib
import json
import random

import pytest
from websockets.exceptions import InvalidStatus

from dshsim import CouldNotRun
from dshsim.channels.wire.http import MAX_BODY_BYTES
from tests.support.channel_client import ANN, BO, ChannelHarness

API_URL = "https://slack.com/api/"


class SlackHarness(ChannelHarness):
    def __init__(self):
        super().__init__("slack")
        self.auth_headers = {"Authorization": f"Bearer {self.channel.bot_identity['token']}"}
        self.direct_chat_id = self.call_method("conversations.open", users=self.channel.get_user_id(ANN))["channel"][
            "id"
        ]

    def call_method(self, method, **arguments):
        return self.send_request("POST", API_URL + method, json=arguments, headers=self.auth_headers).json()

    def call_chat_method(self, method, **arguments):
        return self.call_method(f"chat.{method}", **{"channel": self.direct_chat_id} | arguments)

    def request_socket_url(self):
        form_fields = {"token": self.channel.bot_identity["app_token"]}
        return self.send_request("POST", API_URL + "apps.connections.open", data=form_fields).json()["url"]

    def open_socket(self):
        client = self.connect_websocket(self.request_socket_url())
        assert client.receive_frames()[0]["connection_info"] == {"app_id": self.channel.bot_identity["app_id"]}
        return client

    def start_stream(self, **arguments):
        root_ts = self.call_chat_method("postMessage", text="root")["ts"]
        return self.call_chat_method("startStream", thread_ts=root_ts, **arguments)["ts"]


@pytest.fixture
def slack():
    with contextlib.closing(SlackHarness()) as slack:
        yield slack


def acknowledge_events(client):
    envelopes = client.receive_frames()
    for envelope in envelopes:
        client.send({"envelope_id": envelope["envelope_id"]})
    return [envelope["payload"]["event"] for envelope in envelopes]


def build_plain_text(text):
    return {"type": "plain_text", "text": text}


def build_section(text):
    return {"type": "section", "text": build_plain_text(text)}


def build_button(label="Yes", **fields):
    return {"type": "button", "text": build_plain_text(label), **fields}


def build_actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def test_authentication_requires_matching_token_type(slack):
    def get_error(method, **options):
        return slack.send_request("POST", API_URL + method, **options).json().get("error")

    assert (
        get_error("auth.test")
        == get_error("auth.test", json={"token": slack.channel.bot_identity["token"]})
        == "not_authed"
    )
    assert get_error("auth.test", params={"token": "xoxb-wrong"}) == "invalid_auth"
    assert get_error("auth.test", data={"token": slack.channel.bot_identity["app_token"]}) == "not_allowed_token_type"
    assert get_error("apps.connections.open", headers=slack.auth_headers) == "not_allowed_token_type"
    assert slack.call_method("auth.test")["user_id"] == slack.channel.bot_identity["id"]


@pytest.mark.parametrize(
    ("content_type", "body", "error"),
    [
        ("application/json", "{", "invalid_json"),
        ("application/json", "[]", "json_not_object"),
        ("application/json", '{"channel": []}', "invalid_arguments"),
        ("application/xml", "<a/>", "invalid_post_type"),
        (None, "a=b", "missing_post_type"),
    ],
)
def test_malformed_body_returns_error_with_status_200(slack, content_type, body, error):
    headers = slack.auth_headers | ({"Content-Type": content_type} if content_type else {})
    response = slack.send_request("POST", API_URL + "chat.postMessage", content=body, headers=headers)
    assert (response.status_code, response.json()["error"]) == (200, error)


def test_ticket_is_single_use_and_expires(slack):
    used_url, expired_url = slack.request_socket_url(), slack.request_socket_url()
    slack.connect_websocket(used_url)
    for url, delay_seconds in (used_url, 0), (expired_url, 301):
        slack.kernel.advance_time(delay_seconds)
        with pytest.raises(InvalidStatus, match="401"):
            slack.connect_websocket(url)


def test_unacknowledged_event_is_sent_four_times(slack):
    client, started_at, timed_envelopes = slack.open_socket(), slack.kernel.now, []
    slack.send_user_text("hello")
    for elapsed_seconds in range(0, 900, 3):
        slack.kernel.advance_time(started_at + elapsed_seconds + 0.5 - slack.kernel.now)
        timed_envelopes += [(elapsed_seconds, envelope) for envelope in client.receive_frames()]
    assert [(elapsed_seconds, envelope["retry_attempt"]) for elapsed_seconds, envelope in timed_envelopes] == [
        (0, 0),
        (3, 1),
        (66, 2),
        (369, 3),
    ]
    assert len({envelope["payload"]["event_id"] for _, envelope in timed_envelopes}) == 1
    assert len({envelope["envelope_id"] for _, envelope in timed_envelopes}) == 4


@pytest.mark.parametrize(("delay_seconds", "retry_count"), [(2.9, 0), (3.1, 1)])
def test_acknowledgement_prevents_retry_only_before_deadline(slack, delay_seconds, retry_count):
    client = slack.open_socket()
    slack.send_user_text("hello")
    [envelope] = client.receive_frames()
    slack.kernel.advance_time(delay_seconds)
    client.send({"envelope_id": envelope["envelope_id"]})
    slack.kernel.advance_time(10)
    assert len(client.receive_frames()) == retry_count


def test_event_without_open_socket_is_delivered_on_retry(slack):
    slack.send_user_text("early")
    slack.kernel.advance_time(10)
    client = slack.open_socket()
    slack.kernel.advance_time(57)
    assert [event["text"] for event in acknowledge_events(client)] == ["early"]


def test_socket_mode_round_robins_ten_sockets_and_rejects_eleventh(slack):
    clients = [slack.open_socket() for _ in range(10)]
    assert [frame["reason"] for frame in slack.connect_websocket(slack.request_socket_url()).receive_frames()] == [
        "too_many_websockets"
    ]
    for _ in clients:
        slack.send_user_text("hello")
    assert [len(acknowledge_events(client)) for client in clients] == [1] * 10


def test_socket_stays_open_with_pongs_and_closes_when_idle(slack):
    slack.open_socket()
    slack.kernel.advance_time(120)
    assert slack.channel.is_listening
    slack.kernel.network.blackhole_connections("wss-primary.slack.com")
    slack.kernel.advance_time(36)
    assert not slack.channel.is_listening


def test_socket_refresh_follows_warning(slack):
    slack.channel.apply_variant("frequent-refresh")
    client = slack.open_socket()
    for delay_seconds, reason, is_open in (351, "warning", True), (10, "refresh_requested", False):
        slack.kernel.advance_time(delay_seconds)
        assert ([frame["reason"] for frame in client.receive_frames()], slack.channel.is_listening) == (
            [reason],
            is_open,
        )


def test_slash_command_is_not_delivered_without_leading_space(slack):
    client = slack.open_socket()
    slack.send_user_text("/stop")
    slack.send_user_text(" /stop")
    assert [event["text"] for event in acknowledge_events(client)] == [" /stop"]


def test_markup_is_encoded_for_bot_and_rendered_for_users(slack):
    client = slack.open_socket()
    assert (
        slack.send_user_text("<b> https://a.example/?x&y.", mentions_bot=True).text
        == "@dshsim <b> https://a.example/?x&y."
    )
    assert (
        acknowledge_events(client)[0]["text"]
        == f"<@{slack.channel.bot_identity['id']}> &lt;b&gt; <https://a.example/?x&amp;y>."
    )
    slack.call_chat_method(
        "postMessage", text=f"<@{slack.channel.get_user_id(ANN)}> <!here> <https://a.example|*it*> &amp;lt; <b>"
    )
    assert slack.get_bot_texts() == ["@Ann Lee @here *it* (https://a.example) &lt; <b>"]


def test_bot_receives_events_for_own_posts_edits_and_deletions(slack):
    client = slack.open_socket()
    ts = slack.call_chat_method("postMessage", text="one")["ts"]
    slack.call_chat_method("update", ts=ts, text="two")
    slack.call_chat_method("delete", ts=ts)
    post_event, change_event, delete_event = acknowledge_events(client)
    assert (post_event["bot_id"], change_event["message"]["text"], delete_event["deleted_ts"]) == (
        slack.channel.bot_identity["bot_id"],
        "two",
        ts,
    )
    assert slack.get_bot_texts() == []
    assert slack.call_chat_method("update", ts=ts, text="three")["error"] == "message_not_found"


@pytest.mark.parametrize(
    ("has_subscription", "expected_event_types"),
    [(False, ["app_mention"]), (True, ["message", "app_mention", "message"])],
)
def test_group_event_types_depend_on_subscription(slack, has_subscription, expected_event_types):
    if has_subscription:
        slack.channel.apply_variant("channel-messages")
    client, group = slack.open_socket(), slack.channel.open_chat(ANN, BO, is_group=True)
    slack.send_user_text("between us", group)
    slack.send_user_text("to the bot", group, mentions_bot=True)
    assert [event["type"] for event in acknowledge_events(client)] == expected_event_types


def test_user_message_joins_quoted_or_active_thread(slack):
    client, group = slack.open_socket(), slack.channel.open_chat(ANN, BO, is_group=True)
    first_message = slack.send_user_text("first", group, mentions_bot=True)
    slack.send_user_text("apart", group, mentions_bot=True)
    slack.send_user_text("about the first", group, mentions_bot=True, quoted_message=first_message)
    root_event, unthreaded_event, reply_event = acknowledge_events(client)
    assert (unthreaded_event.get("thread_ts"), reply_event["thread_ts"]) == (None, root_event["ts"])
    slack.call_chat_method(
        "postMessage", channel=root_event["channel"], thread_ts=unthreaded_event["ts"], text="Which?"
    )
    slack.send_user_text("this", group, mentions_bot=True)
    assert acknowledge_events(client)[0]["thread_ts"] == unthreaded_event["ts"]


@pytest.mark.parametrize(
    ("variant", "text", "lengths"),
    [
        (None, "😀" * 4000, [4000]),
        (None, "a" * 3000 + "\n" + "b" * 3000, [3001, 3000]),
        (None, "a" * 3998 + "&amp;", [3998, 1]),
        (None, "a" * 40001, [4000] * 10),
        ("whole-long-posts", "a" * 40001, [40000]),
    ],
    ids=["within limit", "split at newline", "split before entity", "truncated", "not split"],
)
def test_post_message_splits_and_truncates_long_text(slack, variant, text, lengths):
    if variant:
        slack.channel.apply_variant(variant)
    assert ("warning" in slack.call_chat_method("postMessage", text=text)) == (len(text) > 40000)
    assert list(map(len, slack.get_bot_texts())) == lengths


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("postMessage", {}, "no_text"),
        ("postMessage", {"text": "a", "channel": "D404"}, "channel_not_found"),
        ("postMessage", {"text": "a", "markdown_text": "a"}, "markdown_text_conflict"),
        ("postMessage", {"markdown_text": "a" * 12000}, None),
        ("postMessage", {"markdown_text": "a" * 12001}, "msg_too_long"),
        ("postMessage", {"blocks": "{"}, "invalid_blocks_format"),
        ("postMessage", {"blocks": [{"type": "poem"}]}, "invalid_blocks"),
        ("postMessage", {"blocks": [build_section("")]}, "invalid_blocks"),
        (
            "postMessage",
            {"blocks": [build_actions(build_button(action_id="a"), build_button(action_id="a"))]},
            "invalid_blocks",
        ),
        ("update", {"text": "a" * 4000}, None),
        ("update", {"text": "a" * 4001}, "msg_too_long"),
        ("appendStream", {"markdown_text": "a"}, "message_not_in_streaming_state"),
        ("startStream", {}, "invalid_arguments"),
        ("startStream", {"thread_ts": "1.0"}, "invalid_thread_ts"),
    ],
)
def test_chat_methods_validate_arguments(slack, method, arguments, error):
    ts = slack.call_chat_method("postMessage", text="first")["ts"]
    assert slack.call_chat_method(method, ts=ts, **arguments).get("error") == error


def test_bot_cannot_modify_user_message(slack):
    client = slack.open_socket()
    slack.send_user_text("mine")
    ts = acknowledge_events(client)[0]["ts"]
    errors = [slack.call_chat_method(method, ts=ts, text="a")["error"] for method in ("update", "delete", "stopStream")]
    assert errors == ["cant_update_message", "cant_delete_message", "message_not_owned_by_app"]


BLOCK_BUILDERS_BY_LIMIT = {
    "blocks": lambda size: [build_section("a")] * size,
    "section_length": lambda size: [build_section("a" * size)],
    "section_fields": lambda size: [{"type": "section", "fields": [build_plain_text("a")] * size}],
    "header_length": lambda size: [{"type": "header", "text": build_plain_text("a" * size)}],
    "markdown_length": lambda size: [{"type": "markdown", "text": "a" * size}],
    "context_elements": lambda size: [{"type": "context", "elements": [build_plain_text("a")] * size}],
    "action_elements": lambda size: [build_actions(*[build_button()] * size)],
    "button_label_length": lambda size: [build_actions(build_button("a" * size))],
    "button_value_length": lambda size: [build_actions(build_button(value="a" * size))],
    "id_length": lambda size: [build_actions(build_button(action_id="a" * size))],
}


@pytest.mark.parametrize("limit_name", BLOCK_BUILDERS_BY_LIMIT)
def test_blocks_are_accepted_up_to_each_limit(slack, limit_name):
    build_blocks, max_size = BLOCK_BUILDERS_BY_LIMIT[limit_name], slack.channel.get_limit(limit_name)
    assert slack.call_chat_method("postMessage", blocks=build_blocks(max_size))["ok"]
    assert slack.call_chat_method("postMessage", blocks=build_blocks(max_size + 1))["error"] == "invalid_blocks"


def test_blocks_replace_text_and_click_is_delivered_once(slack):
    rich_text_block = {
        "type": "rich_text",
        "elements": [{"type": "rich_text_section", "elements": [{"text": "<!here>"}]}],
    }
    blocks = [build_section("Go on?"), rich_text_block, build_actions(build_button(action_id="go", value="1"))]
    form_fields = {"channel": slack.direct_chat_id, "text": "notice", "blocks": json.dumps(blocks)}
    ts = slack.send_request("POST", API_URL + "chat.postMessage", data=form_fields, headers=slack.auth_headers).json()[
        "ts"
    ]
    assert slack.get_bot_texts() == ["Go on?\n<!here>"]
    slack.kernel.advance_time(400)
    client = slack.open_socket()
    slack.click_button()
    slack.kernel.advance_time(400)
    [click_payload] = [envelope["payload"] for envelope in client.receive_frames()]
    assert (click_payload["container"]["message_ts"], click_payload["actions"][0]["action_id"]) == (ts, "go")
    with pytest.raises(CouldNotRun, match="response_url"):
        slack.send_request("POST", click_payload["response_url"], json={})


def test_stream_appends_chunks_and_rejects_update_until_stopped(slack):
    ts = slack.start_stream(markdown_text="one")
    slack.call_chat_method("appendStream", ts=ts, chunks=[{"type": "markdown_text", "text": " two"}])
    assert slack.call_chat_method("appendStream", ts=ts, markdown_text="a" * 12001)["error"] == "msg_too_long"
    assert slack.call_chat_method("update", ts=ts, text="a")["error"] == "streaming_state_conflict"
    slack.call_chat_method("stopStream", ts=ts, markdown_text=" three", blocks=[build_section("below")])
    assert slack.get_bot_texts()[-1] == "one two three\nbelow"
    assert slack.call_chat_method("update", ts=ts, text="a")["ok"]


def test_stream_expires_after_five_minutes_despite_activity(slack):
    ts = slack.start_stream()
    slack.kernel.advance_time(299)
    assert slack.call_chat_method("appendStream", ts=ts, markdown_text="a")["ok"]
    slack.kernel.advance_time(1)
    assert slack.call_chat_method("stopStream", ts=ts)["error"] == "message_not_in_streaming_state"
    assert slack.call_chat_method("update", ts=ts, text="b")["ok"]


def test_group_stream_requires_recipient_ids(slack):
    client = slack.open_socket()
    slack.send_user_text("hello", slack.channel.open_chat(ANN, BO, is_group=True), mentions_bot=True)
    [event] = acknowledge_events(client)
    arguments = {"channel": event["channel"], "thread_ts": event["ts"]}
    for argument_name, argument_value in ("recipient_team_id", event["team"]), ("recipient_user_id", event["user"]):
        assert slack.call_chat_method("startStream", **arguments)["error"] == f"missing_{argument_name}"
        arguments[argument_name] = argument_value
    assert slack.call_chat_method("startStream", **arguments)["ok"]


@pytest.mark.parametrize(
    ("variant", "method", "burst_size"),
    [
        (None, "postMessage", 60),
        (None, "startStream", 60),
        ("small-bursts", "postMessage", 5),
        ("small-bursts", "update", 50),
        ("small-bursts", "appendStream", 100),
    ],
)
def test_rate_limit_returns_429_until_retry_after(slack, variant, method, burst_size):
    if variant:
        slack.channel.apply_variant(variant)
    ts = slack.start_stream() if method == "appendStream" else slack.call_chat_method("postMessage", text="a")["ts"]
    slack.kernel.advance_time(1)
    arguments = {"channel": slack.direct_chat_id, "ts": ts, "thread_ts": ts, "markdown_text": "a"}
    assert all(slack.call_chat_method(method, **arguments)["ok"] for _ in range(burst_size))
    response = slack.send_request("POST", f"{API_URL}chat.{method}", json=arguments, headers=slack.auth_headers)
    assert (response.status_code, response.json()["error"]) == (429, "ratelimited")
    slack.kernel.advance_time(int(response.headers["Retry-After"]))
    assert slack.call_chat_method(method, **arguments)["ok"]


def test_reaction_status_and_lookup_methods_return_expected_results(slack):
    ts = slack.call_chat_method("postMessage", text="a")["ts"]
    reaction_arguments = {"channel": slack.direct_chat_id, "timestamp": ts, "name": "eyes"}
    errors = [
        slack.call_method(f"reactions.{operation}", **reaction_arguments).get("error")
        for operation in ("add", "add", "remove", "remove")
    ]
    assert errors == [None, "already_reacted", None, "no_reaction"]
    assert slack.call_method(
        "assistant.threads.setStatus", channel_id=slack.direct_chat_id, thread_ts=ts, status="thinking"
    )["ok"]
    user_id = slack.call_method("conversations.info", channel=slack.direct_chat_id)["channel"]["user"]
    assert slack.call_method("users.info", user=user_id)["user"]["real_name"] == "Ann Lee"
    assert slack.call_method("users.info", user="U404")["error"] == "user_not_found"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"blocks": [{"type": "table"}]}, "table block"),
        ({"blocks": [build_actions({"type": "static_select"})]}, "static_select element"),
        ({"attachments": [{"text": "a"}]}, "attachments"),
    ],
)
def test_unmodelled_content_raises_could_not_run(slack, arguments, name):
    with pytest.raises(CouldNotRun, match=name):
        slack.call_chat_method("postMessage", **arguments)


@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_fuzzed_input_does_not_crash_fake(slack):
    rng, client, ts = random.Random(1), slack.open_socket(), slack.start_stream()
    leaf_values = [
        None,
        True,
        -1,
        1e300,
        "",
        "\ud83d",
        "<@",
        "[",
        ts,
        slack.direct_chat_id,
        build_plain_text("a"),
        build_button(),
        build_section("a"),
    ]
    type_names = ["section", "actions", "context", "header", "rich_text", "markdown", "markdown_text", "button", [], {}]
    block_keys = ["text", "elements", "fields", "accessory", "block_id", "action_id", "value", "envelope_id"]
    argument_names = [
        "text",
        "markdown_text",
        "blocks",
        "chunks",
        "ts",
        "thread_ts",
        "user",
        "users",
        "name",
        "channel_id",
    ]
    methods = [f"chat.{name}" for name in ("postMessage", "update", "startStream", "appendStream", "stopStream")]
    methods += ["auth.test", "apps.connections.open", "users.info", "conversations.info", "conversations.open"]
    methods += ["reactions.add", "reactions.remove", "assistant.threads.setStatus", "chat.delete"]

    def generate_value(depth=3):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaf_values)
        node = {"type": rng.choice(type_names)} | {key: generate_value(depth - 1) for key in rng.sample(block_keys, 3)}
        return rng.choice([node, [node]])

    for method in methods:
        field_overrides = [{rng.choice(argument_names): generate_value()} for _ in range(15)]
        field_overrides += [{"blocks": [generate_value()]} for _ in range(100 if method == "chat.postMessage" else 0)]
        bodies = [json.dumps({"channel": slack.direct_chat_id, "ts": ts} | overrides) for overrides in field_overrides]
        for body in *bodies, rng.randbytes(50), "[" * 5000, b"a" * (MAX_BODY_BYTES + 1):
            headers = slack.auth_headers | {"Content-Type": "application/json"}
            assert "ok" in slack.send_request("POST", API_URL + method, content=body, headers=headers).json()
    for frame in *(json.dumps(generate_value()) for _ in range(30)), rng.randbytes(50), "[" * 5000:
        client.send(frame)
    assert slack.channel.is_listening
    assert slack.send_request("GET", slack.request_socket_url().replace("wss:", "https:")).status_code == 400
    client.send("a" * (MAX_BODY_BYTES + 1))
    slack.kernel.advance_time(20)
    assert not slack.channel.is_listening


def test_text_fields_render_with_their_own_syntax(slack):
    markup_source = "*a* **b** &lt;"
    slack.call_chat_method("postMessage", text=markup_source)
    slack.call_chat_method("postMessage", text=markup_source, mrkdwn=False)
    slack.call_chat_method("postMessage", markdown_text=markup_source)
    blocks = [
        {"type": "section", "text": {"type": text_type, "text": markup_source}}
        for text_type in ("mrkdwn", "plain_text")
    ]
    slack.call_chat_method(
        "postMessage", text="fallback", blocks=[*blocks, {"type": "markdown", "text": markup_source}]
    )
    slack.call_chat_method("appendStream", ts=slack.start_stream(markdown_text="**c"), markdown_text="d**")
    assert slack.get_bot_texts() == ["a **b** <", "*a* **b** <", "a b <", "a **b** <\n*a* **b** <\na b <", "root", "cd"]
    assert slack.chat.notices == [(0, "fallback")]
