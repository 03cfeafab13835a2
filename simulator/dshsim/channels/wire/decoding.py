"""Parsing and validation of the JSON that a bot sends."""

import json
import re
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_JSON_DEPTH = 100
_ESCAPED_SURROGATE_PATTERN = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class MalformedInputError(Exception):
    """The request is malformed. Each fake maps this error to its service's error response."""


class UnmodelledFeatureError(Exception):
    """The request uses a feature of the real service that the fake does not implement. The message names it."""


def parse_json(data: bytes | str) -> Any:
    """Parse `data` as JSON, replacing each lone surrogate (for example from a split emoji) with U+FFFD."""
    try:
        text = data.decode() if isinstance(data, bytes) else data
        if _ESCAPED_SURROGATE_PATTERN.search(text):
            text = _SURROGATE_PATTERN.sub("\ufffd", json.dumps(json.loads(text), ensure_ascii=False))
        value = msgspec.json.decode(text)
    except ValueError, RecursionError, msgspec.DecodeError:
        raise MalformedInputError("not valid JSON") from None
    if is_deeper_than(value, MAX_JSON_DEPTH, text):
        raise MalformedInputError(f"JSON nested deeper than {MAX_JSON_DEPTH}")
    return value


def convert_value[T](value: object, target_type: type[T]) -> T:
    """Convert `value` to `target_type`. Strings are coerced to numbers and booleans, as form data requires."""
    try:
        return msgspec.convert(value, target_type, strict=False)
    except msgspec.ValidationError as error:
        raise MalformedInputError(str(error)) from None


def decode_json[T](data: bytes | str, target_type: type[T]) -> T:
    return convert_value(parse_json(data), target_type)


def is_deeper_than(value: object, max_depth: int, json_text: str) -> bool:
    """Return whether `value` is nested deeper than `max_depth`. Its source `json_text` provides a fast path."""
    if json_text.count("[") + json_text.count("{") <= max_depth:
        return False
    values_at_depth = [value]
    for _ in range(max_depth + 1):
        values_at_depth = [child for parent in values_at_depth for child in _list_children(parent)]
    return bool(values_at_depth)


def _list_children(value: object) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
