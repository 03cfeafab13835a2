"""Fault injection steps for the chat service, the network and the plugin's lifecycle."""

from dshsim.channels.faults import SendFaultKind
from dshsim.errors import NotApplicable
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step('the channel has the variant "{text}"')
def set_channel_variant(context: StepContext, text: str) -> None:
    """Select the service variant `text`, listed on the channel's page. Must be the first step."""
    context.world.faults.vary_channel(text)


@step("the final send will be {mishap}")
def inject_final_send_fault(context: StepContext, mishap: SendFaultKind) -> None:
    """Inject the fault `mishap` into the first send after the agent finishes its latest reply."""
    context.world.faults.aim_at_final_send(mishap)


@step("the next send will be {mishap}", "send number {number} will be {mishap}")
def inject_send_fault(context: StepContext, mishap: SendFaultKind, number: int = 1) -> None:
    """Inject the fault `mishap` into send `number` (default: 1), counting from this step."""
    context.world.faults.aim_at_send(mishap, number)


@step("the next message will be delivered twice")
def duplicate_next_message(context: StepContext) -> None:
    """Duplicate the next user message, with identical IDs."""
    context.world.faults.deliver_next_message_twice()


@step("the bot's connections are reset")
def reset_connections(context: StepContext) -> None:
    """Close all open service connections with ECONNRESET."""
    context.world.faults.break_connections(silently=False)


@step("the bot's connections go silent")
def blackhole_connections(context: StepContext) -> None:
    """Drop all traffic on open connections without notification. New connections work."""
    context.world.faults.break_connections(silently=True)


@step("the service cannot be reached for {duration}")
def simulate_outage(context: StepContext, duration: float) -> None:
    """Close connections and advance the clock by `duration`, while new connections fail with EHOSTUNREACH."""
    context.world.faults.cut_off(duration)


@step("the bot's token expires")
def expire_token(context: StepContext) -> None:
    """Invalidate all issued tokens. On WeChat this is permanent, so a lost reply is tolerated."""
    context.world.faults.expire_token()


@step("the plugin is reloaded")
def reload_plugin(context: StepContext) -> None:
    """Unload and reapply the plugin, keeping its files. The bot reconnects."""
    context.world.reload()


@step("the host restarts")
def restart_host(context: StepContext) -> None:
    """Reload the plugin, discarding its memory and live sessions. Stored sessions remain."""
    context.world.restart_host()


@step.check("the plugin notices that its reply was refused")
def expect_send_rejection_handled(context: StepContext) -> None:
    """Assert a resend, or a logged warning or error within 1 second."""
    context.world.faults.expect_refusal_noticed()


@step("the bot has needed at least {number} sends")
def require_send_count(context: StepContext, number: int) -> None:
    """Mark the case not applicable after fewer than `number` sends, e.g. if the reply fits one message."""
    if (send_count := context.world.channel.faults.delivery_count) < number:
        raise NotApplicable(f"the bot made {send_count} send(s), and the scenario is about send {number}")
