"""Replaces each event that a scenario cannot reproduce with the closest reproducible event, and records a warning."""

from dshsim.host.script import MAX_REQUEST_ATTEMPTS
from dshsim.session_import.recording import (
    PLACEHOLDER_TEXT,
    RecordedCall,
    RecordedFailure,
    RecordedMessage,
    RecordedStep,
    RecordedTurn,
)
from dshsim.session_import.turn_summary import WAITING_STATUS

_RETRYABLE_STATUS, _NON_RETRYABLE_STATUS = 503, 400


def normalize_turn(turn: RecordedTurn, *, is_last: bool) -> None:
    """Make `turn` replayable, in place. `turn.ending` becomes "completed", "aborted", "error" or "waiting".

    `is_last` is whether `turn` is the last turn of the recording.
    """
    assert turn.prompt
    if not turn.prompt.text:
        turn.prompt.text = PLACEHOLDER_TEXT
        turn.warnings["A turn that began with no message gets a placeholder message"] += 1
    _normalize_ending(turn, is_last)
    _add_last_step(turn)
    for step in turn.steps:
        is_final = step is turn.steps[-1]
        _normalize_failures(turn, step, is_final)
        for call in step.calls:
            _normalize_call(turn, call, is_pending=is_final and call is find_pending_call(turn))
        if is_final and turn.ending != "completed":
            continue
        if not (step.calls or step.text or step.reasoning):
            step.text = PLACEHOLDER_TEXT
            turn.warnings["An empty response gets a placeholder text"] += 1
        if not (is_final or step.calls or any(message.turn is None for message in step.received_messages)):
            step.received_messages.append(RecordedMessage(step.started_at, PLACEHOLDER_TEXT))
            turn.warnings["A turn that a plugin or DSH extended is steered by the user"] += 1


def find_pending_call(turn: RecordedTurn) -> RecordedCall | None:
    """Return the call during which `turn` was cancelled or is still waiting, or None if its last step has no calls."""
    calls = turn.steps[-1].calls
    return next((call for call in reversed(calls) if not call.is_skipped), calls[0] if calls else None)


def _normalize_ending(turn: RecordedTurn, is_last: bool) -> None:
    call = find_pending_call(turn)
    if turn.ending is None and is_last and call and call.is_interactive and not (call.resolved_at or call.ended_at):
        turn.ending = WAITING_STATUS
    elif turn.ending is None and is_last:
        turn.ending = "completed"
        turn.warnings["An unfinished turn is replayed as completed"] += 1
    elif turn.ending in (None, "interrupted"):
        turn.ending = "aborted"
        turn.warnings["A turn that a crash or a restart ended is cancelled by the user"] += 1
    elif turn.ending not in ("completed", "aborted", "error", WAITING_STATUS):
        ending_cause = {"max-tokens": "the output limit", "blocked": "a plugin"}.get(
            turn.ending or "", "an unknown cause"
        )
        turn.ending = "completed"
        turn.warnings[f"A turn that {ending_cause} ended is replayed as completed"] += 1


def _add_last_step(turn: RecordedTurn) -> None:
    last_step = turn.steps[-1]
    is_interrupted = any(
        call.has_failed or call.ended_at is None
        for call in last_step.calls[_find_last_concurrent_group_index(last_step) :]
    )
    if turn.ending == "aborted" and is_interrupted:
        for call in last_step.calls[_find_last_concurrent_group_index(last_step) :]:
            call.has_failed |= call.ended_at is None
    elif (last_step.calls and turn.ending != WAITING_STATUS) or (turn.ending == "error" and last_step.responded_at):
        turn.steps.append(
            RecordedStep(turn.ended_at, turn.ended_at, text=PLACEHOLDER_TEXT * (turn.ending == "completed"))
        )
        turn.warnings["A turn that ended between two steps gets an additional step"] += 1
        if turn.error:
            turn.error.duration_seconds = 0


def _find_last_concurrent_group_index(step: RecordedStep) -> int:
    """Return the index of the first call in the last concurrent group of `step`, ignoring skipped calls."""
    start_indexes = (
        call_index for call_index, call in enumerate(step.calls) if not (call.is_concurrent or call.is_skipped)
    )
    return max(start_indexes, default=0)


def _normalize_failures(turn: RecordedTurn, step: RecordedStep, is_final: bool) -> None:
    if len(step.failures) >= MAX_REQUEST_ATTEMPTS:
        del step.failures[MAX_REQUEST_ATTEMPTS - 1 :]
        turn.warnings[f"Retries beyond DSH's default of {MAX_REQUEST_ATTEMPTS - 1} are omitted"] += 1
    for failure in step.failures:
        if not _is_retryable(failure):
            _override_status(turn, failure, _RETRYABLE_STATUS)
    if is_final and (error := turn.error):
        are_retries_exhausted = len(step.failures) == MAX_REQUEST_ATTEMPTS - 1
        if error.status is None or (_is_retryable(error) and not are_retries_exhausted):
            _override_status(turn, error, _RETRYABLE_STATUS if are_retries_exhausted else _NON_RETRYABLE_STATUS)


def _is_retryable(failure: RecordedFailure) -> bool:
    return failure.status is not None and (failure.status == 429 or failure.status >= 500)


def _override_status(turn: RecordedTurn, failure: RecordedFailure, http_status: int) -> None:
    failure.status = http_status
    turn.warnings[f"A failure that no HTTP status reproduces is replayed as status {http_status}"] += 1


def _normalize_call(turn: RecordedTurn, call: RecordedCall, *, is_pending: bool) -> None:
    if is_pending and call.is_interactive and not (call.answers or call.decision in ("allowed-once", "rejected")):
        call.resolved_at, call.has_failed = None, turn.ending == "aborted"
        call.decision = "cancelled" if call.has_failed and call.approval_reason is not None else None
    elif call.ask and not (call.answers or call.is_skipped):
        call.ask = None
        turn.warnings["An unanswered question is replayed as a call with its result, and is not asked"] += 1
    elif call.approval_reason is not None and call.decision not in ("allowed-once", "rejected"):
        call.decision, call.resolved_at = "rejected", call.resolved_at or call.started_at
        turn.warnings["An undecided approval is rejected by the user"] += 1
    call.has_failed |= call.decision == "rejected"
    for question_index, question in enumerate(call.ask.questions if call.ask and call.answers else ()):
        selected_options = [text for text in call.answers[question_index] if text in question.options]
        replayed_answers = (
            selected_options[: None if question.multi_select else 1]
            or call.answers[question_index][-1:]
            or [PLACEHOLDER_TEXT]
        )
        turn.warnings["An answer that cannot be entered in a chat is replaced with one that can"] += (
            replayed_answers != call.answers[question_index]
        )
        call.answers[question_index] = replayed_answers
