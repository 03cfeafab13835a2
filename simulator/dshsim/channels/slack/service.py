"""The Slack channel, which converts user actions into Socket Mode envelopes."""

from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.slack import workspace
from dshsim.channels.slack.api import SlackApi
from dshsim.channels.slack.blocks import MessageContent
from dshsim.channels.slack.directory import SlackDirectory
from dshsim.channels.slack.limits import LIMITS, VARIANTS
from dshsim.channels.slack.markup import decode_entities, encode_typed_text
from dshsim.channels.slack.socket_mode import SocketModeServer
from dshsim.channels.slack.workspace import APP_ID, APP_TOKEN, BOT_TOKEN, BOT_USER_ID, FILE_HOST, TEAM_ID, WEBHOOK_HOST
from dshsim.kernel import Kernel


class Slack(Channel):
    """Slack's Web API, with Socket Mode."""

    name = "slack"
    title = "Slack"
    hosts = (workspace.API_HOST, workspace.SOCKET_HOST, FILE_HOST, WEBHOOK_HOST)
    features = frozenset({"groups", "buttons", "quotes"})
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._directory = SlackDirectory(self)
        self._socket_server = SocketModeServer(self)
        self.secrets |= {BOT_TOKEN, APP_TOKEN}
        SlackApi(self, self._directory, self._socket_server)

    @property
    def bot_identity(self) -> Mapping[str, str]:
        id_fields = {"id": BOT_USER_ID, "bot_id": workspace.BOT_ID, "app_id": APP_ID, "team_id": TEAM_ID}
        return id_fields | {"token": BOT_TOKEN, "app_token": APP_TOKEN, "name": workspace.BOT_NAME}

    @property
    def is_listening(self) -> bool:
        return bool(self._socket_server.open_sockets)

    def get_user_id(self, person: Person) -> str:
        return workspace.compute_user_id(person)

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        """Post `text` as `person` and publish its events. With `quoted_message`, reply in that message's thread."""
        encoded_text = (
            f"<@{BOT_USER_ID}> {encode_typed_text(text)}".rstrip() if mentions_bot else encode_typed_text(text)
        )
        conversation = self._directory.conversations[chat]
        parent_post = conversation.get_post(quoted_message) if quoted_message else conversation.find_active_thread()
        post = conversation.post_message(person, MessageContent(encoded_text, "tokens"), parent_post)
        if encoded_text.startswith("/"):
            self.record_trace(
                "holds back a text that starts with / as an unknown slash command; a space before it passes"
            )
            return post.message
        event = post.json | {"client_msg_id": self.kernel.generate_uuid("slack")}
        if chat.is_group and mentions_bot:
            self._socket_server.publish_event(
                conversation, event | {"type": "app_mention"}, len(self.faults.take_delivery_copies())
            )
        self._socket_server.publish_message(
            conversation, event, 1 if chat.is_group else len(self.faults.take_delivery_copies())
        )
        return post.message

    def add_link_markup(self, text: str) -> str:
        return decode_entities(encode_typed_text(text))

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        """Send an audio clip from `person` to `chat`, because Slack has no stickers."""
        conversation = self._directory.conversations[chat]
        post = conversation.post_message(person, MessageContent(), conversation.find_active_thread())
        file_url = self.build_url("https", FILE_HOST, f"/files-pri/{TEAM_ID}-F0DSHSIM001/clip.m4a")
        audio_file = {
            "id": "F0DSHSIM001",
            "name": "clip.m4a",
            "mimetype": "audio/mp4",
            "size": 4096,
            "url_private": file_url,
        }
        event = post.json | {"subtype": "file_share", "files": [audio_file]}
        self._socket_server.publish_message(
            conversation, event, 1 if chat.is_group else len(self.faults.take_delivery_copies())
        )
        return post.message

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        conversation = self._directory.conversations[chat]
        post, action_ts = conversation.get_post(message), conversation.generate_ts()
        container = {"type": "message", "channel_id": conversation.id, "message_ts": post.ts, "is_ephemeral": False}
        payload = {
            "type": "block_actions",
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID, "domain": "dshsim"},
            "user": {"id": self.get_user_id(person), "name": person.display_name, "team_id": TEAM_ID},
            "channel": {"id": conversation.id},
            "container": container | ({"thread_ts": post.thread_ts} if post.thread_ts else {}),
            "message": post.json,
            "trigger_id": f"{action_ts}.{conversation.id}",
            "response_url": self.build_url("https", WEBHOOK_HOST, f"/actions/{TEAM_ID}/{action_ts}/response_url"),
            "actions": [post.actions[button] | {"action_ts": action_ts}],
        }
        self._socket_server.publish_interaction(payload)

    def _register_chat(self, chat: Chat) -> None:
        self._directory.register_chat(chat)
