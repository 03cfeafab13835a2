"""Slack error responses. The HTTP status is 429 for rate limiting and 200 for all other errors."""

import math

from dshsim.channels.wire.http import ApiError


def build_api_error(error_code: str, detail: str = "") -> ApiError:
    metadata_fields = {"response_metadata": {"messages": [f"[ERROR] {detail}"]}} if detail else {}
    return ApiError(
        f"{error_code}: {detail}" if detail else error_code, 200, {"ok": False, "error": error_code, **metadata_fields}
    )


def build_rate_limit_error(retry_after: float) -> ApiError:
    return ApiError(
        "ratelimited", 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(math.ceil(retry_after))}
    )
