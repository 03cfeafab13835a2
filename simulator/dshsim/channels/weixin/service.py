"""The WeChat channel, which queues user messages for the bot's next poll."""

import hashlib
import itertools
import math
from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message, Person
from dshsim.channels.weixin.api import TEXT_ITEM_TYPE, TOKEN, VIDEO_ITEM_TYPE, WeixinApi
from dshsim.channels.weixin.inbox import WeixinInbox
from dshsim.channels.weixin.limits import LIMITS, VARIANTS
from dshsim.channels.weixin.messages import WeixinMessageHandler
from dshsim.channels.wire.decoding import Json
from dshsim.kernel import Kernel

_API_HOST, _MEDIA_HOST = "ilinkai.weixin.qq.com", "novac2c.cdn.weixin.qq.com"
_BOT_ID, _, _SECRET = TOKEN.partition(":")
_USER_MESSAGE_TYPE, _FINISHED_MESSAGE_STATE = 1, 2
_LARGE_ID_OFFSET = 7 * 10**18


class Weixin(Channel):
    """WeChat's iLink bot API, with long polling."""

    name = "weixin"
    title = "WeChat"
    hosts = (_API_HOST, _MEDIA_HOST)
    features = frozenset({"quotes", "expiring tokens"})
    has_direct_mentions = False
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._inbox = WeixinInbox(self)
        self._message_handler = WeixinMessageHandler(self)
        self._message_id_counter = itertools.count(1001)
        self._api = WeixinApi(self, self._inbox, self._message_handler)
        self._api.serve_routes(_API_HOST, *self._api.routes)
        self._api.serve_routes(_MEDIA_HOST)
        self.secrets.add(_SECRET)

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"id": _BOT_ID, "token": TOKEN, "base_url": self.build_url("https", _API_HOST)}

    @property
    def is_listening(self) -> bool:
        return self._api.is_token_valid and self._inbox.is_listening

    def get_user_id(self, person: Person) -> str:
        return f"o9cq80{hashlib.sha256(person.name.encode()).hexdigest()[:22]}@im.wechat"

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        message_item = self._build_item(text)
        if quoted_message:
            message_item["ref_msg"] = {
                "title": quoted_message.text[:20],
                "message_item": self._build_item(quoted_message.text),
            }
        self._deliver_item(person, message_item)
        return chat.post_message(person, text, quoted_message=quoted_message)

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        self._deliver_item(person, self._build_item(""))
        return chat.post_message(person, "")

    def expire_token(self) -> None:
        """Invalidate the token permanently. The real service would require a new QR code login."""
        self._api.is_token_valid = False
        self.faults.outages.append((self.kernel.now, math.inf))
        self.record_trace("ends the bot's session")

    def _register_chat(self, chat: Chat) -> None:
        self._message_handler.register_chat(self.get_user_id(chat.members[0]), chat)

    def _build_item(self, text: str) -> Json:
        """Return the item for `text`. An empty `text` (a sticker) becomes a video: the protocol has no sticker item."""
        if text:
            return {"type": TEXT_ITEM_TYPE, "text_item": {"text": text}}
        download_url = self.build_url("https", _MEDIA_HOST, "/c2c/download?encrypted_query_param=sticker")
        media_fields = {"encrypt_query_param": "sticker", "aes_key": "A" * 22 + "==", "full_url": download_url}
        return {"type": VIDEO_ITEM_TYPE, "video_item": {"media": media_fields}}

    def _deliver_item(self, person: Person, message_item: Json) -> None:
        message = {
            "message_id": next(self._message_id_counter)
            + (_LARGE_ID_OFFSET if "large-message-ids" in self.active_variants else 0),
            "from_user_id": self.get_user_id(person),
            "to_user_id": _BOT_ID,
            "create_time_ms": self.kernel.unix_ms,
            "message_type": _USER_MESSAGE_TYPE,
            "message_state": _FINISHED_MESSAGE_STATE,
            "context_token": self._message_handler.create_context(self.get_user_id(person)),
            "item_list": [message_item],
        }
        for _ in self.faults.take_delivery_copies():
            self._inbox.push_message(message)
