"""The QQ channel, which converts user actions to gateway events."""

from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.qq import sticker
from dshsim.channels.qq.api import API_HOSTS, TOKEN_HOST, QQApi
from dshsim.channels.qq.conversation import QQConversation
from dshsim.channels.qq.gateway import INTERACTION_INTENT, MESSAGE_INTENT, QQGateway
from dshsim.channels.qq.identity import APP_ID, BOT_USER, SECRET, compute_openid, format_timestamp
from dshsim.channels.qq.limits import LIMITS, VARIANTS
from dshsim.channels.qq.tokens import QQTokenStore
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.gateway import GatewayEvent
from dshsim.kernel import Kernel

_QUOTE_MESSAGE_TYPE, _BUTTON_INTERACTION_TYPE = 103, 11


class QQ(Channel):
    """QQ's bot platform, API v2, with its WebSocket gateway."""

    name = "qq"
    title = "QQ"
    hosts = (*API_HOSTS, TOKEN_HOST, sticker.MEDIA_HOST)
    features = frozenset({"groups", "buttons", "quotes", "expiring tokens"})
    has_direct_mentions = False
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.secrets.add(SECRET)
        self._token_store = QQTokenStore(self)
        self.gateway = QQGateway(self, self._token_store)
        self._api = QQApi(self.gateway, self._token_store)
        self._conversations: dict[Chat, QQConversation] = {}

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"id": BOT_USER["id"], "name": BOT_USER["username"], "app_id": APP_ID, "secret": SECRET}

    @property
    def is_listening(self) -> bool:
        return self.gateway.is_listening

    def get_user_id(self, person: Person) -> str:
        return compute_openid(person.name)

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        # QQ's clients mention the author of a quoted message. The bot receives the text without the mention.
        mentions_bot = chat.is_group and (
            mentions_bot or (quoted_message is not None and quoted_message.author is None)
        )
        message = chat.post_message(
            person, f"@{BOT_USER['username']} {text}".rstrip() if mentions_bot else text, quoted_message=quoted_message
        )
        return self._deliver_message(
            chat, person, message, {"content": f" {text}" if mentions_bot else text}, mentions_bot
        )

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        return self._deliver_message(chat, person, chat.post_message(person, ""), sticker.build_content(self), False)

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        conversation, user_openid = self._conversations[chat], self.get_user_id(person)
        button_action = conversation.button_actions[message, button]
        if button_action.allowed_openids is not None and user_openid not in button_action.allowed_openids:
            self.record_trace(f"tells {person.name} that the button is not for them")
        elif button_action.is_command:
            self.send_user_text(chat, person, button.value, mentions_bot=True)
        elif button.value:
            self._publish_click(conversation, user_openid, {"button_id": button_action.id, "button_data": button.value})

    def expire_token(self) -> None:
        self._token_store.expire_all_tokens()

    def _register_chat(self, chat: Chat) -> None:
        openid = compute_openid(f"group {len(self.chats)}") if chat.is_group else self.get_user_id(chat.members[0])
        conversation = self._conversations[chat] = QQConversation(self, chat, openid)
        self._api.conversations["groups" if chat.is_group else "users", openid] = conversation

    def _deliver_message(
        self, chat: Chat, person: Person, message: Message, content_fields: Json, mentions_bot: bool
    ) -> Message:
        conversation, sender_openid = self._conversations[chat], self.get_user_id(person)
        event_payload: Json = {"id": conversation.register_message(message), "timestamp": format_timestamp(self.kernel)}
        event_payload |= content_fields | _build_quote_fields(conversation, message)
        if not chat.is_group:
            event_name, event_payload["author"] = (
                "C2C_MESSAGE_CREATE",
                {"id": sender_openid, "user_openid": sender_openid},
            )
        elif mentions_bot or "all-group-messages" in self.active_variants:
            event_name = "GROUP_AT_MESSAGE_CREATE" if mentions_bot else "GROUP_MESSAGE_CREATE"
            event_payload["author"] = {
                "id": sender_openid,
                "member_openid": sender_openid,
                "bot": False,
                "member_role": "member",
            }
            event_payload |= dict.fromkeys(("group_id", "group_openid"), conversation.openid)
        else:
            self.record_trace("withholds a group message that does not mention the bot")
            return message
        event_id = f"{event_name}:{self.kernel.generate_uuid('qq')}"
        conversation.open_reply_window(event_payload["id"], event_id)
        for _ in self.faults.take_delivery_copies():
            self.gateway.publish_event(MESSAGE_INTENT, GatewayEvent(event_name, event_payload, event_id))
        return message

    def _publish_click(self, conversation: QQConversation, user_openid: str, resolved_fields: Json) -> None:
        click_id = self.kernel.generate_uuid("qq")
        event_id = f"INTERACTION_CREATE:{click_id}"
        event_payload: Json = {"id": click_id, "application_id": APP_ID, "type": _BUTTON_INTERACTION_TYPE, "version": 1}
        event_payload |= {
            "timestamp": format_timestamp(self.kernel),
            "data": {"type": _BUTTON_INTERACTION_TYPE, "resolved": resolved_fields},
        }
        if conversation.chat.is_group:
            event_payload |= {"scene": "group", "chat_type": 1}
            event_payload |= {"group_openid": conversation.openid, "group_member_openid": user_openid}
        else:
            event_payload |= {"scene": "c2c", "chat_type": 2, "user_openid": user_openid}
        self._api.interaction_ids.add(click_id)
        conversation.open_reply_window(click_id, event_id)
        self.gateway.publish_event(INTERACTION_INTENT, GatewayEvent("INTERACTION_CREATE", event_payload, event_id))


def _build_quote_fields(conversation: QQConversation, message: Message) -> Json:
    """Return the event fields for the quote in `message`. QQ identifies quoted messages by index instead of id."""

    def get_reference_index(indexed_message: Message) -> str:
        return f"REFIDX_{conversation.ids_by_message[indexed_message][-24:]}"

    message_scene: Json = {"source": "default", "ext": [f"msg_idx={get_reference_index(message)}"]}
    if message.quoted_message is None:
        return {"message_type": 0, "message_scene": message_scene}
    message_scene["ext"].append(f"ref_msg_idx={get_reference_index(message.quoted_message)}")
    quoted_elements = [{"msg_idx": get_reference_index(message.quoted_message), "content": message.quoted_message.text}]
    return {"message_type": _QUOTE_MESSAGE_TYPE, "message_scene": message_scene, "msg_elements": quoted_elements}
