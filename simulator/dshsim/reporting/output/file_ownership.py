"""Distinguishes dshsim's output files from user files of the same name."""

import enum
import os
import re
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.results.checksums import CHECKSUM_MARKER, has_valid_checksum
from dshsim.results.model import MAX_BYTES
from dshsim.utils.text_files import read_bytes

TRACE_NAME_PATTERN = re.compile(r".*-[0-9a-f]{6}(?:-\d+)?\.txt")
_CONTENT_SIGNATURES = {
    r"results\.json": r'\{\s*"format": ?1,\s*"kind": ?"[\w-]+",\s*"dshsim_version"',
    r"junit\.xml": r"<\?xml [^>]*>\s*<testsuites name=\"dshsim: ",
    r"summary\.md": r"## dshsim, in simulation\. ",
    r"report(\.zh)?\.md": r"## (Acceptance report: |验收报告：).*\s+\*\*.*\*\*\s+- \*\*(Simulated|模拟)\*\* · ",
    r"report(\.zh)?\.html": r'<!doctype html>(?s:.*)<script type="application/gzip" id="phrases">',
    r"bug-report(\.zh)?\.md": r"# (?s:.*)\n- dshsim \d\S*(, seed|，随机种子) ",
    r"run\.txt": r"Plugin:  |\Z",
    TRACE_NAME_PATTERN.pattern: r"( *\d+:\d\d\.\d{3}  \w+  .*\n)*+\Z",
}
"""The pattern of the start of the content, by file name pattern.

It identifies files without a checksum: those of 0.5.0 and earlier, and those of a killed process.
"""


class FileAuthor(enum.Enum):
    NONE = enum.auto()
    """The file does not exist."""
    DSHSIM = enum.auto()
    PROBABLY_DSHSIM = enum.auto()
    """The content has dshsim's signature but no checksum, so an edit cannot be ruled out."""
    USER = enum.auto()
    """Another program wrote the file, or the user has edited it."""


def identify_author(path: Path) -> FileAuthor:
    """Return the author of the file at `path`, based on its checksum or else its content signature."""
    if not os.path.lexists(path):
        return FileAuthor.NONE
    if path.is_symlink() or not path.is_file():
        return FileAuthor.USER
    try:
        content = read_bytes(path, MAX_BYTES)
    except UsageError:
        return FileAuthor.USER
    if CHECKSUM_MARKER in content:
        return FileAuthor.DSHSIM if has_valid_checksum(content) else FileAuthor.USER
    content_patterns = (
        content_pattern
        for name_pattern, content_pattern in _CONTENT_SIGNATURES.items()
        if re.fullmatch(name_pattern, path.name)
    )
    has_signature = any(
        re.match(content_pattern, content.decode(errors="replace")) for content_pattern in content_patterns
    )
    return FileAuthor.PROBABLY_DSHSIM if has_signature else FileAuthor.USER


def build_overwrite_error(path: Path) -> UsageError:
    return UsageError(
        f"{path}: dshsim did not write this file, or it was edited since, so it is not overwritten."
        " Move or delete it, or choose another output path."
    )
