"""Discord's ids and API objects for the bot, the users and the single guild that contains all groups."""

import hashlib
from datetime import UTC, datetime

from dshsim.channels.chat import Person
from dshsim.channels.wire.decoding import Json
from dshsim.kernel import Kernel

BOT_ID = "100000000000000001"
BOT_NAME = "dshsim"
TOKEN = "MTAwMDAwMDAwMDAwMDAwMDAx.dshsim.not-a-real-discord-bot-token"
GUILD_ID = "400000000000000001"
EPHEMERAL_FLAG = 1 << 6

_SNOWFLAKE_EPOCH_MS = 1_420_070_400_000
_PERMISSION_BITS = str(1 << 6 | 1 << 10 | 1 << 11 | 1 << 14 | 1 << 16)
"""The permission bits ADD_REACTIONS, VIEW_CHANNEL, SEND_MESSAGES, EMBED_LINKS and READ_MESSAGE_HISTORY."""


class SnowflakeGenerator:
    """A generator of snowflake ids, from which clients decode the creation time."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._last_id = 0

    def generate_id(self) -> str:
        self._last_id = max(self._last_id + 1, (self._kernel.unix_ms - _SNOWFLAKE_EPOCH_MS) << 22)
        return str(self._last_id)


def format_timestamp(kernel: Kernel) -> str:
    return datetime.fromtimestamp(kernel.unix_ms / 1000, UTC).isoformat(timespec="microseconds")


def compute_user_id(person: Person) -> str:
    return str(2 * 10**17 + int.from_bytes(hashlib.sha256(person.name.encode()).digest()[:6]))


def build_user(person: Person | None) -> Json:
    """Return the user object of `person`, or of the bot for None."""
    common_fields = {"discriminator": "0", "avatar": None, "public_flags": 0, "flags": 0, "primary_guild": None}
    if person is None:
        return common_fields | {"id": BOT_ID, "username": BOT_NAME, "global_name": None, "bot": True}
    return common_fields | {
        "id": compute_user_id(person),
        "username": person.name.lower(),
        "global_name": person.display_name,
    }


def build_membership() -> Json:
    return {"roles": [], "joined_at": "2026-01-01T00:00:00+00:00", "deaf": False, "mute": False, "flags": 0}


def build_member(person: Person | None) -> Json:
    return build_membership() | {"user": build_user(person), "permissions": _PERMISSION_BITS}


def build_application() -> Json:
    return {
        "id": BOT_ID,
        "name": BOT_NAME,
        "description": "",
        "icon": None,
        "bot_public": False,
        "bot_require_code_grant": False,
        "owner": build_user(Person("owner", "Owner")),
        "verify_key": "0" * 64,
        "flags": 0,
    }


def build_guild(channel_objects: list[Json]) -> Json:
    everyone_role = {
        "id": GUILD_ID,
        "name": "@everyone",
        "permissions": _PERMISSION_BITS,
        "position": 0,
        "color": 0,
        "flags": 0,
    }
    everyone_role |= dict.fromkeys(("hoist", "managed", "mentionable"), False)
    return {
        "id": GUILD_ID,
        "name": "dshsim",
        "icon": None,
        "owner_id": build_application()["owner"]["id"],
        "unavailable": False,
        "large": False,
        "joined_at": build_membership()["joined_at"],
        "member_count": 1,
        "members": [build_member(None)],
        "roles": [everyone_role],
        "channels": channel_objects,
    } | {key: [] for key in ("emojis", "stickers", "features", "threads", "presences", "voice_states")}
