"""Steps that configure and verify HTTP callbacks. The field `giver` is "callback preset" or "task's callback"."""

from collections.abc import Sequence

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()

_PRESET_SOURCE = "callback preset"


def _add_callback_fields(context: StepContext, source: str, **fields: object) -> None:
    context.world.mcp.callbacks.add_fields(in_preset=source == _PRESET_SOURCE, **fields)


def _get_source_label(source: str) -> str:
    return "preset" if source == _PRESET_SOURCE else "task"


@step("the {giver} has the receiver's URL")
def set_callback_url(context: StepContext, giver: str) -> None:
    """Set the callback URL of `giver`. A preset must be configured before the plugin starts."""
    _add_callback_fields(context, giver, url=context.world.mcp.callbacks.url)


@step("the {giver} has the events {options}", "the {giver} has an empty list of events")
def set_callback_events(context: StepContext, giver: str, options: Sequence[str] = ()) -> None:
    """Set the `events` of `giver` to `options`: any of `done`, `error` and `cancelled`."""
    _add_callback_fields(context, giver, events=list(options))


@step('the {giver} has the method "{text}"')
def set_callback_method(context: StepContext, giver: str, text: str) -> None:
    """Set the HTTP method of `giver` to `text`, e.g. PUT."""
    _add_callback_fields(context, giver, method=text)


@step("the {giver} has a timeout of {duration}")
def set_callback_timeout(context: StepContext, giver: str, duration: float) -> None:
    """Set the response timeout (`timeoutMs`) of `giver` to `duration`."""
    _add_callback_fields(context, giver, timeoutMs=round(duration * 1000))


@step("the {giver} has a header")
def add_callback_header(context: StepContext, giver: str) -> None:
    """Add the header `x-from-preset` or `x-from-task`, depending on `giver`."""
    _add_callback_fields(context, giver, headers={f"x-from-{_get_source_label(giver)}": "yes"})


@step("the {giver} has a reply context")
def add_reply_context(context: StepContext, giver: str) -> None:
    """Set `replyContext` with the key `presetChatId` or `taskChatId`, depending on `giver`."""
    _add_callback_fields(
        context, giver, replyContext={f"{_get_source_label(giver)}ChatId": context.world.text("Chinese", length=4)}
    )


@step("the plugin has a secret for callbacks")
def configure_callback_secret(context: StepContext) -> None:
    """Configure the secret with which the plugin signs callbacks. Must precede start-up."""
    context.world.mcp.callbacks.configure_secret()


@step("the receiver never answers")
def disable_receiver_responses(context: StepContext) -> None:
    """Make the receiver accept requests without responding or closing the connection."""
    context.world.mcp.callbacks.receiver.should_respond = False


@step.check("the receiver is called back", 'the receiver is called back with the status "{text}"')
def expect_callback(context: StepContext, text: str | None = None) -> None:
    """Assert exactly one callback with the latest task's ID and, if specified, the status `text`."""
    context.world.mcp.callbacks.expect_delivery(text)


@step.check("the receiver is not called back")
def expect_no_callback(context: StepContext) -> None:
    """Assert no callback for the latest task for 1 minute."""
    context.world.mcp.callbacks.expect_no_delivery()


@step.check('the callback comes by "{text}"')
def expect_callback_method(context: StepContext, text: str) -> None:
    """Assert that the callback's HTTP method equals `text`."""
    context.world.mcp.callbacks.expect_method(text)


@step.check("the callback is signed with the secret")
def expect_callback_signature(context: StepContext) -> None:
    """Verify the callback's HMAC and timestamp as `mcp.callbacks` specifies."""
    context.world.mcp.callbacks.expect_signature()


@step.check("the callback carries what was asked for")
def expect_callback_headers_and_context(context: StepContext) -> None:
    """Assert that the callback has all headers and the reply context of the preset and the task."""
    context.world.mcp.callbacks.expect_headers_and_context()


@step.check("the plugin hangs up on the receiver after {duration}")
def expect_callback_disconnect(context: StepContext, duration: float) -> None:
    """Assert that the plugin closes the connection after `duration`, within 0.5 seconds."""
    context.world.mcp.callbacks.expect_disconnect(duration)


@step.check("the listed schema does not require a callback's URL")
def expect_optional_callback_url(context: StepContext) -> None:
    """Assert that the tool's input schema does not list the callback's `url` as required."""
    context.world.mcp.callbacks.expect_optional_url()
