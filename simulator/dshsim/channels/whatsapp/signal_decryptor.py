"""Signal decryption on behalf of all simulated phones.

The phones never send encrypted replies, so the sender's session stays unconfirmed and every message is a pre-key
message.
"""

import hmac
from random import Random

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from dshsim.channels.whatsapp.content import Content
from dshsim.channels.whatsapp.keys import DUMMY_SIGNATURE, KEY_TYPE_PREFIX, KeyPair, derive_key
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.protobuf import DeviceEnvelope, PreKeyMessage, RatchetMessage, SenderKeyMessage
from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.channels.wire.protobuf import parse_protobuf

_MAC_BYTES = 8
_MAX_SKIPPED_MESSAGES = 2000


class UnknownSenderKeyError(Exception):
    """The group message that distributed the sender key was never received."""


class KeyChain:
    def __init__(self, chain_key: bytes, message_index: int = 0) -> None:
        self._chain_key = chain_key
        self._message_index = message_index

    def derive_seed(self, message_index: int) -> bytes:
        """Advance the chain to `message_index` and return the seed of that message's keys."""
        if not 0 <= message_index - self._message_index <= _MAX_SKIPPED_MESSAGES:
            raise MalformedInputError("the message's counter is out of reach")
        for _ in range(message_index - self._message_index):
            self._chain_key = hmac.digest(self._chain_key, b"\2", "sha256")
        self._message_index = message_index
        return hmac.digest(self._chain_key, b"\1", "sha256")


class SignalDecryptor:
    def __init__(self, rng: Random) -> None:
        self._identity_key, self._pre_key = KeyPair(rng), KeyPair(rng)
        self._chains_by_ratchet_key: dict[bytes, KeyChain] = {}
        self._sender_keys: dict[int, KeyChain] = {}

    @property
    def key_bundle(self) -> list[Node]:
        signed_pre_key = {"id": (1).to_bytes(3), "value": self._pre_key.public_bytes, "signature": DUMMY_SIGNATURE}
        return [
            Node("registration", content=(1).to_bytes(4)),
            Node("type", content=KEY_TYPE_PREFIX),
            Node("identity", content=self._identity_key.public_bytes),
            Node("skey", content=[Node(tag, content=data) for tag, data in signed_pre_key.items()]),
        ]

    def decrypt_message(self, message: Node) -> Content:
        """Decrypt every `enc` node of `message` and return the content of the last one.

        A direct message has one node per device. A group message has one, after any that distribute its sender key.
        """
        plaintexts = [
            self._decrypt_node(enc_node)
            for enc_node in message.find_all("participants", "to", "enc") + message.find_all("enc")
        ]
        if not plaintexts:
            raise MalformedInputError("the message holds no ciphertext")
        return parse_protobuf(Content, plaintexts[-1])

    def _decrypt_node(self, enc_node: Node) -> bytes:
        # Both ciphertext formats start with a version byte.
        if enc_node.attrs.get("type") == "skmsg":
            return self._decrypt_group_message(
                parse_protobuf(SenderKeyMessage, enc_node.data[1 : -len(DUMMY_SIGNATURE)])
            )
        plaintext = self._decrypt_device_message(parse_protobuf(PreKeyMessage, enc_node.data[1:]))
        envelope = parse_protobuf(DeviceEnvelope, plaintext)
        if envelope.sender_key:
            sender_key_message = parse_protobuf(SenderKeyMessage, envelope.sender_key.key[1:])
            self._sender_keys[sender_key_message.key_id] = KeyChain(
                sender_key_message.data, sender_key_message.iteration
            )
        return envelope.device_sent.message if envelope.device_sent else plaintext

    def _decrypt_device_message(self, pre_key_message: PreKeyMessage) -> bytes:
        message_bytes, mac = pre_key_message.message[:-_MAC_BYTES], pre_key_message.message[-_MAC_BYTES:]
        ratchet_message = parse_protobuf(RatchetMessage, message_bytes[1:])
        if ratchet_message.ratchet_key not in self._chains_by_ratchet_key:
            self._chains_by_ratchet_key[ratchet_message.ratchet_key] = self._open_session(
                pre_key_message, ratchet_message.ratchet_key[1:]
            )
        key_material = derive_key(
            self._chains_by_ratchet_key[ratchet_message.ratchet_key].derive_seed(ratchet_message.counter),
            80,
            info=b"WhisperMessageKeys",
        )
        authenticated_data = (
            pre_key_message.identity_key + KEY_TYPE_PREFIX + self._identity_key.public_bytes + message_bytes
        )
        if hmac.digest(key_material[32:64], authenticated_data, "sha256")[:_MAC_BYTES] != mac:
            raise MalformedInputError("the message's MAC is wrong")
        return _decrypt_aes_cbc(ratchet_message.ciphertext, key=key_material[:32], iv=key_material[64:])

    def _open_session(self, pre_key_message: PreKeyMessage, ratchet_key: bytes) -> KeyChain:
        identity_key, base_key = pre_key_message.identity_key[1:], pre_key_message.base_key[1:]
        master_secret = (
            b"\xff" * 32
            + self._pre_key.compute_shared_secret(identity_key)
            + self._identity_key.compute_shared_secret(base_key)
            + self._pre_key.compute_shared_secret(base_key)
        )
        root_key = derive_key(master_secret, 32, info=b"WhisperText")
        return KeyChain(
            derive_key(self._pre_key.compute_shared_secret(ratchet_key), 64, salt=root_key, info=b"WhisperRatchet")[32:]
        )

    def _decrypt_group_message(self, message: SenderKeyMessage) -> bytes:
        if message.key_id not in self._sender_keys:
            raise UnknownSenderKeyError
        key_material = derive_key(
            self._sender_keys[message.key_id].derive_seed(message.iteration), 48, info=b"WhisperGroup"
        )
        return _decrypt_aes_cbc(message.data, key=key_material[16:], iv=key_material[:16])


def _decrypt_aes_cbc(ciphertext: bytes, *, key: bytes, iv: bytes) -> bytes:
    """Decrypt `ciphertext` with `key` and `iv`, then remove the PKCS#7 padding and WhatsApp's random padding."""
    return _remove_padding(_remove_padding(Cipher(algorithms.AES(key), modes.CBC(iv)).decryptor().update(ciphertext)))


def _remove_padding(padded_bytes: bytes) -> bytes:
    if not padded_bytes or not padded_bytes[-1] or not padded_bytes.endswith(padded_bytes[-1:] * padded_bytes[-1]):
        raise MalformedInputError("the message's padding is wrong")
    return padded_bytes[: -padded_bytes[-1]]
