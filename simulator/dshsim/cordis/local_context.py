"""The `Context` implementation for a Python subject on a simulated host, which runs without Node and Cordis."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dshsim.cordis.context import Dispose, Listener, LogLevel
from dshsim.cordis.objects import Service, await_plugin, call_plugin, to_js_name, use_caller_context
from dshsim.cordis.values import JsError, await_value
from dshsim.kernel import Kernel


class LocalContext:
    def __init__(
        self, kernel: Kernel, parent: LocalContext | None = None, *, agent: object = None, is_plugin_owned: bool = False
    ) -> None:
        self.agent = agent
        self._kernel = kernel
        self._is_plugin_owned = is_plugin_owned
        self._services: dict[str, object] = parent._services if parent else {}
        self._listeners: dict[str, list[tuple[object, Listener]]] = parent._listeners if parent else {}
        self._disposers: dict[Dispose, None] = {}

    def provide(self, services: Mapping[str, object]) -> None:
        self._services.update(services)
        self.effect(lambda: lambda: [self._services.pop(name) for name in services])

    def get(self, name: str) -> Any:
        service = self._services.get(name)
        return _ServiceProxy(self, service) if isinstance(service, Service) else service

    def on(self, event: str, listener: Listener, *, prepend: bool = False) -> Dispose:
        if self._is_plugin_owned:
            self._kernel.trace.record_access(event)
        listeners, listener_entry = self._listeners.setdefault(event, []), (self.agent, listener)
        listeners.insert(0 if prepend else len(listeners), listener_entry)
        return self.effect(lambda: lambda: listeners.remove(listener_entry))

    def has_listeners(self, event: str) -> bool:
        return event in self._listeners

    def emit(self, event: str, *args: object, target_agent: object = None, is_vetoable: bool = False) -> None:
        for listener in self._get_listeners(event, target_agent):
            try:
                return_value = call_plugin(listener, *args)
            except JsError as error:
                if is_vetoable:
                    raise
                self.log("warn", f'a listener of "{event}" threw: {error.stack}')
            else:
                if inspect.isawaitable(return_value):
                    asyncio.ensure_future(return_value)  # noqa: RUF006

    async def serial(self, event: str, *args: object, target_agent: object = None) -> Any:
        for listener in self._get_listeners(event, target_agent):
            if (return_value := await await_plugin(listener, *args)) not in (None, False):
                return return_value
        return None

    async def waterfall(
        self, event: str, *args: object, default_handler: Callable[[], Any], target_agent: object = None
    ) -> Any:
        listeners = iter(self._get_listeners(event, target_agent))

        def call_next() -> Any:
            listener = next(listeners, None)
            return await_plugin(listener, *args, call_next) if listener else await_value(default_handler())

        return await call_next()

    def effect(self, setup: Callable[[], Dispose]) -> Dispose:
        disposer = setup()

        def dispose_effect() -> Any:
            if dispose_effect in self._disposers:
                del self._disposers[dispose_effect]
                return disposer()
            return None

        self._disposers[dispose_effect] = None
        return dispose_effect

    def create_effect_result(self, disposer: Callable[[], None]) -> object:
        return self.effect(lambda: disposer)

    async def create_sibling(self, inject: Sequence[str], *, is_plugin_owned: bool = False) -> LocalContext:
        return LocalContext(self._kernel, self, is_plugin_owned=is_plugin_owned)

    def create_scope(self, agent: object, properties: Mapping[str, object]) -> LocalContext:
        return LocalContext(self._kernel, self, agent=agent)

    def list_settings_row_ids(self) -> list[str]:
        return []

    async def dispose(self) -> None:
        for dispose in [*reversed(self._disposers)]:
            await await_value(dispose())

    def log(self, level: LogLevel, text: str) -> None:
        self._kernel.trace.record_log(level, text)

    def _get_listeners(self, event: str, target_agent: object) -> list[Listener]:
        listeners = self._listeners.get(event, ())
        return [
            listener for agent, listener in listeners if agent is None or target_agent is None or agent is target_agent
        ]


class _ServiceProxy:
    """A service bound to the calling context, like Cordis's traceable proxy."""

    def __init__(self, context: LocalContext, service: Service) -> None:
        self._context = context
        self._service = service

    def __getattr__(self, name: str) -> Any:
        self._service._trace.record_access(f"{self._service._object_spec.label}.{to_js_name(name)}")
        with use_caller_context(self._context):
            member = getattr(self._service, name)
        return use_caller_context(self._context)(member) if callable(member) else member
