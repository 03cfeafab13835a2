"""A Python subject: a module with `inject` and `apply(ctx, config)`, run on the kernel's own loop."""

import asyncio
import contextlib
import importlib.util
import os
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import freezegun
import httpx

from dshsim.cordis import Context, JsError, await_value
from dshsim.cordis.local_context import LocalContext
from dshsim.cordis.runtime import CordisRuntime
from dshsim.errors import DshsimError, SubjectFault
from dshsim.kernel import EPOCH_MS, Kernel
from dshsim.kernel.httpx_client import HttpxMemoryTransport
from dshsim.loader.subject import PluginSource, Subject
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.node.cordis_bridge import CordisBridge
lazy from dshsim.loader.python_sandbox.sandbox import PythonSandbox, install_patches

_DSHSIM_DIRECTORY = Path(__file__).parents[1]
_EPOCH_DATETIME = datetime.fromtimestamp(EPOCH_MS / 1000, UTC).replace(tzinfo=None)
_UNPATCHED_MODULES = [
    # The timeouts of these modules, and aiohttp's connection pool, need real time.
    *("_pytest", "aiohttp", "concurrent", "execnet", "filelock", "selectors", "subprocess"),
    # freezegun reads every attribute of a module, which would resolve their lazy imports.
    *("dshsim", "faker"),
]
"""Prefixes of the modules in which freezegun does not replace clocks that were imported by name."""
# By default, freezegun returns real time if one of those modules is on the call stack, and dshsim always is.
freezegun.api.call_stack_inspection_limit = 0


