"""The listeners of a simulated host on real Cordis, which are called without Node while a plugin has none."""

import inspect
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from dshsim.cordis import Dispose, Listener
from dshsim.cordis.objects import call_with_js_arity
from dshsim.node.js_object import JsObject
from dshsim.node.link import NodeLink
from dshsim.node.mirror import Mirror


class HostListeners:
    """A copy of the listeners on the host's root context. The counterpart is in `shim/plugin.cjs`."""

    def __init__(self, link: NodeLink, mirror: Mirror) -> None:
        self._link = link
        self._mirror = mirror
        self._listener_ids = itertools.count()
        self._entries_by_event = defaultdict[str, list[tuple[int, Listener]]](list)

    def __contains__(self, event: str) -> bool:
        return event in self._entries_by_event

    def add_listener(self, ctx: JsObject, event: str, listener: Listener, *, prepend: bool) -> Dispose:
        """Add `listener` for `event` to `ctx` when Node next has control, before it runs any other JavaScript."""
        listener_id, entries = next(self._listener_ids), self._entries_by_event[event]
        entries.insert(0 if prepend else len(entries), (listener_id, listener))
        self._link.post_message("addHostListener", listener_id, self._mirror.to_js((ctx, event, listener, prepend)))

        def remove_listener() -> None:
            entries[:] = [entry for entry in entries if entry[0] != listener_id]
            self._link.post_message("removeHostListener", listener_id)

        return remove_listener

    def list_listeners(self, event: str) -> list[Listener]:
        return [listener for _, listener in self._entries_by_event.get(event, ())]

    def call_listener(self, listener: Listener, *args: object) -> Any:
        """Call `listener` with `args`, with the same scheduling as a call from JavaScript."""
        self._link.skip_request()
        return_value = call_with_js_arity(listener, args)
        return self._link.kernel.loop.create_task(return_value) if inspect.iscoroutine(return_value) else return_value

    def run_waterfall(self, event: str, args: Sequence[object], default_handler: Callable[[], Any]) -> Any:
        """Call the first listener of `event` like `Context.waterfall`, and return its result without awaiting it."""
        listeners = iter(self.list_listeners(event))

        def call_next() -> Any:
            listener = next(listeners, None)
            return self.call_listener(listener, *args, call_next) if listener else self.call_listener(default_handler)

        return call_next()
