"""API errors. They use the codes of the modern controllers, which the legacy API translates."""

import contextlib
from collections.abc import Iterator

import msgspec

from dshsim.cordis import JsError, Json
from dshsim.host.simulated.js_messages import create_remote_error, create_type_error, format_js_error

_LEGACY_CODE_BY_MODERN_CODE = {
    "session/attachment-invalid": "attachment-error",
    "gateway/internal": "internal",
    **{
        f"session/{error_code}": error_code
        for error_code in ("agent-busy", "invalid-time-zone", "model-unavailable", "title-invalid")
    },
}


def create_bad_request_error(message: str) -> JsError:
    return create_remote_error("gateway/bad-request", message)


def is_remote_error(error: JsError) -> bool:
    return "isDSHRemoteError" in error.properties


def to_remote_error(error: JsError, message_prefix: str) -> JsError:
    """Return `error` if it is a `RemoteError`, else wrap it as `gateway/internal` with `message_prefix`."""
    return (
        error
        if is_remote_error(error)
        else create_remote_error("gateway/internal", f"{message_prefix}: {format_js_error(error)}")
    )


def serialize_error(error: JsError) -> Json:
    """Return `error` in the form that an API response carries."""
    if not is_remote_error(error):
        return {"code": "gateway/internal", "message": str(error), "details": {}}
    return {"code": error.properties["code"], "message": str(error), "details": error.properties.get("details", {})}


def serialize_legacy_error(error: JsError) -> Json:
    serialized_error = serialize_error(error)
    return serialized_error | {
        "code": _LEGACY_CODE_BY_MODERN_CODE.get(serialized_error["code"], serialized_error["code"].replace("/", "-"))
    }


@contextlib.contextmanager
def convert_malformed_request_errors(request: object, schema: object, method_name: str) -> Iterator[None]:
    """Convert an exception in the block to a JavaScript `TypeError` if `request` does not match `schema`.

    DSH does not validate an in-process request, and throws a `TypeError` when it accesses a malformed field.
    """
    try:
        yield
    except AttributeError, KeyError, TypeError:
        try:
            msgspec.convert(request, schema)
        except msgspec.ValidationError as error:
            raise create_type_error(f"invalid payload for {method_name}: {error}") from None
        raise
