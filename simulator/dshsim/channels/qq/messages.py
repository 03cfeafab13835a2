"""QQ's non-streaming messages: text, Markdown with buttons, and the typing indicator."""

import re

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button
from dshsim.channels.markup.commonmark import Dialect, render_markdown
from dshsim.channels.qq.conversation import ButtonAction, QQConversation, ReplyFields
from dshsim.channels.qq.errors import MALFORMED_REQUEST_CODE, build_api_error
from dshsim.channels.qq.identity import format_timestamp
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall

_TEXT_TYPE, _MARKDOWN_TYPE, _TYPING_TYPE = 0, 2, 6
_UNMODELLED_MESSAGE_TYPES = {
    1: "pictures with text",
    3: "ark messages",
    4: "embeds",
    7: "media messages",
    8: "card messages",
}
_LINK_ACTION, _COMMAND_ACTION = 0, 2
_SPECIFIED_USERS_PERMISSION = 0
_MENTION_PATTERN = re.compile(r'<@!?(\w+)>|<qqbot-at-user id="(\w+)" ?/>')
_MARKDOWN_DIALECT = Dialect(tags=frozenset({"br"}), visible_escapes="#.", token_pattern=_MENTION_PATTERN)


class _Permission(msgspec.Struct):
    type: int
    specify_user_ids: list[str] | None = None


class _Action(msgspec.Struct):
    type: int
    data: str = ""
    permission: _Permission | None = None


class _RenderData(msgspec.Struct):
    label: str


class _KeyboardButton(msgspec.Struct):
    render_data: _RenderData
    action: _Action
    id: str | None = None

    @property
    def button(self) -> Button:
        """The button in the chat model. A link button has no value, because it sends no event."""
        label, action_data = self.render_data.label, self.action.data
        return Button(label, "", action_data) if self.action.type == _LINK_ACTION else Button(label, action_data)

    @property
    def button_action(self) -> ButtonAction:
        permission = self.action.permission
        allowed_openids = (
            (permission.specify_user_ids or [])
            if permission and permission.type == _SPECIFIED_USERS_PERMISSION
            else None
        )
        return ButtonAction(self.id or "", self.action.type == _COMMAND_ACTION, allowed_openids)


class _KeyboardRow(msgspec.Struct):
    buttons: list[_KeyboardButton]


class _KeyboardContent(msgspec.Struct):
    rows: list[_KeyboardRow]


class _Keyboard(msgspec.Struct):
    id: str | None = None
    content: _KeyboardContent | None = None


class _MarkdownContent(msgspec.Struct):
    content: str | None = None
    custom_template_id: str | None = None


class _TypingIndicator(msgspec.Struct):
    input_second: int = 0


class _MessageReference(msgspec.Struct):
    message_id: str | None = None


class _SendRequest(ReplyFields):
    msg_type: int | None = None
    content: str | None = None
    markdown: _MarkdownContent | None = None
    keyboard: _Keyboard | None = None
    input_notify: _TypingIndicator | None = None
    message_reference: _MessageReference | None = None


async def send_message(call: ApiCall, conversation: QQConversation) -> Json:
    send_request, channel = call.decode_body(_SendRequest), call.channel
    if send_request.msg_type == _TYPING_TYPE:
        _validate_typing(channel, conversation, send_request)
        return {}
    text = render_text(
        channel, _extract_text(channel, send_request), is_markdown=send_request.msg_type == _MARKDOWN_TYPE
    )
    keyboard_buttons = _parse_buttons(channel, send_request.keyboard or _Keyboard())
    quoted_message = conversation.messages_by_id.get(
        (send_request.message_reference or _MessageReference()).message_id or ""
    )
    async with channel.faults.intercept_delivery("messages: send"):
        conversation.consume_quota(send_request)
        message = conversation.chat.post_message(
            None,
            text,
            buttons=tuple(keyboard_button.button for keyboard_button in keyboard_buttons),
            quoted_message=quoted_message,
        )
        for keyboard_button in keyboard_buttons:
            conversation.button_actions[message, keyboard_button.button] = keyboard_button.button_action
        return {"id": conversation.register_message(message), "timestamp": format_timestamp(channel.kernel)}


def render_text(channel: Channel, text: str, *, is_markdown: bool) -> str:
    """Render `text` to plain text. Raise `ApiError` if it exceeds the limit `text_length`."""
    if len(text) > channel.get_limit("text_length"):
        raise build_api_error(40054007, f"{len(text)} code points")

    def render_mention(mention_match: re.Match[str]) -> str:
        person = channel.people_by_id.get(mention_match[1] or mention_match[2])
        return f"@{person.display_name}" if person else mention_match[0]

    return (
        render_markdown(text, _MARKDOWN_DIALECT, render_mention)
        if is_markdown
        else _MENTION_PATTERN.sub(render_mention, text)
    )


def _extract_text(channel: Channel, send_request: _SendRequest) -> str:
    if send_request.msg_type in _UNMODELLED_MESSAGE_TYPES:
        channel.halt_unmodelled(_UNMODELLED_MESSAGE_TYPES[send_request.msg_type])
    if (send_request.msg_type or _TEXT_TYPE) == _TEXT_TYPE and send_request.content and not send_request.markdown:
        return send_request.content
    if send_request.msg_type != _MARKDOWN_TYPE or not send_request.markdown:
        raise build_api_error(22006, "msg_type does not fit the body")
    if send_request.markdown.custom_template_id:
        channel.halt_unmodelled("Markdown templates")
    if not send_request.markdown.content:
        raise build_api_error(40034011, "the Markdown is empty")
    return send_request.markdown.content


def _parse_buttons(channel: Channel, keyboard: _Keyboard) -> list[_KeyboardButton]:
    if keyboard.id:
        channel.halt_unmodelled("keyboard templates")
    rows = keyboard.content.rows if keyboard.content else []
    if len(rows) > channel.get_limit("rows") or any(len(row.buttons) > channel.get_limit("row_length") for row in rows):
        raise build_api_error(MALFORMED_REQUEST_CODE, "too many buttons")
    keyboard_buttons = [keyboard_button for row in rows for keyboard_button in row.buttons]
    max_length = channel.get_limit("label_length")
    if "long-labels-refused" in channel.active_variants and any(
        len(keyboard_button.render_data.label) > max_length for keyboard_button in keyboard_buttons
    ):
        raise build_api_error(40034029, f"a label has more than {max_length:g} code points")
    return keyboard_buttons


def _validate_typing(channel: Channel, conversation: QQConversation, send_request: _SendRequest) -> None:
    if conversation.chat.is_group or send_request.input_notify is None:
        raise build_api_error(22006, "typing needs a direct chat and input_notify")
    if send_request.input_notify.input_second > channel.get_limit("typing_time"):
        raise build_api_error(MALFORMED_REQUEST_CODE, "input_second is too large")
    conversation.validate_reply_window(send_request)
