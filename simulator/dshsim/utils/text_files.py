"""Reading of user-written text files in any Unicode encoding or newline style, and atomic file replacement."""

import codecs
import contextlib
import locale
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dshsim.errors import UsageError

MAX_BYTES = 2**20
ENCODING = "utf-8-sig"

_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_UTF8_ONLY_FILE_PATTERNS = "*.feature", "package.json"
"""The files that must be UTF-8, because pytest-bdd or Node also reads them."""
_ENCODING_HINT = "Save it again with the encoding UTF-8."
_TOML_ERROR_HINTS = {
    r"^([<=>])\1{6}": "Resolve the merge conflict.",
    r"""^[^"'#]*[“”‘’＝，【】\u3000\xa0]""": "Use plain quotes, brackets, commas, spaces and equals signs.",
    r"\\": "Put text that has a backslash in single quotes.",
    r"=\s*(?:True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"^\s*(?://|;)": "Begin a comment with #.",
    r"^\s*[\w.-]+\s*[:：]": "Write it as key = value.",
    r"=\s*\d{4}[-/.年]": "Put the time in quotes.",
    "": "Correct it; text goes in quotes.",
}


def require_utf8_mode() -> None:
    """Raise `UsageError` unless the default encoding is UTF-8, which dshsim needs for its files and Node's paths."""
    if (encoding := codecs.lookup(locale.getpreferredencoding(False)).name) != "utf-8":
        raise UsageError(f"Python's UTF-8 mode is off, so its default encoding is {encoding}. Unset PYTHONUTF8.")


def require_utf8_names(*paths: Path) -> None:
    """Raise `UsageError` if any of `paths` is not UTF-8, because neither Node nor JSON can represent such a name."""
    for path in paths:
        try:
            str(path).encode()
        except UnicodeEncodeError:
            escaped_path = os.fsencode(path).decode(errors="backslashreplace")
            raise UsageError(f"{escaped_path}: the path is not UTF-8. Rename it, in UTF-8 or ASCII.") from None


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return the text of `path` with normalized newlines. Raise `UsageError` if invalid or larger than `max_bytes`."""
    require_utf8_names(path)
    content = read_bytes(path, max_bytes)
    if detect_encoding(content)[1] != "utf-8" and any(map(path.match, _UTF8_ONLY_FILE_PATTERNS)):
        raise UsageError(f"{path}: not UTF-8 text. {_ENCODING_HINT}")
    return normalize_newlines(decode_text(content, path))


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`. On a syntax error, raise `UsageError` with the line number and a suggested fix."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply. Is it the right file?") from None
    except ValueError as error:
        cause, lines = str(error).partition(" (at ")[0], text.split("\n")
        line_number = (
            int(match[1]) if (match := re.search(r"\(at line (\d+), column \d+\)$", str(error))) else len(lines)
        )
        hint = next(hint for pattern, hint in _TOML_ERROR_HINTS.items() if re.search(pattern, lines[line_number - 1]))
        raise UsageError(f"{path}: line {line_number}: not valid TOML: {cause}. {hint}") from None


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """Return the content of `path`. Raise `UsageError` if it is unreadable or exceeds `max_bytes`."""
    try:
        with path.open("rb") as file:
            # The size of a pipe or a device is 0.
            size_bytes = os.fstat(file.fileno()).st_size
            content = b"" if size_bytes > max_bytes else file.read((size_bytes or max_bytes) + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path.") from None
    if max(size_bytes, len(content)) > max_bytes:
        raise UsageError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MiB. Is it the right file?")
    return content


def detect_encoding(content: bytes) -> tuple[bytes, str]:
    """Return the BOM and encoding of `content`. No code page is inferred, because a wrong one corrupts names."""
    return next(
        bom_and_encoding for bom_and_encoding in _ENCODINGS_BY_BOM.items() if content.startswith(bom_and_encoding[0])
    )


def decode_text(content: bytes, path: Path, errors: str = "strict") -> str:
    """Decode `content` according to its byte order mark. Raise a `UsageError` that names `path` if it is not text."""
    bom, encoding = detect_encoding(content)
    try:
        text = content[len(bom) :].decode(encoding, errors)
    except UnicodeDecodeError as error:
        line_number = error.object[: error.start].decode(encoding).count("\n") + 1
        raise UsageError(f"{path}: not {encoding.upper()} text, in line {line_number}. {_ENCODING_HINT}") from None
    if "\0" in text:
        line_number = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(
            f"{path}: a zero byte in line {line_number}, as when `>>` adds UTF-16 to a file. {_ENCODING_HINT}"
        )
    return text


@contextlib.contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` raised while writing the file or directory `path` to `UsageError`."""
    try:
        yield
    except OSError as error:
        hint = "Check the directory and the disk, or choose another path."
        raise UsageError(f"{path}: cannot be written: {error.strerror}. {hint}") from None


def replace_file(path: Path, content: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Replace `path` with `content` atomically, so it is never partially written. `mode` applies only to a new file."""
    temporary_path = path.with_name(f".{os.urandom(16).hex()}.partial")
    with translate_write_errors(path):
        try:
            with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
