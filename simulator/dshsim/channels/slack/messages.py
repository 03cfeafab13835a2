"""The Web API methods that post, update and delete the bot's messages."""

from collections.abc import Iterator

from dshsim.channels.channel import Channel
from dshsim.channels.slack.arguments import MethodArguments
from dshsim.channels.slack.blocks import BlockParser, MessageContent
from dshsim.channels.slack.conversation import SlackConversation, SlackMessage
from dshsim.channels.slack.directory import SlackDirectory
from dshsim.channels.slack.errors import build_api_error, build_rate_limit_error
from dshsim.channels.slack.socket_mode import SocketModeServer
from dshsim.channels.wire.decoding import Json, UnmodelledFeatureError
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay

_TRUNCATION_WARNING = {"warning": "message_truncated", "response_metadata": {"warnings": ["message_truncated"]}}


class SlackMessageApi:
    def __init__(self, channel: Channel, directory: SlackDirectory, socket_server: SocketModeServer) -> None:
        self._channel = channel
        self._directory = directory
        self._socket_server = socket_server
        self._rate_limiters: dict[str, TokenBucket] = {}

    async def post_message(self, arguments: MethodArguments) -> Json:
        """Handle `chat.postMessage`. If `thread_ts` is unknown, post at the top level of the chat without an error."""
        arguments.require_fields("channel")
        conversation, content = (
            self._directory.get_or_open_conversation(arguments.channel),
            self._parse_content(arguments),
        )
        self._enforce_rate_limit(conversation)
        content_parts, max_length = [content], int(self._channel.get_limit("post_length"))
        if arguments.text and not content.blocks:
            text_parts = _split_text(content.text[:max_length], self._channel.get_limit("post_part_length"))
            content_parts = [MessageContent(text, content.syntax) for text in text_parts]
        async with self._channel.faults.intercept_delivery("messages: post"):
            for content_part in content_parts:
                post = self.post_and_publish(conversation, content_part, conversation.find_post(arguments.thread_ts))
        return serialize_post(conversation, post) | (_TRUNCATION_WARNING if len(content.text) > max_length else {})

    async def update_message(self, arguments: MethodArguments) -> Json:
        conversation, post = self._get_bot_post(arguments, "cant_update_message")
        content = self._parse_content(arguments)
        if len(str(arguments.text)) > self._channel.get_limit("update_length"):
            raise build_api_error("msg_too_long")
        if self._channel.kernel.now < post.stream_expires_at:
            raise build_api_error("streaming_state_conflict")
        async with self._channel.faults.intercept_delivery("messages: update"):
            self.edit_and_publish(conversation, post, content)
        return serialize_post(conversation, post) | {"text": content.text}

    def delete_message(self, arguments: MethodArguments) -> Json:
        conversation, post = self._get_bot_post(arguments, "cant_delete_message")
        conversation.chat.delete_message(post.message)
        self._publish_change(conversation, {"subtype": "message_deleted", "deleted_ts": post.ts}, post.json)
        return {"channel": conversation.id, "ts": post.ts}

    def set_reaction(self, arguments: MethodArguments, *, should_add: bool) -> Json:
        arguments.require_fields("channel", "timestamp", "name")
        _, post = self._directory.get_post(arguments.channel, arguments.timestamp)
        if (arguments.name in post.reactions) == should_add:
            raise build_api_error("already_reacted" if should_add else "no_reaction")
        post.reactions ^= {arguments.name}
        return {}

    def set_status(self, arguments: MethodArguments) -> Json:
        arguments.require_fields("channel_id", "thread_ts")
        if not self._directory.get_conversation(arguments.channel_id).find_post(arguments.thread_ts):
            raise build_api_error("invalid_thread_ts")
        return {}

    def post_and_publish(
        self, conversation: SlackConversation, content: MessageContent, parent_post: SlackMessage | None
    ) -> SlackMessage:
        """Post `content` as the bot and publish the message event, which the bot also receives."""
        post = conversation.post_message(None, content, parent_post)
        self._socket_server.publish_message(conversation, post.json)
        return post

    def edit_and_publish(self, conversation: SlackConversation, post: SlackMessage, content: MessageContent) -> None:
        """Replace the content of `post` with `content` and publish a `message_changed` event."""
        previous_message = post.json
        conversation.edit_message(post, content)
        self._publish_change(conversation, {"subtype": "message_changed", "message": post.json}, previous_message)

    def _publish_change(self, conversation: SlackConversation, change_fields: Json, previous_message: Json) -> None:
        event = {
            "type": "message",
            "hidden": True,
            "ts": conversation.generate_ts(),
            "previous_message": previous_message,
        }
        self._socket_server.publish_message(conversation, event | change_fields)

    def _get_bot_post(self, arguments: MethodArguments, error_code: str) -> tuple[SlackConversation, SlackMessage]:
        arguments.require_fields("channel", "ts")
        conversation, post = self._directory.get_post(arguments.channel, arguments.ts)
        if post.message.author:
            raise build_api_error(error_code)
        return conversation, post

    def _parse_content(self, arguments: MethodArguments) -> MessageContent:
        if arguments.attachments not in (None, [], "", "[]"):
            raise UnmodelledFeatureError("legacy attachments")
        if arguments.markdown_text and (arguments.text or arguments.blocks):
            raise build_api_error("markdown_text_conflict")
        if len(arguments.markdown_text) > self._channel.get_limit("markdown_length"):
            raise build_api_error("msg_too_long")
        content = BlockParser(self._channel.limits).parse_blocks(arguments.blocks or [])
        content.text = arguments.markdown_text or str(arguments.text)
        if arguments.markdown_text:
            content.syntax = "markdown"
        elif str(arguments.mrkdwn).lower() in ("false", "0"):
            content.syntax = "tokens"
        if not (content.text or content.blocks):
            raise build_api_error("no_text")
        return content

    def _enforce_rate_limit(self, conversation: SlackConversation) -> None:
        get_limit = self._channel.get_limit
        rate_limiter = self._rate_limiters.setdefault(
            conversation.id, TokenBucket(get_limit("post_burst"), get_limit("post_rate"))
        )
        if retry_after := acquire_or_get_delay(self._channel.kernel.now, rate_limiter):
            raise build_rate_limit_error(retry_after)


def serialize_post(conversation: SlackConversation, post: SlackMessage) -> Json:
    return {"channel": conversation.id, "ts": post.ts, "message": post.json}


def _split_text(text: str, max_length: float) -> Iterator[str]:
    """Split `text` into parts of at most `max_length`, after a newline if possible and never inside an entity."""
    while len(text) > max_length:
        split_index = text.rfind("\n", 0, int(max_length)) + 1 or int(max_length)
        if (entity_start := text.rfind("&", max(split_index - len("&amp"), 1), split_index)) > 0 and text[
            split_index - 1
        ] != "\n":
            split_index = entity_start
        yield text[:split_index]
        text = text[split_index:]
    yield text
