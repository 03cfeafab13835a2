"""The error code that DSH's DeepSeek adapter derives from an HTTP status and an error message."""

import re
from collections.abc import Sequence
from types import EllipsisType

from dshsim.cordis import Json
from dshsim.host.script import Fail
from dshsim.host.traits import Traits

_IGNORED_WORDS = {"allowed", "are", "current", "is", "model's", "supported", "the", "this", "your"}
_PROMPT_NOUNS = "input message messages prompt request"
_OVERFLOW_VERBS = "exceed exceeded exceeds overflow overflowed overflows"
# Each element of a phrase is a space-separated list of alternative words, or `...`, which matches any number of words.
type _Phrase = Sequence[str | EllipsisType]
_QUOTA_PHRASES: list[_Phrase] = [
    ("insufficient", "balance credit credits quota"),
    ("balance credit credits", "depleted exhausted"),
    ("quota", "exceeded exhausted reached"),
    ("usage", "limit", "exceeded exhausted reached"),
    (_OVERFLOW_VERBS, "quota"),
    ("out", "of", "budget credit credits"),
]
_OVERFLOW_PHRASES: list[_Phrase] = [
    ("max maximum", "context", "length window"),
    ("context", "length window", _OVERFLOW_VERBS),
    ("context", "length window", "limit", "exceeded"),
    (_PROMPT_NOUNS, "too", "large long", "for", "context model"),
    (_PROMPT_NOUNS, ..., f"{_OVERFLOW_VERBS} larger", ..., "context"),
]


def build_failure(traits: Traits, scripted_failure: Fail) -> Json:
    """Return the failure object that the adapter reports for `scripted_failure`."""
    http_status, message = scripted_failure.status, scripted_failure.message
    if not message and traits.uses_messages_api:
        # LlmError rejects an empty message, and the adapter reports that exception as a transport failure.
        return {"message": "DeepSeek Messages transport failed", "code": "TRANSPORT"}
    message = message or f"DeepSeek API error (HTTP {http_status})"
    return {"message": message, "code": _classify_error(traits, http_status, message), "status": http_status}


def _classify_error(traits: Traits, http_status: int, message: str) -> str:
    """Return the error code of the first rule that matches `http_status` and `message`.

    The adapter for the Messages API has different rules for 402, 413 and a context overflow.
    """
    uses_messages_api = traits.uses_messages_api
    is_overflow = _contains_any_phrase(message, _OVERFLOW_PHRASES)
    classification_rules = (
        ("AUTH", http_status in (401, 403)),
        ("INVALID_REQUEST", http_status == 413 and not uses_messages_api),
        ("QUOTA", _contains_any_phrase(message, _QUOTA_PHRASES) or (http_status == 402 and uses_messages_api)),
        ("RATE_LIMIT", http_status == 429),
        ("CONTEXT_WINDOW_EXCEEDED", is_overflow and (http_status == 400 or uses_messages_api)),
        ("INVALID_REQUEST", http_status in (400, 413)),
        ("SERVER", http_status >= 500),
    )
    return next((error_code for error_code, is_match in classification_rules if is_match), f"HTTP_{http_status}")


def _contains_any_phrase(message: str, phrases: Sequence[_Phrase]) -> bool:
    words = [word for word in re.findall(r"[a-z0-9']+", message.lower()) if word not in _IGNORED_WORDS]
    for phrase in phrases:
        next_word_indexes = set(range(len(words)))
        for alternative_words in phrase:
            if isinstance(alternative_words, str):
                next_word_indexes = {
                    word_index + 1
                    for word_index in next_word_indexes
                    if word_index < len(words) and words[word_index] in alternative_words.split()
                }
            else:
                next_word_indexes = set(range(min(next_word_indexes, default=len(words)), len(words)))
        if next_word_indexes:
            return True
    return False
