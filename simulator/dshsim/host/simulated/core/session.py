"""A session's event log, and the `Session` object through which plugins read it."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from dshsim.cordis import (
    AppendOnlyLog,
    FrozenObject,
    HostObject,
    JsError,
    Json,
    LossyObject,
    constant,
    read_only,
    returns_promise,
)
from dshsim.host.host import SNAPSHOT_TRACE_TEXT
from dshsim.host.simulated.host_io import LOG_APPEND_OPERATIONS, wait_for_io
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.utils.compact_json import JSON_SCALAR_TYPES

_MESSAGE_EVENT_TYPES = ("user/message", "assistant/message")
SURFACE_EVENTS = (*_MESSAGE_EVENT_TYPES, "tool/result", "system/message", "developer/message")


class EventWriter(Protocol):
    """The interface through which a live session's events are stored. `LogWriter` implements it."""

    @property
    def is_pending(self) -> bool: ...

    @property
    def has_unwritten_events(self) -> bool: ...

    def schedule_write(self, event: FrozenObject) -> None: ...

    def flush(self) -> None: ...

    def write_ignoring_errors(self) -> None: ...


class SessionLog:
    def __init__(self, runtime: HostRuntime, header: FrozenObject, seed_events: Iterable[FrozenObject] = ()) -> None:
        self.id: str = header["id"]
        self.header = header
        self._seed_events = seed_events
        self.session = Session(runtime, self)
        self.agent: object = None
        """The session's agent while the session is live, else None. Events are emitted only while it is live."""
        self.first_unwritable_seq: int | None = None
        """The seq of the first event that the log format rejects. That event and all later ones stay in memory only."""
        self.writer: EventWriter | None = None
        """The log's writer. None until the session first becomes live."""
        self.is_published = False
        """Whether the listeners of `session/created` have returned."""
        self._runtime = runtime
        self._is_publishing = False

    @functools.cached_property
    def events(self) -> AppendOnlyLog:
        """The session's events. A stored log is read on first access."""
        return AppendOnlyLog(self._seed_events)

    @functools.cached_property
    def _latest_event_by_type(self) -> dict[str, FrozenObject]:
        return {event["type"]: event for event in self.events}

    def require_not_publishing(self) -> None:
        if self._is_publishing:
            raise JsError("session append cannot reenter while another append is being published")

    def append(self, event_type: str, event_data: Json, **surface_fields: object) -> FrozenObject:
        """Append and return an event of `event_type` with `event_data` and `surface_fields`.

        If the session is live, also schedule the write and emit `session/event`.
        """
        self.require_not_publishing()
        runtime = self._runtime
        event = FrozenObject(
            type=event_type, seq=len(self.events), time=runtime.kernel.unix_ms, data=event_data, **surface_fields
        )
        self.events.append(event)
        self._latest_event_by_type[event_type] = event
        if (
            runtime.traits.rejects_plugin_source
            and self.first_unwritable_seq is None
            and "plugin" in _iter_source_kinds(event)
        ):
            self.first_unwritable_seq = event["seq"]
        if self.agent is not None and self.writer:
            self.writer.schedule_write(event)
            self._is_publishing = True
            try:
                for observer in runtime.event_observers:
                    observer(self.id, event)
                runtime.ctx.emit("session/event", self.session, event, target_agent=self.agent)
            finally:
                self._is_publishing = False
        return event

    def append_to_surface(
        self,
        event_type: str,
        event_data: Json,
        source_seqs: list[int] | None = None,
        *,
        replaced_seq: int | None = None,
    ) -> FrozenObject:
        """Append an event of `event_type` to the model-visible conversation, replacing `replaced_seq` if set."""
        if replaced_seq is not None:
            replace_operation = {"op": "replace", "startSeq": replaced_seq, "endSeq": replaced_seq}
            return self.append(event_type, event_data, sourceEventSeqs=[replaced_seq], surfaceOp=replace_operation)
        return self.append(
            event_type,
            event_data,
            **({} if source_seqs is None else {"sourceEventSeqs": source_seqs}),
            surfaceOp="append",
        )

    def record_delivery(self, through_seq: int) -> None:
        """Log that events up to `through_seq` were delivered, in releases that upload the log with a model request."""
        if self._runtime.traits.uploads_log:
            delivery_data = {
                "sessionId": self.id,
                "sessionFormatVersion": self.header["version"],
                "throughSeq": through_seq,
            }
            self.append("session-log-deepseek/delivery-accepted", delivery_data)

    def flush(self) -> None:
        """Write the pending events. Raise `JsError` if the log format rejects one.

        DSH flushes before each step, model request and tool call.
        """
        self._runtime.require_no_listeners("session/flush")
        if self.writer:
            self.writer.flush()

    async def flush_and_wait(self) -> None:
        operation_count = LOG_APPEND_OPERATIONS if self.writer and self.writer.has_unwritten_events else 0
        self.flush()
        await wait_for_io(operation_count)

    def get_latest_data(self, event_type: str) -> Json | None:
        """Return the data of the latest event of `event_type`, or None."""
        event = self._latest_event_by_type.get(event_type)
        return event["data"] if event else None

    def get_latest_event(self, event_type: str) -> FrozenObject | None:
        return self._latest_event_by_type.get(event_type)

    @property
    def stored_header(self) -> Json:
        return {"delegationDepth": 0, **self.header}

    @property
    def has_open_turn(self) -> bool:
        return self.get_latest_data("turn/start") is not None and self.last_turn_number != (
            self.get_latest_data("turn/end") or {}
        ).get("turn")

    @property
    def last_turn_number(self) -> int:
        return int((self.get_latest_data("turn/start") or {}).get("turn", 0))

    def get_page(self, before_seq: int | None, max_messages: int) -> list[FrozenObject]:
        """Return the events before `before_seq`, from the start of the `max_messages`-th most recent message."""
        events = self.events
        end_seq = len(events) if before_seq is None else min(before_seq, len(events))
        for seq in range(end_seq - 1, -1, -1):
            event = events[seq]
            if event["type"] in _MESSAGE_EVENT_TYPES and event.get("surfaceOp") == "append":
                max_messages -= 1
                if max_messages <= 0:
                    return events[min([seq, *event.get("sourceEventSeqs", ())]) : end_seq]
        return events[:end_seq]


