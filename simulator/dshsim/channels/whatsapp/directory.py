"""The registry of users and chats, addressed by phone number or LID."""

import re
import zlib
from dataclasses import dataclass, field

from dshsim.channels.chat import Chat, Message, Person

SERVER_DOMAIN = "s.whatsapp.net"
BOT_NAME = "dshsim bot"
BOT_DEVICE_ID = 1
_FIRST_GROUP_ID = 120363000000000001


@dataclass(frozen=True)
class WhatsAppUser:
    phone: str
    lid: str
    """The identifier used instead of `phone` where the phone number is hidden."""

    def format_jid(self, *, use_lid: bool = False, device_id: int = 0) -> str:
        device_suffix = f":{device_id}" if device_id else ""
        return f"{self.lid}{device_suffix}@lid" if use_lid else f"{self.phone}{device_suffix}@{SERVER_DOMAIN}"

    def has_jid(self, jid: str) -> bool:
        """Return whether `jid` addresses any device of this user."""
        return _strip_device_id(jid) in self.jids

    @property
    def jids(self) -> tuple[str, str]:
        return self.format_jid(), self.format_jid(use_lid=True)


ACCOUNT = WhatsAppUser("15550000001", "900000000000001")


@dataclass
class WhatsAppChatState:
    chat: Chat
    group_jid: str | None
    messages_by_id: dict[str, Message] = field(default_factory=dict)
    ids_by_message: dict[Message, str] = field(default_factory=dict)

    def add_message(self, message_id: str, message: Message) -> None:
        self.messages_by_id[message_id], self.ids_by_message[message] = message, message_id


class ContactDirectory:
    def __init__(self, active_variants: set[str]) -> None:
        self.conversations: dict[Chat, WhatsAppChatState] = {}
        self.groups: dict[str, WhatsAppChatState] = {}
        self._active_variants = active_variants
        self._first_person: Person | None = None
        self._users_by_person: dict[Person, WhatsAppUser] = {}
        self._people_by_jid: dict[str, Person] = {}

    def register_chat(self, chat: Chat) -> None:
        group_jid = f"{_FIRST_GROUP_ID + len(self.groups)}@g.us" if chat.is_group else None
        self.conversations[chat] = WhatsAppChatState(chat, group_jid)
        if group_jid:
            self.groups[group_jid] = self.conversations[chat]

    def get_user(self, person: Person | None) -> WhatsAppUser:
        """Return the user for `person`, creating it on first use. If `person` is None, return the bot's account."""
        if person is None:
            return ACCOUNT
        if person not in self._users_by_person:
            user_number = f"{zlib.crc32(person.name.encode()):010}"
            self._users_by_person[person] = WhatsAppUser(f"999{user_number}", f"80000{user_number}")
            self._people_by_jid.update(dict.fromkeys(self._users_by_person[person].jids, person))
            self._first_person = self._first_person or person
        return ACCOUNT if person == self._owner else self._users_by_person[person]

    def is_lid_addressed(self, chat: Chat) -> bool:
        return "phone-groups" not in self._active_variants if chat.is_group else "lid-chats" in self._active_variants

    def find_person(self, jid: str) -> Person | None:
        return self._owner if ACCOUNT.has_jid(jid) else self._people_by_jid.get(_strip_device_id(jid))

    def find_user(self, jid: str) -> WhatsAppUser | None:
        person = self.find_person(jid)
        return self.get_user(person) if person or ACCOUNT.has_jid(jid) else None

    @property
    def _owner(self) -> Person | None:
        return self._first_person if "self-chat" in self._active_variants else None


def _strip_device_id(jid: str) -> str:
    return re.sub(r":\d+@", "@", jid)
