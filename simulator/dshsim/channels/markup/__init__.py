"""Rendering of a service's markup to plain text, in the format that docs/reference/channels/README.md specifies."""

import re

USER_CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n((?:(?!```).*\n)+?)```$\n?", re.MULTILINE)
"""The pattern of a fenced code block in a user's message. Its groups are the language and the code."""


def format_link(label: str, url: str) -> str:
    """Return `label (url)`, or only one of `label` and `url` if the other is empty or redundant."""
    if not label.strip():
        return url
    is_redundant = not url or url.removesuffix("/") in (
        prefix + label.removesuffix("/") for prefix in ("", "mailto:", "tel:", "http://", "https://")
    )
    return label if is_redundant else f"{label} ({url})"


def format_code_block(code: str, source: str, start_offset: int, end_offset: int) -> str:
    """Pad `code` with newlines so that it occupies whole lines when it replaces `source[start_offset:end_offset]`."""
    leading_newline = "\n" if start_offset and source[start_offset - 1] != "\n" and not code.startswith("\n") else ""
    trailing_newline = (
        "\n" if end_offset < len(source) and source[end_offset] != "\n" and not code.endswith("\n") else ""
    )
    return leading_newline + code + trailing_newline
