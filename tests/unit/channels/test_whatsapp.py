"""Tests of the WhatsApp fake.

whatsapp_stanzas.json contains frames that Baileys 7.0.0-rc14 encrypted for `SignalDecryptor(Random(0))`.
"""

import base64
import contextlib
import itertools
import json
import zlib
from pathlib import Path
from random import Random

import pytest
from websockets.exceptions import ConnectionClosed

from dshsim import CouldNotRun
from dshsim.channels.whatsapp import nodes
from dshsim.channels.whatsapp.content import Content, get_extended_text
from dshsim.channels.whatsapp.keys import KeyPair
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.noise import PROLOGUE, SymmetricState
from dshsim.channels.whatsapp.protobuf import ClientFinish, ClientPayload, Handshake, HandshakeHello
from dshsim.channels.whatsapp.signal_decryptor import SignalDecryptor, UnknownSenderKeyError
from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.channels.wire.protobuf import parse_protobuf
from dshsim.roles.chat.reference.bots.whatsapp import WhatsAppBot
from dshsim.roles.chat.reference.defects import DEFECTS
from tests.support.channel_client import ANN, BO, ChannelHarness

NOISE_URL, JSON_URL = "wss://web.whatsapp.com/ws/chat", "wss://web.whatsapp.com/dshsim-only/json"
RECORDED_FRAMES = {
    frame_name: base64.b64decode(base64_frame)
    for frame_name, base64_frame in json.loads(Path(__file__).with_name("whatsapp_stanzas.json").read_bytes()).items()
}
MESSAGE_IDS = map(str, itertools.count())


@pytest.fixture
def harness():
    with contextlib.closing(ChannelHarness("whatsapp")) as harness:
        yield harness


def get_noise_key(harness, key_type):
    return json.loads(harness.channel.bot_identity["creds"])["noiseKey"][key_type]["data"]


def build_stanza(tag, *children, **attrs):
    return {"tag": tag, "attrs": attrs, "content": list(children)}


class JsonDevice:
    """A linked device that logs in over the JSON transport."""

    def __init__(self, harness):
        self.harness = harness
        self.client = harness.connect_websocket(JSON_URL)
        self.client.send(
            {"username": harness.channel.bot_identity["phone"], "static_key": get_noise_key(harness, "public")}
        )
        self.login_response = self.client.receive_frames()

    def send_stanza(self, frame):
        self.client.send(frame)
        return self.client.receive_frames()[-1]

    def send(self, content, recipient_jid=None, message_id=None):
        """Send the message `content` to `recipient_jid` (default: Ann) and return the attributes of the ack."""
        content = {"conversation": content} if isinstance(content, str) else content
        recipient_jid = recipient_jid or self.harness.channel.get_user_id(ANN)
        return self.send_stanza(
            build_stanza(
                "message",
                {"tag": "plaintext", "content": content},
                id=message_id or next(MESSAGE_IDS),
                to=recipient_jid,
            )
        )["attrs"]

    def send_query(self, xmlns, child, **attrs):
        return self.send_stanza(build_stanza("iq", child, type="get", xmlns=xmlns, id="q", **attrs))

    def receive_user_message(self, text, *args, **options):
        self.harness.send_user_text(text, *args, **options)
        [message] = self.client.receive_frames()
        return message["attrs"], message["content"][0]["content"]


