"""Parses the payloads of a log's messages and calls, which may contain arbitrary data from a model or a plugin."""

import re
from dataclasses import replace

import msgspec

from dshsim.cordis import Json
from dshsim.host.script import Ask
from dshsim.session_import.recording import RecordedFailure

_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
_MAX_NESTING_DEPTH = 50
_MAX_PAYLOAD_INTEGER = 999_999_999


class _Option(msgspec.Struct):
    label: str
    description: str = ""


class _Question(msgspec.Struct):
    id: str
    question: str
    header: str = ""
    options: list[_Option] = []
    multi_select: bool = False


class _Answer(msgspec.Struct):
    id: str
    selected: list[str] = []
    custom: str = ""


def replace_lone_surrogates(text: object) -> str:
    """Return `text` as a string, with each lone surrogate replaced by U+FFFD, which has the same size."""
    text = str(text)
    return text if text.isascii() else _SURROGATE_PATTERN.sub("\ufffd", text)


def clamp_count(raw_count: object) -> int:
    return min(max(raw_count, 0), _MAX_PAYLOAD_INTEGER) if isinstance(raw_count, int) else 0


def parse_failure(failure_payload: Json, duration_seconds: float) -> RecordedFailure:
    http_status = clamp_count(failure_payload.get("status"))
    return RecordedFailure(
        duration_seconds,
        http_status if 400 <= http_status < 600 else None,
        replace_lone_surrogates(failure_payload.get("message", "")),
    )


def parse_arguments(text: str) -> Json | None:
    """Return the JSON object in `text`, or None if it is invalid or nested deeper than `_MAX_NESTING_DEPTH`."""
    try:
        arguments = msgspec.json.decode(replace_lone_surrogates(text) or "{}", type=Json)
    except msgspec.DecodeError, RecursionError:
        return None
    level_values: list[object] = [arguments]
    for _ in range(_MAX_NESTING_DEPTH):
        child_collections = (
            json_value.values() if isinstance(json_value, dict) else json_value
            for json_value in level_values
            if isinstance(json_value, dict | list)
        )
        if not (level_values := [child_value for child_values in child_collections for child_value in child_values]):
            return arguments
    return None


def parse_questions(arguments: Json) -> Ask | None:
    try:
        questions = msgspec.convert(arguments.get("questions"), list[_Question])
    except msgspec.ValidationError:
        return None
    ask_actions = [
        Ask(
            question.question,
            [option.label for option in question.options],
            id=question.id,
            header=question.header,
            descriptions={option.label: option.description for option in question.options if option.description},
            multi_select=question.multi_select,
        )
        for question in questions
    ]
    return replace(ask_actions[0], also=ask_actions[1:]) if ask_actions else None


def parse_answers(result_text: str, ask: Ask) -> list[list[str]] | None:
    """Return the answers in the tool result `result_text` for each question of `ask`, or None if it is malformed."""
    try:
        answers = msgspec.json.decode(result_text, type=dict[str, list[_Answer]])["answers"]
    except msgspec.DecodeError, KeyError, RecursionError:
        return None
    answers_by_id = {answer.id: [*answer.selected, *filter(None, [answer.custom.strip()])] for answer in answers}
    return [answers_by_id.get(question.id, []) for question in (ask, *ask.also)]
