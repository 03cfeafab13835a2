"""The Bot API representation of chats, users and messages."""

import zlib

from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.limits import Limits
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.rate_limiters import TokenBucket

BOT_ID = 7_000_000_001
BOT_NAME = "Sim Bot"
BOT_USERNAME = "dshsim_bot"
BOT_USER: Json = {"id": BOT_ID, "is_bot": True, "first_name": BOT_NAME, "username": BOT_USERNAME}


def compute_user_id(person: Person) -> int:
    return 1_000_000_000 + zlib.crc32(person.name.encode())


def build_user(person: Person) -> Json:
    return {"id": compute_user_id(person), "is_bot": False, "first_name": person.display_name}


class TelegramConversation:
    """A chat and its Bot API representation, updated together."""

    def __init__(self, chat: Chat, chat_id: int, limits: Limits) -> None:
        self.chat = chat
        self.is_blocked = False
        self.send_buckets = [TokenBucket(limits["chat_burst"].value, limits["chat_rate"].value)]
        self.edit_bucket = TokenBucket(limits["edit_rate"].value, limits["edit_rate"].value / 60)
        if chat.is_group:
            self.chat_object: Json = {"id": chat_id, "title": chat.title, "type": "supergroup"}
            self.send_buckets.append(TokenBucket(limits["group_rate"].value, limits["group_rate"].value / 60))
        else:
            self.chat_object = {"id": chat_id, "first_name": chat.members[0].display_name, "type": "private"}
        self.contents: dict[Message, Json] = {}
        """The fields that an edit replaces: text, entities and keyboard."""
        self._envelopes: dict[Message, Json] = {}
        self._messages_by_id: dict[int, Message] = {}

    @property
    def date(self) -> int:
        return self.chat.kernel.unix_ms // 1000

    def find_message(self, message_id: int) -> Message | None:
        """Return the message with `message_id`, or None if it is unknown or deleted."""
        message = self._messages_by_id.get(message_id)
        return message if message and not message.is_deleted else None

    def post_message(
        self, author: Person | None, text: str, content: Json, quoted_message: Message | None = None
    ) -> Message:
        message = self.chat.post_message(author, text, buttons=_extract_buttons(content), quoted_message=quoted_message)
        message_id = len(self._messages_by_id) + 1
        sender = build_user(author) if author else BOT_USER
        self._messages_by_id[message_id] = message
        self._envelopes[message] = {
            "message_id": message_id,
            "from": sender,
            "chat": self.chat_object,
            "date": self.date,
        }
        self.contents[message] = content
        return message

    def edit_message(self, message: Message, text: str, content: Json) -> None:
        self.chat.edit_message(message, text, buttons=_extract_buttons(content))
        self._envelopes[message]["edit_date"] = self.date
        self.contents[message] = content

    def serialize_message(self, message: Message) -> Json:
        """Return a snapshot of `message` as a Bot API `Message`, with `reply_to_message` nested one level deep."""
        envelope = self._envelopes[message]
        if message.is_deleted:
            return {"message_id": envelope["message_id"], "chat": self.chat_object, "date": 0}
        message_object = envelope | self.contents[message]
        if (quoted_message := message.quoted_message) and not quoted_message.is_deleted:
            message_object["reply_to_message"] = self._envelopes[quoted_message] | self.contents[quoted_message]
        return message_object


def _extract_buttons(content: Json) -> tuple[Button, ...]:
    """Return the inline keyboard buttons in `content`. A button without `callback_data` has an empty value."""
    if "reply_markup" not in content:
        return ()
    button_rows = content["reply_markup"]["inline_keyboard"]
    buttons = [button for row in button_rows for button in row]
    return tuple(Button(button["text"], button.get("callback_data", ""), button.get("url", "")) for button in buttons)
