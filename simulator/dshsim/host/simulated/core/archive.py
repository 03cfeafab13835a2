"""Lookup and reading of stored session logs, with the behaviour of the simulated release.

Every lookup checks the file system, because a plugin may have changed the files.
"""

import functools
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dshsim.cordis import FrozenObject, JsError, Json
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.store.migration import migrate_events, require_supported_event_types
from dshsim.session_files import LogReader, UnreadableLog, build_log_path, find_newest_log
from dshsim.session_files.paths import encode_session_directory_name, format_log_file_name, list_entry_names

_READ_CACHE_SIZE = 8


@dataclass(frozen=True)
class LogFile:
    path: Path
    version: int
    size_bytes: int
    modified_ns: int


@dataclass(frozen=True)
class StoredSession:
    file: LogFile
    header: Json
    """The session header, converted to this release's format."""

    @property
    def id(self) -> str:
        return str(self.header["id"])

    @property
    def has_older_format(self) -> bool:
        return bool(self.file.version < self.header["version"])

    @property
    def has_newer_format(self) -> bool:
        return bool(self.file.version > self.header["version"])

    def require_known_format(self) -> None:
        if self.has_newer_format:
            raise JsError(
                f'session "{self.id}" uses log format v{self.file.version}, but this harness reads only'
                f" v{self.header['version']}: the log was written by a newer harness — upgrade the harness to open it"
                f" (raw log: {self.file.path})",
                name="SessionFormatUnsupportedError",
            )


@dataclass(frozen=True)
class LogReadResult:
    events: list[FrozenObject]
    torn_write_offset: int | None


