"""Steps that script the agent's behaviour for the next request."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dshsim.errors import UsageError
from dshsim.host.script import Ask, Fail, NeedApproval, Say, Think, Tool, Use, Work
from dshsim.kernel.word_lists import Language
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()

_MAX_AGENT_STEP_COUNT = 100_000


@step('the agent will say "{text}"', 'the agent will take {duration} to say "{text}"')
def script_reply(context: StepContext, text: str, duration: float | None = None) -> None:
    """Stream `text` as the reply, optionally over `duration`."""
    context.script.append(Say(text) if duration is None else Say(text, seconds=duration))


@step("the agent will say something", "the agent will say something in {language}")
def script_generated_reply(context: StepContext, language: Language = "English") -> None:
    """Stream one generated Markdown line in `language`, with bold text and inline code."""
    context.script.append(Say(context.world.content_generator.generate_short_reply(language)))


@step("the agent will say {number} characters in {language}")
def script_plain_text_reply(context: StepContext, number: int, language: Language) -> None:
    """Stream `number` characters of generated sentences in `language`, without markup."""
    context.script.append(Say(context.world.text(language, length=number)))


@step("the agent will say {number} characters with emoji")
def script_emoji_reply(context: StepContext, number: int) -> None:
    """Stream `number` generated characters, alternating between Chinese and emoji."""
    context.script.append(Say(context.world.text("Chinese", length=number // 2, with_emoji=True)))


@step("the agent will take {number} steps, and say something in each")
def script_multi_step_reply(context: StepContext, number: int) -> None:
    """Stream `number` generated texts, separated by tool calls."""
    if number > _MAX_AGENT_STEP_COUNT:
        raise UsageError(f"the number of agent steps must be at most {_MAX_AGENT_STEP_COUNT:,}, got {number:,}")
    context.script += [action for _ in range(number) for action in (Tool(), Say(context.world.text()))][1:]


@step('the agent will think "{text}"')
def script_reasoning(context: StepContext, text: str) -> None:
    """Stream `text` as reasoning."""
    context.script.append(Think(text))


@step("the agent will use a tool")
def script_tool_call(context: StepContext) -> None:
    """Make a short tool call, which ends the agent's step."""
    context.script.append(Tool())


@step("the agent will work for {duration}", "the agent will work for {duration}, with a step every {interval}")
def script_work(context: StepContext, duration: float, interval: float = Work.every) -> None:
    """Call a tool every `interval` (default: 1 minute) for `duration`."""
    context.script.append(Work(duration, every=interval))


@step("the context will hold {number} tokens", "the context will hold {number} tokens, and {growth} more at each step")
def script_token_usage(context: StepContext, number: int, growth: int = 0) -> None:
    """Report `number` input tokens, plus `growth` per step, also in the session's later turns."""
    context.script.append(Use(number, growth=growth))


@step('the model "{text}" has a window of {number} tokens')
def declare_model(context: StepContext, text: str, number: int) -> None:
    """Replace the built-in models with the default model `text`, with `number` tokens. Must precede start-up."""
    context.world.host.declare_model(text, number)


@step('the agent will ask "{text}" with the options {options}', 'the agent will ask "{text}"')
def script_question(context: StepContext, text: str, options: Sequence[str] = ()) -> None:
    """Ask the question `text` with `options`, if any, and wait for the answer."""
    context.script.append(Ask(text, options))


@step('the agent will ask "{text}" with the multiple choice {options}')
def script_multi_select_question(context: StepContext, text: str, options: Sequence[str]) -> None:
    """Ask the multi-select question `text` with `options`."""
    context.script.append(Ask(text, options, multi_select=True))


@step('the agent will also ask "{text}" with the options {options}')
def script_additional_question(context: StepContext, text: str, options: Sequence[str]) -> None:
    """Add the question `text` with `options` to the same call. Requires `claims.several_questions`."""
    _add_question(context, Ask(text, options))


@step('the agent will also ask "{text}" with the multiple choice {options}', 'the agent will also ask "{text}"')
def script_additional_multi_select_question(context: StepContext, text: str, options: Sequence[str] = ()) -> None:
    """Add the question `text` to the same call: multi-select with `options`, otherwise free-text."""
    _add_question(context, Ask(text, options, multi_select=bool(options)))


@step('the agent will give the question the header "{text}"')
def set_question_header(context: StepContext, text: str) -> None:
    """Set the preceding question's header to `text`."""
    _update_last_question(context, lambda ask: replace(ask, header=text))


@step('the agent will describe the option "{text}" as "{other:text}"')
def set_option_description(context: StepContext, text: str, other: str) -> None:
    """Set `other` as the description of the preceding question's option `text`."""
    if text not in _get_last_ask(context).questions[-1].options:
        raise UsageError(f'the preceding question has no option "{text}"')
    _update_last_question(context, lambda ask: replace(ask, descriptions={**ask.descriptions, text: other}))


@step('the agent will need approval to run "{text}"')
def script_approval_request(context: StepContext, text: str) -> None:
    """Request approval for the command `text`, and wait for the decision. No command is executed."""
    context.script.append(NeedApproval(text, justification=context.world.text()))


@step(
    "the model will keep failing with status {status}",
    "the model will keep failing with status {status}, each time after {duration}",
    "the model will fail {number} times with status {status}",
)
def script_model_failure(
    context: StepContext, status: int, number: int | None = None, duration: float = Fail.seconds
) -> None:
    """Return HTTP `status` after `duration`, `number` times or indefinitely. DSH retries 429 and 5xx five times."""
    context.script.append(Fail(status, times=number, seconds=duration))


def _get_last_ask(context: StepContext) -> Ask:
    if not (context.script and isinstance(ask_action := context.script[-1], Ask)):
        raise UsageError('this step must follow "the agent will ask"')
    return ask_action


def _add_question(context: StepContext, question: Ask) -> None:
    ask_action = _get_last_ask(context)
    context.script[-1] = replace(ask_action, also=[*ask_action.also, question])


def _update_last_question(context: StepContext, update_question: Callable[[Ask], Ask]) -> None:
    ask_action = _get_last_ask(context)
    context.script[-1] = (
        replace(ask_action, also=[*ask_action.also[:-1], update_question(ask_action.also[-1])])
        if ask_action.also
        else update_question(ask_action)
    )
