"""Converts one recorded turn into an agent script, user actions and assertions.

Each user action is timed relative to the step or call during which it occurred. An action takes `REACTION_SECONDS`,
so a shorter step or call is extended until the user's actions have finished.
"""

import math

from dshsim.host.script import LATENCY_SECONDS
from dshsim.session_import import phrases
from dshsim.session_import.maskers import TextMasker
from dshsim.session_import.normalization import find_pending_call
from dshsim.session_import.recording import RecordedCall, RecordedMessage, RecordedStep, RecordedTurn
from dshsim.session_import.turn_summary import format_call_summary
from dshsim.session_import.user_steps import REACTION_SECONDS, UserStepBuilder
from dshsim.utils.gherkin_text import format_step_duration

_DELIVERY_MARGIN_SECONDS = 2
"""The time allowed for a plugin to forward a message."""
_CANCELLATION_WAIT_SECONDS = 30
"""The time allowed for a cancellation to arrive."""
_MAX_RESPONSE_DELAY_SECONDS, _MAX_EXTENDED_DELAY_SECONDS = 260, 295
"""Upper bounds on the time without model output. DSH's request timeout is 300 seconds."""
_BACKOFF_SECONDS = 10


class TurnConverter:
    def __init__(self, turn: RecordedTurn, turn_number: int, masker: TextMasker, max_wait_seconds: float) -> None:
        """Convert `turn` as turn `turn_number`, masking its text with `masker`.

        Each wait, call and text lasts at most `max_wait_seconds`.
        """
        self.script: list[str] = []
        self.user_steps = UserStepBuilder(turn, turn_number, masker, max_wait_seconds)
        self.agent_seconds = 0.0
        self._turn, self._masker, self._max_wait_seconds = turn, masker, max_wait_seconds
        self._summary_parts: list[str] = []
        self._call_count = self._retry_count = 0
        self._token_usage: tuple[int, int] | None = None
        for step_number, step in enumerate(turn.steps, start=1):
            self._convert_step(step, step_number)
        self.user_steps.add_final_steps(self._summary_parts)

    def _convert_step(self, step: RecordedStep, step_number: int) -> None:
        turn, is_final = self._turn, step is self._turn.steps[-1]
        self._summary_parts += ["step", *["retry"] * len(step.failures)]
        self._retry_count += len(step.failures)
        if step.token_usage and step.token_usage != self._token_usage:
            self._token_usage = input_tokens, output_tokens = step.token_usage
            self.script.append(f"the context will hold {input_tokens:,} tokens, and the response {output_tokens:,}")
        for failure in step.failures:
            self.script.append(
                phrases.format_model_error_step(
                    self._masker, failure, self._add_agent_time(failure.duration_seconds, _MAX_RESPONSE_DELAY_SECONDS)
                )
            )
            self.agent_seconds += _BACKOFF_SECONDS

        pending_messages = sorted(step.received_messages, key=lambda message: message.timestamp)
        calls = [call for call in step.calls if not call.is_skipped] or step.calls[:1]
        boundary_times = [*(call.started_at for call in calls), math.inf]
        progress_marker = f"retry {self._retry_count}" if step.failures else f"step {step_number}"
        self._convert_response(
            step, progress_marker, _pop_messages_before(pending_messages, boundary_times[0]), is_final and not calls
        )
        for call_index, call in enumerate(step.calls):
            if call_index:
                is_concurrent = call.is_concurrent and not (
                    call.is_interactive or step.calls[call_index - 1].is_interactive
                )
                self.script.append(
                    f"the agent will make the next call {'at once' if is_concurrent else 'in the same step'}"
                )
            is_pending = is_final and call is find_pending_call(turn)
            self._convert_call(
                call,
                _pop_messages_before(pending_messages, boundary_times[min(call_index + 1, len(calls))]),
                is_final,
                is_pending,
            )
        if not (calls or is_final):
            self.script.append("the agent will end the step")

    def _convert_response(
        self, step: RecordedStep, progress_marker: str, received_messages: list[RecordedMessage], ends_turn: bool
    ) -> None:
        turn, ended_at = (
            self._turn,
            step.responded_at or max(step.requested_at, self._turn.ended_at if ends_turn else 0),
        )
        is_cancelled, error = ends_turn and turn.ending == "aborted", turn.error if ends_turn else None
        text_started_at = step.block_start_times.get("text", ended_at) if step.text else ended_at
        output_started_at = (
            min(step.block_start_times.get("reasoning", text_started_at), text_started_at)
            if step.reasoning
            else text_started_at
        )
        silence_seconds = self._add_agent_time(
            error.duration_seconds if error else output_started_at - step.requested_at, _MAX_RESPONSE_DELAY_SECONDS
        )
        reasoning_seconds, text_seconds = (
            self._add_agent_time(text_started_at - output_started_at),
            self._add_agent_time(ended_at - text_started_at),
        )
        total_seconds, started_at = (
            silence_seconds + reasoning_seconds + text_seconds,
            step.retried_at or step.started_at,
        )
        user_action_seconds = self.user_steps.add_actions(
            progress_marker,
            started_at,
            received_messages,
            is_cancelled=is_cancelled,
            max_offset_seconds=total_seconds + step.requested_at - started_at,
        )
        extra_seconds = self._extend_duration(
            total_seconds, user_action_seconds, should_await_cancellation=is_cancelled
        )
        if error or not (step.reasoning or step.text):
            silence_seconds, extra_seconds = min(silence_seconds + extra_seconds, _MAX_EXTENDED_DELAY_SECONDS), 0
        if error:
            self.script.append(phrases.format_model_error_step(self._masker, error, silence_seconds))
            return
        if round(silence_seconds, 3) != LATENCY_SECONDS or not (step.reasoning or step.text or step.calls):
            self.script.append(f"the model will be silent for {format_step_duration(silence_seconds)}")
        if step.reasoning:
            self.script.append(
                f"the agent will take {format_step_duration(reasoning_seconds)} to think"
                f" {phrases.format_text_argument(self._masker, step.reasoning)}"
            )
        if step.text:
            self.script.append(
                f"the agent will take {format_step_duration(text_seconds)} to say"
                f" {phrases.format_text_argument(self._masker, step.text)}"
            )
        if extra_seconds:
            self.script.append(
                f"the model will be silent for {format_step_duration(min(extra_seconds, _MAX_EXTENDED_DELAY_SECONDS))}"
            )

    def _convert_call(
        self, call: RecordedCall, received_messages: list[RecordedMessage], is_final: bool, is_pending: bool
    ) -> None:
        turn, self._call_count = self._turn, self._call_count + 1
        progress_marker, started_at, is_cancelled = (
            f"call {self._call_count}",
            call.started_at,
            is_pending and turn.ending == "aborted",
        )
        tool_name, needs_approval = self._masker.mask_tool_name(call.name), call.approval_reason is not None
        self._summary_parts.append(
            format_call_summary(
                tool_name, needs_approval=needs_approval, decision=call.decision, has_failed=call.has_failed
            )
        )
        if call.is_interactive and not call.is_skipped:
            steering_messages = [
                message
                for message in received_messages
                if not message.turn and message.timestamp <= (call.resolved_at or math.inf)
            ]
            self.user_steps.add_interaction_steps(call, progress_marker, steering_messages, is_cancelled)
            received_messages = [message for message in received_messages if message not in steering_messages]
            progress_marker, started_at = "", call.resolved_at or started_at
        if call.ask or (needs_approval and call.decision != "allowed-once"):
            # In a chat, a request sent now would be interpreted as the answer.
            self.user_steps.deferred_messages += received_messages
            duration_seconds = 0.0
        else:
            duration_seconds = self._add_agent_time((call.ended_at or turn.ended_at) - started_at)
            user_action_seconds = (
                0
                if call.is_skipped
                else self.user_steps.add_actions(
                    progress_marker,
                    started_at,
                    received_messages,
                    is_cancelled=is_cancelled,
                    max_offset_seconds=duration_seconds,
                )
            )
            is_interrupted = (
                is_final and turn.ending == "aborted" and (call.ended_at or math.inf) > turn.ended_at - REACTION_SECONDS
            )
            if is_interrupted and not call.has_failed:
                # The call had finished, and its result was only queued behind those of earlier calls.
                duration_seconds = min(duration_seconds, REACTION_SECONDS / 2)
            else:
                duration_seconds += self._extend_duration(
                    duration_seconds, user_action_seconds, should_await_cancellation=is_interrupted or is_cancelled
                )
        self.script += (
            phrases.format_question_steps(self._masker, call.ask)
            if call.ask
            else phrases.format_tool_call_steps(self._masker, call, duration_seconds)
        )

    def _add_agent_time(self, duration_seconds: float, max_seconds: float = math.inf) -> float:
        self.agent_seconds += (duration_seconds := max(0, min(duration_seconds, max_seconds, self._max_wait_seconds)))
        return duration_seconds

    def _extend_duration(
        self, duration_seconds: float, user_action_seconds: float, *, should_await_cancellation: bool
    ) -> float:
        """Return the time to add to `duration_seconds`, so that the user's actions arrive within the duration."""
        if not (user_action_seconds or should_await_cancellation):
            return 0
        extra_seconds = (
            max(0, user_action_seconds - duration_seconds) + _CANCELLATION_WAIT_SECONDS
            if should_await_cancellation
            else max(0, user_action_seconds + _DELIVERY_MARGIN_SECONDS - duration_seconds)
        )
        self.agent_seconds += extra_seconds
        return extra_seconds


def _pop_messages_before(messages: list[RecordedMessage], timestamp: float) -> list[RecordedMessage]:
    earlier_messages = [message for message in messages if message.timestamp < timestamp]
    del messages[: len(earlier_messages)]
    return earlier_messages
