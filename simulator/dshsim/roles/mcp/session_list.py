"""Assertions that compare the plugin's session list with the content of the session store."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from dshsim.cordis import Json
from dshsim.errors import NotApplicable, UsageError
from dshsim.host.registry import resolve_installed_shape
from dshsim.host.store.generated_sessions import GeneratedSession
from dshsim.roles.mcp.call import Call, ResultSchema
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.session_files import VERSION_BY_FORMAT
from dshsim.simulation.text_matching import quote_text

HOST_TIMEOUT_SECONDS = 3600
"""A timeout that is long enough for DSH to scan the largest store."""


class _SessionRow(ResultSchema):
    id: str
    updated_at: str | float
    """An ISO 8601 string, or a Unix time in milliseconds."""
    title: str = ""
    message_count: int = 0
    output_tokens: int = 0

    @property
    def updated_unix_seconds(self) -> int | None:
        """`updated_at` as a Unix time in seconds, or None if it is not a valid timestamp."""
        raw_value = self.updated_at
        try:
            parsed_time = (
                datetime.fromisoformat(raw_value)
                if isinstance(raw_value, str)
                else datetime.fromtimestamp(raw_value / 1000, UTC)
            )
            return int(parsed_time.replace(tzinfo=parsed_time.tzinfo or UTC).timestamp())
        except ValueError, OverflowError, OSError:
            return None


class _SessionPage(ResultSchema):
    sessions: list[_SessionRow]
    skipped: int = 0


class SessionListDriver:
    def __init__(self, client: ToolClient) -> None:
        self._client = client
        self._world = client.world
        self._page_limit: int | None = None

    @property
    def stored_sessions(self) -> list[GeneratedSession]:
        """The sessions that the host lists, most recently modified first. Sessions of a newer release are excluded."""
        headers_by_id = self._fetch_headers()
        return sorted(
            (session for session in self._get_all_sessions() if session.id in headers_by_id),
            key=lambda session: -session.modified_ms,
        )

    @property
    def first_stored_id(self) -> str:
        return self._get_all_sessions()[0].id

    def fill_store(self, session_count: int) -> None:
        """Generate `session_count` sessions in the host's own log format, to avoid its bugs with older logs."""
        host_name = self._world.matrix_entry.host
        log_format_version = resolve_installed_shape(host_name).traits.log_format
        format_name = next(
            name for name, format_version in VERSION_BY_FORMAT.items() if format_version == log_format_version
        )
        self._world.store.fill(**{format_name: session_count}, projects=2)

    def list_sessions(self, limit: int, *, with_details: bool = False) -> Call:
        self._page_limit, detail_arguments = limit, {"detail": "full"} if with_details else {}
        return self._client.use("list_sessions", limit=limit, timeout=None, **detail_arguments).wait()

    def configure_wrong_sessions_directory(self) -> None:
        self._client.configure("sessions_folder", "{{ workspace }}")

    def expect_newest_first(self) -> None:
        """Assert that the page has the most recently modified sessions, newest first, with their modification times."""
        call, page = self._get_last_page()
        expected_sessions = self.stored_sessions[: self._page_limit]
        sessions_by_id = {stored_session.id: stored_session for stored_session in self._get_all_sessions()}
        for row in page.sessions:
            if session := sessions_by_id.get(row.id):
                _require_timestamp(call, row, session, session.modified_ms)
        listed_ids = [row.id for row in page.sessions]
        call.require(
            listed_ids == [expected_session.id for expected_session in expected_sessions],
            f"list the {len(expected_sessions)} newest sessions, newest first",
        )

    def expect_timestamps_by_path(self, *, is_ascii: bool) -> None:
        """Assert the timestamps of the sessions whose project directory name is ASCII if `is_ascii`, else non-ASCII."""
        call, page = self._get_last_page()
        rows_by_id = {row.id: row for row in page.sessions}
        if not (
            sessions := [session for session in self.stored_sessions if Path(session.cwd).name.isascii() == is_ascii]
        ):
            raise NotApplicable("this host lists no stored session in such a project")
        for session in sessions:
            call.require(session.id in rows_by_id, f"list the session {session.id}")
            _require_timestamp(call, rows_by_id[session.id], session, session.modified_ms)

    def expect_timestamps_with_fallback(self) -> None:
        """Assert that each session has its log's modification time, or its creation time if the host finds no log."""
        call, page = self._get_last_page()
        rows_by_id, headers_by_id = {row.id: row for row in page.sessions}, self._fetch_headers()
        for session in self.stored_sessions:
            call.require(session.id in rows_by_id, f"list the session {session.id}")
            fallback_times_ms = [] if self._has_log_at_located_path(headers_by_id[session.id]) else [session.created_ms]
            _require_timestamp(call, rows_by_id[session.id], session, session.modified_ms, *fallback_times_ms)

    def expect_full_page(self) -> None:
        call, page = self._get_last_page()
        expected_count = len(self.stored_sessions[: self._page_limit])
        call.require(
            len(page.sessions) == expected_count, f"list {expected_count} sessions", f"it listed {len(page.sessions)}"
        )

    def expect_skipped_count(self, count: int) -> None:
        call, page = self._get_last_page()
        call.require(page.skipped == count, f"count {count} as skipped", f"it counted {page.skipped}")

    def expect_details(self) -> None:
        """Assert that the page is full, and that each row has the session's title, message count and token count."""
        self.expect_full_page()
        call, page = self._get_last_page()
        titles_by_id = {session.id: session.title for session in self._get_all_sessions()}
        for row in page.sessions:
            has_details = row.title == titles_by_id.get(row.id) and row.message_count > 0 and row.output_tokens > 0
            call.require(has_details, "give each session's title and counts", f"it gave {msgspec.to_builtins(row)}")

    def _get_all_sessions(self) -> list[GeneratedSession]:
        if not (sessions := list(self._world.store.sessions)):
            raise UsageError("the store holds no session. Fill it first.")
        return sessions

    def _get_last_page(self) -> tuple[Call, _SessionPage]:
        if self._page_limit is None:
            raise UsageError("the client has not listed sessions yet")
        return self._client.last_call, self._client.last_call.parse_result(_SessionPage)

    def _fetch_headers(self) -> dict[str, Json]:
        async def query_host() -> list[Json]:
            return list(await self._world.ctx.get("sessionQuery").list_sessions())

        self._world.start()
        return {
            entry["header"]["id"]: entry["header"]
            for entry in self._world.kernel.run_until_complete(query_host(), timeout=HOST_TIMEOUT_SECONDS)
        }

    def _has_log_at_located_path(self, header: Json) -> bool:
        location = self._world.kernel.call_on_loop(lambda: self._world.ctx.get("sessionPersistence").locate(header))
        return Path(location["path"]).exists()


def _require_timestamp(call: Call, row: _SessionRow, session: GeneratedSession, *allowed_timestamps_ms: int) -> None:
    modified_at = datetime.fromtimestamp(session.modified_ms // 1000, UTC)
    actual_description = (
        f"{row.updated_at:.15g} ms" if isinstance(row.updated_at, float) else quote_text(row.updated_at)
    )
    is_creation_time = row.updated_unix_seconds == session.created_ms // 1000
    call.require(
        row.updated_unix_seconds in [timestamp_ms // 1000 for timestamp_ms in allowed_timestamps_ms],
        f"give the {session.format} session {session.id} the time of its {session.path.name},"
        f" {modified_at} ({session.modified_ms} ms)",
        f"it gave {actual_description}" + ", when the session was created" * is_creation_time,
    )
