"""Socket Mode connections, and redelivery of unacknowledged envelopes."""

import asyncio
import itertools
from functools import partial

from aiohttp import WSMsgType

from dshsim.channels.channel import Channel
from dshsim.channels.slack.conversation import SlackConversation
from dshsim.channels.slack.workspace import APP_ID, BOT_USER_ID, SOCKET_HOST, TEAM_ID
from dshsim.channels.wire.decoding import Json, MalformedInputError, parse_json
from dshsim.channels.wire.http import ApiCall, ApiError
from dshsim.channels.wire.socket import ServerSocket

_DEBUG_INFO = {"host": "applink-dshsim"}
_BOT_AUTHORIZATION = {"enterprise_id": None, "team_id": TEAM_ID, "user_id": BOT_USER_ID, "is_bot": True}


class SocketModeServer:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._kernel = channel.kernel
        self._sockets: list[ServerSocket] = []
        self._expiry_by_ticket: dict[str, float] = {}
        self._unacknowledged_ids: set[str] = set()
        self._event_numbers = itertools.count(1)
        self._round_robin_counter = itertools.count()

    @property
    def open_sockets(self) -> list[ServerSocket]:
        return [socket for socket in self._sockets if socket.is_open]

    def issue_url(self) -> str:
        """Return a WebSocket URL that contains a new single-use ticket."""
        ticket = self._kernel.generate_uuid("slack")
        self._expiry_by_ticket[ticket] = self._kernel.now + self._channel.get_limit("ticket_lifetime")
        self._channel.secrets.add(ticket)
        return self._channel.build_url("wss", SOCKET_HOST, f"/link/?ticket={ticket}&app_id={APP_ID}")

    async def handle_connection(self, call: ApiCall) -> None:
        if self._expiry_by_ticket.pop(call.request.query.get("ticket", ""), -1) < self._kernel.now:
            raise ApiError("the ticket is unknown, used or expired", 401, {"ok": False, "error": "invalid_auth"})
        socket = await call.upgrade_to_websocket()
        if len(self.open_sockets) >= self._channel.get_limit("connections"):
            self._channel.record_rejection("socket", "too_many_websockets")
            _disconnect_socket(socket, "too_many_websockets")
        else:
            self._initialize_connection(socket)
        try:
            await self._read_frames(socket)
        except TimeoutError:
            self._channel.record_trace("gives up on a silent socket")
            socket.abort()

    def publish_message(self, conversation: SlackConversation, event: Json, copy_count: int = 1) -> None:
        """Publish `event` `copy_count` times if the app subscribes to messages of the chat type of `conversation`."""
        is_group = conversation.chat.is_group
        if not is_group or "channel-messages" in self._channel.active_variants:
            self.publish_event(conversation, event | {"channel_type": "channel" if is_group else "im"}, copy_count)

    def publish_event(self, conversation: SlackConversation, event: Json, copy_count: int = 1) -> None:
        """Deliver `event` `copy_count` times. A second copy simulates the retry after a lost acknowledgement."""
        payload = {
            "type": "event_callback",
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event_id": f"Ev{next(self._event_numbers):09}",
            "event_time": self._kernel.unix_ms // 1000,
            "authorizations": [_BOT_AUTHORIZATION],
            "event": event | {"channel": conversation.id, "event_ts": event["ts"]},
        }
        for first_attempt_index in range(copy_count):
            self._kernel.spawn_task(self._deliver_with_retries(payload, first_attempt_index))

    def publish_interaction(self, payload: Json) -> None:
        """Deliver the interaction `payload` once. Unlike events, interactions are never retried."""
        self._kernel.spawn_task(self._try_deliver("a click", {"type": "interactive", "payload": payload}))

    def _initialize_connection(self, socket: ServerSocket) -> None:
        self._sockets = [*self.open_sockets, socket]
        lifetime_seconds = self._channel.get_limit("connection_lifetime")
        hello_frame = {"type": "hello", "num_connections": len(self._sockets), "connection_info": {"app_id": APP_ID}}
        socket.send(hello_frame | {"debug_info": _DEBUG_INFO | {"approximate_connection_time": lifetime_seconds}})
        socket.call_periodically(self._channel.get_limit("ping_interval"), socket.ping)
        socket.call_later(
            lifetime_seconds - self._channel.get_limit("refresh_warning"), partial(self._request_refresh, socket)
        )

    async def _read_frames(self, socket: ServerSocket) -> None:
        """Process acknowledgements until `socket` closes. Raise `TimeoutError` after the idle timeout `silence`.

        Iterating over the socket would not count pongs as activity; `receive` restarts its timeout on each pong.
        """
        while True:
            frame = await socket.response.receive(self._channel.get_limit("silence"))
            if frame.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                return
            try:
                self._handle_ack(parse_json(frame.data))
            except MalformedInputError as error:
                self._channel.record_rejection("frame", f"ignored: {error}")

    def _handle_ack(self, frame: object) -> None:
        match frame:
            case {"envelope_id": str(envelope_id)}:
                self._unacknowledged_ids.discard(envelope_id)
            case _:
                raise MalformedInputError("no envelope_id")

    def _request_refresh(self, socket: ServerSocket) -> None:
        self._channel.record_trace("warns that a socket is about to be refreshed")
        socket.send({"type": "disconnect", "reason": "warning", "debug_info": _DEBUG_INFO})
        socket.call_later(
            self._channel.get_limit("refresh_warning"), partial(_disconnect_socket, socket, "refresh_requested")
        )

    async def _deliver_with_retries(self, payload: Json, first_attempt_index: int) -> None:
        delays_seconds = 0, 0, self._channel.get_limit("second_retry"), self._channel.get_limit("third_retry")
        for attempt_index in range(first_attempt_index, len(delays_seconds)):
            await asyncio.sleep(delays_seconds[attempt_index])
            retry_fields = {"retry_attempt": attempt_index, "retry_reason": "timeout" if attempt_index else ""}
            if await self._try_deliver(
                f"event {payload['event_id']}", {"type": "events_api", "payload": payload, **retry_fields}
            ):
                return
        self._channel.record_trace(f"gives up on event {payload['event_id']}")

    async def _try_deliver(self, trace_label: str, envelope: Json) -> bool:
        """Send `envelope` and return whether it was acknowledged in time. `trace_label` identifies it in the trace.

        Sockets are selected round-robin. If none is open, the attempt fails.
        """
        envelope_id, ack_timeout_seconds = self._kernel.generate_uuid("slack"), self._channel.get_limit("ack_deadline")
        self._unacknowledged_ids.add(envelope_id)
        if sockets := self.open_sockets:
            self._channel.record_trace(
                f"delivers {trace_label}", envelope, is_routine=not envelope.get("retry_attempt")
            )
            frame = envelope | {"envelope_id": envelope_id, "accepts_response_payload": False}
            sockets[next(self._round_robin_counter) % len(sockets)].send(frame)
        await asyncio.sleep(ack_timeout_seconds)
        if envelope_id not in self._unacknowledged_ids:
            return True
        self._unacknowledged_ids.remove(envelope_id)
        self._channel.record_trace(f"has no acknowledgement of {trace_label} after {ack_timeout_seconds} s")
        return False


def _disconnect_socket(socket: ServerSocket, reason: str) -> None:
    socket.send({"type": "disconnect", "reason": reason, "debug_info": _DEBUG_INFO})
    socket.close(1001)
