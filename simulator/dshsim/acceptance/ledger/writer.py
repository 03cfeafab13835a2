"""Writes each record to a new, uniquely named file, so writers need no lock and git has no merge conflicts."""

import re
import uuid
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path

import msgspec
import tomli_w

from dshsim.acceptance.ledger.entries import FORMAT_VERSION, LedgerEntry
from dshsim.errors import UsageError
from dshsim.utils.text_files import MAX_BYTES, replace_file, translate_write_errors


def generate_entry_path(directory: Path, entry: LedgerEntry) -> Path:
    """Return a unique path in `directory` for `entry`. The file names sort chronologically."""
    category = entry.channel or ("automated" if entry.automated_host else entry.check)
    return directory / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}-{category}-{uuid.uuid4().hex[:6]}.toml"


def write_entries(path: Path, entries: Sequence[LedgerEntry], attachments: Sequence[tuple[str, bytes]] = ()) -> None:
    """Write `entries` to `path`, with `attachments` as `(name, content)` pairs.

    The attachments are written first, so that no entry refers to a missing file.
    """
    attachments_by_path = {
        f"attachments/{path.stem}/{attachment_number}-{_sanitize_file_name(file_name)}": content
        for attachment_number, (file_name, content) in enumerate(attachments, start=1)
    }
    entry_tables = [
        _serialize_entry(entry) | ({"attachments": list(attachments_by_path)} if attachments_by_path else {})
        for entry in entries
    ]
    toml_bytes = tomli_w.dumps({"format": FORMAT_VERSION, "entry": entry_tables}).encode()
    if len(toml_bytes) > MAX_BYTES:
        raise UsageError(f"{path.parent}: the record would exceed the limit of 1 MiB. Attach long text as a file.")
    for file_name, content in (*attachments_by_path.items(), (path.name, toml_bytes)):
        target_path = path.parent / file_name
        with translate_write_errors(target_path.parent):
            target_path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target_path, content)


def _serialize_entry(entry: LedgerEntry) -> dict[str, object]:
    table: dict[str, object] = msgspec.to_builtins(entry, builtin_types=(datetime, date))
    return table


def _sanitize_file_name(name: str) -> str:
    """Return `name` in a form that is valid on Windows and in a Markdown link."""
    return re.sub(r"[^\w.-]+", "-", name[-60:]).rstrip(".")
