"""Actions and assertions for the agent tasks that the MCP client submits."""

from collections.abc import Callable
from dataclasses import dataclass

from dshsim.cordis import Json
from dshsim.errors import SubjectFault, UsageError
from dshsim.host.script import Action, NeedApproval, compute_script_duration
from dshsim.roles.mcp.call import REJECTED_OUTCOMES, Call, ResultSchema
from dshsim.roles.mcp.profile import ToolPurpose
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.simulation.request import Request
from dshsim.simulation.text_matching import quote_text
from dshsim.utils.word_boundaries import contains_text


class _TaskResult(ResultSchema):
    session_id: str
    assistant_text: str


class _TaskState(ResultSchema):
    status: str
    result: _TaskResult | None = None


@dataclass
class McpTask:
    """A submitted task: its `request` to the agent, and the tool `call` that submitted the task."""

    request: Request
    call: Call
    is_queued: bool

    @property
    def id(self) -> str:
        """The `taskId` that the plugin returned for a queued task."""
        if not self.is_queued:
            raise UsageError("only a task that was queued has an id")
        return str(self.call.field("taskId"))


class TaskDriver:
    """The driver of agent tasks, exposed as `world.mcp.tasks`."""

    def __init__(
        self, client: ToolClient, pop_callback_arguments: Callable[[], Json], resolve_session_id: Callable[[str], str]
    ) -> None:
        self._pop_callback_arguments = pop_callback_arguments
        self._resolve_session_id = resolve_session_id
        self.submitted_tasks: list[McpTask] = []
        self._client = client
        self._world = client.world
        self._reply_texts: list[str] = []

    @property
    def last_task(self) -> McpTask:
        if not self.submitted_tasks:
            raise UsageError("the client has not submitted a task yet")
        return self.submitted_tasks[-1]

    def run(self, *script: Action, **arguments: object) -> McpTask:
        """Call the `run` tool with `arguments`, and return the task without waiting. The agent runs `script`.

        The call's default timeout is extended by the duration of `script`, including approval timeouts.
        """
        approval_seconds = (
            sum(isinstance(action, NeedApproval) for action in script) * self._client.profile.approvals.timeout_seconds
        )
        return self._submit_task(
            "run",
            script,
            {"timeout": self._client.timeout + compute_script_duration(script) + approval_seconds, **arguments},
        )

    def queue(self, *script: Action, **arguments: object) -> McpTask:
        """Call the `queue` tool with `arguments`, wait for the call, and return the task. The agent runs `script`."""
        task = self._submit_task("queue", script, self._pop_callback_arguments() | arguments)
        task.call.wait()
        return task

    def cancel(self) -> None:
        """Wait until the latest task's turn has started, then cancel the task."""
        self._client.get_tool_name("cancel")
        self.last_task.call.expect_success()
        self.last_task.request.expect_start()
        self._client.use("cancel", taskId=self.last_task.id).expect_success()

    def expect_status(self, status: str) -> None:
        """Call the `result` tool immediately, and assert that it reports `status` for the latest task."""
        call = self._client.use("result", taskId=self.last_task.id)
        call.require(call.parse_result(_TaskState).status == status, f'report the task as "{status}"')

    def expect_reply(self) -> None:
        """Assert that the result contains all of the agent's replies for the latest task, and no earlier reply."""
        task, call = self.last_task, self._wait_for_result_call()
        turn = task.request.expect_ending()
        task_result = call.parse_result(_TaskState).result if task.is_queued else call.parse_result(_TaskResult)
        call.require(task_result, "give the task's result")
        assert task_result
        call.require(task_result.session_id == turn.session_id, f"name the session {turn.session_id}")
        for text in task.request.reply_texts:
            call.require(contains_text(task_result.assistant_text, text), f"give the agent's reply {quote_text(text)}")
        for text in (text for text in self._reply_texts if contains_text(task_result.assistant_text, text)):
            expected_count = sum(reply_text.count(text) for reply_text in task.request.reply_texts)
            is_in_earlier_reply = self._reply_texts.count(text) > task.request.reply_texts.count(text)
            has_earlier_copy = is_in_earlier_reply and task_result.assistant_text.count(text) > expected_count
            call.require(not has_earlier_copy, f"leave out the earlier reply {quote_text(text)}")

    def expect_failure(self) -> None:
        call = self._wait_for_result_call()
        has_failed = (
            call.parse_result(_TaskState).status == "error" if self.last_task.is_queued else call.outcome != "success"
        )
        call.require(has_failed and call.outcome != "timeout", "say that the task failed")

    def expect_running(self) -> None:
        if ending := self.last_task.request.expect_start().ending:
            raise SubjectFault(f"expected the task's turn to be running\nbut it had ended as {ending}")

    def expect_session(self, session: str) -> None:
        expected_id = self._resolve_session_id(session)
        if (actual_id := self.last_task.request.expect_start().session_id) != expected_id:
            raise SubjectFault(f"expected the task to run in the session {expected_id}\nbut it ran in {actual_id}")

    def build_session_arguments(self, session: str | None) -> Json:
        """Return the tool arguments that run a task in `session`, or no arguments if `session` is None."""
        return {"sessionId": self._resolve_session_id(session)} if session else {}

    def wait_for_response(self) -> None:
        """Wait until the call that submitted the latest task has finished, if there is a task."""
        if self.submitted_tasks:
            self.last_task.call.wait()

    def _submit_task(self, purpose: ToolPurpose, script: tuple[Action, ...], arguments: Json) -> McpTask:
        if not all(isinstance(action, Action) for action in script):
            raise UsageError("a task takes script actions such as Say(...). For its text, use task=.")
        self._client.get_tool_name(purpose)
        self._world.start()
        arguments = {"task": self._world.text(), "cwd": str(self._world.temporary_directories.workspace), **arguments}
        request = self._world.request_log.add_request("the client", arguments["task"], script)
        call = self._client.use(purpose, **arguments)
        self._reply_texts += request.reply_texts
        request.is_rejected = lambda: call.outcome in REJECTED_OUTCOMES
        self.submitted_tasks.append(McpTask(request, call, purpose == "queue"))
        return self.last_task

    def _wait_for_result_call(self) -> Call:
        """Wait for the latest task to end, and return the finished call that reports its result."""
        task = self.last_task
        if not task.is_queued:
            if task.call.wait().outcome in ("invalid", "disconnected"):
                task.call.expect_success()
            return task.call
        task_id, timeout_seconds = task.id, self._client.timeout + compute_script_duration(task.request.script)
        self._world.kernel.run_until(lambda: task.request.has_ended, timeout=timeout_seconds)
        self._world.wait()
        return self._client.use("result", taskId=task_id).wait()
