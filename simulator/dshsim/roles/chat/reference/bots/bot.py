"""The interface of a chat service client. The bridge implements reconnection, retries, splitting and deduplication."""

import asyncio
import math
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import httpx

# Shared by all clients. It has no certificates, because loading them takes longer than a whole test case.
TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
REQUEST_TIMEOUT_SECONDS = 15


class BotApiError(Exception):
    """An error response from the chat service. `reason` contains no credentials.

    `retry_after` is the delay in seconds after which a retry may succeed, or None if the error is permanent.
    """

    def __init__(self, reason: str, retry_after: float | None = None, *, code: object = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.code = code


CONNECTION_ERRORS = (httpx.TransportError, OSError)
"""The transport-level exception types. `OSError` covers timeouts and closed WebSockets."""


@dataclass(frozen=True)
class IncomingMessage:
    """A message or button click received from a user."""

    id: str
    """The deduplication key, which stays the same when the service redelivers the message."""
    chat_id: str
    sender_id: str
    text: str | None
    """The message text without the bot mention, or the button's value for a click."""
    is_click: bool = False


class ButtonOption(NamedTuple):
    label: str
    value: str


class MessageStream(ABC):
    """A chat message that is updated in place as its text is generated."""

    @abstractmethod
    async def update_text(self, text: str, *, is_final: bool) -> None:
        """Replace the message's content with `text`, which must fit in one message. `is_final` ends the stream."""


class EditMessageStream(MessageStream):
    """A stream that posts one message and then edits it.

    `post_message` returns the message ID that `edit_message` takes. Edits are unreliable after `lifetime_seconds`, so
    later updates raise `BotApiError`.
    """

    def __init__(
        self,
        post_message: Callable[[str], Awaitable[str]],
        edit_message: Callable[[str, str], Awaitable[object]],
        lifetime_seconds: float = math.inf,
    ) -> None:
        self._post_message = post_message
        self._edit_message = edit_message
        self._lifetime_seconds = lifetime_seconds
        self._message_id: str | None = None
        self._posted_at = 0.0

    async def update_text(self, text: str, *, is_final: bool) -> None:
        if self._message_id is None:
            self._posted_at = get_loop_time()
            self._message_id = await self._post_message(text)
        elif get_loop_time() - self._posted_at > self._lifetime_seconds:
            raise BotApiError("the message is too old to edit")
        else:
            await self._edit_message(self._message_id, text)


class Bot(ABC):
    """The base class of chat service clients.

    Outgoing text is Markdown. On failure, methods raise `BotApiError` or one of `CONNECTION_ERRORS`.
    """

    max_message_size: ClassVar[int]
    has_buttons: ClassVar[bool] = False

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        self.http_client = http_client
        self.account = account

    def compute_size(self, text: str) -> int:
        """Return the size of `text` in the unit of `max_message_size`."""
        return len(text)

    @abstractmethod
    def listen(self) -> AsyncIterator[IncomingMessage]:
        """Connect and yield the messages addressed to the bot, acknowledging each immediately, until disconnected."""

    @abstractmethod
    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None: ...

    def create_stream(self, chat_id: str) -> MessageStream | None:
        """Return a new message stream for `chat_id`, or None if streaming is unavailable."""
        return None


class TokenBot(Bot):
    """A bot that authenticates with an access token, which the service may invalidate before it expires."""

    stale_token_code: ClassVar[object]

    async def call_api(self, http_method: str, path: str, **request_body: object) -> Any:
        """Send `request_body` to `path` with `http_method`. If the token is rejected, refresh it and retry once."""
        try:
            return await self.send_request(http_method, path, request_body)
        except BotApiError as error:
            if not self.is_token_rejected(error):
                raise
        await self.refresh_token()
        return await self.send_request(http_method, path, request_body)

    def is_token_rejected(self, error: BotApiError) -> bool:
        return error.code == self.stale_token_code

    @abstractmethod
    async def refresh_token(self) -> None: ...

    @abstractmethod
    async def send_request(self, http_method: str, path: str, request_body: Mapping[str, object]) -> Any: ...


def get_loop_time() -> float:
    return asyncio.get_running_loop().time()
