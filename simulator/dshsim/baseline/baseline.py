"""Parses the baseline, a text file of known failures, and records the line number of every key."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dshsim.channels import CHANNELS
from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.host.registry import is_real_host, normalize_host_name
from dshsim.host.shapes import SHAPES
from dshsim.results.model import REFERENCE_SUBJECTS_NAME, CaseResult, FailureSignature, FailureVerdict, SubjectInfo
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.utils.text import sanitize_line
from dshsim.utils.text_files import read_text

FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**20
DEFAULT_REASON = "not yet explained"
NO_VIOLATION = "none"

_KEY_VALUE_PATTERN = re.compile(r"([\w -]{1,30}+)\s*[:：](.*)")
_COMMENT_PATTERN = re.compile(r" [#＃].*")
"""A trailing comment after a name. In a reason, a step or a symptom, `#` is literal text."""
_CONFLICT_MARKERS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")
_HEADER_KEYS = ("format", "plugin")
_VALID_KEYS = (*_HEADER_KEYS, "check", "reason", "file", "step", "failed", "could-not-run", "violates", "on")
_ONLY_SUFFIX_PATTERN = re.compile(r"(?i) only(?= [#＃]|$)")


@dataclass(eq=False)
class BaselineEntry:
    """A known failure of one check, with one signature and one reason, on one or more matrix entries."""

    check: str
    values: dict[str, str] = field(default_factory=dict)
    key_line_numbers: dict[str, int] = field(default_factory=dict)
    """The 1-based line number of each key."""
    matrix_line_numbers: dict[MatrixEntry, int] = field(default_factory=dict)
    """The line number of the `on:` line of each matrix entry."""
    exact_matrix_entries: set[MatrixEntry] = field(default_factory=set)
    """The matrix entries that are marked `only`, and therefore represent no other host."""

    @property
    def reason(self) -> str:
        return self.values["reason"]

    @property
    def accepted_verdict(self) -> FailureVerdict:
        return "could-not-run" if "could-not-run" in self.values else "failed"

    @property
    def violated_checks(self) -> set[str] | None:
        """The names in the `violates:` line, or None if there is no such line, as in a baseline of 0.5.0."""
        text = self.values.get("violates")
        return (
            None
            if text is None
            else set(re.findall(r"[\w-]+", _COMMENT_PATTERN.sub("", text).lower())) - {NO_VIOLATION}
        )

    def describe_mismatch(self, verdict: FailureVerdict, failure: FailureSignature) -> str:
        """Return how `verdict` and `failure` differ from this entry, or an empty string if they match it."""
        symptom, step = self.values.get(self.accepted_verdict), self.values.get("step", "")
        if symptom is None:
            return "its entry does not say how it fails"
        if verdict != self.accepted_verdict:
            return f"its entry accepts only the verdict {self.accepted_verdict}"
        if not _matches_pattern(step, failure.step):
            return f"its entry accepts a failure {f'at the step: {step}' if step else 'after the last step'}"
        if not _matches_pattern(symptom, failure.symptom):
            return f"its entry accepts only: {symptom}"
        accepted_violations = self.violated_checks
        unexpected_violations = (
            [] if accepted_violations is None else sorted(set(failure.violated_checks or ()) - accepted_violations)
        )
        return f"it now also violates: {', '.join(unexpected_violations)}" if unexpected_violations else ""


class Baseline:
    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.lines = text.removesuffix("\n").split("\n")
        self.entries: list[BaselineEntry] = []
        self._header = BaselineEntry("")
        self._entries_by_case: dict[tuple[str, MatrixEntry], list[BaselineEntry]] = defaultdict(list)
        for line_number, line in enumerate(map(str.strip, self.lines), 1):
            if line and not line.startswith("#"):
                try:
                    self._parse_line(line, line_number)
                except UsageError as error:
                    raise UsageError(f"{path}:{line_number}: {error}") from None
        self._validate_required_keys()
        self._index_entries()

    @classmethod
    def read(cls, path: Path, subject: SubjectInfo, *, allow_missing: bool = False) -> Self:
        """Read the baseline of `subject` from `path`. With `allow_missing`, a missing or blank file has no entries."""
        plugin_name = REFERENCE_SUBJECTS_NAME if subject.defect else " ".join(subject.name.split())
        if not path.exists() and not allow_missing:
            raise UsageError(f"{path}: no such baseline. Check the path, or write it with --update-baseline.")
        text = read_text(path, MAX_BYTES) if path.exists() else ""
        if allow_missing and not text.strip():
            text = (
                "# Known failures, for dshsim's --baseline. Reasons and comments are yours, and an update keeps them.\n"
                f"format: {FORMAT_VERSION}\nplugin: {plugin_name}\n"
            )
        baseline = cls(path, text)
        # An update from another plugin's run would remove every entry that passes there.
        baseline_plugin = baseline._header.values.get("plugin", plugin_name)
        if plugin_name not in (baseline_plugin, _COMMENT_PATTERN.sub("", baseline_plugin)):
            raise UsageError(
                f"{path}:{baseline._header.key_line_numbers['plugin']}:"
                f" this is the baseline of {baseline_plugin}, and the run is of {plugin_name}."
                " Specify the correct plugin or, if it was renamed, change this line."
            )
        return baseline

    def find_entry(self, case: CaseResult, host: str | None = None) -> BaselineEntry | None:
        """Return the entry for `case` on `host` (default: the case's host), or None.

        Features with the same name in different directories share their ids, so the entry's `file` must match too.
        """
        entries = self._entries_by_case.get((case.check, MatrixEntry(host or case.host, case.channel)), ())
        candidates = [entry for entry in entries if not self.is_for_other_file(entry, case)]
        return min(candidates, key=lambda entry: not self._has_same_file(entry, case), default=None)

    def is_for_other_file(self, entry: BaselineEntry, case: CaseResult) -> bool:
        """Return whether `entry` and `case` refer to different source files.

        Return False if either file is missing: it has moved, or the results are from another directory.
        """
        source_path = self.get_source_file(entry)
        if source_path is None or self._has_same_file(entry, case):
            return False
        return os.path.isfile(source_path) and (case.source is None or os.path.isfile(case.source))  # noqa: PTH113

    def find_represented_lines(self, case: CaseResult) -> Iterator[tuple[BaselineEntry, MatrixEntry]]:
        """Yield the `on:` lines for other shapes, if `case` ran on the first default host as their representative.

        That host changes with every new DSH release, which must not turn a known failure into a new one.
        """
        for matrix_entry in (
            MatrixEntry(host, case.channel) for host in SHAPES if case.host_is_representative and host != case.host
        ):
            if (entry := self.find_entry(case, matrix_entry.host)) and matrix_entry not in entry.exact_matrix_entries:
                yield entry, matrix_entry

    def find_equivalent_lines(self, case: CaseResult) -> Iterator[tuple[BaselineEntry, MatrixEntry]]:
        """Yield the items of `find_represented_lines` whose entry matches the failure of `case`."""
        for entry, matrix_entry in self.find_represented_lines(case):
            if (
                case.failure_verdict
                and case.failure
                and not entry.describe_mismatch(case.failure_verdict, case.failure)
            ):
                yield entry, matrix_entry

    def get_source_file(self, entry: BaselineEntry) -> Path | None:
        """Return the file that defines the check of `entry`, or None for a built-in check."""
        return self.path.parent / entry.values["file"].replace("\\", "/") if entry.values.get("file") else None

    def _parse_line(self, line: str, line_number: int) -> None:
        if line.startswith(_CONFLICT_MARKERS):
            raise UsageError("a merge conflict marker is on this line. Resolve the conflict.")
        if not (match := _KEY_VALUE_PATTERN.fullmatch(line)):
            raise UsageError(f'"{sanitize_line(line, 60)}" is not of the form "key: value". Begin a comment with #.')
        key, value = match[1].rstrip().lower(), " ".join(match[2].split())
        if key == "format" or (key == "check" and "::" not in value):
            value = _COMMENT_PATTERN.sub("", value)
        if key not in _VALID_KEYS:
            raise create_unknown_name_error("key", key, _VALID_KEYS)
        if key != "format" and "format" not in self._header.values:
            raise UsageError(f'a baseline begins with "format: {FORMAT_VERSION}". Add that line.')
        if not value:
            raise UsageError(f'nothing follows "{key}:". Add a value.')
        if key == "format" and value != str(FORMAT_VERSION):
            hint = "Upgrade dshsim" if value.isdigit() else f'Write "format: {FORMAT_VERSION}"'
            raise UsageError(
                f"has format {sanitize_line(value, 20)}, and this dshsim reads format {FORMAT_VERSION}. {hint}."
            )
        if key == "check" and "::" not in value and "[" in value:
            raise UsageError('a check has no host or channel. Move what is in brackets to a line "on: HOST CHANNEL".')
        if key == "check":
            self.entries.append(BaselineEntry(value))
        elif key not in _HEADER_KEYS and not self.entries:
            raise UsageError(f'"{key}:" belongs to no entry. Put a "check:" line above it.')
        entry = self._header if key in _HEADER_KEYS else self.entries[-1]
        if key == "on":
            text = value if is_real_host(value) else _ONLY_SUFFIX_PATTERN.sub("", value)
            matrix_entry = _parse_matrix_entry(text)
            if matrix_entry in entry.matrix_line_numbers:
                raise UsageError(
                    f"{entry.check}[{matrix_entry}] is in line {entry.matrix_line_numbers[matrix_entry]} already."
                    " Remove one."
                )
            entry.matrix_line_numbers[matrix_entry] = line_number
            entry.exact_matrix_entries |= {matrix_entry} if text != value else set()
        elif key in entry.values:
            raise UsageError(
                f'"{key}:" is in line {entry.key_line_numbers[key]} already. Remove one, or add a "check:" line.'
            )
        else:
            entry.values[key], entry.key_line_numbers[key] = value, line_number

    def _has_same_file(self, entry: BaselineEntry, case: CaseResult) -> bool:
        source_path = self.get_source_file(entry)
        return (source_path and os.path.realpath(source_path)) == (case.source and os.path.realpath(case.source))

    def _index_entries(self) -> None:
        for entry in self.entries:
            for matrix_entry, line_number in entry.matrix_line_numbers.items():
                entries = self._entries_by_case[entry.check, matrix_entry]
                if duplicate_entry := next(
                    (
                        other_entry
                        for other_entry in entries
                        if self.get_source_file(other_entry) == self.get_source_file(entry)
                    ),
                    None,
                ):
                    case_id = f"{entry.check}[{matrix_entry}]"
                    raise UsageError(
                        f"{self.path}:{line_number}: {case_id} is in"
                        f" line {duplicate_entry.matrix_line_numbers[matrix_entry]} already. Remove one."
                    )
                entries.append(entry)

    def _validate_required_keys(self) -> None:
        if "format" not in self._header.values:
            raise UsageError(f'{self.path}:1: a baseline begins with "format: {FORMAT_VERSION}". Add that line.')
        for entry in self.entries:
            message_prefix = f"{self.path}:{entry.key_line_numbers['check']}: this entry"
            if "reason" not in entry.values:
                raise UsageError(f'{message_prefix} has no reason. Add a line "reason: WORDS OR A LINK".')
            if not entry.matrix_line_numbers:
                raise UsageError(f'{message_prefix} names no host. Add a line "on: HOST CHANNEL".')
            if {"failed", "could-not-run"} <= entry.values.keys():
                raise UsageError(f'{message_prefix} has both "failed:" and "could-not-run:". Remove one.')


def _parse_matrix_entry(text: str) -> MatrixEntry:
    # The path of a real host may contain any character, and need not exist on this machine.
    is_path = is_real_host(text) and not re.match(r"\w+:v?\d+\.[\w.+-]+( |$)", text)
    if not is_path:
        # Also accept HOST-CHANNEL, the form used in case ids.
        text = re.sub(rf"(?i)-({'|'.join(CHANNELS)})$", r" \1", _COMMENT_PATTERN.sub("", text))
    host, _, channel = text.rpartition(" ")
    if not host or (is_path and channel.lower() not in CHANNELS):
        host, channel = text, ""
    if not is_path and " " in host:
        raise UsageError('"on:" takes one host and one channel. Write each pair on its own line.')
    if channel and channel.lower() not in CHANNELS:
        raise create_unknown_name_error("channel", channel, CHANNELS)
    return MatrixEntry(host if is_path else normalize_host_name(host), channel.lower() or None)


def _matches_pattern(pattern: str, actual_text: str) -> bool:
    return actual_text.startswith(pattern[:-1]) if pattern.endswith("*") else actual_text == pattern
