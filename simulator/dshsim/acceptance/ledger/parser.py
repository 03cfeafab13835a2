"""Converts a hand-written TOML table to a `LedgerEntry`, and validates the constraints that types cannot express."""

import re
from datetime import date, datetime, tzinfo
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from dshsim.acceptance.ledger.entries import LedgerEntry
from dshsim.channels import CHANNELS
from dshsim.errors import create_unknown_name_error
from dshsim.utils.time_parsing import MissingTimeZoneError, parse_time, parse_time_zone

_LOWERCASE_KEYS = "channel", "check", "verdict", "click"
_VERSION_KEYS = "plugin_version", "dsh_version"
_CHOICES_BY_KEY = {
    "check": "question, approval, final-reply or hand-over",
    "verdict": "passed, failed or not-applicable",
    "round": "A or B",
    "click": "idle or running",
}


class InvalidEntryError(ValueError):
    def __init__(self, key: str, cause: object) -> None:
        super().__init__(cause if str(cause).endswith((".", "?")) else f"{cause}.")
        self.key = key


def parse_entry(table: dict[str, Any]) -> LedgerEntry:
    """Return the entry for `table`. Raise `InvalidEntryError` if it is invalid."""
    validate_keys(table)
    normalized_table = {key: _normalize_value(key, value) for key, value in table.items()}
    # msgspec does not support a union of date and datetime, so the time fields are parsed separately.
    entry = _convert_entry(
        normalized_table | {"time": date.min, "until": None} if "time" in normalized_table else normalized_table
    )
    try:
        zone = parse_time_zone(entry.zone) if entry.zone else None
    except ValueError as error:
        raise InvalidEntryError("zone", error) from None
    is_date_only = entry.automated_host and type(normalized_table["time"]) is date
    entry = msgspec.structs.replace(
        entry,
        time=normalized_table["time"] if is_date_only else _parse_timestamp("time", normalized_table["time"], zone),
        until=_parse_timestamp("until", normalized_table["until"], zone) if "until" in normalized_table else None,
        attachments=[PureWindowsPath(attachment).as_posix() for attachment in entry.attachments],
    )
    _validate_entry(entry)
    return entry


def validate_keys(table: dict[str, Any], *extra_keys: str) -> None:
    """Raise `InvalidEntryError` if `table` has a key that is neither an entry field nor in `extra_keys`."""
    valid_keys = (*extra_keys, *LedgerEntry.__struct_fields__)
    for key in table:
        if key not in valid_keys:
            raise InvalidEntryError(key, create_unknown_name_error("key", key, valid_keys))


def _normalize_value(key: str, value: Any) -> Any:
    if not isinstance(value, str) or key == "notes":
        return value
    return (
        value.strip().lower() if key in _LOWERCASE_KEYS else value.strip().upper() if key == "round" else value.strip()
    )


def _convert_entry(table: dict[str, Any]) -> LedgerEntry:
    try:
        return msgspec.convert(table, LedgerEntry)
    except msgspec.ValidationError as error:
        error_message, _, key_path = str(error).partition(" - at `$.")
        if not key_path:
            key = error_message.split("`")[1]
            raise InvalidEntryError(key, f"the entry has no {key}. Add it") from None
        key = re.split(r"\W", key_path)[0]
        if key in _CHOICES_BY_KEY:
            raise InvalidEntryError(key, f'{key} is "{table[key]}". Write {_CHOICES_BY_KEY[key]}') from None
        if table[key] == "":
            raise InvalidEntryError(key, f"{key} is empty. Add a value") from None
        hint = ". Put it in quotes" if key in _VERSION_KEYS else ""
        raise InvalidEntryError(key, f"in {key_path.rstrip('`')}: {error_message}{hint}") from None


def _parse_timestamp(key: str, value: object, zone: tzinfo | None) -> datetime:
    try:
        timestamp = parse_time(str(value), zone)
    except MissingTimeZoneError as error:
        raise InvalidEntryError(key, f"{error}. End it with one, such as +08:00, or specify a zone") from None
    except ValueError as error:
        raise InvalidEntryError(key, error) from None
    return timestamp.astimezone(zone) if zone else timestamp


def _validate_entry(entry: LedgerEntry) -> None:
    is_hand_over = entry.check == "hand-over"
    if entry.channel and entry.channel not in CHANNELS:
        raise InvalidEntryError("channel", create_unknown_name_error("channel", entry.channel, CHANNELS))
    if [bool(entry.channel), bool(entry.automated_host), is_hand_over].count(True) != 1:
        raise InvalidEntryError(
            "channel", "an entry is about a channel, an automated_host or a hand-over. Specify exactly one"
        )
    if entry.automated_host and entry.check == "final-reply":
        raise InvalidEntryError("check", "an automated host has no final-reply. Write question or approval")
    if not is_hand_over and entry.verdict in ("half-passed", "unverified"):
        raise InvalidEntryError(
            "verdict", f"only a hand-over can be {entry.verdict}. Write {_CHOICES_BY_KEY['verdict']}"
        )
    if not (entry.tester or entry.source):
        raise InvalidEntryError("tester", "the entry has no tester. Specify tester or source")
    if not (entry.dsh_version or entry.automated_host):
        raise InvalidEntryError("dsh_version", "the entry has no dsh_version. Add it")
    if entry.channel and entry.check != "final-reply" and entry.verdict == "passed" and not entry.reply_method:
        raise InvalidEntryError(
            "reply_method", f"the {entry.check} has no reply_method. Specify the text or the button used"
        )
    if entry.until and entry.until < entry.timestamp:
        raise InvalidEntryError("until", "until is before time. Correct one of them")
    for path in map(PureWindowsPath, entry.attachments):
        if path.anchor or ".." in path.parts or ":" in str(path):
            raise InvalidEntryError(
                "attachments", f"{path.as_posix()} is outside the ledger. Copy it into the ledger directory"
            )
