"""The Web API methods that stream a message into a thread in chunks."""

from dshsim.channels.channel import Channel
from dshsim.channels.slack.arguments import MethodArguments
from dshsim.channels.slack.blocks import BlockParser, MessageContent
from dshsim.channels.slack.conversation import SlackConversation, SlackMessage
from dshsim.channels.slack.directory import SlackDirectory
from dshsim.channels.slack.errors import build_api_error
from dshsim.channels.slack.markup import MarkupText
from dshsim.channels.slack.messages import SlackMessageApi, serialize_post
from dshsim.channels.wire.decoding import Json, UnmodelledFeatureError, convert_value, parse_json


class SlackStreamApi:
    def __init__(self, channel: Channel, directory: SlackDirectory, message_api: SlackMessageApi) -> None:
        self._channel = channel
        self._directory = directory
        self._message_api = message_api

    async def start_stream(self, arguments: MethodArguments) -> Json:
        arguments.require_fields("channel", "thread_ts")
        conversation, text = self._directory.get_conversation(arguments.channel), self._parse_text(arguments)
        parent_post = conversation.find_post(arguments.thread_ts)
        if not parent_post:
            raise build_api_error("invalid_thread_ts")
        for field_name in "recipient_team_id", "recipient_user_id":
            if conversation.chat.is_group and not getattr(arguments, field_name):
                raise build_api_error(f"missing_{field_name}")
        async with self._channel.faults.intercept_delivery("streams: start"):
            post = self._message_api.post_and_publish(conversation, MessageContent(text, "markdown"), parent_post)
            post.stream_expires_at = self._channel.kernel.now + self._channel.get_limit("stream_lifetime")
        return {"channel": conversation.id, "ts": post.ts}

    async def append_stream(self, arguments: MethodArguments) -> Json:
        (conversation, post), text = self._get_open_stream(arguments), self._parse_text(arguments)
        if not text:
            raise build_api_error("no_text")
        async with self._channel.faults.intercept_delivery("streams: append"):
            conversation.edit_message(post, MessageContent(post.content.text + text, "markdown"))
        return {"channel": conversation.id, "ts": post.ts}

    async def stop_stream(self, arguments: MethodArguments) -> Json:
        """Handle `chat.stopStream`. `arguments.blocks` are displayed below the streamed text."""
        (conversation, post), text = self._get_open_stream(arguments), self._parse_text(arguments)
        content = BlockParser(self._channel.limits).parse_blocks(arguments.blocks or [])
        async with self._channel.faults.intercept_delivery("streams: stop"):
            post.stream_expires_at = 0
            content.text, content.syntax = post.content.text + text, "markdown"
            content.lines.insert(0, MarkupText(content.text, "markdown"))
            self._message_api.edit_and_publish(conversation, post, content)
        return serialize_post(conversation, post)

    def _get_open_stream(self, arguments: MethodArguments) -> tuple[SlackConversation, SlackMessage]:
        arguments.require_fields("channel", "ts")
        conversation, post = self._directory.get_post(arguments.channel, arguments.ts)
        if post.message.author:
            raise build_api_error("message_not_owned_by_app")
        if self._channel.kernel.now >= post.stream_expires_at:
            raise build_api_error("message_not_in_streaming_state")
        return conversation, post

    def _parse_text(self, arguments: MethodArguments) -> str:
        chunks = arguments.chunks or []
        chunks = convert_value(parse_json(chunks) if isinstance(chunks, str) else chunks, list[Json])
        text = arguments.markdown_text + "".join(map(_get_chunk_text, chunks))
        if len(text) > self._channel.get_limit("markdown_length"):
            raise build_api_error("msg_too_long")
        return text


def _get_chunk_text(chunk: Json) -> str:
    match chunk:
        case {"type": "markdown_text", "text": str(text)}:
            return text
        case {"type": "task_update" | "plan_update" | "blocks" as chunk_type}:
            raise UnmodelledFeatureError(f"{chunk_type} chunks")
    raise build_api_error("invalid_chunks")
