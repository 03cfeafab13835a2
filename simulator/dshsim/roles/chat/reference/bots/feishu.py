"""The Feishu client."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import httpx

from dshsim.roles.chat.reference.bots.bot import (
    BotApiError,
    ButtonOption,
    IncomingMessage,
    MessageStream,
    TokenBot,
    get_loop_time,
)
from dshsim.roles.chat.reference.bots.sockets import open_socket, receive_with_keepalive
from dshsim.roles.chat.reference.markdown import MarkdownSyntax, convert_markdown, format_code_block, has_markup
from dshsim.utils.protobuf_codec import BaseMessage, Field, decode_message

_API_URL = "https://open.feishu.cn"
_IDLE_TIMEOUT_SECONDS = 90
_CARD_LIFETIME_SECONDS = 540
"""The maximum age of a streaming card. After 10 minutes, Feishu may silently discard updates to it."""
_CHAT_RATE_LIMIT_CODE = 230020
_MARKDOWN_SYNTAX = MarkdownSyntax(max_table_count=5)
_DATA_FRAME_METHOD = 1
_PING_HEADER = b"\x0a\x04type\x12\x04ping"


@dataclass
class Frame(BaseMessage):
    """A protobuf frame of Feishu's WebSocket protocol."""

    seq_id: Annotated[int, Field(1)] = 0
    log_id: Annotated[int, Field(2)] = 0
    service: Annotated[int, Field(3)] = 0
    method: Annotated[int, Field(4)] = 0
    headers: Annotated[list[bytes], Field(5)] = field(default_factory=list)
    """The headers, not decoded because an acknowledgement only echoes them."""
    payload: Annotated[bytes, Field(8)] = b""


class FeishuBot(TokenBot):
    max_message_size = 28_000
    has_buttons = True
    stale_token_code = 99991663
    _access_token = ""

    def compute_size(self, text: str) -> int:
        return len(_encode_json(convert_markdown(text, _MARKDOWN_SYNTAX)).encode()) - len('""')

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        credentials = {"AppID": self.account["app_id"], "AppSecret": self.account["app_secret"]}
        # Not pooled: a network failure that breaks the WebSocket would also break this connection and delay reconnects.
        response = await self.http_client.post(
            f"{_API_URL}/callback/ws/endpoint", json=credentials, headers={"Connection": "close"}
        )
        socket_url = _parse_response(response)["data"]["URL"]
        ping_frame = bytes(Frame(service=int(httpx.URL(socket_url).params["service_id"]), headers=[_PING_HEADER]))
        async with open_socket(socket_url) as socket:
            while True:
                frame = decode_message(Frame, await receive_with_keepalive(socket, ping_frame, _IDLE_TIMEOUT_SECONDS))
                if frame.method == _DATA_FRAME_METHOD:
                    await socket.send(bytes(replace(frame, payload=b'{"code":200}')))
                    if incoming_message := self.parse_event(json.loads(frame.payload)):
                        yield incoming_message

    def parse_event(self, envelope: dict[str, Any]) -> IncomingMessage | None:
        """Return the message or click in `envelope`, or None if the event is not addressed to the bot."""
        event_header, event = envelope["header"], envelope["event"]
        if event_header["event_type"] == "card.action.trigger":
            chat_id, button_value = event["context"]["open_chat_id"], event["action"]["value"]["choice"]
            return IncomingMessage(
                event_header["event_id"], chat_id, event["operator"]["open_id"], button_value, is_click=True
            )
        if event_header["event_type"] != "im.message.receive_v1":
            return None
        message = event["message"]
        mention_keys = [
            mention["key"]
            for mention in message.get("mentions", [])
            if mention["id"]["open_id"] == self.account["open_id"]
        ]
        if message["chat_type"] == "group" and not mention_keys:
            return None
        content = json.loads(message["content"])
        text = _extract_post_text(content) if message["message_type"] == "post" else content.get("text")
        if text and mention_keys:
            text = text.replace(mention_keys[0], "", 1).strip()
        return IncomingMessage(message["message_id"], message["chat_id"], event["sender"]["sender_id"]["open_id"], text)

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        if buttons or has_markup(text):
            await self.post_message(chat_id, "interactive", _build_card(text, buttons))
        else:
            await self.post_message(chat_id, "text", {"text": text})

    def create_stream(self, chat_id: str) -> MessageStream:
        return _CardStream(self, chat_id)

    def is_card_stale(self, age_seconds: float) -> bool:
        return age_seconds > _CARD_LIFETIME_SECONDS

    async def post_message(self, chat_id: str, message_type: str, content: object, **extra_fields: str) -> str:
        path = "im/v1/messages?receive_id_type=chat_id"
        response_data = await self.call_api(
            "POST", path, receive_id=chat_id, msg_type=message_type, content=_encode_json(content), **extra_fields
        )
        return str(response_data["message_id"])

    async def refresh_token(self) -> None:
        credentials = {key: self.account[key] for key in ("app_id", "app_secret")}
        response = await self.http_client.post(
            f"{_API_URL}/open-apis/auth/v3/tenant_access_token/internal", json=credentials
        )
        self._access_token = _parse_response(response)["tenant_access_token"]

    async def send_request(self, http_method: str, path: str, request_body: Mapping[str, object]) -> Any:
        if not self._access_token:
            await self.refresh_token()
        request_url, headers = f"{_API_URL}/open-apis/{path}", {"Authorization": f"Bearer {self._access_token}"}
        return _parse_response(
            await self.http_client.request(http_method, request_url, json=request_body or None, headers=headers)
        )["data"]