class SessionArchive:
    """The session logs under DSH's `sessions` directory."""

    def __init__(self, runtime: HostRuntime) -> None:
        self.root = runtime.directories.dsh_home / "sessions"
        self.write_count = 0
        """The number of event batches that the host has written."""
        self._traits = runtime.traits
        self._directories_by_session_id: dict[str, str] = {}
        self._read_header_cached = functools.cache(self._read_header)
        self._read_events_cached = functools.lru_cache(_READ_CACHE_SIZE)(self._read_events)

    def get(self, session_id: object) -> StoredSession | None:
        if not (isinstance(session_id, str) and session_id):
            return None
        if session_id in self._directories_by_session_id and (
            stored_session := self._find_session_in_directory(self._directories_by_session_id[session_id])
        ):
            return stored_session
        candidate_directories = (
            os.path.join(self.root, project_name, encode_session_directory_name(session_id))  # noqa: PTH118
            for project_name in list_entry_names(self.root)
        )
        return next(
            filter(None, map(self._find_session_in_directory, filter(os.path.isdir, candidate_directories))), None
        )

    def require_session(self, session_id: str) -> StoredSession:
        if stored_session := self.get(session_id):
            return stored_session
        raise self.create_not_found_error(session_id)

    def list_sessions(self) -> list[StoredSession]:
        return [
            stored_session
            for stored_session in map(self._find_session_in_directory, self.iter_session_directories())
            if stored_session and not stored_session.has_newer_format
        ]

    def iter_session_directories(self) -> Iterator[str]:
        project_directories = (os.path.join(self.root, entry_name) for entry_name in list_entry_names(self.root))  # noqa: PTH118
        return (
            os.path.join(project_directory, entry_name)  # noqa: PTH118
            for project_directory in project_directories
            for entry_name in list_entry_names(project_directory)
        )

    def create_not_found_error(self, session_id: str) -> JsError:
        error_name = "SessionPersistenceNotFoundError" if self._traits.missing_session_error_has_name else "Error"
        return JsError(f'session "{session_id}" not found', name=error_name)

    def read(self, stored_session: StoredSession) -> LogReadResult:
        """Return the events of `stored_session`. A log in an older format is migrated in memory."""
        stored_session.require_known_format()
        return self._read_events_cached(stored_session.file, stored_session.id)

    def get_log_path(self, header: Json) -> Path:
        """Return the path at which this release writes the log that has `header`."""
        return build_log_path(self.root, header.get("cwd"), header["id"], self._traits.log_format)

    def compute_revision(self, stored_session: StoredSession) -> str:
        """Return the revision string of `stored_session`.

        DSH's revision starts with the device and inode numbers. Both vary by run, so constants are used.
        """
        log_file = stored_session.file
        revision = (
            f"1:{zlib.crc32(ascii(stored_session.id).encode())}"
            f":{log_file.size_bytes}:{log_file.modified_ns}:{log_file.modified_ns}"
        )
        return (
            f"{revision}:{self.write_count:064x}"
            if stored_session.has_older_format and self._traits.old_logs_depend_on_all_logs
            else revision
        )

    def build_inheritance_fields(self) -> Json:
        return {"inheritedEventCount": 0} if self._traits.reports_inherited_event_count else {}

    def build_format_status_fields(self, stored_session: StoredSession | None) -> Json:
        format_status = "migration-required" if stored_session and stored_session.has_older_format else "current"
        return {"formatStatus": format_status} if self._traits.reports_format_status else {}

    def _find_session_in_directory(self, directory: str) -> StoredSession | None:
        # A release with a single log format checks one file name. A later release selects the newest format in the
        # directory, even if that format is unsupported.
        format_version, file_name = (find_newest_log(directory) if self._traits.log_format else None) or (
            0,
            format_log_file_name(0),
        )
        try:
            file_stat = (path := Path(directory, file_name)).stat()
        except OSError:
            return None
        if stored_session := self._read_header_cached(
            LogFile(path, format_version, file_stat.st_size, file_stat.st_mtime_ns)
        ):
            self._directories_by_session_id[stored_session.id] = directory
        return stored_session

    def _read_header(self, log_file: LogFile) -> StoredSession | None:
        try:
            header = LogReader(log_file.path).header
        except UnreadableLog:
            return None
        seed_fields = {"isSeeded": False} if self._traits.header_has_seeded_flag else {}
        return StoredSession(log_file, {**header, **seed_fields, "version": self._traits.log_format})

    def _read_events(self, log_file: LogFile, session_id: str) -> LogReadResult:
        log_reader, target_version = LogReader(log_file.path), self._traits.log_format
        try:
            events = list(log_reader)
        except UnreadableLog as error:
            message = f'session "{session_id}": stored log is corrupt: {error.cause} (raw log: {log_file.path})'
            raise JsError(message, name="SessionPersistenceCorruptionError") from None
        # DSH writes an event of a plugin-defined type without an error, but then cannot read the log.
        readable_types = self._traits.readable_event_types | ({"assistant/chunk"} if log_file.version == 0 else set())
        if unknown_event := next((event for event in events if event["type"] not in readable_types), None):
            message = _format_unknown_event_message(log_file, target_version, session_id, unknown_event)
            raise JsError(f"{message} (raw log: {log_file.path})", name="SessionFormatUnsupportedError")
        if log_file.version < target_version:
            require_supported_event_types(events)
        return LogReadResult(
            list(map(FrozenObject, migrate_events(session_id, events, log_file.version, target_version))),
            log_reader.torn_write_offset,
        )


def _format_unknown_event_message(log_file: LogFile, target_version: int, session_id: str, event: Json) -> str:
    event_type, seq = event["type"], event["seq"]
    if log_file.version == target_version:
        return (
            f'session "{session_id}" contains event type "{event_type}" (seq {seq}) unknown to this harness and not'
            " marked ignorable; refusing to interpret the log — it was likely written by a newer harness"
        )
    if log_file.version == 0:
        event_description = f'historical event type "{event_type}" at seq {seq}'
        event_description += "; migration refuses unknown historical events even when ignorable"
    else:
        event_description = f'event type "{event_type}" at seq {seq}'
    return (
        f"format v{log_file.version} contains unknown {event_description};"
        f" source v{log_file.version} artifact remains unchanged"
    )
