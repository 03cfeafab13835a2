"""Simulated file I/O latency. While real DSH awaits its I/O, a plugin's I/O completes the same number of operations.

Each constant is the number of sequential operations of the real call, as measured under the shim on a small store.
"""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, cast

from dshsim.cordis import returns_promise
from dshsim.kernel.loop import VirtualLoop

LOG_APPEND_OPERATIONS = 6
LOG_STAT_OPERATIONS = 4
LOG_READ_OPERATIONS = 15
STORE_LIST_OPERATIONS = 8
DOCUMENT_WRITE_OPERATIONS = 10
WORKSPACE_CREATE_OPERATIONS = 26


async def wait_for_io(operation_count: int) -> None:
    """Wait for `operation_count` sequential I/O operations. Do not suspend if it is 0."""
    if operation_count:
        await _get_loop().queue_io(operation_count)


def settle_after_io[T](completed_future: asyncio.Future[T], operation_count: int) -> asyncio.Future[T]:
    """Return a future that receives the result of `completed_future` after `operation_count` I/O operations."""
    loop = _get_loop()
    deferred_future: asyncio.Future[T] = loop.create_future()
    loop.queue_io(operation_count).add_done_callback(lambda _: copy_future_result(completed_future, deferred_future))
    return deferred_future


def returns_promise_after_io[**P, T](
    operation_count: int,
) -> Callable[[Callable[P, T]], Callable[P, asyncio.Future[T]]]:
    """Return a decorator like `returns_promise` whose promise settles after `operation_count` I/O operations."""

    def decorate_function(function: Callable[P, T]) -> Callable[P, asyncio.Future[T]]:
        @functools.wraps(function)
        def call_with_io_delay(*args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
            return settle_after_io(returns_promise(function)(*args, **kwargs), operation_count)

        return call_with_io_delay

    return decorate_function


def copy_future_result(source_future: asyncio.Future[Any], target_future: asyncio.Future[Any]) -> None:
    """Copy the result or exception of the completed `source_future` to `target_future`, unless that is cancelled."""
    error = source_future.exception()
    if not target_future.cancelled():
        target_future.set_exception(error) if error else target_future.set_result(source_future.result())


def _get_loop() -> VirtualLoop:
    return cast(VirtualLoop, asyncio.get_running_loop())
