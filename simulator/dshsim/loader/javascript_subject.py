"""A JavaScript plugin, on real Cordis in a Node process that is restored after each case."""

import functools
from collections.abc import Callable, Mapping

from dshsim.cordis import Context, Json
from dshsim.cordis.runtime import CordisRuntime
from dshsim.errors import CouldNotRun, SubjectFault
from dshsim.kernel import Kernel
from dshsim.loader.overlay_link import attach_overlay
from dshsim.loader.subject import LIFECYCLE_TIMEOUT_SECONDS, PluginLoadError, PluginSource, Subject
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.node.cordis_bridge import CordisBridge
from dshsim.node.installation import ShimInstallation, install_shim
from dshsim.node.link import NodeLink
from dshsim.node.process import NodeProcess, ProcessOptions
from dshsim.node.stack_traces import strip_internal_frames
from dshsim.utils.text_files import require_utf8_names

_IMPORT_WATCHDOG_FACTOR = 3
_NODE_START_WATCHDOG_FACTOR = 10
"""No plugin code runs while Node starts, so a slow start must not fail the case."""


class JsSubject(Subject):
    _cordis: CordisBridge

    def __init__(self, source: PluginSource) -> None:
        super().__init__(source)
        self._installation: ShimInstallation | CouldNotRun | None = None
        self._process: NodeProcess | None = None
        """The process of the current case on a simulated host."""
        self._runtime: CordisRuntime | None = None
        self.should_defer_env = False
        """Whether to set a case's variables after Node has started. The process is then reused if they change,
        but variables that configure Node itself have no effect."""

    def boot(
        self,
        kernel: Kernel,
        temporary_directories: TemporaryDirectories,
        env: Mapping[str, str],
        platform: CordisBridge | CordisRuntime,
    ) -> Context:
        self._kernel = kernel
        for source in self.source.load_order:
            if source.blocking_reason:
                raise CouldNotRun(source.blocking_reason)
            require_utf8_names(source.entry)
        if isinstance(platform, CordisBridge):
            self._cordis = platform
            attach_overlay(platform.link, temporary_directories.overlay, self.source)
            self._import_plugins(None)
            return platform.root
        process = self.process_pool.acquire(
            ProcessOptions(
                self._ensure_installation(),
                cwd=temporary_directories.workspace,
                env={**temporary_directories.env, **({} if self.should_defer_env else env)},
                programs=self.programs,
                watchdog_seconds=kernel.watchdog.timeout_seconds,
            )
        )
        try:
            with kernel.watchdog.scale_timeout(_NODE_START_WATCHDOG_FACTOR):
                self._cordis = kernel.call_on_loop(lambda: CordisBridge(NodeLink(kernel, process)))
        except BaseException:
            process.close()
            raise
        self._process = process
        if self.should_defer_env:
            self._cordis.link.post_message("setEnv", dict(env))
        attach_overlay(self._cordis.link, temporary_directories.overlay, self.source)
        self._import_plugins(platform)
        kernel.run_until_complete(self._cordis.create_root(platform))
        return self._cordis.root

    def stop(self) -> None:
        if self._process:
            self._cordis.disconnect()
            self._release_process(is_restart=True)
            self._kernel.run_until_idle()

    def list_config_keys(self) -> list[Json]:
        """Return the keys that the plugin's `Config` schema declares. The plugin must already be imported."""
        return self._kernel.call_on_loop(lambda: self._cordis.list_config_keys(len(self.source.companions)))

    @property
    def is_idle(self) -> bool:
        # A real host has its own timers and ports, which cannot be distinguished from the plugin's.
        return not self._process or not (
            self._cordis.open_socket_descriptions or self._cordis.link.next_timer_ms is not None
        )

    def list_leaked_resources(self, since_timestamp: float) -> list[str]:
        if not self._process:
            return []
        timers = self._list_recurring_timers(since_timestamp, is_background=False)
        return self._cordis.open_socket_descriptions + [
            f"a timer still ran: {timer['description']}" for timer in timers
        ]

    def list_background_timers(self, since_timestamp: float) -> list[tuple[str, Callable[[], object]]]:
        timers = self._list_recurring_timers(since_timestamp, is_background=True)
        fire_timer = functools.partial(self._cordis.link.send_request, "fireTimer")
        return [(timer["description"], functools.partial(fire_timer, timer["id"])) for timer in timers]

    def list_timeout_due_times(self) -> list[float]:
        return (
            [due_ms / 1000 for due_ms in self._cordis.link.send_request("listTimeoutDueTimes")] if self._process else []
        )

    def list_process_listeners(self, min_count: int) -> list[str]:
        listeners = self._cordis.link.send_request("listProcessListeners", min_count) if self._process else ()
        return [
            f'each activation left a listener of "{event_name}" on process: {listener_source}'
            for event_name, listener_source in listeners
        ]

    def _list_recurring_timers(self, since_timestamp: float, *, is_background: bool) -> list[Json]:
        timers = self._cordis.link.send_request("listRecurringTimers", since_timestamp * 1000) if self._process else ()
        return [timer for timer in timers if timer["isBackground"] == is_background]

    def release(self) -> None:
        if self._process:
            self._release_process(is_restart=False)

    def restore_patches(self) -> None:
        """Do nothing, because a JavaScript subject does not patch the Python process."""

    async def _start_plugin(self, plugin_index: int, config: Mapping[str, object]) -> None:
        await self._cordis.start_plugin(plugin_index, config)

    async def _wait_until_active(self, plugin_index: int) -> None:
        await self._cordis.wait_until_active(plugin_index)

    def _query_missing_services(self, plugin_index: int) -> list[str]:
        return self._cordis.list_missing_services(plugin_index)

    async def _dispose_plugins(self) -> None:
        await self._cordis.unload_plugins()

    def _ensure_installation(self) -> ShimInstallation:
        if self._installation is None:
            try:
                self._installation = install_shim()
            except CouldNotRun as error:
                self._installation = error
        if isinstance(self._installation, CouldNotRun):
            raise CouldNotRun(str(self._installation))
        return self._installation

    def _import_plugins(self, runtime: CordisRuntime | None) -> None:
        self._runtime = runtime
        self._cordis.link.handlers["recordHostModule"] = self._kernel.trace.record_access
        self._cordis.link.handlers["fiberFailed"] = self._handle_fiber_failure
        stubs_per_plugin = [
            self._import_plugin(plugin_index, source) for plugin_index, source in enumerate(self.source.load_order)
        ]
        self.stubbed_modules = list(
            dict.fromkeys(package_name for stubbed_packages in stubs_per_plugin for package_name in stubbed_packages)
        )

    def _import_plugin(self, plugin_index: int, source: PluginSource) -> list[str]:
        bundle = source.bundle
        plugin_spec = {
            "directory": str(source.directory),
            "entry": str(source.entry),
            "standIns": source.profile.plugin.stand_ins,
            "dependencies": source.dependencies,
            "rows": bundle.rows,
            "mainId": bundle.main_id,
            "mainName": bundle.main_name,
            "files": {row_name: file_path and str(file_path) for row_name, file_path in bundle.files.items()},
            "unconditionalNames": bundle.unconditional_names,
        }
        try:
            with self._kernel.watchdog.scale_timeout(_IMPORT_WATCHDOG_FACTOR):
                return self._run_phase(
                    "import", self._cordis.import_plugin(plugin_index, plugin_spec, self._runtime), plugin_index
                )
        except TimeoutError:
            raise PluginLoadError(
                f"importing {self._format_plugin_label(plugin_index)} has not finished"
                f" after {LIFECYCLE_TIMEOUT_SECONDS} virtual seconds"
            ) from None

    def _handle_fiber_failure(self, plugin_index: int, fiber_name: str, stack: str) -> None:
        if "fibers" not in self.source.profile.checks.off:
            summary = f'the fiber "{fiber_name}" of {self._format_plugin_label(plugin_index)} fails to activate'
            self._kernel.halt(SubjectFault(f"{summary}: {strip_internal_frames(stack)}"))

    def _release_process(self, *, is_restart: bool) -> None:
        self._process = None
        self.process_pool.release(self._cordis.link, is_restart=is_restart)
