"""Steps that script a turn with the timing, tool calls and results of a recorded session."""

from dataclasses import replace

from dshsim.errors import UsageError
from dshsim.host.script import EndStep, Fail, Pause, Recorded, SameStep, Think, Use
from dshsim.host.scripted_model import CallAction
from dshsim.session_import.text_size import TextSize
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector
lazy from dshsim.session_import.payloads import parse_arguments

step = StepCollector()


@step("the model will be silent for {duration}")
def script_pause(context: StepContext, duration: float) -> None:
    """Pause for `duration`, under 5 minutes. At a step's start, the pause replaces the default 0.3 seconds."""
    context.script.append(Pause(duration))


@step('the agent will take {duration} to think "{text}"', "the agent will take {duration} to think {size}")
def script_reasoning(context: StepContext, duration: float, text: str = "", size: TextSize | None = None) -> None:
    """Stream `text`, or generated text of `size`, as reasoning over `duration`."""
    context.script.append(Think(size.generate_text() if size else text, seconds=duration))


@step('the agent will call "{text}" with {arguments}')
def script_tool_call(context: StepContext, text: str, arguments: str) -> None:
    """Log a call of the tool `text` with `arguments` and a scripted result. No tool runs, even if the name exists."""
    parsed_arguments = parse_arguments(arguments)
    if parsed_arguments is None or not text:
        raise UsageError('a call needs a name and a JSON object, as in: call "read" with {"file_path": "notes.md"}')
    context.script.append(Recorded(text, parsed_arguments))


@step('the agent will need approval for the call, because "{text}"')
def script_call_approval(context: StepContext, text: str) -> None:
    """Make the preceding call wait for approval, with `text` as the reason."""
    context.script[-1] = replace(_get_last_call(context), reason=text)


@step('the agent will get "{text}" after {duration}', "the agent will get {size} after {duration}")
def script_call_result(context: StepContext, duration: float, text: str = "", size: TextSize | None = None) -> None:
    """Make the preceding call return `text`, or generated text of `size`, after `duration`."""
    context.script[-1] = replace(
        _get_last_call(context), result=size.generate_text() if size else text, seconds=duration
    )


@step('the agent will get the error "{text}" after {duration}', "the agent will get the error {size} after {duration}")
def script_call_error(context: StepContext, duration: float, text: str = "", size: TextSize | None = None) -> None:
    """Make the preceding call fail with `text`, or generated text of `size`, after `duration`."""
    script_call_result(context, duration, text, size)
    context.script[-1] = replace(_get_last_call(context), fails=True)


@step("the agent will make the next call in the same step")
def script_call_in_same_step(context: StepContext, is_concurrent: bool = False) -> None:
    """Put the adjacent calls or questions in one response, run sequentially."""
    if not (context.script and isinstance(context.script[-1], CallAction)):
        raise UsageError("this step must follow a call or a question")
    context.script.append(SameStep(is_concurrent=is_concurrent))


@step("the agent will make the next call at once")
def script_concurrent_call(context: StepContext) -> None:
    """Put the adjacent calls in one response, run concurrently."""
    script_call_in_same_step(context, is_concurrent=True)


@step("the agent will end the step")
def script_step_end(context: StepContext) -> None:
    """End the response without a call. The remaining script runs only after steering."""
    context.script.append(EndStep())


@step("the context will hold {number} tokens, and the response {other:number}")
def script_token_usage(context: StepContext, number: int, other: int) -> None:
    """Report `number` input tokens and `other` output tokens in subsequent responses."""
    context.script.append(Use(number, output=other))


@step('the model will refuse with status {status} and "{text}" after {duration}')
def script_model_error(context: StepContext, status: int, text: str, duration: float) -> None:
    """Fail one model request after `duration`, with HTTP `status` and the message `text`."""
    context.script.append(Fail(status, times=1, message=text, seconds=duration))


def _get_last_call(context: StepContext) -> Recorded:
    if not (context.script and isinstance(last_action := context.script[-1], Recorded)):
        raise UsageError('this step must follow "the agent will call"')
    return last_action