class NoiseDevice:
    """A device that performs the Noise handshake and logs in as passive."""

    def __init__(self, harness, *, has_key=True, is_paired=True):
        self.client, ephemeral_key, static_key = (
            harness.connect_websocket(NOISE_URL),
            KeyPair(Random(1)),
            KeyPair(Random(2)),
        )
        if has_key:
            key_rng = Random()
            key_rng.randbytes = lambda _: base64.b64decode(get_noise_key(harness, "private"))
            static_key = KeyPair(key_rng)
        for byte in PROLOGUE + add_length_prefix(
            bytes(Handshake(client_hello=HandshakeHello(ephemeral_key.public_bytes)))
        ):
            self.client.send(bytes([byte]))
        server_hello, handshake_state = (
            parse_protobuf(Handshake, self.client.receive_frames()[0][3:]).server_hello,
            SymmetricState(),
        )
        handshake_state.mix_hash(ephemeral_key.public_bytes)
        handshake_state.mix_hash(server_hello.ephemeral)
        handshake_state.mix_key(ephemeral_key.compute_shared_secret(server_hello.ephemeral))
        handshake_state.mix_key(ephemeral_key.compute_shared_secret(handshake_state.decrypt(server_hello.static)))
        handshake_state.decrypt(server_hello.payload)
        encrypted_static_key = handshake_state.encrypt(static_key.public_bytes)
        handshake_state.mix_key(static_key.compute_shared_secret(server_hello.ephemeral))
        payload = ClientPayload(int(harness.channel.bot_identity["phone"]) if is_paired else None, passive=True)
        client_finish = ClientFinish(encrypted_static_key, handshake_state.encrypt(bytes(payload)))
        self._send_cipher, self._receive_cipher = handshake_state.derive_transport_ciphers()
        self.client.send(add_length_prefix(bytes(Handshake(client_finish=client_finish))))

    def send(self, plaintext):
        self.client.send(add_length_prefix(self._send_cipher.encrypt(plaintext)))

    def receive_stanzas(self):
        return [nodes.decode_frame(self._receive_cipher.decrypt(frame[3:])) for frame in self.client.receive_frames()]


def add_length_prefix(payload):
    return len(payload).to_bytes(3) + payload


def build_edit(message_id, text):
    return {"protocol_message": {"key": {"id": message_id}, "type": 14, "edited_message": {"conversation": text}}}


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
    return bytes(data)


def test_recorded_baileys_frames_decode_and_decrypt():
    decryptor, messages = SignalDecryptor(Random(0)), [nodes.decode_frame(frame) for frame in RECORDED_FRAMES.values()]
    assert messages[0].attrs == {"id": "3EB0A1F", "to": "15550000002:3@s.whatsapp.net", "type": "text"}
    assert [node.attrs["to"] for node in messages[1:3]] == ["800001@lid", "120363000000000001@g.us"]
    assert [get_extended_text(decryptor.decrypt_message(node)).text for node in messages] == [
        "你好",
        "copy",
        "first",
        "second",
    ]
    assert nodes.decode_frame(b"\2" + zlib.compress(RECORDED_FRAMES["direct"][1:])) == messages[0]


def test_decryption_fails_with_wrong_keys_or_missing_sender_key():
    with pytest.raises(MalformedInputError, match="MAC"):
        SignalDecryptor(Random(1)).decrypt_message(nodes.decode_frame(RECORDED_FRAMES["direct"]))
    with pytest.raises(UnknownSenderKeyError):
        SignalDecryptor(Random(0)).decrypt_message(nodes.decode_frame(RECORDED_FRAMES["second in group"]))


def test_passive_device_receives_messages_after_activation(harness):
    device = NoiseDevice(harness)
    assert [node.tag for node in device.receive_stanzas()] == ["success"]
    assert not harness.channel.is_listening
    device.send(nodes.encode_frame(Node("iq", {"type": "set", "xmlns": "passive", "id": "1"}, [Node("active")])))
    assert [node.tag for node in device.receive_stanzas()] == ["iq", "ib"]
    harness.send_user_text("长" * 300)
    assert parse_protobuf(Content, device.receive_stanzas()[0].find_all("plaintext")[0].data).conversation == "长" * 300


def test_login_rejects_unknown_key_and_pairing_raises_could_not_run(harness):
    assert NoiseDevice(harness, has_key=False).receive_stanzas() == [Node("failure", {"reason": "401"})]
    with pytest.raises(CouldNotRun, match="QR code"):
        NoiseDevice(harness, is_paired=False).receive_stanzas()


def test_noise_transport_rejects_plaintext_message(harness):
    device = NoiseDevice(harness)
    attrs = {"id": "1", "to": harness.channel.get_user_id(ANN)}
    device.send(nodes.encode_frame(Node("message", attrs, [Node("plaintext", content=Content("hi"))])))
    assert (device.receive_stanzas()[-1].attrs["error"], harness.get_bot_texts()) == ("479", [])


