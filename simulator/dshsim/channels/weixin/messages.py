"""Reply windows, quotas and throttling of the bot's messages.

WeChat returns the same error code for every rejection, so the specific reason is recorded in the trace.
"""

import base64
import math
import re
import string
from dataclasses import dataclass, field, replace

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat
from dshsim.channels.markup.commonmark import Dialect, render_markdown
from dshsim.channels.wire.http import ApiError
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay

PREPARE_FAILED_MESSAGE = "prepare failed"

_MARKDOWN_DIALECT = Dialect(disabled_rules=("entity", "image", "reference"), visible_escapes=string.punctuation)
_OPEN_TAG_MARKDOWN_DIALECT = replace(_MARKDOWN_DIALECT, token_pattern=re.compile(r"<[^\n>]*+>?"))


class WeixinApiError(ApiError):
    def __init__(self, reason: str, errmsg: str = "") -> None:
        super().__init__(f"ret -2: {reason}", 200, {"ret": -2, "errmsg": errmsg} if errmsg else {"ret": -2})


@dataclass
class ReplyContext:
    """The start of the reply window of one user message, and the number of replies counted against its quota."""

    opened_at: float
    send_count: int = 0


@dataclass
class WeixinChatState:
    chat: Chat
    typing_ticket: str
    contexts: dict[str, ReplyContext] = field(default_factory=dict)
    """The reply contexts keyed by `context_token`, oldest first."""
    client_ids: set[str] = field(default_factory=set)


class WeixinMessageHandler:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._conversations: dict[str, WeixinChatState] = {}
        self._burst_limiter = SlidingWindow(channel.get_limit("throttle_rate"), 1)
        self._throttled_until = -math.inf

    def register_chat(self, user_id: str, chat: Chat) -> None:
        self._conversations[user_id] = WeixinChatState(chat, self._issue_token())

    def require_conversation(self, user_id: str) -> WeixinChatState:
        if user_id not in self._conversations:
            raise WeixinApiError("no such user")
        return self._conversations[user_id]

    def create_context(self, user_id: str) -> str:
        """Open a reply window for `user_id` and return its `context_token`."""
        context_token = self._issue_token()
        self._conversations[user_id].contexts[context_token] = ReplyContext(self._channel.kernel.now)
        self._conversations[user_id].chat.closed_since = math.inf
        return context_token

    def send_message(self, user_id: str, text: str, context_token: str, client_id: str) -> None:
        """Post `text` to `user_id` unless `client_id` is a duplicate. Raise `WeixinApiError` if a limit is exceeded."""
        conversation = self.require_conversation(user_id)
        if client_id and client_id in conversation.client_ids:
            self._channel.record_trace("shows nothing for a repeated client_id")
            return
        max_length = int(self._channel.get_limit("text_length"))
        if len(text) > max_length and "long-text-cut" not in self._channel.active_variants:
            raise WeixinApiError(f"the text is longer than {max_length} characters", PREPARE_FAILED_MESSAGE)
        reply_context = self._require_context_with_quota(conversation, context_token)
        if "account-throttle" in self._channel.active_variants:
            self._enforce_throttle()
        reply_context.send_count += 1
        if next(reversed(conversation.contexts.values())).send_count >= self._channel.get_limit("send_quota"):
            conversation.chat.closed_since = self._channel.kernel.now
        conversation.client_ids.add(client_id)
        dialect = (
            _OPEN_TAG_MARKDOWN_DIALECT
            if "angle-bracket-hides-text" in self._channel.active_variants
            else _MARKDOWN_DIALECT
        )
        conversation.chat.post_message(None, render_markdown(text[:max_length], dialect, lambda _: ""))

    def _require_context_with_quota(self, conversation: WeixinChatState, context_token: str) -> ReplyContext:
        """Return the context whose quota a send with `context_token` consumes, or raise `WeixinApiError`.

        An empty or unknown `context_token` selects the latest context.
        """
        channel = self._channel
        latest_context = next(reversed(conversation.contexts.values()), None)
        if latest_context is None or channel.has_expired(latest_context.opened_at, "reply_window"):
            raise WeixinApiError("the person has not written within the reply window", PREPARE_FAILED_MESSAGE)
        token_context = conversation.contexts.get(context_token)
        if (
            "short-lived-context" in channel.active_variants
            and token_context
            and channel.has_expired(token_context.opened_at, "context_lifetime")
        ):
            raise WeixinApiError("the context_token has expired", PREPARE_FAILED_MESSAGE)
        reply_context = (
            token_context if token_context and "quota-per-token" in channel.active_variants else latest_context
        )
        if reply_context.send_count >= channel.get_limit("send_quota"):
            raise WeixinApiError(
                f"the quota of {reply_context.send_count} replies to one message is spent", PREPARE_FAILED_MESSAGE
            )
        return reply_context

    def _enforce_throttle(self) -> None:
        now = self._channel.kernel.now
        if now >= self._throttled_until and acquire_or_get_delay(now, self._burst_limiter):
            self._throttled_until = now + self._channel.get_limit("throttle_time")
        if now < self._throttled_until:
            raise WeixinApiError("the account is throttled", PREPARE_FAILED_MESSAGE)

    def _issue_token(self) -> str:
        token = base64.b64encode(self._channel.kernel.get_rng("weixin").randbytes(24)).decode()
        self._channel.secrets.add(token)
        return token
