"""The Slack state of one chat. Thread replies appear in that chat in posting order."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.slack.blocks import MessageContent
from dshsim.channels.slack.markup import MarkupText, render_text
from dshsim.channels.slack.workspace import APP_ID, BOT_ID, BOT_USER_ID, TEAM_ID, compute_user_id
from dshsim.channels.wire.decoding import Json


@dataclass
class SlackMessage:
    """A chat message and its Slack-specific state."""

    message: Message
    ts: str
    thread_ts: str | None
    content: MessageContent
    actions: dict[Button, Json] = field(default_factory=dict)
    """The action of every button in any revision of the message, because a user may click an outdated revision."""
    reactions: set[str] = field(default_factory=set)
    stream_expires_at: float = 0

    @property
    def json(self) -> Json:
        author = self.message.author
        sender_fields = (
            {"user": compute_user_id(author)} if author else {"user": BOT_USER_ID, "bot_id": BOT_ID, "app_id": APP_ID}
        )
        thread_fields = {"thread_ts": self.thread_ts} if self.thread_ts else {}
        block_fields = {"blocks": self.content.blocks} if self.content.blocks else {}
        return (
            {"type": "message", **sender_fields, "team": TEAM_ID, "ts": self.ts, "text": self.content.text}
            | thread_fields
            | block_fields
        )


class SlackConversation:
    """The messages of one chat, indexed by Slack timestamp (`ts`)."""

    def __init__(self, chat: Chat, channel_id: str, names_by_id: Mapping[str, str]) -> None:
        self.chat = chat
        self.id = channel_id
        self._names_by_id = names_by_id
        self._posts_by_ts: dict[str, SlackMessage] = {}
        self._posts_by_message: dict[Message, SlackMessage] = {}
        self._bot_posts: list[SlackMessage] = []
        self._last_ts_microseconds = 0

    def generate_ts(self) -> str:
        """Return a message timestamp that is unique and increasing within this conversation."""
        self._last_ts_microseconds = max(self._last_ts_microseconds + 1, self.chat.kernel.unix_ms * 1000)
        return f"{self._last_ts_microseconds // 10**6}.{self._last_ts_microseconds % 10**6:06}"

    def find_post(self, ts: str | None) -> SlackMessage | None:
        """Return the message with timestamp `ts`, or None if it is unknown or deleted."""
        post = self._posts_by_ts.get(ts or "")
        return post if post and not post.message.is_deleted else None

    def get_post(self, message: Message) -> SlackMessage:
        return self._posts_by_message[message]

    def find_active_thread(self) -> SlackMessage | None:
        """Return the bot's latest message if it is in a group thread, else None. Users reply in that thread."""
        latest_post = next((post for post in reversed(self._bot_posts) if not post.message.is_deleted), None)
        return latest_post if latest_post and latest_post.thread_ts and self.chat.is_group else None

    def post_message(
        self, author: Person | None, content: MessageContent, parent_post: SlackMessage | None
    ) -> SlackMessage:
        """Post `content` as `author` (None for the bot), in the thread of `parent_post` if that is not None."""
        quoted_message = parent_post.message if parent_post else None
        message = self.chat.post_message(
            author, self._render_content(content), buttons=tuple(content.actions), quoted_message=quoted_message
        )
        thread_ts = (parent_post.thread_ts or parent_post.ts) if parent_post else None
        post = SlackMessage(message, self.generate_ts(), thread_ts, content, dict(content.actions))
        self._posts_by_ts[post.ts] = self._posts_by_message[message] = post
        if author is None and not message.is_lost:
            self._bot_posts.append(post)
            if (
                content.blocks
                and (fallback_text := render_text(MarkupText(content.text, "mrkdwn"), self._names_by_id))
                != message.text
            ):
                self.chat.record_notice("notification", fallback_text)
        return post

    def edit_message(self, post: SlackMessage, content: MessageContent) -> None:
        post.content = content
        post.actions |= content.actions
        self.chat.edit_message(post.message, self._render_content(content), buttons=tuple(content.actions))

    def _render_content(self, content: MessageContent) -> str:
        markup_texts = content.lines if content.blocks else [MarkupText(content.text, content.syntax)]
        return "\n".join(render_text(markup_text, self._names_by_id) for markup_text in markup_texts)
