"""Checks that questions and approvals are shown."""

import functools
from collections.abc import Iterator

from dshsim.host.turns import ToolCall
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request
from dshsim.simulation.text_matching import quote_text
from dshsim.simulation.users.chat_user import ChatUser

INTERACTION_TIMEOUT_SECONDS = 60
_LONG_COMMAND_LENGTH = 1000
"""The command length above which a plugin may show only a part, or refer the user to the web UI."""


def find_undisplayed_interactions(world: BaseWorld, user: ChatUser) -> Iterator[str]:
    """Yield an error message for each question or approval of `user` that the chat did not show in time."""
    chat_calls = [call for request in user.requests_in_chat for call in request.interactions]
    for request in user.requests if world.host.has_log_reader else ():
        for call in request.interactions:
            if _was_user_notified(user, call) or any(
                other_call.started_at <= call.started_at < other_call.resolved_at
                for other_call in chat_calls
                if other_call is not call
            ):
                continue
            user.tolerance.try_wait_for_delivery(
                request, functools.partial(_is_resolved_or_shown, user, call), due_at=call.started_at
            )
            is_overdue = (
                min(call.resolved_at, world.now)
                >= world.faults.get_recovery_time(call.started_at) + INTERACTION_TIMEOUT_SECONDS
            )
            if is_overdue and not (
                _was_user_notified(user, call) or user.tolerance.is_loss_tolerated(request, call.started_at)
            ):
                yield f"expected {user.name} to be asked {quote_text(call.display_text)}\nbut the chat never showed it"


def find_missing_web_interactions(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each pending question or approval of the web user that the web UI does not show."""
    for request in () if world.profile.claims.mirrors_web_turns else world.web.unshared_requests:
        if (pending_call := request.waiting_call) and not _try_wait_for_web_interaction(world, request):
            yield (
                f"expected the web page to show {quote_text(pending_call.display_text)}"
                f"\nbut the turn waited, and it never did"
            )


def was_shown(user: ChatUser, call: ToolCall, until: float = float("inf")) -> bool:
    """Return whether `user` saw the text or the justification of `call` by `until`."""
    call_texts = filter(None, (call.display_text, call.arguments.get("justification")))
    return any(user.has_seen(text, since=call.started_at, until=until) for text in call_texts)


def _was_user_notified(user: ChatUser, call: ToolCall) -> bool:
    if call.needs_approval and len(call.display_text) > _LONG_COMMAND_LENGTH:
        return any(timestamp >= call.started_at for timestamp, _ in user.chat.bot_text_history)
    return was_shown(user, call)


def _is_resolved_or_shown(user: ChatUser, call: ToolCall) -> bool:
    return call.result is not None or _was_user_notified(user, call)


def _try_wait_for_web_interaction(world: BaseWorld, request: Request) -> bool:
    session_id = request.turn.session_id if request.turn else None
    return world.try_wait_until(
        lambda: (
            not request.waiting_call
            or any(interaction.session_id == session_id for interaction in world.host.web.pending_interactions)
        )
    )
