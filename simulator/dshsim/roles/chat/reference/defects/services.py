"""Defects that violate the rules of a specific chat service."""

from typing import Any

from dshsim.roles.chat.reference.bots.bot import Bot, BotApiError
from dshsim.roles.chat.reference.bots.dingtalk import DingTalkBot
from dshsim.roles.chat.reference.bots.feishu import FeishuBot
from dshsim.roles.chat.reference.bots.qq import QQBot
from dshsim.roles.chat.reference.bots.wecom import WecomBot
from dshsim.roles.chat.reference.bots.whatsapp import WhatsAppBot


class _WebhookOnly(DingTalkBot):
    """On DingTalk, a reply is lost once the session's webhook has expired."""

    async def send_without_webhook(self, chat_id: str, text: str) -> None:
        raise BotApiError("the webhook has expired")


class _SkipsTokenRefresh(FeishuBot):
    """On Feishu, a rejected access token is not refreshed."""

    def is_token_rejected(self, error: BotApiError) -> bool:
        return False


class _IgnoresCardExpiry(FeishuBot):
    """On Feishu, a streaming card is updated regardless of its age."""

    def is_card_stale(self, age_seconds: float) -> bool:
        return False


class _PassiveRepliesOnly(QQBot):
    """On QQ, a reply is lost once the passive reply window has expired."""

    async def send_without_reply(self, chat_id: str, body: dict[str, Any], error: BotApiError) -> None:
        raise error


class _CountsCharacters(WecomBot):
    """On WeCom, the size limit in bytes is treated as a limit in characters."""

    def compute_size(self, text: str) -> int:
        return len(text)


class _ProcessesOwnMessages(WhatsAppBot):
    """On WhatsApp, the echo of the bot's own message is treated as a request."""

    def is_own_message(self, message_id: str) -> bool:
        return False


class _PhoneMentionsOnly(WhatsAppBot):
    """On WhatsApp, a mention that identifies the account by its LID is ignored."""

    def is_own_jid(self, jid: str | None) -> bool:
        return jid == self.account["jid"]


class _KeepsMention(WhatsAppBot):
    """On WhatsApp, the mention stays in a group message, so an answer or a decision is not recognised."""

    def strip_mention(self, text: str, jid: str) -> str:
        return text


SERVICE_DEFECTS: dict[str, type[Bot]] = {
    "webhook-only": _WebhookOnly,
    "keeps-dead-token": _SkipsTokenRefresh,
    "endless-stream": _IgnoresCardExpiry,
    "passive-replies-only": _PassiveRepliesOnly,
    "counts-characters": _CountsCharacters,
    "hears-itself": _ProcessesOwnMessages,
    "phone-mentions-only": _PhoneMentionsOnly,
    "keeps-mention": _KeepsMention,
}
