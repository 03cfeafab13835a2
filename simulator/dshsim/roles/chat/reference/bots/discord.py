"""The Discord client."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from dshsim.roles.chat.reference.bots.bot import (
    CONNECTION_ERRORS,
    BotApiError,
    ButtonOption,
    EditMessageStream,
    IncomingMessage,
    MessageStream,
)
from dshsim.roles.chat.reference.bots.gateway import GatewayBot
from dshsim.roles.chat.reference.markdown import URL_PATTERN, MarkdownSyntax, convert_markdown

_MAX_LABEL_LENGTH = 80
_SPECIAL_CHARACTER_PATTERN = re.compile(rf"{URL_PATTERN}|(?P<special>[\\`*_~|<\[]|^[#>-])")
_MARKDOWN_SYNTAX = MarkdownSyntax(
    escape=lambda text: _SPECIAL_CHARACTER_PATTERN.sub(
        lambda match: f"\\{match[0]}" if match["special"] else match[0], text
    ),
    has_only_backtick_fences=True,
)


class DiscordBot(GatewayBot):
    max_message_size = 2000
    has_buttons = True
    intents = 1 << 9 | 1 << 12
    """The guild and direct message intents. Messages that address the bot need no privileged intent."""

    def compute_size(self, text: str) -> int:
        return len(convert_markdown(text, _MARKDOWN_SYNTAX))

    async def get_gateway_url(self) -> str:
        url = (
            self.ready_payload["resume_gateway_url"]
            if self.ready_payload
            else (await self.call_api("GET", "gateway/bot"))["url"]
        )
        return f"{url}/?v=10&encoding=json"

    async def get_gateway_token(self) -> str:
        return self.account["token"]

    async def handle_event(self, event_type: str, event_data: Any) -> IncomingMessage | None:
        if event_type == "MESSAGE_CREATE" and self.is_addressed_to_bot(event_data):
            text = event_data["content"].replace(f"<@{self.account['id']}>", "").strip()
            return IncomingMessage(event_data["id"], event_data["channel_id"], event_data["author"]["id"], text)
        if event_type == "INTERACTION_CREATE":
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                await self.call_api("POST", f"interactions/{event_data['id']}/{event_data['token']}/callback", type=6)
            sender_id = event_data.get("member", event_data)["user"]["id"]
            return IncomingMessage(
                event_data["id"], event_data["channel_id"], sender_id, event_data["data"]["custom_id"], is_click=True
            )
        return None

    def is_addressed_to_bot(self, message: dict[str, Any]) -> bool:
        """Return whether `message` is from a human user and either mentions the bot or is a direct message.

        The gateway also delivers the bot's own messages and messages between users.
        """
        is_mentioned = any(user["id"] == self.account["id"] for user in message["mentions"])
        return not message["author"].get("bot") and (is_mentioned or "guild_id" not in message)

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        button_components = [
            {"type": 2, "style": 1, "label": label[:_MAX_LABEL_LENGTH], "custom_id": button_value}
            for label, button_value in buttons
        ]
        action_rows = [{"type": 1, "components": button_components}] if button_components else []
        await self.write_message("POST", f"channels/{chat_id}/messages", text, components=action_rows)

    def create_stream(self, chat_id: str) -> MessageStream:
        path = f"channels/{chat_id}/messages"
        return EditMessageStream(
            lambda text: self.write_message("POST", path, text),
            lambda message_id, text: self.write_message("PATCH", f"{path}/{message_id}", text),
        )

    async def write_message(self, http_method: str, path: str, text: str, **extra_fields: Any) -> str:
        """Send `text` to `path` with `http_method`, which creates or edits a message. Return the message ID.

        Mentions are disabled, so no user is notified.
        """
        content = convert_markdown(text, _MARKDOWN_SYNTAX)
        return str(
            (await self.call_api(http_method, path, content=content, allowed_mentions={"parse": []}, **extra_fields))[
                "id"
            ]
        )

    async def call_api(self, http_method: str, path: str, **request_body: Any) -> Any:
        url, headers = f"https://discord.com/api/v10/{path}", {"Authorization": f"Bot {self.account['token']}"}
        response = await self.http_client.request(http_method, url, headers=headers, json=request_body or None)
        response_body = response.json() if response.content else {}
        if response.is_success:
            return response_body
        error_message = f"{response.status_code} {response_body.get('message')}"
        raise BotApiError(error_message, 1 if response.is_server_error else response_body.get("retry_after"))


BOT = DiscordBot
