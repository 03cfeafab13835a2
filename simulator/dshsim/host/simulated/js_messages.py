"""JavaScript errors and string conversions, formatted as DSH produces them."""

import errno
import json
import os
from datetime import UTC, datetime

from dshsim.cordis import AbortSignal, JsError
from dshsim.utils.compact_json import encode_compact_json


def create_remote_error(error_code: str, message: str, **details: object) -> JsError:
    return JsError(message, name="RemoteError", code=error_code, details=details, isDSHRemoteError=True)


def create_type_error(message: str) -> JsError:
    return JsError(message, name="TypeError")


def create_undefined_property_error(property_name: str) -> JsError:
    """Return the `TypeError` that JavaScript throws when DSH reads `property_name` of an undefined argument."""
    return create_type_error(f"Cannot read properties of undefined (reading '{property_name}')")


def create_system_error(error: OSError, syscall: str, path: object) -> JsError:
    """Convert `error` to the system error that Node throws when `syscall` fails on `path`."""
    error_number = error.errno or errno.EIO
    error_code = errno.errorcode[error_number]
    return JsError(f"{error_code}: {os.strerror(error_number).lower()}, {syscall} '{path}'", code=error_code)


def format_js_error(error: JsError) -> str:
    return f"{error.name}: {error}"


def stringify_json(value: object) -> str:
    """Serialize `value` like `JSON.stringify(value)`."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def format_iso_timestamp(unix_ms: int) -> str:
    """Format `unix_ms` like `new Date(unix_ms).toISOString()`."""
    return datetime.fromtimestamp(unix_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_js_string(value: object) -> str:
    """Convert `value` like JavaScript's `String(value)`."""
    match value:
        case None:
            return "undefined"
        case str():
            return value
        case int() | float():
            return encode_compact_json(value)
        case list():
            return ",".join(map(to_js_string, value))
    return "[object Object]"


def require_not_aborted(signal: object) -> None:
    """Raise if `signal` is aborted or None, like `signal.throwIfAborted()`."""
    if signal is None:
        raise create_undefined_property_error("throwIfAborted")
    throw_if_aborted(signal)


def throw_if_aborted(signal: object) -> None:
    """Raise if `signal` is aborted, like `signal?.throwIfAborted()`. None is accepted."""
    if not isinstance(signal, AbortSignal | None):
        raise create_type_error("signal?.throwIfAborted is not a function")
    if signal and signal.aborted:
        abort_reason = signal.reason
        raise (
            abort_reason
            if isinstance(abort_reason, JsError)
            else JsError("This operation was aborted", name="AbortError")
        )
