"""RPC over HTTP: the envelope format and validation shared by both APIs and by plugins' RPC channels."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

lazy from aiohttp import web

from dshsim.cordis import AbortSignal, JsError, Json
from dshsim.host.simulated.js_messages import format_js_error
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web.responses import HttpError, Request, build_json_response, trace_request

RpcHandler = Callable[[Json, AbortSignal], Awaitable[Any]]
"""A function that takes the request envelope and an abort signal, and returns the result."""

_PATH_SEGMENT_PATTERN = re.compile(r"(?!\.\.?$)[A-Za-z0-9_$.-]+")
_JSON_TYPE_NAMES = {list: "array", dict: "object", str: "string", bool: "boolean", int: "number", float: "number"}


def parse_endpoint(channel: str, path: str) -> str | None:
    """Return the part of `path` after the prefix `channel`, or None if that is not a valid endpoint name."""
    endpoint_name = path.removeprefix(f"{channel}/")
    return (
        endpoint_name
        if endpoint_name != path and all(map(_PATH_SEGMENT_PATTERN.fullmatch, endpoint_name.split("/")))
        else None
    )


def create_not_found_error() -> HttpError:
    return HttpError(404, "not found")


async def read_json(request: Request) -> Any:
    """Return the JSON body of the POST `request`. Raise `HttpError` for an invalid method, content type or body."""
    if request.method != "POST":
        raise create_not_found_error()
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "content type must be application/json")
    try:
        return json.loads(await request.read())
    except ValueError, RecursionError:
        raise HttpError(400, "body is not JSON") from None


async def handle_rpc_request(
    runtime: HostRuntime,
    request: Request,
    request_body: Any,
    endpoint_name: str,
    handler: RpcHandler,
    *,
    name_label: str = "endpoint",
) -> web.StreamResponse:
    """Validate the envelope `request_body` for `endpoint_name`, call `handler`, and return the response envelope."""
    rpc_id = (
        request_body["rpcId"]
        if isinstance(request_body, dict) and isinstance(request_body.get("rpcId"), str)
        else "invalid-request"
    )
    if issues := _validate_envelope(request_body):
        rpc_result = build_bad_request_result(runtime, request, "invalid client-request message", issues)
    elif request_body["method"] != endpoint_name:
        rpc_result = build_bad_request_result(
            runtime, request, f'method "{request_body["method"]}" does not match {name_label} "{endpoint_name}"', []
        )
    else:
        rpc_result = await _call_handler(handler, request_body)
    return build_json_response(
        {"type": "server-response", "rpcId": rpc_id} | ({} if rpc_result is None else {"result": rpc_result})
    )


def build_bad_request_result(runtime: HostRuntime, request: Request, message: str, issues: list[Json]) -> Json:
    error_code = "bad-request" if runtime.traits.has_legacy_api else "gateway/bad-request"
    trace_request(
        runtime.kernel.trace, request, ": ".join([error_code, message, *(issue["message"] for issue in issues)])
    )
    return {"ok": False, "error": {"code": error_code, "message": message, "details": {"issues": issues}}}


async def _call_handler(handler: RpcHandler, envelope: Json) -> Any:
    signal = AbortSignal()
    try:
        return await handler(envelope, signal)
    except JsError as error:
        raise HttpError(500, f"handler failure: {format_js_error(error)}") from None
    except asyncio.CancelledError:
        signal.abort()
        raise


def _validate_envelope(request_body: object) -> list[Json]:
    """Return the validation issues of `request_body`, in zod's format."""
    if not isinstance(request_body, dict):
        return [_build_type_issue([], "object", _get_json_type_name(request_body))]
    issues: list[Json] = []
    if request_body.get("type") != "client-request":
        message = 'Invalid input: expected "client-request"'
        issues.append({"code": "invalid_value", "values": ["client-request"], "path": ["type"], "message": message})
    issues += [
        _build_type_issue(
            [key], "string", _get_json_type_name(request_body[key]) if key in request_body else "undefined"
        )
        for key in ("rpcId", "method")
        if not isinstance(request_body.get(key), str)
    ]
    return (
        issues if "payload" in request_body else [*issues, _build_type_issue(["payload"], "nonoptional", "undefined")]
    )


def _get_json_type_name(value: object) -> str:
    return _JSON_TYPE_NAMES.get(type(value), "null")


def _build_type_issue(key_path: list[str], expected_type: str, received_type: str) -> Json:
    message = f"Invalid input: expected {expected_type}, received {received_type}"
    return {"expected": expected_type, "code": "invalid_type", "path": key_path, "message": message}
