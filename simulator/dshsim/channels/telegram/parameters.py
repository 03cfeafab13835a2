"""Parsing of parameters from a query string, JSON, form or multipart body, as lenient as the real server's."""

import contextlib
import json
import re
from typing import Any
from urllib.parse import parse_qsl

lazy from aiohttp import BodyPartReader, web
lazy from aiohttp.http import HttpProcessingError

from dshsim.channels.limits import Limits
from dshsim.channels.telegram.errors import BadRequestError, UnreadableRequestError
from dshsim.channels.wire.decoding import Json, is_deeper_than
from dshsim.kernel.buffered_http_server import Request

_LEADING_INTEGER_PATTERN = re.compile(r"-?[0-9]{1,18}")
# Floats remain strings, as on the real server, so that the trace never contains infinity or NaN.
_decode_json = json.JSONDecoder(strict=False, parse_float=str, parse_constant=str).decode
_encode_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class MethodParameters:
    """The parameters of one call.

    The real server treats every value as a string: JSON `null` is the text "null", and "12ab" parses as the integer 12.
    """

    def __init__(self, values: Json, limits: Limits) -> None:
        self.values = values
        self._limits = limits

    def get_string(self, name: str) -> str:
        value = self.values.get(name, "")
        return value if isinstance(value, str) else _encode_json(value)

    def get_integer(self, name: str, default: int = 0) -> int:
        value = self.values.get(name, "")
        if value == "":
            return default
        integer_match = _LEADING_INTEGER_PATTERN.match(str(value))
        return int(integer_match[0]) if integer_match else 0

    def get_boolean(self, name: str) -> bool:
        return self.get_string(name).strip().lower() in ("true", "yes", "1")

    def get_json(self, name: str, default: object = None, *, error_label: str = "") -> Any:
        """Return parameter `name` as a JSON value, or `default` if it is missing.

        Invalid JSON raises `BadRequestError` if `error_label` (the server's name for the parameter) is set, and is
        treated as missing otherwise.
        """
        value = self.values.get(name, "")
        if not isinstance(value, str):
            return value
        try:
            return _parse_json(value, self._limits) if value else default
        except ValueError:
            if error_label:
                raise BadRequestError(f"can't parse {error_label} JSON object") from None
            return default

    def with_values(self, fields: Json) -> MethodParameters:
        return MethodParameters(fields, self._limits)

    def redact_values(self, secret: str) -> object:
        """Return the values for the trace, replacing lone surrogates and `secret` (common in webhook URLs)."""
        text = _encode_json(self.values)
        redacted_text = text.encode(errors="replace").decode().replace(secret, "<secret>")
        return self.values if redacted_text == text else json.loads(redacted_text)


async def read_parameters(request: Request, limits: Limits) -> MethodParameters:
    """Return the parameters of `request`. Raise `UnreadableRequestError` if its body is malformed or too large."""
    try:
        parameter_values = await _read_body(request, limits) if request.body_exists else {}
    except web.HTTPRequestEntityTooLarge:
        raise UnreadableRequestError(413, "Request Entity Too Large") from None
    # aiohttp raises any of these for a malformed multipart body or an invalid encoding.
    except ValueError, AssertionError, RuntimeError, HttpProcessingError, web.RequestPayloadError:
        raise UnreadableRequestError(400, "Bad Request") from None
    if query_string := request.rel_url.raw_query_string:
        parameter_values |= _parse_form(query_string)
    return MethodParameters(parameter_values, limits)


async def _read_body(request: Request, limits: Limits) -> Json:
    content_type = request.headers.get("Content-Type", "").lower()
    if "multipart/form-data" in content_type and isinstance(request, web.BaseRequest):
        return await _read_multipart(request, limits)
    body = await request.read()
    _validate_size(len(body), limits)
    text = body.decode(errors="surrogateescape")
    if "application/x-www-form-urlencoded" in content_type:
        return _parse_form(text)
    if "application/json" in content_type:
        # Invalid JSON is not rejected: the method runs without body parameters.
        with contextlib.suppress(ValueError):
            if isinstance(parameter_values := _parse_json(text, limits), dict):
                return parameter_values
    return {}


async def _read_multipart(request: web.BaseRequest, limits: Limits) -> Json:
    """Return the non-file parts of `request`. `request.post()` is avoided because it spools files on OS threads."""
    parameter_values: Json = {}
    total_bytes = 0
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader) or not part.name:
            raise ValueError("multipart body contains a part without a name")
        part_bytes = await part.read()
        if part.filename is None:
            total_bytes += len(part_bytes)
            _validate_size(total_bytes, limits)
            parameter_values.setdefault(part.name, part_bytes.decode(errors="surrogateescape"))
    return parameter_values


def _validate_size(byte_count: int, limits: Limits) -> None:
    if byte_count > limits["parameter_bytes"].value:
        raise UnreadableRequestError(413, "Request Entity Too Large")


def _parse_form(text: str) -> Json:
    parameter_values: Json = {}
    for name, value in parse_qsl(text, keep_blank_values=True, errors="surrogateescape"):
        parameter_values.setdefault(name, value)
    return parameter_values


def _parse_json(text: str, limits: Limits) -> Any:
    try:
        value = _decode_json(text)
    except RecursionError:
        raise ValueError("JSON nesting exceeds the recursion limit") from None
    max_depth = int(limits["json_depth"].value)
    if is_deeper_than(value, max_depth, text):
        raise ValueError(f"JSON nesting exceeds {max_depth} levels")
    return value
