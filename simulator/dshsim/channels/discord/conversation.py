"""A chat as a Discord channel. Each change is applied to the chat model and published on the Gateway."""

from dataclasses import dataclass

import msgspec

from dshsim.channels.chat import Chat, Message, Person
from dshsim.channels.discord import content, objects
from dshsim.channels.discord.errors import build_api_error, build_invalid_form_error
from dshsim.channels.discord.gateway import DiscordGateway
from dshsim.channels.discord.markup import MENTION_PATTERN, render_mentions
from dshsim.channels.discord.objects import BOT_ID, BOT_NAME, EPHEMERAL_FLAG, GUILD_ID, SnowflakeGenerator
from dshsim.channels.wire.decoding import Json, convert_value

_REPLY_MESSAGE_TYPE = 19


class _MessageReference(msgspec.Struct):
    message_id: int | str
    fail_if_not_exists: bool | None = None


class _CreateOptions(msgspec.Struct):
    message_reference: _MessageReference | None = None
    nonce: int | str | None = None
    enforce_nonce: bool | None = None
    flags: int | None = None


@dataclass
class DiscordMessage:
    message: Message
    payload: Json


class DiscordConversation:
    def __init__(self, gateway: DiscordGateway, id_generator: SnowflakeGenerator, chat: Chat) -> None:
        self.chat = chat
        self.id = id_generator.generate_id()
        self.location_fields = {"channel_id": self.id} | ({"guild_id": GUILD_ID} if chat.is_group else {})
        self.posts: dict[Message, DiscordMessage] = {}
        self._gateway = gateway
        self._channel = gateway.channel
        self._id_generator = id_generator
        self._posts_by_id: dict[str, DiscordMessage] = {}
        self._posts_by_nonce: dict[str, DiscordMessage] = {}
        self._users_by_id = {BOT_ID: objects.build_user(None)} | {
            objects.compute_user_id(person): objects.build_user(person) for person in chat.members
        }
        self._names_by_id = {user_id: user["global_name"] or BOT_NAME for user_id, user in self._users_by_id.items()}

    @property
    def channel_object(self) -> Json:
        if not self.chat.is_group:
            return {"id": self.id, "type": 1, "flags": 0, "recipients": [objects.build_user(self.chat.members[0])]}
        channel_fields = {
            "name": f"group-{self.id[-4:]}",
            "position": 0,
            "permission_overwrites": [],
            "parent_id": None,
        }
        return {"id": self.id, "type": 0, "flags": 0, "guild_id": GUILD_ID} | channel_fields

    def get_post(self, message_id: str) -> DiscordMessage:
        post = self._posts_by_id.get(message_id)
        if post is None or post.message.is_deleted:
            raise build_api_error(10008)
        return post

    def post_user_message(self, person: Person, content_fields: Json, quoted_message: Message | None) -> Message:
        message = self.chat.post_message(
            person, render_mentions(content_fields["content"], self._names_by_id), quoted_message=quoted_message
        )
        post = self._store_message(message, content_fields)
        for _ in self._channel.faults.take_delivery_copies():
            self._publish_event("MESSAGE_CREATE", post)
        return message

    def create_message(self, body: Json, *, interaction_user: Person | None = None) -> DiscordMessage:
        """Post a bot message from `body`. Only an interaction response can be ephemeral, for `interaction_user`."""
        create_options = convert_value(body, _CreateOptions)
        nonce = "" if create_options.nonce is None else str(create_options.nonce)
        content.validate_length(self._channel, "nonce", nonce, "nonce_length")
        original_post = self._posts_by_nonce.get(nonce) if create_options.enforce_nonce else None
        if original_post and not self._channel.has_expired(original_post.message.sent_at, "nonce_time"):
            return original_post
        text, buttons = content.parse_content(self._channel, body, self._names_by_id)
        flags = (create_options.flags or 0) & (~0 if interaction_user else ~EPHEMERAL_FLAG)
        quoted_message, recipient = (
            self._resolve_reference(create_options.message_reference),
            interaction_user if flags & EPHEMERAL_FLAG else None,
        )
        message = self.chat.post_message(
            None, text, buttons=buttons, quoted_message=quoted_message, recipient=recipient
        )
        post = self._store_message(
            message,
            _extract_stored_fields(body) | {"flags": flags} | ({"nonce": create_options.nonce} if nonce else {}),
        )
        if nonce:
            self._posts_by_nonce[nonce] = post
        self._publish_event("MESSAGE_CREATE", post)
        return post

    def edit_message(self, post: DiscordMessage, body: Json) -> DiscordMessage:
        """Apply `body` to `post`. Fields that `body` omits are unchanged."""
        if post.message.author is not None:
            raise build_api_error(50005)
        text, buttons = content.parse_content(self._channel, post.payload | body, self._names_by_id)
        self.chat.edit_message(post.message, text, buttons=buttons)
        post.payload = (
            post.payload
            | _extract_stored_fields(body)
            | {"edited_timestamp": objects.format_timestamp(self._channel.kernel)}
        )
        self._publish_event("MESSAGE_UPDATE", post)
        return post

    def delete_message(self, post: DiscordMessage) -> None:
        if post.message.author is not None:
            raise build_api_error(50013 if self.chat.is_group else 50003)
        self.chat.delete_message(post.message)
        self._gateway.publish_message("MESSAGE_DELETE", {"id": post.payload["id"]} | self.location_fields)

    def _resolve_reference(self, reference: _MessageReference | None) -> Message | None:
        if reference is None:
            return None
        post = self._posts_by_id.get(str(reference.message_id))
        if post and not post.message.is_deleted:
            return post.message
        if reference.fail_if_not_exists is False:
            return None
        raise build_invalid_form_error("message_reference", "REPLIES_UNKNOWN_MESSAGE", "Unknown message")

    def _store_message(self, message: Message, content_fields: Json) -> DiscordMessage:
        message_payload: Json = {
            "id": self._id_generator.generate_id(),
            "channel_id": self.id,
            "type": 0,
            "author": objects.build_user(message.author),
            "content": "",
            "timestamp": objects.format_timestamp(self._channel.kernel),
            "edited_timestamp": None,
            "flags": 0,
        }
        message_payload |= dict.fromkeys(("pinned", "mention_everyone", "tts"), False)
        message_payload |= {
            key: [] for key in ("mention_roles", "attachments", "embeds", "components")
        } | content_fields
        mentioned_ids = MENTION_PATTERN.findall(message_payload["content"])
        if message.quoted_message:
            quoted_payload = self.posts[message.quoted_message].payload
            reference = {"type": 0, "message_id": quoted_payload["id"]} | self.location_fields
            referenced_message = {key: value for key, value in quoted_payload.items() if key != "referenced_message"}
            message_payload |= {
                "type": _REPLY_MESSAGE_TYPE,
                "message_reference": reference,
                "referenced_message": referenced_message,
            }
            # Discord's clients mention the author of the message that a user replies to.
            mentioned_ids += [quoted_payload["author"]["id"]] if message.author else []
        message_payload["mentions"] = [
            self._users_by_id[user_id] for user_id in dict.fromkeys(mentioned_ids) if user_id in self._users_by_id
        ]
        post = self.posts[message] = self._posts_by_id[message_payload["id"]] = DiscordMessage(message, message_payload)
        return post

    def _publish_event(self, event_name: str, post: DiscordMessage) -> None:
        context_fields = {"member": objects.build_membership()} if self.chat.is_group else {"channel_type": 1}
        self._gateway.publish_message(event_name, post.payload | self.location_fields | context_fields)


def _extract_stored_fields(body: Json) -> Json:
    stored_fields = {key: body[key] or [] for key in content.CONTENT_FIELDS if key in body}
    return stored_fields | {"content": (body["content"] or "").strip()} if "content" in body else stored_fields
