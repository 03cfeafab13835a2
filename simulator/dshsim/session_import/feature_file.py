"""Creates the feature file of an imported session, without overwriting an existing file."""

import os
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.utils.text_files import translate_write_errors


def require_new_feature_path(path: Path) -> None:
    """Raise `UsageError` if `path` exists or does not end in .feature."""
    if path.suffix.lower() != ".feature":
        raise UsageError(f"{path}: the file name must end in .feature. Specify another path with --feature.")
    if os.path.lexists(path):
        raise UsageError(f"{path}: the file exists, and is never overwritten. Move it, or use another --feature path.")


def create_feature_file(path: Path, text: str) -> None:
    """Write `text` to `path`. Delete a partial file, which would block the next attempt or be run as a feature."""
    with translate_write_errors(path):
        path.touch(exist_ok=False)
        try:
            path.write_bytes(text.encode())
        except OSError:
            path.unlink()
            raise
