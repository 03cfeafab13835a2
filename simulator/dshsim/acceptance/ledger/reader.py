"""Reads a ledger, which is a directory of TOML files. A file's top-level keys apply to each `[[entry]]` in it."""

import re
from collections.abc import Iterator
from pathlib import Path

from dshsim.acceptance.ledger.entries import FORMAT_VERSION, Ledger, LedgerEntry
from dshsim.acceptance.ledger.parser import InvalidEntryError, parse_entry, validate_keys
from dshsim.errors import UsageError
from dshsim.utils.text_files import read_text, read_toml


def read_ledger(path: Path) -> Ledger:
    """Read the ledger directory or file `path`. Raise `UsageError` with the file and line if it is invalid."""
    if not path.exists():
        raise UsageError(f"{path}: there is no such ledger. Specify the directory that `dshsim accept` writes to.")
    if misnamed_path := next(path.glob("*.toml.txt"), None):
        raise UsageError(f"{misnamed_path}: an editor has added .txt to its name. Remove .txt, or move the file.")
    # Skip hidden files, which editors and macOS create.
    file_paths = sorted(path.glob("[!.]*.[tT][oO][mM][lL]")) if path.is_dir() else [path]
    entries: list[LedgerEntry] = []
    for file_path in file_paths:
        entries += _iter_file_entries(file_path, entries[0].plugin if entries else None)
    # The sort is stable, so of two entries with equal timestamps the one recorded later takes precedence.
    return Ledger(path if path.is_dir() else path.parent, sorted(entries, key=lambda entry: entry.timestamp))


def _iter_file_entries(path: Path, plugin_name: str | None) -> Iterator[LedgerEntry]:
    shared_values = read_toml(path)
    format_version, entry_tables, entry_index = (
        shared_values.pop("format", None),
        shared_values.pop("entry", None),
        None,
    )
    try:
        if type(format_version) is int and format_version > FORMAT_VERSION:
            raise InvalidEntryError(
                "format", f"it has format {format_version}, and this dshsim reads {FORMAT_VERSION}. Upgrade dshsim"
            )
        validate_keys(shared_values, "format", "entry")
        if format_version != FORMAT_VERSION:
            raise InvalidEntryError(
                "format", f"a ledger's file begins with `format = {FORMAT_VERSION}`. Add that, or move the file"
            )
        if not (
            isinstance(entry_tables, list)
            and entry_tables
            and all(isinstance(entry_table, dict) for entry_table in entry_tables)
        ):
            raise InvalidEntryError("entry", "it has no [[entry]]. Add one, or delete the file")
        for entry_index, table in enumerate(entry_tables):  # noqa: B007
            entry = parse_entry(shared_values | table)
            if entry.plugin != (plugin_name := plugin_name or entry.plugin):
                raise InvalidEntryError(
                    "plugin", f"this is about {entry.plugin}, and the ledger about {plugin_name}. Move it"
                )
            yield entry
    except InvalidEntryError as error:
        raise UsageError(
            f"{path}: line {_find_line_number(read_text(path), entry_index, error.key)}: {error}"
        ) from None


def _find_line_number(text: str, entry_index: int | None, key: str) -> int:
    """Return the line of `key` in entry `entry_index`, else its line at the top level, else the entry's first line."""
    entry_offsets = [match.start() for match in re.finditer(r"(?m)^[ \t]*\[\[ *entry *\]\]", text)] + [len(text)]
    entry_range = (
        (entry_offsets[entry_index], entry_offsets[entry_index + 1])
        if entry_index is not None and entry_index + 1 < len(entry_offsets)
        else (0, len(text))
    )
    key_pattern = re.compile(rf"""(?m)^[ \t\[]*["']?{re.escape(key)}["']?[ \t]*[=\]]""")
    match = key_pattern.search(text, *entry_range) or key_pattern.search(text, 0, entry_offsets[0])
    return text.count("\n", 0, match.start() if match else entry_range[0]) + 1
