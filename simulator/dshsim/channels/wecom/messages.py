"""Handling of the bot's outgoing messages: callback replies, streams, pushes and cards."""

import re
from dataclasses import dataclass, field

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message
from dshsim.channels.markup.commonmark import Dialect, render_markdown
from dshsim.channels.wecom.cards import get_card_buttons, render_card_text, validate_card
from dshsim.channels.wecom.frames import (
    INVALID_REQ_ID,
    INVALID_TYPE,
    STREAM_EXPIRED,
    CardUpdate,
    OutgoingMessage,
    RateLimitError,
    StreamChunk,
    TemplateCard,
    WecomApiError,
)
from dshsim.channels.wire.decoding import MalformedInputError, UnmodelledFeatureError
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay

_MARKDOWN_DIALECT = Dialect(tags=frozenset({"br", "font", "think"}), token_pattern=re.compile(r"<@([\w.@-]++)>"))


@dataclass
class WecomChatState:
    chat: Chat
    rate_limiters: tuple[SlidingWindow, SlidingWindow]
    has_inbound_message: bool = False


@dataclass
class _StreamState:
    message: Message
    opened_at: float
    updated_at: float
    is_finished: bool


@dataclass
class _CallbackState:
    conversation: WecomChatState
    sent_at: float
    clicked_message: Message | None
    streams: dict[str, _StreamState] = field(default_factory=dict)


