"""The read operations of the `sessionPersistence` service."""

from typing import Any

from dshsim.cordis import (
    AppendOnlyLog,
    FrozenObject,
    HostObject,
    JsError,
    Json,
    Service,
    constant,
    create_not_simulated_error,
    returns_promise,
)
from dshsim.host.simulated.core.archive import SessionArchive, StoredSession
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.core.session_collection import SessionCollection
from dshsim.host.simulated.js_messages import create_type_error, create_undefined_property_error, throw_if_aborted
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.latency_model import StoreLatencyModel, with_store_latency
from dshsim.host.store import LOG_READ_TRACE_TEXT, STAT_TRACE_TEXT


class SessionPersistenceService(Service):
    def __init__(
        self,
        runtime: HostRuntime,
        archive: SessionArchive,
        session_collection: SessionCollection,
        latency_model: StoreLatencyModel,
    ) -> None:
        super().__init__(*runtime.get_host_object_args("sessionPersistence"))
        self._runtime = runtime
        self._archive, self._session_collection, self._latency_model = archive, session_collection, latency_model

    def locate(self, header: object) -> Json:
        if not (isinstance(header, dict) and "id" in header):
            raise create_undefined_property_error("length")
        stored_session = None if self._runtime.traits.locates_current_format else self._archive.get(header["id"])
        return {
            "kind": "jsonl",
            "path": str(stored_session.file.path if stored_session else self._archive.get_log_path(header)),
        }

    @with_store_latency
    def inspect(self, session_id: str, signal: object = None) -> Json:
        throw_if_aborted(signal)
        return self._build_inspection(session_id)

    @with_store_latency
    def load(self, session_id: str) -> Json:
        if not (log := self._session_collection.find_live_log(session_id)):
            inspection = self._build_inspection(session_id)
            self._session_collection.repair_log(session_id)
            return inspection
        log.flush()
        if log.has_open_turn:
            raise JsError(
                f'cannot load session "{session_id}" while its live turn is open;'
                " use the live Session or wait for the turn to close"
            )
        return self._build_inspection(session_id)

    @with_store_latency
    def read_from(self, session_id: str, start_seq: Any, signal: object = None) -> Json:
        if not _is_non_negative_integer(start_seq):
            raise create_not_simulated_error("sessionPersistence.readFrom with a position that is no count")
        throw_if_aborted(signal)
        archive, stored_session = self._archive, self._require_session_for_read(session_id)
        offset_fields = {"fromSeq": start_seq} if self._runtime.traits.reports_inherited_event_count else {}
        events = archive.read(stored_session).events[start_seq:]
        return {
            "meta": dict(stored_session.header),
            **archive.build_inheritance_fields(),
            **offset_fields,
            "events": events,
        }

    @with_store_latency
    def open(self, session_id: str, access: str, options: object = None) -> ReadHandle:
        if access != "read":
            raise create_not_simulated_error('sessionPersistence.open with another access than "read"')
        _check_abort_signal(options)
        if log := self._session_collection.find_pending_log(session_id):
            return ReadHandle(self._runtime, self._archive, self._session_collection, log.header)
        self._archive.read(stored_session := self._require_session_for_read(session_id))
        return ReadHandle(self._runtime, self._archive, self._session_collection, FrozenObject(stored_session.header))

    @with_store_latency
    def stat(self, session_id: str, options: object = None) -> Json | None:
        _check_abort_signal(options)
        self._trace.record("host", STAT_TRACE_TEXT, is_routine=True)
        if log := self._session_collection.find_pending_log(session_id):
            return _build_in_memory_snapshot(log)
        self._latency_model.record_stat(stored_session := self._archive.get(session_id))
        if stored_session:
            stored_session.require_known_format()
        return self._build_stored_snapshot(stored_session) if stored_session else None

    @with_store_latency
    def list(self, options: object = None) -> list[Json]:
        uses_handles = self._runtime.traits.stored_logs_are_opened
        _check_abort_signal(options) if uses_handles else throw_if_aborted(options)
        self._latency_model.record_list()
        if not uses_handles:
            return [dict(stored_session.header) for stored_session in self._session_collection.list_stored_sessions()]
        pending_logs = (
            log
            for log in self._session_collection.list_live_logs()
            if self._session_collection.find_pending_log(log.id)
        )
        return [
            *map(self._build_stored_snapshot, self._session_collection.list_stored_sessions()),
            *map(_build_in_memory_snapshot, pending_logs),
        ]

    def _require_session_for_read(self, session_id: str) -> StoredSession:
        self._latency_model.record_read(stored_session := self._archive.get(session_id))
        if not stored_session:
            raise self._archive.create_not_found_error(session_id)
        self._trace.record("host", LOG_READ_TRACE_TEXT, is_routine=True)
        return stored_session

    def _build_inspection(self, session_id: str) -> Json:
        if log := self._session_collection.find_live_log(session_id):
            return {"meta": log.header, **self._archive.build_inheritance_fields(), "events": log.events}
        header, events = self._session_collection.read(self._require_session_for_read(session_id).id)
        return {"meta": header, **self._archive.build_inheritance_fields(), "events": AppendOnlyLog(events)}

    def _build_stored_snapshot(self, stored_session: StoredSession) -> Json:
        file_fields: Json = {
            "revision": self._archive.compute_revision(stored_session),
            "sizeBytes": stored_session.file.size_bytes,
        }
        if self._runtime.traits.stored_session_has_location:
            file_fields["location"] = {"kind": "jsonl", "path": str(stored_session.file.path)}
        return {
            "header": dict(stored_session.header),
            **self._archive.build_format_status_fields(stored_session),
            **file_fields,
        }


class ReadHandle(HostObject):
    """The result of `sessionPersistence.open(id, "read")`."""

    def __init__(
        self, runtime: HostRuntime, archive: SessionArchive, session_collection: SessionCollection, header: FrozenObject
    ) -> None:
        super().__init__(*runtime.get_host_object_args("sessionPersistence.open()"))
        self._archive = archive
        self._session_collection = session_collection
        self._id: str = header["id"]
        self._header = header
        self._is_closed = False

    @constant
    def id(self) -> str:
        return self._id

    @constant
    def header(self) -> FrozenObject:
        return self._header

    @constant
    def access(self) -> str:
        return "read"

    @constant
    def inherited_event_count(self) -> int:
        return 0

    @returns_promise
    def read(self, offset: Any = None, length: Any = None, options: object = None) -> Json:
        if self._is_closed:
            raise JsError(f'session "{self._id}": read on a closed handle', name="SessionHandleClosedError")
        for parameter_name, parameter_value in ("offset", offset), ("length", length):
            if parameter_value is not None and not _is_non_negative_integer(parameter_value):
                value_text = "[object Object]" if isinstance(parameter_value, dict) else parameter_value
                raise create_type_error(f"read {parameter_name} must be a non-negative safe integer, got {value_text}")
        _check_abort_signal(options)
        if self._session_collection.find_pending_log(self._id):
            return {"eventState": "detached", "events": []}
        events = self._archive.read(self._archive.require_session(self._id)).events
        return {"eventState": "shared-frozen", "events": events[offset:][:length]}

    @returns_promise
    def close(self) -> None:
        self._is_closed = True


def _build_in_memory_snapshot(log: SessionLog) -> Json:
    return {"header": log.header, "revision": f"memory:{log.id}"}


def _is_non_negative_integer(value: Any) -> bool:
    return type(value) is int and value >= 0


def _check_abort_signal(options: object) -> None:
    if isinstance(options, dict):
        throw_if_aborted(options.get("signal"))
