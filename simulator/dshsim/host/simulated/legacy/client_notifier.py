"""The notifications and requests that the legacy API pushes to its clients."""

from collections.abc import Callable
from typing import Any

from dshsim.cordis import FrozenObject, Json, returns_promise
from dshsim.host.simulated.api.projections import ProjectionStore
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.legacy.interaction_broker import InteractionBroker
from dshsim.host.simulated.legacy.mux import EventMux
from dshsim.host.simulated.services.jobs import JobService
from dshsim.host.simulated.subscription import Subscription
from dshsim.host.turns import is_from_user


class ClientNotifier:
    def __init__(self, core_services: CoreServices, projection_store: ProjectionStore, job_service: JobService) -> None:
        runtime = core_services.runtime
        self._drivers = core_services.sessions.drivers
        self._projection_store = projection_store
        self._job_service = job_service
        self._mux = EventMux(runtime.kernel)
        self.interaction_broker = InteractionBroker(runtime.kernel, self._mux)
        core_services.questions._provider = {"ask": self.interaction_broker.ask_question}
        job_service._on_change = lambda: self._send_frames(self._build_job_frames(*self._drivers))
        runtime.event_observers.append(self._forward_event)
        runtime.ctx.on("session/created", lambda session: self._broadcast_session_created(session._log))
        # A regular listener, as in DSH: a plugin's listener runs earlier only if it is prepended.
        runtime.ctx.on("approval/request", self._handle_approval_request)

    def subscribe(self) -> Subscription:
        """Return a subscription that starts with the live sessions, pending interactions, queues and jobs."""
        drivers = self._drivers.values()
        session_frames = [self._build_subscribed_frame(driver.log) for driver in drivers]
        queue_frames = [self._build_queue_frame(driver.log) for driver in drivers if driver.inbox.has_pending]
        return self._mux.subscribe(
            [
                *session_frames,
                *self.interaction_broker.pending_frames,
                *queue_frames,
                *self._build_job_frames(*self._drivers),
            ]
        )

    def _broadcast_session_created(self, log: SessionLog) -> None:
        self._send_frames([self._build_subscribed_frame(log), *self._build_job_frames(log.id)])

    def _send_frames(self, frames: list[Json]) -> None:
        for frame in frames:
            self._mux.send(frame)

    def _build_job_frames(self, *session_ids: str) -> list[Json]:
        jobs = [dict(job) for job in self._job_service._jobs]
        return [self._mux.build_frame("session/jobs", session_id, jobs=jobs) for session_id in session_ids if jobs]

    def _forward_event(self, session_id: str, event: FrozenObject) -> None:
        log = self._drivers[session_id].log
        for key, value in self._projection_store.iter_changes(log):
            self._mux.broadcast("session/projection", session_id, key=key, value=value, seq=event["seq"])
        if event["type"] == "agent/inbox/spliced":
            self._mux.send(self._build_queue_frame(log))
        self._mux.broadcast("session/event", session_id, event=event)

    def _build_subscribed_frame(self, log: SessionLog) -> Json:
        return self._mux.build_frame("session/subscribed", log.id, lastSeq=len(log.events) - 1)

    def _build_queue_frame(self, log: SessionLog) -> Json:
        queue_items = [
            {"id": message.get("id"), "placement": _get_placement(queue_name, message), "message": message}
            for queue_name, messages in self._projection_store.get_state(log, "inbox").items()
            for message in messages
        ]
        return self._mux.build_frame("session/queue", log.id, items=queue_items)

    def _handle_approval_request(self, request: Json, call_next: Callable[[], Any]) -> Any:
        if request.get("signal") and request["signal"].aborted:
            return returns_promise(lambda: "cancelled")()
        event_data = request["agent"]._driver.log.get_latest_data("approval/asked")
        return self.interaction_broker.request_approval(request, event_data["id"]) if event_data else call_next()


def _get_placement(queue_name: str, message: Json) -> str:
    if queue_name == "next-turn":
        return "queued"
    return "steering" if is_from_user(message) else "context"
