"""An index of turns by session, which identifies the turns that the plugin started from session events alone."""

from collections import defaultdict
from collections.abc import Iterator

from dshsim.host.turns import Turn
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request


class SessionTurnIndex:
    def __init__(self, world: BaseWorld) -> None:
        self._world = world
        self._turns_by_session: defaultdict[str, list[Turn]] = defaultdict(list)
        self._turn_indexes: dict[int, int] = {}
        """The index of each turn in its session, keyed by `id(turn)`."""
        self._requested_turn_ids: set[int] = set()
        self._pending_requests: list[Request] = []
        self._seen_request_count = 0

    def is_resume(self, turn: Turn) -> bool:
        """Return whether `turn` received a message but belongs to no request of the scenario."""
        if self._pending_requests or self._seen_request_count < len(self._world.requests):
            unindexed_requests = self._pending_requests + self._world.requests[self._seen_request_count :]
            self._seen_request_count = len(self._world.requests)
            self._requested_turn_ids |= {id(request.turn) for request in unindexed_requests if request.turn}
            self._pending_requests = [request for request in unindexed_requests if not request.turn]
        return bool(turn.prompts) and id(turn) not in self._requested_turn_ids

    def iter_backward_from(self, turn: Turn) -> Iterator[Turn]:
        """Return an iterator over `turn` and the earlier turns of its session, newest first."""
        turns, turn_index = self._locate_turn(turn)
        return (turns[index] for index in range(turn_index, -1, -1))

    def list_turns_after(self, turn: Turn) -> list[Turn]:
        turns, turn_index = self._locate_turn(turn)
        return turns[turn_index + 1 :]

    def _locate_turn(self, turn: Turn) -> tuple[list[Turn], int]:
        for new_turn in self._world.turns[len(self._turn_indexes) :]:
            self._turn_indexes[id(new_turn)] = len(self._turns_by_session[new_turn.session_id])
            self._turns_by_session[new_turn.session_id].append(new_turn)
        return self._turns_by_session[turn.session_id], self._turn_indexes[id(turn)]
