"""The DingTalk client. A chat ID is a card space ID: `IM_ROBOT.<staff id>` or `IM_GROUP.<conversation id>`."""

import itertools
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection

from dshsim.roles.chat.reference.bots.bot import BotApiError, ButtonOption, IncomingMessage, MessageStream, TokenBot
from dshsim.roles.chat.reference.bots.sockets import open_socket
from dshsim.roles.chat.reference.markdown import MarkdownSyntax, convert_markdown

_API_URL = "https://api.dingtalk.com/v1.0"
_MESSAGE_TOPIC = "/v1.0/im/bot/messages/get"
_AI_CARD_TEMPLATE_ID = "382e4302-551d-4880-bf29-a30acfab2e71.schema"
_STATUS_TYPING, _STATUS_DONE = "2", "3"
_CARD_SYNTAX = MarkdownSyntax(line_break="<br>")
_PING_INTERVAL_SECONDS = 20
_MISSING_SCOPE_CODE = "Forbidden.AccessDenied.AccessTokenPermissionDenied"
_WEBHOOK_EXPIRED_CODE = 300001
_WEBHOOK_RETRY_SECONDS_BY_CODE = {-1: 1, 130101: 10}


class DingTalkBot(TokenBot):
    max_message_size = 14_900
    """The size limit of the robot message API. The session webhook has a higher limit."""
    stale_token_code = "InvalidAuthentication"

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        super().__init__(http_client, account)
        self._can_use_cards = True
        self._access_token = ""
        self._latest_message_by_chat: dict[str, dict[str, Any]] = {}
        self._card_counter = itertools.count(1)

    def compute_size(self, text: str) -> int:
        return len(json.dumps(text, ensure_ascii=False).encode()) - len('""')

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        await self.refresh_token()
        credentials = {"clientId": self.account["client_id"], "clientSecret": self.account["client_secret"]}
        subscriptions = [{"type": "CALLBACK", "topic": _MESSAGE_TOPIC}]
        connection_info = await self.send_request(
            "POST", "gateway/connections/open", credentials | {"subscriptions": subscriptions}
        )
        async with open_socket(
            f"{connection_info['endpoint']}?ticket={connection_info['ticket']}", _PING_INTERVAL_SECONDS
        ) as socket:
            async for frame_text in socket:
                frame = json.loads(frame_text)
                if frame["headers"]["topic"] == "disconnect":
                    return
                await _acknowledge_frame(socket, frame)
                if frame["headers"]["topic"] == _MESSAGE_TOPIC:
                    yield self._parse_message(json.loads(frame["data"]))

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        if chat_id not in self._latest_message_by_chat:
            await self.send_without_webhook(chat_id, text)
            return
        reply_payload = {"msgtype": "text", "text": {"content": text}}
        response_body = (
            await self.http_client.post(self._latest_message_by_chat[chat_id]["sessionWebhook"], json=reply_payload)
        ).json()
        if response_body["errcode"] == _WEBHOOK_EXPIRED_CODE:
            await self.send_without_webhook(chat_id, text)
        elif response_body["errcode"]:
            raise BotApiError(
                f"webhook: {response_body['errmsg']}", _WEBHOOK_RETRY_SECONDS_BY_CODE.get(response_body["errcode"])
            )

    async def send_without_webhook(self, chat_id: str, text: str) -> None:
        """Send `text` to `chat_id` through the robot message API, which needs no session webhook."""
        space_type, _, target_id = chat_id.partition(".")
        content_json = json.dumps({"content": text}, ensure_ascii=False)
        message = {"robotCode": self.account["client_id"], "msgKey": "sampleText", "msgParam": content_json}
        if space_type == "IM_GROUP":
            await self.call_api("POST", "robot/groupMessages/send", **message, openConversationId=target_id)
        else:
            await self.call_api("POST", "robot/oToMessages/batchSend", **message, userIds=[target_id])

    def create_stream(self, chat_id: str) -> MessageStream:
        # Card IDs must be unique across restarts.
        id_prefix = self._latest_message_by_chat.get(chat_id, {}).get("msgId", chat_id)
        return _CardStream(self, chat_id, f"{id_prefix}-{next(self._card_counter)}")

    async def call_card_api(self, http_method: str, path: str, **request_body: object) -> None:
        """Call the card API at `path`. After a missing-scope error, raise `BotApiError` without sending a request."""
        if not self._can_use_cards:
            raise BotApiError("the app may not use cards")
        try:
            await self.call_api(http_method, f"card/{path}", **request_body)
        except BotApiError as error:
            if error.code == _MISSING_SCOPE_CODE:
                self._can_use_cards = False
            raise

    async def refresh_token(self) -> None:
        credentials = {"appKey": self.account["client_id"], "appSecret": self.account["client_secret"]}
        self._access_token = (await self.send_request("POST", "oauth2/accessToken", credentials))["accessToken"]

    async def send_request(self, http_method: str, path: str, request_body: Mapping[str, object]) -> Any:
        # Sign-in requests are rare, so a pooled connection could be broken by the time it is reused.
        is_sign_in = path.startswith(("oauth2", "gateway"))
        headers = {"connection": "close"} if is_sign_in else {"x-acs-dingtalk-access-token": self._access_token}
        response = await self.http_client.request(http_method, f"{_API_URL}/{path}", json=request_body, headers=headers)
        if response.is_success:
            return response.json()
        error_code = response.json()["code"]
        raise BotApiError(
            f"{path}: {error_code}",
            1 if response.is_server_error or "QpsLimit" in error_code else None,
            code=error_code,
        )

    def _parse_message(self, message: dict[str, Any]) -> IncomingMessage:
        sender_id, text = message["senderStaffId"], message.get("text", {}).get("content", "")
        chat_id = f"IM_ROBOT.{sender_id}"
        if message["conversationType"] == "2":
            chat_id, text = f"IM_GROUP.{message['conversationId']}", text.removeprefix(" ")
        self._latest_message_by_chat[chat_id] = message
        return IncomingMessage(message["msgId"], chat_id, sender_id, text)


