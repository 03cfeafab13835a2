"""The state of a QQ chat, with the reply windows and quotas that limit the bot's messages."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message
from dshsim.channels.qq.errors import build_api_error
from dshsim.channels.qq.identity import generate_id
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay


class ReplyFields(msgspec.Struct, kw_only=True):
    """The request fields that identify a reply's target. A message with neither id is proactive."""

    msg_id: str | None = None
    event_id: str | None = None
    msg_seq: int | None = None


@dataclass(frozen=True)
class ButtonAction:
    """The behaviour of a button on a click."""

    id: str
    is_command: bool
    """Whether a click sends the button's data as the user's message instead of an interaction event."""
    allowed_openids: list[str] | None
    """The openids of the users who may click the button, or None for all users."""


@dataclass
class _ReplyWindow:
    """The period after a user's message or click in which the bot may reply."""

    opened_at: float
    used_sequence_numbers: set[int] = field(default_factory=set)


class QQConversation:
    def __init__(self, channel: Channel, chat: Chat, openid: str) -> None:
        self.chat = chat
        self.openid = openid
        self.ids_by_message: dict[Message, str] = {}
        self.messages_by_id: dict[str, Message] = {}
        self.button_actions: dict[tuple[Message, Button], ButtonAction] = {}
        self._channel = channel
        self._chat_type = "group" if chat.is_group else "direct"
        self._reply_windows: dict[str, _ReplyWindow] = {}

    def register_message(self, message: Message) -> str:
        message_id = f"ROBOT1.0_{generate_id(self._channel.kernel)}"
        self.ids_by_message[message], self.messages_by_id[message_id] = message_id, message
        return message_id

    def open_reply_window(self, *target_ids: str) -> None:
        """Open one reply window for `target_ids`, which identify the same event and share its reply quota."""
        self._reply_windows |= dict.fromkeys(target_ids, _ReplyWindow(self._channel.kernel.now))

    def validate_reply_window(self, reply_fields: ReplyFields) -> _ReplyWindow | None:
        """Return the window of `reply_fields`, or None if proactive. Raise `ApiError` if it is unknown or expired."""
        if not (target_id := reply_fields.msg_id or reply_fields.event_id):
            return None
        if target_id not in self._reply_windows:
            raise build_api_error(40034024 if reply_fields.msg_id else 40034025)
        reply_window = self._reply_windows[target_id]
        if self._channel.has_expired(reply_window.opened_at, f"{self._chat_type}_reply_time"):
            raise build_api_error(
                40034005, f"a reply to what was said {self._channel.kernel.now - reply_window.opened_at:g} s ago"
            )
        return reply_window

    def consume_quota(self, reply_fields: ReplyFields) -> None:
        """Count `reply_fields` against its reply window or the proactive quota. Raise `ApiError` if not allowed."""
        reply_window, sequence_number = (
            self.validate_reply_window(reply_fields),
            1 if reply_fields.msg_seq is None else reply_fields.msg_seq,
        )
        if reply_window is None:
            self._consume_proactive_quota()
        elif sequence_number in reply_window.used_sequence_numbers:
            raise build_api_error(40054005, f"msg_seq {sequence_number} was used before")
        elif len(reply_window.used_sequence_numbers) >= self._channel.get_limit(f"{self._chat_type}_replies"):
            raise build_api_error(40034128, f"reply {len(reply_window.used_sequence_numbers) + 1} to one message")
        else:
            reply_window.used_sequence_numbers.add(sequence_number)

    def recall_message(self, message_id: str) -> None:
        message = self.messages_by_id.get(message_id)
        if message is None or message.author or message.is_deleted:
            raise build_api_error(40034024)
        if self._channel.has_expired(message.sent_at, "recall_time"):
            raise build_api_error(40064004)
        self.chat.delete_message(message)

    @cached_property
    def _proactive_rate_limiters(self) -> tuple[SlidingWindow, SlidingWindow]:
        return SlidingWindow(self._channel.get_limit("proactive_rate"), 60), SlidingWindow(
            self._channel.get_limit("proactive_quota"), 86_400
        )

    def _consume_proactive_quota(self) -> None:
        if "no-proactive" in self._channel.active_variants:
            raise build_api_error(40034105, "the bot may only reply")
        if acquire_or_get_delay(self._channel.kernel.now, *self._proactive_rate_limiters):
            raise build_api_error(40034100, "too many messages that reply to nothing")
