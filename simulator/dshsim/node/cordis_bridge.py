"""A `Context` backed by real Cordis, and the plugins that run on it. The counterpart of `shim/plugin.cjs`."""

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from dshsim.cordis import Dispose, JsError, Json, Listener, await_value
from dshsim.cordis.context import LogLevel
from dshsim.cordis.runtime import CordisRuntime
from dshsim.node.host_calls import HostCallHandler
from dshsim.node.host_listeners import HostListeners
from dshsim.node.js_object import DeferredCallback, JsObject, PendingEffect, invoke_js
from dshsim.node.link import NodeLink
from dshsim.node.mirror import Mirror
from dshsim.node.socket_bridge import SocketBridge


def serialize_runtime(runtime: CordisRuntime) -> Json:
    """Return `runtime` as the object that the shim expects."""
    return {
        "surfaceFile": str(runtime.surface_file),
        "variant": runtime.variant,
        "emulations": runtime.emulations,
        "timerService": runtime.timer_service,
        "rootServices": runtime.root_services,
    }


class CordisBridge:
    """The interface to Cordis in a Node process, for the duration of one case."""

    root: MirroredContext
    """The context on which the host provides its services and emits its events."""

    def __init__(self, link: NodeLink) -> None:
        self.link = link
        self.listened_events: set[str] = set()
        """The events that have had a listener other than those in `host_listeners`."""
        link.handlers["recordListener"] = self._record_listener
        self.host_ports: set[int] = set()
        self._sockets = SocketBridge(link)
        self.mirror = Mirror(link, lambda ctx: MirroredContext(self, ctx))
        HostCallHandler(link, self.mirror)
        self.host_listeners = HostListeners(link, self.mirror)
        self.shim: JsObject = self.mirror.from_js(link.send_request("beginCase"))

    @property
    def open_socket_descriptions(self) -> list[str]:
        """Descriptions of the listening ports and WebSockets that the plugin has open."""
        port_descriptions = [
            f"it still listened on port {port}" for port in sorted(self._sockets.listening_ports - self.host_ports)
        ]
        return port_descriptions + ["a WebSocket was still open"] * self._sockets.has_web_socket

    def disconnect(self) -> None:
        """Detach Node from the event loop and close its sockets, before the process exits in the middle of a case."""
        self.link.kernel.loop.peer = None
        self._sockets.close()

    def reseed(self) -> None:
        """Send Node a new random seed, so that no generated value repeats after a restart."""
        self.link.post_message("reseed", self.link.kernel.generate_uuid("node"))

    async def import_plugin(self, plugin_index: int, plugin_spec: Json, runtime: CordisRuntime | None) -> list[str]:
        """Import `plugin_spec` as the plugin at `plugin_index`, and return the packages that were replaced by stubs."""
        self.reseed()
        stubbed_packages: list[str] = await invoke_js(
            self.shim, "importPlugin", plugin_index, plugin_spec, runtime and serialize_runtime(runtime)
        )
        return stubbed_packages

    async def create_root(self, runtime: CordisRuntime) -> None:
        self.root = await invoke_js(self.shim, "createHostContext", serialize_runtime(runtime))
        self.root.is_permanent = True

    def set_root(self, ctx: MirroredContext) -> None:
        invoke_js(self.shim, "setRoot", ctx)
        self.root = ctx

    async def start_plugin(self, plugin_index: int, config: object) -> None:
        """Apply the plugin at `plugin_index` with `config`. Return early if the plugin has to wait for a service."""
        await invoke_js(self.shim, "startPlugin", plugin_index, config)

    async def wait_until_active(self, plugin_index: int) -> None:
        await invoke_js(self.shim, "waitUntilActive", plugin_index)

    def list_missing_services(self, plugin_index: int) -> list[str]:
        return list(invoke_js(self.shim, "listMissingServices", plugin_index))

    def list_config_keys(self, plugin_index: int) -> list[Json]:
        return list(invoke_js(self.shim, "listConfigKeys", plugin_index))

    async def unload_plugins(self) -> None:
        await invoke_js(self.shim, "unloadPlugins")

    def _record_listener(self, event: str, is_plugin_owned: bool) -> None:
        self.listened_events.add(event)
        if is_plugin_owned:
            self.link.kernel.trace.record_access(event)


