"""The credentials of the bot's device, which is already linked to the account."""

import base64
from random import Random

from dshsim.channels.whatsapp.directory import ACCOUNT, BOT_DEVICE_ID, BOT_NAME
from dshsim.channels.whatsapp.keys import DUMMY_SIGNATURE, KeyPair
from dshsim.channels.wire.decoding import Json
from dshsim.utils.compact_json import encode_compact_json


class LinkedDevice:
    def __init__(self, rng: Random) -> None:
        self.is_linked = True
        self.noise_key, identity_key, pre_key, pairing_key = key_pairs = [KeyPair(rng) for _ in range(4)]
        pairing_secret = _encode_base64(rng.randbytes(32))
        self.secrets = {pairing_secret, *(_encode_base64(key_pair.private_bytes) for key_pair in key_pairs)}
        account_ids = {
            "id": ACCOUNT.format_jid(device_id=BOT_DEVICE_ID),
            "lid": ACCOUNT.format_jid(use_lid=True, device_id=BOT_DEVICE_ID),
        }
        credentials = {
            "me": account_ids | {"name": BOT_NAME},
            "noiseKey": _encode_key_pair(self.noise_key),
            "pairingEphemeralKeyPair": _encode_key_pair(pairing_key),
            "signedIdentityKey": _encode_key_pair(identity_key),
            "signedPreKey": {
                "keyPair": _encode_key_pair(pre_key),
                "signature": _encode_buffer(DUMMY_SIGNATURE),
                "keyId": 1,
            },
            "registrationId": rng.randrange(1, 2**14),
            "advSecretKey": pairing_secret,
            "account": {
                "accountSignature": _encode_buffer(DUMMY_SIGNATURE),
                "deviceSignature": _encode_buffer(DUMMY_SIGNATURE),
            },
            "platform": "android",
            "registered": False,
            "nextPreKeyId": 1,
            "firstUnuploadedPreKeyId": 1,
            "processedHistoryMessages": [],
            # With a value above 0, Baileys does not wait for a history sync.
            "accountSyncCounter": 1,
            "accountSettings": {"unarchiveChats": False},
        }
        self.creds_json = encode_compact_json(credentials)
        """The credentials in the format of Baileys' creds.json."""


def _encode_key_pair(key_pair: KeyPair) -> Json:
    return {"private": _encode_buffer(key_pair.private_bytes), "public": _encode_buffer(key_pair.public_bytes)}


def _encode_buffer(data: bytes) -> Json:
    return {"type": "Buffer", "data": _encode_base64(data)}


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
