"""Defects in delivering text to a chat."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from http import HTTPStatus

from dshsim.roles.chat.reference.bots.bot import CONNECTION_ERRORS, BotApiError, ButtonOption
from dshsim.roles.chat.reference.outbox import Outbox

DELIVERY_DEFECTS: dict[str, type[Outbox]] = {}


class _DeliveryDefect(Outbox):
    def __init_subclass__(cls, name: str) -> None:
        DELIVERY_DEFECTS[name] = cls


class _NoRetry(_DeliveryDefect, name="no-retry"):
    """A failed send is not retried, so one transient error loses the reply."""

    async def call_with_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        await operation()


class _ResendsWholeReply(_DeliveryDefect, name="resends-whole-reply"):
    """After an error in one part of a long reply, all its parts are sent again."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        async def send_all_parts() -> None:
            for part in self.split_text(text):
                await self.bot.send(self.chat_id, part, buttons)

        await self.call_with_retry(send_all_parts)


class _ResendsSlowRequest(_DeliveryDefect, name="resends-when-slow"):
    """A slow send is repeated every second while the first request is still in flight."""

    async def call_with_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        first_attempt = asyncio.ensure_future(super().call_with_retry(operation))
        while (await asyncio.wait([first_attempt], timeout=1))[1]:
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                await operation()
        await first_attempt


class _RetriesWithoutBackOff(_DeliveryDefect, name="retries-without-pause"):
    """A failed send is retried 100 times at 10 requests per second, regardless of the error."""

    async def call_with_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        for _ in range(100):
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                return await operation()
            await asyncio.sleep(0.1)
        return await operation()


class _IgnoresApiError(_DeliveryDefect, name="refusal-as-delivered"):
    """A send that the service rejects is treated as delivered."""

    async def call_with_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        with contextlib.suppress(BotApiError):
            await operation()


class _ReportsUnknownOutcome(_DeliveryDefect, name="reports-unknown-outcome"):
    """A send that fails with HTTP 502 is reported instead of retried, a behaviour that the profile does not claim."""

    async def call_with_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        async def call_and_report_bad_gateway() -> None:
            try:
                await operation()
            except BotApiError as error:
                if error.code != HTTPStatus.BAD_GATEWAY:
                    raise
                await self.bot.send(self.chat_id, "The delivery of a message could not be confirmed.")

        await super().call_with_retry(call_and_report_bad_gateway)


class _InfiniteStreamLifetime(_DeliveryDefect, name="endless-stream"):
    """A stream is updated regardless of its age."""

    stream_lifetime_seconds = math.inf


class _SplitsByCodeUnits(_DeliveryDefect, name="cuts-emoji"):
    """A long reply is split by UTF-16 code units, even inside an emoji's surrogate pair."""

    def split_text(self, text: str) -> Iterator[str]:
        encoded_text, part_byte_count = text.encode("utf-16-le"), 2 * 1000
        return (
            encoded_text[start_offset : start_offset + part_byte_count].decode("utf-16-le", "replace")
            for start_offset in range(0, len(encoded_text), part_byte_count)
        )
