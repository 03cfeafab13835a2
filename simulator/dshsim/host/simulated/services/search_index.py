"""The full-text index for `sessionQuery.searchSessions`. Like DSH's, it uses SQLite FTS5."""

import asyncio
import base64
import collections
import contextlib
import json
import sqlite3
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from dshsim.cordis import FrozenObject, JsError, Json, create_not_simulated_error
from dshsim.host.simulated.core.archive import SessionArchive
from dshsim.host.simulated.core.session_collection import SessionCollection
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.filters import build_session_predicate, create_query_error, get_event_surface
from dshsim.host.simulated.services.latency_model import StoreLatencyModel
from dshsim.host.simulated.services.search_text import MATCH_END, MATCH_START, build_snippet, extract_event_text

_DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE = 20, 100
_MAX_REFRESH_ATTEMPTS = 2


class SearchIndex:
    """An in-memory index of the events of live and stored sessions. Every search refreshes it."""

    def __init__(
        self,
        runtime: HostRuntime,
        archive: SessionArchive,
        session_collection: SessionCollection,
        latency_model: StoreLatencyModel,
    ) -> None:
        self._traits = runtime.traits
        self._archive, self._session_collection, self._latency_model = archive, session_collection, latency_model
        self._refresh_lock = asyncio.Lock()
        self._indexed_sessions: dict[str, tuple[object, range]] = {}
        """The indexed revision (the event count of a live session) and the row ids, by session id."""
        self._next_row_id = self._generation = 0
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE VIRTUAL TABLE docs USING fts5(text, location UNINDEXED, tokenize = 'unicode61')")

    async def search_sessions(self, request: Json, list_records: Callable[[], list[Json]]) -> Json:
        """Return one page of the sessions from `list_records()` that match `request`."""
        matches_filters = build_session_predicate(request.get("sessionFilters") or [])
        if request.get("eventFilters"):
            raise create_not_simulated_error("sessionQuery.searchSessions with eventFilters")
        query, page_size = _parse_query(request), _parse_limit(request)
        async with self._refresh_lock:
            await self._refresh_index()
        search_parameters = [query, page_size, request.get("sessionFilters") or []]
        start_index = self._parse_cursor(request.get("cursor"), search_parameters)
        records_by_id = {record["header"]["id"]: record for record in list_records() if matches_filters(record)}
        matches = [match for match in self._find_best_matches(query) if match["sessionId"] in records_by_id]
        page_items = [
            {
                **{key: records_by_id[match["sessionId"]][key] for key in ("header", "live", "persisted")},
                "bestMatch": match,
            }
            for match in matches[start_index : start_index + page_size]
        ]
        cursor = base64.urlsafe_b64encode(
            json.dumps([search_parameters, self._generation, start_index + page_size]).encode()
        ).decode()
        return {"items": page_items} | ({"nextCursor": cursor} if start_index + page_size < len(matches) else {})

    async def _refresh_index(self) -> None:
        """Reindex the changed sessions. Retry once if the store's revisions change while the logs are being read."""
        for _ in range(_MAX_REFRESH_ATTEMPTS):
            revisions_by_id = await self._read_revisions()
            changed_sessions = {
                session_id: (revision, await self._read_events(session_id))
                for session_id, revision in revisions_by_id.items()
                if self._indexed_sessions.get(session_id, [None])[0] != revision
                and not self._session_collection.find_live_log(session_id)
            }
            if revisions_by_id == await self._read_revisions() or not self._traits.search_needs_whole_store:
                break
        else:
            message = "session-search persistence observation did not stabilize after one retry"
            raise create_query_error(message, "PERSISTENCE_FAILED")
        live_sessions = {log.id: (len(log.events), log.events) for log in self._session_collection.list_live_logs()}
        for session_id in self._indexed_sessions.keys() - revisions_by_id.keys() - live_sessions.keys():
            self._reindex_session(session_id, None, [])
        for session_id, (revision, events) in [*changed_sessions.items(), *live_sessions.items()]:
            self._reindex_session(session_id, revision, events)

    async def _read_revisions(self) -> dict[str, str]:
        revisions_by_id = {
            stored_session.id: self._archive.compute_revision(stored_session)
            for stored_session in self._archive.list_sessions()
        }
        self._latency_model.record_list()
        await self._latency_model.wait_until_idle()
        return revisions_by_id

    async def _read_events(self, session_id: str) -> list[FrozenObject]:
        self._latency_model.record_read(self._archive.get(session_id))
        await self._latency_model.wait_until_idle()
        try:
            return self._session_collection.read(session_id)[1]
        except JsError as error:
            if not self._traits.search_needs_whole_store:
                return []
            raise create_query_error(
                f"session-search persistence observation failed: {error}", "PERSISTENCE_FAILED"
            ) from None

    def _reindex_session(self, session_id: str, revision: object, events: Iterable[FrozenObject]) -> None:
        indexed_revision, row_ids = self._indexed_sessions.get(session_id, (None, range(0)))
        if indexed_revision == revision:
            return
        self._database.execute("DELETE FROM docs WHERE rowid >= ? AND rowid < ?", (row_ids.start, row_ids.stop))
        first_row_id = self._next_row_id
        for event in events:
            if text := extract_event_text(event):
                event_location = {"sessionId": session_id, **{key: event[key] for key in ("seq", "type", "time")}}
                row = self._next_row_id, text, json.dumps(event_location | {"surface": get_event_surface(event)})
                self._database.execute("INSERT INTO docs (rowid, text, location) VALUES (?, ?, ?)", row)
                self._next_row_id += 1
        self._indexed_sessions[session_id] = revision, range(first_row_id, self._next_row_id)
        self._generation += 1

    def _find_best_matches(self, query: str) -> list[Json]:
        """Return each session's best match for `query`, ranked by most hits, then shortest text, then newest event."""
        quoted_phrase = '"' + query.replace('"', '""') + '"'
        sql = "SELECT highlight(docs, 0, ?, ?), length(text), location FROM docs WHERE docs MATCH ?"
        matches_by_session: dict[str, list[tuple[tuple[Any, ...], str, Json]]] = collections.defaultdict(list)
        for highlighted_text, text_length, location_json in self._database.execute(
            sql, (MATCH_START, MATCH_END, quoted_phrase)
        ):
            event_location = json.loads(location_json)
            sort_key = (
                -highlighted_text.count(MATCH_START),
                text_length,
                -event_location["time"],
                event_location["sessionId"],
                -event_location["seq"],
            )
            matches_by_session[event_location["sessionId"]].append((sort_key, highlighted_text, event_location))
        return [
            event_location | {"snippet": build_snippet(highlighted_text)}
            for _, highlighted_text, event_location in sorted(map(min, matches_by_session.values()))
        ]

    def _parse_cursor(self, cursor: object, search_parameters: list[object]) -> int:
        if cursor is None:
            return 0
        if not isinstance(cursor, str):
            raise create_query_error("session-search cursor must be text", "INVALID_CURSOR")
        with contextlib.suppress(ValueError, TypeError):
            cursor_parameters, generation, offset = json.loads(base64.urlsafe_b64decode(cursor))
            if cursor_parameters == search_parameters and generation != self._generation:
                raise create_query_error(
                    "session-search cursor is stale because its relevant corpus changed", "STALE_CURSOR"
                )
            if cursor_parameters == search_parameters:
                return int(offset)
        raise create_query_error("session-search cursor is invalid", "INVALID_CURSOR")


def _parse_query(request: Json) -> str:
    query = request.get("query")
    if not isinstance(query, str):
        requirement = "be text"
    elif not query.strip():
        requirement = "contain non-whitespace text"
    elif "\0" in query:
        requirement = "not contain NUL"
    else:
        return " ".join(query.split()).encode(errors="replace").decode()
    raise create_query_error(f"session-search query must {requirement}", "INVALID_QUERY")


def _parse_limit(request: Json) -> int:
    page_size = _DEFAULT_PAGE_SIZE if request.get("limit") is None else request["limit"]
    if type(page_size) is not int or not 1 <= page_size <= _MAX_PAGE_SIZE:
        raise create_query_error(
            f"session-search limit must be an integer between 1 and {_MAX_PAGE_SIZE}", "INVALID_LIMIT"
        )
    return page_size
