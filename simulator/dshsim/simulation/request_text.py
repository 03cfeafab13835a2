"""Finds the text of a request in a prompt, either intact or corrupted."""

import bisect
import json
import re
from collections.abc import Iterable, Sequence
from operator import itemgetter

from dshsim.channels.markup import USER_CODE_BLOCK_PATTERN

_FINGERPRINT_LENGTH = 20
_EXCERPT_LENGTH = 24
_NON_ALPHANUMERIC_PATTERN = re.compile(r"[\W_]+")


def list_intact_forms(*texts: str) -> Sequence[str]:
    """Return the lossless forms of the equivalent `texts`: verbatim, trimmed, and escaped as in a JSON string."""
    trimmed_texts = [text.strip() or text for text in texts]
    return list(
        dict.fromkeys((*texts, *trimmed_texts, *(json.dumps(text, ensure_ascii=False)[1:-1] for text in trimmed_texts)))
    )


def split_code_blocks_and_lines(text: str) -> list[str]:
    """Return the code blocks of `text` without fences, and the lines outside them; [] if `text` has no code block."""
    segments = USER_CODE_BLOCK_PATTERN.split(text)
    post_parts = [*segments[2::3], *(line for prose_segment in segments[::3] for line in prose_segment.split("\n"))]
    return [post_part.strip() for post_part in post_parts if post_part.strip()] if len(segments) > 1 else []


def find_corrupted_copy(text: str, prompts: Iterable[str], other_texts: Iterable[str]) -> str | None:
    """Return the first of `prompts` with a run of letters and digits that is in `text` and in none of `other_texts`."""
    alphanumerics, other_alphanumerics = (
        _extract_alphanumerics(text),
        "\n".join(map(_extract_alphanumerics, other_texts)),
    )
    start_indexes = range(0, len(alphanumerics) - _FINGERPRINT_LENGTH + 1, max(1, len(alphanumerics) // 100))
    substrings = (alphanumerics[start_index : start_index + _FINGERPRINT_LENGTH] for start_index in start_indexes)
    fingerprints = [substring for substring in substrings if substring not in other_alphanumerics]
    return next(
        (prompt for prompt in prompts if any(map(_extract_alphanumerics(prompt).__contains__, fingerprints))), None
    )


def describe_difference(intact_forms: Iterable[str], prompt: str) -> str:
    """Return excerpts of the closest of `intact_forms` and of `prompt`, around their first difference."""
    prefix_length, closest_form = max(
        ((_measure_prefix_length(intact_form, prompt), intact_form) for intact_form in intact_forms), key=itemgetter(0)
    )
    excerpt_start_offset = max(0, prefix_length - _EXCERPT_LENGTH // 2)
    prompt_start_offset = prompt.index(closest_form[:prefix_length]) + excerpt_start_offset
    sent_text, received_text = closest_form[excerpt_start_offset:], prompt[prompt_start_offset:]
    excerpt_length = prefix_length - excerpt_start_offset + _EXCERPT_LENGTH
    return " arrived as ".join(
        json.dumps(excerpt[:excerpt_length], ensure_ascii=False) for excerpt in (sent_text, received_text)
    )


def _measure_prefix_length(text: str, prompt: str) -> int:
    """Return the length of the longest prefix of `text` that is in `prompt`."""
    return bisect.bisect_left(range(1, len(text) + 1), True, key=lambda length: text[:length] not in prompt)


def _extract_alphanumerics(text: str) -> str:
    return _NON_ALPHANUMERIC_PATTERN.sub("", text).casefold()
