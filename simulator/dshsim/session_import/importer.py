"""Converts a session log into a feature file, within the limits on file size and case duration."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.kernel.kernel import DEADLINE_DAYS
from dshsim.session_files import LogReader
from dshsim.session_import.maskers import RandomTextMasker, TextMasker
from dshsim.session_import.normalization import normalize_turn
from dshsim.session_import.recording import RecordedTurn, Recording
from dshsim.session_import.recording_reader import EMPTY_TURN_WARNING, read_recording
from dshsim.session_import.turn_converter import TurnConverter
from dshsim.session_import.turn_reader import GENERATED_BYTES_PER_FILE_BYTE
from dshsim.session_import.user_steps import USER_NAME
from dshsim.utils import gherkin_text
from dshsim.utils.gherkin_text import format_step_duration, quote_field
from dshsim.utils.text_files import MAX_BYTES

ALL_TURNS = range(1, 2**31)

_TIME_BUDGET_SECONDS = (DEADLINE_DAYS - 0.5) * 86_400
"""The virtual time available for the replay. Half a day is reserved for start-up and the final checks."""
_WAIT_LIMITS_SECONDS = math.inf, 86_400, 6 * 3600, 3600, 600, 60, 10
_LONG_TAG_THRESHOLD_SECONDS = 60
_DEFAULT_CONTEXT_WINDOWS = 1_000_000, 1_048_576
_SIZE_LIMIT_MESSAGE = (
    f"a feature file is limited to {MAX_BYTES >> 20} MiB"
    f" ({MAX_BYTES * GENERATED_BYTES_PER_FILE_BYTE >> 20} MiB including generated text)"
)


@dataclass(frozen=True)
class ImportResult:
    feature_text: str
    summary: str
    warnings: list[str]
    """The differences between the replay and the session. `feature_text` also contains them, as comments."""


def import_session(
    path: Path, *, turns: range = ALL_TURNS, should_keep_text: bool = False, should_use_web_page: bool = False
) -> ImportResult:
    """Convert the `turns` of the session log at `path` to a feature.

    The text is masked unless `should_keep_text` is true. `should_use_web_page` forces a replay in the web UI.
    """
    log_reader = LogReader(path)
    recording = read_recording(log_reader, turns, should_keep_text=should_keep_text, max_bytes=MAX_BYTES)
    if not recording.turns:
        recovery_hint = "Select other turns with --turns." if turns != ALL_TURNS else "Check the path of the session."
        raise UsageError(f"{path}: no turn to replay, of {recording.turn_count} in all. {recovery_hint}")
    if truncation_description := log_reader.truncation_description:
        recording.warnings[truncation_description.capitalize()] = 1
    expected_turn_count = len(range(turns.start, min(turns.stop, recording.turn_count + 1)))
    expected_turn_count -= recording.warnings[EMPTY_TURN_WARNING]
    for turn in recording.turns:
        normalize_turn(turn, is_last=turn is recording.turns[-1])
    while True:
        import_result = _render_within_deadline(recording, expected_turn_count, should_keep_text, should_use_web_page)
        if (byte_count := len(import_result.feature_text.encode())) <= MAX_BYTES:
            return import_result
        if not _truncate_turns(recording.turns, MAX_BYTES / byte_count):
            turn_number = recording.turns[0].number
            raise UsageError(
                f"{path}: the first step of turn {turn_number} is too large, because {_SIZE_LIMIT_MESSAGE}."
                " Select other turns with --turns."
            )


def _truncate_turns(turns: list[RecordedTurn], retained_fraction: float) -> bool:
    """Shrink `turns` in place to about `retained_fraction`. Return False if nothing can be removed.

    Remove the earliest turns, because failures are usually at the end of a session. If only one turn remains,
    remove its last steps.
    """
    if len(turns) > 1:
        del turns[: -max(1, min(len(turns) - 1, int(len(turns) * retained_fraction)))]
        return True
    turn = turns[0]
    # Normalization appends a final step, so a turn of two steps cannot shrink.
    if len(turn.steps) <= 2:
        return False
    del turn.steps[max(1, min(len(turn.steps) - 2, int(len(turn.steps) * retained_fraction))) :]
    last_step = turn.steps[-1]
    last_step.received_messages.clear()
    turn.is_truncated, turn.ending, turn.error = True, None, None
    turn.ended_at = max(
        [
            last_step.responded_at or last_step.started_at,
            *(call.ended_at or call.started_at for call in last_step.calls),
        ]
    )
    normalize_turn(turn, is_last=True)
    return True


def _render_within_deadline(
    recording: Recording, expected_turn_count: int, should_keep_text: bool, should_use_web_page: bool
) -> ImportResult:
    turns = recording.turns
    for max_wait_seconds in _WAIT_LIMITS_SECONDS:
        masker = TextMasker() if should_keep_text else RandomTextMasker()
        converters = {
            turn: TurnConverter(turn, turn_number, masker, max_wait_seconds)
            for turn_number, turn in enumerate(turns, start=1)
        }
        # A step may wait for the duration of the whole script, regardless of how much has been executed.
        if (
            sum(converter.user_steps.elapsed_seconds + 2 * converter.agent_seconds for converter in converters.values())
            < _TIME_BUDGET_SECONDS
        ):
            break
    warning_counts = sum((turn.warnings for turn in turns), +recording.warnings)
    warnings = [*_iter_limit_warnings(converters, expected_turn_count, max_wait_seconds)]
    warnings += [
        warning + f" ({occurrence_count:,} times)" * (occurrence_count > 1) + "."
        for warning, occurrence_count in warning_counts.items()
    ]
    first_turn_number, last_turn_number = turns[0].number, turns[-1].number
    turn_range_summary = (
        f"turn {first_turn_number}"
        if first_turn_number == last_turn_number
        else f"turns {first_turn_number} to {last_turn_number}"
    ) + f" of {recording.turn_count}"
    origin_comment = (
        f"From a DSH session of format {recording.format_version}: {turn_range_summary}. No tool is executed."
    )
    privacy_comment = (
        "It contains the session's original text."
        if should_keep_text
        else "Its text is generated, with the sizes of the original."
    )
    steps = [*_iter_setup_steps(recording, masker, should_use_web_page), *_iter_turn_steps(converters, masker)]
    is_long = (
        sum(converter.user_steps.elapsed_seconds + converter.agent_seconds for converter in converters.values())
        > _LONG_TAG_THRESHOLD_SECONDS
    )
    feature_text = gherkin_text.render_feature(
        "A recorded session", steps, tags=["long"] * is_long, comments=[origin_comment, privacy_comment, *warnings]
    )
    return ImportResult(feature_text, turn_range_summary, warnings)


def _iter_limit_warnings(
    converters: dict[RecordedTurn, TurnConverter], expected_turn_count: int, max_wait_seconds: float
) -> Iterator[str]:
    turns = list(converters)
    if len(turns) < expected_turn_count:
        yield (
            f"The turns before turn {turns[0].number} are omitted, because {_SIZE_LIMIT_MESSAGE}."
            " Select other turns with --turns."
        )
    for turn in turns:
        if turn.is_truncated:
            yield f"The later steps of turn {turn.number} are omitted, because {_SIZE_LIMIT_MESSAGE}."
    if unqueueable_turns := _find_unqueueable_turns(converters):
        yield f"From turn {unqueueable_turns[0].number} on, a queued request is sent when the agent is idle."
    if max_wait_seconds < math.inf:
        yield (
            f"Waits and calls are limited to {format_step_duration(max_wait_seconds)},"
            f" because a case lasts at most {DEADLINE_DAYS} days."
        )


def _iter_setup_steps(recording: Recording, masker: TextMasker, should_use_web_page: bool) -> Iterator[str]:
    model_name, window_tokens = recording.model or ("", 0)
    if model_name and window_tokens not in (0, *_DEFAULT_CONTEXT_WINDOWS):
        yield f"Given the model {quote_field(masker.mask_term(model_name))} has a window of {window_tokens:,} tokens"
    yield f"Given {USER_NAME} uses the web page" + " if the plugin has no chat" * (not should_use_web_page)


def _find_unqueueable_turns(converters: dict[RecordedTurn, TurnConverter]) -> list[RecordedTurn]:
    """Return the turns from the first whose request cannot be queued as recorded, or has no replayed trigger."""
    indexes_by_turn, start_index = {turn: turn_index for turn_index, turn in enumerate(converters)}, len(converters)
    unsent_turns = {
        message.turn for converter in converters.values() for message in converter.user_steps.deferred_messages
    }
    for turn, turn_index in reversed(indexes_by_turn.items()):
        trigger_turn = turn.trigger_message.turn if turn.trigger_message else turn
        if turn in unsent_turns or (
            trigger_turn is not turn
            and (trigger_turn is None or indexes_by_turn.get(trigger_turn, start_index) >= start_index)
        ):
            start_index = turn_index
    return list(converters)[start_index:]


def _iter_turn_steps(converters: dict[RecordedTurn, TurnConverter], masker: TextMasker) -> Iterator[str]:
    numbers_by_turn = {turn: turn_number for turn_number, turn in enumerate(converters, start=1)}
    unqueueable_turns = set(_find_unqueueable_turns(converters))
    sent_turns: set[RecordedTurn] = set()

    def iter_request_steps(turn: RecordedTurn) -> Iterator[str]:
        assert turn.prompt
        sent_turns.add(turn)
        yield from (
            "",
            f"# Turn {numbers_by_turn[turn]}"
            + f" (turn {turn.number} of the session)" * (numbers_by_turn[turn] != turn.number),
        )
        yield from (f"Given {script_step}" for script_step in converters[turn].script)
        yield f"When {USER_NAME} sends the request {quote_field(masker.mask_text(turn.prompt.text))}"

    for turn, converter in converters.items():
        if turn not in sent_turns:
            yield from iter_request_steps(turn)
        for step in converter.user_steps.steps:
            if isinstance(step, str):
                yield step
            elif step in numbers_by_turn and step not in sent_turns and step not in unqueueable_turns:
                yield from iter_request_steps(step)
    yield f"Then the agent has run {len(converters)} turn{'s' * (len(converters) != 1)}"
