"""Python proxies of JavaScript objects and functions. Attribute names are converted: `when_idle` is `whenIdle`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from dshsim.cordis import AbortSignal
from dshsim.cordis.objects import to_js_name


class JsConnection(Protocol):
    """The operations of `Mirror` that a proxy uses."""

    def send_request(self, *request: object) -> Any: ...

    def to_js(self, value: object) -> object: ...


@dataclass(frozen=True)
class DeferredCallback:
    """A callback that JavaScript calls without blocking. Calls run later, in order, at the same virtual time."""

    function: Callable[..., object]

    def __call__(self, *args: object) -> None:
        self.function(*args)


@dataclass(frozen=True)
class PendingEffect:
    """A value that JavaScript decodes by calling `ctx.effect`, with `disposer` as the effect's disposer."""

    ctx: JsObject
    disposer: DeferredCallback


class JsObject:
    """A proxy of the JavaScript object or function with the handle `js_id`."""

    __slots__ = ("_id", "_mirror")

    def __init__(self, mirror: JsConnection, js_id: int) -> None:
        object.__setattr__(self, "_mirror", mirror)
        object.__setattr__(self, "_id", js_id)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._mirror.send_request("get", self._id, to_js_name(name))

    def __setattr__(self, name: str, value: object) -> None:
        self._mirror.send_request("set", self._id, to_js_name(name), self._mirror.to_js(value))

    def __call__(self, *args: object) -> Any:
        return invoke_js(self, None, *args)

    async def __aiter__(self) -> AsyncIterator[Any]:
        """Yield the items of the async iterable. Node sends them eagerly, which saves two round trips per item."""
        item_queue: asyncio.Queue[Any] = asyncio.Queue()
        drain_future = self._mirror.send_request(
            "drain", self._id, self._mirror.to_js(DeferredCallback(item_queue.put_nowait))
        )
        drain_future.add_done_callback(item_queue.put_nowait)
        while (item := await item_queue.get()) is not drain_future:
            yield item
        drain_future.result()


class JsSignal(AbortSignal):
    """A proxy of the JavaScript abort signal `handle`. Node stops reporting its abort once this object is freed."""

    def __init__(self, handle: int, on_retain: Callable[[JsSignal], None]) -> None:
        super().__init__()
        self.handle = handle
        self._on_retain = on_retain

    def retain(self) -> None:
        """Keep this object alive until the case ends."""
        self._on_retain(self)

    def on_abort(self, listener: Callable[[], object]) -> Callable[[], None]:
        self.retain()
        return super().on_abort(listener)


class JsRecord(dict[str, Any]):
    """A copy of a plain object that holds functions, with attribute access such as `record.when_idle()`."""

    def __getattr__(self, name: str) -> Any:
        if to_js_name(name) not in self:
            raise AttributeError(name)
        return self[to_js_name(name)]


class JsRequest(JsRecord):
    """A copy of a plain object that has an abort signal. Item assignments are propagated to JavaScript."""

    def __init__(self, fields: dict[str, Any], setter: JsObject) -> None:
        super().__init__(fields)
        self._setter = setter

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._setter(name, value)


def invoke_js(target: JsObject, method: str | None, *args: object) -> Any:
    """Call `target.method(*args)` in one round trip instead of two. If `method` is None, call `target` itself."""
    return target._mirror.send_request("invoke", target._id, method, target._mirror.to_js(args))
