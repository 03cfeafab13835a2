"""A user's request to the agent, the assertions on its turn, and the log of all requests in a test case."""

import functools
from collections.abc import Callable

from dshsim.errors import SubjectFault, UsageError, create_unknown_name_error
from dshsim.host.script import Ask, NeedApproval, Say, Script
from dshsim.host.turns import ToolCall, Turn, extract_text
from dshsim.simulation.request_text import (
    describe_difference,
    find_corrupted_copy,
    list_intact_forms,
    split_code_blocks_and_lines,
)
from dshsim.simulation.runtime import CaseRuntime
from dshsim.simulation.text_matching import quote_text
from dshsim.utils.word_boundaries import contains_text

STOP_TIMEOUT_SECONDS = 10
"""The maximum time between a user's cancellation and the end of the turn."""

_TURN_END_REASONS = ("completed", "aborted", "error", "blocked")
_ACCESS_CONTROL_NOTE = (
    "No request has reached the agent. If the plugin has an allow-list or an access mode, the profile must admit the"
    " people of the scenario."
)


class Request:
    """A user message and the script that the agent executes in response. Returned by `send()`.

    The `expect_*` methods advance the virtual clock, and raise `SubjectFault` on a mismatch or a timeout.
    """

    def __init__(
        self, runtime: CaseRuntime, request_log: RequestLog, sender_name: str, text: str, script: Script
    ) -> None:
        self.text = text
        is_structured = runtime.has_bot and runtime.channel.has_structured_code_blocks
        self._post_parts = (
            [list_intact_forms(part) for part in split_code_blocks_and_lines(text)] if is_structured else []
        )
        """The accepted forms of each part, if the channel delivers `text` in parts that the plugin joins."""
        self._whole_forms = list_intact_forms(text, runtime.channel.add_link_markup(text) if runtime.has_bot else text)
        self.intact_forms = max(self._post_parts, key=lambda forms: len(forms[0]), default=self._whole_forms)
        """The texts by which the scripted model identifies the request."""
        self.script = script
        self.sent_at = runtime.now
        self.was_interrupted = False
        """Whether the plugin was unloaded while it was processing the request."""
        self.is_loss_reported = False
        """Whether the plugin has reported that the reply was lost."""
        self.is_rejected: Callable[[], bool] = bool
        """Returns whether the plugin has rejected the request, so that no turn will start."""
        self._runtime = runtime
        self._request_log = request_log
        self._turn_description = f"{sender_name}'s turn"
        self._next_turn_index = len(runtime.turns)
        self._earlier_duplicate_count = sum(
            request.text == text and request.turn is None for request in request_log.open_requests
        )
        self._turn: Turn | None = None

    @property
    def turn(self) -> Turn | None:
        """The turn that received this message, or None if there is none yet."""
        if self._turn is None:
            self._turn = self._find_turn()
        return self._turn

    @property
    def started_at(self) -> float:
        """The start time of the turn, or `sent_at` if the request joined a running turn or has no turn."""
        return max(self.sent_at, self.turn.started_at) if self.turn else self.sent_at

    @property
    def has_reached_host(self) -> bool:
        """Whether the request is in a turn or in the inbox, where it remains if the previous turn aborts or fails."""
        if self.turn:
            return True
        events = (event for session_log in self._runtime.host.turn_log.events.values() for event in session_log)
        inbox_splices = (event["data"] for event in events if event["type"] == "agent/inbox/spliced")
        return any(
            self.is_in_prompt(extract_text(message.get("content")))
            for inbox_splice in inbox_splices
            for message in inbox_splice.get("inserted", ())
        )

    @property
    def has_ended(self) -> bool:
        return bool(self.turn and self.turn.ending)

    @property
    def is_idle(self) -> bool:
        """Whether the turn has ended or is waiting for user input."""
        return bool(self.turn and (self.turn.ending or self.waiting_call))

    @property
    def waiting_call(self) -> ToolCall | None:
        """The turn's pending question or approval, or None."""
        call = self.turn.calls[-1] if self.turn and self.turn.calls else None
        return call if call and call.result is None and call.needs_user_input else None

    @property
    def interactions(self) -> list[ToolCall]:
        """The turn's questions and approvals so far."""
        return [call for call in self.turn.calls if call.needs_user_input] if self.turn else []

    @functools.cached_property
    def questions(self) -> list[Ask]:
        return [question for action in self.script if isinstance(action, Ask) for question in action.questions]

    @property
    def options(self) -> list[str]:
        """The options of all questions in the script."""
        return [option for question in self.questions for option in question.options]

    @functools.cached_property
    def reply_texts(self) -> list[str]:
        """The texts of the script's `Say` actions."""
        return [action.text for action in self.script if isinstance(action, Say)]

    @functools.cached_property
    def visible_texts(self) -> list[str]:
        """The script's replies, questions and commands, which a user may be shown."""
        questions = [ask.question for ask in self.questions]
        commands = [action.command for action in self.script if isinstance(action, NeedApproval)]
        return [*self.reply_texts, *questions, *commands]

    @property
    def justifications(self) -> list[str]:
        """The justification of each `NeedApproval` action in the script."""
        return [action.justification for action in self.script if isinstance(action, NeedApproval)]

    def is_in_prompt(self, prompt: str) -> bool:
        """Return whether `prompt` contains the request's text intact."""
        if self._post_parts:
            return all(
                any(contains_text(prompt, intact_form) for intact_form in part_forms) for part_forms in self._post_parts
            )
        return any(contains_text(prompt, intact_form) for intact_form in self.intact_forms)

    def describe_corruption(self) -> str | None:
        """Describe the first difference if the text has reached the agent only in altered form, else return None."""
        if self.turn:
            return None
        runtime = self._runtime
        prompts = [prompt for turn in runtime.turns if turn.ended_at >= self.sent_at for prompt in turn.prompts]
        # A prompt with another request may quote an excerpt of this one as context.
        unmatched_prompts = [
            prompt
            for prompt in prompts
            if not any(other_request.is_in_prompt(prompt) for other_request in self._request_log.requests)
        ]
        other_texts = (
            text
            for other_request in self._request_log.requests
            if other_request is not self
            for text in (other_request.text, *other_request.visible_texts)
        )
        prompt = unmatched_prompts and find_corrupted_copy(self.text, unmatched_prompts, other_texts)
        if not prompt:
            return None
        lost_parts = (forms[0] for forms in self._post_parts if not any(contains_text(prompt, form) for form in forms))
        if lost_part := next(lost_parts, None):
            return f"{quote_text(lost_part)} did not arrive"
        return describe_difference(self._whole_forms, prompt)

    def expect_start(self) -> Turn:
        """Wait until a turn has received the request, and return that turn."""
        return self._wait_for_turn(lambda turn: True, "start")

    def expect_ending(self, ending: str | None = "completed", *, within: float | None = None) -> Turn:
        """Assert that the turn ends with the status `ending`, and return the turn.

        `ending` is "completed", "aborted", "error", "blocked", or None for any status; another value raises
        `UsageError`. `within` is in virtual seconds, and defaults to that of `World.wait_until`.
        """
        if ending not in (None, *_TURN_END_REASONS):
            raise create_unknown_name_error("ending", str(ending), _TURN_END_REASONS)
        expectation = f"end as {ending}" if ending else "end"
        turn = self._wait_for_turn(lambda turn: turn.ending, expectation, within)
        self._require_condition(ending in (None, turn.ending), expectation)
        return turn

    def expect_waiting(self) -> ToolCall:
        """Wait until the turn has a pending question or approval, and return that call."""
        turn = self._wait_for_turn(lambda _: self.is_idle, "wait for a person")
        self._require_condition(self.waiting_call is not None, "wait for a person")
        return turn.calls[-1]

    def expect_still_waiting(self) -> None:
        """Assert that the turn has a pending question or approval, which stays pending for the quiet period."""
        call = self.expect_waiting()
        self._runtime.wait()
        self._require_condition(call.result is None, "keep waiting for a person")

    def expect_answer(self, answer: str) -> None:
        """Assert that the turn's latest question is answered with `answer`, an option or a free text."""
        expectation = f'get the answer "{answer}"'
        actual_answer = self._wait_for_resolved_call(lambda call: call.is_question, expectation).answer or {}
        self._require_condition([answer] in (actual_answer.get("selected"), [actual_answer.get("custom")]), expectation)

    def expect_answers(self, *answers: str) -> None:
        """Assert that the turn's latest question call receives exactly `answers` (options or texts), in any order."""
        expectation = f"get the answers {', '.join(answers)}"
        actual_answers = list_answers(self._wait_for_resolved_call(lambda call: call.is_question, expectation))
        self._require_condition(sorted(actual_answers) == sorted(answers), expectation)

    def expect_answer_sequence(self, *answers: str) -> None:
        """Assert that the turn completes, and that its calls received exactly `answers`, in order."""
        actual_answers = [answer for call in self.expect_ending().calls for answer in list_answers(call)]
        if actual_answers != list(answers):
            expectation = f"expected {self._turn_description} to get the answers {', '.join(answers)}"
            raise SubjectFault(f"{expectation}\nbut it got {', '.join(actual_answers) or 'none'}")

    def expect_approval_call(self) -> ToolCall:
        """Wait until the turn requests an approval, and return the latest such call, which may be resolved already."""
        return self._wait_for_call(lambda call: call.needs_approval, "need an approval")

    def expect_option(self, option: str) -> tuple[list[str], float]:
        """Wait for a question that offers `option`. Return the latest such question's options and start time.

        Raise `UsageError` if no question in the script has `option`.
        """
        if option not in self.options:
            raise UsageError(f'no question in {self._turn_description} has the option "{option}"')

        def get_matching_options(call: ToolCall) -> list[str]:
            return next((options for options in call.options_by_question if option in options), [])

        call = self._wait_for_call(get_matching_options, f'offer the option "{option}"')
        return get_matching_options(call), call.started_at

    def expect_no_option_chosen(self) -> None:
        """Assert that the turn's latest question stays pending or is answered with free text."""
        expectation = "keep waiting or get free text, and none of the options"
        call = self._wait_for_call(lambda call: call.is_question, expectation)
        self._runtime.wait()
        self._require_condition(call.result is None or bool(call.answer and not call.answer["selected"]), expectation)

    def expect_decision(self, *, allowed: bool) -> None:
        """Assert that the turn's latest approval is allowed if `allowed` is true, and rejected otherwise."""
        expectation = f"have its command {'allowed' if allowed else 'rejected'}"
        decision = self._wait_for_resolved_call(lambda call: call.needs_approval, expectation).decision
        self._require_condition(decision == ("allowed-once" if allowed else "rejected"), expectation)

    def expect_prompt_text(self, text: str) -> None:
        """Assert that the turn ends, and that one of its prompts contains `text`."""
        turn = self.expect_ending(None)
        self._require_condition(any(contains_text(prompt, text) for prompt in turn.prompts), f'take in "{text}"')

    def _find_turn(self) -> Turn | None:
        turns = self._runtime.turns
        if len(turns) == self._next_turn_index:
            return None
        matching_turns = [turn for turn in turns[self._next_turn_index :] if any(map(self.is_in_prompt, turn.prompts))]
        # Skip ended turns without this request in later searches.
        while not matching_turns and self._next_turn_index < len(turns) and turns[self._next_turn_index].ending:
            self._next_turn_index += 1
        return next(iter(matching_turns[self._earlier_duplicate_count :]), None)

    def _wait_for_call(self, predicate: Callable[[ToolCall], object], expectation: str) -> ToolCall:
        turn = self._wait_for_turn(lambda turn: any(map(predicate, turn.calls)), expectation)
        return [call for call in turn.calls if predicate(call)][-1]

    def _wait_for_resolved_call(self, predicate: Callable[[ToolCall], bool], expectation: str) -> ToolCall:
        call = self._wait_for_call(predicate, expectation)
        self._wait_for_turn(lambda _: call.result is not None, expectation)
        return call

    def _wait_for_turn(
        self, predicate: Callable[[Turn], object], expectation: str, timeout: float | None = None
    ) -> Turn:
        return self._runtime.wait_until(
            lambda: self.turn if self.turn and predicate(self.turn) else None,
            f"{self._turn_description} to {expectation}",
            within=timeout,
            instead=self._describe_state,
            unless=lambda: self.has_ended,
        )

    def _require_condition(self, condition: bool, expectation: str) -> None:
        if not condition:
            raise SubjectFault(f"expected {self._turn_description} to {expectation}\nbut {self._describe_state()}")

    def _describe_state(self) -> str:
        turn = self.turn
        if turn is None:
            # A turn that fails while its prompt is assembled logs no user message.
            later_turns = (other_turn for other_turn in self._runtime.turns if other_turn.started_at >= self.sent_at)
            if error := next(
                (other_turn.error for other_turn in later_turns if other_turn.error and not other_turn.prompts), None
            ):
                return f"a turn had failed before it logged any message: {error}"
            if corruption_description := self.describe_corruption():
                return f"the message had reached the agent garbled: {corruption_description}"
            if not any(request.turn for request in self._request_log.requests):
                self._runtime.kernel.trace.add_note(_ACCESS_CONTROL_NOTE)
            return "the message had not reached the agent"
        if call := self.waiting_call:
            return f"it was waiting for {'an answer' if call.is_question else 'a decision'}"
        state_description = f"it had ended as {turn.ending}" if turn.ending else "it was still running"
        if not self.interactions:
            return state_description
        last_call = self.interactions[-1]
        return f"{state_description}, and its " + (
            f"question got: {last_call.result}" if last_call.is_question else f"approval was {last_call.decision}"
        )


