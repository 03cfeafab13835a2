"""The `--out` directory. It has one writer at a time and one run's outputs. User files are never overwritten."""

import contextlib
import hashlib
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Self

import msgspec
lazy import filelock

from dshsim.errors import UsageError
from dshsim.reporting.ci import github_summary, junit
from dshsim.reporting.output.file_ownership import (
    TRACE_NAME_PATTERN,
    FileAuthor,
    build_overwrite_error,
    identify_author,
)
from dshsim.results.checksums import MARKUP_COMMENT, TEXT_COMMENT, append_checksum, has_valid_checksum
from dshsim.results.last_failed import update_failed_ids
from dshsim.results.model import MAX_BYTES, RESULTS_FILE_NAME, TRACES_DIRECTORY, Results
from dshsim.utils.interrupts import defer_interrupts
from dshsim.utils.text_files import read_bytes, replace_file, translate_write_errors

PREVIOUS_RUN_DIRECTORY = ".previous"
"""The subdirectory that holds the results and traces of the previous run."""
INCOMPLETE_MARKER = "dshsim-incomplete.txt"
"""A file that exists from the start of a run until its outputs are written. Not hidden, so CI artifacts include it."""
RUN_FILE_NAMES = (RESULTS_FILE_NAME, junit.FILE_NAME, github_summary.FILE_NAME)
LOG_FILE_NAME = "run.txt"
_LOCK_FILE_NAME = ".dshsim.lock"
_DERIVED_FILE_PATTERN = re.compile(r"junit\.xml|summary\.md|report(\.zh)?\.(md|html)|bug-report(\.zh)?\.md")
_INCOMPLETE_MESSAGE = "the latest run in this directory failed, was killed or has not ended"


class _ResultsCaseList(msgspec.Struct):
    cases: list[msgspec.Raw] = []


