"""Compact JSON encoding for the network and for files: no whitespace, and lone surrogates are preserved."""

import json
from typing import Any

import msgspec

JSON_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})

encode_compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
"""An encoder that returns compact JSON as an ASCII string."""


def encode_json_bytes(data: object) -> bytes:
    """Return `data` as UTF-8 JSON, as JavaScript writes it. Several times faster than `encode_compact_json`."""
    try:
        return msgspec.json.encode(data)
    except UnicodeEncodeError:
        # A lone surrogate can be encoded only as an escape.
        return encode_compact_json(data).encode()


def decode_json_bytes(json_bytes: bytes) -> Any:
    """Return the value of the UTF-8 JSON `json_bytes`. Several times faster than `json.loads`."""
    try:
        return msgspec.json.decode(json_bytes)
    except msgspec.DecodeError:
        # msgspec rejects the escape of a lone surrogate.
        return json.loads(json_bytes)


def encode_ascii_json_bytes(data: object) -> bytes:
    """Return `data` as JSON in which each non-ASCII character is escaped."""
    json_bytes = encode_json_bytes(data)
    return json_bytes if json_bytes.isascii() else encode_compact_json(data).encode()
