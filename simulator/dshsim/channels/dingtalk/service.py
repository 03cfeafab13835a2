"""The DingTalk channel, which converts user actions to Stream mode pushes."""

from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message, Person
from dshsim.channels.dingtalk import gateway, webhooks
from dshsim.channels.dingtalk.cards import DingTalkCardApi
from dshsim.channels.dingtalk.directory import (
    BOT_NAME,
    CLIENT_ID,
    CLIENT_SECRET,
    CORP_ID,
    DingTalkDirectory,
    compute_sender_id,
    compute_staff_id,
)
from dshsim.channels.dingtalk.errors import DingTalkApi, DingTalkLegacyApi
from dshsim.channels.dingtalk.limits import LIMITS, VARIANTS
from dshsim.channels.dingtalk.robot import RobotApi
from dshsim.channels.dingtalk.tokens import DingTalkTokenStore
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import Route
from dshsim.kernel import Kernel

_API_HOST = "api.dingtalk.com"
_UNSUPPORTED_MESSAGE_CONTENT = {
    "msgtype": "unknownMsgType",
    "content": {"unknownMsgType": "机器人暂不支持接收此类消息"},
}


class DingTalk(Channel):
    """A DingTalk robot in Stream mode, with session webhooks and cards."""

    name = "dingtalk"
    title = "DingTalk"
    hosts = (_API_HOST, webhooks.HOST, gateway.HOST)
    features = frozenset({"groups", "quotes", "expiring tokens"})
    has_direct_mentions = False
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.secrets.add(CLIENT_SECRET)
        self._directory = DingTalkDirectory()
        self._token_store = DingTalkTokenStore(self)
        self._gateway = gateway.StreamGateway(self)
        self._webhook_api = webhooks.SessionWebhookApi(self)
        card_api, robot_api = (
            DingTalkCardApi(self, self._token_store, self._directory),
            RobotApi(self, self._token_store, self._directory),
        )
        DingTalkApi(self).serve_routes(
            _API_HOST,
            Route("POST", "/v1.0/oauth2/accessToken", self._token_store.issue_token, is_routine=True),
            Route("POST", "/v1.0/gateway/connections/open", self._gateway.register_connection, is_routine=True),
            Route("PUT", "/v1.0/card/streaming", card_api.stream_content, is_routine=True),
            Route("PUT", "/v1.0/card/instances", card_api.update_card, is_routine=True),
            Route("POST", "/v1.0/card/instances", card_api.create_card, is_routine=True),
            Route("POST", "/v1.0/card/instances/deliver", card_api.deliver_card, is_routine=True),
            Route("POST", "/v1.0/card/instances/createAndDeliver", card_api.create_and_deliver_card, is_routine=True),
            Route("POST", "/v1.0/robot/oToMessages/batchSend", robot_api.send_to_users, is_routine=True),
            Route("POST", "/v1.0/robot/groupMessages/send", robot_api.send_to_group, is_routine=True),
            Route("POST", "/v1.0/robot/emotion/reply", robot_api.handle_reaction, is_routine=True),
            Route("POST", "/v1.0/robot/emotion/recall", robot_api.handle_reaction, is_routine=True),
        )
        DingTalkLegacyApi(self).serve_routes(
            webhooks.HOST,
            Route("POST", webhooks.PATH, self._webhook_api.send_message, is_routine=True),
            Route("GET", "/gettoken", self._token_store.issue_legacy_token, is_routine=True),
        )
        DingTalkApi(self).serve_routes(gateway.HOST, Route("GET", "/connect", self._gateway.handle_connection))

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "corp_id": CORP_ID, "name": BOT_NAME}

    @property
    def is_listening(self) -> bool:
        return self._gateway.is_listening

    def get_user_id(self, person: Person) -> str:
        return compute_staff_id(person)

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        # In a group, the DingTalk client adds a mention when a user replies to the bot.
        mentions_bot = chat.is_group and (
            mentions_bot or (quoted_message is not None and quoted_message.author is None)
        )
        delivered_text = f" {text}" if mentions_bot else text
        message = chat.post_message(
            person, f"@{BOT_NAME}{delivered_text}".rstrip() if mentions_bot else text, quoted_message=quoted_message
        )
        quote_fields = (
            {"isReplyMsg": True, "repliedMsg": self._serialize_quote(chat, quoted_message)} if quoted_message else {}
        )
        self._deliver_message(
            chat,
            person,
            message,
            {"msgtype": "text", "text": {"content": delivered_text, **quote_fields}},
            mentions_bot,
        )
        return message

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        message = chat.post_message(person, "")
        self._deliver_message(chat, person, message, _UNSUPPORTED_MESSAGE_CONTENT, False)
        return message

    def expire_token(self) -> None:
        self._token_store.expire_token()

    def _register_chat(self, chat: Chat) -> None:
        self._directory.register_chat(chat)

    def _deliver_message(
        self, chat: Chat, person: Person, message: Message, content_fields: Json, mentions_bot: bool
    ) -> None:
        if chat.is_group and not mentions_bot:
            self.record_trace("withholds a group message: it does not mention the bot")
            return
        metadata_fields = {
            "msgId": self._directory.compute_message_id(chat, message.number),
            "createAt": self.kernel.unix_ms,
            "conversationId": self._directory.conversation_ids[chat],
            "conversationType": "2" if chat.is_group else "1",
            "senderId": compute_sender_id(person),
            "senderStaffId": compute_staff_id(person),
            "senderNick": person.display_name,
            "senderCorpId": CORP_ID,
            "isAdmin": False,
            "robotCode": CLIENT_ID,
            "chatbotUserId": compute_sender_id(None),
            "chatbotCorpId": CORP_ID,
        }
        if chat.is_group:
            metadata_fields |= {"conversationTitle": chat.title, "isInAtList": True}
            metadata_fields["atUsers"] = [{"dingtalkId": compute_sender_id(None)}]
        self._gateway.push_message(metadata_fields | self._webhook_api.create_webhook(chat) | content_fields)

    def _serialize_quote(self, chat: Chat, quoted_message: Message) -> Json:
        return {
            "msgType": "text",
            "msgId": self._directory.compute_message_id(chat, quoted_message.number),
            "senderId": compute_sender_id(quoted_message.author),
            "createdAt": self.kernel.unix_ms - round((self.kernel.now - quoted_message.sent_at) * 1000),
            "content": {"text": quoted_message.text},
        }
