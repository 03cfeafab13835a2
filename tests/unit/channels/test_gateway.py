"""Tests of the gateway protocol shared by Discord and QQ, and of the reference bots' gateway client."""

import contextlib

import pytest
from websockets.exceptions import ConnectionClosed

from dshsim.roles.chat.reference.bots import load_bot_class
from dshsim.roles.chat.reference.bots.bot import CONNECTION_ERRORS, BotApiError
from tests.support.gateway_client import MALFORMED_BODIES, DiscordHarness, QQHarness, generate_mutations


@pytest.fixture(params=[DiscordHarness, QQHarness], ids=["discord", "qq"])
def harness(request):
    with contextlib.closing(request.param()) as harness:
        yield harness


def take_events(client):
    return [(frame["s"], frame["d"].get("content", frame["t"])) for frame in client.receive_frames()]


def test_resume_replays_missed_events_but_identify_does_not(harness):
    original_client = harness.start_session()
    harness.send_user_text("seen")
    harness.reset_connections()
    assert not harness.channel.is_listening
    harness.send_user_text("missed")
    harness.kernel.advance_time(5)
    new_client, resumed_client = harness.start_session(), harness.resume_session(original_client, 2)
    assert (take_events(resumed_client), take_events(new_client)) == ([(3, "missed"), (4, "RESUMED")], [])
    harness.send_user_text("for both")
    assert (take_events(resumed_client), take_events(new_client)) == ([(5, "for both")], [(2, "for both")])


def test_resume_moves_session_to_new_socket(harness):
    old_client = harness.start_session()
    new_client = harness.resume_session(old_client, 1)
    harness.send_user_text("hi")
    assert (old_client.receive_frames(), old_client.close_code, take_events(new_client)) == (
        [],
        4000,
        [(2, "RESUMED"), (3, "hi")],
    )


def test_resume_after_timeout_is_rejected_and_allows_identify(harness):
    original_client = harness.start_session()
    harness.reset_connections()
    harness.kernel.advance_time(301)
    client = harness.resume_session(original_client, 1)
    assert [(frame["op"], frame["d"]) for frame in client.receive_frames()] == [(9, False)]
    client.send({"op": 2, "d": {"token": harness.get_token(), "intents": 0}})
    assert take_events(client) == [(1, "READY")]


def test_resume_with_invalid_sequence_number_ends_session(harness):
    original_client = harness.start_session()
    client = harness.resume_session(original_client, 2)
    assert (client.receive_frames(), client.close_code, harness.channel.is_listening) == ([], 4007, False)


def test_gateway_closes_socket_after_heartbeat_timeout(harness):
    client, timeout_seconds = harness.start_session(), harness.channel.get_limit("heartbeat_timeout")
    harness.kernel.advance_time(40)
    client.send({"op": 1, "d": 1})
    assert [frame["op"] for frame in client.receive_frames()] == [11]
    harness.kernel.advance_time(timeout_seconds - 1)
    assert harness.channel.is_listening
    harness.kernel.advance_time(2)
    assert (harness.channel.is_listening, client.close_code) == (False, 4009)


@pytest.mark.parametrize(
    ("is_identified", "opcode", "overrides", "close_code"),
    [
        (True, 99, {}, 4001),
        (False, 2, {"intents": "all"}, 4002),
        (False, 3, {}, 4003),
        (False, 2, {"token": "wrong"}, 4004),
        (True, 2, {}, 4005),
        (False, 2, {"shard": [1, 1]}, 4010),
        (False, 2, {"intents": -1}, 4013),
    ],
)
def test_gateway_closes_socket_with_code_for_protocol_error(harness, is_identified, opcode, overrides, close_code):
    client = harness.start_session() if is_identified else harness.open_socket()
    client.send({"op": opcode, "d": {"token": harness.get_token(), "intents": 0} | overrides})
    assert (client.receive_frames(), client.close_code, len(harness.channel.rejection_timestamps)) == (
        [],
        close_code,
        1,
    )


def test_gateway_closes_socket_when_frame_rate_is_exceeded(harness):
    client = harness.open_socket()
    for _ in range(int(harness.channel.get_limit("frame_rate")) + 1):
        client.send({"op": 1})
    assert (len(client.receive_frames()), client.close_code) == (harness.channel.get_limit("frame_rate"), 4008)


def test_gateway_filters_events_by_intent(harness):
    client = harness.start_session(intents=0)
    harness.send_user_text("not delivered")
    assert client.receive_frames() == []


@pytest.mark.parametrize("disruption", ["reset_connections", "blackhole_connections", "ask_to_reconnect"])
def test_reference_bot_receives_missed_message_after_reconnect(harness, disruption):
    bot, received_texts = load_bot_class(harness.channel.name)(harness.http_client, harness.channel.bot_identity), {}

    async def receive_messages():
        with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
            async for incoming_message in bot.listen():
                received_texts[incoming_message.id] = incoming_message.text

    listener_task = harness.kernel.spawn_task(receive_messages())
    harness.kernel.advance_time(1)
    if disruption == "ask_to_reconnect":
        harness.kernel.call_on_loop(harness.channel.gateway.ask_to_reconnect)
    else:
        harness.kernel.call_on_loop(lambda: [*map(getattr(harness.kernel.network, disruption), harness.channel.hosts)])
    harness.send_user_text("meanwhile")
    assert harness.kernel.run_until(listener_task.done, timeout=120)
    assert not received_texts
    harness.kernel.spawn_task(receive_messages())
    harness.kernel.advance_time(1)
    assert list(received_texts.values()) == ["meanwhile"]


def test_gateway_stays_available_after_fuzzed_frames(harness):
    session_id = harness.start_session().ready_payload["session_id"]
    valid_payload = {"token": harness.get_token(), "intents": 0, "shard": [0, 1], "session_id": session_id, "seq": 1}
    for frame in [
        *MALFORMED_BODIES,
        *(mutation for opcode in (1, 2, 6) for mutation in generate_mutations({"op": opcode, "d": valid_payload}, 30)),
    ]:
        with harness.suppress_unmodelled_errors(), contextlib.suppress(ConnectionClosed):
            client = harness.open_socket()
            client.send(frame)
            client.receive_frames()
    assert harness.send_request("GET", harness.gateway_url.replace("wss", "https")).status_code == 400
    harness.kernel.advance_time(5)
    assert harness.start_session().ready_payload["session_id"]
