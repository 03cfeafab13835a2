"""The Slack client."""

import html
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import httpx

from dshsim.roles.chat.reference.bots.bot import (
    Bot,
    BotApiError,
    ButtonOption,
    EditMessageStream,
    IncomingMessage,
    MessageStream,
)
from dshsim.roles.chat.reference.bots.sockets import open_socket
from dshsim.roles.chat.reference.markdown import convert_markdown

_TRANSIENT_ERROR_CODES = ("service_unavailable", "internal_error", "fatal_error", "request_timeout")
_PING_INTERVAL_SECONDS = 30
"""The interval of client pings, which are the only way to detect an unresponsive connection."""
_MAX_LABEL_LENGTH = 75
_MAX_BUTTONS_PER_ROW = 25
_LINK_PATTERN = re.compile(r"<(?:[^|>]+\|)?([^>]+)>")
"""A link in Slack's markup. Group 1 is the text that the user typed: the label if present, otherwise the URL."""


class SlackBot(Bot):
    max_message_size = 3000
    has_buttons = True

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        super().__init__(http_client, account)
        self._thread_ts_by_chat: dict[str, str | None] = {}

    def compute_size(self, text: str) -> int:
        return len(convert_markdown(text))

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        url = (await self.call_api("apps.connections.open"))["url"]
        async with open_socket(url, _PING_INTERVAL_SECONDS) as socket:
            async for frame_text in socket:
                envelope = json.loads(frame_text)
                if envelope["type"] == "disconnect":
                    return
                if "envelope_id" in envelope:
                    # Acknowledge before processing: Slack redelivers the event after 3 seconds.
                    await socket.send(json.dumps({"envelope_id": envelope["envelope_id"]}))
                    if incoming_message := self._parse_payload(envelope["payload"]):
                        yield incoming_message

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        if buttons:
            await self.post_message(chat_id, text=_escape_text(text), blocks=_build_blocks(text, buttons))
        else:
            await self.post_message(chat_id, markdown_text=convert_markdown(text))

    def create_stream(self, chat_id: str) -> MessageStream:
        """Return an edit-based stream for `chat_id`. Slack's native streams need a thread and are append-only."""
        return EditMessageStream(
            lambda text: self.post_message(chat_id, markdown_text=convert_markdown(text)),
            lambda message_ts, text: self.call_api(
                "chat.update", channel=chat_id, ts=message_ts, markdown_text=convert_markdown(text)
            ),
        )

    async def post_message(self, chat_id: str, **message_fields: object) -> str:
        """Post `message_fields` to `chat_id`, in the last incoming message's thread if any. Return the new `ts`."""
        response_body = await self.call_api(
            "chat.postMessage", channel=chat_id, thread_ts=self._thread_ts_by_chat.get(chat_id), **message_fields
        )
        return str(response_body["ts"])

    async def call_api(self, api_method: str, **arguments: object) -> Any:
        headers = {"Authorization": f"Bearer {self.account['token']}"}
        if api_method == "apps.connections.open":
            # Not pooled: a network failure that breaks the WebSocket would also break this connection.
            headers = {"Authorization": f"Bearer {self.account['app_token']}", "Connection": "close"}
        request_body = {name: value for name, value in arguments.items() if value is not None}
        response = await self.http_client.post(
            f"https://slack.com/api/{api_method}", json=request_body, headers=headers
        )
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error:
            raise BotApiError(f"{api_method}: {response.status_code}", float(response.headers.get("Retry-After", 1)))
        response_body = response.json()
        if not response_body["ok"]:
            raise BotApiError(
                f"{api_method}: {response_body['error']}",
                1 if response_body["error"] in _TRANSIENT_ERROR_CODES else None,
            )
        return response_body

    def _parse_payload(self, payload: Mapping[str, Any]) -> IncomingMessage | None:
        if payload["type"] == "block_actions":
            chat_id, button_value = payload["channel"]["id"], payload["actions"][0]["value"]
            return IncomingMessage(payload["trigger_id"], chat_id, payload["user"]["id"], button_value, is_click=True)
        event = payload["event"]
        is_addressed = event["type"] == "app_mention" or event.get("channel_type") == "im"
        # Slack echoes the bot's own messages.
        if not is_addressed or event.get("subtype") not in (None, "file_share") or "bot_id" in event:
            return None
        self._thread_ts_by_chat[event["channel"]] = event.get("thread_ts")
        text = _LINK_PATTERN.sub(r"\1", event["text"].replace(f"<@{self.account['id']}>", ""))
        # Identify the message by channel and `ts`, because a redelivery has a new envelope ID.
        message_id = f"{event['channel']}:{event['ts']}"
        return IncomingMessage(message_id, event["channel"], event["user"], html.unescape(text).strip())


def _escape_text(text: str) -> str:
    return html.escape(text, quote=False)


def _build_blocks(text: str, button_options: Sequence[ButtonOption]) -> list[object]:
    buttons = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": _escape_text(label)[:_MAX_LABEL_LENGTH]},
            "value": button_value,
        }
        for label, button_value in button_options
    ]
    button_rows = [
        buttons[start_index : start_index + _MAX_BUTTONS_PER_ROW]
        for start_index in range(0, len(buttons), _MAX_BUTTONS_PER_ROW)
    ]
    text_block = {"type": "markdown", "text": convert_markdown(text)}
    return [text_block, *({"type": "actions", "elements": row} for row in button_rows)]


BOT = SlackBot