class WecomMessageHandler:
    def __init__(self, channel: Channel) -> None:
        self.task_ids: dict[Message, str] = {}
        self._channel = channel
        self._conversations: dict[str, WecomChatState] = {}
        self._callbacks: dict[str, _CallbackState] = {}
        self._used_task_ids: set[str] = set()

    def register_chat(self, chat_id: str, chat: Chat) -> None:
        rate_limiters = (
            SlidingWindow(self._channel.get_limit("minute_rate"), 60),
            SlidingWindow(self._channel.get_limit("hour_rate"), 3600),
        )
        self._conversations[chat_id] = WecomChatState(chat, rate_limiters)

    def create_callback(self, chat_id: str, clicked_message: Message | None) -> str:
        """Register a callback in `chat_id` and return its `req_id`. `clicked_message` is set for a button click."""
        conversation, req_id = self._conversations[chat_id], self._channel.kernel.generate_uuid("wecom")
        conversation.has_inbound_message = True
        self._callbacks[req_id] = _CallbackState(conversation, self._channel.kernel.now, clicked_message)
        return req_id

    def handle_reply(self, req_id: str, outgoing_message: OutgoingMessage) -> None:
        callback = self._require_callback(req_id, "reply_window")
        if outgoing_message.msgtype not in ("stream", "stream_with_template_card"):
            self._post_complete_message(callback.conversation, outgoing_message)
            return
        card = outgoing_message.template_card if outgoing_message.msgtype != "stream" else None
        if card:
            self._validate_new_card(card)
        self._apply_stream_chunk(callback, _require_field(outgoing_message.stream, "stream"))
        if card:
            self._post_card(callback.conversation, card)

    def handle_push(self, outgoing_message: OutgoingMessage) -> None:
        conversation = self._conversations.get(outgoing_message.chatid)
        if not (conversation and conversation.has_inbound_message):
            self._channel.record_trace("takes no push to a chat that has never written to the bot")
            raise RateLimitError
        self._post_complete_message(conversation, outgoing_message)

    def update_card(self, req_id: str, card_update: CardUpdate) -> None:
        callback, card = self._require_callback(req_id, "card_update_time"), card_update.template_card
        if not callback.clicked_message:
            raise WecomApiError(INVALID_REQ_ID, "invalid req_id")
        validate_card(self._channel, card)
        if (
            card_update.response_type != "update_template_card"
            or card.task_id != self.task_ids[callback.clicked_message]
        ):
            raise MalformedInputError("invalid response_type or task_id")
        callback.conversation.chat.edit_message(
            callback.clicked_message, render_card_text(card), buttons=get_card_buttons(card)
        )

    def _require_callback(self, req_id: str, limit_name: str) -> _CallbackState:
        callback = self._callbacks.get(req_id)
        if not callback or self._channel.has_expired(callback.sent_at, limit_name):
            raise WecomApiError(INVALID_REQ_ID, "invalid req_id")
        return callback

    def _post_complete_message(self, conversation: WecomChatState, outgoing_message: OutgoingMessage) -> None:
        match outgoing_message.msgtype:
            case "markdown":
                text = _require_field(outgoing_message.markdown, "markdown").content
                self._post_text(
                    conversation, self._render_markdown(_require_field(text, "markdown.content"), "markdown.content")
                )
            case "template_card":
                card = _require_field(outgoing_message.template_card, "template_card")
                self._validate_new_card(card)
                self._post_card(conversation, card)
            case "file" | "image" | "voice" | "video":
                raise UnmodelledFeatureError(f"{outgoing_message.msgtype} messages")
            case _:
                raise WecomApiError(INVALID_TYPE, "invalid message type")

    def _validate_new_card(self, card: TemplateCard) -> None:
        validate_card(self._channel, card)
        if card.task_id and card.task_id in self._used_task_ids:
            raise MalformedInputError("task_id has been used")

    def _post_card(self, conversation: WecomChatState, card: TemplateCard) -> None:
        self.task_ids[self._post_text(conversation, render_card_text(card), get_card_buttons(card))] = card.task_id
        self._used_task_ids.add(card.task_id)

    def _post_text(self, conversation: WecomChatState, text: str, buttons: tuple[Button, ...] = ()) -> Message:
        if acquire_or_get_delay(self._channel.kernel.now, *conversation.rate_limiters):
            raise RateLimitError
        return conversation.chat.post_message(None, text, buttons=buttons)

    def _apply_stream_chunk(self, callback: _CallbackState, chunk: StreamChunk) -> None:
        if chunk.msg_item:
            raise UnmodelledFeatureError("images in a stream")
        channel, chat, now = self._channel, callback.conversation.chat, self._channel.kernel.now
        text = self._render_markdown(chunk.content or "", "stream.content")
        stream = callback.streams.get(_require_field(chunk.id, "stream.id"))
        if stream is None or stream.message.is_lost:
            callback.streams[chunk.id] = _StreamState(
                self._post_text(callback.conversation, text), now, now, chunk.finish
            )
        elif stream.is_finished:
            channel.record_trace("ignores a frame for a finished stream")
        elif limit_minutes := self._get_exceeded_limit_minutes(stream):
            if "silent-stream-expiry" not in channel.active_variants:
                raise WecomApiError(
                    STREAM_EXPIRED, f"stream message update expired (>{limit_minutes:g} minutes), cannot update"
                )
            channel.record_trace("acknowledges and drops a frame for an expired stream")
            with channel.faults.drop_deliveries():
                chat.edit_message(stream.message, text)
        else:
            stream.updated_at, stream.is_finished = now, chunk.finish
            if text and text != stream.message.text:
                chat.edit_message(stream.message, text)

    def _get_exceeded_limit_minutes(self, stream: _StreamState) -> float | None:
        """Return the time limit in minutes that `stream` has exceeded, or None if it has not expired."""
        uses_idle_expiry = "idle-stream-expiry" in self._channel.active_variants
        started_at, limit_name = (
            (stream.updated_at, "stream_idle_time") if uses_idle_expiry else (stream.opened_at, "stream_lifetime")
        )
        return self._channel.get_limit(limit_name) / 60 if self._channel.has_expired(started_at, limit_name) else None

    def _render_markdown(self, text: str, field_name: str) -> str:
        text_bytes, max_bytes = text.encode(), int(self._channel.get_limit("text_bytes"))
        if len(text_bytes) > max_bytes and "long-text-cut" not in self._channel.active_variants:
            raise MalformedInputError(f"{field_name} exceed max length {max_bytes}")
        return render_markdown(text_bytes[:max_bytes].decode(errors="ignore"), _MARKDOWN_DIALECT, self._render_mention)

    def _render_mention(self, mention_match: re.Match[str]) -> str:
        person = self._channel.people_by_id.get(mention_match[1])
        return f"@{person.display_name}" if person else mention_match[0]


def _require_field[T](value: T | None, field_name: str) -> T:
    if not value:
        raise MalformedInputError(f"missing {field_name}")
    return value
