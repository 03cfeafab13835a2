"""The opcode-based WebSocket gateway of Discord and QQ: hello, identify, heartbeat, and resume with replay."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.wire.decoding import Json, MalformedInputError, convert_value, decode_json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay
from dshsim.channels.wire.socket import ServerSocket

_DISPATCH_OPCODE = 0
_HEARTBEAT_OPCODE = 1
_IDENTIFY_OPCODE = 2
_RESUME_OPCODE = 6
_RECONNECT_OPCODE = 7
_INVALID_SESSION_OPCODE = 9
_HELLO_OPCODE = 10
_ACK_OPCODE = 11


class GatewayCloseError(Exception):
    """An error for which the gateway closes the socket with `code` and `reason`."""

    def __init__(self, code: int, reason: str) -> None:
        self.code = code
        self.reason = reason


class InvalidSessionError(Exception):
    """A rejected identify or resume request. The socket stays open for a retry."""


class GatewayFrame(msgspec.Struct):
    op: int
    d: Any = None


class IdentifyPayload(msgspec.Struct):
    token: str
    intents: int
    shard: tuple[int, int] | None = None


class _ResumePayload(msgspec.Struct):
    token: str
    session_id: str
    seq: int | None = None


class GatewayEvent(NamedTuple):
    name: str
    data: object
    id: str | None = None


@dataclass(eq=False)
class GatewaySession:
    id: str
    intents: int
    socket: ServerSocket
    disconnected_at: float | None = None
    frames: list[Json] = field(default_factory=list)

    def dispatch_event(self, event: GatewayEvent) -> None:
        """Send `event`, and store its frame for replay on resume, whether or not it is delivered."""
        frame = {"op": _DISPATCH_OPCODE, "s": len(self.frames) + 1, "t": event.name, "d": event.data}
        self.frames.append(frame | {"id": event.id} if event.id else frame)
        self.socket.send(self.frames[-1])


@dataclass
class _Connection:
    socket: ServerSocket
    reset_heartbeat_timeout: Callable[[], None]
    rate_limiter: SlidingWindow
    session: GatewaySession | None = None


class OpcodeGateway(ABC):
    """The base gateway. It reads the limits `heartbeat_interval`, `heartbeat_timeout`, `resume_time`, `frame_rate`."""

    final_close_codes: ClassVar[tuple[int, ...]] = ()
    """The close codes with which a client terminates its session."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._sessions: dict[str, GatewaySession] = {}

    @property
    def is_listening(self) -> bool:
        return any(session.socket.is_open for session in self._sessions.values())

    def iter_subscribers(self, intent: int) -> Iterator[GatewaySession]:
        """Yield the sessions subscribed to `intent`, including disconnected sessions that can still be resumed."""
        return (
            session
            for session in self._sessions.values()
            if session.intents & intent == intent and self._is_resumable(session)
        )

    def ask_to_reconnect(self) -> None:
        """Send the reconnect opcode to every session, as the service does before a server shutdown."""
        self.channel.record_trace("asks the bot to reconnect")
        for session in self._sessions.values():
            session.socket.send(self.build_frame(_RECONNECT_OPCODE))

    async def handle_connection(self, call: ApiCall) -> None:
        kernel, get_limit = self.channel.kernel, self.channel.get_limit
        socket = await call.upgrade_to_websocket()
        reset_heartbeat_timeout = socket.start_idle_timeout(
            get_limit("heartbeat_timeout"), lambda: self._handle_heartbeat_timeout(socket)
        )
        connection = _Connection(socket, reset_heartbeat_timeout, SlidingWindow(get_limit("frame_rate"), 60))
        socket.send(
            self.build_frame(_HELLO_OPCODE, {"heartbeat_interval": round(get_limit("heartbeat_interval") * 1000)})
        )
        try:
            async for raw_frame in socket:
                self._receive_frame(connection, raw_frame)
            if connection.session and socket.is_open and socket.close_code in self.final_close_codes:
                self._sessions.pop(connection.session.id, None)
        finally:
            if connection.session and connection.session.socket is socket:
                connection.session.disconnected_at = kernel.now

    def build_frame(self, opcode: int, data: object = None) -> Json:
        return {"op": opcode, "d": data}

    def parse_frame(self, data: str | bytes) -> GatewayFrame:
        return decode_json(data, GatewayFrame)

    @abstractmethod
    def is_valid_token(self, token: str) -> bool: ...

    @abstractmethod
    def validate_identify(self, identify_payload: IdentifyPayload) -> None:
        """Raise `GatewayCloseError` or `InvalidSessionError` if `identify_payload` must not start a session."""

    @abstractmethod
    def dispatch_ready(self, session: GatewaySession) -> None:
        """Dispatch `READY` and the other initial events to `session`."""

    def handle_other_opcode(self, frame: GatewayFrame) -> None:
        raise GatewayCloseError(4001, "Unknown opcode.")

    def _receive_frame(self, connection: _Connection, raw_frame: str | bytes) -> None:
        try:
            self._enforce_rate_limit(connection)
            self._handle_frame(connection, self.parse_frame(raw_frame))
        except MalformedInputError:
            self._close_with_error(connection.socket, 4002, "Error while decoding payload.")
        except GatewayCloseError as close_error:
            self._close_with_error(connection.socket, close_error.code, close_error.reason)
        except InvalidSessionError as session_error:
            self.channel.record_rejection("gateway", f"invalid session: {session_error}")
            connection.socket.send(self.build_frame(_INVALID_SESSION_OPCODE, False))

    def _enforce_rate_limit(self, connection: _Connection) -> None:
        if acquire_or_get_delay(self.channel.kernel.now, connection.rate_limiter):
            raise GatewayCloseError(4008, "Rate limited.")

    def _handle_frame(self, connection: _Connection, frame: GatewayFrame) -> None:
        if frame.op == _HEARTBEAT_OPCODE:
            connection.reset_heartbeat_timeout()
            connection.socket.send(self.build_frame(_ACK_OPCODE))
        elif connection.session and frame.op in (_IDENTIFY_OPCODE, _RESUME_OPCODE):
            raise GatewayCloseError(4005, "Already authenticated.")
        elif frame.op == _IDENTIFY_OPCODE:
            connection.session = self._create_session(connection.socket, convert_value(frame.d, IdentifyPayload))
        elif frame.op == _RESUME_OPCODE:
            connection.session = self._resume_session(connection.socket, convert_value(frame.d, _ResumePayload))
        elif connection.session:
            self.handle_other_opcode(frame)
        else:
            raise GatewayCloseError(4003, "Not authenticated.")

    def _create_session(self, socket: ServerSocket, identify_payload: IdentifyPayload) -> GatewaySession:
        self._validate_token(identify_payload.token)
        shard_index, shard_count = identify_payload.shard or (0, 1)
        if not 0 <= shard_index < shard_count:
            raise GatewayCloseError(4010, "Invalid shard.")
        if shard_count > 1:
            self.channel.halt_unmodelled("sharding")
        self.validate_identify(identify_payload)
        session = GatewaySession(self.channel.kernel.generate_uuid(self.channel.name), identify_payload.intents, socket)
        self._sessions = {
            session_id: session for session_id, session in self._sessions.items() if self._is_resumable(session)
        }
        self._sessions[session.id] = session
        self.channel.record_trace(f"starts a session with intents {identify_payload.intents}")
        self.dispatch_ready(session)
        return session

    def _resume_session(self, socket: ServerSocket, resume_payload: _ResumePayload) -> GatewaySession:
        self._validate_token(resume_payload.token)
        session, last_sequence = self._sessions.get(resume_payload.session_id), resume_payload.seq or 0
        if session is None or not self._is_resumable(session):
            raise InvalidSessionError("it is unknown, or has ended")
        if not 0 <= last_sequence <= len(session.frames):
            del self._sessions[session.id]
            session.socket.close(4007, "Invalid seq.")
            raise GatewayCloseError(4007, "Invalid seq.")
        session.socket.close(4000, "Resumed elsewhere.")
        session.socket, session.disconnected_at = socket, None
        missed_frames = [frame for frame in session.frames[last_sequence:] if frame["t"] != "RESUMED"]
        self.channel.record_trace(f"resumes a session; events replayed: {len(missed_frames)}")
        for frame in missed_frames:
            socket.send(frame)
        session.dispatch_event(GatewayEvent("RESUMED", {}))
        return session

    def _validate_token(self, token: str) -> None:
        if not self.is_valid_token(token):
            raise GatewayCloseError(4004, "Authentication failed.")

    def _is_resumable(self, session: GatewaySession) -> bool:
        return session.disconnected_at is None or not self.channel.has_expired(session.disconnected_at, "resume_time")

    def _handle_heartbeat_timeout(self, socket: ServerSocket) -> None:
        self.channel.record_trace("gateway misses the bot's heartbeat, and hangs up")
        socket.close(4009, "Session timed out.")

    def _close_with_error(self, socket: ServerSocket, close_code: int, reason: str) -> None:
        self.channel.record_rejection("gateway", f"closed with {close_code} {reason}")
        socket.close(close_code, reason)
