"""The host's listeners for questions and approvals.

The listeners forward a request that has an agent to the browsers, wait without a timeout, and do not call `next`.
"""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dshsim.cordis import AbortSignal, JsError, Json, create_not_simulated_error
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.subscription import Subscription


@dataclass
class _PendingEvent:
    frame: Json
    result_future: asyncio.Future[Any]
    remove_abort_listener: Callable[[], None]


class RemoteEventBroker:
    def __init__(self, runtime: HostRuntime) -> None:
        self._runtime = runtime
        self._pending_events: dict[str, _PendingEvent] = {}
        self._subscriptions: list[Subscription] = []
        for event_name in "approval/request", "user-questions/request":
            runtime.ctx.on(event_name, functools.partial(self._forward_event, event_name))

    def subscribe(self) -> Subscription:
        ready_frame = {
            "type": "ready",
            "clientId": self._runtime.generate_uuid(),
            "host": {"home": str(self._runtime.directories.home)},
        }
        self._subscriptions.append(
            Subscription(
                [ready_frame, *(pending_event.frame for pending_event in self._pending_events.values())],
                self._subscriptions.remove,
            )
        )
        return self._subscriptions[-1]

    def resolve_event(self, event_id: str, outcome: Json) -> None:
        """Resolve the pending `event_id` with `outcome`. Silently ignore an event that is no longer pending."""
        if outcome["kind"] != "result":
            raise create_not_simulated_error(f'the outcome "{outcome["kind"]}" of a forwarded event')
        if event_id in self._pending_events:
            self._close_event(event_id).set_result(outcome["value"])

    def _forward_event(self, event_name: str, request: Json, call_next: Callable[[], Any]) -> Any:
        if "agent" not in request:
            return call_next()
        event_id, signal = self._runtime.generate_uuid(), request.get("signal") or AbortSignal()
        request_fields = {
            field_name: value for field_name, value in request.items() if field_name not in ("agent", "signal")
        }
        frame = {"type": "waterfall", "event": event_name, "eventId": event_id, "agentId": request["agent"].id}

        def cancel_event() -> None:
            abort_error = signal.reason if isinstance(signal.reason, JsError) else None
            self._close_event(event_id).set_exception(
                abort_error or JsError("typert gateway: Remote event was cancelled")
            )

        pending_event = _PendingEvent(
            {**frame, "request": request_fields},
            self._runtime.kernel.loop.create_future(),
            signal.on_abort(cancel_event),
        )
        self._pending_events[event_id] = pending_event
        self._broadcast_frame(pending_event.frame)
        if signal.aborted:
            cancel_event()
        return pending_event.result_future

    def _close_event(self, event_id: str) -> asyncio.Future[Any]:
        pending_event = self._pending_events.pop(event_id)
        pending_event.remove_abort_listener()
        self._broadcast_frame({"type": "cancel", "eventId": event_id})
        return pending_event.result_future

    def _broadcast_frame(self, frame: Json) -> None:
        for subscription in self._subscriptions:
            subscription.push(frame)
