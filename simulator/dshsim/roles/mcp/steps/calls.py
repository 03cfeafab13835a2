"""Steps that call any MCP tool and assert on results and schemas."""

import json
from typing import Any

from dshsim.errors import UsageError
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector
from dshsim.utils.word_boundaries import contains_text

step = StepCollector()


def _parse_json(text: str, expected_type: type = object) -> Any:
    try:
        parsed_json = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{text} is not valid JSON: {error}. Put strings and keys in double quotes.") from None
    if not isinstance(parsed_json, expected_type):
        raise UsageError(f'a tool takes its arguments as an object, such as {{"limit": 1}}, not {text}')
    return parsed_json


@step('the client calls "{text}" with {arguments}', 'the client calls "{text}"')
def call_tool(context: StepContext, text: str, arguments: str = "{}") -> None:
    """Call the tool `text` with `arguments`, and wait for the result. JSON strings may use the profile's templates."""
    start_call(context, text, arguments)
    context.world.mcp.last_call.wait()


@step('the client starts to call "{text}" with {arguments}')
def start_call(context: StepContext, text: str, arguments: str) -> None:
    """Call the tool `text` with `arguments`, without waiting for the result."""
    context.world.mcp.send(text, context.world.render_template(_parse_json(arguments, dict)))


@step("the client gives up after {duration}")
def set_timeout(context: StepContext, duration: float) -> None:
    """Set the timeout of later calls to `duration` (default: 60 seconds)."""
    context.world.mcp.timeout = duration


@step('the client has the token "{text}"', "the client has no token")
def set_token(context: StepContext, text: str = "") -> None:
    """Use `text`, or no token, instead of `mcp.token`."""
    if not (text.isascii() and text.isprintable()):
        raise UsageError("the token is sent in an HTTP header, so it must be printable ASCII")
    context.world.mcp.token = text


@step.check("the client is turned away")
def expect_unauthorized(context: StepContext) -> None:
    """Assert handshake status 401 or 403. Requires `mcp.token`."""
    context.world.mcp.expect_unauthorized()


@step.check("the call succeeds")
def expect_call_success(context: StepContext) -> None:
    """Assert that the latest call succeeds. Every assertion about a result applies to the latest call."""
    context.world.mcp.last_call.expect_success()


@step.check("the call is refused", 'the call is refused with "{text}"')
def expect_call_rejected(context: StepContext, text: str = "") -> None:
    """Assert that the latest call returns a tool or schema error that contains `text`."""
    call = context.world.mcp.last_call
    call.require(contains_text(call.expect_refusal(), text), f'be refused with "{text}"')


@step.check("the tool itself reports an error")
def expect_tool_error(context: StepContext) -> None:
    """Assert that the latest call passes schema validation and returns a tool error."""
    context.world.mcp.last_call.expect_error()


@step.check("the client gets no answer")
def expect_call_timeout(context: StepContext) -> None:
    """Assert that the latest call reaches the client's timeout."""
    context.world.mcp.last_call.expect_outcome("timeout", expected="get no answer")


@step.check("the answer comes within {duration}")
def expect_response_within(context: StepContext, duration: float) -> None:
    """Assert a virtual latency below `duration`, and report the latency. With a store, requires a simulated host."""
    context.world.mcp.last_call.expect_within(duration)


@step.check('the result\'s "{text}" is {value}')
def expect_result_field(context: StepContext, text: str, value: str) -> None:
    """Assert that the result's field at the path `text`, such as `sessions.0.id`, equals the JSON `value`."""
    call, expected_value = context.world.mcp.last_call, context.world.render_template(_parse_json(value))
    actual_value = call.field(text)
    is_equal = actual_value == expected_value and isinstance(actual_value, bool) == isinstance(expected_value, bool)
    call.require(is_equal, f"give {value} as {text}", f"it gave {json.dumps(actual_value, ensure_ascii=False)}")


@step.check('the result contains "{text}"')
def expect_result_text(context: StepContext, text: str) -> None:
    """Assert that `text` occurs in the result, which need not be JSON."""
    call = context.world.mcp.last_call
    unescaped_json = json.dumps(call.expect_success(), ensure_ascii=False)
    is_found = contains_text(call.text, text) or (call.value and contains_text(unescaped_json, text))
    call.require(is_found, f'give a result with "{text}"')


@step.check("the plugin lists the tools that its profile claims")
def expect_claimed_tools(context: StepContext) -> None:
    """Assert that the tool list matches `mcp.tools` and `mcp.tool_count`."""
    context.world.mcp.contract.expect_tools()


@step.check("every tool refuses arguments that break its listed schema")
def expect_schemas_enforced(context: StepContext) -> None:
    """Assert that each missing argument, wrong type, invalid choice and out-of-range number is rejected."""
    context.world.mcp.contract.expect_schemas_enforced()


@step.check("the error is one sentence of the plugin's form")
def expect_error_format(context: StepContext) -> None:
    """Assert that the whole error message matches `mcp.words.error`."""
    context.world.mcp.contract.expect_error_format(context.world.mcp.last_call)