class PythonSubject(Subject):
    """A Python plugin. Its httpx clients and servers use the in-memory network; `time` and `datetime` are virtual."""

    _ctx: Context
    _module: ModuleType

    def __init__(self, source: PluginSource, apply: Callable[..., Any] | None = None) -> None:
        super().__init__(source)
        self._replacement_apply = apply
        self._code: CodeType | None = None
        self._transport: HttpxMemoryTransport | None = None
        # The httpx and clock patches stay active across cases, until `restore_patches()`.
        self._patches: contextlib.ExitStack | None = None
        # The reference subjects are part of dshsim and use only simulated paths and hosts, so they need no sandbox.
        is_reference = source.directory.is_relative_to(_DSHSIM_DIRECTORY.resolve())
        self._sandbox = None if is_reference else PythonSandbox(source, self.programs, self._is_subject_file)

    def boot(
        self,
        kernel: Kernel,
        temporary_directories: TemporaryDirectories,
        env: Mapping[str, str],
        platform: CordisBridge | CordisRuntime,
    ) -> Context:
        self._kernel = kernel
        if self._patches is None:
            self._patches = contextlib.ExitStack()
            self._patches.enter_context(_redirect_httpx(self._send_request))
            self._patches.enter_context(_use_utc_time_zone())
            self._clock = self._patches.enter_context(freezegun.freeze_time(_EPOCH_DATETIME, ignore=_UNPATCHED_MODULES))
            if self._sandbox:
                self._patches.enter_context(install_patches())
        self._sync_clock(kernel.loop.now_ms)
        kernel.loop.on_time_advanced = self._sync_clock
        kernel.on_uncaught_error, kernel.is_subject_error = self._report_uncaught_error, self._is_subject_error
        self._transport = self._transport or HttpxMemoryTransport(kernel)
        if self._sandbox:
            self._sandbox.start(kernel, temporary_directories, env)
        self._module = self._run_phase("import", _run_plugin_code(self._import_module))
        self._root: Context = platform.root if isinstance(platform, CordisBridge) else LocalContext(kernel)
        return self._root

    def stop(self) -> None:
        """Stop the simulated process. The next `boot` executes the entry file again."""
        if self._sandbox:
            self._sandbox.stop()

    @property
    def is_idle(self) -> bool:
        return not self.list_leaked_resources(0)

    def list_leaked_resources(self, since_timestamp: float) -> list[str]:
        code_objects = (getattr(task.get_coro(), "cr_code", None) for task in asyncio.all_tasks(self._kernel.loop))
        subject_code_objects = (code for code in code_objects if code and self._is_subject_file(code.co_filename))
        port_descriptions = [
            f"it still listened on port {server.port}" for server in self._kernel.loop.servers if server.is_serving()
        ]
        return port_descriptions + sorted(f"its task {code.co_qualname} still ran" for code in subject_code_objects)

    def release(self) -> None:
        self.stop()
        if self._transport:
            self._kernel.loop.call_soon(self._transport.close_connections)
            self._kernel.loop.run_until_condition(bool, self._kernel.loop.now_ms)
        self._transport = None

    def restore_patches(self) -> None:
        if self._patches:
            self._patches.close()
            self._patches = None

    async def _start_plugin(self, plugin_index: int, config: Mapping[str, object]) -> None:
        self._ctx = await self._root.create_sibling((), is_plugin_owned=True)
        if self._query_missing_services(plugin_index):
            await asyncio.Event().wait()
        await _run_plugin_code(lambda: (self._replacement_apply or self._module.apply)(self._ctx, config))

    async def _wait_until_active(self, plugin_index: int) -> None:
        """Return immediately, because a Python subject has no companions to wait for."""

    async def _dispose_plugins(self) -> None:
        await _run_plugin_code(self._ctx.dispose)

    def _query_missing_services(self, plugin_index: int) -> list[str]:
        return [
            service_name for service_name in getattr(self._module, "inject", ()) if self._ctx.get(service_name) is None
        ]

    def _import_module(self) -> ModuleType:
        spec: Any = importlib.util.spec_from_file_location("dshsim_subject", self.source.entry)
        module = importlib.util.module_from_spec(spec)
        self._code = self._code or spec.loader.get_code(spec.name)
        exec(self._code, vars(module))
        return module

    async def _send_request(self, request: httpx.Request) -> httpx.Response:
        assert self._transport
        return await self._transport.handle_async_request(request)

    def _sync_clock(self, now_ms: int) -> None:
        # `move_to` would validate and convert its argument twice, on every advance of the clock.
        self._clock.time_to_freeze = _EPOCH_DATETIME + timedelta(milliseconds=now_ms)

    def _is_subject_error(self, error: BaseException) -> bool:
        frame_file_names = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        return not isinstance(error, DshsimError) and any(map(self._is_subject_file, frame_file_names))

    def _is_subject_file(self, file_name: str) -> bool:
        """Return whether `file_name` belongs to the subject, excluding a virtual environment in its directory."""
        if not file_name.startswith(str(self.source.directory)):
            return False
        file_path, plugin_directory = Path(file_name), self.source.directory
        is_dshsim_file = file_path.is_relative_to(_DSHSIM_DIRECTORY) and not plugin_directory.is_relative_to(
            _DSHSIM_DIRECTORY
        )
        return (
            file_path.is_relative_to(plugin_directory)
            and not is_dshsim_file
            and "site-packages" not in file_path.relative_to(plugin_directory).parts
        )

    def _report_uncaught_error(self, error: BaseException) -> None:
        if self._is_subject_error(error):
            self._kernel.halt(SubjectFault(f"the plugin threw an uncaught error\n{_format_error(error)}"))
        else:
            self._kernel.halt_on_internal_error(error)


@contextlib.contextmanager
def _redirect_httpx(send_request: Callable[[httpx.Request], Awaitable[httpx.Response]]) -> Iterator[None]:
    """Pass each request of httpx's asynchronous network transport to `send_request`."""
    transport_class: Any = httpx.AsyncHTTPTransport
    original_method = transport_class.handle_async_request
    transport_class.handle_async_request = staticmethod(send_request)
    try:
        yield
    finally:
        transport_class.handle_async_request = original_method


@contextlib.contextmanager
def _use_utc_time_zone() -> Iterator[None]:
    """Set the process's time zone to UTC. freezegun applies the local zone to `time.localtime`, but not `datetime`."""
    reload_time_zone = getattr(time, "tzset", lambda: None)  # Windows has no `tzset`.
    original_zone = os.environ.get("TZ")
    os.environ["TZ"] = "UTC"
    reload_time_zone()
    try:
        yield
    finally:
        os.environ.pop("TZ", None)
        if original_zone is not None:
            os.environ["TZ"] = original_zone
        reload_time_zone()


async def _run_plugin_code(callback: Callable[[], Any]) -> Any:
    try:
        return await await_value(callback())
    except DshsimError:
        raise
    except Exception as error:
        raise JsError(str(error), stack=_format_error(error)) from error


def _format_error(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error}\n    at {frame.name} ({frame.filename}:{frame.lineno})"
