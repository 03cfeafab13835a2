"""Actions and assertions for the tools that operate on one session."""

from collections.abc import Iterator

from dshsim.cordis import Json
from dshsim.errors import UsageError
from dshsim.roles.mcp.call import Call
from dshsim.roles.mcp.profile import ToolPurpose
from dshsim.roles.mcp.session_list import SessionListDriver
from dshsim.roles.mcp.tasks import TaskDriver
from dshsim.roles.mcp.tool_client import ToolClient

_UNKNOWN_SESSION_ID = "00000000-0000-4000-8000-000000000000"


class McpSessionDriver:
    """The driver of the tools that rename a session, set its policy and read its log.

    Each `session` parameter is "the same session" (the first task's), "the stored session", "an unknown session"
    or a session id.
    """

    def __init__(self, client: ToolClient, task_driver: TaskDriver, list_driver: SessionListDriver) -> None:
        self._task_driver = task_driver
        self._list_driver = list_driver
        self._client = client
        self._world = client.world
        self._last_session_call: tuple[Call, str] | None = None
        self._expected_change: tuple[str, str, str] | None = None

    def resolve_session_id(self, session: str) -> str:
        if session == "the same session":
            self._task_driver.last_task.call.wait()
            return self._task_driver.submitted_tasks[0].request.expect_start().session_id
        if session == "the stored session":
            return self._list_driver.first_stored_id
        return _UNKNOWN_SESSION_ID if session == "an unknown session" else session

    def rename(self, session: str) -> Call:
        title = self._world.text("Chinese")[:8].strip()
        self._expected_change = "session/title", "title", title
        return self._call_tool("rename", session, title=title)

    def set_read_only(self, session: str) -> Call:
        self._expected_change = "sandbox/mode", "mode", "read-only"
        return self._call_tool("set_policy", session, mode="read-only")

    def read_log(self, session: str) -> Call:
        return self._call_tool("read_log", session)

    def expect_change(self) -> None:
        """Assert that the latest `rename` or `set_read_only` call succeeded, and that DSH logged the new value."""
        if not (self._last_session_call and self._expected_change):
            raise UsageError("the client has not changed a session yet")
        (call, _), (event_type, field_name, expected_value) = self._last_session_call, self._expected_change
        call.expect_success()
        logged_value = next(self.iter_event_data(event_type), {}).get(field_name)
        call.require(
            logged_value == expected_value,
            f"make DSH log {expected_value} as {event_type}",
            f"its latest was {logged_value}",
        )

    def expect_error_prefix(self, message_key: str) -> None:
        """Assert that the latest session call failed with a message that starts with `mcp.words.<message_key>`."""
        if not self._last_session_call:
            raise UsageError("the client has not called a tool with a session id yet")
        call, session_id = self._last_session_call
        template = self._client.require_claim(
            getattr(self._client.profile.words, message_key), f"mcp.words.{message_key}"
        )
        expected_prefix = self._world.render_template(template, id=session_id)
        call.require(call.expect_error().startswith(expected_prefix), f'begin its error with "{expected_prefix}"')

    def iter_event_data(self, event_type: str) -> Iterator[Json]:
        """Return an iterator over the data of the host's events of `event_type`, newest first."""
        events = (entry.data for entry in reversed(self._world.kernel.trace.entries) if entry.category == "host")
        return (event["data"] for event in events if isinstance(event, dict) and event.get("type") == event_type)

    def _call_tool(self, purpose: ToolPurpose, session: str, **arguments: str) -> Call:
        self._client.get_tool_name(purpose)
        self._task_driver.wait_for_response()
        session_id = self.resolve_session_id(session)
        call = self._client.use(purpose, sessionId=session_id, timeout=None, **arguments).wait()
        self._last_session_call = call, session_id
        return call
