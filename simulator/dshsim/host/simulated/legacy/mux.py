"""The multiplexed stream of frames that every client of the legacy API receives."""

from collections.abc import Iterable

from dshsim.cordis import Json
from dshsim.host.simulated.subscription import Subscription
from dshsim.kernel import Kernel


class EventMux:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._subscriptions: list[Subscription] = []

    def build_frame(self, frame_type: str, session_id: str, **payload_fields: object) -> Json:
        return {
            "rpcId": self._kernel.generate_uuid("mux"),
            "payload": {"type": frame_type, "sessionId": session_id, **payload_fields},
        }

    def broadcast(self, frame_type: str, session_id: str, **payload_fields: object) -> None:
        if self._subscriptions:
            self.send(self.build_frame(frame_type, session_id, **payload_fields))

    def send(self, frame: Json) -> None:
        for subscription in self._subscriptions:
            subscription.push(frame)

    def subscribe(self, initial_frames: Iterable[Json]) -> Subscription:
        subscription = Subscription(initial_frames, self._subscriptions.remove)
        self._subscriptions.append(subscription)
        return subscription
