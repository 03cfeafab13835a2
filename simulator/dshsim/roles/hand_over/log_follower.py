"""Incremental reading of the plugin's diagnostic log."""

from pathlib import Path

from dshsim.roles.hand_over.evaluation.log_parser import LoggedCard, LogLine, add_to_cards, parse_lines
from dshsim.roles.hand_over.profile import LogPatterns


class LogFollower:
    """The parsed content of a growing log file. Each property access parses the lines that were appended."""

    def __init__(self, path: Path, log_patterns: LogPatterns) -> None:
        self._path = path
        self._log_patterns = log_patterns
        self._file_content = b""
        self._lines: list[LogLine] = []
        self._cards: list[LoggedCard] = []

    @property
    def lines(self) -> list[LogLine]:
        self._read_new_lines()
        return list(self._lines)

    @property
    def cards(self) -> list[LoggedCard]:
        self._read_new_lines()
        return list(self._cards)

    def _read_new_lines(self) -> None:
        previous_content, self._file_content = (
            self._file_content,
            self._path.read_bytes() if self._path.is_file() else b"",
        )
        if self._file_content == previous_content:
            return
        if not (previous_content.endswith(b"\n") and self._file_content.startswith(previous_content)):
            # The file was rewritten, or its last line was incomplete. Parse it from the start.
            previous_content, self._lines, self._cards = b"", [], []
        new_lines = list(parse_lines(self._file_content[len(previous_content) :].decode(errors="replace").split("\n")))
        self._lines += new_lines
        add_to_cards(self._cards, new_lines, self._log_patterns)