def test_second_login_replaces_first_connection(harness):
    first_device, second_device = JsonDevice(harness), JsonDevice(harness)
    assert first_device.client.receive_frames() == [
        build_stanza("stream:error", build_stanza("conflict", type="replaced"))
    ]
    assert second_device.receive_user_message("hi")[1]["conversation"] == "hi"


@pytest.mark.parametrize("is_device_initiated", [False, True])
def test_unlinked_device_cannot_log_in(harness, is_device_initiated):
    device = JsonDevice(harness)
    if is_device_initiated:
        device.client.send(build_stanza("iq", build_stanza("remove-companion-device"), type="set", xmlns="md"))
    else:
        harness.kernel.call_on_loop(harness.channel.unlink)
    assert device.client.receive_frames()[-1]["attrs"] == {"code": "401"}
    assert JsonDevice(harness).login_response == [build_stanza("failure", reason="401")]


def test_idle_device_is_disconnected(harness):
    device = JsonDevice(harness)
    harness.kernel.advance_time(100)
    assert device.send_query("w:p", build_stanza("ping"))["attrs"]["type"] == "result"
    harness.kernel.advance_time(119)
    assert harness.channel.is_listening
    harness.kernel.advance_time(2)
    assert not harness.channel.is_listening


def test_unacknowledged_message_is_redelivered_after_login(harness):
    device = JsonDevice(harness)
    acknowledged_attrs, pending_attrs = device.receive_user_message("one")[0], device.receive_user_message("two")[0]
    device.send_stanza(build_stanza("receipt", id=acknowledged_attrs["id"]))
    device = JsonDevice(harness)
    harness.kernel.advance_time(1)
    assert [node["attrs"] for node in device.client.receive_frames()] == [pending_attrs | {"offline": "1"}, {}]


def test_text_limit_counts_utf16_units(harness):
    device = JsonDevice(harness)
    assert "error" not in device.send("😀" * 32768)
    assert device.send("😀" * 32768 + "!")["error"] == "479"
    assert len(harness.get_bot_texts()) == 1


def test_duplicate_id_is_displayed_once_and_unknown_recipient_is_rejected(harness):
    device = JsonDevice(harness)
    acks = [
        device.send("once", message_id="A"),
        device.send("once", message_id="A"),
        device.send("note", harness.channel.bot_identity["jid"]),
    ]
    assert not any("error" in ack for ack in acks)
    assert device.send("hello?", "123@s.whatsapp.net")["error"] == "479"
    assert harness.get_bot_texts() == ["once"]


def test_late_edit_is_acknowledged_and_ignored(harness):
    device = JsonDevice(harness)
    device.send("one", message_id="A")
    for delay_seconds, text in (900, "two"), (1, "three"):
        harness.kernel.advance_time(delay_seconds)
        assert "error" not in JsonDevice(harness).send(build_edit("A", text))
        assert harness.get_bot_texts() == ["two"]


def test_bot_can_modify_only_own_messages(harness):
    device = JsonDevice(harness)
    user_message_id = device.receive_user_message("mine")[0]["id"]
    device.send("oops", message_id="A")
    device.send(build_edit(user_message_id, "changed"))
    for message_id in user_message_id, "A":
        device.send({"protocol_message": {"key": {"id": message_id}, "type": 0}})
    assert [message.text for message in harness.chat.visible_messages] == ["mine"]


def test_mention_renders_as_name_and_quote_is_preserved(harness):
    device, jid = JsonDevice(harness), harness.channel.get_user_id(ANN)
    context_info = {"stanza_id": device.receive_user_message("question")[0]["id"], "mentioned_jid": [jid]}
    device.send({"extended_text_message": {"text": f"@{jid.partition('@')[0]} *yes*", "context_info": context_info}})
    assert harness.get_bot_texts() == ["@Ann Lee yes"]
    assert harness.chat.messages[1].quoted_message is harness.chat.messages[0]


