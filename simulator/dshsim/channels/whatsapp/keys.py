"""Cryptographic primitives shared by the Noise and Signal layers."""

import functools
from random import Random

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from dshsim.channels.wire.decoding import MalformedInputError

KEY_TYPE_PREFIX = b"\x05"
"""The byte that Signal prepends to a public key."""
DUMMY_SIGNATURE = bytes(64)
"""A placeholder signature. Baileys checks a signature's length but ignores the verification result."""


class KeyPair:
    def __init__(self, rng: Random) -> None:
        self.private_bytes = rng.randbytes(32)
        self._private_key, self.public_bytes = _load_key_pair(self.private_bytes)

    def compute_shared_secret(self, peer_public_bytes: bytes) -> bytes:
        try:
            return self._private_key.exchange(X25519PublicKey.from_public_bytes(peer_public_bytes))
        except ValueError:
            raise MalformedInputError("not a Curve25519 key") from None


@functools.lru_cache(maxsize=64)
def _load_key_pair(private_bytes: bytes) -> tuple[X25519PrivateKey, bytes]:
    """Return the private key and public bytes for `private_bytes`. Cached: cases with equal seeds use equal keys."""
    private_key = X25519PrivateKey.from_private_bytes(private_bytes)
    return private_key, private_key.public_key().public_bytes_raw()


def derive_key(secret: bytes, length: int, *, salt: bytes = bytes(32), info: bytes = b"") -> bytes:
    return HKDF(SHA256(), length, salt, info).derive(secret)
