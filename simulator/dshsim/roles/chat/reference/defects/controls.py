"""Defects in handling commands, button clicks, step texts and persistent API errors."""

from typing import Any

from dshsim.cordis import Json
from dshsim.roles.chat.reference.bots.bot import BotApiError
from dshsim.roles.chat.reference.bots.telegram import TelegramBot
from dshsim.roles.chat.reference.conversation import Conversation


class _MatchesCommandAnywhere(Conversation):
    """A request that contains the cancel command anywhere in its text is treated as that command."""

    async def handle_message_text(self, text: str | None) -> None:
        await super().handle_message_text("/stop" if "/stop" in (text or "") else text)


class _ClearsInbox(Conversation):
    """The agent is cancelled without `keepInbox`, which discards the web user's queued requests."""

    async def cancel_turn(self) -> None:
        self.bridge.ctx.get("agents").get(self.session_id).cancel({"kind": "user"})


class _OmitsCancelCause(Conversation):
    """The agent is cancelled with a cause that has no kind."""

    async def cancel_turn(self) -> None:
        self.bridge.ctx.get("agents").get(self.session_id).cancel({}, {"keepInbox": True})


class _ShowsLatestCall(Conversation):
    """An approval request shows the latest tool call, which with parallel calls may not be the one to approve."""

    def format_approval(self, request: Json) -> str:
        return super().format_approval(request | {"callId": next(reversed(self.turn.arguments_by_call_id))})


class _JoinsStepTexts(Conversation):
    """The texts of a turn's steps are joined with no separator, so adjacent words are merged."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await super().send_final_reply(["".join(texts)], end_reason)


class _IgnoresRetryAfter(TelegramBot):
    """On Telegram, a rate-limited send exhausts its retries before `retry_after` has elapsed."""

    _error_count = 0

    async def call_api(self, api_method: str, **parameters: Any) -> Any:
        try:
            return await super().call_api(api_method, **parameters)
        except BotApiError as error:
            self._error_count += 1
            raise BotApiError(str(error), 1 if self._error_count < 5 else None) from None


class _NeverAcknowledgesClicks(TelegramBot):
    """On Telegram, no callback query is answered, so the pressed button keeps its spinner."""

    async def call_api(self, api_method: str, **parameters: Any) -> Any:
        return None if api_method == "answerCallbackQuery" else await super().call_api(api_method, **parameters)


CONTROL_DEFECTS: dict[str, type[Conversation]] = {
    "matches-command-anywhere": _MatchesCommandAnywhere,
    "joins-step-texts": _JoinsStepTexts,
    "shows-latest-call": _ShowsLatestCall,
    "clears-inbox": _ClearsInbox,
    "omits-cancel-cause": _OmitsCancelCause,
}
TELEGRAM_DEFECTS: dict[str, type[TelegramBot]] = {
    "ignores-retry-after": _IgnoresRetryAfter,
    "never-acknowledges-clicks": _NeverAcknowledgesClicks,
}
