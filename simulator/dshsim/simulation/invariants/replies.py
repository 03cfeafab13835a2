"""Checks that a chat has each final reply exactly once, and no stale progress message."""

import functools
import re
from collections.abc import Iterator
from operator import attrgetter

from dshsim.channels.chat import Message
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request
from dshsim.simulation.text_matching import quote_text, strip_layout
from dshsim.simulation.users.chat_reader import get_final_text
from dshsim.simulation.users.chat_user import ChatUser


def iter_final_replies(world: BaseWorld) -> Iterator[tuple[ChatUser, Request, str]]:
    """Yield the user, the request and the final text of each completed chat request."""
    for user in world.users.values():
        for request in user.requests:
            if (text := get_final_text(request)).strip():
                yield user, request, text


def find_missing_replies(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each final reply that is not delivered, unless an injected fault explains the loss."""
    for user, request, text in iter_final_replies(world):
        if not user.tolerance.try_wait_for_delivery(request, functools.partial(user.has_reply, request, text)):
            failure_reason = user.reader.describe_missing_text(text, request.started_at)
            yield f"expected {user.name} to get the final reply {quote_text(text)}\nbut {failure_reason}"


def find_duplicate_replies(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each final reply that is duplicated, in whole or in part."""
    for user, text in dict.fromkeys((user, text) for user, _, text in iter_final_replies(world)):
        if duplicate_part := user.find_duplicate(text):
            yield f"expected {user.name} to get the final reply once\nbut {quote_text(duplicate_part)} was there again"


def find_stale_progress_messages(world: BaseWorld, user: ChatUser) -> Iterator[str]:
    """Yield an error message for each progress message left in the chat of `user` after all its turns have ended."""
    requests, profile_words = user.requests_in_chat, world.profile.words
    if not (profile_words.progress and requests and all(request.has_ended for request in requests)):
        return
    requests.sort(key=attrgetter("sent_at"))

    def is_progress_message(message: Message) -> bool:
        if message.is_deleted or not re.search(profile_words.progress, message.text):
            return False
        return not any(strip_layout(message.text) in strip_layout(text) for text in user.iter_source_texts())

    def is_last_message_progress() -> bool:
        return any(map(is_progress_message, user.messages[-1:]))

    def describe_violation(message: Message) -> str:
        return f"expected {user.name}'s chat to move on after the turn\nbut it was left on {quote_text(message.text)}"

    if not user.tolerance.try_wait_for_delivery(requests[-1], lambda: not is_last_message_progress()):
        yield describe_violation(user.messages[-1])
    # If a send gets no response, the plugin has no message id with which to edit or delete that message.
    for message in () if world.channel.faults.tolerated_duplicate_count else filter(is_progress_message, user.messages):
        request = next((request for request in reversed(requests) if request.sent_at <= message.sent_at), None)
        if not request or _is_after_command(user, request, message):
            continue
        if profile_words.acknowledgement and re.search(profile_words.acknowledgement, message.text):
            continue
        # Queued requests overlap, so a fault during any of them may have affected this message.
        if any(
            user.tolerance.is_loss_tolerated(other_request)
            for other_request in requests
            if other_request.turn and other_request.turn.ended_at >= message.sent_at
        ):
            continue
        if not user.tolerance.try_wait_for_delivery(request, lambda: not is_progress_message(message)):  # noqa: B023
            yield (
                f"{describe_violation(message)}\nIt is above later messages. If it is meant to stay, set"
                " words.acknowledgement in the profile to a regular expression that matches it."
            )


def _is_after_command(user: ChatUser, request: Request, message: Message) -> bool:
    """Return whether `message` may be the response to a command sent after `request`, not a progress message."""
    intervening_actions = (
        action
        for chat_member in user.chat_members
        for action in chat_member.list_actions_between(request.sent_at, message.sent_at)
    )
    return any(action.intent == "say" and not action.waiting_calls for action in intervening_actions)
