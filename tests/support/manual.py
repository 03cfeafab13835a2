"""The pages of the manual, and parsers for their code blocks and shell commands."""

import itertools
import re
import shlex
from pathlib import PurePosixPath

from markdown_it import MarkdownIt

from tests.support.paths import REPOSITORY_ROOT

PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/**/*.md")])
PROGRAMS = {"dshsim", "pytest", "make"}
_SHELL_LANGUAGES = {"sh", "bash", "shell", "console"}
_SHELL_OPERATORS = ";&|<>()"
_COMMAND_PREFIX_PATTERN = re.compile(r"\w+=.*|do|then|time|(.*/)?python3?|-m")


def read_page(relative_path):
    return (REPOSITORY_ROOT / relative_path).read_text()


def list_code_blocks(markdown):
    """Return the language and the code of each fenced block in `markdown`."""
    return [(token.info, token.content) for token in MarkdownIt().parse(markdown) if token.type == "fence"]


def extract_example(relative_path, language, prefix=""):
    """Return the first `language` block that starts with `prefix` in the page at `relative_path`."""
    code_blocks = list_code_blocks(read_page(relative_path))
    return next(code for block_language, code in code_blocks if block_language == language and code.startswith(prefix))


def find_commands(markdown):
    """Yield the argument tuple of each command in the shell blocks of `markdown` that runs one of `PROGRAMS`."""
    for language, code in list_code_blocks(markdown):
        if language in _SHELL_LANGUAGES:
            shell_script = code.replace("\\\n", " ")
            command_lines = (
                re.findall(r"(?m)^\$ (.*)", shell_script) if language == "console" else shell_script.splitlines()
            )
            yield from parse_commands("\n; ".join(command_lines))


def parse_commands(script):
    """Yield the argument tuple of each command in the shell `script` that runs one of `PROGRAMS`."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_SHELL_OPERATORS)
    lexer.whitespace_split = True
    for _, tokens in itertools.groupby(lexer, key=lambda token: not token.strip(_SHELL_OPERATORS)):
        arguments = list(itertools.dropwhile(_COMMAND_PREFIX_PATTERN.fullmatch, tokens))
        if arguments and (program := PurePosixPath(arguments[0]).name) in PROGRAMS:
            yield program, *arguments[1:]
