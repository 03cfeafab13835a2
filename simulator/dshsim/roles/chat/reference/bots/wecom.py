"""The WeCom client."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection

from dshsim.roles.chat.reference.bots.bot import (
    Bot,
    BotApiError,
    ButtonOption,
    IncomingMessage,
    MessageStream,
    get_loop_time,
)
from dshsim.roles.chat.reference.bots.sockets import RpcConnection, open_socket
from dshsim.roles.chat.reference.markdown import convert_markdown

_SOCKET_URL = "wss://openws.work.weixin.qq.com/"
_PING_INTERVAL_SECONDS = 30
_STREAM_LIFETIME_SECONDS = 330
"""The client-side stream timeout. WeCom may acknowledge and discard a frame for an expired stream without an error."""
_RETRY_SECONDS_BY_CODE = {-1: 1, 846607: 10, 846609: 1}


class WecomBot(Bot):
    max_message_size = 20480
    has_buttons = True

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        super().__init__(http_client, account)
        self._connection = RpcConnection()
        self._latest_request_id_by_chat: dict[str, str] = {}
        self._id_counter = itertools.count(1)

    def compute_size(self, text: str) -> int:
        return len(convert_markdown(text).encode())

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        credentials = {"bot_id": self.account["id"], "secret": self.account["secret"]}
        async with open_socket(_SOCKET_URL) as socket:
            self._connection.socket = socket
            await self._connection.send_frame(_build_command_frame("aibot_subscribe", "login", credentials))
            async for frame in self._iter_frames(socket):
                request_id = frame["headers"]["req_id"]
                if "cmd" in frame:
                    if incoming_message := self._parse_callback(request_id, frame["body"]):
                        yield incoming_message
                elif request_id == "login":
                    _validate_ack("aibot_subscribe", frame)
                else:
                    self._connection.resolve_ack(request_id, frame)

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        """Send `text` and `buttons` to `chat_id` as a push message, which is not limited to a reply window."""
        message_body: dict[str, object] = {"msgtype": "markdown", "markdown": {"content": convert_markdown(text)}}
        if buttons:
            template_card = {
                "card_type": "button_interaction",
                "task_id": self._generate_id(),
                "sub_title_text": text,
                "button_list": [{"text": label, "key": button_value} for label, button_value in buttons],
            }
            message_body = {"msgtype": "template_card", "template_card": template_card}
        await self.call_api("aibot_send_msg", self._generate_id(), {"chatid": chat_id, **message_body})

    def create_stream(self, chat_id: str) -> MessageStream | None:
        request_id = self._latest_request_id_by_chat.get(chat_id)
        return _ReplyStream(self, request_id, f"stream-{next(self._id_counter)}") if request_id else None

    async def call_api(self, command: str, request_id: str, body: object) -> None:
        _validate_ack(command, await self._connection.call(request_id, _build_command_frame(command, request_id, body)))

    async def _iter_frames(self, socket: ClientConnection) -> AsyncIterator[Any]:
        received_at = pinged_at = get_loop_time()
        while True:
            try:
                async with asyncio.timeout(pinged_at + _PING_INTERVAL_SECONDS - get_loop_time()):
                    raw_frame = await socket.recv()
            except TimeoutError:
                pinged_at = get_loop_time()
                if pinged_at - received_at > 1.5 * _PING_INTERVAL_SECONDS:
                    return
                await self._connection.send_frame(_build_command_frame("ping", "ping", {}))
            else:
                received_at = get_loop_time()
                yield json.loads(raw_frame)

    def _parse_callback(self, request_id: str, callback_body: Any) -> IncomingMessage | None:
        event = callback_body.get("event")
        if event and event["eventtype"] != "template_card_event":
            return None
        sender_id = callback_body["from"]["userid"]
        chat_id = callback_body.get("chatid", sender_id)
        if event:
            event_key = event.get("template_card_event", event)["event_key"]
            return IncomingMessage(callback_body["msgid"], chat_id, sender_id, event_key, is_click=True)
        self._latest_request_id_by_chat[chat_id] = request_id
        text = callback_body.get("text", {}).get("content", "").removeprefix(f"@{self.account['name']} ")
        return IncomingMessage(callback_body["msgid"], chat_id, sender_id, text)

    def _generate_id(self) -> str:
        """Return an ID that includes a timestamp, because a `task_id` must be unique across restarts."""
        return f"{round(get_loop_time() * 1000)}-{next(self._id_counter)}"


class _ReplyStream(MessageStream):
    def __init__(self, bot: WecomBot, request_id: str, stream_id: str) -> None:
        self._bot = bot
        self._request_id = request_id
        self._stream_id = stream_id
        self._opened_at: float | None = None

    async def update_text(self, text: str, *, is_final: bool) -> None:
        if self._opened_at is None:
            self._opened_at = get_loop_time()
        if get_loop_time() - self._opened_at >= _STREAM_LIFETIME_SECONDS:
            raise BotApiError("the stream may have expired")
        stream_fields = {"id": self._stream_id, "content": convert_markdown(text), "finish": is_final}
        await self._bot.call_api("aibot_respond_msg", self._request_id, {"msgtype": "stream", "stream": stream_fields})


def _build_command_frame(command: str, request_id: str, body: object) -> object:
    return {"cmd": command, "headers": {"req_id": request_id}, "body": body}


def _validate_ack(command: str, ack: Any) -> None:
    if error_code := ack["errcode"]:
        raise BotApiError(f"{command}: {error_code} {ack['errmsg']}", _RETRY_SECONDS_BY_CODE.get(error_code))


BOT = WecomBot
