"""The plugin under test, and its lifecycle within a case."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dshsim.cordis import Context, JsError
from dshsim.cordis.runtime import CordisRuntime
from dshsim.errors import SubjectFault
from dshsim.kernel import Kernel
from dshsim.loader.bundle import Bundle
from dshsim.loader.compatibility import DshRequirements
from dshsim.loader.host_packages import is_package_missing
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.node.cordis_bridge import CordisBridge
from dshsim.node.process_pool import ProcessPool
from dshsim.node.stack_traces import strip_internal_frames
from dshsim.profile.schema import Profile

LIFECYCLE_TIMEOUT_SECONDS = 60
"""The virtual-time timeout of each lifecycle phase: import, activation, connection and unloading."""


@dataclass(frozen=True)
class PluginSource:
    """A plugin's files, metadata and profile."""

    name: str
    version: str
    directory: Path
    entry: Path
    profile: Profile
    profile_path: Path | None
    defect: str | None = None
    dependencies: tuple[str, ...] = ()
    """The packages that are resolved from the plugin's own installation, even if DSH also provides them."""
    blocking_reason: str | None = None
    """The reason that the plugin cannot run on this machine, or None."""
    companions: tuple[PluginSource, ...] = ()
    bundle: Bundle = field(default_factory=Bundle)
    requirements: DshRequirements = field(default_factory=DshRequirements)

    @property
    def display_name(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def load_order(self) -> tuple[PluginSource, ...]:
        return (*self.companions, self)


class PluginLoadError(SubjectFault):
    """Raised when the plugin fails to load on this host, before it receives its config."""


class ApplyTimeoutError(SubjectFault):
    """Raised when the plugin's `apply` times out. The plugin may still work if its main loop runs inside `apply`."""


class Subject(ABC):
    """The plugin under test, one instance per worker.

    A case calls `boot`, `activate`, `unload` if no error occurred, and always `release`.
    """

    _kernel: Kernel

    def __init__(self, source: PluginSource) -> None:
        self.source = source
        self.stubbed_modules: list[str] = []
        self.process_pool = ProcessPool()
        """The Node processes in which the plugin runs, on simulated and real hosts."""

    @property
    def programs(self) -> list[str]:
        return [program for source in self.source.load_order for program in source.profile.plugin.programs]

    def check_compatibility(self, dsh_version: str) -> None:
        """Raise `PluginLoadError` if DSH `dsh_version` rejects the plugin or a companion, or lacks their packages."""
        for plugin_index, source in enumerate(self.source.load_order):
            if rejection_reason := source.requirements.find_rejection_reason(
                f"{source.name}@{source.version}", dsh_version
            ):
                raise PluginLoadError(
                    f"DSH refuses to load {self._format_plugin_label(plugin_index)}: {rejection_reason}"
                )
            for package in source.bundle.required_host_packages:
                if is_package_missing(package, dsh_version):
                    raise PluginLoadError(
                        f"the bundle of {self._format_plugin_label(plugin_index)} mounts {package},"
                        " which this DSH lacks"
                    )

    @abstractmethod
    def boot(
        self,
        kernel: Kernel,
        temporary_directories: TemporaryDirectories,
        env: Mapping[str, str],
        platform: CordisBridge | CordisRuntime,
    ) -> Context:
        """Import the plugin, and return the host's context. `platform` is the result of `Host.launch`."""

    @abstractmethod
    def stop(self) -> None:
        """Simulate the exit of the host's process during a case. Files are kept, and `boot` is called again."""

    def activate(self, *configs: Mapping[str, object]) -> None:
        """Apply the plugins with `configs`, in load order.

        Each plugin is applied before the next, unless it waits for a service, which a later plugin may provide.
        """
        awaited_count = len(configs) if self._should_await_apply else len(self.source.companions)
        for plugin_index, config in enumerate(configs):
            if plugin_index < awaited_count:
                self._await_activation({plugin_index: self._start_plugin(plugin_index, config)})
            else:
                self._kernel.spawn_task(
                    self._translate_js_errors("activate", self._start_plugin(plugin_index, config), plugin_index)
                )
                self._kernel.run_until_idle()
        if awaited_count:
            self._await_activation(
                {plugin_index: self._wait_until_active(plugin_index) for plugin_index in range(awaited_count)}
            )

    def list_missing_services(self) -> list[str]:
        """Return the services that the plugin or its child plugins inject and the host does not provide."""
        return self._kernel.call_on_loop(lambda: self._query_missing_services(len(self.source.companions)))

    def unload(self) -> bool:
        """Unload the plugins, and return whether they finished within `LIFECYCLE_TIMEOUT_SECONDS`."""
        try:
            self._run_phase("unload", self._dispose_plugins())
        except TimeoutError:
            self._kernel.trace.add_note(
                f"The plugin had not finished unloading after {LIFECYCLE_TIMEOUT_SECONDS} virtual seconds."
            )
            return False
        return True

    @property
    @abstractmethod
    def is_idle(self) -> bool:
        """Whether the unloaded plugin certainly has no pending work. Determined without a request to its process."""

    def list_background_timers(self, since_timestamp: float) -> list[tuple[str, Callable[[], object]]]:
        """Return a description and a trigger function for each recurring timer that the `leftovers` check omits."""
        return []

    def list_timeout_due_times(self) -> list[float]:
        """Return the virtual times, in seconds, at which the plugin's pending timeouts are due."""
        return []

    def list_process_listeners(self, min_count: int) -> list[str]:
        """Describe the listeners on `process` that are registered at least `min_count` times."""
        return []

    @abstractmethod
    def list_leaked_resources(self, since_timestamp: float) -> list[str]:
        """Describe the unloaded plugin's open resources. A timeout counts only if set since `since_timestamp`."""

    @abstractmethod
    def release(self) -> None:
        """Detach the subject from the kernel of the current case."""

    @abstractmethod
    def restore_patches(self) -> None:
        """Revert the monkey patches that the subject has applied to this Python process."""

    @abstractmethod
    async def _start_plugin(self, plugin_index: int, config: Mapping[str, object]) -> None:
        """Apply the plugin at `plugin_index` in the load order with `config`, unless an injected service is missing."""

    @abstractmethod
    async def _wait_until_active(self, plugin_index: int) -> None: ...

    @abstractmethod
    def _query_missing_services(self, plugin_index: int) -> list[str]: ...

    @abstractmethod
    async def _dispose_plugins(self) -> None: ...

    @property
    def _should_await_apply(self) -> bool:
        return "activation" not in self.source.profile.checks.off

    def _await_activation(self, awaitables: Mapping[int, Awaitable[None]]) -> None:
        activation_tasks = {
            plugin_index: self._kernel.loop.create_task(self._translate_js_errors("activate", awaitable, plugin_index))
            for plugin_index, awaitable in awaitables.items()
        }
        try:
            self._kernel.run_until_complete(
                asyncio.shield(asyncio.gather(*activation_tasks.values())), timeout=LIFECYCLE_TIMEOUT_SECONDS
            )
        except TimeoutError:
            faults = [
                self._build_activation_fault(plugin_index)
                for plugin_index, task in activation_tasks.items()
                if not task.done()
            ]
            raise type(faults[-1])("\n".join(map(str, faults))) from None

    def _build_activation_fault(self, plugin_index: int) -> SubjectFault:
        summary = f"{self._format_plugin_label(plugin_index)} does not activate"
        if missing_services := self._kernel.call_on_loop(lambda: self._query_missing_services(plugin_index)):
            return PluginLoadError(
                f"{summary}: it waits for ever on {', '.join(missing_services)}, which this host does not provide"
            )
        timeout_message = f"{summary}: its apply() has not returned after {LIFECYCLE_TIMEOUT_SECONDS} virtual seconds"
        if plugin_index < len(self.source.companions):
            return SubjectFault(timeout_message)
        self._kernel.trace.add_note(
            "DSH does not finish starting until it has. If the plugin works from inside apply(), "
            'put checks.off = ["activation"] in the profile to test the rest.'
        )
        return ApplyTimeoutError(timeout_message)

    def _run_phase[T](self, phase: str, awaitable: Awaitable[T], plugin_index: int = -1) -> T:
        return self._kernel.run_until_complete(
            self._translate_js_errors(phase, awaitable, plugin_index), timeout=LIFECYCLE_TIMEOUT_SECONDS
        )

    async def _translate_js_errors[T](self, phase: str, awaitable: Awaitable[T], plugin_index: int) -> T:
        try:
            return await awaitable
        except JsError as error:
            fault_class = PluginLoadError if phase == "import" else SubjectFault
            raise fault_class(
                f"{self._format_plugin_label(plugin_index)} fails to {phase}: {strip_internal_frames(error.stack)}"
            ) from None

    def _format_plugin_label(self, plugin_index: int) -> str:
        source = self.source.load_order[plugin_index]
        return "the plugin" if source is self.source else f"the companion plugin {source.name}"