def test_rate_limit_rejects_excess_messages(harness):
    device = JsonDevice(harness)
    message = build_stanza("message", {"tag": "plaintext", "content": {"conversation": "x"}}, id="A")
    message["attrs"]["to"] = harness.channel.get_user_id(ANN)
    for _ in range(1200):
        device.client.send(message)
    assert device.send("more")["error"] == "429"
    harness.kernel.advance_time(60)
    assert (len(harness.channel.rejection_timestamps), device.send("later").get("error")) == (1, None)


def test_rejected_send_is_reported_in_ack(harness):
    harness.channel.faults.schedule_send_fault("refused", "the next call", lambda: True)
    assert (JsonDevice(harness).send("lost")["error"], harness.get_bot_texts()) == ("479", [])


def test_delayed_send_preserves_message_order(harness):
    device = JsonDevice(harness)
    harness.channel.faults.schedule_send_fault("delayed", "the next call", lambda: True)
    for text in "one", "two":
        content = {"tag": "plaintext", "content": {"conversation": text}}
        device.client.send(build_stanza("message", content, id=text, to=harness.channel.get_user_id(ANN)))
    harness.kernel.advance_time(5)
    assert harness.get_bot_texts() == ["one", "two"]


@pytest.mark.parametrize(("variant", "key", "mode"), [(None, "lid", "lid"), ("phone-groups", "jid", "pn")])
def test_group_uses_consistent_addressing_mode(harness, variant, key, mode):
    if variant:
        harness.channel.apply_variant(variant)
    device, bot_jid, group = (
        JsonDevice(harness),
        harness.channel.bot_identity[key],
        harness.channel.open_chat(ANN, BO, is_group=True),
    )
    attrs, content = device.receive_user_message("hi", group, mentions_bot=True)
    assert content["extended_text_message"]["text"] == f"@{bot_jid.partition('@')[0]} hi"
    assert content["extended_text_message"]["context_info"]["mentioned_jid"] == [bot_jid]
    [group_node] = device.send_query("w:g2", build_stanza("query"), to=attrs["from"])["content"]
    assert group_node["attrs"]["addressing_mode"] == attrs["addressing_mode"] == mode
    assert [node["attrs"]["jid"] for node in group_node["content"][:2]] == [bot_jid, attrs["participant"]]
    assert device.send_query("w:g2", build_stanza("query"), to="1@g.us")["attrs"]["type"] == "error"


def test_lid_chats_variant_addresses_direct_chat_by_lid(harness):
    harness.channel.apply_variant("lid-chats")
    device = JsonDevice(harness)
    attrs, _ = device.receive_user_message("hi")
    assert (attrs["from"].endswith("@lid"), attrs["sender_pn"]) == (True, harness.channel.get_user_id(ANN))
    device.send("hello", attrs["from"])
    assert harness.get_bot_texts() == ["hello"]


def test_self_chat_variant_echoes_bot_message_with_owner_address(harness):
    harness.channel.apply_variant("self-chat")
    device, bot_jid = JsonDevice(harness), harness.channel.bot_identity["jid"]
    user_attrs, _ = device.receive_user_message("hi")
    device.send("hello", bot_jid, message_id="A")
    harness.kernel.advance_time(0.099)
    assert device.client.receive_frames() == []
    harness.kernel.advance_time(0.001)
    [echo_attrs] = [node["attrs"] for node in device.client.receive_frames()]
    assert (echo_attrs["id"], harness.get_bot_texts()) == ("A", ["hello"])
    assert {user_attrs["from"], user_attrs["recipient"], echo_attrs["from"], echo_attrs["recipient"]} == {bot_jid}


@pytest.mark.parametrize(
    ("bot_class", "expected_echoes"), [(WhatsAppBot, []), (DEFECTS["hears-itself"], ["from the bot"])]
)
def test_reference_bot_yields_own_echo_only_with_defect(harness, bot_class, expected_echoes):
    harness.channel.apply_variant("self-chat")
    bot = bot_class(harness.http_client, harness.channel.bot_identity)
    received_texts = []

    async def receive_messages():
        async for message in bot.listen():
            received_texts.append(message.text)  # noqa: PERF401

    harness.kernel.spawn_task(receive_messages())
    harness.kernel.advance_time(1)
    harness.kernel.run_until_complete(bot.send(harness.channel.bot_identity["jid"], "from the bot"))
    harness.send_user_text("from the owner")
    harness.kernel.advance_time(1)
    assert received_texts == ["from the owner", *expected_echoes]


