"""A client of the gateway protocol shared by Discord and QQ: hello, identify, heartbeat and resume."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import Any, ClassVar

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from dshsim.roles.chat.reference.bots.bot import (
    REQUEST_TIMEOUT_SECONDS,
    Bot,
    BotApiError,
    IncomingMessage,
    get_loop_time,
)
from dshsim.roles.chat.reference.bots.sockets import open_socket

_OP_DISPATCH, _OP_HEARTBEAT, _OP_IDENTIFY, _OP_RESUME, _OP_RECONNECT, _OP_INVALID_SESSION, _OP_ACK = (
    0,
    1,
    2,
    6,
    7,
    9,
    11,
)


class GatewayBot(Bot):
    """A bot that receives events over a gateway WebSocket."""

    intents: ClassVar[int]
    ready_payload: dict[str, Any] | None = None
    """The payload of the READY event, or None if there is no resumable session."""
    _last_sequence_number: int | None = None

    @abstractmethod
    async def get_gateway_url(self) -> str: ...

    @abstractmethod
    async def get_gateway_token(self) -> str: ...

    @abstractmethod
    async def handle_event(self, event_type: str, event_data: Any) -> IncomingMessage | None:
        """Return the message or click in `event_data`, or None if the event is not addressed to the bot."""

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        async with open_socket(await self.get_gateway_url()) as socket:
            try:
                async for frame in self._iter_dispatch_frames(socket):
                    self._last_sequence_number = frame["s"]
                    if frame["t"] == "READY":
                        self.ready_payload = frame["d"]
                    elif incoming_message := await self.handle_event(frame["t"], frame["d"]):
                        yield incoming_message
            except ConnectionClosed as error:
                self.handle_close(error.rcvd.code if error.rcvd else None)
                raise

    def handle_close(self, close_code: int | None) -> None:
        """Discard the session if the WebSocket `close_code` indicates that the session cannot be resumed."""
        if close_code in (4006, 4007):
            self.ready_payload = None

    async def _build_handshake_frame(self) -> dict[str, Any]:
        token = await self.get_gateway_token()
        if self.ready_payload:
            # Resume, because a new session would not receive the messages sent while the bot was disconnected.
            return {
                "op": _OP_RESUME,
                "d": {
                    "token": token,
                    "session_id": self.ready_payload["session_id"],
                    "seq": self._last_sequence_number,
                },
            }
        return {"op": _OP_IDENTIFY, "d": {"token": token, "intents": self.intents, "shard": [0, 1], "properties": {}}}

    async def _iter_dispatch_frames(self, socket: ClientConnection) -> AsyncIterator[dict[str, Any]]:
        hello_frame = json.loads(await asyncio.wait_for(socket.recv(), REQUEST_TIMEOUT_SECONDS))
        interval_seconds = hello_frame["d"]["heartbeat_interval"] / 1000
        await socket.send(json.dumps(await self._build_handshake_frame()))
        next_heartbeat_at, is_acknowledged = get_loop_time() + interval_seconds, True
        while True:
            try:
                async with asyncio.timeout_at(next_heartbeat_at):
                    frame = json.loads(await socket.recv())
            except TimeoutError:
                if not is_acknowledged:
                    raise TimeoutError("the gateway did not answer a heartbeat") from None
                frame = {"op": _OP_HEARTBEAT}
            if frame["op"] == _OP_DISPATCH:
                yield frame
            elif frame["op"] == _OP_HEARTBEAT:
                next_heartbeat_at, is_acknowledged = get_loop_time() + interval_seconds, False
                await socket.send(json.dumps({"op": _OP_HEARTBEAT, "d": self._last_sequence_number}))
            elif frame["op"] == _OP_ACK:
                is_acknowledged = True
            elif frame["op"] == _OP_RECONNECT:
                return
            elif frame["op"] == _OP_INVALID_SESSION:
                self.ready_payload = None
                raise BotApiError("the gateway refused the session")
