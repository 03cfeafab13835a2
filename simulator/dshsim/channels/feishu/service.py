"""The Feishu channel, which converts user actions to events on the long connection."""

import json
from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.feishu.api import API_HOSTS, SETUP_HOST, FeishuApi
from dshsim.channels.feishu.cards import FeishuCardApi
from dshsim.channels.feishu.connections import SOCKET_HOST, ConnectionManager
from dshsim.channels.feishu.content import encode_typed_text, serialize_content
from dshsim.channels.feishu.directory import (
    APP_ID,
    APP_SECRET,
    BOT_NAME,
    BOT_OPEN_ID,
    TENANT_KEY,
    FeishuDirectory,
    compute_user_ids,
    generate_id,
)
from dshsim.channels.feishu.events import EventPublisher
from dshsim.channels.feishu.limits import LIMITS, VARIANTS
from dshsim.channels.feishu.messages import FeishuMessageApi
from dshsim.channels.feishu.tokens import FeishuTokenStore
from dshsim.channels.wire.decoding import Json
from dshsim.kernel import Kernel

_BOT_MENTION = {
    "key": "@_user_1",
    "id": {"open_id": BOT_OPEN_ID},
    "mentioned_type": "bot",
    "name": BOT_NAME,
    "tenant_key": TENANT_KEY,
}


class Feishu(Channel):
    """Feishu and Lark: events over the long connection, and messages and cards over the OpenAPI."""

    name = "feishu"
    title = "Feishu"
    hosts = (*API_HOSTS, SOCKET_HOST, SETUP_HOST)
    features = frozenset({"groups", "buttons", "quotes", "expiring tokens"})
    has_structured_code_blocks = True
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.secrets.add(APP_SECRET)
        self._directory = FeishuDirectory(self)
        self._token_store = FeishuTokenStore(self)
        self._connection_manager = ConnectionManager(self)
        card_api = FeishuCardApi(self, self._directory)
        message_api = FeishuMessageApi(self, self._directory, card_api)
        self._event_publisher = EventPublisher(self, self._connection_manager, message_api)
        FeishuApi(self, self._token_store, self._connection_manager, message_api, card_api)

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"app_id": APP_ID, "app_secret": APP_SECRET, "open_id": BOT_OPEN_ID, "name": BOT_NAME}

    @property
    def is_listening(self) -> bool:
        return bool(self._connection_manager.open_sockets)

    def get_user_id(self, person: Person) -> str:
        return compute_user_ids(person)["open_id"]

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        message = chat.post_message(
            person, f"@{BOT_NAME} {text}".rstrip() if mentions_bot else text, quoted_message=quoted_message
        )
        self._deliver_message(
            chat,
            person,
            message,
            *encode_typed_text(text, _BOT_MENTION if mentions_bot else None),
            mentions_bot=mentions_bot,
        )
        return message

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        message = chat.post_message(person, "")
        self._deliver_message(chat, person, message, "sticker", {"file_key": "dshsim-sticker"}, mentions_bot=False)
        return message

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        if button.value:
            stored_message = self._directory.stored_messages[message]
            event_body = {
                "operator": compute_user_ids(person) | {"tenant_key": TENANT_KEY},
                "token": generate_id(self, "c-"),
                "action": {"tag": "button", "value": json.loads(button.value)},
                "host": "im_message",
                "context": {"open_message_id": stored_message.id, "open_chat_id": self._directory.chat_ids[chat]},
            }
            self._event_publisher.push_click(stored_message, event_body)

    def expire_token(self) -> None:
        self._token_store.expire_all_tokens()

    def _register_chat(self, chat: Chat) -> None:
        self._directory.register_chat(chat)

    def _deliver_message(
        self, chat: Chat, person: Person, message: Message, message_type: str, content: Json, *, mentions_bot: bool
    ) -> None:
        if chat in self._directory.chats_with_threads:
            # The message could be inside or outside the thread, and the bot may route the two cases differently.
            self.halt_unmodelled("threads (reply_in_thread)")
            return
        stored_message = self._directory.store_message(chat, message, message_type, serialize_content(content))
        if chat.is_group and not mentions_bot and "all-group-messages" not in self.active_variants:
            self.record_trace("withholds a group message that does not mention the bot")
            return
        message_fields = {
            "message_id": stored_message.id,
            **stored_message.thread_fields,
            "create_time": str(stored_message.created_at_ms),
            "update_time": str(stored_message.created_at_ms),
            "chat_id": self._directory.chat_ids[chat],
            "chat_type": "group" if chat.is_group else "p2p",
            "message_type": message_type,
            "content": stored_message.content,
            **({"mentions": [_BOT_MENTION]} if mentions_bot else {}),
        }
        sender_fields = {"sender_id": compute_user_ids(person), "sender_type": "user", "tenant_key": TENANT_KEY}
        self._event_publisher.push_message({"sender": sender_fields, "message": message_fields})
