"""Searches a user's chat for expected texts, and attributes the matches to turns."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence

from dshsim.host.script import NeedApproval, Think
from dshsim.simulation.request import Request
from dshsim.simulation.runtime import CaseRuntime
from dshsim.simulation.text.markdown import compile_markdown, strip_inline_markup
from dshsim.simulation.text.mismatch import describe_mismatch
from dshsim.simulation.text.pattern import TextPattern, compile_command, compile_prose
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.text_matching import strip_layout
from dshsim.simulation.users.chat_view import MessageExcerpt
from dshsim.simulation.users.participant import ChatParticipant

_MAX_CONTEXT_COPY_COUNT = 3
"""The number of permitted copies of a context text: an option may be in a list, on a button and in a confirmation."""


class ChatReader:
    """Text queries on the chat of one user."""

    def __init__(self, runtime: CaseRuntime, requests: Sequence[Request], user: ChatParticipant) -> None:
        self._runtime = runtime
        self._requests = requests
        self._user = user
        self._pattern_cache: dict[tuple[str, int], tuple[TextPattern, ...]] = {}

    def compile_text(self, text: str) -> tuple[TextPattern, ...]:
        """Return the patterns for `text`: as a command or Markdown if a script has it, otherwise as a literal."""
        requests = self._requests
        if (cache_key := (text, len(requests))) not in self._pattern_cache:
            self._pattern_cache[cache_key] = (compile_prose(text),)
            for request in reversed(requests):
                if any(isinstance(action, NeedApproval) and action.command == text for action in request.script):
                    self._pattern_cache[cache_key] = compile_command(text)
                    break
                if text in (*request.visible_texts, *request.options, *request.justifications):
                    self._pattern_cache[cache_key] = compile_markdown(text)
                    break
        return self._pattern_cache[cache_key]

    def contains_text(self, text: str, texts: Sequence[str]) -> bool:
        """Return whether `texts` contain `text`. A literal `text` also matches inside unrendered Markdown."""
        patterns = self.compile_text(text)
        if search_patterns(patterns, texts).is_complete:
            return True
        if patterns != (compile_prose(text),):
            return False
        expected_text = strip_layout(text)
        candidate_texts = [
            shown_text
            for shown_text in texts
            if expected_text in strip_layout(shown_text) and re.search("[*_~`]", shown_text)
        ]
        return any(
            search_patterns(patterns, [strip_inline_markup(shown_text)]).is_complete for shown_text in candidate_texts
        )

    def can_see_text(self, text: str, *, since: float = 0) -> bool:
        """Return whether `text` is currently in a message that was sent or edited at `since` or later."""
        return self._user.chat_view.get_or_compute(
            (text, since, self._user.person),
            lambda: self.contains_text(text, self._user.chat_view.list_texts(since, viewer=self._user.person)),
        )

    def has_shown(self, predicate: Callable[[list[str]], bool], since: float, until: float = math.inf) -> bool:
        """Return whether `predicate` accepts the texts shown between `since` and `until`.

        Halt the test case if it accepts only the draft previews, which are not simulated.
        """
        if predicate(self._user.chat_view.list_text_history(since, until, self._user.person)):
            return True
        if (draft_texts := self._user.chat_view.list_drafts(since, until)) and predicate(draft_texts):
            raise self._runtime.channel.halt_unmodelled("message drafts")
        return False

    def get_turn_start(self) -> float:
        """Return the time of the user's last request or free text, or else of the last request in the chat.

        If a turn in the chat was still running at that time, return the time at which its request was sent.
        """
        requests = self._user.requests_in_chat
        timestamp = next(
            (action.timestamp for action in reversed(self._user.actions) if action.intent in ("request", "say")), None
        )
        if timestamp is None or not self._user.requests:
            timestamp = max((request.sent_at for request in requests), default=timestamp or 0)
        running_requests = (request for request in requests if request.turn and request.turn.ended_at > timestamp)
        return min([timestamp, *(request.sent_at for request in running_requests)])

    def is_visible_in_turn(self, text: str, since: float, request: Request | None) -> bool:
        """Return whether `text` is visible from `since` on. With `request`, ignore the replies to other requests."""
        if not (is_shown := self.can_see_text(text, since=since)) or not request:
            return is_shown
        replies = self._list_replies_containing(text, request)
        return self.contains_text(
            text,
            self._user.chat_view.list_texts(
                since, [excerpt for reply_excerpts in replies for excerpt in reply_excerpts]
            ),
        )

    def find_reply(self, request: Request, text: str) -> list[MessageExcerpt] | None:
        """Return the excerpts that contain the reply `text` to `request`, or None."""
        return self._user.chat_view.find_reply(
            request, text, lambda: self._list_replies_containing(text, request, is_reply=True)
        )

    def get_step_text(self, request: Request, text: str) -> str:
        """Return the full text of the step of `request` that contains `text`. Adjacent `Say` actions form one step."""
        step_texts = request.turn.texts if request.turn else []
        return text if text in step_texts else next((turn_text for turn_text in step_texts if text in turn_text), text)

    def join_adjacent_texts(self, replies: Iterable[tuple[Request, str]]) -> list[tuple[Request, str]]:
        """Return `replies` with the texts of each step concatenated, where the chat shows them contiguously."""
        joined_replies: list[tuple[Request, str]] = []
        for request, text in replies:
            step_text = self.get_step_text(request, text)
            if step_text == text or self.find_reply(request, step_text) is None:
                joined_replies.append((request, text))
            elif (request, step_text) not in joined_replies[-1:]:
                joined_replies.append((request, step_text))
        return joined_replies

    def list_context_texts(self) -> list[str]:
        """Return the reasoning, tool calls and options that a plugin may show beside a reply that quotes them."""
        context_texts = []
        for request in self._user.requests_in_chat:
            context_texts += [action.text for action in request.script if isinstance(action, Think)]
            for call in request.turn.calls if request.turn else ():
                context_texts += [json.dumps(call.arguments, ensure_ascii=False), call.result or ""]
        return context_texts * _MAX_CONTEXT_COPY_COUNT

    def describe_missing_text(self, text: str, since: float) -> str:
        """Return the reason for a failure message, and note in the trace where the chat differs from `text`."""
        patterns, texts = self.compile_text(text), self._user.chat_view.list_texts(since)
        if mismatch_description := describe_mismatch(patterns, texts):
            self._runtime.kernel.trace.add_note(mismatch_description)
        elif self.can_see_text(text):
            self._runtime.kernel.trace.add_note("That text is in the chat, but it belongs to another turn.")
        return "it was not in the chat"

    def _list_replies_containing(
        self, text: str, request: Request, *, is_reply: bool = False
    ) -> list[list[MessageExcerpt]]:
        """Return the excerpts of other replies in the chat that also contain `text` of `request`.

        If two replies are equal, the earlier copy belongs to the earlier turn, unless that turn requires no reply.
        """
        expected_text, chat_view, started_at = strip_layout(text), self._user.chat_view, request.started_at
        replies = []
        for other_request in self._user.requests_in_chat:
            turn = other_request.turn if is_reply or other_request is not request else None
            for turn_text in turn.texts if turn else ():
                if expected_text not in (stripped_text := strip_layout(turn_text)):
                    continue
                # The search for a reply starts at `started_at`, so it cannot match older messages.
                if is_reply and chat_view.is_reply_before(other_request, turn_text, started_at):
                    continue
                if turn is request.turn and turn_text == self.get_step_text(request, text):
                    continue
                is_earlier = other_request.started_at < started_at
                if stripped_text != expected_text or (is_earlier and self._is_reply_required(other_request, turn_text)):
                    replies.append(self.find_reply(other_request, turn_text) or [])
        return replies

    def _is_reply_required(self, request: Request, text: str) -> bool:
        return get_final_text(request) == text and not self._user.tolerance.is_loss_tolerated(request)


def get_final_text(request: Request) -> str:
    """Return the text that must be delivered for the completed turn of `request`, or an empty string."""
    turn = request.turn
    if not (turn and turn.ending == "completed" and turn.texts):
        return ""
    if request.reply_texts and turn.texts[-1].endswith(request.reply_texts[-1]):
        return request.reply_texts[-1]
    # In a turn with several prompts, any other text may be the reply to another user.
    return turn.texts[-1] if len(turn.prompts) == 1 else ""
