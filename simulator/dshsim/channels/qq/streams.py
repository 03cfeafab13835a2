"""QQ's streaming messages in direct chats. A stream is append-only."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Message
from dshsim.channels.qq.conversation import QQConversation, ReplyFields
from dshsim.channels.qq.errors import MALFORMED_REQUEST_CODE, build_api_error
from dshsim.channels.qq.identity import format_timestamp
from dshsim.channels.qq.messages import render_text
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay

_INPUT_STATE_DONE = 10


class _StreamFrame(ReplyFields):
    input_state: Literal[1, 10]
    index: int = 0
    content_type: str | None = None
    content_raw: str | None = None
    input_mode: Literal["append", "replace"] | None = None
    stream_msg_id: str | None = None


@dataclass
class _Stream:
    message: Message
    raw_text: str
    last_frame: _StreamFrame


class QQStreamApi:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._streams: dict[tuple[QQConversation, str], _Stream] = {}

    async def push_frame(self, call: ApiCall, conversation: QQConversation) -> Json:
        frame, kernel = call.decode_body(_StreamFrame), self._channel.kernel
        if acquire_or_get_delay(kernel.now, self._rate_limiter):
            raise build_api_error(50002)
        async with self._channel.faults.intercept_delivery("streams: push"):
            if stream_id := frame.stream_msg_id:
                self._extend_stream(conversation, stream_id, frame)
            else:
                stream_id = self._open_stream(conversation, frame)
            return {"id": stream_id, "timestamp": format_timestamp(kernel)}

    @cached_property
    def _rate_limiter(self) -> SlidingWindow:
        return SlidingWindow(self._channel.get_limit("stream_rate"), 1)

    def _open_stream(self, conversation: QQConversation, frame: _StreamFrame) -> str:
        if not (frame.msg_id or frame.event_id):
            raise build_api_error(40034024, "a stream must reply to something")
        raw_text = frame.content_raw or ""
        text = render_text(self._channel, raw_text, is_markdown=frame.content_type == "markdown")
        conversation.consume_quota(frame)
        message = conversation.chat.post_message(None, text)
        stream_id = conversation.register_message(message)
        self._streams[conversation, stream_id] = _Stream(message, raw_text, frame)
        return stream_id

    def _extend_stream(self, conversation: QQConversation, stream_id: str, frame: _StreamFrame) -> None:
        stream = self._streams.get((conversation, stream_id))
        if stream is None or stream.message.is_deleted:
            raise build_api_error(MALFORMED_REQUEST_CODE, "stream_msg_id is unknown")
        if stream.last_frame.input_state == _INPUT_STATE_DONE:
            raise build_api_error(40007, "the stream has ended")
        if frame.index <= stream.last_frame.index:
            raise build_api_error(
                MALFORMED_REQUEST_CODE, f"index {frame.index} does not follow {stream.last_frame.index}"
            )
        raw_text = ("" if frame.input_mode == "replace" else stream.raw_text) + (frame.content_raw or "")
        if not raw_text.startswith(stream.raw_text):
            raise build_api_error(40007, "the text does not begin with what the stream has shown")
        text = render_text(self._channel, raw_text, is_markdown=frame.content_type == "markdown")
        if text != stream.message.text:
            conversation.chat.edit_message(stream.message, text)
        stream.raw_text, stream.last_frame = raw_text, frame
