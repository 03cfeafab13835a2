"""Detects a build output that is older than its source."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dshsim.utils.git import GitError, run_git

TYPESCRIPT_SUFFIXES = (".ts", ".mts", ".cts", ".tsx")
JAVASCRIPT_SUFFIXES = (".js", ".mjs", ".cjs")

_MTIME_TOLERANCE_SECONDS = 2
"""The interval within which copying or unpacking a directory may write its files in any order."""
_EXCLUDED_INFIXES = (".d.", ".test.", ".spec.", ".config.")
_SKIPPED_DIRECTORIES = ("node_modules", "test", "tests", "__tests__")


class StaleBuild(NamedTuple):
    output: Path
    newer_source: Path
    source_entry: Path | None


def find_stale_build(directory: Path, output_path: Path, source_entry: Path | None) -> StaleBuild | None:
    """Return a `StaleBuild` if a source file in `directory` has changed since `output_path` was built, otherwise None.

    `source_entry` is the file that `output_path` is built from. If it is None, only `src` is searched for sources.
    """
    output_root = _get_top_level_directory(directory, output_path)
    source_roots = {directory / "src", *([_get_top_level_directory(directory, source_entry)] if source_entry else [])}
    source_suffixes: tuple[str, ...] = TYPESCRIPT_SUFFIXES
    if not source_roots & {directory, output_root}:
        source_suffixes += JAVASCRIPT_SUFFIXES
    mtimes_by_source = {
        path: path.stat().st_mtime for root in source_roots for path in _list_files(root, source_suffixes)
    }
    # An incremental compiler rewrites only the outputs whose own source has changed.
    output_mtime = output_path.stat().st_mtime
    build_mtime = max([output_mtime, *(path.stat().st_mtime for path in _list_files(output_root, JAVASCRIPT_SUFFIXES))])
    lead_seconds_by_path = {
        path: mtime - (output_mtime if path == source_entry else build_mtime)
        for path, mtime in mtimes_by_source.items()
    }
    newer_sources = sorted(
        (path for path in lead_seconds_by_path if lead_seconds_by_path[path] >= 0),
        key=lambda path: -lead_seconds_by_path[path],
    )
    if not newer_sources:
        return None
    changed_paths = _list_changes_since_commit(directory, output_path, output_root, list(source_roots))
    stale_sources = (
        path
        for path in newer_sources
        if (lead_seconds_by_path[path] > _MTIME_TOLERANCE_SECONDS if changed_paths is None else path in changed_paths)
    )
    return next((StaleBuild(output_path, path, source_entry) for path in stale_sources), None)


def _get_top_level_directory(directory: Path, file_path: Path) -> Path:
    """Return the child directory of `directory` that contains `file_path`, or else the parent of `file_path`."""
    return next((parent for parent in file_path.parents if parent.parent == directory), file_path.parent)


def _list_files(root: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    for parent, subdirectory_names, file_names in root.walk():
        subdirectory_names[:] = [
            name for name in subdirectory_names if not name.startswith(".") and name not in _SKIPPED_DIRECTORIES
        ]
        for name in file_names:
            is_input = name.endswith(suffixes) and not any(infix in name for infix in _EXCLUDED_INFIXES)
            if is_input and (parent / name).is_file():
                yield parent / name


def _list_changes_since_commit(
    directory: Path, output_path: Path, output_root: Path, source_roots: Sequence[Path]
) -> set[Path] | None:
    """Return the sources that differ from the last commit of `output_root`, or None if `output_path` is uncommitted.

    A checkout sets every modification time to the current time, so only git can detect a stale committed build.
    """
    build_path = output_path if output_root == directory else output_root
    try:
        commit_hashes = run_git(directory, "log", "-z", "-1", "--format=%H", "--", build_path)
        if not (commit_hashes and run_git(directory, "ls-files", "-z", "--", output_path)):
            return None
        changed_names = run_git(
            directory, "diff", "-z", "--name-only", "--relative", commit_hashes[0], "--", output_path, *source_roots
        )
        untracked_names = run_git(directory, "ls-files", "-z", "--others", "--exclude-standard", "--", *source_roots)
    except GitError:
        return None
    changed_paths = {directory / name for name in (*changed_names, *untracked_names)}
    return None if output_path in changed_paths else changed_paths
