"""Fault injection steps in which the chat service rejects sends for an extended period."""

from dshsim.steps import faults
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector(after=faults.step)


@step("a rate limit will last {duration}")
def set_rate_limit_duration(context: StepContext, duration: float) -> None:
    """Make later `rate-limited` faults last `duration` (default: 3 seconds)."""
    context.world.channel.faults.rate_limit_seconds = duration


@step("every send is refused for {duration}")
def reject_sends(context: StepContext, duration: float) -> None:
    """Advance the clock by `duration` while the service rejects only sends. A lost reply is tolerated."""
    world = context.world
    world.start()
    world.channel.faults.reject_sends(duration)
    world.wait(duration)


@step("{person} blocks the bot")
def block_bot(context: StepContext, person: str) -> None:
    """Notify the bot, and reject later calls to the direct chat of `person`. Telegram only."""
    world, user = context.world, context.world.user(person)
    world.wait(1)
    world.kernel.call_on_loop(lambda: world.channel.block(user.person))
    world.channel.open_chat(user.person).closed_since = world.now
