"""Steps for MCP tasks, their approvals and their model selection."""

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("the client runs a task", "the client runs a task in {target}")
def run_task(context: StepContext, target: str | None = None) -> None:
    """Run the script as a synchronous task, optionally in the session `target`."""
    mcp = context.world.mcp
    mcp.tasks.run(*context.pop_script(), **mcp.tasks.build_session_arguments(target))


@step("the client runs a task with pasted code")
def run_code_task(context: StepContext) -> None:
    """Run an MCP task of about 1,500 characters, including code."""
    context.world.mcp.tasks.run(*context.pop_script(), task=context.world.content_generator.generate_request())


@step("the client queues a task", "the client queues a task in {target}")
def queue_task(context: StepContext, target: str | None = None) -> None:
    """Queue the script as a task, optionally in the session `target`. A later step fetches the result."""
    mcp = context.world.mcp
    mcp.tasks.queue(*context.pop_script(), **mcp.tasks.build_session_arguments(target))


@step("the client cancels the task")
def cancel_task(context: StepContext) -> None:
    """Wait for the latest task's turn to start, then cancel the task."""
    context.world.mcp.tasks.cancel()


@step.check("the client gets the agent's whole reply")
def expect_task_reply(context: StepContext) -> None:
    """Assert that the task completes, and that its result has the session ID and only this turn's reply."""
    context.world.mcp.tasks.expect_reply()


@step.check("the client learns that the task failed")
def expect_task_failure(context: StepContext) -> None:
    """Assert that the call returns an error, or that a queued task has the status `error`."""
    context.world.mcp.tasks.expect_failure()


@step.check('the task is reported as "{text}"')
def expect_task_status(context: StepContext, text: str) -> None:
    """Assert that the task's current status is `text`: `queued`, `running`, `done`, `error` or `cancelled`."""
    context.world.mcp.tasks.expect_status(text)


@step.check("the task's turn is running")
def expect_task_running(context: StepContext) -> None:
    """Assert that the task reached the agent."""
    context.world.mcp.tasks.expect_running()


@step.check("the task's turn is stopped")
def expect_task_aborted(context: StepContext) -> None:
    """Assert that the latest task's turn aborts."""
    context.world.mcp.tasks.last_task.request.expect_ending("aborted")


@step.check("the task's turn waits for a person")
def expect_task_waiting(context: StepContext) -> None:
    """Assert that a question or approval stays pending."""
    context.world.mcp.tasks.last_task.request.expect_still_waiting()


@step.check("the task ran in {target}")
def expect_task_session(context: StepContext, target: str) -> None:
    """Assert that the host logs the latest task's turn in the session `target`."""
    context.world.mcp.tasks.expect_session(target)


@step("the plugin is given no model, and DSH's default is changed")
def use_host_default_model(context: StepContext) -> None:
    """Omit the plugin's model setting. Must be the first step."""
    context.world.mcp.models.use_host_default_model()


@step.check("the task runs on DSH's default model")
def expect_default_model_used(context: StepContext) -> None:
    """Assert that the logged model request uses DSH's default model."""
    context.world.mcp.models.expect_default_used()


@step.check("the status and the config show that DSH chooses the model")
def expect_default_model_shown(context: StepContext) -> None:
    """Assert that both tools report `mcp.words.default_model` and the provider `deepseek-official`."""
    context.world.mcp.models.expect_default_shown()


@step("the plugin's provider is one that DSH does not have")
def configure_unknown_provider(context: StepContext) -> None:
    """Configure the plugin with an unknown provider. Must precede start-up."""
    context.world.mcp.models.configure_unknown_provider()


@step("the plugin starts on a DSH that lacks its default provider")
def start_without_default_provider(context: StepContext) -> None:
    """Reload with `mcp.default_provider` absent from `llm.listProviders` and `llm.listModels`."""
    context.world.mcp.models.start_without_default_provider()


@step.check("the plugin warns of that provider at start-up")
def expect_provider_warning(context: StepContext) -> None:
    """Assert a logged warning or error naming the provider."""
    context.world.mcp.models.expect_provider_warning()


@step('the plugin\'s approval mode is "{text}"')
def set_approval_mode(context: StepContext, text: str) -> None:
    """Configure the approval mode `text` from `mcp.approvals.modes`: `shared`, `own`, `files` or `off`."""
    context.world.mcp.approvals.set_mode(text)


@step("the client allows the command")
def allow_command(context: StepContext) -> None:
    """Allow the approval in the plugin's list."""
    context.world.mcp.approvals.submit_decision(allow=True)


@step("the client rejects the command")
def reject_command(context: StepContext) -> None:
    """Reject the approval in the plugin's list."""
    context.world.mcp.approvals.submit_decision(allow=False)


@step("the client allows the command by file")
def allow_command_by_file(context: StepContext) -> None:
    """Wait for `mcp.approvals.request_file`, then write the response file."""
    context.world.mcp.approvals.write_decision_file(allow=True)


@step.check("the task's command is allowed")
def expect_command_allowed(context: StepContext) -> None:
    """Assert that the task's latest approval is logged as allowed."""
    context.world.mcp.tasks.last_task.request.expect_decision(allowed=True)


@step.check("the task's command is rejected")
def expect_command_rejected(context: StepContext) -> None:
    """Assert that the task's latest approval is logged as rejected."""
    context.world.mcp.tasks.last_task.request.expect_decision(allowed=False)


@step.check("the task's approval is left to the web page")
def expect_approval_only_in_web_page(context: StepContext) -> None:
    """Assert that only the page lists the approval."""
    context.world.mcp.approvals.expect_only_in_web_page()


@step.check("the approval stays open until the plugin's timeout, and is then refused")
def expect_approval_timeout(context: StepContext) -> None:
    """Assert that the approval is rejected after `mcp.approvals.timeout_seconds`, within 1 second."""
    context.world.mcp.approvals.expect_timeout()