def test_usync_query_resolves_phone_numbers(harness):
    phone_numbers = [f"+{harness.channel.get_user_id(ANN).partition('@')[0]}", "+123"]
    user_nodes = [
        build_stanza("user", {"tag": "contact", "content": base64.b64encode(phone_number.encode()).decode()})
        for phone_number in phone_numbers
    ]
    result_nodes = JsonDevice(harness).send_query("usync", build_stanza("usync", build_stanza("list", *user_nodes)))[
        "content"
    ][0]["content"][0]["content"]
    assert [result_node["content"][0]["attrs"]["type"] for result_node in result_nodes] == ["in", "out"]


@pytest.mark.parametrize(
    ("send_request", "name"),
    [
        (lambda device: device.send_query("w:m", build_stanza("media_conn")), "w:m media_conn"),
        (lambda device: device.send_stanza(build_stanza("call")), "<call>"),
        (lambda device: device.send({"poll_creation_message": {}}), "other than plain text"),
        (lambda device: device.send("news", "status@broadcast"), "@broadcast"),
    ],
)
def test_unmodelled_feature_raises_could_not_run(harness, send_request, name):
    with pytest.raises(CouldNotRun, match=name):
        send_request(JsonDevice(harness))


def test_mutated_frames_raise_only_expected_errors():
    rng, decryptor, rejection_count = Random(0), SignalDecryptor(Random(0)), 0
    for frame in list(RECORDED_FRAMES.values()) * 500:
        try:
            decryptor.decrypt_message(nodes.decode_frame(mutate_bytes(rng, frame)))
        except MalformedInputError, UnknownSenderKeyError:
            rejection_count += 1
    assert rejection_count > 1500


def test_invalid_frames_close_connection_without_crashing_fake(harness):
    rng = Random(0)
    handshakes = [add_length_prefix(rng.randbytes(rng.randrange(40))) for _ in range(20)]
    handshakes += [b"\xff\xff\xff", add_length_prefix(bytes(Handshake(client_hello=HandshakeHello(bytes(32)))))]
    handshakes += [add_length_prefix(bytes(Handshake(client_finish=ClientFinish())))]
    invalid_frames = ["text", "[" * 5000, b"\xff" * 9, {"username": []}, b"x" * (4 * 2**20 + 1)]
    for url, frame in [
        *itertools.product((NOISE_URL, JSON_URL), invalid_frames),
        *((NOISE_URL, PROLOGUE + handshake) for handshake in handshakes),
    ]:
        client = harness.connect_websocket(url)
        with contextlib.suppress(ConnectionClosed):
            client.send(frame)
        harness.kernel.advance_time(15)
        assert client.close_code is not None
    nested_frame, zip_bomb = (
        b"\0" + b"\xf8\2\x13\xf8\1" * 5000,
        b"\2" + zlib.compress(b"\xf8\2\x13\xfe\1\0\0\0" + bytes(2**24)),
    )
    for malformed_frame in b"", b"\2junk", nested_frame, zip_bomb, *(rng.randbytes(30) for _ in range(10)):
        device = NoiseDevice(harness)
        device.send(malformed_frame)
        assert device.receive_stanzas()[-1] == Node("stream:error", {}, [Node("xml-not-well-formed")])
    for frame in {"tag": 1}, {"tag": "iq", "attrs": {"id": []}}, {"tag": "message", "content": "not base64"}:
        assert JsonDevice(harness).send_stanza(frame)["tag"] == "stream:error"
    assert JsonDevice(harness).send_stanza(build_stanza("message"))["attrs"]["error"] == "479"
    assert harness.send_request("GET", NOISE_URL.replace("wss", "https")).status_code == 400
