"""DingTalk's session webhooks: the temporary reply URL that each inbound message includes."""

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat
from dshsim.channels.dingtalk.errors import CamelCaseBody, build_legacy_api_error, build_message_rate_error
from dshsim.channels.dingtalk.markup import MARKDOWN_DIALECT
from dshsim.channels.dingtalk.tokens import generate_secret
from dshsim.channels.markup.commonmark import render_markdown
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay

HOST = "oapi.dingtalk.com"
PATH = "/robot/sendBySession"
_UNMODELLED_MESSAGE_TYPES = ("link", "actionCard", "feedCard", "image", "file", "audio", "video")
_SUCCESS_RESPONSE = {"errcode": 0, "errmsg": "ok"}


class _TextContent(CamelCaseBody):
    content: str = ""


class _MarkdownContent(CamelCaseBody):
    title: str = ""
    """The preview text in the chat list. It is not displayed in the chat."""
    text: str = ""


class _Mentions(CamelCaseBody):
    at_user_ids: list[str | None] | None = None


class _ReplyRequest(CamelCaseBody):
    msgtype: str
    text: _TextContent | None = None
    markdown: _MarkdownContent | None = None
    at: _Mentions | None = None


class SessionWebhookApi:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._sessions: dict[str, tuple[Chat, int]] = {}
        self._rate_limiters: dict[Chat, SlidingWindow] = {}

    def create_webhook(self, chat: Chat) -> Json:
        """Create a session webhook for `chat`, and return the message fields with its URL and expiry time."""
        session_id = generate_secret(self._channel)
        expires_at_ms = self._channel.kernel.unix_ms + round(self._channel.get_limit("webhook_lifetime") * 1000)
        self._sessions[session_id] = chat, expires_at_ms
        webhook_url = self._channel.build_url("https", HOST, f"{PATH}?session={session_id}")
        return {"sessionWebhook": webhook_url, "sessionWebhookExpiredTime": expires_at_ms}

    async def send_message(self, call: ApiCall) -> Json:
        chat, expires_at_ms = self._sessions.get(call.request.query.get("session", ""), (None, 0))
        if chat is None or self._channel.kernel.unix_ms > expires_at_ms:
            raise build_legacy_api_error(300001, "session 不存在")
        reply_request = call.decode_body(_ReplyRequest)
        if reply_request.msgtype in _UNMODELLED_MESSAGE_TYPES:
            self._channel.halt_unmodelled(f"webhook message of type {reply_request.msgtype}")
        elif reply_request.msgtype != "empty":
            text = self._resolve_mentions(self._render_text(reply_request), reply_request.at or _Mentions())
            self._enforce_rate_limit(chat)
            async with self._channel.faults.intercept_delivery("webhooks: send"):
                chat.post_message(None, text)
                chat.record_notice("title", reply_request.markdown.title if reply_request.markdown else "")
        return _SUCCESS_RESPONSE

    def _render_text(self, reply_request: _ReplyRequest) -> str:
        match reply_request:
            case _ReplyRequest(msgtype="text", text=_TextContent(content=text)) if text:
                return self._validate_size(text)
            case _ReplyRequest(msgtype="markdown", markdown=_MarkdownContent(title=title, text=text)) if title and text:
                return render_markdown(self._validate_size(text), MARKDOWN_DIALECT)
            case _ReplyRequest(msgtype="text" | "markdown"):
                raise build_legacy_api_error(40035, f"缺少参数 {reply_request.msgtype}")
        raise build_legacy_api_error(400105, "不支持的消息类型")

    def _validate_size(self, text: str) -> str:
        if len(text.encode()) > (max_bytes := self._channel.get_limit("webhook_bytes")):
            raise build_legacy_api_error(460101, f"message too long, exceed {max_bytes:g} bytes")
        return text

    def _enforce_rate_limit(self, chat: Chat) -> None:
        messages_per_minute = self._channel.get_limit("webhook_rate")
        if acquire_or_get_delay(
            self._channel.kernel.now, self._rate_limiters.setdefault(chat, SlidingWindow(messages_per_minute, 60))
        ):
            raise build_message_rate_error(messages_per_minute)

    def _resolve_mentions(self, text: str, mentions: _Mentions) -> str:
        for user_id in mentions.at_user_ids or ():
            if person := self._channel.people_by_id.get(user_id or ""):
                text = text.replace(f"@{user_id}", f"@{person.display_name}")
        return text
