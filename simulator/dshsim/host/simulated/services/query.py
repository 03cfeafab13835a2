"""The `sessionQuery` service, which presents live and stored sessions as one collection."""

import functools
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from dshsim.cordis import FrozenObject, JsError, Json, Service, create_not_simulated_error, returns_promise
from dshsim.host.simulated.core.archive import SessionArchive
from dshsim.host.simulated.core.session_collection import SessionCollection
from dshsim.host.simulated.js_messages import create_undefined_property_error, throw_if_aborted
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.filters import build_session_predicate, create_query_error, get_event_surface
from dshsim.host.simulated.services.latency_model import StoreLatencyModel, with_store_latency
from dshsim.host.simulated.services.observation import observe_session
from dshsim.host.simulated.services.titles import build_title_record
from dshsim.host.store import LOG_READ_TRACE_TEXT
from dshsim.host.turn_fold import is_compaction_rewrite

if TYPE_CHECKING:
    from dshsim.host.simulated.services.search_index import SearchIndex


class SessionQueryService(Service):
    def __init__(
        self,
        runtime: HostRuntime,
        archive: SessionArchive,
        session_collection: SessionCollection,
        latency_model: StoreLatencyModel,
    ) -> None:
        super().__init__(*runtime.get_host_object_args("sessionQuery"))
        self._runtime, self._traits = runtime, runtime.traits
        self._archive, self._session_collection, self._latency_model = archive, session_collection, latency_model

    @with_store_latency
    def list_sessions(self, signal: object = None) -> list[Json]:
        throw_if_aborted(signal)
        self._latency_model.record_list()
        return self._list_records()

    @with_store_latency
    def filter_sessions(self, filters: object, signal: object = None) -> list[Json]:
        matches_filters = build_session_predicate(filters)
        throw_if_aborted(signal)
        self._latency_model.record_list()
        return list(filter(matches_filters, self._list_records()))

    @with_store_latency
    def read_session(self, session_id: str) -> Json:
        self._record_lookup_latency([session_id])
        header, events = self._read_header_and_events(session_id)
        return {"session": header, **self._archive.build_inheritance_fields(), "events": events}

    @with_store_latency
    def list_events(self, session_id: str) -> list[Json]:
        self._record_lookup_latency([session_id])
        events = self._read_header_and_events(session_id)[1]
        shadowed_seqs = {
            seq for event in filter(is_compaction_rewrite, events) for seq in event.get("sourceEventSeqs", ())
        }
        return [
            {
                "sessionId": session_id,
                **{key: event[key] for key in ("seq", "type", "time")},
                "surface": "shadowed" if event["seq"] in shadowed_seqs else get_event_surface(event),
            }
            for event in events
        ]

    @with_store_latency
    def read_title(self, session_id: str, signal: object = None) -> Json | None:
        self._record_lookup_latency([session_id], signal)
        return self._build_title_snapshot(session_id).get("title")

    @with_store_latency
    def read_title_snapshot(self, session_id: str, signal: object = None) -> Json:
        self._record_lookup_latency([session_id], signal)
        return self._build_title_snapshot(session_id)

    @with_store_latency
    def read_title_snapshots(self, session_ids: list[str], signal: object = None) -> list[Json]:
        self._record_lookup_latency(session_ids, signal)
        return [
            {"sessionId": session_id, **self._build_settled_title_result(session_id)}
            for session_id in dict.fromkeys(session_ids)
        ]

    @with_store_latency
    def observe_session(self, session_id: str, options: Json | None = None) -> Json:
        return observe_session(
            self._runtime, self._archive, self._session_collection, self._latency_model, session_id, options or {}
        )

    def search_sessions(self, request: Any, options: object = None) -> Awaitable[Json]:
        return self._search_sessions(request, options) if self._traits.has_search_index else _reject_search()

    def search_events(self) -> Awaitable[Json]:
        if self._traits.has_search_index:
            raise create_not_simulated_error("sessionQuery.searchEvents")
        return _reject_search()

    async def _search_sessions(self, request: Any, options: object) -> Json:
        if not isinstance(request, dict):
            raise create_undefined_property_error("sessionFilters")
        result_page = await self._search_index.search_sessions(request, self._list_records)
        if isinstance(options, dict) and getattr(options.get("signal"), "aborted", False):
            raise create_query_error("session-search aborted", "ABORTED")
        return result_page

    @functools.cached_property
    def _search_index(self) -> SearchIndex:
        from dshsim.host.simulated.services.search_index import SearchIndex

        return SearchIndex(self._runtime, self._archive, self._session_collection, self._latency_model)

    def _list_records(self) -> list[Json]:
        archive = self._archive
        records_by_id = {
            stored_session.id: {
                "header": dict(stored_session.header),
                "live": False,
                "persisted": True,
                **archive.build_format_status_fields(stored_session),
            }
            for stored_session in self._session_collection.list_stored_sessions()
        }
        for log in self._session_collection.list_live_logs():
            is_persisted = self._traits.stored_logs_are_opened or log.id in records_by_id
            records_by_id[log.id] = {"header": dict(log.header), "live": True, "persisted": is_persisted}
            records_by_id[log.id] |= archive.build_format_status_fields(None)
        return sorted(
            records_by_id.values(),
            key=lambda session_record: (
                -session_record["header"]["createdAt"],
                session_record["header"]["id"].casefold(),
            ),
        )

    def _record_lookup_latency(self, session_ids: list[str], signal: object = None) -> None:
        """Record the latency of a full store listing, which DSH performs if any of `session_ids` is not live."""
        throw_if_aborted(signal)
        if not all(map(self._session_collection.find_live_log, session_ids)):
            self._latency_model.record_list()

    def _build_title_snapshot(self, session_id: str) -> Json:
        header, events = self._read_header_and_events(session_id)
        title_events = [event for event in events if event["type"] == "session/title"]
        return {"session": header, **({"title": build_title_record(title_events[-1])} if title_events else {})}

    def _build_settled_title_result(self, session_id: str) -> Json:
        try:
            return {"status": "fulfilled", "value": self._build_title_snapshot(session_id)}
        except JsError as error:
            return {"status": "rejected", "reason": error}

    def _read_header_and_events(self, session_id: str) -> tuple[Json, list[FrozenObject]]:
        if log := self._session_collection.find_live_log(session_id):
            return dict(log.header), list(log.events)
        if not (stored_session := self._archive.get(session_id)) or stored_session.has_newer_format:
            raise create_query_error(f'session "{session_id}" not found', "SESSION_NOT_FOUND")
        self._trace.record("host", LOG_READ_TRACE_TEXT, is_routine=True)
        self._latency_model.record_read(stored_session)
        try:
            return dict(stored_session.header), self._session_collection.read(session_id)[1]
        except JsError as error:
            operation_name = "read stored" if self._traits.stored_logs_are_opened else "inspect"
            raise create_query_error(
                f'failed to {operation_name} session "{session_id}": {error}', "PERSISTENCE_FAILED"
            ) from None


@returns_promise
def _reject_search() -> Json:
    reason = 'this deployment configures the session-query index with openAt "never"'
    raise create_query_error(f"session search is disabled: {reason}", "SEARCH_DISABLED")
