"""The chat model shared by all channels: the messages visible to users, in display order, with edits applied."""

import math
from dataclasses import dataclass, field

from dshsim.channels.faults import ChannelFaults
from dshsim.kernel import Kernel


@dataclass(frozen=True)
class Person:
    name: str
    """The name used in scenarios."""
    display_name: str
    """The name shown by the chat service."""


@dataclass(frozen=True)
class Button:
    label: str
    value: str
    url: str = field(default="", compare=False)
    """The target of a link button."""


@dataclass(eq=False)
class Message:
    number: int
    """The 1-based position in the chat."""
    author: Person | None
    """The sender, or None for the bot."""
    text: str
    """The plain text, after rendering the markup."""
    sent_at: float
    changed_at: float
    buttons: tuple[Button, ...] = ()
    quoted_message: Message | None = None
    is_deleted: bool = False
    is_lost: bool = False
    """Whether the service accepted the message but did not display it."""
    recipient: Person | None = None
    """The only member to whom the message is visible, or None for all members."""

    def is_visible_to(self, viewer: Person | None) -> bool:
        """Return whether the message is visible to `viewer`. A `viewer` of None matches any member."""
        return viewer is None or self.recipient in (None, viewer)


@dataclass(eq=False)
class Chat:
    """A conversation with the bot. Channels modify it only through these methods, which trace each change."""

    kernel: Kernel = field(repr=False)
    faults: ChannelFaults = field(repr=False)
    members: tuple[Person, ...]
    is_group: bool = False
    messages: list[Message] = field(default_factory=list)
    drop_timestamps: list[float] = field(default_factory=list)
    closed_since: float = math.inf
    """The time since which the service rejects the bot's messages, until a user sends another message."""
    bot_text_history: list[tuple[float, str]] = field(default_factory=list)
    """The timestamp and text of every version of the bot's messages, including edited and deleted ones."""
    bot_message_history: list[Message] = field(default_factory=list)
    """The message of each item of `bot_text_history`, at the same index."""
    draft_previews: list[tuple[float, str]] = field(default_factory=list)
    """The timestamp and text of each transient draft. Drafts are not modelled, so none is among `messages`."""
    revision: int = 0
    """Incremented by every post, edit and deletion."""
    notices: list[tuple[float, str]] = field(default_factory=list)
    """The timestamp and text of each toast, notification, draft and link URL. None counts as a delivered message."""

    @property
    def title(self) -> str:
        member_names = ", ".join(person.name for person in self.members)
        return f"group of {member_names}" if self.is_group else member_names

    @property
    def visible_messages(self) -> list[Message]:
        return [message for message in self.messages if not (message.is_deleted or message.is_lost)]

    def post_message(
        self,
        author: Person | None,
        text: str,
        *,
        buttons: tuple[Button, ...] = (),
        quoted_message: Message | None = None,
        recipient: Person | None = None,
    ) -> Message:
        message = Message(
            len(self.messages) + 1, author, text, self.kernel.now, self.kernel.now, buttons, quoted_message
        )
        message.recipient = recipient
        message.is_lost = author is None and self._record_drop_if_active()
        self.messages.append(message)
        sender_label = author.name if author else "bot"
        receiver_label = "bot" if author and not self.is_group else self.title
        if recipient and self.is_group:
            receiver_label += f", only {recipient.name}"
        self._record_change(f"{sender_label} → {receiver_label}", message)
        return message

    def edit_message(self, message: Message, text: str, *, buttons: tuple[Button, ...] = ()) -> None:
        if self._record_drop_if_active():
            return
        message.text, message.buttons, message.changed_at = text, buttons, self.kernel.now
        self._record_change(f"bot → {self.title}, edits message {message.number}", message)

    def delete_message(self, message: Message) -> None:
        message.is_deleted, message.changed_at = True, self.kernel.now
        self._record_change(f"bot → {self.title}, deletes message {message.number}", message)

    def record_notice(self, notice_type: str, text: str) -> None:
        """Record user-visible `text` that is outside any message body. `notice_type` is its label in the trace."""
        if text and not self.faults.is_dropping:
            self.notices.append((self.kernel.now, text))
            self.kernel.trace.record("chat", f"bot → {self.title}, {notice_type}: {text}", is_routine=True)

    def _record_drop_if_active(self) -> bool:
        if self.faults.is_dropping:
            self.drop_timestamps.append(self.kernel.now)
        return self.faults.is_dropping

    def _record_change(self, change_description: str, message: Message) -> None:
        self.revision += 1
        if message.is_lost:
            return
        formatted_text = format_message(message)
        if message.author is None and not message.is_deleted:
            self.bot_text_history.append((self.kernel.now, formatted_text))
            self.bot_message_history.append(message)
        self.kernel.trace.record("chat", f"{change_description}: {formatted_text}")
        for button in () if message.is_deleted else message.buttons:
            self.record_notice("link button", button.url)


def format_message(message: Message) -> str:
    """Return the text of `message`, followed by its button labels in brackets."""
    if not message.buttons:
        return message.text
    return " ".join([message.text, *(f"[{button.label}]" for button in message.buttons)])