class _CardStream(MessageStream):
    """A stream backed by a card. A stale card is deleted and replaced. A retry skips requests that have succeeded."""

    def __init__(self, bot: FeishuBot, chat_id: str) -> None:
        self._bot = bot
        self._chat_id = chat_id
        self._card_id = self._message_id = self._text = ""
        self._created_at = 0.0
        self._sequence_number = 0

    async def update_text(self, text: str, *, is_final: bool) -> None:
        if not self._card_id or self._bot.is_card_stale(get_loop_time() - self._created_at):
            await self._recreate_card(text)
        if not self._message_id:
            content = {"type": "card", "data": {"card_id": self._card_id}}
            self._message_id = await self._bot.post_message(self._chat_id, "interactive", content, uuid=self._card_id)
        if text != self._text:
            await self._update_card("PUT", "elements/text/content", content=convert_markdown(text, _MARKDOWN_SYNTAX))
            self._text = text
        if is_final:
            await self._update_card("PATCH", "settings", settings=_encode_json({"config": {"streaming_mode": False}}))

    async def _recreate_card(self, text: str) -> None:
        if self._message_id:
            await self._bot.call_api("DELETE", f"im/v1/messages/{self._message_id}")
            self._message_id = ""
        card_json = _encode_json(_build_card(text) | {"config": {"streaming_mode": True}})
        self._card_id = (await self._bot.call_api("POST", "cardkit/v1/cards", type="card_json", data=card_json))[
            "card_id"
        ]
        self._text, self._created_at = text, get_loop_time()

    async def _update_card(self, http_method: str, subpath: str, **request_body: str) -> None:
        self._sequence_number += 1
        await self._bot.call_api(
            http_method, f"cardkit/v1/cards/{self._card_id}/{subpath}", sequence=self._sequence_number, **request_body
        )


def _extract_post_text(post: Mapping[str, Any]) -> str:
    def format_element(element: Mapping[str, str]) -> str:
        if element["tag"] == "code_block":
            language = element["language"].lower().replace("plain_text", "")
            return format_code_block(element["text"].removesuffix("\n"), language)
        return element.get("text", "")

    return "\n".join("".join(map(format_element, paragraph)) for paragraph in post["content"])


def _build_card(text: str, buttons: Sequence[ButtonOption] = ()) -> dict[str, object]:
    card_elements: list[object] = [
        {"tag": "markdown", "element_id": "text", "content": convert_markdown(text, _MARKDOWN_SYNTAX)}
    ]
    for label, button_value in buttons:
        callback_behavior = {"type": "callback", "value": {"choice": button_value}}
        card_elements.append(
            {"tag": "button", "text": {"tag": "plain_text", "content": label}, "behaviors": [callback_behavior]}
        )
    return {"schema": "2.0", "body": {"elements": card_elements}}


def _parse_response(response: httpx.Response) -> Any:
    response_body = response.json()
    if response_body["code"] == 0:
        return response_body
    is_transient = (
        response.is_server_error or response.status_code == 429 or response_body["code"] == _CHAT_RATE_LIMIT_CODE
    )
    retry_after = float(response.headers.get("x-ogw-ratelimit-reset", 1)) if is_transient else None
    raise BotApiError(f"{response_body['code']} {response_body['msg']}", retry_after, code=response_body["code"])


def _encode_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


BOT = FeishuBot
