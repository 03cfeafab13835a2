"""The client for hosts that have a gateway. It converts host events to the frames of the legacy API."""

import asyncio
import functools
import itertools
import operator
from collections.abc import AsyncIterator, Callable
from typing import Any

from dshsim.cordis import AbortSignal, Context, JsError, Json


class GatewayAdapter:
    """A `HostClient` built on the host's gateway and event listeners."""

    def __init__(self, ctx: Context) -> None:
        self.prompt_ids: set[str] = set()
        self._ctx = ctx
        self._gateway = ctx.get("typertGateway")
        create_peer = getattr(ctx.get("connection"), "create_peer", None)
        peer_options = {"principal": {"kind": "owner"}, "interactions": "none"}
        self._peer_arguments = {"peer": create_peer(peer_options)} if create_peer else {}
        self._frame_queue: asyncio.Queue[Json] = asyncio.Queue()
        self._pending_replies: dict[str, asyncio.Future[Any]] = {}
        self._id_counter = itertools.count(1)
        # Cached, because on a real host every property read is a round trip to Node.
        self._get_id = functools.cache(operator.attrgetter("id"))

    async def call(self, method: str, rpc_id: str, payload: Json) -> Json:
        if method == "prompt":
            self.prompt_ids.add(rpc_id)
            payload = {"requestId": rpc_id, **payload}
        try:
            invocation = {
                "namespace": "session",
                "method": method,
                "args": {"request": payload},
                **self._peer_arguments,
            }
            return {"ok": True, "value": await self._gateway.invoke(invocation)}
        except JsError as error:
            return {"ok": False, "error": {"message": str(error)}}

    async def respond(self, rpc_id: str, rpc_result: Json) -> Json:
        reply_future = self._pending_replies.get(rpc_id)
        if reply_future is None or reply_future.done():
            return {"accepted": False}
        reply_future.set_result(rpc_result["value"].get("answer") or rpc_result["value"]["outcome"])
        return {"accepted": True}

    async def subscribe(self) -> AsyncIterator[Json]:
        self._ctx.on(
            "session/event",
            lambda session, event: self._enqueue_frame("session/event", self._get_id(session), event=event),
        )
        self._ctx.on("agent/assistant-stream", self.handle_stream_frame)
        # Prepended, because the host's own listeners never call the next listener.
        self._ctx.on("user-questions/request", functools.partial(self.handle_request, "question"), prepend=True)
        self._ctx.on("approval/request", functools.partial(self.handle_request, "approval"), prepend=True)
        return self._iter_frames()

    def handle_stream_frame(self, stream_event: Json) -> None:
        if stream_event["frame"]["type"] == "chunk":
            event = {"type": "assistant/chunk", "data": stream_event["frame"]}
            self._enqueue_frame("session/event", self._get_id(stream_event["agent"]), event=event)

    def handle_request(self, request_kind: str, request: Json, call_next: Callable[[], Any]) -> Any:
        """Relay `request` of `request_kind` to the chat if the bridge owns the turn, else delegate to `call_next`."""
        session = request["agent"].session
        events = self.read_log(session)
        if not self.is_own_turn(events):
            return call_next()
        if request_kind == "question":
            return self.relay_request(request_kind, request, call_next, questions=request["questions"])
        approval_id = self.find_approval_id(session, events, request["callId"])
        if approval_id is None:
            return call_next()
        request_fields = {field_name: request[field_name] for field_name in ("toolName", "callId")}
        return self.relay_request(request_kind, request, call_next, approvalId=approval_id, **request_fields)

    def read_log(self, session: Any) -> list[Json]:
        """Return the event log of `session`, or [] if the host exposes none, so that the bridge claims no request."""
        snapshot_events = getattr(session, "snapshot_events", None)
        events = snapshot_events() if snapshot_events else None
        return events if isinstance(events, list) else self.read_events_property(session)

    def read_events_property(self, session: Any) -> list[Json]:
        events = getattr(session, "events", None)
        return events if isinstance(events, list) else []

    def is_own_turn(self, events: list[Json]) -> bool:
        """Return whether the current turn in `events` includes a prompt sent by the bridge."""
        turn_events = itertools.takewhile(lambda event: not event["type"].startswith("turn/"), reversed(events))
        message_sources = (event["data"]["source"] for event in turn_events if event["type"] == "user/message")
        return any(message_source.get("rpcId") in self.prompt_ids for message_source in message_sources)

    def find_approval_id(self, session: Any, events: list[Json], call_id: str) -> str | None:
        """Return the ID of the latest undecided approval for `call_id` in `events`, or None."""
        decided_ids = {event["data"]["id"] for event in events if event["type"] == "approval/decided"}
        approval_requests = (event["data"] for event in reversed(events) if event["type"] == "approval/asked")
        approval_ids = (approval["id"] for approval in approval_requests if approval.get("callId") == call_id)
        return next((approval_id for approval_id in approval_ids if approval_id not in decided_ids), None)

    def relay_request(
        self, request_kind: str, request: Json, call_next: Callable[[], Any], **request_fields: object
    ) -> asyncio.Future[Any]:
        """Send `request` to both the chat and the web page (through `call_next`), and return a future of the reply.

        The first reply resolves the future and withdraws the other card. This uses callbacks instead of a task, so
        that the bridge leaves no task running after it is unloaded, and the web page can still reply.
        """
        rpc_id, session_id, turn_signal = (
            f"{request_kind}-{next(self._id_counter)}",
            request["agent"].id,
            request["signal"],
        )
        reply_future = self._pending_replies[rpc_id] = asyncio.get_running_loop().create_future()
        web_signal = request["signal"] = AbortSignal()
        remove_abort_listener = turn_signal.on_abort(web_signal.abort)

        def forward_web_reply(web_reply: asyncio.Future[Any]) -> None:
            error = None if web_reply.cancelled() else web_reply.exception()
            if not (reply_future.done() or web_reply.cancelled()):
                reply_future.set_exception(error) if error else reply_future.set_result(web_reply.result())

        def withdraw_request(_: object) -> None:
            del self._pending_replies[rpc_id]
            remove_abort_listener()
            web_signal.abort()
            self._enqueue_frame(
                f"{request_kind}/resolved", session_id, outcome="cancelled" if turn_signal.aborted else "settled"
            )

        asyncio.ensure_future(call_next()).add_done_callback(forward_web_reply)
        reply_future.add_done_callback(withdraw_request)
        self._enqueue_frame(f"{request_kind}/requested", session_id, rpc_id, **request_fields)
        return reply_future

    def _enqueue_frame(self, frame_type: str, session_id: str, rpc_id: str = "", **payload_fields: object) -> None:
        self._frame_queue.put_nowait(
            {"rpcId": rpc_id, "payload": {"type": frame_type, "sessionId": session_id, **payload_fields}}
        )

    async def _iter_frames(self) -> AsyncIterator[Json]:
        while True:
            yield await self._frame_queue.get()
