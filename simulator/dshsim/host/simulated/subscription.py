"""A stream of frames that the host pushes and one client reads."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from typing import Self

from dshsim.cordis import Json


class Subscription:
    """An async iterator over pushed frames. Closing it also ends a pending read."""

    def __init__(self, initial_frames: Iterable[Json], on_close: Callable[[Subscription], None]) -> None:
        self._frames = deque(initial_frames)
        self._on_close = on_close
        self._changed_event = asyncio.Event()
        self._is_closed = False

    def push(self, frame: Json) -> None:
        self._frames.append(frame)
        self._changed_event.set()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._on_close(self)
            self._changed_event.set()

    async def aclose(self) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Json:
        while not self._frames:
            if self._is_closed:
                raise StopAsyncIteration
            self._changed_event.clear()
            await self._changed_event.wait()
        return self._frames.popleft()
