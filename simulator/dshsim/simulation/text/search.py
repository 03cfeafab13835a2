"""Finds a pattern in a message sequence, including matches that span messages split at a size limit."""

import bisect
import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dshsim.simulation.text.pattern import SPACE_GAP, Gap, MarkupLevel, Separator, TextPattern, measure_indent
from dshsim.simulation.text_matching import DISTINCTIVE_LENGTH, count_common_prefix
from dshsim.utils.word_boundaries import is_inside_word

MASK_CHARACTER = "\0"
"""The character that replaces the parts of a message that a search must not match."""
PAGE_MARKER_REGEX = r"(?i:(?:part|page|第)? ?\d+ ?(?:/|of) ?\d+ ?[页条段]?|continued|cont\.|未完待续|接上条?|续)"

_MIN_SPLIT_LENGTH = 1000
"""The text length below which no channel's size limit forces a split."""
_MAX_HEADER_LENGTH = 1000
_MAX_FOOTER_LENGTH = 40
_MAX_PARTIAL_MATCH_COUNT = 6
_MAX_OVERLAP_LENGTH = 200
"""The length of a failed match above which no overlapping match is attempted, so periodic text takes linear time."""

_SYMBOL_REGEX = r"(?:[^\w\\\0]|_)"
_SYMBOL_PATTERNS_BY_LEVEL = {
    MarkupLevel.NONE: re.compile(r"\s*"),
    MarkupLevel.INLINE: re.compile(r"""[\s*_~`\[\]()<>"'“”「」『』【】（）]*"""),
    MarkupLevel.BLOCK: re.compile(f"{_SYMBOL_REGEX}*"),
}
_WHITESPACE_PATTERN = re.compile(r"\s+")
_ELEMENT_SEPARATOR_PATTERN = re.compile(r"[ \t]*\n\s*")
_CODE_LINE_BREAKS_PATTERN = re.compile(r"[ \t]*(?:\n[ \t>]*)+")
_SPLIT_FOOTER_PATTERN = re.compile(rf"{_SYMBOL_REGEX}*+(?:{PAGE_MARKER_REGEX}{_SYMBOL_REGEX}*+)?")
_SPLIT_HEADER_PATTERN = re.compile(
    rf"(?s:.*[\n:：\]】)）]|@.{{1,30}} )?{_SYMBOL_REGEX}*(?:(?:{PAGE_MARKER_REGEX}|\d+[.)]){_SYMBOL_REGEX}*)?"
)


class MessageSpan(NamedTuple):
    message_index: int
    start_offset: int
    end_offset: int


class PatternMatch(NamedTuple):
    """The result of a pattern search, which may be partial and may span several messages."""

    spans: tuple[MessageSpan, ...]
    length: int
    """The number of pattern characters that matched."""
    is_complete: bool


class _MessageMatch(NamedTuple):
    """The match of part of a pattern in one message."""

    start_offset: int
    end_offset: int
    end_index: int
    """The end of the match as an index into the pattern's characters."""
    resume_indexes: tuple[int, ...] = ()
    """The pattern indexes at which a later message may continue the match."""


def search_patterns(patterns: Sequence[TextPattern], messages: Sequence[str]) -> PatternMatch:
    """Return the first complete match of any of `patterns`, or else the longest partial match of the first."""
    matches = []
    for pattern in patterns:
        matches.append(_search_pattern(pattern, messages))
        if matches[-1].is_complete:
            return matches[-1]
    return matches[0]


def mask_span(message: str, start_offset: int, end_offset: int) -> str:
    """Return `message` with the characters from `start_offset` to `end_offset` replaced by `MASK_CHARACTER`."""
    return message[:start_offset] + MASK_CHARACTER * (end_offset - start_offset) + message[end_offset:]


def _search_pattern(pattern: TextPattern, messages: Sequence[str]) -> PatternMatch:
    pattern_length = len(pattern.characters)
    longest_match = PatternMatch((), 0, not pattern_length)
    # The matched spans, keyed by resume index, in LRU order.
    partial_matches: dict[int, tuple[MessageSpan, ...]] = {}
    for message_index, message in enumerate(messages if pattern_length else ()):
        for pattern_index, spans in [(0, ()), *partial_matches.items()]:
            if not (message_match := _match_message(pattern, pattern_index, message)):
                continue
            extended_spans = (*spans, MessageSpan(message_index, message_match.start_offset, message_match.end_offset))
            if message_match.end_index == pattern_length:
                return PatternMatch(extended_spans, pattern_length, is_complete=True)
            if message_match.end_index > longest_match.length:
                longest_match = PatternMatch(extended_spans, message_match.end_index, is_complete=False)
            for resume_index in message_match.resume_indexes:
                partial_matches.pop(resume_index, None)
                partial_matches[resume_index] = extended_spans
            if pattern_index and message_match.resume_indexes:
                partial_matches[pattern_index] = partial_matches.pop(pattern_index)
        for pattern_index in list(partial_matches)[:-_MAX_PARTIAL_MATCH_COUNT]:
            if pattern_index != longest_match.length:
                del partial_matches[pattern_index]
    return longest_match


