"""Forwarding of the approval requests of an MCP client's tasks to that client."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from dshsim.cordis import AbortedError, AbortSignal, Context, Json
from dshsim.roles.mcp.reference.agent_manager import AgentManager
from dshsim.roles.mcp.reference.responses import ToolError, paginate_rows
from dshsim.roles.mcp.reference.settings import McpBridgeSettings

_POLL_INTERVAL_SECONDS = 0.5


class ApprovalRelay:
    timeout_seconds = 300
    timeout_outcome = "rejected"
    should_prepend_listener = True

    def __init__(self, ctx: Context, settings: McpBridgeSettings, agent_manager: AgentManager) -> None:
        self.approval_mode = settings.approval_mode
        self.directory = Path(settings.dsh_home, "approvals")
        self._agent_manager = agent_manager
        self._pending_approvals: dict[str, tuple[Json, asyncio.Future[str]]] = {}
        # Prepended, because the web UI's listener never calls the next listener.
        ctx.on("approval/request", self._handle_request, prepend=self.should_prepend_listener)

    def list_approvals(self, args: Json) -> Json:
        return paginate_rows(
            [approval_record for approval_record, _ in self._pending_approvals.values()], args, "approvals"
        )

    def resolve_approval(self, args: Json) -> Json:
        """Apply `args["outcome"]` to the pending approval `args["approvalId"]`, and return a receipt."""
        approval_record, decision_future = self._pending_approvals.get(args["approvalId"], ({}, None))
        if decision_future is None or decision_future.done():
            return {"ok": False, "receipt": "not-pending"}
        if approval_record["sessionId"] != args["sessionId"]:
            raise ToolError("sessionId mismatch", args["sessionId"], "another session asks", "see approval_list")
        decision_future.set_result(args["outcome"])
        return {"ok": True, "receipt": "accepted"}

    def _handle_request(self, request: Json, call_next: Callable[[], Any]) -> Any:
        is_bridge_task = (
            self.approval_mode != "off" and request["agent"].id in self._agent_manager.turn_events_by_session
        )
        return self._relay_request(request, call_next) if is_bridge_task else call_next()

    async def _relay_request(self, request: Json, call_next: Callable[[], Any]) -> str:
        approval_id, turn_signal = self._agent_manager.generate_id(), request["signal"]
        approval_record = {"approvalId": approval_id, "sessionId": request["agent"].id, "toolName": request["toolName"]}
        decision_future: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._pending_approvals[approval_id] = approval_record, decision_future
        decision_futures: list[asyncio.Future[str]] = [decision_future]
        if external_decision := self._request_external_decision(approval_record, request, call_next):
            decision_futures.append(asyncio.ensure_future(external_decision))
        try:
            first_completion = asyncio.wait(
                decision_futures, timeout=self.timeout_seconds, return_when=asyncio.FIRST_COMPLETED
            )
            completed_futures, _ = await turn_signal.race(first_completion)
            return next(
                (future.result() for future in decision_futures if future in completed_futures), self.timeout_outcome
            )
        except AbortedError:
            return "cancelled"
        finally:
            del self._pending_approvals[approval_id]
            for future in decision_futures:
                future.cancel()

    def _request_external_decision(
        self, approval_record: Json, request: Json, call_next: Callable[[], Any]
    ) -> Coroutine[Any, Any, str] | None:
        if self.approval_mode == "web":
            return _request_web_decision(request, call_next)
        return self._request_file_decision(approval_record) if self.approval_mode == "file-push" else None

    async def _request_file_decision(self, approval_record: Json) -> str:
        request_path, response_path = (
            self.directory / f"{file_prefix}_{approval_record['approvalId']}.json"
            for file_prefix in ("pending", "response")
        )
        self.directory.mkdir(exist_ok=True)
        request_path.write_text(json.dumps(approval_record))
        try:
            while True:
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                # The response file may be missing or partially written.
                with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                    if (outcome := json.loads(response_path.read_bytes())["outcome"]) in ("allowed-once", "rejected"):
                        return str(outcome)
        finally:
            for path in request_path, response_path:
                path.unlink(missing_ok=True)


async def _request_web_decision(request: Json, call_next: Callable[[], Any]) -> str:
    """Forward `request` to the web UI through `call_next`, with a separate abort signal that withdraws its card."""
    web_signal = request["signal"] = AbortSignal()
    web_decision = asyncio.ensure_future(call_next())
    web_decision.add_done_callback(lambda future: future.cancelled() or future.exception())
    try:
        return str(await asyncio.shield(web_decision))
    finally:
        web_signal.abort()
