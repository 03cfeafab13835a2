"""The responder's side of WhatsApp's Noise XX handshake."""

import hashlib
from random import Random

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from dshsim.channels.whatsapp.keys import DUMMY_SIGNATURE, KeyPair, derive_key
from dshsim.channels.whatsapp.protobuf import (
    Certificate,
    CertificateChain,
    CertificateDetails,
    ClientFinish,
    HandshakeHello,
)
from dshsim.channels.wire.decoding import MalformedInputError

PROLOGUE = b"WA\x06\x03"
_PROTOCOL_NAME = b"Noise_XX_25519_AESGCM_SHA256".ljust(32, b"\0")


class CipherState:
    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)
        self._nonce_counter = 0

    def encrypt(self, plaintext: bytes, associated_data: bytes = b"") -> bytes:
        return self._aes.encrypt(self._generate_nonce(), plaintext, associated_data)

    def decrypt(self, ciphertext: bytes, associated_data: bytes = b"") -> bytes:
        try:
            return self._aes.decrypt(self._generate_nonce(), ciphertext, associated_data)
        except InvalidTag:
            raise MalformedInputError("the frame does not decrypt") from None

    def _generate_nonce(self) -> bytes:
        self._nonce_counter += 1
        return (self._nonce_counter - 1).to_bytes(12)


class SymmetricState:
    """The Noise handshake state that both peers compute identically."""

    def __init__(self) -> None:
        self._handshake_hash = self._chaining_key = _PROTOCOL_NAME
        self._cipher = CipherState(_PROTOCOL_NAME)
        self.mix_hash(PROLOGUE)

    def mix_hash(self, data: bytes) -> None:
        self._handshake_hash = hashlib.sha256(self._handshake_hash + data).digest()

    def mix_key(self, secret: bytes) -> None:
        key_material = derive_key(secret, 64, salt=self._chaining_key)
        self._chaining_key, self._cipher = key_material[:32], CipherState(key_material[32:])

    def encrypt(self, plaintext: bytes) -> bytes:
        ciphertext = self._cipher.encrypt(plaintext, self._handshake_hash)
        self.mix_hash(ciphertext)
        return ciphertext

    def decrypt(self, ciphertext: bytes) -> bytes:
        plaintext = self._cipher.decrypt(ciphertext, self._handshake_hash)
        self.mix_hash(ciphertext)
        return plaintext

    def derive_transport_ciphers(self) -> tuple[CipherState, CipherState]:
        """Return the client-to-server and server-to-client ciphers."""
        key_material = derive_key(b"", 64, salt=self._chaining_key)
        return CipherState(key_material[:32]), CipherState(key_material[32:])


class HandshakeResponder(SymmetricState):
    def __init__(self, rng: Random) -> None:
        super().__init__()
        self._static_key, self._ephemeral_key = KeyPair(rng), KeyPair(rng)

    def handle_client_hello(self, client_hello: HandshakeHello) -> HandshakeHello:
        self.mix_hash(client_hello.ephemeral)
        self.mix_hash(self._ephemeral_key.public_bytes)
        self.mix_key(self._ephemeral_key.compute_shared_secret(client_hello.ephemeral))
        encrypted_static_key = self.encrypt(self._static_key.public_bytes)
        self.mix_key(self._static_key.compute_shared_secret(client_hello.ephemeral))
        leaf_certificate = Certificate(CertificateDetails(2, 1, self._static_key.public_bytes), DUMMY_SIGNATURE)
        intermediate_certificate = Certificate(CertificateDetails(1, 0, self._static_key.public_bytes), DUMMY_SIGNATURE)
        return HandshakeHello(
            self._ephemeral_key.public_bytes,
            encrypted_static_key,
            self.encrypt(bytes(CertificateChain(leaf_certificate, intermediate_certificate))),
        )

    def handle_client_finish(self, client_finish: ClientFinish) -> tuple[bytes, bytes]:
        """Decrypt `client_finish` and return the client's static key and payload."""
        static_key = self.decrypt(client_finish.static)
        self.mix_key(self._ephemeral_key.compute_shared_secret(static_key))
        return static_key, self.decrypt(client_finish.payload)
