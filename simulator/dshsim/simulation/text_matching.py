"""String helpers that compare and quote text, ignoring invisible characters and markup symbols."""

import bisect
import functools
import re

DISTINCTIVE_LENGTH = 20
"""The length below which a substring may recur by chance, or occur in the plugin's own text."""

_INVISIBLE_CHARACTER_PATTERN = re.compile(
    "[\u00ad\u200b\u200e\u200f\u2060\ufeff]|\r(?=\n)|(?<=[ -~])\u200d|\u200d(?=[ -~])"
)
_WIDE_SPACE_PATTERN = re.compile("[\u00a0\u2002\u2003]")
_LAYOUT_PATTERN = re.compile(r"[\s*_~`#<>|\[\]()\\+=:!•◦‣·\u2500-\u25ff-]+")


@functools.lru_cache(maxsize=8192)
def remove_invisible_characters(text: str) -> str:
    """Return `text` without the invisible characters that plugins insert to disable markup.

    Also replace no-break, en and em spaces with U+0020.
    """
    return _WIDE_SPACE_PATTERN.sub(" ", _INVISIBLE_CHARACTER_PATTERN.sub("", text))


@functools.lru_cache(maxsize=8192)
def strip_layout(text: str) -> str:
    """Remove whitespace and every symbol that may be markup, so that all renderings of `text` compare equal."""
    return _LAYOUT_PATTERN.sub("", remove_invisible_characters(text))


def restore_layout(substring: str, text: str) -> str:
    """Return the part of `text` that `strip_layout` reduces to `substring`, on one line."""
    text = remove_invisible_characters(text)
    if (start_index := strip_layout(text).find(substring)) < 0:
        return substring
    content_offsets = [offset for offset, character in enumerate(text) if not _LAYOUT_PATTERN.match(character)]
    return " ".join(text[content_offsets[start_index] : content_offsets[start_index + len(substring) - 1] + 1].split())


def count_common_prefix(first_text: str, second_text: str) -> int:
    """Return the length of the longest common prefix of `first_text` and `second_text`."""
    return bisect.bisect_left(
        range(len(first_text)), True, key=lambda index: not second_text.startswith(first_text[: index + 1])
    )


def quote_text(text: str, max_length: int = 70) -> str:
    """Return at most `max_length` characters of `text`, in quotes and on one line. Escape lone surrogates."""
    single_line = "⏎".join(text[:max_length].splitlines()).encode(errors="backslashreplace").decode()
    return f'"{single_line}"' if len(text) <= max_length else f'"{single_line}…" ({len(text):,} characters)'
