"""Session filters, event classification and errors of the `sessionQuery` service."""

import math
from collections.abc import Callable
from typing import Any

from dshsim.cordis import JsError, Json

_HEADER_FIELD_BY_FILTER_KIND = {"id": "id", "cwd": "cwd", "parent": "parentSession"}


def build_session_predicate(filters: object) -> Callable[[Json], bool]:
    """Return a predicate that tests a session record against all `filters`. Raise DSH's error if one is invalid."""
    if not isinstance(filters, list):
        raise _create_invalid_filter_error("filters must be an array")
    predicates = [_build_filter_predicate(filter_spec) for filter_spec in filters]
    return lambda session_record: all(predicate(session_record) for predicate in predicates)


def get_event_surface(event: Json) -> str:
    return "current" if "surfaceOp" in event else "log-only"


def _build_filter_predicate(filter_spec: Json) -> Callable[[Json], bool]:
    filter_kind: Any = filter_spec.get("kind")
    if filter_kind == "created-at":
        start_ms, end_ms = filter_spec.get("from", -math.inf), filter_spec.get("to", math.inf)
        if start_ms > end_ms:
            raise _create_invalid_filter_error("created-at filter from must be less than or equal to to")
        return lambda session_record: start_ms <= session_record["header"]["createdAt"] <= end_ms
    if filter_kind not in (*_HEADER_FIELD_BY_FILTER_KIND, "availability"):
        raise _create_invalid_filter_error(
            "unknown filter kind " + (f'"{filter_kind}"' if isinstance(filter_kind, str) else "(missing)")
        )
    allowed_values, is_nullable = filter_spec.get("values"), filter_kind in ("cwd", "parent")
    if not (
        isinstance(allowed_values, list)
        and all(isinstance(value, str) or (is_nullable and value is None) for value in allowed_values)
    ):
        raise _create_invalid_filter_error(
            f"{filter_kind} filter values must be an array of strings" + " or null" * is_nullable
        )
    if filter_kind in _HEADER_FIELD_BY_FILTER_KIND:
        return lambda session_record: (
            session_record["header"].get(_HEADER_FIELD_BY_FILTER_KIND[filter_kind]) in allowed_values
        )
    if unknown_values := [value for value in allowed_values if value not in ("live", "persisted")]:
        raise _create_invalid_filter_error(f'availability filter contains unknown value "{unknown_values[0]}"')
    return lambda session_record: any(session_record[value] for value in allowed_values)


def _create_invalid_filter_error(error_message: str) -> JsError:
    return create_query_error(f"session {error_message}", "INVALID_FILTER")


def create_query_error(message: str, code_suffix: str) -> JsError:
    return JsError(message, name="SessionQueryError", code=f"SESSION_QUERY_{code_suffix}")
