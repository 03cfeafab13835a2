"""Execution of one step's tool calls. Adjacent concurrency-safe calls overlap; results are logged in call order."""

import asyncio
from collections import deque
from collections.abc import Sequence

from dshsim.cordis import AbortSignal, JsError, Json
from dshsim.host.simulated.core.tool_call import ToolCall

_MAX_CONCURRENT_CALLS = 10


async def run_tool_calls(tool_calls: Sequence[ToolCall], signal: AbortSignal) -> bool:
    """Run `tool_calls`, skipping those not started when `signal` aborts. Return whether a tool concluded the turn."""
    pending_calls, is_concluded = deque(tool_calls), False
    while pending_calls:
        if len(pending_calls) > 1 and pending_calls[0].is_concurrent:
            is_concluded |= await _run_concurrently(pending_calls, signal)
        else:
            tool_call = pending_calls.popleft()
            tool_call.log_call()
            is_concluded |= await tool_call.commit(await tool_call.run())
        while pending_calls and signal.aborted:
            pending_calls.popleft().skip()
    return is_concluded


async def _run_concurrently(pending_calls: deque[ToolCall], signal: AbortSignal) -> bool:
    started_calls: deque[tuple[ToolCall, asyncio.Task[Json | JsError]]] = deque()
    is_concluded = False
    while True:
        running_tasks = [task for _, task in started_calls if not task.done()]
        has_capacity = len(running_tasks) < _MAX_CONCURRENT_CALLS and not (started_calls and signal.aborted)
        if started_calls and started_calls[0][1].done():
            tool_call, task = started_calls.popleft()
            is_concluded |= await tool_call.commit(task.result())
            if signal.aborted and not started_calls:
                return is_concluded
        elif pending_calls and has_capacity and pending_calls[0].is_concurrent:
            tool_call = pending_calls.popleft()
            tool_call.log_call()
            started_calls.append((tool_call, asyncio.create_task(tool_call.run())))
        elif running_tasks:
            await asyncio.wait(running_tasks, return_when=asyncio.FIRST_COMPLETED)
        else:
            return is_concluded
