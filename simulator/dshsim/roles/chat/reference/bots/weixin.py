"""The WeChat client."""

import asyncio
import base64
import itertools
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from dshsim.roles.chat.reference.bots.bot import (
    REQUEST_TIMEOUT_SECONDS,
    Bot,
    BotApiError,
    ButtonOption,
    IncomingMessage,
    get_loop_time,
)

_POLL_TIMEOUT_SECONDS = 35
_MAX_SENDS_PER_WINDOW = 10
_REPLY_WINDOW_SECONDS = 24 * 3600
_CONTEXT_LIFETIME_SECONDS = 110
_SEND_INTERVAL_SECONDS = 1
_RETRY_SECONDS_BY_CODE = {-1: 1, -2: 5}


@dataclass
class _ReplyContext:
    """The reply window and send quota opened by a user's latest message."""

    token: str | None = None
    opened_at: float = field(default_factory=get_loop_time)
    send_count: int = 0


class WeixinBot(Bot):
    max_message_size = 2000

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        super().__init__(http_client, account)
        self._poll_cursor = ""
        self._reply_contexts_by_chat: defaultdict[str, _ReplyContext] = defaultdict(_ReplyContext)
        self._queued_texts: dict[str, deque[str]] = {}
        """The texts deferred until the user's next message, by chat ID."""
        self._id_counter = itertools.count(1)
        self._next_send_at = 0.0

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        await self.call_api("msg/notifystart")
        while True:
            poll_response = await self.call_api("getupdates", _POLL_TIMEOUT_SECONDS, get_updates_buf=self._poll_cursor)
            for message in poll_response.get("msgs", ()):
                sender_id = message["from_user_id"]
                if self._reply_contexts_by_chat[sender_id].token != message["context_token"]:
                    self._reply_contexts_by_chat[sender_id] = _ReplyContext(message["context_token"])
                text = "".join(
                    message_item["text_item"]["text"]
                    for message_item in message["item_list"]
                    if message_item["type"] == 1
                )
                yield IncomingMessage(str(message["message_id"]), sender_id, sender_id, text)
            self._poll_cursor = poll_response.get("get_updates_buf") or self._poll_cursor
            for chat_id in list(self._queued_texts):
                await self._flush_queue(chat_id)

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        if self._can_send(chat_id) and chat_id not in self._queued_texts:
            await self._post_message(chat_id, text)
        else:
            self._queued_texts.setdefault(chat_id, deque()).append(text)

    def _can_send(self, chat_id: str) -> bool:
        reply_context = self._reply_contexts_by_chat[chat_id]
        return (
            reply_context.send_count < _MAX_SENDS_PER_WINDOW
            and get_loop_time() - reply_context.opened_at < _REPLY_WINDOW_SECONDS - REQUEST_TIMEOUT_SECONDS
        )

    async def _flush_queue(self, chat_id: str) -> None:
        text_queue = self._queued_texts[chat_id]
        while text_queue and self._can_send(chat_id):
            await self._post_message(chat_id, text_queue[0])
            text_queue.popleft()
        if not text_queue:
            del self._queued_texts[chat_id]

    def _get_context_token(self, chat_id: str) -> str | None:
        """Return the context token of `chat_id`, or None if it is stale.

        WeChat may reject a request with a stale token, yet accept one without a token.
        """
        reply_context = self._reply_contexts_by_chat[chat_id]
        return reply_context.token if get_loop_time() - reply_context.opened_at < _CONTEXT_LIFETIME_SECONDS else None

    async def _throttle_send(self) -> None:
        """Sleep until the next send is allowed. A burst of sends can get the account rate-limited for an hour."""
        delay_seconds = max(0, self._next_send_at - get_loop_time())
        self._next_send_at = get_loop_time() + delay_seconds + _SEND_INTERVAL_SECONDS
        await asyncio.sleep(delay_seconds)

    async def call_api(self, api_method: str, long_poll_seconds: float = 0, **request_fields: object) -> Any:
        headers = {
            "Authorization": f"Bearer {self.account['token']}",
            "AuthorizationType": "ilink_bot_token",
            "X-WECHAT-UIN": base64.b64encode(b"1").decode(),
            "iLink-App-Id": "bot",
            "iLink-App-ClientVersion": str(1 << 16),
        }
        response = await self.http_client.post(
            f"{self.account['base_url']}/ilink/bot/{api_method}",
            json={**request_fields, "base_info": {"channel_version": "1.0.0"}},
            headers=headers,
            timeout=long_poll_seconds + REQUEST_TIMEOUT_SECONDS,
        )
        response_body = response.json()
        # An expired token is reported only in `errcode`.
        if error_code := response_body.get("errcode") or response_body.get("ret"):
            raise BotApiError(
                f"{api_method}: {error_code} {response_body.get('errmsg', '')}".strip(),
                _RETRY_SECONDS_BY_CODE.get(error_code),
            )
        return response_body

    async def _post_message(self, chat_id: str, text: str) -> None:
        await self._throttle_send()
        message = {
            "to_user_id": chat_id,
            "client_id": f"im-bridge-{get_loop_time():.3f}-{next(self._id_counter)}",
            "message_type": 2,
            "message_state": 2,
            "item_list": [{"type": 1, "text_item": {"text": text}}],
        }
        if context_token := self._get_context_token(chat_id):
            message["context_token"] = context_token
        # Increment before sending, because a request whose response is lost may still count against the quota.
        reply_context = self._reply_contexts_by_chat[chat_id]
        reply_context.send_count += 1
        try:
            await self.call_api("sendmessage", msg=message)
        except BotApiError, httpx.ConnectError:
            reply_context.send_count -= 1
            raise


BOT = WeixinBot
