"""Plain-text helpers: sanitization of untrusted text, truncation, alignment and Markdown code spans."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from dshsim.utils.redaction import redact_known_secrets, redact_text

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DEFAULT_MAX_LENGTH = 4000
_REDACTION_LOOKAHEAD_LENGTH = 500
"""The characters read past `max_length`, so that a credential that spans the limit is still redacted."""


def escape_control_characters(text: str) -> str:
    """Return `text` with terminal escapes, direction overrides and lone surrogates as backslash escapes."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def sanitize_text(text: str, secrets: Iterable[str] = (), max_length: int = _DEFAULT_MAX_LENGTH) -> str:
    """Return `text` with `secrets` and other credentials redacted, escaped, and truncated to `max_length`."""
    return _sanitize_cached(
        redact_known_secrets(text, secrets)[: max_length + _REDACTION_LOOKAHEAD_LENGTH],
        max_length,
        is_single_line=False,
    )


def sanitize_line(text: str, max_length: int, secrets: Iterable[str] = ()) -> str:
    """Sanitize `text` as `sanitize_text` does, and replace its line breaks with a visible symbol."""
    return _sanitize_cached(
        redact_known_secrets(text, secrets)[: max_length + _REDACTION_LOOKAHEAD_LENGTH], max_length, is_single_line=True
    )


@functools.lru_cache(maxsize=8192)
def _sanitize_cached(text: str, max_length: int, *, is_single_line: bool) -> str:
    """Redact, escape and truncate `text`. Cached, because a scenario repeats its texts on every host and channel."""
    text = escape_control_characters(redact_text(text))
    if is_single_line:
        text = " ⏎ ".join(filter(None, map(str.strip, text.split("\n")))) if "\n" in text else text
    return truncate_text(text, max_length)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def compute_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies. A wide character occupies two."""
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    column_widths = [max(map(compute_display_width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell + " " * (column_width - compute_display_width(cell))
            for cell, column_width in zip(row, column_widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def format_code_span(text: str) -> str:
    """Return the single-line `text` as a Markdown code span."""
    delimiter = _build_backtick_delimiter(text)
    return f"{delimiter} {text} {delimiter}" if "`" in text or not text else f"`{text}`"


def format_code_block(text: str) -> str:
    fence = _build_backtick_delimiter(text).ljust(3, "`")
    return f"{fence}text\n{text}\n{fence}"


def _build_backtick_delimiter(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def format_elapsed_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds, 3), 60)
    return f"{minutes:.0f}:{seconds:06.3f}"
