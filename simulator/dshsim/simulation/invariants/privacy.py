"""Checks that content for one chat, or for the web UI, does not leak into another chat."""

import re
from collections.abc import Iterator

from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.invariants.action_matcher import CAUSALITY_WINDOW_SECONDS
from dshsim.simulation.invariants.replies import iter_final_replies
from dshsim.simulation.text.markdown import compile_markdown
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.text_matching import DISTINCTIVE_LENGTH, quote_text, strip_layout
from dshsim.simulation.users.actor import Actor
from dshsim.simulation.users.chat_user import ChatUser

_DISTINCTIVE_CALL_TEXT_LENGTH = 8
"""The length below which a question or command may occur by chance in the plugin's own text."""
_TURN_END_GRACE_SECONDS = 5


def find_leaked_replies(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each final reply that a user in another chat saw."""
    exposure_index = _ExposureIndex(world)
    for user, request, text in iter_final_replies(world):
        for other_user in exposure_index.find_exposed_users(
            text, user, request.started_at, is_short=len(text) < DISTINCTIVE_LENGTH
        ):
            yield f"expected {user.name}'s reply to stay in that chat\nbut {other_user.name} saw {quote_text(text)}"


def find_leaked_questions(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each question or approval that a user in another chat saw."""
    exposure_index = _ExposureIndex(world)
    owners: list[Actor] = [*world.users.values(), *[world.web] * (not world.profile.claims.mirrors_web_turns)]
    for owner in owners:
        for call in (call for request in owner.unshared_requests for call in request.interactions):
            display_text = call.display_text
            for other_user in exposure_index.find_exposed_users(
                display_text, owner, call.started_at, is_short=len(display_text) < _DISTINCTIVE_CALL_TEXT_LENGTH
            ):
                yield (
                    f"expected {quote_text(display_text)} to be put to {owner.name} alone\nbut {other_user.name} saw it"
                )


class _ExposureIndex:
    """A searchable index of all text that each chat has shown."""

    def __init__(self, world: BaseWorld) -> None:
        self._users = world.users.values()
        self._text_by_chat_view = {
            chat_view: "".join(map(strip_layout, [*chat_view.list_text_history(), *chat_view.list_notices()]))
            for chat_view in {user.chat_view: None for user in self._users}
        }
        self._combined_text = "\0".join(self._text_by_chat_view.values())

    def find_exposed_users(self, text: str, owner: Actor, since: float, *, is_short: bool) -> Iterator[ChatUser]:
        """Yield the users outside the chat of `owner` who saw `text` from `since` on, unless their chat produced it.

        If `is_short` is true, ignore matches that may be part of the plugin's own text.
        """
        chat_view, text_prefix = owner.chat_view if isinstance(owner, ChatUser) else None, _get_invariant_prefix(text)
        # Fast path: one search of the combined text replaces a search of every chat.
        if text_prefix and self._combined_text.count(text_prefix) == (
            self._text_by_chat_view[chat_view].count(text_prefix) if chat_view else 0
        ):
            return
        for other_user in (
            user for user in self._users if user.chat_view is not chat_view and _is_exposed(user, text, since)
        ):
            is_own_text = any(
                strip_layout(text) in strip_layout(source_text) for source_text in other_user.iter_source_texts()
            )
            if not is_own_text and (not is_short or _is_short_text_leaked(other_user, text, since)):
                yield other_user


def _is_exposed(user: ChatUser, text: str, since: float) -> bool:
    return search_patterns(compile_markdown(text), user.chat_view.list_notices(since)).is_complete or user.has_seen(
        text, since=since
    )


def _get_invariant_prefix(text: str) -> str:
    """Return the prefix that all renderings of `text` share, without whitespace and markup."""
    pattern = compile_markdown(text)[0]
    end_index = next(
        (gap_index for gap_index, gap in pattern.gaps.items() if gap_index and (gap.markup or gap.alternative_forms)),
        None,
    )
    return re.split(r'["&]', strip_layout(pattern.characters[:end_index][:DISTINCTIVE_LENGTH]))[0]


def _is_short_text_leaked(user: ChatUser, text: str, since: float) -> bool:
    """Return whether `user` saw the short `text` at `since` or later, other than as part of the plugin's own text.

    A match directly after a user action is ignored. During a turn, only a match that is a whole line counts.
    """
    turns = [request.turn for request in user.requests_in_chat if request.turn]
    for timestamp, shown_text in user.chat.bot_text_history:
        if timestamp < since or not user.has_seen(text, since=timestamp, until=timestamp):
            continue
        if any(
            chat_member.list_actions_between(timestamp - CAUSALITY_WINDOW_SECONDS, timestamp)
            for chat_member in user.chat_members
        ):
            continue
        is_during_turn = any(turn.started_at <= timestamp <= turn.ended_at + _TURN_END_GRACE_SECONDS for turn in turns)
        if not is_during_turn or strip_layout(text) in map(strip_layout, shown_text.split("\n")):
            return True
    return False