class MirroredContext:
    """A `Context` that forwards to the Cordis context `ctx` in Node.

    An event that only the host listens to is dispatched in Python.
    """

    def __init__(self, cordis: CordisBridge, ctx: JsObject) -> None:
        self._cordis = cordis
        self._ctx = ctx
        self.is_permanent = False
        """Whether the context is active for the whole case. `on` then cannot fail, so it does not wait for Node."""

    @functools.cached_property
    def agent(self) -> object | None:
        agent: object | None = self._invoke_shim("getScopeAgent")
        return agent

    def provide(self, services: Mapping[str, object]) -> None:
        self._invoke_shim("provide", services)

    def get(self, name: str) -> Any:
        return invoke_js(self._ctx, "get", name)

    def on(self, event: str, listener: Listener, *, prepend: bool = False) -> Dispose:
        if self.is_permanent:
            return self._cordis.host_listeners.add_listener(self._ctx, event, listener, prepend=prepend)
        dispose: Dispose = invoke_js(self._ctx, "on", event, listener, {"prepend": prepend})
        return dispose

    def has_listeners(self, event: str) -> bool:
        return event in self._cordis.listened_events or event in self._cordis.host_listeners

    def emit(self, event: str, *args: object, target_agent: object = None, is_vetoable: bool = False) -> None:
        if self._needs_node(event):
            self._invoke_shim("emit", target_agent, event, args, is_vetoable)
            return
        for listener in self._cordis.host_listeners.list_listeners(event):
            try:
                self._cordis.host_listeners.call_listener(listener, *args)
            except JsError as error:
                if is_vetoable:
                    raise
                self.log("warn", f'a listener of "{event}" failed: {error.stack}')

    async def serial(self, event: str, *args: object, target_agent: object = None) -> Any:
        if self.has_listeners(event):
            return await self._invoke_shim("dispatch", target_agent, "serial", event, args)
        return None

    async def waterfall(
        self, event: str, *args: object, default_handler: Callable[[], Any], target_agent: object = None
    ) -> Any:
        if self._needs_node(event):
            return await await_value(
                self._invoke_shim("dispatch", target_agent, "waterfall", event, [*args, default_handler])
            )
        if event in self._cordis.host_listeners:
            return await await_value(self._cordis.host_listeners.run_waterfall(event, args, default_handler))
        return await await_value(default_handler())

    def effect(self, setup: Callable[[], Dispose]) -> Dispose:
        dispose: Dispose = self._invoke_shim("addDisposer", setup())
        return dispose

    def create_effect_result(self, disposer: Callable[[], None]) -> object:
        return PendingEffect(self._ctx, DeferredCallback(disposer))

    def create_sibling(self, inject: Sequence[str], *, is_plugin_owned: bool = False) -> Awaitable[MirroredContext]:
        sibling_context: Awaitable[MirroredContext] = invoke_js(
            self._cordis.shim, "createContext", inject, is_plugin_owned
        )
        return sibling_context

    def create_scope(self, agent: object, properties: Mapping[str, object]) -> MirroredContext:
        scoped_context: MirroredContext = self._invoke_shim("createScope", agent, properties)
        return scoped_context

    def list_settings_row_ids(self) -> list[str]:
        return list(invoke_js(self._cordis.shim, "listSettingsRowIds"))

    async def dispose(self) -> None:
        await self._invoke_shim("dispose")

    def log(self, level: LogLevel, text: str) -> None:
        invoke_js(self._ctx.logger, level, "%s", text)

    def serve_http(self, listener: Listener) -> int:
        """Start a Node HTTP server that calls `listener(req, res)`, and return its port."""
        port = int(invoke_js(self._cordis.shim, "serveHttp", listener))
        self._cordis.host_ports.add(port)
        return port

    def create_fetch_listener(self, fetch: Listener, origin: str) -> Listener:
        """Return a `serve_http` listener that calls `fetch`, a function from a `Request` to a `Response`."""
        listener: Listener = invoke_js(self._cordis.shim, "createFetchListener", fetch, origin)
        return listener

    def _needs_node(self, event: str) -> bool:
        """Return whether a listener other than the host's may observe a dispatch of `event`."""
        listened_events = self._cordis.listened_events
        return event in listened_events or ("internal/dispatch" in listened_events and self.has_listeners(event))

    def _invoke_shim(self, method: str, *args: object) -> Any:
        return invoke_js(self._cordis.shim, method, self._ctx, *args)
