"""The rules for the delivery failures that an injected fault makes acceptable."""

import math
import re
from collections.abc import Callable

from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request
from dshsim.simulation.users.participant import ChatParticipant

_DELIVERY_TIMEOUT_SECONDS = 60


class DeliveryTolerance:
    """The rules that determine whether a message missing from the chat of `user` is tolerated."""

    def __init__(self, world: BaseWorld, user: ChatParticipant) -> None:
        self._world = world
        self._user = user

    def try_wait_for_delivery(
        self, request: Request, condition: Callable[[], object], due_at: float | None = None
    ) -> bool:
        """Wait until `condition()` is true or the loss of the output of `request` is tolerated.

        Return False on timeout. The timeout starts after recovery from injected faults. `due_at` is passed to
        `is_loss_tolerated`.
        """

        def is_satisfied() -> object:
            return self.is_loss_tolerated(request, due_at) or condition()

        world = self._world
        if is_satisfied() or world.kernel.run_until(
            is_satisfied, timeout=world.faults.get_recovery_time(world.now) - world.now
        ):
            return True
        return world.try_wait_until(is_satisfied)

    def is_loss_tolerated(self, request: Request, due_at: float | None = None) -> bool:
        """Return whether the output of `request` may be missing: the loss was reported or beyond the plugin's control.

        `due_at` is the time at which the output was due, by default the end of the turn.
        """
        due_at = due_at or (request.turn.ended_at if request.turn else math.inf)
        deadline = self._world.faults.get_recovery_time(due_at) + _DELIVERY_TIMEOUT_SECONDS
        return (
            request.was_interrupted
            or request.is_loss_reported
            or self.is_unknown_outcome_reported(request)
            or self._user.chat.closed_since <= deadline
            or any(request.sent_at <= dropped_at <= deadline for dropped_at in self._user.chat.drop_timestamps)
            or any(
                outage_start_time <= deadline and due_at <= outage_end_time
                for outage_start_time, outage_end_time in self._world.channel.faults.outages
            )
        )

    def is_unknown_outcome_reported(self, request: Request) -> bool:
        """Return whether a send after `request` got a server error, and the chat then got `words.unknown_outcome`."""
        if not (self._world.profile.claims.reports_unknown_outcome and self._world.channel.rejects_with_server_error):
            return False
        rejection_timestamps = (
            timestamp for timestamp in self._world.channel.faults.rejection_timestamps if timestamp >= request.sent_at
        )
        failed_at = next(rejection_timestamps, math.inf)
        return any(
            re.search(self._world.profile.words.unknown_outcome, text)
            for _, text in self._user.iter_added_texts(request, failed_at)
        )
