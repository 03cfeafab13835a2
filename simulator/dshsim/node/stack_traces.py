"""Filters JavaScript stack traces to the plugin's own frames."""

import re

from dshsim.node.installation import SHIM_DIRECTORY

_FRAME_PATTERN = re.compile(r"\s+at (.*?)( \{)?")
_INTERNAL_FRAME_MARKERS = (
    "node:",
    "(<anonymous>)",
    "@deepseek-ai/cordis",
    "fake-timers",
    "sea-main.js",
    "/#",
    str(SHIM_DIRECTORY),
    SHIM_DIRECTORY.as_uri(),
)


def _is_internal_frame(frame: str) -> bool:
    return any(marker in frame for marker in _INTERNAL_FRAME_MARKERS)


def strip_internal_frames(text: str) -> str:
    """Return `text` without the stack frames of Node, DSH, Cordis and the shim."""
    retained_lines = []
    for line in text.splitlines():
        match = _FRAME_PATTERN.fullmatch(line) if line.lstrip().startswith("at ") else None
        if not match or not _is_internal_frame(match[1]):
            retained_lines.append(line)
        elif match[2] and retained_lines:
            retained_lines[-1] += match[2]
    return "\n".join(retained_lines)


def find_first_plugin_frame(stack: str) -> str | None:
    """Return the innermost frame of `stack` that belongs to the plugin, or None."""
    frame_matches = (_FRAME_PATTERN.fullmatch(line) for line in stack.splitlines())
    return next((match[1] for match in frame_matches if match and not _is_internal_frame(match[1])), None)
