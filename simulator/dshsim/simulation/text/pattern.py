"""Text patterns: the required characters of an expected text, and the whitespace and markup allowed between them."""

import functools
import json
import re
from dataclasses import dataclass, replace
from enum import IntEnum

from dshsim.simulation.text_matching import remove_invisible_characters

_WORD_OR_WHITESPACE_PATTERN = re.compile(r"(\s+)|\S+")


class MarkupLevel(IntEnum):
    """The class of markup symbols that a gap may contain."""

    NONE = 0
    INLINE = 1
    BLOCK = 2


class Separator(IntEnum):
    """The kind of separator that a gap must contain."""

    NONE = 0
    ANY = 1
    SPACE = 2
    LINE_BREAK = 3


@dataclass(frozen=True, slots=True)
class Gap:
    """The whitespace and markup that are allowed between two required characters."""

    separator: Separator = Separator.NONE
    markup: MarkupLevel = MarkupLevel.NONE
    optional_texts: tuple[str, ...] = ()
    """Markup with letters, digits or backslashes, such as the language of a code fence."""
    alternative_forms: tuple[tuple[str, int], ...] = ()
    """Pairs of a text and the number of following characters that it may replace, such as an entity's source."""
    required_markers: tuple[re.Pattern[str], ...] = ()
    """Regexes that must match the start of the gap's text, such as the check mark of a completed task."""
    code_whitespace: str = ""
    """If not empty, the exact whitespace that the gap must consist of."""
    indent_change: int = 0
    """In code, the indentation after the gap minus that of the line before it."""

    def merge(self, other_gap: Gap) -> Gap:
        return Gap(
            max(self.separator, other_gap.separator),
            max(self.markup, other_gap.markup),
            self.optional_texts + other_gap.optional_texts,
            self.alternative_forms + other_gap.alternative_forms,
            self.required_markers + other_gap.required_markers,
        )


SPACE_GAP = Gap(Separator.SPACE)


@dataclass(frozen=True, eq=False)
class TextPattern:
    """An expected text, as required characters separated by gaps."""

    characters: str
    """The required characters, without whitespace."""
    gaps: dict[int, Gap]
    """The gaps in ascending order, keyed by the index of the character that follows."""

    @functools.cached_property
    def run_ends(self) -> list[int]:
        """The end index of each run of `characters` that no gap interrupts."""
        return [*(gap_index for gap_index in self.gaps if 0 < gap_index < len(self.characters)), len(self.characters)]


class PatternBuilder:
    """Builds a `TextPattern` incrementally from prose, code and gaps."""

    def __init__(self) -> None:
        self._literal_runs: list[str] = []
        self._character_count = 0
        self._gaps_by_index: dict[int, Gap] = {}

    def add_gap(self, gap: Gap) -> None:
        previous_gap = self._gaps_by_index.get(self._character_count)
        self._gaps_by_index[self._character_count] = previous_gap.merge(gap) if previous_gap else gap

    def add_prose(self, text: str) -> None:
        """Append `text`, in which each run of whitespace matches any whitespace."""
        for run_match in _WORD_OR_WHITESPACE_PATTERN.finditer(text):
            if run_match[1]:
                self.add_gap(SPACE_GAP)
            else:
                self._add_run(run_match[0])

    def add_code(self, text: str) -> None:
        """Append `text`, in which line breaks, indentation and spaces within a line are significant."""
        indent_width = measure_indent(text.lstrip("\n"))
        for run_match in _WORD_OR_WHITESPACE_PATTERN.finditer(text.strip()):
            if not run_match[1]:
                self._add_run(run_match[0])
                continue
            gap = Gap(code_whitespace=run_match[0])
            if "\n" in run_match[0]:
                previous_indent_width, indent_width = indent_width, measure_indent(run_match[0].rpartition("\n")[2])
                gap = replace(gap, indent_change=indent_width - previous_indent_width)
            self.add_gap(gap)

    def build(self) -> TextPattern:
        return TextPattern("".join(self._literal_runs), self._gaps_by_index)

    def _add_run(self, literal_run: str) -> None:
        self._literal_runs.append(literal_run)
        self._character_count += len(literal_run)


def measure_indent(line: str) -> int:
    """Return the width in columns of the leading whitespace of `line`."""
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


@functools.lru_cache(maxsize=4096)
def compile_prose(text: str) -> TextPattern:
    builder = PatternBuilder()
    builder.add_prose(remove_invisible_characters(text))
    return builder.build()


@functools.lru_cache(maxsize=4096)
def compile_code(text: str) -> TextPattern:
    builder = PatternBuilder()
    builder.add_code(remove_invisible_characters(text))
    return builder.build()


@functools.lru_cache(maxsize=4096)
def compile_command(command: str) -> tuple[TextPattern, ...]:
    """Return the patterns of `command` as code, and as a JSON string whose `\\"` and `\\\\` may be unescaped."""
    text = re.sub(r"[\0-\x1f]", lambda match: json.dumps(match[0])[1:-1], command.strip())
    pattern = compile_code(text)
    gaps = dict(pattern.gaps)
    for match in re.finditer(r'["\\]', pattern.characters):
        gaps[match.start()] = replace(gaps.get(match.start(), Gap()), alternative_forms=((f"\\{match[0]}", 1),))
        if match.end() < len(pattern.characters):
            gaps.setdefault(match.end(), Gap())
    return compile_code(command), TextPattern(pattern.characters, dict(sorted(gaps.items())))
