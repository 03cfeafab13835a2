"""The arguments of each tool, as JSON Schema."""

from dshsim.cordis import Json

MAX_LINE_COUNT = 2000
_STRING_SCHEMA = {"type": "string"}
_BOOLEAN_SCHEMA = {"type": "boolean"}


def _build_object_schema(*required_names: str, **properties: object) -> Json:
    """Return an object schema. Each of `required_names` is a string, unless `properties` defines its schema."""
    return {
        "type": "object",
        "properties": dict.fromkeys(required_names, _STRING_SCHEMA) | properties,
        "required": [*required_names],
    }


def _build_enum_schema(*allowed_values: str) -> Json:
    return {**_STRING_SCHEMA, "enum": [*allowed_values]}


def _build_integer_schema(minimum: int, maximum: int | None = None) -> Json:
    return {"type": "integer", "minimum": minimum} | ({"maximum": maximum} if maximum else {})


def _build_pagination_properties(max_limit: int) -> Json:
    return {"offset": _build_integer_schema(0), "limit": _build_integer_schema(1, max_limit)}


_SANDBOX_SCHEMA = _build_enum_schema("read-only", "workspace-write", "danger-full-access")
_TASK_PROPERTIES = dict.fromkeys(("context", "cwd", "sessionId", "title", "preset"), _STRING_SCHEMA) | {
    "sandbox": _SANDBOX_SCHEMA
}
# The schema has no defaults and no required fields, because the preset may supply any field.
_CALLBACK_SCHEMA = _build_object_schema(
    url=_STRING_SCHEMA,
    method=_build_enum_schema("POST", "PUT"),
    timeoutMs=_build_integer_schema(1000, 30_000),
    events={"type": "array", "items": _build_enum_schema("done", "error", "cancelled")},
    headers={"type": "object", "additionalProperties": _STRING_SCHEMA},
    replyContext={"type": "object"},
    secret=_STRING_SCHEMA,
)

TOOL_SCHEMAS = {
    "agent_run": _build_object_schema("task", **_TASK_PROPERTIES),
    "task_inbox": _build_object_schema("task", **_TASK_PROPERTIES, callback=_CALLBACK_SCHEMA),
    "task_result": _build_object_schema("taskId"),
    "task_cancel": _build_object_schema("taskId"),
    "rename_session": _build_object_schema("sessionId", "title"),
    "set_policy": _build_object_schema("sessionId", "mode", mode=_SANDBOX_SCHEMA),
    "session_list": _build_object_schema(
        cwd=_STRING_SCHEMA, detail=_build_enum_schema("brief", "full"), **_build_pagination_properties(50)
    ),
    "session_search": _build_object_schema(
        "query",
        cwd=_STRING_SCHEMA,
        scan=_build_integer_schema(1, 200),
        filter_noise=_BOOLEAN_SCHEMA,
        **_build_pagination_properties(100),
    ),
    "session_log": _build_object_schema(
        "sessionId", preset=_build_enum_schema("dialog", "tools", "all"), tail=_build_integer_schema(1, 500)
    ),
    "fs_read": _build_object_schema(
        "path", offset=_build_integer_schema(1), limit=_build_integer_schema(1, MAX_LINE_COUNT)
    ),
    "fs_list": _build_object_schema("path", **_build_pagination_properties(100)),
    "fs_write": _build_object_schema("path", "content", mode=_build_enum_schema("overwrite", "append", "create-new")),
    "approval_list": _build_object_schema(**_build_pagination_properties(100)),
    "approval_respond": _build_object_schema(
        "approvalId", "sessionId", "outcome", outcome=_build_enum_schema("allowed-once", "rejected")
    ),
    "status_get": _build_object_schema(),
    "config_get": _build_object_schema(),
}
