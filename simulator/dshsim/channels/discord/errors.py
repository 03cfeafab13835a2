"""Discord's error responses."""

import math

from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiError

_ERRORS_BY_CODE = {
    10003: (404, "Unknown Channel"),
    10008: (404, "Unknown Message"),
    10013: (404, "Unknown User"),
    10015: (404, "Unknown Webhook"),
    10062: (404, "Unknown interaction"),
    40060: (400, "Interaction has already been acknowledged."),
    50003: (403, "Cannot execute action on a DM channel"),
    50005: (403, "Cannot edit a message authored by another user"),
    50006: (400, "Cannot send an empty message"),
    50013: (403, "Missing Permissions"),
    50027: (401, "Invalid Webhook Token"),
    50109: (400, "The request body contains invalid JSON."),
}


def build_api_error(error_code: int) -> ApiError:
    status, message = _ERRORS_BY_CODE[error_code]
    return ApiError(f"{error_code} {message}", status, {"message": message, "code": error_code})


def build_http_error(status: int, reason_phrase: str) -> ApiError:
    return ApiError(f"{status} {reason_phrase}", status, {"message": f"{status}: {reason_phrase}", "code": 0})


def build_invalid_form_error(field_path: str, error_code: str, message: str) -> ApiError:
    """Return error 50035 for `field_path`, which is a dotted path, or empty for the whole body."""
    error_tree: Json = {"_errors": [{"code": error_code, "message": message}]}
    for key in reversed(field_path.split(".") if field_path else []):
        error_tree = {key: error_tree}
    body = {"message": "Invalid Form Body", "code": 50035, "errors": error_tree}
    return ApiError(f"50035 Invalid Form Body: {field_path or 'body'}: {message}", 400, body)


def build_rate_limit_error(
    retry_after: float, *, is_global: bool = False, headers: dict[str, str] | None = None
) -> ApiError:
    body = {"message": "You are being rate limited.", "retry_after": retry_after, "global": is_global}
    # discord.py treats a 429 without a `Via` header as a ban by the service's reverse proxy.
    default_headers = {"Retry-After": str(math.ceil(retry_after)), "Via": "1.1 google", "X-RateLimit-Scope": "user"}
    if is_global:
        default_headers |= {"X-RateLimit-Scope": "global", "X-RateLimit-Global": "true"}
    return ApiError(f"429 rate limited for {retry_after:g} s", 429, body, default_headers | (headers or {}))
