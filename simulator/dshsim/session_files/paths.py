"""The path of a session log: ROOT/<project>/<session>/session[.vN].jsonl.zstd."""

import functools
import os
import re
from pathlib import Path

VERSION_BY_FORMAT = {"legacy": 0, "v3": 3, "v4": 4}
"""The header's `version` for each log format that a DSH release writes."""
LOCK_FILE_NAME = "session.lock"

_LOG_NAME_PATTERN = re.compile(r"session(?:\.v([1-9]\d*))?\.jsonl\.zstd")
_UNSAFE_CHARACTER_PATTERN = re.compile(r"[^A-Za-z0-9._-]")
_MAX_PROJECT_NAME_LENGTH = 251


def build_log_path(root: Path, cwd: str | None, session_id: str, version: int) -> Path:
    return root.joinpath(
        encode_project_directory_name(cwd), encode_session_directory_name(session_id), format_log_file_name(version)
    )


def format_log_file_name(version: int) -> str:
    return f"session.v{version}.jsonl.zstd" if version else "session.jsonl.zstd"


def encode_session_directory_name(session_id: str) -> str:
    return session_id.replace(".", "~002E") if session_id in (".", "..") else _escape_unsafe_characters(session_id)


@functools.lru_cache(maxsize=1024)
def encode_project_directory_name(cwd: str | None) -> str:
    if cwd is None:
        return "_no-cwd"
    escaped_name = _escape_unsafe_characters(re.sub(r"[/\\:]+", "-", cwd)).lstrip("-") or "root"
    return f"--{escaped_name[:_MAX_PROJECT_NAME_LENGTH]}--"


def find_newest_log(directory: str | Path) -> tuple[int, str] | None:
    """Return the version and name of the newest log in `directory`, or None. A migration keeps the older log there."""
    log_name_matches = filter(None, map(_LOG_NAME_PATTERN.fullmatch, list_entry_names(directory)))
    return max(((int(match[1] or 0), match[0]) for match in log_name_matches), default=None)


def list_entry_names(directory: str | Path) -> list[str]:
    """Return the sorted entry names of `directory`, or an empty list if it is missing or is not a directory."""
    try:
        return sorted(os.listdir(directory))  # noqa: PTH208
    except FileNotFoundError, NotADirectoryError:
        return []


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its parents with mode 0o700. `mkdir(parents=True)` does not apply the mode to parents."""
    try:
        directory.mkdir(0o700, exist_ok=True)
    except FileNotFoundError:
        create_private_directory(directory.parent)
        directory.mkdir(0o700)


def _escape_unsafe_characters(text: str) -> str:
    return _UNSAFE_CHARACTER_PATTERN.sub(
        lambda match: "~" + match[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper(), text
    )
