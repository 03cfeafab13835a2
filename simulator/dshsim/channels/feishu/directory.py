"""The registry of Feishu's users, chats and messages, indexed by the ids that the bot receives."""

import hashlib
from dataclasses import dataclass, field

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message, Person
from dshsim.channels.feishu.errors import ErrorCode
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.rate_limiters import TokenBucket

APP_ID = "cli_a1b2c3d4e5f60718"
APP_SECRET = "dshsimFeishuAppSecret0123456789a"
BOT_NAME = "Sim"
BOT_OPEN_ID = "ou_b07b07b07b07b07b07b07b07b07b07b0"
TENANT_KEY = "2ed263bf32cf1651"


def compute_user_ids(person: Person) -> dict[str, str]:
    digest = hashlib.sha256(person.name.encode()).hexdigest()
    return {"open_id": f"ou_{digest[:32]}", "union_id": f"on_{digest[32:]}", "user_id": digest[:8]}


def generate_id(channel: Channel, prefix: str = "") -> str:
    return f"{prefix}{channel.kernel.get_rng('feishu').getrandbits(128):032x}"


def create_rate_limiter(channel: Channel, limit_name: str) -> TokenBucket:
    return TokenBucket(channel.get_limit(limit_name) * channel.get_limit("burst"), channel.get_limit(limit_name))


@dataclass(eq=False)
class FeishuMessage:
    """A chat message with its Feishu id, raw content and metadata."""

    id: str
    chat: Chat
    message: Message
    message_type: str
    content: str
    created_at_ms: int
    thread_fields: dict[str, str]
    """The `parent_id` and `root_id` of a reply, and the `thread_id` of a message in a thread."""
    edit_count: int = 0
    pending_click_count: int = 0
    reactions: dict[str, str] = field(default_factory=dict)


class FeishuDirectory:
    def __init__(self, channel: Channel) -> None:
        self.chat_ids: dict[Chat, str] = {}
        self.stored_messages: dict[Message, FeishuMessage] = {}
        self.chats_with_threads: set[Chat] = set()
        self.names_by_id = {BOT_OPEN_ID: BOT_NAME, "all": "all"}
        """The name that a mention displays, by open id."""
        self._channel = channel
        self._messages_by_id: dict[str, FeishuMessage] = {}
        self._chats_by_id: dict[str, Chat] = {}
        self._people_by_id: dict[tuple[str, str], Person] = {}
        """The users, by id type and id."""

    def register_chat(self, chat: Chat) -> None:
        self.chat_ids[chat] = generate_id(self._channel, "oc_")
        self._chats_by_id[self.chat_ids[chat]] = chat
        for person in chat.members:
            user_ids = compute_user_ids(person)
            self._people_by_id.update(dict.fromkeys(user_ids.items(), person))
            self.names_by_id[user_ids["open_id"]] = person.display_name

    def store_message(self, chat: Chat, message: Message, message_type: str, content: str) -> FeishuMessage:
        parent_message = self.stored_messages.get(message.quoted_message) if message.quoted_message else None
        thread_fields = (
            {"parent_id": parent_message.id, "root_id": parent_message.thread_fields.get("root_id", parent_message.id)}
            if parent_message
            else {}
        )
        if parent_message and "thread_id" in parent_message.thread_fields:
            thread_fields["thread_id"] = parent_message.thread_fields["thread_id"]
        stored_message = FeishuMessage(
            generate_id(self._channel, "om_"),
            chat,
            message,
            message_type,
            content,
            self._channel.kernel.unix_ms,
            thread_fields,
        )
        self.stored_messages[message] = self._messages_by_id[stored_message.id] = stored_message
        return stored_message

    def open_thread(self, root_message: FeishuMessage) -> None:
        """Assign a `thread_id` to `root_message`, which its replies inherit."""
        root_message.thread_fields.setdefault("thread_id", generate_id(self._channel, "omt_"))
        self.chats_with_threads.add(root_message.chat)

    def get_message(self, message_id: str) -> FeishuMessage:
        if message_id not in self._messages_by_id:
            raise ErrorCode.MESSAGE_UNKNOWN.to_api_error()
        if self._messages_by_id[message_id].message.is_deleted:
            raise ErrorCode.RECALLED.to_api_error()
        return self._messages_by_id[message_id]

    def get_chat(self, id_type: str, receive_id: str) -> Chat:
        if id_type == "chat_id":
            if chat := self._chats_by_id.get(receive_id):
                return chat
            raise ErrorCode.NOT_IN_CHAT.to_api_error()
        if id_type not in ("open_id", "union_id", "user_id", "email"):
            raise ErrorCode.INVALID_FIELD.to_api_error("receive_id_type")
        if person := self._people_by_id.get((id_type, receive_id)):
            return self._channel.open_chat(person)
        raise ErrorCode.USER_OUT_OF_RANGE.to_api_error()

    def serialize_message(self, stored_message: FeishuMessage) -> Json:
        author = stored_message.message.author
        sender_values = (
            (compute_user_ids(author)["open_id"], "open_id", "user") if author else (APP_ID, "app_id", "app")
        )
        return {
            "message_id": stored_message.id,
            **stored_message.thread_fields,
            "chat_id": self.chat_ids[stored_message.chat],
            "msg_type": stored_message.message_type,
            "create_time": str(stored_message.created_at_ms),
            "deleted": False,
            "updated": stored_message.edit_count > 0,
            "sender": dict(zip(("id", "id_type", "sender_type"), sender_values, strict=True), tenant_key=TENANT_KEY),
            "body": {"content": stored_message.content},
        }
