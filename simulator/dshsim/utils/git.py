"""Read-only execution of git commands."""

import os
from pathlib import Path
lazy import subprocess

_GIT_TIMEOUT_SECONDS = 20
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""The environment variables that a git hook exports for its own repository."""


class GitError(Exception):
    """Raised if git is not installed, times out or fails, for example outside a repository."""


def run_git(directory: Path, *arguments: str | Path) -> list[str]:
    """Run git with `arguments` in `directory`, without `core.fsmonitor`, and return the NUL-separated output fields."""
    try:
        stdout_bytes = subprocess.check_output(
            ["git", "--literal-pathspecs", "--no-optional-locks", "-c", "core.fsmonitor=", *map(str, arguments)],
            cwd=directory,
            env={name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_GIT_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(str(error)) from None
    return list(filter(None, os.fsdecode(stdout_bytes).split("\0")))
