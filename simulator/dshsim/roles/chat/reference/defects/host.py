"""Defects in compatibility with different DSH releases."""

import asyncio
from collections.abc import Callable
from typing import Any

from dshsim.cordis import JsError, Json
from dshsim.roles.chat.reference.gateway_adapter import GatewayAdapter

HOST_DEFECTS: dict[str, type[GatewayAdapter]] = {}


class _HostDefect(GatewayAdapter):
    def __init_subclass__(cls, name: str) -> None:
        HOST_DEFECTS[name] = cls


class _ReadsOnlyEventsProperty(_HostDefect, name="events-only-claim"):
    """Turn ownership is read only from session.events, as in dsh-im 4.9.0."""

    def read_log(self, session: Any) -> list[Json]:
        return self.read_events_property(session)


class _ApprovalScansEvents(_HostDefect, name="approval-scans-events"):
    """Turn ownership is read correctly, but the approval ID is looked up in session.events."""

    def find_approval_id(self, session: Any, events: list[Json], call_id: str) -> str | None:
        return super().find_approval_id(session, self.read_events_property(session), call_id)


class _ReadsOnlySnapshot(_HostDefect, name="snapshot-only-claim"):
    """session.events is never read, even on hosts that have no snapshotEvents()."""

    def read_events_property(self, session: Any) -> list[Json]:
        return []


class _PrefersStaleEvents(_HostDefect, name="prefers-stale-events"):
    """session.events is read instead of snapshotEvents() when a session has both."""

    def read_log(self, session: Any) -> list[Json]:
        events = getattr(session, "events", None)
        return super().read_log(session) if events is None else list(events)


class _SkipsSnapshotValidation(_HostDefect, name="trusts-any-snapshot"):
    """The result of snapshotEvents() is not validated, and a host without it is assumed to have session.events."""

    def read_log(self, session: Any) -> list[Json]:
        snapshot_events = getattr(session, "snapshot_events", None)
        return list(snapshot_events() if snapshot_events else session.events)


class _SuppressesSnapshotError(_HostDefect, name="swallows-snapshot-error"):
    """An error from snapshotEvents() is suppressed, so the request stays pending without appearing in the chat."""

    def read_log(self, session: Any) -> list[Json]:
        try:
            return super().read_log(session)
        except JsError:
            return []


class _ReadsSnapshotTwice(_HostDefect, name="double-snapshot"):
    """Turn ownership and the approval ID are read from two separate snapshots."""

    def find_approval_id(self, session: Any, events: list[Json], call_id: str) -> str | None:
        return super().find_approval_id(session, self.read_log(session), call_id)


class _CachesSnapshot(_HostDefect, name="caches-snapshot"):
    """The first snapshot is cached and used for every later request."""

    cached_events: list[Json] | None = None

    def read_log(self, session: Any) -> list[Json]:
        self.cached_events = self.cached_events or list(super().read_log(session))
        return self.cached_events


class _OwnsAllTurns(_HostDefect, name="claims-all-interactions"):
    """Every turn is treated as started by the bridge, including the web user's turns."""

    def is_own_turn(self, events: list[Json]) -> bool:
        return True


class _BlocksWebRequests(_HostDefect, name="keeps-web-requests"):
    """The web user's questions and approvals are not passed to the next listener, so they are never shown."""

    def handle_request(self, request_kind: str, request: Json, call_next: Callable[[], Any]) -> Any:
        is_own_turn = self.is_own_turn(self.read_log(request["agent"].session))
        return (
            super().handle_request(request_kind, request, call_next)
            if is_own_turn
            else asyncio.get_running_loop().create_future()
        )


class _IgnoresStreamFrames(_HostDefect, name="chunks-only-stream"):
    """Streamed text is read only from assistant/chunk events, so replies are not streamed on newer hosts."""

    def handle_stream_frame(self, stream_event: Json) -> None:
        pass


class _StaleStreamSequence(_HostDefect, name="stale-stream-sequence"):
    """Chunks use the log's seq from the stream's start, so they are dropped as stale once DSH logs another event."""

    initial_sequence_number = 0

    def handle_stream_frame(self, stream_event: Json) -> None:
        sequence_number = stream_event["agent"].session.seq
        if stream_event["frame"]["type"] == "start":
            self.initial_sequence_number = sequence_number
        elif sequence_number == self.initial_sequence_number:
            super().handle_stream_frame(stream_event)


class _StopReadsEvents(_HostDefect, name="stop-reads-events"):
    """Questions use the snapshot, but cancellation still looks up the turn in session.events, as in dsh-im 4.9.1."""

    async def call(self, method: str, rpc_id: str, payload: Json) -> Json:
        if method == "cancel":
            session = self._ctx.get("agents").get(payload["sessionId"]).session
            if not self.is_own_turn(self.read_events_property(session)):
                return {"ok": True, "value": {}}
        return await super().call(method, rpc_id, payload)


class _InjectsPluginSource(_HostDefect, name="plugin-source-context"):
    """Each request injects a note with the source kind "plugin", which log format v4 rejects."""

    async def call(self, method: str, rpc_id: str, payload: Json) -> Json:
        if method == "prompt":
            content = [{"type": "text", "text": "This message comes from a chat."}]
            note_message = {"id": f"{rpc_id}-note", "role": "user", "content": content}
            agent = self._ctx.get("agents").get(payload["sessionId"])
            agent.inject({**note_message, "source": {"kind": "plugin", "plugin": "im-bridge"}})
        return await super().call(method, rpc_id, payload)


class _ShowsUnownedApprovals(_HostDefect, name="offers-unowned-approvals"):
    """An approval delegated to the web page is also shown in the chat, where a decision has no effect."""

    def handle_request(self, request_kind: str, request: Json, call_next: Callable[[], Any]) -> Any:
        session = request["agent"].session
        if request_kind == "approval" and not self.read_log(session):
            approval_fields = {field_name: request[field_name] for field_name in ("toolName", "callId")}
            self._enqueue_frame("approval/requested", session.id, approvalId="unknown", **approval_fields)
        return super().handle_request(request_kind, request, call_next)