class OutputDirectory:
    """An output directory, locked from construction until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._authors_by_file_state: dict[tuple[Path, int, int, int, int], FileAuthor] = {}
        self._lock = filelock.FileLock(path / _LOCK_FILE_NAME, blocking=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise UsageError(
                f"{path}: another dshsim command is writing to this directory."
                " Wait until it ends, or choose another output directory."
            ) from None
        except OSError as error:
            raise UsageError(f"{path}: cannot be the output directory: {error}. Choose another.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.release()

    def begin_run(self, extra_names: Collection[str] = ()) -> None:
        """Invalidate the earlier outputs. Raise `UsageError` if a run file or one of `extra_names` is a user file."""
        file_names = [*RUN_FILE_NAMES, *extra_names]
        if not (self.path / RESULTS_FILE_NAME).exists():
            self.require_writable(file_names)
        self.invalidate()
        self.require_writable(file_names)
        with translate_write_errors(self.path / TRACES_DIRECTORY):
            (self.path / TRACES_DIRECTORY).mkdir(exist_ok=True)

    def invalidate(self) -> None:
        """Move the earlier results and traces to `PREVIOUS_RUN_DIRECTORY`, and remove the files derived from them."""
        with defer_interrupts(), translate_write_errors(self.path):
            self.write_file(INCOMPLETE_MARKER, f"No results: {_INCOMPLETE_MESSAGE}.\n".encode())
            for path in self.path.iterdir():
                if _DERIVED_FILE_PATTERN.fullmatch(path.name):
                    self._discard_file(path, self._identify_author(path))
            # A log without a checksum may belong to the comparison in progress.
            if self._identify_author(self.path / LOG_FILE_NAME) is FileAuthor.DSHSIM:
                (self.path / LOG_FILE_NAME).unlink()
            run_file_paths, previous_directory = (
                list(self._list_run_files(self.path)),
                self.path / PREVIOUS_RUN_DIRECTORY,
            )
            # A run without cases, e.g. after a misspelt -k, does not replace the archived results.
            should_archive = self.path / RESULTS_FILE_NAME in run_file_paths and _has_cases(
                self.path / RESULTS_FILE_NAME
            )
            for path in list(self._list_run_files(previous_directory)) if should_archive else run_file_paths:
                path.unlink()
            for path in run_file_paths if should_archive else ():
                archive_path = previous_directory / path.relative_to(self.path)
                if self._identify_author(archive_path) is FileAuthor.USER:
                    raise build_overwrite_error(archive_path)
                archive_path.parent.mkdir(parents=True, exist_ok=True)
                path.replace(archive_path)

    def require_writable(self, file_names: Collection[str]) -> None:
        """Raise `UsageError` if any of `file_names` is a user file."""
        for file_name in file_names:
            if self._identify_author(self.path / file_name) is FileAuthor.USER:
                raise build_overwrite_error(self.path / file_name)

    def write_file(self, name: str, content: bytes) -> Path:
        """Write `content` and its checksum to the file `name`, and return the file's path."""
        path = self.prepare_file(name)
        trailer_template = TEXT_COMMENT if path.suffix == ".txt" else MARKUP_COMMENT
        replace_file(path, append_checksum([content], trailer_template))
        return path

    def write_trace(self, name: str, content: bytes) -> Path:
        """Write `content` to a new trace file, and return its path.

        If `name` exists, a numeric suffix is added: trace names cannot be checked before the run.
        """
        preferred_path = self.path / TRACES_DIRECTORY / name
        candidate_paths = itertools.chain(
            [preferred_path],
            (
                preferred_path.with_stem(f"{preferred_path.stem}-{suffix_number}")
                for suffix_number in itertools.count(2)
            ),
        )
        path = next(path for path in candidate_paths if not path.exists(follow_symlinks=False))
        with translate_write_errors(path), path.open("xb") as file:
            file.writelines([content] if has_valid_checksum(content) else append_checksum([content], TEXT_COMMENT))
        return path

    def copy_traces(self, results: Results, directory: Path) -> None:
        """Copy the traces of `results` from `directory`, and update their paths in `results`.

        A stored path may come from another machine, so only its file name is used.
        """
        for evidence in (case.evidence for case in results.cases if case.evidence and case.evidence.trace_file):
            source_path = directory / TRACES_DIRECTORY / PureWindowsPath(evidence.trace_file).name
            is_regular_file = source_path.is_file() and not source_path.is_symlink()
            evidence.trace_file = (
                str(self.write_trace(source_path.name, read_bytes(source_path, MAX_BYTES))) if is_regular_file else ""
            )

    def finish_run(self, results: Results) -> None:
        """Write `results` as JSON, JUnit XML and a job summary, and remove `INCOMPLETE_MARKER`."""
        self.prepare_file(RESULTS_FILE_NAME)
        results.write(self.path)
        update_failed_ids(self.path, results)
        (self.path / INCOMPLETE_MARKER).unlink(missing_ok=True)
        self.write_file(junit.FILE_NAME, junit.render_junit_xml(results))
        self.write_file(github_summary.FILE_NAME, github_summary.render_job_summary(results).encode())

    def prepare_file(self, name: str) -> Path:
        """Return the path of `name`. Raise `UsageError` if it is a user file, possibly created since `begin_run`."""
        path = self.path / name
        if (author := self._identify_author(path)) is FileAuthor.USER:
            raise build_overwrite_error(path)
        if author is FileAuthor.PROBABLY_DSHSIM:
            with translate_write_errors(path):
                self._discard_file(path, author)
        return path

    def _list_run_files(self, directory: Path) -> Iterator[Path]:
        """Yield the results and the traces in `directory` that dshsim wrote."""
        trace_paths = (
            path for path in (directory / TRACES_DIRECTORY).glob("*.txt") if TRACE_NAME_PATTERN.fullmatch(path.name)
        )
        for path in directory / RESULTS_FILE_NAME, *trace_paths:
            if self._identify_author(path) in (FileAuthor.DSHSIM, FileAuthor.PROBABLY_DSHSIM):
                yield path

    def _identify_author(self, path: Path) -> FileAuthor:
        """Return `identify_author(path)`, cached while the file is unchanged because that call hashes the file."""
        try:
            file_stat = path.lstat()
        except OSError:
            return identify_author(path)
        file_state = path, file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns
        if file_state not in self._authors_by_file_state:
            self._authors_by_file_state[file_state] = identify_author(path)
        return self._authors_by_file_state[file_state]

    def _discard_file(self, path: Path, author: FileAuthor) -> None:
        """Delete `path` if dshsim wrote it. If it may have been edited, move it to a name that no run deletes."""
        if author is FileAuthor.DSHSIM:
            path.unlink()
        elif author is FileAuthor.PROBABLY_DSHSIM:
            (self.path / PREVIOUS_RUN_DIRECTORY).mkdir(exist_ok=True)
            path.replace(
                self.path / PREVIOUS_RUN_DIRECTORY / f"{path.name}.{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}"
            )


def invalidate_earlier_results(directory: Path) -> None:
    """Invalidate any results in `directory`.

    Call this before validating a command's input, so that exit code 2 leaves no outdated verdict.
    """
    if (directory / RESULTS_FILE_NAME).is_file():
        with OutputDirectory(directory) as output:
            output.invalidate()


def is_incomplete(directory: Path) -> bool:
    return (directory / INCOMPLETE_MARKER).is_file()


def require_complete(directory: Path) -> None:
    """Raise `UsageError` if the latest run in `directory` did not finish."""
    if is_incomplete(directory):
        has_previous = (directory / PREVIOUS_RUN_DIRECTORY / RESULTS_FILE_NAME).is_file()
        hint = f" The results before it are in {directory / PREVIOUS_RUN_DIRECTORY}." * has_previous
        raise UsageError(
            f"{directory}: no results: {_INCOMPLETE_MESSAGE}. Run it again, or delete {INCOMPLETE_MARKER}.{hint}"
        )


def _has_cases(path: Path) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return bool(msgspec.json.decode(path.read_bytes(), type=_ResultsCaseList).cases)
    return True
