"""One-to-one matching of allowed approvals and answered questions to the user actions that caused them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from dshsim.cordis import Json
from dshsim.host.turns import ToolCall
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request
from dshsim.simulation.users.actor import Actor, UserAction
from dshsim.simulation.users.attribution import find_click_targets
from dshsim.simulation.users.chat_user import ChatUser

CAUSALITY_WINDOW_SECONDS = 0.9
"""The maximum delay between an action's delivery and its effect, which is below the interval between user actions."""


@dataclass
class OwnedInteraction:
    """A question or an approval, with the chat users who are authorized to resolve it."""

    call: ToolCall
    requests: list[Request] = field(default_factory=list)
    """The requests that the call's turn received."""
    owners: list[ChatUser] = field(default_factory=list)


class ActionMatcher:
    """Computes a maximum bipartite matching between granted interactions and user actions."""

    def __init__(self, world: BaseWorld) -> None:
        self._world = world
        self.interactions = _collect_interactions(world)
        self._interaction_by_action: dict[UserAction, OwnedInteraction] = {}
        granted_interactions = sorted(
            (interaction for interaction in self.interactions if is_granted(interaction.call)),
            key=lambda interaction: interaction.call.resolved_at,
        )
        self.unmatched_calls = {
            interaction.call for interaction in granted_interactions if not self._assign_action(interaction, set())
        }

    def is_matched_elsewhere(self, action: UserAction, interaction: OwnedInteraction) -> bool:
        return self._interaction_by_action.get(action, interaction) is not interaction

    def iter_candidate_actions(self, interaction: OwnedInteraction) -> Iterator[tuple[Actor, UserAction]]:
        """Yield each authorized action that may have affected `interaction`, starting with those that target it."""
        call, web_user = interaction.call, self._world.web
        for user in interaction.owners:
            yield from ((user, action) for action in list_actions_for_call(user, call))
        # The web UI resolves a call directly, without a delivery delay.
        for action in web_user.list_actions_between(call.resolved_at - CAUSALITY_WINDOW_SECONDS, call.resolved_at):
            if call in action.waiting_calls and action.intent in ("approve", "reject", "choose"):
                yield web_user, action
        for user in interaction.owners:
            # A text message has no reply target, so a plugin applies it to the call that is pending on arrival.
            for action in reversed(user.list_actions_between(0, call.resolved_at - 0.001)):
                is_early_text = not (
                    action.click or call in action.waiting_calls or _is_own_request(action, interaction)
                )
                if is_early_text and self.get_latest_effect_time(action) >= call.started_at:
                    yield user, action

    def get_latest_effect_time(self, action: UserAction) -> float:
        """Return the latest time at which `action` can take effect.

        During a disruption the time is unbounded: a service retries a failed delivery, even after later messages.
        """
        if self._world.faults.is_disrupted_at(action.timestamp):
            return math.inf
        return self._world.channel.get_delivery_time(action.timestamp) + CAUSALITY_WINDOW_SECONDS

    def can_cause_outcome(self, action: UserAction, call: ToolCall) -> bool:
        """Return whether the intent of `action` is consistent with the result of `call`."""
        if call.decision != "allowed-once":
            return call.decision == "rejected" or action.intent != "sticker"
        # A plugin may accept more approval keywords than its profile lists.
        is_rejection = action.typed_text.strip().casefold() == self._world.profile.words.reject.strip().casefold()
        is_approval = action.typed_text.strip().casefold() == self._world.profile.words.approve.strip().casefold()
        return action.intent == "approve" or is_approval or (action.intent == "say" and not is_rejection)

    def _assign_action(self, interaction: OwnedInteraction, visited_actions: set[UserAction]) -> bool:
        """Match `interaction` to an action by searching for an augmenting path. Return whether one exists."""
        assigned_actions: list[UserAction] = []
        for _, action in self.iter_candidate_actions(interaction):
            if action not in visited_actions and self.can_cause_outcome(action, interaction.call):
                if action not in self._interaction_by_action:
                    self._interaction_by_action[action] = interaction
                    return True
                assigned_actions.append(action)
        visited_actions.update(assigned_actions)
        for action in assigned_actions:
            if self._assign_action(self._interaction_by_action[action], visited_actions):
                self._interaction_by_action[action] = interaction
                return True
        return False


def list_actions_for_call(user: ChatUser, call: ToolCall) -> list[UserAction]:
    """Return the actions of `user` while `call` was pending, except clicks on messages about other calls."""
    concurrent_actions = (
        action
        for action in user.list_actions_between(call.started_at, call.resolved_at)
        if call in action.waiting_calls
    )
    return [
        action for action in concurrent_actions if not action.click or call in find_click_targets(user, action.click)
    ]


def is_granted(call: ToolCall) -> bool:
    """Return whether `call` was allowed or received a non-empty answer."""
    return call.decision == "allowed-once" or any(map(format_answer, call.answers))


def format_answer(answer: Json) -> str:
    return ", ".join(answer.get("selected") or ()) or str(answer.get("custom") or "")


def _is_own_request(action: UserAction, interaction: OwnedInteraction) -> bool:
    return action.intent == "request" and any(request.text == action.typed_text for request in interaction.requests)


def _collect_interactions(world: BaseWorld) -> list[OwnedInteraction]:
    interactions_by_call: dict[ToolCall, OwnedInteraction] = {}
    senders: list[Actor] = [*world.users.values(), world.web]
    for sender in senders:
        for request in sender.requests:
            for call in request.interactions:
                interaction = interactions_by_call.setdefault(call, OwnedInteraction(call))
                interaction.requests.append(request)
                candidate_owners = [*interaction.owners, *_list_owners(world, sender, request)]
                interaction.owners = [
                    user for user in dict.fromkeys(candidate_owners) if user not in world.unauthorized_users
                ]
    return list(interactions_by_call.values())


def _list_owners(world: BaseWorld, sender: Actor, request: Request) -> list[ChatUser]:
    """Return the chat users who may resolve the interactions in the turn of `request`.

    A queued request joins the turn that another user's steering message starts. Both users are then owners.
    """
    turn = request.turn
    assert turn
    if not isinstance(sender, ChatUser):
        is_shared = world.profile.claims.mirrors_web_turns or len(turn.prompts) > 1
        return list(world.users.values()) if is_shared else []
    other_members = () if request.is_in_prompt(turn.prompts[0]) else sender.chat_members
    steering_users = (
        user
        for user in other_members
        if any(action.intent == "steer" for action in user.list_actions_between(request.sent_at, turn.started_at))
    )
    return [sender, *steering_users]
