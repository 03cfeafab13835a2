"""Describes where a chat differs from an expected text."""

from collections.abc import Sequence

from dshsim.simulation.text.pattern import Separator, TextPattern
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.text_matching import quote_text

_MIN_MATCH_LENGTH = 3
_CONTEXT_LENGTH = 30


def describe_mismatch(patterns: Sequence[TextPattern], messages: Sequence[str]) -> str:
    """Describe where `messages` diverge from the closest of `patterns`.

    Return an empty string if the match is complete or shorter than `_MIN_MATCH_LENGTH`.
    """
    matches_by_pattern = {pattern: search_patterns([pattern], messages) for pattern in patterns}
    pattern, match = max(
        matches_by_pattern.items(),
        key=lambda pattern_and_match: (pattern_and_match[1].is_complete, pattern_and_match[1].length),
    )
    if match.is_complete or match.length < _MIN_MATCH_LENGTH:
        return ""
    message_index, start_offset, end_offset = match.spans[-1]
    message = messages[message_index]
    remaining_text = "".join(
        [
            message[end_offset:],
            *(f"\n{next_message}" for next_message in messages[message_index + 1 : message_index + 2]),
        ]
    ).rstrip()
    return (
        f"The chat has only the first {100 * match.length // len(pattern.characters)}% of that text."
        f" After {quote_text(message[max(start_offset, end_offset - _CONTEXT_LENGTH) : end_offset])}"
        f" it should have {quote_text(_render_pattern(pattern, match.length))},"
        f" but it has {quote_text(remaining_text[:_CONTEXT_LENGTH]) if remaining_text else 'nothing'}."
    )


def _render_pattern(pattern: TextPattern, start_index: int) -> str:
    """Return up to `_CONTEXT_LENGTH` characters of `pattern` from `start_index`, with their whitespace."""
    rendered_parts = []
    for pattern_index, character in enumerate(
        pattern.characters[start_index : start_index + _CONTEXT_LENGTH], start_index
    ):
        if gap := pattern.gaps.get(pattern_index):
            rendered_parts.append(
                gap.code_whitespace or {Separator.NONE: "", Separator.LINE_BREAK: "\n"}.get(gap.separator, " ")
            )
        rendered_parts.append(character)
    return "".join(rendered_parts)[:_CONTEXT_LENGTH]
