"""The WeCom WebSocket endpoint, which executes and acknowledges each frame from the bot."""

import asyncio
from functools import partial

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.wecom.frames import (
    INVALID_PARAMETER,
    INVALID_REQ_ID,
    INVALID_SECRET,
    NOT_SUBSCRIBED,
    SYSTEM_BUSY,
    CardUpdate,
    Frame,
    LoginBody,
    OutgoingMessage,
    RateLimitError,
    WecomApiError,
)
from dshsim.channels.wecom.messages import WecomMessageHandler
from dshsim.channels.wire.decoding import Json, MalformedInputError, UnmodelledFeatureError, convert_value, decode_json
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi
from dshsim.channels.wire.socket import ServerSocket

BOT_ID = "aibDshsim7Qx2LmV9cRt4Ke8ZpW3nYh6Bd"
SECRET = "dshsimWecomSecret4f9Tq2Xv7Lb1Nc8Rk5Zm3Hs6Jw"
_MAX_TRACE_LENGTH = 2000


class WecomGateway(HttpApi):
    def __init__(self, channel: Channel, message_handler: WecomMessageHandler) -> None:
        super().__init__(channel)
        self._message_handler = message_handler
        self._subscribed_socket: ServerSocket | None = None

    @property
    def is_listening(self) -> bool:
        return bool(self._subscribed_socket and self._subscribed_socket.is_open)

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        return ApiError(str(error), 400, {"errcode": INVALID_PARAMETER, "errmsg": str(error)})

    def send_callback(self, req_id: str, body: Json) -> None:
        """Send `body` under `req_id` to the subscribed socket, or drop it if the bot is not connected."""
        if self._subscribed_socket and self._subscribed_socket.is_open:
            cmd = "aibot_event_callback" if "event" in body else "aibot_msg_callback"
            metadata = {"aibotid": BOT_ID, "create_time": self.channel.kernel.unix_ms // 1000}
            self._subscribed_socket.send({"cmd": cmd, "headers": {"req_id": req_id}, "body": body | metadata})
        else:
            self.channel.record_trace("drops a callback: the bot is not connected")

    async def handle_connection(self, call: ApiCall) -> None:
        socket = await call.upgrade_to_websocket()
        reset_idle_timeout = socket.start_idle_timeout(
            self.channel.get_limit("silence_time"), partial(self._close_idle_socket, socket)
        )
        async for raw_frame in socket:
            reset_idle_timeout()
            socket.start_job(partial(self._handle_frame, socket, raw_frame))
            # Yield to the event loop, so that the command runs even if the socket closes immediately afterwards.
            await asyncio.sleep(0)

    def _close_idle_socket(self, socket: ServerSocket) -> None:
        self.channel.record_trace("closes a socket that has sent no heartbeat")
        socket.close()

    async def _handle_frame(self, socket: ServerSocket, raw_frame: str | bytes) -> None:
        frame, errcode, errmsg = Frame(), 0, "ok"
        try:
            frame = decode_json(raw_frame, Frame)
            await self._execute_command(socket, frame)
        except UnmodelledFeatureError as unmodelled_error:
            self.channel.halt_unmodelled(str(unmodelled_error))
            return
        except (WecomApiError, MalformedInputError, InjectedSendError) as error:
            api_error = _to_api_error(error)
            errcode, errmsg = api_error.errcode, str(api_error)
            self.channel.record_rejection(
                frame.cmd[:100] or "a frame", f"{errcode} {errmsg}", _format_for_trace(raw_frame)
            )
        else:
            self.channel.record_trace(
                f"{frame.cmd} → ok", _format_for_trace(raw_frame), is_routine=frame.cmd != "aibot_subscribe"
            )
        socket.send({"headers": {"req_id": frame.headers.req_id}, "errcode": errcode, "errmsg": errmsg})

    async def _execute_command(self, socket: ServerSocket, frame: Frame) -> None:
        intercept_delivery, req_id = partial(self.channel.faults.intercept_delivery, frame.cmd), frame.headers.req_id
        match frame.cmd:
            case "":
                raise MalformedInputError("missing cmd")
            case "ping":
                pass
            case "aibot_subscribe":
                self._handle_subscribe(socket, convert_value(frame.body, LoginBody))
            case _ if socket is not self._subscribed_socket:
                raise WecomApiError(NOT_SUBSCRIBED, "not subscribed")
            case "aibot_respond_msg":
                async with intercept_delivery():
                    self._message_handler.handle_reply(req_id, convert_value(frame.body, OutgoingMessage))
            case "aibot_send_msg":
                async with intercept_delivery():
                    self._message_handler.handle_push(convert_value(frame.body, OutgoingMessage))
            case "aibot_respond_update_msg":
                async with intercept_delivery():
                    self._message_handler.update_card(req_id, convert_value(frame.body, CardUpdate))
            case "aibot_respond_welcome_msg":
                # This command requires the req_id of an enter_chat event, which the fake never sends.
                raise WecomApiError(INVALID_REQ_ID, "invalid req_id")
            case _:
                raise UnmodelledFeatureError(f"command {frame.cmd[:100]}")

    def _handle_subscribe(self, socket: ServerSocket, login_body: LoginBody) -> None:
        if login_body != LoginBody(BOT_ID, SECRET):
            raise WecomApiError(INVALID_SECRET, "invalid bot_id or secret")
        if self._subscribed_socket and self._subscribed_socket.is_open and self._subscribed_socket is not socket:
            self.channel.record_trace("closes the bot's older socket")
            event_id = self.channel.kernel.generate_uuid("wecom")
            event = {"eventtype": "disconnected_event"}
            self.send_callback(event_id, {"msgid": event_id, "msgtype": "event", "event": event})
            self._subscribed_socket.close()
        self._subscribed_socket = socket


def _to_api_error(error: WecomApiError | MalformedInputError | InjectedSendError) -> WecomApiError:
    if isinstance(error, InjectedSendError):
        return RateLimitError() if error.retry_after else WecomApiError(SYSTEM_BUSY, "system busy")
    return error if isinstance(error, WecomApiError) else WecomApiError(INVALID_PARAMETER, str(error))


def _format_for_trace(raw_frame: str | bytes) -> str:
    text = raw_frame if isinstance(raw_frame, str) else raw_frame.decode(errors="replace")
    return text.replace(SECRET, "<secret>")[:_MAX_TRACE_LENGTH]
