"""The HTTP endpoints of WeChat's iLink bot API. All error responses have status 200."""

from typing import Literal

from msgspec import Struct, field

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.weixin.inbox import WeixinInbox
from dshsim.channels.weixin.messages import PREPARE_FAILED_MESSAGE, WeixinApiError, WeixinMessageHandler
from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi, Route, guard_routes

TOKEN = "5d1b07c3e9a2@im.bot:060000dshsim7f3a9c41be28d605a7c1"
TEXT_ITEM_TYPE, VIDEO_ITEM_TYPE = 1, 5
_MEDIA_NAMES_BY_ITEM_TYPE = {2: "image", 3: "voice", 4: "file", VIDEO_ITEM_TYPE: "video"}


class _GetUpdatesRequest(Struct):
    get_updates_buf: str | None = None


class _TextItem(Struct):
    text: str = ""


class _MessageItem(Struct):
    type: int
    text_item: _TextItem = field(default_factory=_TextItem)


class _OutgoingMessage(Struct):
    to_user_id: str
    item_list: list[_MessageItem]
    client_id: str | None = None
    context_token: str | None = None


class _SendMessageRequest(Struct):
    msg: _OutgoingMessage


class _GetConfigRequest(Struct):
    ilink_user_id: str


class _SendTypingRequest(Struct):
    ilink_user_id: str
    typing_ticket: str
    status: Literal[1, 2] = 1


class WeixinApi(HttpApi):
    def __init__(self, channel: Channel, inbox: WeixinInbox, message_handler: WeixinMessageHandler) -> None:
        super().__init__(channel)
        self.is_token_valid = True
        self._inbox = inbox
        self._message_handler = message_handler

    @property
    def routes(self) -> list[Route]:
        return guard_routes(
            self._authenticate_call,
            Route("POST", "/getupdates", self._get_updates, is_routine=True),
            Route("POST", "/sendmessage", self._send_message, is_routine=True),
            Route("POST", "/getconfig", self._get_config, is_routine=True),
            Route("POST", "/sendtyping", self._send_typing, is_routine=True),
            Route("POST", "/msg/notifystart", self._handle_notify),
            Route("POST", "/msg/notifystop", self._handle_notify),
            path_prefix="/ilink/bot",
        )

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        return WeixinApiError(str(error))

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        if injected_error.retry_after:
            return WeixinApiError("the account is throttled", PREPARE_FAILED_MESSAGE)
        return ApiError("ret -1: system error", 200, {"ret": -1, "errmsg": "system error"})

    async def _get_updates(self, call: ApiCall) -> Json:
        poll_response = await self._inbox.poll_messages(call.decode_body(_GetUpdatesRequest).get_updates_buf or "")
        # The token may have expired during the long poll.
        self._authenticate_call(call)
        return poll_response

    async def _send_message(self, call: ApiCall) -> Json:
        message = call.decode_body(_SendMessageRequest).msg
        for message_item in message.item_list:
            if message_item.type != TEXT_ITEM_TYPE:
                self.channel.halt_unmodelled(
                    f"{_MEDIA_NAMES_BY_ITEM_TYPE.get(message_item.type, f'type {message_item.type}')} items"
                )
                return {}
        text = "\n".join(message_item.text_item.text for message_item in message.item_list)
        if not text:
            raise MalformedInputError("the message has no text")
        async with self.channel.faults.intercept_delivery("api: send message"):
            self._message_handler.send_message(
                message.to_user_id, text, message.context_token or "", message.client_id or ""
            )
        return {}

    def _get_config(self, call: ApiCall) -> Json:
        conversation = self._message_handler.require_conversation(call.decode_body(_GetConfigRequest).ilink_user_id)
        return {"ret": 0, "typing_ticket": conversation.typing_ticket}

    def _send_typing(self, call: ApiCall) -> Json:
        request = call.decode_body(_SendTypingRequest)
        if request.typing_ticket != self._message_handler.require_conversation(request.ilink_user_id).typing_ticket:
            raise WeixinApiError("wrong typing_ticket")
        return {"ret": 0}

    def _handle_notify(self, call: ApiCall) -> Json:
        call.decode_body(Json)
        return {}

    def _authenticate_call(self, call: ApiCall) -> None:
        if not self.is_token_valid or call.request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise ApiError("errcode -14: session timeout", 200, {"errcode": -14, "errmsg": "session timeout"})
