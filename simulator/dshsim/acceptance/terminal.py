"""Terminal I/O for `dshsim accept`. All output is sanitized, because it quotes logs, notes and configs."""

import sys

from dshsim.utils.text import sanitize_text


def print_lines(*lines: str) -> None:
    """Print each of `lines` with its newlines escaped, so that quoted text cannot forge an output line."""
    print(*(sanitize_text(line).replace("\n", r"\n") for line in lines), sep="\n", flush=True)


def prompt_input(prompt: str) -> str:
    """Return a line of input after `prompt`, without any BOM that PowerShell adds. Raise `EOFError` at end of input."""
    try:
        return input(f"{sanitize_text(prompt)} ").lstrip("\ufeff").strip()
    finally:
        if not sys.stdin.isatty():
            print()
