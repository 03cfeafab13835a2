"""The control API's requests and handlers for user actions on one channel."""

import asyncio
from typing import Annotated

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message, Person
from dshsim.cordis import Json
from dshsim.errors import UsageError

_UserName = Annotated[str, msgspec.Meta(min_length=1, max_length=64)]
_NonEmptyText = Annotated[str, msgspec.Meta(min_length=1)]
_POLL_INTERVAL_SECONDS = 0.05


class _ChatRequest(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    person: _UserName
    group: Annotated[list[_UserName], msgspec.Meta(min_length=1)] | None = None
    """The members of the group chat, or None for the direct chat of `person`."""


class SendMessageRequest(_ChatRequest):
    text: _NonEmptyText
    mention: bool = False


class ClickButtonRequest(_ChatRequest):
    label: _NonEmptyText
    message: int | None = None


class ReadMessagesRequest(_ChatRequest):
    after: int = 0
    wait_for: str | None = None
    timeout: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 10


class ChatController:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._group_chats: dict[frozenset[str], Chat] = {}

    def send_message(self, request: SendMessageRequest) -> Json:
        sender = _create_user(request.person)
        message = self._channel.send_user_text(
            self._resolve_chat(request), sender, request.text, mentions_bot=request.mention
        )
        return {"message": _serialize_message(message), "user_id": self._channel.get_user_id(sender)}

    def click_button(self, request: ClickButtonRequest) -> Json:
        self._channel.require_feature("buttons")
        chat = self._resolve_chat(request)
        messages = [message for message in reversed(chat.visible_messages) if request.message in (None, message.number)]
        message_button_pairs = [(message, button) for message in messages for button in message.buttons]
        for message, button in message_button_pairs:
            if button.label == request.label:
                self._channel.click_button(chat, _create_user(request.person), message, button)
                return {"message": _serialize_message(message)}
        button_labels = ", ".join(dict.fromkeys(f'"{button.label}"' for _, button in message_button_pairs)) or "none"
        raise UsageError(f'there is no button "{request.label}". The buttons are: {button_labels}')

    async def read_messages(self, request: ReadMessagesRequest) -> Json:
        """Return the messages after `request.after`, once a bot message contains `request.wait_for` or on timeout."""
        chat, kernel, expected_text = self._resolve_chat(request), self._channel.kernel, request.wait_for
        deadline = kernel.now + request.timeout
        while True:
            messages = [message for message in chat.visible_messages if message.number > request.after]
            is_found = expected_text is None or any(
                message.author is None and expected_text in message.text for message in messages
            )
            if is_found or kernel.now >= deadline:
                return {"messages": [_serialize_message(message) for message in messages], "found": is_found}
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _resolve_chat(self, request: _ChatRequest) -> Chat:
        if request.group is None:
            return self._channel.open_chat(_create_user(request.person))
        member_names = frozenset(request.group)
        if request.person not in member_names:
            raise UsageError(f'{request.person} is not in the group; list every member in "group"')
        if member_names not in self._group_chats:
            self._group_chats[member_names] = self._channel.open_chat(
                *map(_create_user, sorted(member_names)), is_group=True
            )
        return self._group_chats[member_names]


def _create_user(name: str) -> Person:
    return Person(name, name)


def _serialize_message(message: Message) -> Json:
    return {
        "number": message.number,
        "person": message.author.name if message.author else None,
        "text": message.text,
        "buttons": [button.label for button in message.buttons],
    }
