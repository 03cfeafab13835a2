"""Normalizes a failure message to a symptom, which is independent of the seed, generated text and timing."""

import re
from collections import defaultdict
from collections.abc import Iterable

from dshsim.host.script import NeedApproval
from dshsim.simulation.request import Request
from dshsim.simulation.text_matching import quote_text
from dshsim.utils.redaction import redact_known_secrets
from dshsim.utils.text import escape_control_characters

_PLACEHOLDER = "..."
_MAX_SYMPTOM_LENGTH = 600
_QUOTED_TEXT_PATTERN = re.compile(r'".*"(?: \([\d,]+ characters\))?|".*')
_PATH_PATTERN = re.compile(r"(?<!\S)[^\s/\\]*[/\\][^\s/\\]*[/\\]\S*")
_MEASUREMENT_PATTERN = re.compile(r"(?<![\w.,])\d[\d,.]*(?= ?(?:m?s|seconds?|min|minutes?|hours?|characters|bytes)\b)")
_WORD_PATTERN = re.compile(r"\w+(?:[-.:,]\w+)*", re.ASCII)


def compute_symptom(message: str, requests: Iterable[Request] = (), secrets: Iterable[str] = ()) -> str:
    """Return the expected and the actual outcome in `message` as one line, with variable values masked.

    Generated texts of `requests` are replaced with placeholders, and `secrets` are redacted.
    """
    expected_text, separator, actual_text = message.partition("\nbut")
    if separator:
        # The identity of the missing text distinguishes failures, even within one step.
        for quoted_text, placeholder in _build_text_placeholders(requests).items():
            expected_text = expected_text.replace(quoted_text, placeholder)
    text = escape_control_characters(redact_known_secrets(expected_text + separator + actual_text, secrets))
    # Indented lines are stack frames and evidence. Lines after the second are advice, unless they start with "and".
    lines = [line for line in text.split("\n") if line[:1].strip()]
    significant_lines = [*lines[:2], *(line for line in lines[2:] if line.startswith("and "))]
    return " ".join(" ".join(map(_mask_variable_values, significant_lines)).split())[:_MAX_SYMPTOM_LENGTH].rstrip()


def _build_text_placeholders(requests: Iterable[Request]) -> dict[str, str]:
    texts_by_kind: dict[str, list[str]] = defaultdict(list)
    for request in requests:
        texts_by_kind["reply"] += request.reply_texts
        texts_by_kind["question"] += [question.question for question in request.questions]
        texts_by_kind["option"] += [option for question in request.questions for option in question.options]
        texts_by_kind["command"] += [action.command for action in request.script if isinstance(action, NeedApproval)]
        texts_by_kind["request"].append(request.text)
    placeholders_by_text: dict[str, str] = {}
    for text_kind, texts_of_kind in texts_by_kind.items():
        for text_number, text in enumerate(texts_of_kind, 1):
            placeholders_by_text.setdefault(quote_text(text), f"<{text_kind} {text_number}>")
    return placeholders_by_text


def _mask_variable_values(line: str) -> str:
    line = _MEASUREMENT_PATTERN.sub(
        _PLACEHOLDER, _PATH_PATTERN.sub(_PLACEHOLDER, _QUOTED_TEXT_PATTERN.sub(f'"{_PLACEHOLDER}"', line))
    )
    return _WORD_PATTERN.sub(lambda match: _PLACEHOLDER if _is_id(match[0]) else match[0], line)


def _is_id(word: str) -> bool:
    """Return whether `word` looks like an id. An integer of up to 3 digits is a count, criterion or HTTP status."""
    return len(word) > 3 if word.isdigit() else any(map(str.isdigit, word))
