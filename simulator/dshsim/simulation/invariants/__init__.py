"""The invariants that are checked in every test case. A profile disables individual ones with `checks.off`."""

from collections.abc import Callable, Iterator

from dshsim.errors import InvariantViolation
from dshsim.loader.subject import Subject
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.invariants import (
    access,
    artifacts,
    credentials,
    decisions,
    interactions,
    privacy,
    replies,
    requests,
    resource_leaks,
    retries,
)
from dshsim.simulation.users.chat_user import ChatUser


def check_chats(world: BaseWorld) -> None:
    """Enforce the invariants on chats and turns, which require the plugin to be loaded."""

    def check_each_user(find_violations: Callable[[BaseWorld, ChatUser], Iterator[str]]) -> Iterator[str]:
        return (violation for user in world.users.values() for violation in find_violations(world, user))

    enforce_invariant(world, "access", access.find_access_violations(world))
    enforce_invariant(world, "decisions", decisions.find_unauthorized_decisions(world))
    enforce_invariant(world, "answers", decisions.find_ignored_decisions(world))
    enforce_invariant(world, "asked", check_each_user(interactions.find_undisplayed_interactions))
    enforce_invariant(
        world,
        "stop",
        check_each_user(requests.find_ignored_cancellations),
        check_each_user(requests.find_unauthorized_cancellations),
    )
    enforce_invariant(
        world,
        "requests",
        requests.find_duplicate_requests(world),
        check_each_user(requests.find_corrupted_requests),
        check_each_user(requests.find_lost_requests),
    )
    enforce_invariant(
        world,
        "reply",
        replies.find_missing_replies(world),
        replies.find_duplicate_replies(world),
        privacy.find_leaked_replies(world),
    )
    enforce_invariant(world, "artifacts", artifacts.find_artifacts(world))
    enforce_invariant(world, "progress", check_each_user(replies.find_stale_progress_messages))
    enforce_invariant(
        world, "ownership", privacy.find_leaked_questions(world), interactions.find_missing_web_interactions(world)
    )


def check_credentials(world: BaseWorld) -> None:
    enforce_invariant(world, "credentials", credentials.find_credential_leaks(world))


def check_retries(world: BaseWorld) -> None:
    enforce_invariant(world, "retries", retries.find_excessive_retries(world.channel))


def check_resource_leaks(world: BaseWorld, subject: Subject) -> None:
    # The server cannot observe the close of a blackholed connection, so the connection would be reported as a leak.
    if not world.faults.has_blackholed_connections:
        enforce_invariant(world, "leftovers", resource_leaks.find_resource_leaks(world, subject))


def enforce_invariant(world: BaseWorld, invariant_name: str, *violation_iterators: Iterator[str]) -> None:
    """Raise `InvariantViolation` for the first message from `violation_iterators`, unless `invariant_name` is disabled.

    If `world.violated_checks` is not None, add `invariant_name` to that set instead of raising.
    """
    for violations in violation_iterators if invariant_name not in world.profile.checks.off else ():
        if violation := next(violations, None):
            if world.violated_checks is not None:
                world.violated_checks.add(invariant_name)
                return
            raise InvariantViolation(f'{violation}\nThis is the check "{invariant_name}", which every case makes.')
