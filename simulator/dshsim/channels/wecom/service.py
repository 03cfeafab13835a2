"""The WeCom channel, which converts user actions into callbacks on the bot's socket."""

import hashlib
from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.wecom.cards import BUTTON_CARD_TYPE
from dshsim.channels.wecom.gateway import BOT_ID, SECRET, WecomGateway
from dshsim.channels.wecom.limits import LIMITS, VARIANTS
from dshsim.channels.wecom.messages import WecomMessageHandler
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import Route
from dshsim.kernel import Kernel

_SOCKET_HOST, _SETUP_HOST = "openws.work.weixin.qq.com", "work.weixin.qq.com"
_MEDIA_HOST = "ww-aibot-img-1258476243.cos.ap-guangzhou.myqcloud.com"
_BOT_NAME = "SimBot"


class Wecom(Channel):
    """WeCom's intelligent robot, over its long connection."""

    name = "wecom"
    title = "WeCom"
    hosts = (_SOCKET_HOST, _SETUP_HOST, _MEDIA_HOST)
    features = frozenset({"groups", "buttons", "quotes"})
    has_direct_mentions = False
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._chat_ids: dict[Chat, str] = {}
        self._message_handler = WecomMessageHandler(self)
        self._gateway = WecomGateway(self, self._message_handler)
        self._gateway.serve_routes(_SOCKET_HOST, Route("GET", "/", self._gateway.handle_connection))
        self._gateway.serve_routes(_SETUP_HOST)
        self._gateway.serve_routes(_MEDIA_HOST)
        self.secrets.add(SECRET)

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"id": BOT_ID, "secret": SECRET, "name": _BOT_NAME}

    @property
    def is_listening(self) -> bool:
        return self._gateway.is_listening

    def get_user_id(self, person: Person) -> str:
        return f"wo{hashlib.sha256(person.name.encode()).hexdigest()[:30]}"

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        if mentions_bot:
            text = f"@{_BOT_NAME} {text}"
        message = chat.post_message(person, text, quoted_message=quoted_message)
        self._deliver_message(chat, person, message, mentions_bot)
        return message

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        message = chat.post_message(person, "")
        self._deliver_message(chat, person, message, has_mention=False)
        return message

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        click_fields = {"event_key": button.value, "task_id": self._message_handler.task_ids[message]}
        event: Json = {"eventtype": "template_card_event"}
        if "nested-click" not in self.active_variants:
            event |= click_fields
        if "flat-click" not in self.active_variants:
            event["template_card_event"] = {"card_type": BUTTON_CARD_TYPE, **click_fields}
        req_id = self._message_handler.create_callback(self._chat_ids[chat], message)
        self._gateway.send_callback(req_id, self._build_envelope(chat, person) | {"msgtype": "event", "event": event})

    def _register_chat(self, chat: Chat) -> None:
        self._chat_ids[chat] = f"wr{len(self.chats):030}" if chat.is_group else self.get_user_id(chat.members[0])
        self._message_handler.register_chat(self._chat_ids[chat], chat)

    def _deliver_message(self, chat: Chat, person: Person, message: Message, has_mention: bool) -> None:
        if chat.is_group and not has_mention:
            self.record_trace("withholds a group message that does not mention the bot")
            return
        callback_body = self._build_envelope(chat, person) | self._build_content(message)
        if message.quoted_message:
            callback_body["quote"] = self._build_content(message.quoted_message)
        req_id = self._message_handler.create_callback(self._chat_ids[chat], None)
        for _ in self.faults.take_delivery_copies():
            self._gateway.send_callback(req_id, callback_body)

    def _build_envelope(self, chat: Chat, person: Person) -> Json:
        chat_fields = {"chattype": "group", "chatid": self._chat_ids[chat]} if chat.is_group else {"chattype": "single"}
        return {
            "msgid": self.kernel.generate_uuid("wecom").replace("-", ""),
            **chat_fields,
            "from": {"userid": self.get_user_id(person)},
        }

    def _build_content(self, message: Message) -> Json:
        """Return the content fields for `message`. A sticker is sent as a file: the protocol has no sticker type."""
        if message.text:
            return {"msgtype": "text", "text": {"content": message.text}}
        return {
            "msgtype": "file",
            "file": {"url": self.build_url("https", _MEDIA_HOST, "/sticker"), "aeskey": "A" * 43},
        }
