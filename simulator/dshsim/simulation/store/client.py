"""Calls the host's session store API and measures the cost: virtual time if simulated, file operations if real."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from dshsim.cordis import await_value
from dshsim.cordis.objects import to_js_name
from dshsim.errors import CouldNotRun, NotApplicable
from dshsim.host.registry import get_host_shape, is_real_host
from dshsim.host.store.generated_sessions import GeneratedSession
from dshsim.node.installation import SHIM_DIRECTORY
from dshsim.node.js_object import invoke_js
from dshsim.session_files import VERSION_BY_FORMAT
from dshsim.simulation.runtime import CaseRuntime
lazy from dshsim.host.real.host import RealHost

_CALL_TIMEOUT_SECONDS = 86_400
_DISK_LATENCY_MS = 1


class CallCost(NamedTuple):
    amount: int
    unit: str

    def __str__(self) -> str:
        return f"{self.amount} {self.unit}"


class SeededStore(Protocol):
    """The generated sessions of a case."""

    @property
    def root(self) -> Path: ...

    @property
    def sessions(self) -> Sequence[GeneratedSession]: ...


class StoreClient:
    """A synchronous client for the session store services of the host."""

    def __init__(self, runtime: CaseRuntime, store: SeededStore) -> None:
        self._store = store
        self.runtime = runtime
        self.is_real = is_real_host(runtime.matrix_entry.host)

    @functools.cached_property
    def sessions(self) -> list[GeneratedSession]:
        """The generated sessions whose log format the host supports."""
        runtime = self.runtime
        runtime.start()
        max_version = get_host_shape(runtime.matrix_entry.host, runtime.host.real_version).traits.log_format
        if supported_sessions := [
            session for session in self._store.sessions if VERSION_BY_FORMAT[session.format] <= max_version
        ]:
            return supported_sessions
        raise NotApplicable("the store holds no session in a format that this host knows")

    def get_method(self, method_path: str) -> Callable[..., Any]:
        """Return a blocking wrapper for the service method `method_path`, such as `sessionPersistence.stat`.

        Raise `NotApplicable` if the host has no such method.
        """
        self.runtime.start()
        service_name, _, method_name = method_path.partition(".")

        def find_method() -> Any:
            return getattr(self.runtime.ctx.get(service_name), method_name, None)

        if not self.runtime.kernel.call_on_loop(find_method):
            raise NotApplicable(f"this host has no {to_js_name(method_path)}")

        async def call_method(*args: object) -> Any:
            return await await_value(getattr(self.runtime.ctx.get(service_name), method_name)(*args))

        return lambda *args: self.runtime.kernel.run_until_complete(call_method(*args), timeout=_CALL_TIMEOUT_SECONDS)

    def measure_call(self, method_path: str, *args: object) -> tuple[Any, CallCost]:
        """Call the service method `method_path` with `args`, and return the result and the cost of the call."""
        method, initial_cost = self.get_method(method_path), self.get_total_cost()
        return_value = method(*args)
        call_cost = CallCost(self.get_total_cost() - initial_cost, "file operations" if self.is_real else "virtual ms")
        if self.is_real and not call_cost.amount:
            raise CouldNotRun(f"{to_js_name(method_path)} made no call of fs.promises, so its cost cannot be counted")
        return return_value, call_cost

    def slow_down_disk(self) -> None:
        """Make a real host's file operations take virtual time, so that other events can interleave with them."""
        if self.is_real:
            monitor = self._file_operation_monitor
            self.runtime.kernel.call_on_loop(lambda: setattr(monitor, "delay_ms", _DISK_LATENCY_MS))
            self.runtime.outcome.measurements.append(
                f"each file operation was made to take {_DISK_LATENCY_MS} virtual ms"
            )

    def get_total_cost(self) -> int:
        """Return the cumulative cost: file operations on a real host, virtual milliseconds on a simulated one."""
        if not self.is_real:
            return self.runtime.kernel.loop.now_ms
        monitor = self._file_operation_monitor
        return int(self.runtime.kernel.call_on_loop(lambda: monitor.count))

    @functools.cached_property
    def _file_operation_monitor(self) -> Any:
        runtime = self.runtime
        runtime.start()

        async def install_monitor() -> Any:
            reflection_api = cast("RealHost", runtime.host).cordis.shim.reflection
            await invoke_js(reflection_api, "mount", runtime.ctx, (SHIM_DIRECTORY / "file-operations.cjs").as_uri())
            monitor = runtime.ctx.get("dshsimFileOperations")
            monitor.watch(str(self._store.root))
            return monitor

        return runtime.kernel.run_until_complete(install_monitor())
