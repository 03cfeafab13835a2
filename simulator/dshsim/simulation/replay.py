"""Replays the user actions of a recorded session, in a chat or the web UI, and asserts on its numbered turns."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import zip_longest

from dshsim.cordis import Json
from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.host.script import Fail, compute_script_duration
from dshsim.host.turns import ToolCall, Turn
from dshsim.session_import.turn_summary import WAITING_STATUS, format_turn_summary
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import list_answers
from dshsim.simulation.text_matching import quote_text
from dshsim.simulation.users.chat_user import ChatUser
from dshsim.simulation.users.web_user import NamedWebUser
from dshsim.utils.word_boundaries import contains_text

_BASE_TIMEOUT_SECONDS = 60
_BACKOFF_SECONDS = 10
_CONTEXT_ITEM_COUNT = 6
_PLAIN_TEXT_PATTERN = re.compile(r"[^\W_](?:[^\W_]| ){0,39}")
"""Matches a short run of plain text, which is unchanged if a plugin renders markup or truncates a long text."""


class ReplayDriver:
    """Implements the steps of features that are generated from session logs. Turn numbers start at 1."""

    def __init__(self, world: BaseWorld) -> None:
        self._world = world
        self._answers_by_call_id: defaultdict[int, list[Json]] = defaultdict(list)
        """The answers submitted so far, keyed by `id(call)`."""

    def expect_interaction_shown(self, user: ChatUser | NamedWebUser) -> ToolCall:
        """Wait until `user` is shown the pending question or approval, and return its call.

        A chat must show the next unanswered question or, for an approval, the command, justification or tool name.
        """
        world = self._world
        call = world.wait_until(
            lambda: next((call for turn in world.turns[-1:] for call in turn.pending_user_calls), None),
            "the turn to wait for a person",
            within=self._compute_timeout(),
            instead=lambda: self._describe_turn_state(len(world.turns)),
        )
        interaction_kind = "question" if call.is_question else "approval"
        if isinstance(user, NamedWebUser):
            user.expect_pending(interaction_kind)
            return call
        if not (call.is_question or world.profile.claims.approvals):
            raise NotApplicable("the profile does not claim approvals")
        if call.is_question:
            accepted_texts = [call.arguments["questions"][self._get_next_question_index(call)]["question"]]
        else:
            accepted_texts = [call.display_text, str(call.arguments.get("justification") or call.name), call.name]
        text_fragments = [
            max(_PLAIN_TEXT_PATTERN.findall(text[:100]), key=len, default="").strip() for text in accepted_texts
        ]
        with user.skip_if_deferred_to_web(accepted_texts[0]):
            world.wait_until(
                lambda: any(user.has_seen_fragment(fragment, since=call.started_at) for fragment in text_fragments),
                f"{user.name} to be shown the {interaction_kind} {quote_text(accepted_texts[0])}",
                instead=lambda: "it was not in the chat",
            )
        return call

    def answer_question(self, user: ChatUser | NamedWebUser, answer_texts: Sequence[str]) -> None:
        """Make `user` answer the next pending question with `answer_texts`: one or more options, or one free text."""
        call = self.expect_interaction_shown(user)
        if not call.is_question:
            raise UsageError("the turn waits for an approval, not for an answer")
        options, answers = (
            call.options_by_question[self._get_next_question_index(call)],
            self._answers_by_call_id[id(call)],
        )
        is_choice = all(text in options for text in answer_texts)
        if not is_choice and len(answer_texts) > 1:
            raise UsageError(f"expected options of the question {options} or one free text, got {list(answer_texts)}")
        answers.append({"selected": list(answer_texts)} if is_choice else {"selected": [], "custom": answer_texts[0]})
        if isinstance(user, NamedWebUser):
            if len(answers) == len(call.options_by_question):
                user.submit_answers(answers)
        elif not is_choice:
            user.say(answer_texts[0])
        elif len(answer_texts) > 1:
            user.choose_several(*answer_texts)
        else:
            user.choose(answer_texts[0])

    def expect_progress(self, turn_number: int, event_type: str, event_count: int) -> None:
        """Assert that turn `turn_number` reaches `event_count` events of `event_type`."""

        def has_reached_count(turn: Turn) -> bool:
            return (len(turn.calls) if event_type == "call" else turn.timeline.count(event_type)) >= event_count

        expectation = f"reach {event_type} {event_count}"
        if not has_reached_count(self._wait_for_turn(turn_number, has_reached_count, expectation)):
            raise SubjectFault(
                f"expected turn {turn_number} to {expectation}\nbut {self._describe_turn_state(turn_number)}"
            )

    def expect_outline(self, turn_number: int, outline: str) -> None:
        """Assert that the summary of turn `turn_number` equals `outline`."""

        def is_waiting_as_expected(turn: Turn) -> bool:
            return (
                outline.endswith(WAITING_STATUS)
                and bool(turn.pending_user_calls)
                and format_turn_summary(turn) == outline
            )

        turn = self._wait_for_turn(turn_number, is_waiting_as_expected, f"go {_format_outline_tail(outline)}")
        if turn.ending is None:
            self._world.wait()
        expected_items, actual_items = outline.split(", "), format_turn_summary(turn).split(", ")
        if expected_items != actual_items:
            divergence_index = next(
                index
                for index, item_pair in enumerate(zip_longest(expected_items, actual_items))
                if item_pair[0] != item_pair[1]
            )
            start_index = max(0, divergence_index - _CONTEXT_ITEM_COUNT)
            raise SubjectFault(
                f"expected turn {turn_number} to go {_format_outline_excerpt(expected_items, start_index)}"
                f"\nbut it went {_format_outline_excerpt(actual_items, start_index)}"
            )

    def expect_prompt_text(self, turn_number: int, text: str) -> None:
        """Assert that a prompt of turn `turn_number` contains `text`."""

        def has_received_text(turn: Turn) -> bool:
            return any(contains_text(prompt, text) for prompt in turn.prompts)

        if not has_received_text(self._wait_for_turn(turn_number, has_received_text, f"take in {quote_text(text)}")):
            raise SubjectFault(f"expected turn {turn_number} to take in {quote_text(text)}\nbut it had ended without")

    def expect_answers(self, turn_number: int, answers: Sequence[str]) -> None:
        """Assert that turn `turn_number` receives exactly `answers`, in any order."""

        def list_turn_answers(turn: Turn) -> list[str]:
            return [text for call in turn.calls for text in list_answers(call)]

        expectation = f"get the answers {', '.join(map(quote_text, answers))}"
        actual_answers = list_turn_answers(
            self._wait_for_turn(turn_number, lambda turn: len(list_turn_answers(turn)) >= len(answers), expectation)
        )
        if sorted(actual_answers) != sorted(answers):
            raise SubjectFault(
                f"expected turn {turn_number} to {expectation}"
                f"\nbut it got {', '.join(map(quote_text, actual_answers)) or 'none'}"
            )

    def _get_next_question_index(self, call: ToolCall) -> int:
        return min(len(self._answers_by_call_id[id(call)]), len(call.options_by_question) - 1)

    def _wait_for_turn(self, turn_number: int, predicate: Callable[[Turn], bool], expectation: str) -> Turn:
        """Return turn `turn_number` once it satisfies `predicate` or ends. `expectation` describes the condition."""
        if turn_number < 1:
            raise UsageError(f"the turn number must be >= 1, got {turn_number}")
        turns = self._world.turns
        return self._world.wait_until(
            lambda: next(
                (turn for turn in turns[turn_number - 1 : turn_number] if turn.ending or predicate(turn)), None
            ),
            f"turn {turn_number} to {expectation}",
            within=self._compute_timeout(),
            instead=lambda: self._describe_turn_state(turn_number),
        )

    def _compute_timeout(self) -> int:
        """Return a timeout in seconds that includes the overhead of every scripted step and retry."""
        actions = [action for request in self._world.request_log.open_requests for action in request.script]
        backoff_seconds = _BACKOFF_SECONDS * sum(isinstance(action, Fail) for action in actions)
        return round(_BASE_TIMEOUT_SECONDS + compute_script_duration(actions) + backoff_seconds + len(actions))

    def _describe_turn_state(self, turn_number: int) -> str:
        turns = self._world.turns
        return (
            f"it had gone {_format_outline_tail(format_turn_summary(turns[turn_number - 1]))}"
            if 0 < turn_number <= len(turns)
            else "it had not begun"
        )


def _format_outline_tail(outline: str) -> str:
    outline_items = outline.split(", ")
    return _format_outline_excerpt(outline_items, max(0, len(outline_items) - 2 * _CONTEXT_ITEM_COUNT))


def _format_outline_excerpt(outline_items: list[str], start_index: int) -> str:
    end_index = start_index + 2 * _CONTEXT_ITEM_COUNT
    return (
        '"'
        + ", ".join(
            ["…"] * bool(start_index) + outline_items[start_index:end_index] + ["…"] * (end_index < len(outline_items))
        )
        + '"'
    )
