"""The response and error formats that all tools share."""

from collections.abc import Sequence
from datetime import UTC, datetime

from dshsim.cordis import Json


class ToolError(Exception):
    """An expected tool failure. Callers parse the message, so its format is fixed."""

    def __init__(self, error_prefix: str, offending_value: object, reason: str, hint: str) -> None:
        super().__init__(f"{error_prefix}: {offending_value} ({reason}; {hint})")


def build_session_not_found_error(session_id: str) -> ToolError:
    return ToolError("session not found", session_id, "it is neither live nor stored", "see session_list")


def paginate_rows(rows: Sequence[Json], args: Json, field_name: str, default_limit: int = 20) -> Json:
    """Return the page of `rows` that `args` selects, under the key `field_name`, with pagination metadata."""
    offset, page_size = args.get("offset", 0), args.get("limit", default_limit)
    page_rows, has_more = rows[offset : offset + page_size], offset + page_size < len(rows)
    hint_fields = {"next": f"ask again with offset={offset + page_size}"} if has_more else {}
    count_fields = {"total": len(rows), "count": len(page_rows), "offset": offset, "limit": page_size}
    return {**count_fields, "truncated": has_more, **hint_fields, field_name: page_rows}


def build_time_fields(field_name: str, unix_ms: int) -> Json:
    return {
        field_name: datetime.fromtimestamp(unix_ms / 1000, UTC).isoformat(timespec="seconds"),
        f"{field_name}_epoch": unix_ms,
    }


def get_message_text(event: Json) -> str:
    """Return the text of `event` if it is a user or assistant message, otherwise an empty string."""
    if event["type"] not in ("user/message", "assistant/message"):
        return ""
    content_blocks = event["data"].get("message", event["data"])["content"]
    return "".join(block["text"] for block in content_blocks if block["type"] == "text")
