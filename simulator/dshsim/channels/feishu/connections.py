"""Feishu's long connections: endpoint URLs, heartbeats, and event pushes with their acknowledgements."""

import asyncio
from urllib.parse import urlencode

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.feishu.directory import APP_ID, APP_SECRET, generate_id
from dshsim.channels.feishu.frames import CONTROL_METHOD, DATA_METHOD, SERVICE_ID, decode_frame, encode_frame
from dshsim.channels.wire.decoding import Json, MalformedInputError, decode_json
from dshsim.channels.wire.http import ApiCall, ApiError
from dshsim.channels.wire.socket import ServerSocket

SOCKET_HOST = "msg-frontier.feishu.cn"
SOCKET_PATH = "/ws/v2"


class Ack(msgspec.Struct):
    code: int
    data: bytes | None = None


class _Credentials(msgspec.Struct):
    app_id: str = msgspec.field(default="", name="AppID")
    app_secret: str = msgspec.field(default="", name="AppSecret")


class ConnectionManager:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._sockets: list[ServerSocket] = []
        self._tickets: set[str] = set()
        self._pending_acks: dict[str, asyncio.Future[Ack]] = {}

    @property
    def open_sockets(self) -> list[ServerSocket]:
        return [socket for socket in self._sockets if socket.is_open]

    def issue_endpoint(self, call: ApiCall) -> Json:
        if call.decode_body(_Credentials) != _Credentials(APP_ID, APP_SECRET):
            reason = "app_id or app_secret is invalid"
            raise ApiError(reason, 200, {"code": 1000040345, "msg": reason, "data": {"URL": ""}})
        ticket = generate_id(self._channel)
        self._tickets.add(ticket)
        self._channel.secrets.add(ticket)
        query_string = urlencode(
            {"fpid": 493, "device_id": len(self._tickets), "service_id": SERVICE_ID, "ticket": ticket}
        )
        endpoint_url = self._channel.build_url("wss", SOCKET_HOST, f"{SOCKET_PATH}?{query_string}")
        return {"code": 0, "msg": "ok", "data": {"URL": endpoint_url, "ClientConfig": self._client_config}}

    async def handle_connection(self, call: ApiCall) -> None:
        if call.request.query.get("ticket") not in self._tickets:
            raise _build_handshake_error("auth failed", 1000040344)
        if len(self.open_sockets) >= self._channel.get_limit("connections"):
            raise _build_handshake_error("too many connections", 1000040350)
        socket = await call.upgrade_to_websocket()
        self._sockets.append(socket)
        reset_idle_timeout = socket.start_idle_timeout(
            self._channel.get_limit("silence"), lambda: self._handle_idle_timeout(socket)
        )
        try:
            async for raw_frame in socket:
                reset_idle_timeout()
                try:
                    self._handle_frame(socket, raw_frame)
                except MalformedInputError as error:
                    self._channel.record_rejection("a frame", f"ignored: {error}")
        finally:
            self._sockets.remove(socket)

    async def push_event(self, event: Json) -> Ack | None:
        """Push `event` to a random connection. Return its ack, or None on timeout or if no connection is open."""
        if not self.open_sockets:
            return None
        kernel, push_id = self._channel.kernel, generate_id(self._channel)
        ack_future = self._pending_acks[push_id] = kernel.loop.create_future()
        frame = encode_frame(DATA_METHOD, event, type="event", message_id=push_id, sum="1", seq="0", trace_id=push_id)
        kernel.get_rng("feishu").choice(self.open_sockets).send(frame)
        self._channel.record_trace(f"pushes {event['header']['event_type']}", event, is_routine=True)
        await asyncio.wait([ack_future], timeout=self._channel.get_limit("ack_time"))
        del self._pending_acks[push_id]
        return ack_future.result() if ack_future.done() else None

    @property
    def _client_config(self) -> Json:
        return {
            "PingInterval": self._channel.get_limit("ping_interval"),
            "ReconnectCount": -1,
            "ReconnectInterval": self._channel.get_limit("reconnect_interval"),
            "ReconnectNonce": self._channel.get_limit("reconnect_jitter"),
        }

    def _handle_idle_timeout(self, socket: ServerSocket) -> None:
        self._channel.record_trace("closes a silent connection")
        socket.close(1001)

    def _handle_frame(self, socket: ServerSocket, raw_frame: str | bytes) -> None:
        frame = decode_frame(raw_frame)
        if frame.method == DATA_METHOD:
            pending_ack = self._pending_acks.get(frame.get_header("message_id"))
            if pending_ack and not pending_ack.done():
                pending_ack.set_result(decode_json(frame.payload, Ack))
        elif frame.method == CONTROL_METHOD and frame.get_header("type") == "ping":
            socket.send(encode_frame(CONTROL_METHOD, self._client_config, type="pong"))
        else:
            raise MalformedInputError("neither a ping nor an ack")


def _build_handshake_error(reason: str, error_code: int) -> ApiError:
    headers = {"handshake-status": "514", "handshake-msg": reason, "handshake-autherrcode": str(error_code)}
    return ApiError(reason, 400, {"code": error_code, "msg": reason}, headers)
