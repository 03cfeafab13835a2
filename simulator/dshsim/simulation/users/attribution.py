"""Attributes chat messages and button clicks to questions and approvals."""

import math
from collections.abc import Iterator

from dshsim.channels.chat import Message
from dshsim.errors import NotApplicable, UsageError
from dshsim.host.turns import ToolCall
from dshsim.simulation.users.actor import ButtonClick, UserAction
from dshsim.simulation.users.participant import ChatParticipant


def find_click_targets(user: ChatParticipant, click: ButtonClick) -> list[ToolCall]:
    """Return the calls of `user` to which the message of `click` may refer. An ambiguous message yields several."""
    calls = [call for call in _iter_calls(user) if call.started_at <= click.changed_at]
    message_timestamps = click.message.sent_at, click.changed_at
    pending_calls = [
        call
        for call in calls
        if any(call.started_at <= timestamp <= call.resolved_at for timestamp in message_timestamps)
    ]
    if mentioned_calls := [call for call in pending_calls if call.display_text in click.text]:
        justified_calls = [call for call in mentioned_calls if call.arguments.get("justification", "") in click.text]
        return justified_calls or mentioned_calls
    # A delayed message may appear after its call was resolved.
    return pending_calls + [call for call in calls if call.display_text in click.text][-1:]


def list_own_messages(user: ChatParticipant) -> list[Message]:
    """Return the messages in the chat of `user`, except those that only name another group member's pending call."""
    pending_calls = [call for call in _iter_calls(user) if call.resolved_at == math.inf]
    user_call_texts = {call.display_text for request in user.requests if (call := request.waiting_call)}
    other_call_texts = {call.display_text for call in pending_calls} - user_call_texts if user_call_texts else set()
    return [
        message
        for message in user.chat.messages
        if any(call_text in message.text for call_text in user_call_texts)
        or not any(call_text in message.text for call_text in other_call_texts)
    ]


def find_stale_click(user: ChatParticipant) -> UserAction:
    """Return the latest choice or decision of `user`, which must be a click on a button that is still present.

    Raise `UsageError` if there is no such action, and `NotApplicable` if the click cannot be repeated.
    """
    action = next(
        (action for action in reversed(user.actions) if action.intent in ("approve", "reject", "choose")), None
    )
    if action is None:
        raise UsageError(f"{user.name} has not chosen or decided anything yet")
    if action.click is None:
        raise NotApplicable("the plugin offers no button for that")
    message, button = action.click.message, action.click.button
    if message.is_deleted or button not in message.buttons:
        raise NotApplicable("the plugin removes a button once it has been pressed")
    target_calls = find_click_targets(user, ButtonClick(message, button, message.text, message.changed_at))
    if any(call.resolved_at == math.inf and call not in action.waiting_calls for call in target_calls):
        raise NotApplicable("the plugin reuses the message and its buttons for the next question or approval")
    return action


def _iter_calls(user: ChatParticipant) -> Iterator[ToolCall]:
    return iter(dict.fromkeys(call for request in user.requests_in_chat for call in request.interactions))
