"""Defects in session listing."""

import re
from collections.abc import Sequence
from pathlib import Path

from dshsim.cordis import JsError, Json
from dshsim.roles.mcp.reference.defects.registry import register_defect
from dshsim.roles.mcp.reference.session_reader import SessionReader


@register_defect("per-session-stat")
class _StatsEachSession(SessionReader):
    """Each session is queried separately, so the host traverses every project directory once per session."""

    async def list_headers(self) -> list[Json]:
        headers, stat_session = await super().list_headers(), getattr(self.persistence, "stat", None)
        return [(await stat_session(header["id"]))["header"] for header in headers] if stat_session else headers


@register_defect("eager-log-read")
class _ReadsLogsEagerly(SessionReader):
    """The log of every listed session is read for its counts, although no details were requested."""

    def should_include_details(self, args: Json) -> bool:
        return True


@register_defect("slow-listing")
class _SlowListing(_StatsEachSession, _ReadsLogsEagerly):
    """The defects per-session-stat and eager-log-read are combined, as they were in a released plugin."""


@register_defect("details-of-all")
class _ReadsAllLogs(SessionReader):
    """A full listing reads every log in the store, not only those of the requested page."""

    async def read_logs(self, rows: Sequence[Json]) -> list[list[Json] | None]:
        await super().read_logs(await self.list_rows(None))
        return await super().read_logs(rows)


@register_defect("updated-at-from-locate")
class _UsesOnlyLocatedPath(SessionReader):
    """Only the path from `locate` is checked, so a log in an older format silently reports its creation time."""

    def find_logs_in_directory(self, header: Json) -> list[Path]:
        return []


@register_defect("legacy-mtime-missed")
class _IgnoresLegacyLogNames(SessionReader):
    """The search of the session directory matches only log file names that contain a version."""

    log_name_pattern = re.compile(r"session\.v\d+\.jsonl.*")


@register_defect("project-name-unescaped")
class _EscapesOnlyAtSign(SessionReader):
    """Only `@` is escaped in the project directory's name, so an older log under a Chinese path is not found."""

    escaped_character_pattern = re.compile("@")


@register_defect("updated-at-is-created-at")
class _IgnoresModificationTime(SessionReader):
    """No log's modification time is read, so every stored session has its creation time."""

    def get_modified_ms(self, header: Json) -> int | None:
        return None


@register_defect("missing-log-throws")
class _FailsOnMissingLog(SessionReader):
    """One log that is missing from its expected path fails the whole listing."""

    def get_modified_ms(self, header: Json) -> int | None:
        if (modified_ms := super().get_modified_ms(header)) is None:
            raise JsError(f"ENOENT: no log of {header['id']}")
        return modified_ms


@register_defect("old-sessions-skipped")
class _SkipsLegacySessions(SessionReader):
    """A session whose log is not at the path from `locate` is omitted from the listing."""

    async def list_headers(self) -> list[Json]:
        return [
            header for header in await super().list_headers() if Path(self.persistence.locate(header)["path"]).exists()
        ]


@register_defect("skipped-counted-twice")
class _DoublesSkippedCount(SessionReader):
    """Each unreadable session increments the skipped count by two."""

    def add_details(self, page: Json, logs: Sequence[list[Json] | None]) -> Json:
        return {**super().add_details(page, logs), "skipped": 2 * logs.count(None)}


@register_defect("unknown-session-throws")
class _PropagatesHostError(SessionReader):
    """An unknown session id returns the host's raw error instead of the parseable error format."""

    async def has_session(self, session_id: str) -> bool:
        return True
