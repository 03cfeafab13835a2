"""The liveness check of the chat role: the plugin must serve requests again after fault injection stops."""

from dshsim.host.script import Say
from dshsim.simulation.base_world import BaseWorld


def expect_recovery(world: BaseWorld) -> None:
    """Cancel the pending faults, and assert that a new request gets its reply."""
    world.channel.faults.cancel_pending_faults()
    world.web.drain_turns()
    world.advance_clock_to(world.faults.get_recovery_time(world.now))
    _drain_backlog(world)
    authorized_users = (user for user in world.users.values() if user not in world.unauthorized_users)
    user = next(authorized_users, None) or world.user("Ann")
    # A new request first starts the requests that a cancellation or an error left in DSH's inbox. Each of those can
    # leave the new request in the inbox too, so retry once per earlier request.
    for _ in range(len(world.requests) + 1):
        world.web.drain_turns()
        turn_count = len(world.turns)
        request = user.send(Say(world.text()))
        _try_wait_for_new_turn(world, previous_turn_count=turn_count)
        if request.turn or not request.has_reached_host:
            break
    if not user.tolerance.is_loss_tolerated(request, world.now):
        user.expect_reply()


def _drain_backlog(world: BaseWorld) -> None:
    """Wait for the plugin to forward the requests that a fault delayed.

    Otherwise a delayed request could ask a question, and the plugin would treat the next request as the answer.
    """
    for _ in world.requests:
        world.web.drain_turns()
        if all(request.has_reached_host for request in world.requests) or not _try_wait_for_new_turn(
            world, previous_turn_count=len(world.turns)
        ):
            break


def _try_wait_for_new_turn(world: BaseWorld, previous_turn_count: int) -> bool:
    return world.try_wait_until(lambda: len(world.turns) > previous_turn_count)
