"""The QQ client. A chat ID is the chat's API path: `users/<openid>` or `groups/<openid>`."""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import httpx

from dshsim.roles.chat.reference.bots.bot import (
    CONNECTION_ERRORS,
    BotApiError,
    ButtonOption,
    IncomingMessage,
    MessageStream,
    TokenBot,
    get_loop_time,
)
from dshsim.roles.chat.reference.bots.gateway import GatewayBot

_INVALID_TOKEN_CLOSE_CODE = 4004
_REPLY_REJECTED_CODES = (40034005, 40034024, 40034025, 40034128, 40054005)
_RETRY_SECONDS_BY_CODE = {50002: 3, 40034100: 60}
_MAX_LABEL_LENGTH = 10
_FACE_TAG_PATTERN = re.compile("<faceType=[^>]*>")


class QQBot(GatewayBot, TokenBot):
    max_message_size = 5000
    has_buttons = True
    stale_token_code = 11244
    intents = 1 << 25 | 1 << 26

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        super().__init__(http_client, account)
        self.reply_targets: dict[str, dict[str, str]] = {}
        """The ID field of the latest message or event that the bot can reply to, by chat ID."""
        self._sequence_counter = itertools.count(1)
        self._gateway_url = self._access_token = ""
        self._token_refresh_at = 0.0

    async def get_gateway_url(self) -> str:
        self._gateway_url = self._gateway_url or (await self.call_api("GET", "gateway"))["url"]
        return self._gateway_url

    async def get_gateway_token(self) -> str:
        if get_loop_time() >= self._token_refresh_at:
            await self.refresh_token()
        return f"QQBot {self._access_token}"

    async def refresh_token(self) -> None:
        credentials = {"appId": self.account["app_id"], "clientSecret": self.account["secret"]}
        response_body = (
            await self.http_client.post("https://bots.qq.com/app/getAppAccessToken", json=credentials)
        ).json()
        if "access_token" not in response_body:
            raise _build_api_error(response_body)
        self._access_token, self._token_refresh_at = (
            response_body["access_token"],
            get_loop_time() + int(response_body["expires_in"]) - 30,
        )

    def handle_close(self, close_code: int | None) -> None:
        super().handle_close(close_code)
        if close_code == _INVALID_TOKEN_CLOSE_CODE:
            self._token_refresh_at = 0

    async def handle_event(self, event_type: str, event_data: Any) -> IncomingMessage | None:
        if event_type in ("C2C_MESSAGE_CREATE", "GROUP_AT_MESSAGE_CREATE"):
            sender_id = event_data["author"].get("user_openid") or event_data["author"]["member_openid"]
            chat_id = _get_chat_id(event_data, sender_id)
            self.reply_targets[chat_id] = {"msg_id": event_data["id"]}
            return IncomingMessage(
                event_data["id"], chat_id, sender_id, _FACE_TAG_PATTERN.sub("", event_data["content"]).strip()
            )
        if event_type == "INTERACTION_CREATE":
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                await self.call_api("PUT", f"interactions/{event_data['id']}", code=0)
            sender_id = event_data.get("user_openid") or event_data["group_member_openid"]
            chat_id = _get_chat_id(event_data, sender_id)
            self.reply_targets[chat_id] = {"event_id": f"{event_type}:{event_data['id']}"}
            return IncomingMessage(
                event_data["id"], chat_id, sender_id, event_data["data"]["resolved"]["button_data"], is_click=True
            )
        return None

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        body: dict[str, Any] = {"msg_type": 0, "content": text}
        if buttons and all(len(button.label) <= _MAX_LABEL_LENGTH for button in buttons):
            keyboard_rows = [
                {"buttons": [_build_button(button_index, button)]} for button_index, button in enumerate(buttons)
            ]
            body = {"msg_type": 2, "markdown": {"content": text}, "keyboard": {"content": {"rows": keyboard_rows}}}
        try:
            await self.call_api("POST", f"v2/{chat_id}/messages", **body, **self.build_reply_fields(chat_id))
        except BotApiError as error:
            if error.code not in _REPLY_REJECTED_CODES:
                raise
            await self.send_without_reply(chat_id, body, error)

    async def send_without_reply(self, chat_id: str, body: dict[str, Any], error: BotApiError) -> None:
        """Send `body` to `chat_id` as a proactive message, after a passive reply failed with `error`.

        The user's message has expired or has reached its reply limit, so a retry of the reply would always fail.
        """
        self.reply_targets.pop(chat_id, None)
        await self.call_api("POST", f"v2/{chat_id}/messages", **body)

    def create_stream(self, chat_id: str) -> MessageStream | None:
        can_stream = chat_id.startswith("users/") and chat_id in self.reply_targets
        return _ReplyStream(self, chat_id) if can_stream else None

    def build_reply_fields(self, chat_id: str) -> dict[str, Any]:
        """Return the fields that make a message to `chat_id` a passive reply, or {} if there is no reply target."""
        return (
            {**self.reply_targets[chat_id], "msg_seq": next(self._sequence_counter)}
            if chat_id in self.reply_targets
            else {}
        )

    async def send_request(self, http_method: str, path: str, request_body: Mapping[str, object]) -> Any:
        url, headers = f"https://api.sgroup.qq.com/{path}", {"Authorization": await self.get_gateway_token()}
        response = await self.http_client.request(http_method, url, headers=headers, json=request_body or None)
        if not response.is_success:
            raise _build_api_error(response.json(), is_transient=response.is_server_error)
        return response.json()


class _ReplyStream(MessageStream):
    def __init__(self, bot: QQBot, chat_id: str) -> None:
        self._bot = bot
        self._path = f"v2/{chat_id}/stream_messages"
        self._request_fields = bot.build_reply_fields(chat_id) | {"input_mode": "replace", "content_type": "markdown"}
        self._index_counter = itertools.count()
        self._permanent_error: BotApiError | None = None

    async def update_text(self, text: str, *, is_final: bool) -> None:
        if self._permanent_error:
            raise self._permanent_error
        chunk_fields = {"content_raw": text, "index": next(self._index_counter), "input_state": 10 if is_final else 1}
        try:
            self._request_fields["stream_msg_id"] = (
                await self._bot.call_api("POST", self._path, **self._request_fields, **chunk_fields)
            )["id"]
        except BotApiError as error:
            self._permanent_error = error if error.retry_after is None else None
            raise


def _build_api_error(response_body: Mapping[str, Any], *, is_transient: bool = False) -> BotApiError:
    error_code = response_body.get("code", 0)
    return BotApiError(
        f"{error_code} {response_body.get('message')}",
        _RETRY_SECONDS_BY_CODE.get(error_code, 1 if is_transient else None),
        code=error_code,
    )


def _get_chat_id(event: Mapping[str, Any], sender_id: str) -> str:
    return f"groups/{event['group_openid']}" if "group_openid" in event else f"users/{sender_id}"


def _build_button(button_index: int, button: ButtonOption) -> dict[str, Any]:
    button_action = {"type": 1, "permission": {"type": 2}, "data": button.value}
    return {"id": str(button_index), "render_data": {"label": button.label}, "action": button_action}


BOT = QQBot
