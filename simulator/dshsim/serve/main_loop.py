"""Runs a `SimulationServer` on the wall clock until SIGINT or SIGTERM."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Callable, Sequence

from dshsim.channels import CHANNELS
from dshsim.cordis import Json
from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.host.registry import is_real_host, normalize_host_name
from dshsim.serve.server import SimulationServer
from dshsim.serve.wall_clock import WallClockKernel

_TICK_INTERVAL_SECONDS = 0.1


def serve_until_interrupted(
    channel_names: Sequence[str],
    host_name: str,
    port: int,
    *,
    on_start: Callable[[Json], None],
    on_tick: Callable[[WallClockKernel], None],
) -> None:
    """Serve `channel_names` (all channels if empty) and `host_name`, with the control API on `port`.

    `on_start` receives the description of the endpoints. `on_tick` is called periodically, and once at the end.
    """
    unique_channel_names = list(dict.fromkeys(channel_names or CHANNELS))
    for channel_name in unique_channel_names:
        if channel_name not in CHANNELS:
            raise create_unknown_name_error("channel", channel_name, CHANNELS)
    if is_real_host(host_name):
        raise UsageError(
            f"only a simulated host can be served, got {host_name}. Start a real DSH separately from the chat fakes."
        )
    normalized_host_name = normalize_host_name(host_name)
    with contextlib.closing(WallClockKernel()) as kernel:
        server_task = kernel.loop.create_task(
            _run_server(kernel, unique_channel_names, normalized_host_name, port, on_start, on_tick)
        )
        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(
                signal_number, lambda *_: server_task.done() or kernel.loop.call_soon_threadsafe(server_task.cancel)
            )
        kernel.loop.run_until_condition(server_task.done, sys.maxsize)
        if not server_task.cancelled():
            server_task.result()


async def _run_server(
    kernel: WallClockKernel,
    channel_names: list[str],
    host_name: str,
    port: int,
    on_start: Callable[[Json], None],
    on_tick: Callable[[WallClockKernel], None],
) -> None:
    with contextlib.closing(SimulationServer(kernel, channel_names, host_name, port)) as server:
        await server.start()
        on_start(server.get_info())
        while True:
            try:
                await asyncio.sleep(_TICK_INTERVAL_SECONDS)
            finally:
                on_tick(kernel)
