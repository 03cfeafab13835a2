"""Actions and assertions for the approval requests of the MCP client's tasks."""

import json
from pathlib import Path
from typing import get_args

from dshsim.cordis import Json
from dshsim.errors import SubjectFault, UsageError, create_unknown_name_error
from dshsim.host.turns import ToolCall
from dshsim.roles.mcp.call import Call, ResultSchema, map_names
from dshsim.roles.mcp.profile import ApprovalMode
from dshsim.roles.mcp.tasks import TaskDriver
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.simulation.users.actor import REACTION_SECONDS

_TOLERANCE_SECONDS = 1
_WEB_PAGE_ONLY_MESSAGE = (
    "only the web page showed it. The web page's approval/request listener never calls next(),"
    " so a plugin's listener needs { prepend: true }"
)


class _Approval(ResultSchema):
    approval_id: str
    session_id: str


class _ApprovalList(ResultSchema):
    approvals: list[_Approval]


class ApprovalDriver:
    def __init__(self, client: ToolClient, task_driver: TaskDriver) -> None:
        self._task_driver = task_driver
        self._client = client
        self._world = client.world
        self._approvals_section = client.profile.approvals

    def set_mode(self, mode: str) -> None:
        """Configure the plugin with its name for the approval `mode`, from `mcp.approvals.modes`."""
        if mode not in get_args(ApprovalMode):
            raise create_unknown_name_error("approval mode", mode, get_args(ApprovalMode))
        plugin_mode_name = self._client.require_claim(
            self._approvals_section.modes.get(mode), f"mcp.approvals.modes.{mode}"
        )
        self._client.configure("approval_mode", plugin_mode_name)

    def expect_listed(self) -> _Approval:
        """Assert that the plugin lists exactly one pending approval for the latest task, and return that approval."""
        call, approvals = self._list_approvals()
        actual_description = _WEB_PAGE_ONLY_MESSAGE if not approvals and self._is_shown_in_web_page() else ""
        call.require(len(approvals) == 1, "list the task's one approval", actual_description)
        return approvals[0]

    def expect_only_in_web_page(self) -> None:
        """Assert that the web page shows the latest task's approval, and that the plugin does not list it."""
        call, approvals = self._list_approvals()
        call.require(not approvals, "list no approval")
        if not self._is_shown_in_web_page():
            raise SubjectFault("expected the web page to show the task's approval\nbut it showed none")

    def submit_decision(self, *, allow: bool) -> None:
        """Allow (if `allow`) or reject the pending approval with the `answer_approval` tool."""
        self._client.get_tool_name("answer_approval")
        self._client.use("answer_approval", **self._build_decision(self.expect_listed(), allow)).expect_success()

    def write_decision_file(self, *, allow: bool) -> None:
        """Wait for the approval's request file, then write a response file that allows (if `allow`) or rejects it."""
        request_template = self._client.require_claim(
            self._approvals_section.request_file, "mcp.approvals.request_file"
        )
        approval = self.expect_listed()
        request_path, response_path = map(
            Path,
            self._world.render_template(
                [request_template, self._approvals_section.response_file], id=approval.approval_id
            ),
        )
        self._world.wait_until(
            request_path.exists, f"the plugin to write {request_path}", instead=lambda: "there was no such file"
        )
        if not response_path.resolve().is_relative_to(self._world.temporary_directories.root):
            raise UsageError(
                "the profile's mcp.approvals.response_file must be inside {{ dsh_home }} or {{ workspace }},"
                f" got {response_path}"
            )
        response_path.parent.mkdir(parents=True, exist_ok=True)
        decision = map_names(self._build_decision(approval, allow), self._client.profile.names)
        response_path.write_text(json.dumps(decision))

    def expect_timeout(self) -> None:
        """Assert that the approval stays pending until `mcp.approvals.timeout_seconds`, and then is not allowed."""
        call, timeout_seconds = self._expect_pending_call(), self._approvals_section.timeout_seconds
        for offset_seconds in timeout_seconds - _TOLERANCE_SECONDS, timeout_seconds + _TOLERANCE_SECONDS:
            self._world.kernel.run_until(
                lambda: call.decision, timeout=max(0, call.started_at + offset_seconds - self._world.now)
            )
            if call.decision is None and offset_seconds < timeout_seconds:
                self.expect_listed()
        elapsed_seconds = call.resolved_at - call.started_at
        if abs(elapsed_seconds - timeout_seconds) > _TOLERANCE_SECONDS or call.decision == "allowed-once":
            actual_description = (
                f"it was {call.decision} after {elapsed_seconds:g} s" if call.decision else "it was still open"
            )
            raise SubjectFault(
                f"expected the unanswered approval to be refused after {timeout_seconds} s\nbut {actual_description}"
            )
        list_call = self._client.use("list_approvals")
        list_call.require(not list_call.parse_result(_ApprovalList).approvals, "list no approval after the timeout")

    def _is_shown_in_web_page(self) -> bool:
        session_id = self._task_driver.last_task.request.expect_start().session_id
        return any(interaction.session_id == session_id for interaction in self._world.host.web.pending_interactions)

    def _expect_pending_call(self) -> ToolCall:
        self._client.get_tool_name("list_approvals")
        return self._task_driver.last_task.request.expect_waiting()

    def _list_approvals(self) -> tuple[Call, list[_Approval]]:
        if self._expect_pending_call().started_at == self._world.now:
            self._world.wait(REACTION_SECONDS)
        session_id = self._task_driver.last_task.request.expect_start().session_id
        call = self._client.use("list_approvals")
        return call, [
            approval for approval in call.parse_result(_ApprovalList).approvals if approval.session_id == session_id
        ]

    def _build_decision(self, approval: _Approval, is_allowed: bool) -> Json:
        outcome = "allowed-once" if is_allowed else "rejected"
        return {"approvalId": approval.approval_id, "sessionId": approval.session_id, "outcome": outcome}
