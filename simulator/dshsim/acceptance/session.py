"""An acceptance session: builds and records one tester's entries for one plugin version and one DSH version."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from dshsim.acceptance.ledger import ACCEPTANCE_CHECKS, Ledger, LedgerEntry, read_ledger
from dshsim.acceptance.ledger.parser import InvalidEntryError, parse_entry
from dshsim.acceptance.ledger.writer import generate_entry_path, write_entries
from dshsim.acceptance.plugin_info import PluginInfo
from dshsim.errors import UsageError
from dshsim.utils.redaction import redact_text
from dshsim.utils.text import sanitize_text
from dshsim.utils.text_files import MAX_BYTES, detect_encoding, read_bytes

_MAX_ATTACHMENT_BYTES = 2**24
_MAX_CLOCK_SKEW = timedelta(hours=1)


def open_ledger(directory: Path) -> Ledger:
    """Read the whole ledger in `directory`, so that corruption is reported before new entries are added."""
    if directory.is_file():
        raise UsageError(f"{directory}: a ledger is a directory, and this is a file. Specify the directory.")
    return read_ledger(directory) if directory.exists() else Ledger(directory)


@dataclass(frozen=True)
class AcceptanceSession:
    ledger: Ledger
    plugin: str
    plugin_version: str
    dsh_version: str
    tester: str
    zone: str

    def __post_init__(self) -> None:
        if self.ledger.plugin not in (None, sanitize_text(self.plugin)):
            raise UsageError(
                f"{self.ledger.directory}: this ledger is about {self.ledger.plugin}, not {self.plugin}."
                " Specify another directory with --ledger."
            )

    def build_entry(self, **fields: Any) -> LedgerEntry:
        """Return an entry with `fields` and the session's values, validated as on reading so that it round-trips."""
        now = datetime.now(UTC).astimezone().replace(microsecond=0)
        session_fields = {field_name: value for field_name, value in vars(self).items() if field_name != "ledger"}
        non_empty_fields = {field_name: value for field_name, value in (session_fields | fields).items() if value}
        entry_table = {
            key: sanitize_text(value, max_length=MAX_BYTES) if isinstance(value, str) else value
            for key, value in non_empty_fields.items()
        }
        try:
            entry = parse_entry({"time": now} | entry_table)
        except InvalidEntryError as error:
            raise UsageError(f"--{error.key.replace('_', '-')}: {error}") from None
        if entry.timestamp > now + _MAX_CLOCK_SKEW:
            raise UsageError(
                f"{entry.display_time} is in the future, and would override later entries. Check the time zone."
            )
        return entry


@dataclass(frozen=True)
class SessionOptions:
    """The values of `--dsh-version`, `--tester` and `--zone`."""

    dsh_version: str | None
    tester: str | None
    zone: str | None
    is_dsh_version_optional: bool = False


def create_session(
    options: SessionOptions, ledger: Ledger, plugin: PluginInfo, prompt_for_value: Callable[[str], str] | None = None
) -> AcceptanceSession:
    """Return a session for `options`. Prompt for missing fields with `prompt_for_value`, or raise `UsageError`."""
    session_fields = {
        "plugin": plugin.name or ledger.plugin,
        "plugin_version": plugin.version,
        "dsh_version": options.dsh_version,
        "tester": options.tester,
    }
    optional_names = ["dsh_version"] if options.is_dsh_version_optional else []
    missing_names = [
        field_name for field_name, value in session_fields.items() if not (value or field_name in optional_names)
    ]
    if missing_names and not prompt_for_value:
        missing_flags = (
            "--plugin-name" if field_name == "plugin" else f"--{field_name.replace('_', '-')}"
            for field_name in missing_names
        )
        raise UsageError(f"an entry requires the tester, the plugin and the versions. Add {', '.join(missing_flags)}.")
    session_fields |= {field_name: prompt_for_value(field_name) for field_name in missing_names if prompt_for_value}
    return AcceptanceSession(
        ledger, zone=options.zone or "", **{field_name: value or "" for field_name, value in session_fields.items()}
    )


def record_verdict(
    session: AcceptanceSession,
    channels: Sequence[str],
    checks: Sequence[str],
    attachment_paths: Sequence[Path],
    **fields: Any,
) -> tuple[Path, list[LedgerEntry]]:
    """Write an entry with `fields` for each of `channels` and `checks`. Return the file and the entries.

    Empty `checks` means all that apply. Empty `channels` is for an entry with an `automated_host`.
    """
    entries = [
        session.build_entry(channel=channel, check=check, **fields)
        for channel in dict.fromkeys(channels or [""])
        for check in dict.fromkeys(checks or (ACCEPTANCE_CHECKS if channel else ACCEPTANCE_CHECKS[:2]))
    ]
    path = generate_entry_path(session.ledger.directory, entries[0])
    write_entries(path, entries, read_attachments(attachment_paths))
    return path, entries


def read_attachments(paths: Sequence[Path]) -> list[tuple[str, bytes]]:
    """Return the file name and the redacted content of each of `paths`."""
    return [(path.name, _redact_content(read_bytes(path, _MAX_ATTACHMENT_BYTES))) for path in paths]


def _redact_content(content: bytes) -> bytes:
    """Redact the credentials in `content`, preserving its encoding. Return binary content unchanged."""
    encoding = detect_encoding(content)[1]
    error_handler = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    try:
        text = content.decode(encoding, error_handler)
    except UnicodeDecodeError:
        return content
    return content if "\0" in text else redact_text(text).encode(encoding, error_handler)
