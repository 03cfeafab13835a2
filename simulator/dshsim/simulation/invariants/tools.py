"""Checks the results of scripted calls to tools that the plugin has registered."""

from collections.abc import Iterator

from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import quote_text


def find_unexpected_tool_results(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each call whose outcome differs from its `Tool.fails`, unless it was interrupted."""
    for (session_id, call_id), scripted_tool in list(world.host.model.plugin_calls.items()):
        call = world.host.turn_log.get_call(session_id, call_id)
        if call is None or scripted_tool.fails is None:
            continue
        turn = next(turn for turn in reversed(world.turns) if any(other_call is call for other_call in turn.calls))
        # Wait for a pending call, so that its result is checked too.
        world.try_wait_until(lambda: call.result is not None or call.needs_user_input or turn.ending)  # noqa: B023
        is_interrupted = turn.ending == "aborted" or world.lifecycle.was_unloaded(call.started_at, call.resolved_at)
        is_rejected = call.decision not in (None, "allowed-once")
        if (
            call.result is None
            or call.has_failed == scripted_tool.fails
            or is_rejected
            or (is_interrupted and call.has_failed)
        ):
            continue
        if call.has_failed:
            yield (
                f'expected the tool "{call.name}" to succeed\nbut it returned the error {quote_text(call.result, 300)}'
                "\nIf that is intended, script the call as Tool(..., fails=True)."
            )
        else:
            yield f'expected the tool "{call.name}" to return an error\nbut it returned {quote_text(call.result)}'
