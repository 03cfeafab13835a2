"""The Noise and JSON transports that carry stanzas over a WebSocket."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import ClassVar

import msgspec

from dshsim.channels.whatsapp import nodes
from dshsim.channels.whatsapp.content import Content
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.noise import PROLOGUE, CipherState, HandshakeResponder
from dshsim.channels.whatsapp.protobuf import ClientPayload, Handshake
from dshsim.channels.whatsapp.signal_decryptor import SignalDecryptor
from dshsim.channels.wire.decoding import MalformedInputError, decode_json
from dshsim.channels.wire.protobuf import parse_protobuf
from dshsim.channels.wire.socket import ServerSocket

_LENGTH_BYTES = 3
_MAX_HANDSHAKE_BYTES = 65535


@dataclass(frozen=True)
class LoginRequest:
    username: int | None
    """The account's phone number, or None if the device requests pairing."""
    static_key: bytes
    passive: bool = False
    """Whether messages are withheld until the device sends an `active` query."""


class StanzaTransport(ABC):
    """The stanza encoding of one connection.

    `receive` yields one `LoginRequest` and then stanzas. `receive` and `read_content` raise `MalformedInputError` for
    invalid input.
    """

    should_echo_own_messages: ClassVar[bool] = False

    def __init__(self, socket: ServerSocket) -> None:
        self.socket = socket

    @abstractmethod
    def receive(self, data: str | bytes) -> Iterator[LoginRequest | Node]: ...

    @abstractmethod
    def send(self, node: Node) -> None: ...

    @abstractmethod
    def read_content(self, message: Node) -> Content: ...


class NoiseTransport(StanzaTransport):
    """The transport of the real service. Frame boundaries are independent of WebSocket message boundaries."""

    def __init__(self, socket: ServerSocket, decryptor: SignalDecryptor, rng: Random) -> None:
        super().__init__(socket)
        self._decryptor = decryptor
        self._responder = HandshakeResponder(rng)
        self._has_sent_server_hello = False
        self._ciphers: tuple[CipherState, CipherState] | None = None
        self._buffer = b""

    def receive(self, data: str | bytes) -> Iterator[LoginRequest | Node]:
        if isinstance(data, str):
            raise MalformedInputError("a text frame")
        self._buffer += data
        while (frame := self._pop_frame()) is not None:
            if self._ciphers:
                yield nodes.decode_frame(self._ciphers[0].decrypt(frame))
            else:
                yield from self._handle_handshake(parse_protobuf(Handshake, frame))

    def send(self, node: Node) -> None:
        """Encrypt and send `node`. Do nothing if the handshake is incomplete."""
        if self._ciphers:
            self._send_frame(self._ciphers[1].encrypt(nodes.encode_frame(node)))

    def read_content(self, message: Node) -> Content:
        return self._decryptor.decrypt_message(message)

    def _pop_frame(self) -> bytes | None:
        prologue = b"" if self._has_sent_server_hello else PROLOGUE
        if not prologue.startswith(self._buffer[: len(prologue)]):
            raise MalformedInputError("not WhatsApp's prologue")
        payload_offset = len(prologue) + _LENGTH_BYTES
        frame_length = int.from_bytes(self._buffer[len(prologue) : payload_offset])
        if not self._ciphers and frame_length > _MAX_HANDSHAKE_BYTES:
            raise MalformedInputError("the handshake is too large")
        if len(self._buffer) < payload_offset + frame_length:
            return None
        frame, self._buffer = (
            self._buffer[payload_offset : payload_offset + frame_length],
            self._buffer[payload_offset + frame_length :],
        )
        return frame

    def _handle_handshake(self, handshake: Handshake) -> Iterator[LoginRequest]:
        if handshake.client_hello and not self._has_sent_server_hello:
            self._has_sent_server_hello = True
            self._send_frame(bytes(Handshake(server_hello=self._responder.handle_client_hello(handshake.client_hello))))
        elif handshake.client_finish and self._has_sent_server_hello:
            static_key, payload_bytes = self._responder.handle_client_finish(handshake.client_finish)
            client_payload = parse_protobuf(ClientPayload, payload_bytes)
            self._ciphers = self._responder.derive_transport_ciphers()
            yield LoginRequest(client_payload.username, static_key, client_payload.passive)
        else:
            raise MalformedInputError("not the next step of the handshake")

    def _send_frame(self, frame: bytes) -> None:
        self.socket.send(len(frame).to_bytes(_LENGTH_BYTES) + frame)


class JsonTransport(StanzaTransport):
    """A dshsim-only transport that sends the same stanzas as JSON, without Noise or Signal encryption."""

    # This transport replaces Baileys, which emits each sent message as an incoming message event.
    should_echo_own_messages = True
    _has_logged_in = False

    def receive(self, data: str | bytes) -> Iterator[LoginRequest | Node]:
        yield decode_json(data, Node) if self._has_logged_in else decode_json(data, LoginRequest)
        self._has_logged_in = True

    def send(self, node: Node) -> None:
        self.socket.send(msgspec.to_builtins(node))

    def read_content(self, message: Node) -> Content:
        for child in message.find_all("plaintext"):
            if isinstance(child.content, Content):
                return child.content
        raise MalformedInputError("the message holds no plaintext")
