"""Outgoing messages for one chat: splitting to the size limit, retries, and streaming of slow replies."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator, Sequence

from dshsim.roles.chat.reference.bots.bot import (
    CONNECTION_ERRORS,
    Bot,
    BotApiError,
    ButtonOption,
    MessageStream,
    get_loop_time,
)
from dshsim.roles.chat.reference.markdown import split_markdown

_REFRESH_INTERVAL_SECONDS = 2
_RETRY_DELAYS_SECONDS = (1, 2, 4, 8, 16, 16)
_MIN_BOUNDARY_RATIO = 0.85
"""The fraction of the maximum length at which the search for a whitespace split point starts."""
_MAX_DRAFT_SIZE_RATIO = 0.6
"""The maximum draft size as a fraction of the size limit: below any split point, as some streams are append-only."""


class Outbox:
    """The sender of the messages and drafts of one chat."""

    stream_lifetime_seconds: float = 240
    """The age at which a stream is finalized. The shortest stream timeout of any service is 5 minutes."""

    def __init__(self, bot: Bot, chat_id: str) -> None:
        self.bot = bot
        self.chat_id = chat_id
        self.stream: MessageStream | None = None
        self._stream_opened_at = 0.0
        self._draft_updated_at: float | None = None
        self._finalized_length = 0
        """The length of the text prefix already delivered by a finalized stream."""

    @property
    def has_draft(self) -> bool:
        return bool(self.stream or self._finalized_length)

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        """Send `text` in as many messages as the size limit requires, with `buttons` on the last one."""
        message_texts = list(self.split_text(text))
        for part_number, message_text in enumerate(message_texts, start=1):
            part_buttons = buttons if part_number == len(message_texts) else ()
            await self.call_with_retry(functools.partial(self.bot.send, self.chat_id, message_text, part_buttons))

    async def update_draft(self, text: str) -> None:
        """Show the partial `text` in the draft. Errors are ignored, because `finalize_draft` sends the full text."""
        current_time = get_loop_time()
        if self._draft_updated_at is None:
            self._draft_updated_at = current_time
        if (
            current_time - self._draft_updated_at < _REFRESH_INTERVAL_SECONDS
            or self._finalized_length
            or not text.strip()
        ):
            return
        self._draft_updated_at = current_time
        if self.stream and current_time - self._stream_opened_at > self.stream_lifetime_seconds:
            await self._end_stream(text)
        elif self.bot.compute_size(text) <= _MAX_DRAFT_SIZE_RATIO * self.bot.max_message_size:
            if not self.stream:
                self.stream, self._stream_opened_at = self.bot.create_stream(self.chat_id), current_time
            if self.stream:
                with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                    await self.stream.update_text(text, is_final=False)

    async def finalize_draft(self, text: str) -> None:
        """End the draft's stream with the complete `text`, and send any undelivered remainder as new messages."""
        await self._end_stream(text)
        _, remaining_text = split_markdown(text, self._finalized_length)
        self.reset_draft()
        await self.send(remaining_text)

    def reset_draft(self) -> None:
        self.stream, self._draft_updated_at, self._finalized_length = None, None, 0

    def split_text(self, text: str) -> Iterator[str]:
        while text.strip():
            message_text, text = split_markdown(text, self._find_split_index(text))
            if message_text.strip():
                yield message_text

    async def call_with_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        """Call `operation`, retrying connection errors and transient API errors with exponential backoff."""
        for delay_seconds in _RETRY_DELAYS_SECONDS:
            try:
                return await operation()
            except (BotApiError, *CONNECTION_ERRORS) as error:
                min_delay_seconds = error.retry_after if isinstance(error, BotApiError) else 0
                if min_delay_seconds is None:
                    raise
                await asyncio.sleep(max(min_delay_seconds, delay_seconds))
        return await operation()

    def _find_split_index(self, text: str) -> int:
        """Return the length of the first part of `text`, preferring a paragraph, line or word boundary."""
        max_length = self.bot.max_message_size
        while True:
            split_index = len(text) if len(text) <= max_length else _find_boundary(text, max_length)
            part_size = self.bot.compute_size(split_markdown(text, split_index)[0])
            if part_size <= self.bot.max_message_size:
                return split_index
            max_length = split_index * self.bot.max_message_size // part_size

    async def _end_stream(self, text: str) -> None:
        stream, self.stream = self.stream, None
        if stream:
            split_index = self._find_split_index(text)
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                await self.call_with_retry(
                    functools.partial(stream.update_text, split_markdown(text, split_index)[0], is_final=True)
                )
                self._finalized_length = split_index


def _find_boundary(text: str, max_length: int) -> int:
    for separator in "\n\n", "\n", " ":
        if (separator_index := text.rfind(separator, int(_MIN_BOUNDARY_RATIO * max_length), max_length)) >= 0:
            return separator_index + len(separator)
    return max_length
