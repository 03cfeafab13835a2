"""Changes or reverts one value in the text of a JSON object, preserving every other character."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dshsim.errors import UsageError

_decode_json_prefix = json.JSONDecoder().raw_decode
_WHITESPACE_PATTERN = re.compile(r"\s*")
_COLON_PATTERN = re.compile(r"\s*:\s*")
_COMMA_PATTERN = re.compile(r"\s*,?")


class JsonChange(NamedTuple):
    key_path: tuple[str, ...]
    old: str | None
    """The previous value as JSON, or None if the key was added."""
    new: str
    """The new value as JSON."""

    @property
    def key(self) -> str:
        return ".".join(self.key_path)


class _JsonMember(NamedTuple):
    key: str
    value: object
    indent: str
    colon: str
    value_start: int
    value_end: int
    """The offset just past the value."""
    key_start: int


def parse_object(text: str, path: Path) -> dict[str, Any]:
    """Parse `text`, the content of `path`. Raise `UsageError` unless it is a JSON object."""
    try:
        json_value = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}: line {error.lineno}: not valid JSON: {error.msg}. Correct it first.") from None
    except ValueError, RecursionError:
        raise UsageError(f"{path}: nested too deeply, or a number is too long. Specify a JSON config.") from None
    if not isinstance(json_value, dict):
        raise UsageError(f"{path}: it must hold a JSON object. Specify a JSON config.")
    return json_value


def set_value(text: str, key: str, raw_value: str, object_start: int = 0) -> tuple[str, JsonChange]:
    """Set `key` to `raw_value` in the object at `object_start`, and return the new text and the change.

    The key `a.b` refers to `b` in the nested object `a`, unless a key is literally named `a.b`.
    """
    object_start = text.index("{", object_start)
    members = list(_iter_members(text, object_start))
    # The last of duplicate keys takes precedence.
    members_by_key = {member.key: member for member in members}
    if existing_member := members_by_key.get(key):
        new_json = _encode_value(key, raw_value, existing_member.value)
        return text[: existing_member.value_start] + new_json + text[existing_member.value_end :], JsonChange(
            (key,), text[existing_member.value_start : existing_member.value_end], new_json
        )
    parent_key, _, nested_key = key.partition(".")
    if (parent_member := members_by_key.get(parent_key)) and isinstance(parent_member.value, dict):
        text, change = set_value(text, nested_key, raw_value, parent_member.value_start)
        return text, change._replace(key_path=(parent_key, *change.key_path))
    if parent_member:
        raise UsageError(f"{parent_key} is not an object in the config, so {key} cannot be set. Check the key.")
    new_json, key_json = _encode_value(key, raw_value, None), json.dumps(key, ensure_ascii=False)
    last_member = members[-1] if members else None
    inserted_text, offset = (
        (f",{last_member.indent}{key_json}{last_member.colon}{new_json}", last_member.value_end)
        if last_member
        else (f"{key_json}: {new_json}", object_start + 1)
    )
    return text[:offset] + inserted_text + text[offset:], JsonChange((key,), None, new_json)


def get_value(text: str, key_path: Sequence[str]) -> str | None:
    """Return the value at `key_path` as JSON, or None if it is absent."""
    _, members, member_index = _find_member(text, key_path)
    return None if member_index is None else text[members[member_index].value_start : members[member_index].value_end]


def find_differences(old_text: str, new_text: str, key_path: tuple[str, ...] = ()) -> Iterator[JsonChange]:
    """Yield the innermost keys that `new_text` adds to or changes in `old_text`. Both objects are at `key_path`."""
    for key in json.loads(new_text):
        old_json, new_json = get_value(old_text, [key]), get_value(new_text, [key]) or ""
        if old_json and old_json.startswith("{") and new_json.startswith("{"):
            yield from find_differences(old_json, new_json, (*key_path, key))
        elif not is_same_value(old_json, new_json):
            yield JsonChange((*key_path, key), old_json, new_json)


def revert_change(text: str, change: JsonChange) -> str:
    """Return `text` with `change` reverted, or unchanged if the key no longer has the value `change.new`."""
    object_start, members, member_index = _find_member(text, change.key_path)
    if member_index is None or not is_same_value(
        text[members[member_index].value_start : members[member_index].value_end], change.new
    ):
        return text
    member = members[member_index]
    if change.old is not None:
        return text[: member.value_start] + change.old + text[member.value_end :]
    if member_index > 0:
        return text[: members[member_index - 1].value_end] + text[member.value_end :]
    if len(members) > 1:
        return text[: member.key_start] + text[members[1].key_start :]
    return text[: object_start + 1] + text[member.value_end :]


def is_same_value(first_json: str | None, second_json: str | None) -> bool:
    """Return whether `first_json` and `second_json` encode equal values. None represents an absent value."""

    def parse_value(text: str) -> object:
        # The tuples keep 1 distinct from true.
        return json.loads(text, parse_int=lambda digits: (int(digits),), parse_float=lambda digits: (float(digits),))

    return first_json == second_json or (
        first_json is not None and second_json is not None and parse_value(first_json) == parse_value(second_json)
    )


def _find_member(
    text: str, key_path: Sequence[str], start_offset: int = 0
) -> tuple[int, list[_JsonMember], int | None]:
    """Return the offset and members of the innermost object on `key_path`, and the index of the last key or None."""
    object_start = text.index("{", start_offset)
    members = list(_iter_members(text, object_start))
    member_index = {member.key: member_index for member_index, member in enumerate(members)}.get(key_path[0])
    if member_index is None or len(key_path) == 1:
        return object_start, members, member_index
    if not isinstance(members[member_index].value, dict):
        return object_start, members, None
    return _find_member(text, key_path[1:], members[member_index].value_start)


def _iter_members(text: str, offset: int) -> Iterator[_JsonMember]:
    offset += 1
    while text[key_start := _skip_pattern(_WHITESPACE_PATTERN, text, offset)] != "}":
        key, key_end = _decode_json_prefix(text, key_start)
        value, value_end = _decode_json_prefix(text, value_start := _skip_pattern(_COLON_PATTERN, text, key_end))
        yield _JsonMember(
            key, value, text[offset:key_start], text[key_end:value_start], value_start, value_end, key_start
        )
        offset = _skip_pattern(_COMMA_PATTERN, text, value_end)


def _skip_pattern(pattern: re.Pattern[str], text: str, offset: int) -> int:
    return match.end() if (match := pattern.match(text, offset)) else offset


def _encode_value(key: str, raw_value: str, old_value: object) -> str:
    """Return `raw_value` as JSON of the same type as `old_value`: a plugin would treat the string "false" as true."""
    try:
        # PowerShell passes $true as True.
        value = json.loads(raw_value.lower() if raw_value in ("True", "False") else raw_value)
        json.dumps(value, allow_nan=False)
    except ValueError, RecursionError:
        value = raw_value
    if isinstance(old_value, str) and not isinstance(value, str | None):
        value = raw_value
    if None not in (old_value, value) and _describe_type(old_value) != _describe_type(value):
        raise UsageError(
            f'{key} is {_describe_type(old_value)} in the config, and "{raw_value}" is not.'
            f" Specify {_describe_type(old_value)}."
        )
    return json.dumps(value, ensure_ascii=False)


def _describe_type(value: object) -> str:
    descriptions_by_type = {bool: "true or false", str: "text", list: "a list", dict: "an object"}
    return descriptions_by_type.get(type(value), "a number")
