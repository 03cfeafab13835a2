"""An async generator with JavaScript's semantics."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Self

from dshsim.cordis import Json


class JsAsyncGenerator:
    """An async generator whose operations are serialized: `return()` waits for a pending read to complete."""

    def __init__(self, frame_generator: AsyncGenerator[Json]) -> None:
        self._frame_generator = frame_generator
        self._lock = asyncio.Lock()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Json:
        async with self._lock:
            return await anext(self._frame_generator)

    async def aclose(self) -> None:
        async with self._lock:
            await self._frame_generator.aclose()
