"""The Telegram client."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from dshsim.roles.chat.reference.bots.bot import (
    REQUEST_TIMEOUT_SECONDS,
    Bot,
    BotApiError,
    ButtonOption,
    EditMessageStream,
    IncomingMessage,
    MessageStream,
)

_POLL_TIMEOUT_SECONDS = 25


class TelegramBot(Bot):
    max_message_size = 4096
    has_buttons = True
    _update_offset = 0

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        while True:
            for update in await self.call_api("getUpdates", offset=self._update_offset, timeout=_POLL_TIMEOUT_SECONDS):
                self._update_offset, update_id = update["update_id"] + 1, str(update["update_id"])
                if message := update.get("message"):
                    text = message.get("text", "").removeprefix(f"@{self.account['username']} ")
                    yield IncomingMessage(update_id, str(message["chat"]["id"]), str(message["from"]["id"]), text)
                elif callback_query := update.get("callback_query"):
                    chat_id = str(callback_query["message"]["chat"]["id"])
                    yield IncomingMessage(
                        update_id, chat_id, str(callback_query["from"]["id"]), callback_query["data"], is_click=True
                    )
                    await self.call_api("answerCallbackQuery", callback_query_id=callback_query["id"])

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        keyboard_rows = [[{"text": label, "callback_data": button_value}] for label, button_value in buttons]
        markup_fields = {"reply_markup": {"inline_keyboard": keyboard_rows}} if keyboard_rows else {}
        await self._post_message(chat_id, text, **markup_fields)

    def create_stream(self, chat_id: str) -> MessageStream:
        return EditMessageStream(partial(self._post_message, chat_id), partial(self._edit_message, chat_id))

    async def call_api(self, api_method: str, **parameters: Any) -> Any:
        url = f"https://api.telegram.org/bot{self.account['token']}/{api_method}"
        response = await self.http_client.post(
            url, json=parameters, timeout=parameters.get("timeout", 0) + REQUEST_TIMEOUT_SECONDS
        )
        response_body = response.json()
        if response_body["ok"]:
            return response_body["result"]
        retry_after = 1 if response.is_server_error else response_body.get("parameters", {}).get("retry_after")
        raise BotApiError(f"{api_method}: {response_body['description']}", retry_after, code=response.status_code)

    async def _post_message(self, chat_id: str, text: str, **extra_fields: object) -> str:
        return str((await self.call_api("sendMessage", chat_id=chat_id, text=text, **extra_fields))["message_id"])

    async def _edit_message(self, chat_id: str, message_id: str, text: str) -> None:
        try:
            await self.call_api("editMessageText", chat_id=chat_id, message_id=int(message_id), text=text)
        except BotApiError as error:
            if "message is not modified" not in str(error):
                raise


BOT = TelegramBot
