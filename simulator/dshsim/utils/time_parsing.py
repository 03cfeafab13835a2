"""Parsing of timestamps from users, logs and PowerShell. The year must come first, because 9/4/2026 is ambiguous."""

import functools
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_UTC_OFFSET_REGEX = r"Z\b|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|UTC|GMT"
TIMESTAMP_REGEX = (
    r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?[T ]\s*(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?"
    rf"(?: ?([AP]M)\b)?(?: ?({_UTC_OFFSET_REGEX}))?"
)
_TIMESTAMP_PATTERN = re.compile(TIMESTAMP_REGEX, re.IGNORECASE)


class MissingTimeZoneError(ValueError):
    """Raised if a timestamp has no time zone and no default zone is specified."""


@functools.lru_cache(maxsize=64)
def parse_time_zone(text: str) -> tzinfo:
    """Parse `text` as an IANA time zone name or a UTC offset. Raise `ValueError` if it is neither."""
    try:
        if not re.fullmatch(_UTC_OFFSET_REGEX, text, re.IGNORECASE):
            return ZoneInfo(text)
        if not (match := re.search(r"([+-])(\d\d?):?(\d\d)?$", text)):
            return UTC
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
    except KeyError, ValueError, OSError:
        raise ValueError(f'"{text}" is not a time zone. Write it as Asia/Taipei or +08:00') from None


def parse_time(text: str, zone: tzinfo | None = None) -> datetime:
    """Parse `text` as a time-zone-aware timestamp. `zone` is the default if `text` has no UTC offset."""
    if not (match := _TIMESTAMP_PATTERN.fullmatch(text.strip())):
        raise ValueError(f'"{text}" is not a timestamp with the year first. Write it as 2026-09-04T02:59+08:00')
    year, month, day, hour, minute, second = map(int, match.groups("0")[:6])
    fraction_digits, meridiem, utc_offset_text = match.groups("")[6:]
    if not (zone := parse_time_zone(utc_offset_text) if utc_offset_text else zone):
        raise MissingTimeZoneError(f'"{text}" has no time zone')
    hour = hour % 12 + 12 * (meridiem.upper() == "PM") if meridiem else hour
    try:
        timestamp = datetime(year, month, day, hour, minute, second, int(fraction_digits[:6].ljust(6, "0")), zone)
        timestamp.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise ValueError(f'"{text}" is not a valid timestamp: {error}') from None
    return timestamp
