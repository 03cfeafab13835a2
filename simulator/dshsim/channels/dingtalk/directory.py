"""The ids of the DingTalk app, its organisation's users and their chats."""

import base64
import hashlib
import zlib

from dshsim.channels.chat import Chat, Person

CLIENT_ID = "dingdshsim0000000bot"
"""The app's client id, which is also its `robotCode`."""
CLIENT_SECRET = "dshsim-dingtalk-client-secret-4Jq7Zt2Lw9Xc"
CORP_ID = "dingdshsim000000corp"
BOT_NAME = "Sim Bot"


def compute_staff_id(person: Person) -> str:
    return f"{zlib.crc32(person.name.encode()):012}"


def compute_sender_id(person: Person | None) -> str:
    """Return the encrypted id of `person`, or of the bot for None. No API call accepts this id."""
    return f"$:LWCP_v1:${_compute_opaque_id(compute_staff_id(person) if person else CLIENT_ID)}"


def _compute_opaque_id(seed_text: str) -> str:
    return base64.b64encode(hashlib.sha256(seed_text.encode()).digest()[:16]).decode()


class DingTalkDirectory:
    def __init__(self) -> None:
        self.conversation_ids: dict[Chat, str] = {}
        self._groups_by_id: dict[str, Chat] = {}

    def register_chat(self, chat: Chat) -> None:
        self.conversation_ids[chat] = f"cid{_compute_opaque_id(f'chat {len(self.conversation_ids)}')}"
        if chat.is_group:
            self._groups_by_id[self.conversation_ids[chat]] = chat

    def compute_message_id(self, chat: Chat, message_number: int) -> str:
        return f"msg{_compute_opaque_id(f'{self.conversation_ids[chat]} {message_number}')}"

    def find_group(self, conversation_id: str) -> Chat | None:
        return self._groups_by_id.get(conversation_id)