@functools.lru_cache(maxsize=8192)
def _match_message(pattern: TextPattern, pattern_index: int, message: str) -> _MessageMatch | None:
    """Return the best match in `message` of `pattern`, starting at `pattern_index`.

    If `pattern_index` > 0, the match must be at the start of `message`, after an optional header.
    """
    best_match = None
    min_start_offset = 0
    for start_offset in _list_start_offsets(pattern, pattern_index, message):
        if start_offset < min_start_offset or is_inside_word(message, start_offset):
            continue
        end_index, end_offset = _advance_match_across_elements(pattern, pattern_index, message, start_offset)
        is_distinctive = end_index - pattern_index >= DISTINCTIVE_LENGTH
        if end_index == pattern_index or (
            pattern_index and not (is_distinctive or _SPLIT_HEADER_PATTERN.fullmatch(message, 0, start_offset))
        ):
            continue
        if end_index == len(pattern.characters):
            return _MessageMatch(start_offset, end_offset, end_index)
        message_match = _MessageMatch(start_offset, end_offset, end_index)
        is_last_in_message = _SPLIT_FOOTER_PATTERN.fullmatch(message, end_offset)
        if len(pattern.characters) >= _MIN_SPLIT_LENGTH:
            can_resume = is_distinctive or bool(is_last_in_message)
        else:
            can_resume = bool(is_last_in_message) and (
                end_index in pattern.gaps or len(pattern.characters) >= DISTINCTIVE_LENGTH
            )
        if can_resume:
            message_match = message_match._replace(
                resume_indexes=tuple(_list_resume_indexes(pattern, pattern_index, message, message_match))
            )
        if (
            not best_match
            or message_match.end_index > best_match.end_index
            or (can_resume and not best_match.resume_indexes)
        ):
            best_match = message_match
        if end_offset - start_offset > _MAX_OVERLAP_LENGTH:
            min_start_offset = end_offset - DISTINCTIVE_LENGTH
    return best_match


def _list_start_offsets(pattern: TextPattern, pattern_index: int, message: str) -> list[int]:
    """Return the offsets in `message` of the character of `pattern` at `pattern_index`, or of an alternative form."""
    alternative_forms = pattern.gaps.get(pattern_index, SPACE_GAP).alternative_forms
    start_offsets = []
    for character in {pattern.characters[pattern_index], *(text[0] for text, _ in alternative_forms)}:
        start_offset = -1
        while (
            start_offset := message.find(character, start_offset + 1, _MAX_HEADER_LENGTH if pattern_index else None)
        ) >= 0:
            start_offsets.append(start_offset)
    return sorted(start_offsets)


def _list_resume_indexes(
    pattern: TextPattern, start_index: int, message: str, message_match: _MessageMatch
) -> Iterator[int]:
    """Yield `message_match.end_index`, and an earlier index if the start of a footer matched `pattern` by chance."""
    yield message_match.end_index
    if not message[message_match.end_offset :].strip() and not message.rstrip().endswith("```"):
        return
    trailing_text = message[
        max(message_match.start_offset + 1, message_match.end_offset - _MAX_FOOTER_LENGTH) : message_match.end_offset
    ]
    if footer_match := re.search(r"(?:\n.*|`+|[(\[（【]\d*)$", trailing_text):
        yield _advance_match_across_elements(
            pattern, start_index, message[: message_match.end_offset - len(footer_match[0])], message_match.start_offset
        )[0]


def _advance_match_across_elements(
    pattern: TextPattern, start_index: int, message: str, start_offset: int
) -> tuple[int, int]:
    """Call `_advance_match`, but accept a line break after every `_MIN_SPLIT_LENGTH` or more characters of `message`.

    A length limit may split a text over the elements of one message, such as a card's, each of which starts a line.
    """
    pattern_index, end_offset = _advance_match(pattern, start_index, message, start_offset)
    while pattern_index < len(pattern.characters) and end_offset - start_offset >= _MIN_SPLIT_LENGTH:
        if not (separator_match := _ELEMENT_SEPARATOR_PATTERN.match(message, end_offset)):
            break
        start_offset = separator_match.end()
        if (position := _advance_match(pattern, pattern_index, message, start_offset))[0] > pattern_index:
            pattern_index, end_offset = position
    return pattern_index, end_offset


