"""The subset of the Cordis context API that hosts and Python subjects use."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

Listener = Callable[..., Any]
Dispose = Callable[[], Any]
LogLevel = Literal["error", "warn", "info", "debug"]


class Context(Protocol):
    """A plugin's context. Everything registered through it is disposed when the plugin is unloaded.

    An event with a `target_agent` is not delivered to listeners on another agent's context.
    """

    @property
    def agent(self) -> object | None:
        """The agent that owns this context or one of its ancestors, or None."""

    def provide(self, services: Mapping[str, object]) -> None: ...

    def get(self, name: str) -> Any:
        """Return the service `name`, or None. Registrations made through the service belong to this context."""

    def on(self, event: str, listener: Listener, *, prepend: bool = False) -> Dispose: ...

    def has_listeners(self, event: str) -> bool:
        """Return whether a listener has ever been registered for `event`."""

    def emit(self, event: str, *args: object, target_agent: object = None, is_vetoable: bool = False) -> None:
        """Call every listener of `event` synchronously. As in DSH, errors are only logged unless `is_vetoable`."""

    async def serial(self, event: str, *args: object, target_agent: object = None) -> Any:
        """Await the listeners of `event` in order, and return the first result that is neither None nor False."""

    async def waterfall(
        self, event: str, *args: object, default_handler: Callable[[], Any], target_agent: object = None
    ) -> Any:
        """Call the first listener of `event` with `(*args, next)`. The last listener's `next` is `default_handler`."""

    def effect(self, setup: Callable[[], Dispose]) -> Dispose:
        """Call `setup` now, and call the disposer that it returns when the plugin is unloaded."""

    def create_effect_result(self, disposer: Callable[[], None]) -> object:
        """Return the result of `effect` with `disposer`, which must not call the plugin. This saves two round trips.

        The effect exists only once a member has returned the result to the plugin.
        """

    def create_sibling(self, inject: Sequence[str], *, is_plugin_owned: bool = False) -> Awaitable[Context]:
        """Return the context of a new, empty plugin that injects the services in `inject`."""

    def create_scope(self, agent: object, properties: Mapping[str, object]) -> Context:
        """Return a new context for `agent` that exposes `properties` to JavaScript."""

    def list_settings_row_ids(self) -> list[str]:
        """Return the ids of the plugins' active rows whose `Config` has a volatile field."""

    async def dispose(self) -> None: ...

    def log(self, level: LogLevel, text: str) -> None: ...
