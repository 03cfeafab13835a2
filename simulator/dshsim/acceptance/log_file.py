"""Reads a plugin's diagnostic log, either the original or an excerpt saved by an editor or PowerShell."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import get_args

from dshsim.errors import UsageError
from dshsim.roles.hand_over.evaluation.log_parser import LogLine, LogMessageKind
from dshsim.roles.hand_over.profile import LogPatterns
from dshsim.utils.text import compute_display_width
from dshsim.utils.text_files import decode_text, detect_encoding, normalize_newlines, read_bytes
from dshsim.utils.time_parsing import TIMESTAMP_REGEX, MissingTimeZoneError, parse_time

MAX_LOG_BYTES = 2**27
_MAX_LINE_LENGTH = 2000
"""The length to which lines are truncated, because a profile's patterns may take quadratic time."""

_SELECT_STRING_PREFIX_PATTERN = r"(?:> )?(?:[^\n]{1,260}?:\d+:)??"
_ANSI_COLOR_PATTERN = re.compile(r"\x1b\[[\d;]{0,20}m")
_LOG_LINE_PATTERN = re.compile(
    rf"\s*+{_SELECT_STRING_PREFIX_PATTERN}\[?(?P<time>{TIMESTAMP_REGEX})\]?\s++(?P<text>.*\S)", re.IGNORECASE
)
_NON_EMPTY_LINE_PATTERN = re.compile(r"[^\n]+")
_WRAPPED_LINE_PATTERN = re.compile(r"[^\n]+(?:\n(?!  |[^\n]*\d:\d\d:\d\d)[^\n]+)*+")
"""A line and its continuation lines, which have neither a timestamp nor the indentation of a stack trace."""


def read_log(path: Path, log_patterns: LogPatterns, zone: tzinfo | None) -> list[LogLine]:
    """Return the lines of the log at `path` that match `log_patterns`. `zone` applies to naive timestamps.

    Raise `UsageError` if a matching line has no valid timestamp.
    """
    message_patterns = [getattr(log_patterns, message_kind) for message_kind in get_args(LogMessageKind)]
    line_matchers = [
        re.compile(pattern).search for pattern in (log_patterns.alive, log_patterns.model_unknown, *message_patterns)
    ]
    unanchored_matchers = [re.compile(pattern.removeprefix("^")).search for pattern in message_patterns]
    log_text, is_from_powershell = _read_log_text(path, needs_utf8=not "".join(message_patterns).isascii())
    lines = []
    for line_offset, text in _iter_unwrapped_lines(log_text) if is_from_powershell else _iter_lines(log_text):
        try:
            if match := _LOG_LINE_PATTERN.match(text):
                message = match["text"]
                if any(search_line(message) for search_line in line_matchers):
                    lines.append(LogLine(round(parse_time(match["time"], zone).timestamp() * 1000), message))
            elif any(search_line(text) for search_line in unanchored_matchers):
                raise ValueError("it does not begin with a date and time such as 2026-09-14T09:36:52.739Z")
        except ValueError as error:
            line_number = log_text.count("\n", 0, line_offset) + 1
            hint = "Specify it with --zone" if isinstance(error, MissingTimeZoneError) else "Specify the unmodified log"
            raise UsageError(f"{path}: line {line_number}: {error}. {hint}.") from None
    return lines


def _read_log_text(path: Path, *, needs_utf8: bool) -> tuple[str, bool]:
    """Return the text of `path`, and whether PowerShell saved it (UTF-16, or Select-String's leading blank line)."""
    content = read_bytes(path, MAX_LOG_BYTES)
    # Legacy code pages preserve ASCII, which is all that most profiles match.
    text = normalize_newlines(decode_text(content, path, "strict" if needs_utf8 else "replace"))
    text = _ANSI_COLOR_PATTERN.sub("", text).replace("\N{NO-BREAK SPACE}", " ")
    return text, detect_encoding(content)[1] != "utf-8" or text.startswith("\n")


def _iter_lines(log_text: str) -> Iterator[tuple[int, str]]:
    return ((match.start(), match[0][:_MAX_LINE_LENGTH]) for match in _NON_EMPTY_LINE_PATTERN.finditer(log_text))


def _iter_unwrapped_lines(log_text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and text of each line of `log_text`, undoing PowerShell's wrapping at the console width.

    PowerShell wraps between words or, in some languages, at any character.
    """
    console_width = max((len(text) for _, text in _iter_lines(log_text)), default=0)
    wrapped_segments = (
        segment
        for match in _WRAPPED_LINE_PATTERN.finditer(log_text)
        for segment in match[0][:_MAX_LINE_LENGTH].split("\n")[:-1]
    )
    separator = "" if all(compute_display_width(segment) >= console_width - 1 for segment in wrapped_segments) else " "
    for match in _WRAPPED_LINE_PATTERN.finditer(log_text):
        line_segments = match[0][:_MAX_LINE_LENGTH].split("\n")
        yield match.start(), separator.join(segment.rstrip(separator) for segment in line_segments)
