"""Feishu's message API: sending, editing and recalling messages, and reactions."""

from collections import defaultdict

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message
from dshsim.channels.feishu.cards import Card, FeishuCardApi
from dshsim.channels.feishu.content import RenderedContent, render_card, render_post, render_text
from dshsim.channels.feishu.directory import FeishuDirectory, FeishuMessage, create_rate_limiter, generate_id
from dshsim.channels.feishu.errors import ErrorCode
from dshsim.channels.wire.decoding import Json, MalformedInputError, convert_value, decode_json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay

_UNMODELLED_MESSAGE_TYPES = ("image", "file", "audio", "media", "sticker", "share_chat", "share_user", "system")


class _ContentRequest(msgspec.Struct):
    content: str


class _MessageRequest(_ContentRequest):
    msg_type: str
    receive_id: str = ""
    uuid: str | None = None
    reply_in_thread: bool | None = None


class _CardReference(msgspec.Struct):
    card_id: str


class _Emoji(msgspec.Struct):
    emoji_type: str


class _ReactionRequest(msgspec.Struct):
    reaction_type: _Emoji


class FeishuMessageApi:
    def __init__(self, channel: Channel, directory: FeishuDirectory, card_api: FeishuCardApi) -> None:
        self._channel = channel
        self._directory = directory
        self._card_api = card_api
        self._rate_limiters: dict[Chat, TokenBucket] = defaultdict(lambda: create_rate_limiter(channel, "chat_rate"))
        self._messages_by_uuid: dict[str, FeishuMessage] = {}

    async def send_message(self, call: ApiCall) -> Json:
        request = call.decode_body(_MessageRequest)
        chat = self._directory.get_chat(call.request.query.get("receive_id_type", ""), request.receive_id)
        async with self._channel.faults.intercept_delivery("messages: send"):
            return self._directory.serialize_message(self._post_message(chat, request, None))

    async def reply_to_message(self, call: ApiCall) -> Json:
        request = call.decode_body(_MessageRequest)
        async with self._channel.faults.intercept_delivery("messages: reply"):
            parent_message = self._get_target_message(call)
            return self._directory.serialize_message(
                self._post_message(parent_message.chat, request, parent_message.message)
            )

    def get_message(self, call: ApiCall) -> Json:
        return {"items": [self._directory.serialize_message(self._get_target_message(call))]}

    async def edit_text(self, call: ApiCall) -> Json:
        request = call.decode_body(_MessageRequest)
        async with self._channel.faults.intercept_delivery("messages: edit text"):
            stored_message = self._get_bot_message(call)
            if "interactive" in (stored_message.message_type, request.msg_type):
                raise ErrorCode.UNSUPPORTED_MESSAGE_TYPE.to_api_error()
            if stored_message.edit_count >= self._channel.get_limit("text_edits"):
                raise ErrorCode.EDIT_LIMIT_EXCEEDED.to_api_error()
            self.replace_content(stored_message, request.msg_type, request.content)
            return self._directory.serialize_message(stored_message)

    async def edit_card(self, call: ApiCall) -> Json:
        content = call.decode_body(_ContentRequest).content
        async with self._channel.faults.intercept_delivery("messages: edit card"):
            stored_message = self._get_bot_message(call)
            if stored_message.message_type != "interactive":
                raise ErrorCode.INVALID_PARAMETER.to_api_error("This message is NOT a card.")
            self.replace_content(stored_message, "interactive", content)
            return {}

    def recall_message(self, call: ApiCall) -> Json:
        stored_message = self._get_target_message(call)
        if stored_message.message.author:
            raise ErrorCode.CANNOT_RECALL.to_api_error()
        stored_message.chat.delete_message(stored_message.message)
        return {}

    def add_reaction(self, call: ApiCall) -> Json:
        emoji_type, reaction_id = (
            call.decode_body(_ReactionRequest).reaction_type.emoji_type,
            generate_id(self._channel),
        )
        self._get_target_message(call).reactions[reaction_id] = emoji_type
        return {"reaction_id": reaction_id, "reaction_type": {"emoji_type": emoji_type}}

    def remove_reaction(self, call: ApiCall) -> Json:
        emoji_type = self._get_target_message(call).reactions.pop(call.path_parameters["reaction"], None)
        if emoji_type is None:
            raise ErrorCode.REACTION_UNKNOWN.to_api_error()
        return {"reaction_id": call.path_parameters["reaction"], "reaction_type": {"emoji_type": emoji_type}}

    def replace_content(self, stored_message: FeishuMessage, message_type: str, content: str) -> None:
        rendered_content, card = self._parse_content(message_type, content)
        stored_message.message_type, stored_message.content, stored_message.edit_count = (
            message_type,
            content,
            stored_message.edit_count + 1,
        )
        stored_message.chat.edit_message(
            stored_message.message, rendered_content.text, buttons=rendered_content.buttons
        )
        stored_message.chat.record_notice("summary", rendered_content.summary)
        if card:
            card.stored_message = stored_message

    def _post_message(self, chat: Chat, request: _MessageRequest, quoted_message: Message | None) -> FeishuMessage:
        now, original_message = self._channel.kernel.now, self._messages_by_uuid.get(request.uuid or "")
        if original_message and now - original_message.message.sent_at < self._channel.get_limit("uuid_lifetime"):
            return original_message
        rendered_content, card = self._parse_content(request.msg_type, request.content)
        if acquire_or_get_delay(now, self._rate_limiters[chat]):
            raise ErrorCode.CHAT_RATE_LIMITED.to_api_error()
        message = chat.post_message(
            None, rendered_content.text, buttons=rendered_content.buttons, quoted_message=quoted_message
        )
        chat.record_notice("summary", rendered_content.summary)
        if quoted_message and request.reply_in_thread:
            self._directory.open_thread(self._directory.stored_messages[quoted_message])
        stored_message = self._directory.store_message(chat, message, request.msg_type, request.content)
        if card:
            card.stored_message = stored_message
        if request.uuid:
            self._messages_by_uuid[request.uuid] = stored_message
        return stored_message

    def _parse_content(self, message_type: str, content: str) -> tuple[RenderedContent, Card | None]:
        if message_type in _UNMODELLED_MESSAGE_TYPES:
            self._channel.halt_unmodelled(f"{message_type} messages")
        if message_type not in ("text", "post", "interactive"):
            raise ErrorCode.INVALID_PARAMETER.to_api_error("invalid msg_type")
        if len(content.encode()) > self._channel.get_limit("text_bytes" if message_type == "text" else "card_bytes"):
            raise ErrorCode.CONTENT_TOO_LONG.to_api_error()
        try:
            content_json = decode_json(content, Json)
            if message_type == "interactive":
                return self._parse_card(content_json)
            return (render_text if message_type == "text" else render_post)(
                content_json, self._directory.names_by_id
            ), None
        except MalformedInputError as error:
            raise (
                ErrorCode.INVALID_CARD if message_type == "interactive" else ErrorCode.INVALID_PARAMETER
            ).to_api_error(str(error)) from None

    def _parse_card(self, card_json: Json) -> tuple[RenderedContent, Card | None]:
        if card_json.get("type") == "template":
            self._channel.halt_unmodelled("card templates")
        if card_json.get("type") == "card":
            card = self._card_api.get_unsent_card(convert_value(card_json.get("data"), _CardReference).card_id)
            return card.rendered, card
        return render_card(card_json, self._directory.names_by_id, self._channel.get_limit("card_tables")), None

    def _get_target_message(self, call: ApiCall) -> FeishuMessage:
        return self._directory.get_message(call.path_parameters["message"])

    def _get_bot_message(self, call: ApiCall) -> FeishuMessage:
        stored_message = self._get_target_message(call)
        if stored_message.message.author:
            raise ErrorCode.NOT_THE_SENDER.to_api_error()
        return stored_message
