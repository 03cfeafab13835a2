"""Steps that replay a recorded session and compare each turn with the recording. A case's turns count from 1."""

from collections.abc import Sequence

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("{person} uses the web page")
def use_web_page(context: StepContext, person: str) -> None:
    """Route the actions of `person` through DSH's web page, in one session."""
    context.register_web_page_user(person)


@step("{person} uses the web page if the plugin has no chat")
def use_web_page_or_chat(context: StepContext, person: str) -> None:
    """Route the actions of `person` through DSH's web page, unless the profile has a channel."""
    if not context.world.profile.channels:
        context.register_web_page_user(person)


@step.check("turn {number} reaches {mark} {other:number}")
def expect_turn_progress(context: StepContext, number: int, mark: str, other: int) -> None:
    """Wait until turn `number` begins its step, call or retry (`mark`) with the ordinal `other`."""
    context.replay.expect_progress(number, mark, other)


@step('{person} steers the turn with "{text}"')
def steer_turn(context: StepContext, person: str, text: str) -> None:
    """Steer the running turn with `text` as `person`. The turn's script continues."""
    context.world.host.model.ignore_steering_text(text)
    context.get_user(person).steer(text)


@step.check("{person} is shown what the turn waits for")
def expect_pending_prompt_shown(context: StepContext, person: str) -> None:
    """Assert that the pending question or approval is shown to `person`."""
    context.replay.expect_interaction_shown(context.get_user(person))


@step("{person} answers {options}")
def answer_question(context: StepContext, person: str, options: Sequence[str]) -> None:
    """Answer the next pending question as `person`, with `options`: choices or one free text."""
    context.replay.answer_question(context.get_user(person), options)


@step.check('turn {number} goes "{text}"')
def expect_turn_outline(context: StepContext, number: int, text: str) -> None:
    """Assert that `text` is the exact sequence of steps, retries, calls, decisions and ending of turn `number`."""
    context.replay.expect_outline(number, text)


@step.check('turn {number} has taken in "{text}"')
def expect_turn_input(context: StepContext, number: int, text: str) -> None:
    """Assert that `text` reached the agent in turn `number`."""
    context.replay.expect_prompt_text(number, text)


@step.check("turn {number} has got the answers {options}")
def expect_turn_answers(context: StepContext, number: int, options: Sequence[str]) -> None:
    """Assert that turn `number` received exactly `options`, as choices or free-text answers."""
    context.replay.expect_answers(number, options)
