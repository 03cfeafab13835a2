"""The Telegram channel, which converts user actions into Bot API updates."""

from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.telegram.api import SECRET, TOKEN, TelegramApi
from dshsim.channels.telegram.conversation import (
    BOT_ID,
    BOT_NAME,
    BOT_USER,
    BOT_USERNAME,
    TelegramConversation,
    build_user,
    compute_user_id,
)
from dshsim.channels.telegram.entities import FormattedText, detect_entities, expand_to_utf16_units
from dshsim.channels.telegram.limits import LIMITS, VARIANTS
from dshsim.channels.telegram.messages import TelegramMessageApi
from dshsim.channels.telegram.updates import UpdateQueue
from dshsim.channels.wire.decoding import Json
from dshsim.kernel import Kernel
from dshsim.kernel.buffered_http_server import serve_buffered_http

_FIRST_GROUP_ID = -1_001_000_000_001
_STICKER_OBJECT = {
    "file_id": "dshsim-sticker",
    "file_unique_id": "sticker",
    "type": "regular",
    "width": 512,
    "height": 512,
    "is_animated": False,
    "is_video": False,
    "emoji": "👍",
}


class Telegram(Channel):
    """The Telegram Bot API, with long polling."""

    name = "telegram"
    title = "Telegram"
    hosts = ("api.telegram.org",)
    features = frozenset({"groups", "buttons", "quotes"})
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._update_queue = UpdateQueue(kernel, self.limits)
        self.poll_timestamps = self._update_queue.poll_timestamps
        self._message_api = TelegramMessageApi(self)
        self._conversations: dict[Chat, TelegramConversation] = {}
        self.secrets.add(SECRET)
        serve_buffered_http(
            kernel,
            self.hosts[0],
            443,
            TelegramApi(self, self._update_queue, self._message_api).handle_request,
            tls=True,
        )

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"id": str(BOT_ID), "token": TOKEN, "username": BOT_USERNAME, "name": BOT_NAME}

    @property
    def is_listening(self) -> bool:
        return self._update_queue.is_listening

    def get_user_id(self, person: Person) -> str:
        return str(compute_user_id(person))

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        """Send `text` as `person`, split at the length limit as Telegram's apps do, and return the last message."""
        if mentions_bot:
            text = f"@{BOT_USERNAME} {text}".rstrip()
        max_length = int(self.limits["text_length"].value)
        for start_offset in range(0, len(text), max_length):
            text_part = text[start_offset : start_offset + max_length]
            message = self._deliver_message(
                chat, person, text_part, FormattedText(text_part, detect_entities(text_part)).fields, quoted_message
            )
        return message

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        return self._deliver_message(chat, person, "", {"sticker": _STICKER_OBJECT}, None)

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        if button.value:
            conversation = self._conversations[chat]
            callback_query = {
                "id": self._message_api.create_callback_query(chat),
                "from": build_user(person),
                "message": conversation.serialize_message(message),
                "chat_instance": str(conversation.chat_object["id"]),
                "data": button.value,
            }
            self._update_queue.push_update("callback_query", callback_query, lifetime_limit_name="click_lifetime")

    def count_unacknowledged_clicks(self) -> int:
        return len(self._message_api.pending_callback_queries)

    def block(self, person: Person) -> None:
        """Block the bot as `person`. The bot's calls for that private chat then fail with status 403."""
        self._set_blocked(person, True)

    def unblock(self, person: Person) -> None:
        self._set_blocked(person, False)

    def _register_chat(self, chat: Chat) -> None:
        chat_id = _FIRST_GROUP_ID + 1 - len(self.chats) if chat.is_group else compute_user_id(chat.members[0])
        self._message_api.conversations[chat_id] = self._conversations[chat] = TelegramConversation(
            chat, chat_id, self.limits
        )

    def _set_blocked(self, person: Person, is_blocked: bool) -> None:
        conversation = self._conversations[self.open_chat(person)]
        if conversation.is_blocked != is_blocked:
            conversation.is_blocked = is_blocked
            self.kernel.trace.record("chat", f"{person.name} {'blocks' if is_blocked else 'unblocks'} the bot")
            active_member = {"user": BOT_USER, "status": "member"}
            kicked_member = {"user": BOT_USER, "status": "kicked", "until_date": 0}
            old_member, new_member = (active_member, kicked_member) if is_blocked else (kicked_member, active_member)
            update_fields = {"chat": conversation.chat_object, "from": build_user(person), "date": conversation.date}
            self._update_queue.push_update(
                "my_chat_member", update_fields | {"old_chat_member": old_member, "new_chat_member": new_member}
            )

    def _deliver_message(
        self, chat: Chat, person: Person, text: str, content: Json, quoted_message: Message | None
    ) -> Message:
        conversation = self._conversations[chat]
        message = conversation.post_message(person, text, content, quoted_message)
        if not chat.is_group or _is_addressed_to_bot(message, content.get("entities", [])):
            self._update_queue.push_update(
                "message", conversation.serialize_message(message), copy_count=len(self.faults.take_delivery_copies())
            )
        else:
            self.kernel.trace.record("wire", "telegram withholds a group message: privacy mode is on")
        return message


def _is_addressed_to_bot(message: Message, entities: list[Json]) -> bool:
    """Return whether the group `message` is delivered in privacy mode.

    It must reply to the bot, mention the bot, or start with a command that is not addressed to another bot.
    """
    utf16_units = expand_to_utf16_units(message.text)
    for entity in entities:
        command, _, username = utf16_units[entity["offset"] : entity["offset"] + entity["length"]].partition("@")
        if username.lower() in ("", BOT_USERNAME) and (not command or entity["offset"] == 0):
            return True
    return message.quoted_message is not None and message.quoted_message.author is None
