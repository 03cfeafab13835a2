"""The clock, network, trace and seed of one test case, and the synchronous API that runs its event loop."""

import asyncio
import ctypes
import itertools
import random
import threading
import traceback
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from dshsim.errors import CouldNotRun, DshsimError, WatchdogTimeoutError
from dshsim.kernel.loop import VirtualLoop
from dshsim.kernel.memory_server import MemoryServer
from dshsim.kernel.network import MemoryNetwork
from dshsim.kernel.trace import Trace
from dshsim.kernel.watchdog import Watchdog

EPOCH_MS = 1_788_220_800_000
"""The start time of every test case, 2026-09-01 00:00:00 UTC, in Unix milliseconds."""

DEADLINE_DAYS = 7
DEFAULT_WATCHDOG_SECONDS = 10.0


class _StallInterrupt(SystemExit):
    """Interrupts a busy loop in Python code. asyncio propagates `SystemExit`, which `except Exception` ignores."""


class NetworkedLoop(VirtualLoop):
    """A virtual-time event loop whose asyncio connections and servers use the in-memory network."""

    network: MemoryNetwork
    servers: tuple[MemoryServer, ...] = ()

    async def create_server(self, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        if options.get("sock"):
            return await super().create_server(protocol_factory, **options)
        server = MemoryServer(self.network, int(port or 0), protocol_factory, tls=bool(options.get("ssl")))
        self.servers = (*filter(MemoryServer.is_serving, self.servers), server)
        return server

    async def create_connection(self, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        protocol = protocol_factory()
        return self.network.connect(host, port, protocol, tls=bool(options.get("ssl"))), protocol

    async def sock_connect(self, sock: Any, address: Any) -> None:
        raise OSError("real sockets are closed to a simulation")

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        raise OSError("real DNS is closed to a simulation")


class Kernel:
    """The event loop, network, trace, random generators and watchdog of one test case."""

    _loop_class = NetworkedLoop

    def __init__(self, seed: int = 0, *, watchdog_seconds: float = DEFAULT_WATCHDOG_SECONDS) -> None:
        self.seed = seed
        self.loop = loop = self._loop_class()
        self.trace = Trace(loop.get_timestamp_ms, on_read=loop.count_volatile_read)
        self.network = loop.network = MemoryNetwork(loop, self.trace)
        self.halt_error: DshsimError | None = None
        self.on_uncaught_error: Callable[[BaseException], None] = self.halt_on_internal_error
        self.is_subject_error: Callable[[BaseException], bool] = lambda error: False
        """A predicate for whether an exception originates in the code of a Python subject."""
        self.on_stall: Callable[[], None] = self.interrupt_loop_thread
        """The stall handler, which is called on the watchdog's thread."""
        self._rng_by_stream: dict[str, random.Random] = {}
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._run_counter = itertools.count()
        self._current_run_id: int | None = None
        self._thread_id = threading.get_ident()
        loop.set_exception_handler(self._report_uncaught_error)
        # Created last, because the watchdog's thread reads this kernel's state from this point on.
        self.watchdog = Watchdog(watchdog_seconds, self._get_progress, lambda: self.on_stall())

    @property
    def now(self) -> float:
        """The virtual time since the start of the test case, in seconds."""
        return self.loop.time()

    @property
    def unix_ms(self) -> int:
        return EPOCH_MS + self.loop.now_ms

    def get_rng(self, stream_name: str) -> random.Random:
        """Return the seeded random generator for `stream_name`. Streams are independent of each other."""
        self.loop.count_volatile_read()
        if stream_name not in self._rng_by_stream:
            self._rng_by_stream[stream_name] = random.Random(f"{self.seed}:{stream_name}")
        return self._rng_by_stream[stream_name]

    def generate_uuid(self, stream_name: str) -> str:
        return str(uuid.UUID(int=self.get_rng(stream_name).getrandbits(128), version=4))

    def spawn_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine` as a background task of the simulator. An exception in it halts the test case."""
        task = self.loop.create_task(coroutine)
        self._tasks[task] = None
        task.add_done_callback(self._on_task_done)
        return task

    def halt(self, error: DshsimError) -> None:
        """End the test case with `error`, from any point in the simulation. Only the first error is kept."""
        if self.halt_error is None:
            self.halt_error = error
            if self.loop.is_running():
                self.loop.stop()

    def halt_on_internal_error(self, error: BaseException) -> None:
        """Halt with `error`, wrapped in `CouldNotRun` with its traceback unless it is a `DshsimError`."""
        if not isinstance(error, DshsimError):
            error = CouldNotRun(
                "dshsim itself failed; please report this:\n" + "".join(traceback.format_exception(error))
            )
        self.halt(error)

    def run_until(self, condition: Callable[[], object], *, timeout: float) -> bool:
        """Run until `condition()` is true, for at most `timeout` virtual seconds, and return whether it is true."""
        limit_ms = self.loop.now_ms + round(timeout * 1000)
        if limit_ms > DEADLINE_DAYS * 86_400_000:
            raise CouldNotRun(f"this would pass the virtual deadline of {DEADLINE_DAYS} days; wait for less")
        if self.halt_error is None:
            self._current_run_id = next(self._run_counter)
            try:
                self.loop.run_until_condition(condition, limit_ms)
            except _StallInterrupt as interrupt:
                frame = traceback.extract_tb(interrupt.__traceback__)[-1]
                self.halt(self.create_stall_error(f"{frame.name} ({frame.filename}:{frame.lineno})"))
            except KeyboardInterrupt:
                # The interrupt may have occurred during an exchange with the peer, so the peer must not be used again.
                self.halt(CouldNotRun("interrupted"))
                raise
            finally:
                self._current_run_id = None
        if self.halt_error:
            raise self.halt_error
        return bool(condition())

    def advance_time(self, seconds: float) -> None:
        self.run_until(bool, timeout=seconds)

    def run_until_idle(self) -> None:
        """Run all work that is ready, without advancing the virtual clock."""
        self.advance_time(0)

    def call_on_loop[T](self, callback: Callable[[], T]) -> T:
        """Call `callback` on the loop at the current virtual time, run until idle, and return its result."""

        async def invoke_callback() -> T:
            return callback()

        return self.run_until_complete(invoke_callback(), timeout=0)

    def run_until_complete[T](self, awaitable: Awaitable[T], *, timeout: float = 60) -> T:
        """Return the result of `awaitable`. After `timeout` virtual seconds, cancel it and raise `TimeoutError`."""
        future = asyncio.ensure_future(awaitable, loop=self.loop)
        future.add_done_callback(lambda completed_future: completed_future.cancelled() or completed_future.exception())
        if not self.run_until(future.done, timeout=timeout):
            future.cancel()
            raise TimeoutError(f"not done after {timeout:g} virtual seconds")
        return future.result()

    def create_stall_error(self, location: str | None) -> WatchdogTimeoutError:
        return WatchdogTimeoutError(
            f"the plugin spins or blocks: the virtual clock stood still for {self.watchdog.timeout_seconds:g} s"
            " of real time" + (f"\nat {location}" if location else "")
        )

    def interrupt_loop_thread(self) -> None:
        """Raise `_StallInterrupt` in the loop's thread. During a blocking call, it is raised when the call returns."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread_id), ctypes.py_object(_StallInterrupt))

    def close(self) -> None:
        self.watchdog.close()
        loop = self.loop
        loop.peer = loop.on_time_advanced = None
        loop.set_exception_handler(lambda *_: None)
        self.halt_error = self.halt_error or CouldNotRun("this case has ended")
        self.network.close()
        for task in asyncio.all_tasks(loop):
            task.cancel()
        loop.run_until_condition(bool, loop.now_ms)
        loop.close()

    def _get_progress(self) -> tuple[int, int] | None:
        run_id = self._current_run_id
        return None if run_id is None else (run_id, self.loop.get_timestamp_ms())

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self.halt_on_internal_error(error)

    def _report_uncaught_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if isinstance(error := context.get("exception"), Exception):
            self.on_uncaught_error(error)
