"""The Bot API methods that act on a chat."""

import math

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message
from dshsim.channels.telegram.catalog import CHAT_ACTIONS, REACTIONS
from dshsim.channels.telegram.content import parse_rich_text, parse_text
from dshsim.channels.telegram.conversation import TelegramConversation
from dshsim.channels.telegram.errors import BadRequestError, TelegramApiError, TooManyRequestsError
from dshsim.channels.telegram.keyboard import parse_keyboard
from dshsim.channels.telegram.parameters import MethodParameters
from dshsim.channels.telegram.rich_messages import MARKDOWN, MARKDOWN_WITHOUT_TAG_ESCAPES
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay

_NOT_MODIFIED_MESSAGE = (
    "message is not modified: specified new message content and reply markup are exactly the same as a current "
    "content and reply markup of the message"
)


class TelegramMessageApi:
    def __init__(self, channel: Channel) -> None:
        self.conversations: dict[int, TelegramConversation] = {}
        self._active_variants = channel.active_variants
        self._kernel = channel.kernel
        self._limits = limits = channel.limits
        self._global_bucket = TokenBucket(limits["overall_burst"].value, limits["overall_rate"].value)
        self.pending_callback_queries: dict[str, tuple[float, Chat]] = {}
        """The deadline and chat of each unanswered callback query, keyed by query ID."""

    def send_message(self, params: MethodParameters) -> Json:
        return self._post_message(params, *parse_text(params, self._limits, too_long_message="message is too long"))

    def send_rich_message(self, params: MethodParameters) -> Json:
        return self._post_message(params, *self._parse_rich_text(params))

    def send_rich_draft(self, params: MethodParameters) -> bool:
        text, _ = self._parse_rich_text(params, allow_empty=True)
        return self._record_draft(params, text)

    def send_draft(self, params: MethodParameters) -> bool:
        text, _ = parse_text(params, self._limits, too_long_message="MESSAGE_TOO_LONG", allow_empty=True)
        return self._record_draft(params, text)

    def edit_text(self, params: MethodParameters) -> Json:
        if "rich_message" in params.values:
            text, text_fields = self._parse_rich_text(params)
        else:
            text, text_fields = parse_text(params, self._limits, too_long_message="MESSAGE_TOO_LONG")
        return self._edit_message(params, *self._get_target_message(params, "edit"), text, text_fields)

    def edit_keyboard(self, params: MethodParameters) -> Json:
        conversation, message = self._get_target_message(params, "edit")
        text_fields = {name: value for name, value in conversation.contents[message].items() if name != "reply_markup"}
        return self._edit_message(params, conversation, message, message.text, text_fields)

    def delete_message(self, params: MethodParameters) -> bool:
        conversation, message = self._get_target_message(params, "delete")
        self._delete_from_chat(conversation, [message])
        return True

    def delete_messages(self, params: MethodParameters) -> bool:
        message_ids = params.get_json("message_ids", error_label="message_ids")
        if not isinstance(message_ids, list) or not message_ids:
            raise BadRequestError("message identifiers are not specified")
        if len(message_ids) > self._limits["delete_batch"].value:
            raise BadRequestError("too many message identifiers specified")
        conversation = self._get_conversation(params)
        messages = (
            conversation.find_message(params.with_values({"id": message_id}).get_integer("id"))
            for message_id in message_ids
        )
        self._delete_from_chat(conversation, [message for message in dict.fromkeys(messages) if message])
        return True

    def set_reaction(self, params: MethodParameters) -> bool:
        reactions = params.get_json("reaction", [], error_label="reaction types")
        if not isinstance(reactions, list) or not all(isinstance(reaction, dict) for reaction in reactions):
            raise BadRequestError("expected an Array of ReactionType")
        self._get_target_message(params, "react")
        if len(reactions) > 1:
            raise BadRequestError("REACTIONS_TOO_MANY")
        for reaction in reactions:
            emoji = str(reaction.get("emoji")).replace("\ufe0f", "")
            if reaction.get("type") != "custom_emoji" and emoji not in REACTIONS:
                raise BadRequestError("REACTION_INVALID")
        return True

    def send_chat_action(self, params: MethodParameters) -> bool:
        if params.get_string("action").lower() not in CHAT_ACTIONS:
            raise BadRequestError("wrong parameter action in request")
        self._get_conversation(params)
        return True

    def create_callback_query(self, chat: Chat) -> str:
        """Register a pending callback query for a click in `chat`, and return its ID."""
        query_id = str(self._kernel.get_rng("telegram").getrandbits(62))
        self.pending_callback_queries[query_id] = self._kernel.now + self._limits["callback_answer_time"].value, chat
        return query_id

    def answer_callback_query(self, params: MethodParameters) -> bool:
        query_id = params.get_string("callback_query_id")
        deadline, chat = self.pending_callback_queries.get(query_id, (0, None))
        if chat is None or self._kernel.now > deadline:
            raise BadRequestError("query is too old and response timeout expired or query ID is invalid")
        if len(params.get_string("text")) > self._limits["callback_answer_length"].value:
            raise BadRequestError("MESSAGE_TOO_LONG")
        del self.pending_callback_queries[query_id]
        chat.record_notice("toast", params.get_string("text"))
        return True

    def _parse_rich_text(self, params: MethodParameters, *, allow_empty: bool = False) -> tuple[str, Json]:
        dialect = MARKDOWN_WITHOUT_TAG_ESCAPES if "no-tag-escapes" in self._active_variants else MARKDOWN
        return parse_rich_text(params, self._limits, dialect, allow_empty=allow_empty)

    def _post_message(self, params: MethodParameters, text: str, text_fields: Json) -> Json:
        content = text_fields | parse_keyboard(params, self._limits)
        conversation = self._get_conversation(params)
        # No simulated chat has topics. A non-forum group ignores `message_thread_id`; a private chat validates it.
        if params.get_integer("message_thread_id") > 0 and not conversation.chat.is_group:
            raise BadRequestError("message thread not found")
        quoted_message = self._find_quoted_message(params, conversation)
        _enforce_rate_limits(self._kernel.now, self._global_bucket, *conversation.send_buckets)
        return conversation.serialize_message(conversation.post_message(None, text, content, quoted_message))

    def _record_draft(self, params: MethodParameters, text: str) -> bool:
        """Record `text` as a draft preview. Drafts are temporary, so no message is added to the chat."""
        chat = self._get_conversation(params).chat
        if chat.is_group:
            raise BadRequestError("TEXTDRAFT_PEER_INVALID")
        if not params.get_integer("draft_id"):
            raise BadRequestError("RANDOM_ID_INVALID")
        chat.draft_previews.append((self._kernel.now, text))
        chat.record_notice("draft", text)
        return True

    def _edit_message(
        self,
        params: MethodParameters,
        conversation: TelegramConversation,
        message: Message,
        text: str,
        text_fields: Json,
    ) -> Json:
        content = text_fields | parse_keyboard(params, self._limits)
        if message.author:
            raise BadRequestError("message can't be edited")
        if content == conversation.contents[message]:
            raise BadRequestError(_NOT_MODIFIED_MESSAGE)
        _enforce_rate_limits(self._kernel.now, conversation.edit_bucket)
        conversation.edit_message(message, text, content)
        return conversation.serialize_message(message)

    def _delete_from_chat(self, conversation: TelegramConversation, messages: list[Message]) -> None:
        """Delete `messages`. The bot is not an administrator, so in a group it may delete only its own messages."""
        for message in messages:
            if message.author and conversation.chat.is_group:
                raise BadRequestError("message can't be deleted")
            if self._kernel.now - message.sent_at > self._limits["delete_age"].value:
                raise BadRequestError("message can't be deleted for everyone")
        for message in messages:
            conversation.chat.delete_message(message)

    def _get_conversation(self, params: MethodParameters) -> TelegramConversation:
        conversation = self.conversations.get(params.get_integer("chat_id"))
        if conversation is None:
            raise BadRequestError("chat not found" if params.get_string("chat_id") else "chat_id is empty")
        if conversation.is_blocked:
            raise TelegramApiError(403, "Forbidden: bot was blocked by the user")
        return conversation

    def _get_target_message(self, params: MethodParameters, operation: str) -> tuple[TelegramConversation, Message]:
        conversation = self._get_conversation(params)
        message = conversation.find_message(params.get_integer("message_id"))
        if message is None:
            raise BadRequestError(f"message to {operation} not found")
        return conversation, message

    def _find_quoted_message(self, params: MethodParameters, conversation: TelegramConversation) -> Message | None:
        id_parameter_name = "reply_to_message_id"
        if "reply_parameters" in params.values:
            reply_parameters = params.get_json("reply_parameters", {}, error_label="reply parameters")
            if not isinstance(reply_parameters, dict):
                raise BadRequestError("object expected as reply parameters")
            params, id_parameter_name = params.with_values(reply_parameters), "message_id"
        message_id = params.get_integer(id_parameter_name)
        quoted_message = conversation.find_message(message_id)
        if message_id > 0 and not quoted_message and not params.get_boolean("allow_sending_without_reply"):
            raise BadRequestError("message to be replied not found")
        return quoted_message


def _enforce_rate_limits(now: float, *rate_limiters: TokenBucket) -> None:
    """Take a token from each of `rate_limiters`, or raise `TooManyRequestsError` and take none."""
    if delay_seconds := acquire_or_get_delay(now, *rate_limiters):
        raise TooManyRequestsError(math.ceil(delay_seconds))
