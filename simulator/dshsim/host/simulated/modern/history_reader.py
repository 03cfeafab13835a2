"""Access to a session's log through the controller, by page or as a live stream."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from dshsim.cordis import AbortedError, AbortSignal, JsError, Json, create_not_simulated_error
from dshsim.host.simulated.api import requests
from dshsim.host.simulated.api.errors import convert_malformed_request_errors, create_bad_request_error
from dshsim.host.simulated.api.session_resolver import get_session_header, reject_subagent_session
from dshsim.host.simulated.api.sessions import DEFAULT_PAGE_SIZE, SessionApi
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.js_messages import create_undefined_property_error, require_not_aborted
from dshsim.session_files.rows import pack_events

_INTEGER_CONSTRAINTS = {
    "throughSeq": (-1, "an integer greater than or equal to -1"),
    "beforeSeq": (0, "a non-negative safe integer"),
    "maxMessages": (1, "a positive safe integer"),
}


class HistoryReader:
    def __init__(self, session_api: SessionApi) -> None:
        self._session_api = session_api
        self._traits = session_api.runtime.traits
        self._append_events: dict[str, asyncio.Event] = {}
        session_api.runtime.event_observers.append(lambda session_id, event: self._notify_followers(session_id))
        session_api.sessions.on_session_live.append(lambda driver: self._notify_followers(driver.log.id))

    def get_page(self, request: Json, signal: AbortSignal | None) -> Json:
        has_cursor = self._traits.history_page_has_cursor
        _validate_integer_fields(request if has_cursor else {"throughSeq": None, **request}, *_INTEGER_CONSTRAINTS)
        log = self._resolve_log(request)
        require_not_aborted(signal)
        last_seq = len(log.events) - 1
        if (through_seq := int(request.get("throughSeq", last_seq))) > last_seq:
            raise create_bad_request_error(
                f"session history cut {through_seq} exceeds {last_seq}"
                if has_cursor
                else f"session page through seq {through_seq} is past cursor {last_seq}"
            )
        page = self._build_page(log, int(min(through_seq + 1, request.get("beforeSeq", through_seq + 1))), request)
        return {"cursor": through_seq, **page} if has_cursor else page

    async def stream_session_events(self, request: Json, signal: AbortSignal | None) -> AsyncGenerator[Json]:
        """Yield a snapshot of the session in `request`, then each new event until `signal` aborts.

        A stored session is resumed by the `activate` option or, in releases without it, by reading past the snapshot.
        """
        with convert_malformed_request_errors(request, requests.FollowRequest, "follow"):
            _validate_integer_fields(request, "maxMessages")
            if signal is None:
                raise create_undefined_property_error(
                    "throwIfAborted" if self._traits.follow_needs_activate else "addEventListener"
                )
            log = self._resolve_log(request)
        require_not_aborted(signal)
        sent_event_count, header = len(log.events), get_session_header(log)
        if not self._traits.followed_header_has_seeded_flag:
            header = {key: value for key, value in header.items() if key != "isSeeded"}
        snapshot = {
            "type": "snapshot",
            "header": header,
            "cursor": sent_event_count - 1,
            **self._build_page(log, sent_event_count, request),
        }
        snapshot["projections"] = self._session_api.projections.build_snapshot(log)
        if self._traits.follow_needs_activate and request.get("activate") is True:
            self._start_resuming(log)
        yield snapshot
        if not self._traits.follow_needs_activate:
            self._start_resuming(log)
        with contextlib.suppress(AbortedError):
            while not signal.aborted:
                events = self._session_api.sessions.logs[log.id].events
                if sent_event_count < len(events):
                    sent_event_count += 1
                    yield {"type": "event", "event": events[sent_event_count - 1]}
                else:
                    await signal.race(self._append_events.setdefault(log.id, asyncio.Event()).wait())

    def _start_resuming(self, log: SessionLog) -> None:
        if log.agent is None:
            self._session_api.runtime.kernel.spawn_task(self._resume_session(log.id))

    async def _resume_session(self, session_id: str) -> None:
        try:
            await self._session_api.session_resolver.resolve_driver(session_id)
        except JsError as error:
            self._session_api.runtime.ctx.emit("api-session/error", session_id, str(error))

    def _notify_followers(self, session_id: str) -> None:
        if append_event := self._append_events.pop(session_id, None):
            append_event.set()

    def _resolve_log(self, request: Json) -> SessionLog:
        if request["address"]["kind"] != "session":
            raise create_not_simulated_error("the history of a subagent")
        for option_name in "turnWindow", "assistantStream":
            if request.get(option_name):
                raise create_not_simulated_error(f"the option {option_name} of a session's history")
        log = self._session_api.session_resolver.resolve_log(request["address"].get("sessionId"), requires_cwd=True)
        reject_subagent_session(log, "subagent Sessions require their durable parent address")
        return log

    def _build_page(self, log: SessionLog, end_seq: int, request: Json) -> Json:
        events = log.get_page(end_seq, request.get("maxMessages", DEFAULT_PAGE_SIZE))
        history_records = map(_build_record, pack_events(events) if self._traits.packs_chunks else events)
        return {"records": [*history_records], "hasMore": bool(events) and events[0]["seq"] > 0}


def _validate_integer_fields(request: Json, *field_names: str) -> None:
    for field_name in filter(request.__contains__, field_names):
        value, (min_value, constraint_text) = request[field_name], _INTEGER_CONSTRAINTS[field_name]
        if type(value) not in (int, float) or value % 1 or not min_value <= value < 2**53:
            raise create_bad_request_error(f"{field_name} must be {constraint_text}")


def _build_record(row: Json) -> Json:
    """Return the history record for `row`, which is an event or a run of chunks packed in the on-disk format."""
    if "seq0" not in row:
        return {"type": "event", "event": row}
    event = {"type": f"chunkrow/{row['type']}", "seq": row["seq0"], "time": row["time0"], "data": row["data"]}
    return {"type": "chunks", "event": event}
