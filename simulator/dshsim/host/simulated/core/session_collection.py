"""Live and stored sessions as one collection."""

import contextlib
from collections.abc import Iterator

from dshsim.cordis import FrozenObject, JsError, Json
from dshsim.host.simulated.core.archive import SessionArchive, StoredSession
from dshsim.host.simulated.core.log_writer import LogWriter
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.store.repair import build_recovery_events


class SessionCollection:
    def __init__(self, runtime: HostRuntime, archive: SessionArchive) -> None:
        self._runtime = runtime
        self._archive = archive
        self._logs_by_session_id: dict[str, SessionLog] = {}

    def __contains__(self, session_id: str) -> bool:
        return self.get(session_id) is not None

    def __getitem__(self, session_id: str) -> SessionLog:
        """Return the log of a previously found `session_id`, even if its file has since been deleted."""
        return self._logs_by_session_id[session_id]

    def get(self, session_id: str) -> SessionLog | None:
        if log := self.find_live_log(session_id):
            return log
        return self._get_or_create_log(stored_session) if (stored_session := self._archive.get(session_id)) else None

    def list_logs(self) -> list[SessionLog]:
        """Return the logs of all live sessions, followed by those of the other stored sessions."""
        return [
            *self.list_live_logs(),
            *(
                self._get_or_create_log(stored_session)
                for stored_session in self._archive.list_sessions()
                if not self.find_live_log(stored_session.id)
            ),
        ]

    def find_live_log(self, session_id: object) -> SessionLog | None:
        log = self._logs_by_session_id.get(session_id) if isinstance(session_id, str) else None
        return log if log and log.agent is not None else None

    def list_live_logs(self) -> list[SessionLog]:
        return [log for log in self._logs_by_session_id.values() if log.agent is not None]

    def find_pending_log(self, session_id: object) -> SessionLog | None:
        """Return the log of `session_id` if the session is live and not yet stored, else None."""
        log = self.find_live_log(session_id)
        return log if log and log.writer and log.writer.is_pending else None

    def list_stored_sessions(self) -> list[StoredSession]:
        return [
            stored_session
            for stored_session in self._archive.list_sessions()
            if not self.find_pending_log(stored_session.id)
        ]

    def read(self, session_id: str) -> tuple[FrozenObject, list[FrozenObject]]:
        """Return the header and events of the stored `session_id`, with recovery events that end an open turn."""
        stored_session = self._archive.require_session(session_id)
        events = self._archive.read(stored_session).events
        return FrozenObject(stored_session.header), [*events, *build_recovery_events(events)]

    def repair_log(self, session_id: str) -> None:
        """Write to disk the repairs that `read` applies in memory to `session_id`."""
        LogWriter(
            self._runtime,
            self._archive,
            self._get_or_create_log(stored_session := self._archive.require_session(session_id)),
            stored_session,
        )

    def register_live_log(self, log: SessionLog, *, is_resumed: bool) -> None:
        log_writer = LogWriter(
            self._runtime, self._archive, log, self._archive.require_session(log.id) if is_resumed else None
        )
        self._logs_by_session_id.pop(log.id, None)
        self._logs_by_session_id[log.id], log.writer = log, log_writer
        log_writer.open()

    def build_format_status_fields(self, log: SessionLog) -> Json:
        return self._archive.build_format_status_fields(None if log.writer else self._archive.get(log.id))

    def _get_or_create_log(self, stored_session: StoredSession) -> SessionLog:
        if stored_session.id not in self._logs_by_session_id:
            self._logs_by_session_id[stored_session.id] = SessionLog(
                self._runtime, FrozenObject(stored_session.header), self._iter_events(stored_session.id)
            )
        return self._logs_by_session_id[stored_session.id]

    def _iter_events(self, session_id: str) -> Iterator[FrozenObject]:
        """Lazily yield the stored events of `session_id`, or none on error. Call `read` first to get the error."""
        with contextlib.suppress(JsError):
            yield from self.read(session_id)[1]
