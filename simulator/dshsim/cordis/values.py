"""Python representations of the JavaScript values that are passed to plugins."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import Any

Json = dict[str, Any]


class FrozenObject(dict[str, Any]):
    """Immutable data. It is sent to JavaScript once, deeply frozen, and keeps its identity there."""


class IdentityObject(dict[str, Any]):
    """An object that is sent to JavaScript once, so that it keeps its identity there. Later changes are not sent."""


class DisposableObject(dict[str, Any]):
    """An object that has `[Symbol.dispose]` in JavaScript."""

    is_disposed = False

    def dispose(self) -> None:
        self.is_disposed = True


class LossyObject(dict[str, Any]):
    """A JavaScript object with values such as undefined or NaN, which serialization has dropped or changed."""

    def __init__(self, fields: Json, lossy_keys: Sequence[str]) -> None:
        super().__init__(fields)
        self.lossy_keys = lossy_keys


class AppendOnlyLog(list[FrozenObject]):
    """An event log, exposed to JavaScript as a frozen array that keeps its identity until the next append."""


class AwaitableFunction:
    """A function that is also a thenable that resolves with `future`. A rejection is never reported as unhandled."""

    def __init__(self, function: Callable[[], object], future: asyncio.Future[Any]) -> None:
        self.function, self.future = function, future
        future.add_done_callback(lambda _: future.cancelled() or future.exception())

    def __call__(self, *args: object) -> object:
        return self.function()

    def __await__(self) -> Generator[Any, None, Any]:
        return self.future.__await__()


class JsError(Exception):
    """A JavaScript error. A host raises it to throw into a plugin, and catches it when a plugin throws."""

    def __init__(self, message: str, *, name: str = "Error", stack: str = "", **properties: Any) -> None:
        super().__init__(message)
        self.name = name
        self.stack = stack or f"{name}: {message}"
        self.properties = properties
        self.class_names: list[str] | None = None
        """The names of the error's class and base classes, or None if the error was not created in JavaScript."""


class AbortedError(Exception):
    """Raised when an operation's `AbortSignal` is aborted."""


class AbortSignal:
    """A combined AbortController and AbortSignal."""

    def __init__(self) -> None:
        self.aborted = False
        self.reason: Any = None
        self._listeners: dict[Callable[[], object], None] = {}

    def abort(self, reason: object = None) -> None:
        if not self.aborted:
            self.aborted, self.reason = True, reason
            for listener in list(self._listeners):
                listener()

    def on_abort(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Register `listener` for the abort, and return a function that removes it."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)

    def raise_if_aborted(self) -> None:
        if self.aborted:
            raise AbortedError

    async def race[T](self, awaitable: Awaitable[T]) -> T:
        """Return the result of `awaitable`. If this signal is aborted first, cancel it and raise `AbortedError`."""
        future = asyncio.ensure_future(awaitable)
        remove_listener = self.on_abort(future.cancel)
        if self.aborted:
            future.cancel()
        try:
            return await future
        except asyncio.CancelledError:
            self.raise_if_aborted()
            raise
        finally:
            remove_listener()


async def await_value(value: Any) -> Any:
    """Await `value` if it is awaitable, otherwise return it, like JavaScript's `await`."""
    return await value if inspect.isawaitable(value) else value
