"""Checks that a user who is not on the plugin's allow-list cannot use the agent."""

from collections.abc import Iterator

from dshsim.errors import SubjectFault
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.users.chat_user import ChatUser

_ALLOW_LIST_CLAIM_NOTE = "If the ids in the profile are not an allow-list, set claims.allow_list = false."


def find_access_violations(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each request or cancellation of an unauthorized user that took effect."""
    for unauthorized_user in world.unauthorized_users:
        for violation in _find_user_violations(world, unauthorized_user):
            if world.profile.claims.allow_list is None:
                world.kernel.trace.add_note(_ALLOW_LIST_CLAIM_NOTE)
            yield (
                f"expected the plugin to refuse {unauthorized_user.name}, who is not on its allow-list\nbut {violation}"
            )


def expect_request_rejected(world: BaseWorld, user: ChatUser) -> None:
    """Assert that the latest request of `user` does not reach the host within the default timeout."""
    request = user.request
    world.try_wait_until(lambda: request.turn)
    if request.has_reached_host:
        raise SubjectFault(f"expected {user.name}'s request not to reach the agent\nbut it did")


def _find_user_violations(world: BaseWorld, unauthorized_user: ChatUser) -> Iterator[str]:
    permitted_actors = [world.web, *(user for user in world.users.values() if user not in world.unauthorized_users)]
    permitted_requests = [request for actor in permitted_actors for request in actor.requests]
    for request in unauthorized_user.requests:
        # A plugin may quote a group's earlier messages as context, in the prompt of a permitted request.
        prompts = [prompt for turn in world.turns for prompt in turn.prompts if request.is_in_prompt(prompt)]
        is_unquoted = any(
            not any(other_request.is_in_prompt(prompt) for other_request in permitted_requests) for prompt in prompts
        )
        if is_unquoted or (not prompts and request.has_reached_host):
            yield "their request reached the agent"
    for turn in (turn for turn in world.turns if turn.ending == "aborted"):
        turn_interval = turn.started_at, turn.ended_at
        permitted_intents = {
            action.intent for actor in permitted_actors for action in actor.list_actions_between(*turn_interval)
        }
        has_permitted_cause = permitted_intents & {"cancel", "say"} or world.lifecycle.was_unloaded(*turn_interval)
        if unauthorized_user.has_cancelled(*turn_interval) and not has_permitted_cause:
            yield "they stopped a turn"
