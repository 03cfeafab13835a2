"""Steps about a plugin's commands, buttons, stored sessions and logged errors."""

import re

from dshsim.errors import NotApplicable, SubjectFault
from dshsim.simulation.request import STOP_TIMEOUT_SECONDS
from dshsim.simulation.text_matching import quote_text
from dshsim.steps import outcomes
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector(after=outcomes.step)

_CANCEL_CAUSES = ("user", "parent", "hook", "disposed")
_PROGRAMMING_ERROR_PATTERN = re.compile(
    r"Cannot (read|set) propert|Cannot destructure| is not (a function|iterable|defined)\b|' object has no attribute"
)


@step("the plugin stores each chat's session")
def require_stored_sessions(context: StepContext) -> None:
    """Require `claims.stores_sessions`; otherwise the case is not applicable."""
    if not context.world.profile.claims.stores_sessions:
        raise NotApplicable("the profile does not claim stores_sessions")


@step("{person} sends a request that quotes the plugin's commands")
def send_quoted_commands(context: StepContext, person: str) -> None:
    """Send a request as `person` with the profile's cancel, steer, approve and reject commands mid-sentence."""
    world, command_words = context.world, context.world.profile.words
    templates = filter(None, [command_words.cancel, command_words.steer, command_words.approve, command_words.reject])
    commands = " or ".join(world.render_template(template, text="something").strip() for template in templates)
    text = f"Explain what happens when I type {commands} in this chat."
    world.user(person).send(*context.pop_script(), text=text)


@step("the bot acknowledges every button press")
def expect_clicks_acknowledged(context: StepContext) -> None:
    """Assert acknowledgement before the service times out: Telegram would show a spinner, and Discord an error."""
    world = context.world
    world.wait_until(
        lambda: not world.channel.count_unacknowledged_clicks(),
        "the bot to acknowledge every button press",
        instead=lambda: f"{world.channel.title} had no timely answer to one",
    )


@step("{someone}'s turn is stopped with a valid cause")
def expect_valid_cancel_cause(context: StepContext, someone: str) -> None:
    """Assert that the turn of `someone` aborts within 10 seconds, with a cause that DSH defines."""
    turn = context.get_actor(someone).request.expect_ending("aborted", within=STOP_TIMEOUT_SECONDS)
    events = context.world.host.turn_log.events[turn.session_id]
    end_reasons_by_turn = {
        event["data"]["turn"]: event["data"]["reason"] for event in events if event["type"] == "turn/end"
    }
    match end_reasons_by_turn[turn.number]:
        case {"reason": {"kind": cause_kind}} if cause_kind in _CANCEL_CAUSES:
            return
    raise SubjectFault(
        f"expected the cause given to agent.cancel() to have one of the kinds {', '.join(_CANCEL_CAUSES)}"
        f"\nbut the turn ended with {end_reasons_by_turn[turn.number]}"
    )


@step("the plugin has logged no programming error")
def expect_no_programming_error(context: StepContext) -> None:
    """Assert that no runtime error, such as reading from `undefined`, is logged."""
    for trace_entry in context.world.kernel.trace.entries:
        if trace_entry.category == "log" and _PROGRAMMING_ERROR_PATTERN.search(trace_entry.text):
            raise SubjectFault(f"expected no programming error in the log\nbut it has {quote_text(trace_entry.text)}")
