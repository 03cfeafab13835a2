"""Finds the files of a checkout that an installed copy would lack, such as `.env` or the state of a real run."""

import functools
import os
from pathlib import Path

from dshsim.loader.package import read_package
from dshsim.utils.git import GitError, run_git

_CODE_SUFFIXES = frozenset(".js .mjs .cjs .jsx .ts .mts .cts .tsx .map .node .wasm .py .pyc .so .pyd .exe".split())  # noqa: SIM905
_ALWAYS_VISIBLE_NAMES = frozenset({"node_modules", "package.json"})


@functools.cache
def find_local_state(directory: Path) -> tuple[Path, ...]:
    """Return the paths in `directory` that git ignores, that `npm pack` omits, and that contain no code or build."""
    if not any((parent / ".git").exists() for parent in (directory, *directory.parents)):
        return ()
    file_patterns = read_package(directory).get("files")
    if not isinstance(file_patterns, list):
        if (directory / ".npmignore").exists():
            # npm does not read .gitignore if .npmignore exists.
            return ()
        file_patterns = []
    try:
        ignored_names = run_git(
            directory, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
    except GitError:
        return ()
    ignored_paths = list(map(Path, ignored_names))
    if Path() in ignored_paths:
        # `directory` itself is ignored, so the enclosing repository is not the plugin's.
        return ()
    include_globs = [
        str(Path(pattern.strip("/"))) for pattern in map(str, file_patterns) if not pattern.startswith("!")
    ]
    return tuple(directory / path for path in ignored_paths if not _is_installed(directory, path, include_globs))


def _is_installed(directory: Path, relative_path: Path, include_globs: list[str]) -> bool:
    path = directory / relative_path
    if path.name in _ALWAYS_VISIBLE_NAMES or path.suffix in _CODE_SUFFIXES:
        return True
    if any(
        path_prefix.full_match(glob)
        for path_prefix in (relative_path, *relative_path.parents)
        for glob in include_globs
    ):
        return True
    if path.is_dir() and not path.is_symlink():
        # Another user's directory, such as a container's volume, cannot be listed.
        child_paths = path.iterdir() if os.access(path, os.R_OK | os.X_OK) else ()
        return any(_is_installed(directory, relative_path / child.name, include_globs) for child in child_paths)
    return path.is_symlink() or os.access(path, os.X_OK)
