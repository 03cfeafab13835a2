"""DingTalk's Stream mode: connection tickets, WebSocket connections, pushed messages and acknowledgements."""

from functools import partial

from dshsim.channels.channel import Channel
from dshsim.channels.dingtalk.directory import CLIENT_ID, CLIENT_SECRET
from dshsim.channels.dingtalk.errors import CamelCaseBody, build_api_error
from dshsim.channels.dingtalk.tokens import generate_secret
from dshsim.channels.wire.decoding import Json, MalformedInputError, decode_json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.socket import ServerSocket
from dshsim.utils.compact_json import encode_compact_json

HOST = "wss-open-connection.dingtalk.com"
_MESSAGE_TOPIC = "/v1.0/im/bot/messages/get"


class _Subscription(CamelCaseBody):
    type: str
    topic: str


class _Registration(CamelCaseBody):
    client_id: str
    client_secret: str
    subscriptions: list[_Subscription]


class _AckHeaders(CamelCaseBody):
    message_id: str = ""
    """The id of the acknowledged frame. Optional: some clients acknowledge `disconnect`, which has no id."""


class _Ack(CamelCaseBody):
    code: int
    headers: _AckHeaders


class StreamGateway:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._kernel = channel.kernel
        self._registrations_by_ticket: dict[str, tuple[float, _Registration]] = {}
        self._subscribers: list[ServerSocket] = []
        self._unacknowledged_ids: set[str] = set()

    @property
    def is_listening(self) -> bool:
        return bool(self._subscribers)

    def register_connection(self, call: ApiCall) -> Json:
        registration = call.decode_body(_Registration)
        if (registration.client_id, registration.client_secret) != (CLIENT_ID, CLIENT_SECRET):
            raise build_api_error(401, "authFailed", "鉴权失败")
        ticket = generate_secret(self._channel)
        self._registrations_by_ticket[ticket] = (
            self._kernel.now + self._channel.get_limit("ticket_lifetime"),
            registration,
        )
        return {"endpoint": self._channel.build_url("wss", HOST, "/connect"), "ticket": ticket}

    async def handle_connection(self, call: ApiCall) -> None:
        expires_at, registration = self._registrations_by_ticket.pop(call.request.query.get("ticket", ""), (0, None))
        if registration is None or self._kernel.now >= expires_at:
            raise build_api_error(401, "authFailed", "the ticket is unknown, used or too old")
        # Clients may ignore SYSTEM pings, so WebSocket pings detect dead connections.
        socket = await call.upgrade_to_websocket(self._channel.get_limit("heartbeat"))
        if _Subscription("CALLBACK", _MESSAGE_TOPIC) in registration.subscriptions:
            self._subscribers.append(socket)
        socket.call_periodically(self._channel.get_limit("system_ping_interval"), partial(self._send_ping, socket))
        socket.call_later(self._channel.get_limit("connection_lifetime"), partial(self._expire_connection, socket))
        try:
            async for frame in socket:
                self._handle_ack(frame)
        finally:
            self._remove_subscriber(socket)

    def push_message(self, message: Json) -> None:
        push_id = self._generate_id()
        for _ in self._channel.faults.take_delivery_copies():
            self._send_message(push_id, message)
        if delay_seconds := self._channel.get_limit("redelivery_delay"):
            self._unacknowledged_ids.add(push_id)
            self._kernel.loop.call_later(delay_seconds, self._redeliver_message, push_id, message)

    def _handle_ack(self, frame: str | bytes) -> None:
        """Process the acknowledgement in `frame`. Ignore a malformed one, because the protocol has no error frame."""
        try:
            self._unacknowledged_ids.discard(decode_json(frame, _Ack).headers.message_id)
        except MalformedInputError as error:
            self._channel.record_rejection("a frame", f"ignored: {error}")

    def _send_message(self, push_id: str, message_payload: Json) -> None:
        if not self._subscribers:
            self._channel.record_trace("loses a message: the bot is not connected")
            return
        socket = self._kernel.get_rng(self._channel.name).choice(self._subscribers)
        socket.send(self._build_frame("CALLBACK", _MESSAGE_TOPIC, message_payload, messageId=push_id))

    def _redeliver_message(self, push_id: str, message_payload: Json) -> None:
        if push_id in self._unacknowledged_ids:
            self._unacknowledged_ids.remove(push_id)
            self._channel.record_trace("delivers a message again: it was not acknowledged")
            self._send_message(self._generate_id(), message_payload)

    def _send_ping(self, socket: ServerSocket) -> None:
        socket.send(self._build_frame("SYSTEM", "ping", {"opaque": self._generate_id()}, messageId=self._generate_id()))

    def _expire_connection(self, socket: ServerSocket) -> None:
        self._channel.record_trace("asks the bot to disconnect: its connection has expired")
        self._remove_subscriber(socket)
        socket.send(self._build_frame("SYSTEM", "disconnect", {"reason": "connection is expired"}))
        socket.call_later(self._channel.get_limit("disconnect_notice"), socket.close)

    def _remove_subscriber(self, socket: ServerSocket) -> None:
        self._subscribers = [subscriber for subscriber in self._subscribers if subscriber is not socket]

    def _build_frame(self, frame_type: str, topic: str, payload: Json, **headers: str) -> Json:
        headers |= {"topic": topic, "contentType": "application/json", "time": str(self._kernel.unix_ms)}
        return {"specVersion": "1.0", "type": frame_type, "headers": headers, "data": encode_compact_json(payload)}

    def _generate_id(self) -> str:
        return self._kernel.generate_uuid(self._channel.name)
