"""Steps with generated Markdown, source code, special characters and shell scripts."""

from collections.abc import Sequence

from dshsim.host.script import NeedApproval, Say
from dshsim.simulation.long_commands import expect_no_silent_truncation
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("the agent will say something with {content}", "the agent will take {duration} to say something with {content}")
def script_content_reply(context: StepContext, content: Sequence[str], duration: float = Say.seconds) -> None:
    """Stream generated text with one section per kind in `content`, optionally over `duration`."""
    context.script.append(Say(context.world.content_generator.generate_reply(content), seconds=duration))


@step("the agent will need approval to run a script of {number} characters")
def script_long_command_approval(context: StepContext, number: int) -> None:
    """Request approval for a shell script of `number` characters (minimum: about 250) with a destructive last line."""
    command = context.world.content_generator.generate_command(number)
    context.script.append(NeedApproval(command, justification=context.world.text()))


@step("{person} sends a request with pasted code")
def send_code_request(context: StepContext, person: str) -> None:
    """Send about 1,500 characters as `person`: paragraphs, indented code, special characters and mixed scripts."""
    context.get_user(person).send(*context.pop_script(), text=context.world.content_generator.generate_request())


@step.check("{someone}'s turn has got the answers {options}, in that order")
def expect_answer_sequence(context: StepContext, someone: str, options: Sequence[str]) -> None:
    """Assert that the turn of `someone` completes, with `options` as the answers across all calls."""
    context.get_actor(someone).request.expect_answer_sequence(*options)


@step.check("{person} cannot allow a command that is truncated without notice")
def expect_truncation_notice(context: StepContext, person: str) -> None:
    """Assert that `person` sees the full command, a truncation mark, or a notice that prevents approval."""
    expect_no_silent_truncation(context.world, context.world.user(person))
