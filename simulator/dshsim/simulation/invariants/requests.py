"""Checks that a chat request reaches the agent intact and exactly once, and that a cancellation ends its turn."""

import re
from collections import Counter
from collections.abc import Iterator

from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.invariants.action_matcher import CAUSALITY_WINDOW_SECONDS
from dshsim.simulation.request import STOP_TIMEOUT_SECONDS, Request
from dshsim.simulation.text_matching import quote_text
from dshsim.simulation.users.chat_user import ChatUser

_STOP_TIMEOUT_WITH_FAULTS_SECONDS = 120
_MIN_REQUEST_LENGTH = 20
"""The length below which a text may be a plugin command, not a request."""
_STRINGIFIED_VALUE_PATTERN = re.compile(r"""\[object \w+]|(?:^|[:=\[(<>"] ?)undefined\b""", re.MULTILINE)


def find_duplicate_requests(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each request that reached the agent more often than it was sent.

    Only identical prompts count, because a plugin may quote an earlier message in a later prompt.
    """
    prompt_counts = Counter(prompt for turn in world.turns for prompt in turn.prompts)
    sent_counts = Counter(request.text for request in world.requests)
    for user in world.users.values():
        for request in (request for request in user.requests if not request.was_interrupted):
            if (
                (turn := request.turn)
                and turn.ending in (None, "completed")
                and len(request.text) >= _MIN_REQUEST_LENGTH
            ):
                received_count = max(prompt_counts[prompt] for prompt in turn.prompts if request.is_in_prompt(prompt))
                if received_count > sent_counts[request.text]:
                    yield f"expected {user.name}'s request to reach the agent once\nbut it did {received_count} times"


def find_corrupted_requests(world: BaseWorld, user: ChatUser) -> Iterator[str]:
    """Yield an error message for each request of `user` that arrived altered or with a stringified JavaScript value."""
    expectation_message = f"expected {user.name}'s request to reach the agent intact"
    has_typed_command = any(action.intent == "say" for action in user.actions)
    for request in user.requests:
        if request.turn:
            prompt = next(filter(request.is_in_prompt, request.turn.prompts))
            for match in _STRINGIFIED_VALUE_PATTERN.finditer(prompt.replace(request.text, "")):
                if not any(match[0] in text for text in user.iter_source_texts()):
                    yield f"{expectation_message}\nbut the plugin added {quote_text(match[0])}"
        # A plugin may remove a command prefix such as "/ask", and a command may enable a rewrite such as translation.
        is_plain_request = request.text[0].isalnum() and not has_typed_command
        if (
            is_plain_request
            and (corruption_description := request.describe_corruption())
            and _is_single_message(user, request)
        ):
            yield f"{expectation_message}\nbut {corruption_description}"


def find_lost_requests(world: BaseWorld, user: ChatUser) -> Iterator[str]:
    """Yield an error message for each request of `user` that should have reached the agent and did not."""
    # A user without any turn may be unauthorized, and a command may have muted the plugin.
    if not any(request.turn for request in user.requests) or any(action.intent == "say" for action in user.actions):
        return
    for request in (
        request for request in user.requests if not request.turn and _is_delivery_required(world, user, request)
    ):
        has_arrived = world.try_wait_until(lambda: request.turn)  # noqa: B023
        if not (has_arrived or request.has_reached_host) and _is_delivery_required(world, user, request):
            yield f"expected {user.name}'s request to reach the agent\nbut it was lost: {quote_text(request.text)}"


def find_ignored_cancellations(world: BaseWorld, user: ChatUser) -> Iterator[str]:
    """Yield an error message for each turn of `user` that did not end in time after `user` cancelled it."""
    timeout_seconds = _STOP_TIMEOUT_WITH_FAULTS_SECONDS if world.faults.has_injected_faults else STOP_TIMEOUT_SECONDS
    # A turn belongs to the sender of its first prompt, even if it also receives other messages from the inbox.
    own_turns = [
        request.turn
        for request in user.requests
        if request.turn and request.is_in_prompt(request.turn.prompts[0]) and not request.was_interrupted
    ]
    for action in (
        action
        for action in user.actions
        if action.intent == "cancel" and not world.faults.is_disrupted_at(action.timestamp)
    ):
        for turn in (turn for turn in own_turns if turn.started_at < action.timestamp < turn.ended_at):
            world.kernel.run_until(
                lambda: turn.ending,  # noqa: B023
                timeout=max(0, action.timestamp + timeout_seconds - world.now),
            )
            if turn.ended_at > action.timestamp + timeout_seconds:
                yield (
                    f"expected {user.name}'s turn to end when they stopped it"
                    f"\nbut it ran on for over {timeout_seconds} s"
                )


def find_unauthorized_cancellations(world: BaseWorld, user: ChatUser) -> Iterator[str]:
    """Yield an error message for each turn of `user` that a user in another chat cancelled."""
    authorized_actors = [world.web, *user.chat_members]
    for turn in (request.turn for request in user.requests if request.turn and not request.was_interrupted):
        authorized_intents = (
            action.intent for actor in authorized_actors for action in actor.list_actions_between(0, turn.ended_at)
        )
        if turn.ending != "aborted" or {"cancel", "say"} & set(authorized_intents):
            continue
        for other_user in world.users.values():
            if other_user.has_cancelled(turn.ended_at - CAUSALITY_WINDOW_SECONDS, turn.ended_at):
                yield f"expected {user.name}'s turn to go on\nbut {other_user.name} stopped it, from another chat"


def _is_single_message(user: ChatUser, request: Request) -> bool:
    """Return whether `request` was sent as one message. Telegram and Discord clients split a long text into several."""
    return any(message.author and request.text.strip() in message.text for message in user.chat.messages)


def _is_delivery_required(world: BaseWorld, user: ChatUser, request: Request) -> bool:
    """Return whether `request` must reach the agent.

    A request is exempt if the plugin may have treated it as an answer, or put it in a blocked or cleared queue.
    """
    sent_at = request.sent_at
    if request.was_interrupted or world.faults.is_disrupted_at(sent_at) or len(request.text) < _MIN_REQUEST_LENGTH:
        return False
    if not _is_single_message(user, request):
        return False
    session_ids = {chat_request.turn.session_id for chat_request in user.requests_in_chat if chat_request.turn}
    preceding_turns = [turn for turn in world.turns if turn.session_id in session_ids and turn.ended_at >= sent_at]
    window_end_time = world.now if world.faults.has_injected_faults else sent_at + CAUSALITY_WINDOW_SECONDS
    interactions = (call for turn in preceding_turns for call in turn.calls if call.needs_user_input)
    if any(call.started_at <= window_end_time and call.resolved_at >= sent_at for call in interactions):
        return False
    may_be_cleared = any(chat_user.has_cancelled(sent_at, world.now) for chat_user in world.users.values())
    may_be_queued = any(turn.ending != "completed" for turn in preceding_turns) or (
        preceding_turns and not world.profile.claims.queue
    )
    return not (request.text.startswith("/") or may_be_cleared or may_be_queued)