class RequestLog:
    """The requests of all users in one test case."""

    def __init__(self, runtime: CaseRuntime) -> None:
        self.requests: list[Request] = []
        """All requests, in the order in which they were sent."""
        self.unauthorized_senders: set[str] = set()
        """The names of the users who are not on the plugin's allow-list."""
        self._runtime = runtime
        self._unfinished_requests: list[Request] = []

    @property
    def open_requests(self) -> list[Request]:
        """The requests whose turn is running or may still start."""
        self._unfinished_requests = [request for request in self._unfinished_requests if not request.has_ended]
        return [request for request in self._unfinished_requests if request.turn or not request.is_rejected()]

    def add_request(self, sender_name: str, text: str, script: Script) -> Request:
        """Register `script` as the response to `text` from `sender_name`. The caller delivers the message."""
        request = Request(self._runtime, self, sender_name, text, script)
        if sender_name in self.unauthorized_senders:
            request.is_rejected = lambda: True
        self.requests.append(request)
        self._unfinished_requests.append(request)
        for intact_form in request.intact_forms:
            self._runtime.host.model.add_script(intact_form, script)
        return request

    def wait_until_idle(self) -> None:
        """Wait until every request's turn has ended or needs user input, and then for the plugin to react."""
        self._runtime.try_wait_until(lambda: all(request.is_idle for request in self.open_requests))
        self._runtime.wait()


def list_answers(call: ToolCall) -> list[str]:
    """Return the selected options and the free texts of all questions in `call`."""
    return [text for answer in call.answers for text in (*answer["selected"], *filter(None, [answer.get("custom")]))]