class _CardStream(MessageStream):
    def __init__(self, bot: DingTalkBot, chat_id: str, card_id: str) -> None:
        self._bot = bot
        self._chat_id = chat_id
        self._card_id = card_id
        self._is_delivered = False
        self._chunk_counter = itertools.count(1)

    async def update_text(self, text: str, *, is_final: bool) -> None:
        text = convert_markdown(text, _CARD_SYNTAX)
        if not self._is_delivered:
            await self._deliver_card(text)
        chunk = {"guid": f"{self._card_id}-{next(self._chunk_counter)}", "key": "msgContent", "content": text}
        await self._bot.call_card_api(
            "PUT", "streaming", outTrackId=self._card_id, **chunk, isFull=True, isFinalize=is_final
        )
        if is_final:
            await self._bot.call_card_api(
                "PUT", "instances", outTrackId=self._card_id, cardData=_build_card_data(text, _STATUS_DONE)
            )

    async def _deliver_card(self, text: str) -> None:
        model_prefix = "imGroup" if self._chat_id.startswith("IM_GROUP") else "imRobot"
        card_request = {
            "outTrackId": self._card_id,
            "cardTemplateId": _AI_CARD_TEMPLATE_ID,
            "cardData": _build_card_data(text, _STATUS_TYPING),
            "openSpaceId": f"dtv1.card//{self._chat_id}",
            f"{model_prefix}OpenSpaceModel": {"supportForward": True},
            f"{model_prefix}OpenDeliverModel": {
                "spaceType": self._chat_id.partition(".")[0],
                "robotCode": self._bot.account["client_id"],
            },
        }
        try:
            await self._bot.call_card_api("POST", "instances/createAndDeliver", **card_request)
        except BotApiError as error:
            # The card already exists if an earlier attempt succeeded but its response was lost.
            if error.code != "param.cardAlreadyExist":
                raise
        self._is_delivered = True


async def _acknowledge_frame(socket: ClientConnection, frame: dict[str, Any]) -> None:
    ack_payload = frame["data"] if frame["type"] == "SYSTEM" else '{"response":null}'
    await socket.send(json.dumps({"code": 200, "headers": frame["headers"], "message": "OK", "data": ack_payload}))


def _build_card_data(text: str, flow_status: str) -> dict[str, object]:
    return {"cardParamMap": {"flowStatus": flow_status, "msgContent": text}}


BOT = DingTalkBot
