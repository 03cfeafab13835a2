"""Listing and reading of live and stored sessions."""

import asyncio
import os
import re
from collections.abc import Sequence
from pathlib import Path

from dshsim.cordis import Context, JsError, Json
from dshsim.roles.mcp.reference.responses import (
    build_session_not_found_error,
    build_time_fields,
    get_message_text,
    paginate_rows,
)
from dshsim.roles.mcp.reference.settings import McpBridgeSettings

_EVENT_TYPES_BY_PRESET = {
    "dialog": ("user/message", "assistant/message"),
    "tools": ("tool/call", "tool/result"),
    "all": "",
}


class SessionReader:
    escaped_character_pattern = re.compile(r"[^A-Za-z0-9._-]")
    log_name_pattern = re.compile(r"session(\.v\d+)?\.jsonl(\.zstd)?")

    def __init__(self, ctx: Context, settings: McpBridgeSettings) -> None:
        self.persistence = ctx.get("sessionPersistence")
        self.session_query = ctx.get("sessionQuery")
        self._root_directory = Path(settings.sessions_folder or Path(settings.dsh_home, "sessions"))
        self._last_active_ms_by_session: dict[str, int] = {}
        ctx.on(
            "session/event", lambda session, event: self._last_active_ms_by_session.update({session.id: event["time"]})
        )

    async def list_sessions(self, args: Json) -> Json:
        page = paginate_rows(await self.list_rows(args.get("cwd")), args, "sessions")
        if self.should_include_details(args):
            return self.add_details(page, await self.read_logs(page["sessions"]))
        return {**page, "skipped": 0}

    async def read_log(self, args: Json) -> Json:
        if not await self.has_session(args["sessionId"]):
            raise build_session_not_found_error(args["sessionId"])
        type_prefixes = _EVENT_TYPES_BY_PRESET[args.get("preset", "dialog")]
        events = [
            event for event in await self.read_events(args["sessionId"]) if event["type"].startswith(type_prefixes)
        ]
        event_summaries = [
            {"seq": event["seq"], "type": event["type"], "text": get_message_text(event)} for event in events
        ]
        return {"sessionId": args["sessionId"], "events": event_summaries[-args.get("tail", 50) :]}

    async def has_session(self, session_id: str) -> bool:
        return any(header["id"] == session_id for header in await self.list_headers())

    async def list_headers(self) -> list[Json]:
        """Return all session headers in one host call. A per-session query traverses every project directory."""
        return [session_record["header"] for session_record in await self.session_query.list_sessions()]

    async def list_rows(self, cwd: str | None) -> list[Json]:
        """Return a row for each session in `cwd` (all sessions if None), most recently updated first."""
        rows = [self.build_row(header) for header in await self.list_headers() if cwd in (None, header.get("cwd"))]
        return sorted(rows, key=lambda row: -row["updatedAt_epoch"])

    def build_row(self, header: Json) -> Json:
        updated_ms = (
            self._last_active_ms_by_session.get(header["id"]) or self.get_modified_ms(header) or header["createdAt"]
        )
        time_fields = build_time_fields("createdAt", header["createdAt"]) | build_time_fields("updatedAt", updated_ms)
        return {"id": header["id"], "cwd": header.get("cwd"), **time_fields}

    def get_modified_ms(self, header: Json) -> int | None:
        """Return the modification time of the log of `header`, in Unix milliseconds, or None if there is no log."""
        # `locate` returns the path for the current format, so search the session directory for an older log.
        located_path = self.persistence.locate(header)["path"]
        log_paths = [located_path] if os.path.exists(located_path) else self.find_logs_in_directory(header)  # noqa: PTH110
        return max((os.stat(path).st_mtime_ns // 10**6 for path in log_paths), default=None)  # noqa: PTH116

    def find_logs_in_directory(self, header: Json) -> list[Path]:
        project_name = re.sub(r"[/\\:]+", "-", header.get("cwd", "")).lstrip("-")
        escaped_name = self.escaped_character_pattern.sub(lambda match: f"~{ord(match[0]):04X}", project_name)
        session_directory = self._root_directory / f"--{escaped_name}--" / header["id"]
        return (
            [path for path in session_directory.iterdir() if self.log_name_pattern.fullmatch(path.name)]
            if session_directory.is_dir()
            else []
        )

    def should_include_details(self, args: Json) -> bool:
        return args.get("detail") == "full"

    def add_details(self, page: Json, event_logs: Sequence[list[Json] | None]) -> Json:
        rows = [
            row | _compute_details(events) if events else row
            for row, events in zip(page["sessions"], event_logs, strict=True)
        ]
        return {**page, "sessions": rows, "skipped": event_logs.count(None)}

    async def read_logs(self, rows: Sequence[Json]) -> list[list[Json] | None]:
        """Return the events of each session in `rows`, or None for a session whose log is unreadable."""

        async def try_read_events(session_id: str) -> list[Json] | None:
            try:
                return await self.read_events(session_id)
            except JsError:
                return None

        return await asyncio.gather(*(try_read_events(row["id"]) for row in rows))

    async def read_events(self, session_id: str) -> list[Json]:
        if not (open_log := getattr(self.persistence, "open", None)):
            return list((await self.persistence.inspect(session_id))["events"])
        log_handle = await open_log(session_id, "read")
        try:
            return list((await log_handle.read(0))["events"])
        finally:
            await log_handle.close()


def find_title(events: Sequence[Json]) -> str:
    return next((event["data"]["title"] for event in reversed(events) if event["type"] == "session/title"), "")


def _compute_details(events: Sequence[Json]) -> Json:
    token_usages = [event["data"].get("usage", {}) for event in events if event["type"] == "assistant/message"]
    token_counts = {
        field_name: sum(usage.get(field_name, 0) for usage in token_usages)
        for field_name in ("inputTokens", "outputTokens")
    }
    return {"title": find_title(events), "messageCount": len(events), **token_counts}