def _iter_source_kinds(event: FrozenObject) -> Iterator[object]:
    event_data = event["data"]
    if event["type"] == "agent/inbox/spliced":
        messages = event_data.get("inserted", ())
    else:
        messages = [event_data.get("message", event_data)] if event["type"] in SURFACE_EVENTS else []
    return (message.get("source", {}).get("kind") for message in messages)


class Session(HostObject):
    def __init__(self, runtime: HostRuntime, log: SessionLog) -> None:
        super().__init__(*runtime.get_host_object_args("session"))
        self._log = log
        self._traits = runtime.traits
        self._stale_events = AppendOnlyLog(log.events) if runtime.traits.events_are_stale else None

    @constant
    def id(self) -> str:
        return self._log.id

    @constant
    def header(self) -> FrozenObject:
        return self._log.header

    @constant
    def inherited_event_count(self) -> int:
        """Always 0: only a fork inherits events, and forks are not simulated."""
        return 0

    @property
    @read_only
    def events(self) -> AppendOnlyLog:
        self._trace.record_access("session.events")
        return self._log.events if self._stale_events is None else self._stale_events

    @property
    @read_only
    def log(self) -> AppendOnlyLog:
        """The event array: private in DSH's types, but present in every release.

        Unlike in DSH, an array that a plugin retains does not receive later events.
        """
        self._trace.record_access("session.log")
        return self._log.events

    @property
    @read_only
    def seq(self) -> int:
        return len(self._log.events)

    @read_only
    def snapshot_events(self, start_seq: int | None = None, end_seq: int | None = None) -> AppendOnlyLog:
        self._trace.record("host", SNAPSHOT_TRACE_TEXT, is_routine=True)
        events = self._log.events
        return events if not start_seq and end_seq in (None, len(events)) else AppendOnlyLog(events[start_seq:end_seq])

    @read_only
    @returns_promise
    def read_events(self, start_seq: int | None = None, end_seq: int | None = None) -> AppendOnlyLog:
        return self.snapshot_events(start_seq, end_seq)

    @read_only
    def event_at(self, seq: int) -> FrozenObject | None:
        return self._log.events[seq] if 0 <= seq < len(self._log.events) else None

    def append(
        self, event_type_or_batch: Any, data: Any = None, options: Json | None = None
    ) -> FrozenObject | list[FrozenObject]:
        log = self._log
        if self._traits.appends_only_when_live:
            if log.agent is None:
                raise JsError(f'session "{log.id}" cannot append outside a SessionStore')
            if not log.is_published:
                raise JsError(f'session "{log.id}" cannot append before session/created completes')
        if isinstance(event_type_or_batch, list) and self._traits.appends_batches:
            append_functions = [
                self._prepare_append(f'session batch member {member_index} ("{batch_member[0]}")', *batch_member)
                for member_index, batch_member in enumerate(event_type_or_batch)
            ]
            return [append_event() for append_event in append_functions]
        return self._prepare_append(f'session event "{event_type_or_batch}"', event_type_or_batch, data, options)()

    def _prepare_append(
        self, event_label: str, event_type: str, event_data: Any = None, options: Json | None = None
    ) -> Callable[[], FrozenObject]:
        """Validate `event_data`, and return a function that appends it. `event_label` names the event in errors."""
        surface_fields = {
            key: value for key, value in (options or {}).items() if key in ("sourceEventSeqs", "surfaceOp")
        }
        if (event_data := copy_as_lossless_json(event_data, event_label)) is None:
            raise _create_serialization_error(event_label)
        if event_type in SURFACE_EVENTS and "surfaceOp" not in surface_fields:
            raise JsError(f'session event "{event_type}" is surface-eligible and requires a surfaceOp marker')
        return functools.partial(self._log.append, event_type, event_data, **surface_fields)

    @read_only
    def request_header(self) -> Json | None:
        event_data = self._log.get_latest_data("request/header")
        return event_data["header"] if event_data else None

    @read_only
    def request_context(self) -> Json | None:
        return self._log.get_latest_data("request/context")


def copy_as_json(data: Any, description: str) -> Any:
    """Return a JSON copy of a plugin's `data`. Raise `JsError`, naming `description`, if it is not serializable."""
    try:
        return json.loads(json.dumps(data))
    except TypeError:
        raise _create_serialization_error(description) from None


def copy_as_lossless_json(data: Any, description: str) -> Any:
    """Copy `data` like `copy_as_json`, but also reject lossy values such as an undefined field, as DSH's log does."""
    if isinstance(data, dict):
        if isinstance(data, LossyObject):
            raise _create_serialization_error(description)
        return {
            str(key): value if type(value) in JSON_SCALAR_TYPES else copy_as_lossless_json(value, description)
            for key, value in data.items()
        }
    if isinstance(data, list):
        return [copy_as_lossless_json(element, description) for element in data]
    return data if type(data) in JSON_SCALAR_TYPES else copy_as_json(data, description)


def _create_serialization_error(description: str) -> JsError:
    return JsError(f"{description} carries non-JSON-serializable data")