def _advance_match(pattern: TextPattern, start_index: int, message: str, start_offset: int) -> tuple[int, int]:
    """Match `pattern` from `start_index` against `message` from `start_offset`.

    Return the furthest position reached, as (pattern index, message offset).
    """
    characters, gaps, run_ends = pattern.characters, pattern.gaps, pattern.run_ends
    furthest_position = start_index, start_offset
    pending_positions = [furthest_position]
    visited_positions = set()
    # The offset range already scanned for the gap at each pattern index. An offset in the range adds no end offset.
    symbol_ranges: dict[int, range] = {}
    while pending_positions:
        pattern_index, offset = pending_positions.pop()
        if (pattern_index, offset) in visited_positions:
            continue
        visited_positions.add((pattern_index, offset))
        next_positions = [
            (pattern_index + replaced_length, offset + len(text))
            for text, replaced_length in gaps.get(pattern_index, SPACE_GAP).alternative_forms
            if message.startswith(text, offset)
        ]
        run_end_index = run_ends[bisect.bisect_right(run_ends, pattern_index)]
        literal_run = characters[pattern_index : min(run_end_index, pattern_index + len(message) - offset)]
        if not message.startswith(literal_run, offset):
            literal_run = literal_run[: count_common_prefix(literal_run, message[offset : offset + len(literal_run)])]
        if literal_run:
            next_positions.append((pattern_index + len(literal_run), offset + len(literal_run)))
        for pattern_index, offset in next_positions:
            if pattern_index == len(characters):
                if not is_inside_word(message, offset):
                    return pattern_index, offset
                continue
            if pattern_index > furthest_position[0]:
                furthest_position = pattern_index, offset
            if (gap := gaps.get(pattern_index)) and offset not in symbol_ranges.get(pattern_index, ()):
                end_offsets = _list_gap_end_offsets(gap, message, offset)
                pending_positions += [(pattern_index, end_offset) for end_offset in reversed(end_offsets)]
                if end_offsets and gap.markup and not (gap.optional_texts or gap.required_markers):
                    symbol_ranges[pattern_index] = range(offset, end_offsets[-1])
    return furthest_position


def _list_gap_end_offsets(gap: Gap, message: str, start_offset: int) -> list[int]:
    """Return each offset in `message` at which `gap` may end if it begins at `start_offset`."""
    if gap is SPACE_GAP:
        return [match.end()] if (match := _WHITESPACE_PATTERN.match(message, start_offset)) else []
    if gap.code_whitespace:
        return _list_code_gap_end_offsets(gap, message, start_offset)
    end_offsets: set[int] = set()
    pending_offsets = [start_offset]
    while pending_offsets:
        offset = pending_offsets.pop()
        symbol_match = _SYMBOL_PATTERNS_BY_LEVEL[gap.markup].match(message, offset)
        has_whitespace = gap.markup or gap.separator
        for end_offset in range(offset, (symbol_match.end() if symbol_match and has_whitespace else offset) + 1):
            if end_offset not in end_offsets:
                end_offsets.add(end_offset)
                pending_offsets += [
                    end_offset + len(text)
                    for text in gap.optional_texts
                    if text and message.startswith(text, end_offset)
                ]
    match gap.separator:
        case Separator.NONE:
            min_end_offset = start_offset
        case Separator.ANY:
            min_end_offset = start_offset + 1
        case Separator.SPACE:
            whitespace_match = _WHITESPACE_PATTERN.search(message, start_offset, max(end_offsets))
            min_end_offset = whitespace_match.end() if whitespace_match else len(message)
        case Separator.LINE_BREAK:
            min_end_offset = message.find("\n", start_offset, max(end_offsets)) + 1 or len(message)
    return sorted(
        end_offset
        for end_offset in end_offsets
        if min_end_offset <= end_offset < len(message)
        and not message[end_offset].isspace()
        and all(marker_pattern.match(message, start_offset, end_offset) for marker_pattern in gap.required_markers)
    )


def _list_code_gap_end_offsets(gap: Gap, message: str, start_offset: int) -> list[int]:
    """Return each offset in `message` at which the code whitespace `gap` may end if it begins at `start_offset`.

    A code block may be indented or quoted as a whole, so indentation may be relative to the previous line.
    """
    expected_whitespace = gap.code_whitespace
    if "\n" not in expected_whitespace:
        match = _WHITESPACE_PATTERN.match(message, start_offset)
        is_equal = match and (match[0] == expected_whitespace or ("\t" in expected_whitespace and "\n" not in match[0]))
        return [match.end()] if match and is_equal else []
    match = _CODE_LINE_BREAKS_PATTERN.match(message, start_offset)
    if not match or match[0].count("\n") != expected_whitespace.count("\n"):
        return []
    previous_line = message[message.rfind("\n", 0, start_offset) + 1 : start_offset]
    line_start_offset = message.rfind("\n", start_offset, match.end()) + 1
    indent_text = expected_whitespace.rpartition("\n")[2]
    quote_prefix_match = re.match(" *>[ >]*", previous_line)
    indent_widths = {
        measure_indent(indent_text),
        len(indent_text),  # Telegram replaces a tab with one space.
        measure_indent(previous_line) + gap.indent_change,
        # In a block quote, any `>` may be the last quote marker, with the next `>` being part of the code.
        *(
            quote_width + gap.indent_change
            for quote_width in range(quote_prefix_match.end() + 1 if quote_prefix_match else 0)
        ),
    }
    return [
        end_offset
        for end_offset in range(line_start_offset, match.end() + 1)
        if len(message[line_start_offset:end_offset].expandtabs(4)) in indent_widths
    ]
