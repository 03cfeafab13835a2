"""Parsing of a plugin's diagnostic log into lines, and grouping of the lines by hand-over."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple, get_args

from dshsim.roles.hand_over.profile import LogPatterns

LogMessageKind = Literal["armed", "agreed", "expired", "stopped", "ritual", "packed", "handed_over", "failed"]
_LINE_PATTERN = re.compile(r"\s*(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))\s+(.*\S)")


class LogLine(NamedTuple):
    timestamp_ms: int
    text: str

    def __str__(self) -> str:
        return f"{format_iso_time(self.timestamp_ms)} {self.text}"


class LogMessage(NamedTuple):
    """A log line that matches a pattern of `[hand_over.log]`. `fields` holds the pattern's named groups."""

    kind: LogMessageKind
    line: LogLine
    fields: dict[str, str]


@dataclass
class LoggedCard:
    """One hand-over offer, with all log messages up to the next offer."""

    messages: list[LogMessage] = field(default_factory=list)

    def find_message(self, *kinds: LogMessageKind) -> LogMessage | None:
        """Return the first message of one of `kinds`, or None."""
        return next((message for message in self.messages if message.kind in kinds), None)

    def format_lines(self, *kinds: LogMessageKind) -> list[str]:
        return [str(message.line) for message in self.messages if message.kind in kinds]

    def get_field(self, kind: LogMessageKind, name: str) -> str:
        """Return the group `name` of the first message of `kind`, or "" if there is no such message."""
        return message.fields[name] if (message := self.find_message(kind)) else ""

    @property
    def old_session(self) -> str:
        return self.get_field("armed", "session")

    @property
    def new_session(self) -> str:
        return self.get_field("handed_over", "session")

    @property
    def start_line(self) -> LogLine | None:
        """The first line of the hand-over, or None if the offer did not lead to a hand-over."""
        return next((message.line for message in self.messages if message.kind != "armed"), None)


def format_iso_time(unix_ms: int) -> str:
    return datetime.fromtimestamp(unix_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_lines(raw_lines: Iterable[str]) -> Iterator[LogLine]:
    """Yield a `LogLine` for each of `raw_lines` that starts with a timestamp. Skip other lines, e.g. stack traces."""
    for raw_line in raw_lines:
        if match := _LINE_PATTERN.match(raw_line):
            try:
                yield LogLine(round(datetime.fromisoformat(match[1]).timestamp() * 1000), match[2])
            except ValueError:
                continue


def parse_cards(lines: Iterable[LogLine], log_patterns: LogPatterns) -> list[LoggedCard]:
    """Return one card per offer in `lines`, with the messages that match `log_patterns`."""
    cards: list[LoggedCard] = []
    add_to_cards(cards, lines, log_patterns)
    return cards


def add_to_cards(cards: list[LoggedCard], lines: Iterable[LogLine], log_patterns: LogPatterns) -> None:
    """Append the `lines` that match `log_patterns` to the last of `cards`. An "armed" line starts a new card."""
    compiled_patterns = [(kind, re.compile(getattr(log_patterns, kind))) for kind in get_args(LogMessageKind)]
    for line in lines:
        for kind, pattern in compiled_patterns:
            if match := pattern.search(line.text):
                if kind == "armed" or not cards:
                    cards.append(LoggedCard())
                cards[-1].messages.append(LogMessage(kind, line, match.groupdict()))
                break
