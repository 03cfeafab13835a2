"""Construction of the bridge's components, and dispatch of tool calls."""

import asyncio
import hmac
import json
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
lazy from jsonschema import Draft202012Validator

from dshsim.cordis import Context, JsError, Json, await_value
from dshsim.roles.mcp.reference.agent_manager import AgentManager
from dshsim.roles.mcp.reference.approval_relay import ApprovalRelay
from dshsim.roles.mcp.reference.callback_sender import CallbackSender
from dshsim.roles.mcp.reference.file_tools import FileTools
from dshsim.roles.mcp.reference.responses import ToolError
from dshsim.roles.mcp.reference.schemas import TOOL_SCHEMAS
from dshsim.roles.mcp.reference.session_reader import SessionReader
from dshsim.roles.mcp.reference.session_searcher import SessionSearcher
from dshsim.roles.mcp.reference.settings import McpBridgeSettings
from dshsim.roles.mcp.reference.task_manager import TaskManager
lazy from dshsim.roles.mcp.reference.server import run_server


class McpBridge:
    def __init__(self, ctx: Context, config: Mapping[str, Any], override_class: type = object) -> None:
        """Create the components. `override_class` replaces the component that it subclasses."""

        def select_class[T](base_class: type[T]) -> type[T]:
            return override_class if issubclass(override_class, base_class) else base_class

        self.ctx = ctx
        self.schemas_by_tool = TOOL_SCHEMAS
        self.settings = settings = msgspec.convert(config, McpBridgeSettings)
        session_reader = select_class(SessionReader)(ctx, settings)
        self.agent_manager = agent_manager = select_class(AgentManager)(ctx, settings, session_reader)
        self.task_manager = task_manager = select_class(TaskManager)(
            agent_manager, select_class(CallbackSender)(ctx, settings)
        )
        self.approval_relay = approval_relay = select_class(ApprovalRelay)(ctx, settings, agent_manager)
        self.searcher = select_class(SessionSearcher)(ctx, session_reader)
        file_tools = select_class(FileTools)(settings)
        self.tool_handlers: dict[str, Callable[[Json], Any]] = {
            "agent_run": agent_manager.run_task,
            "task_inbox": task_manager.enqueue_task,
            "task_result": task_manager.get_result,
            "task_cancel": task_manager.cancel_task,
            "rename_session": agent_manager.rename_session,
            "set_policy": agent_manager.set_policy,
            "session_list": session_reader.list_sessions,
            "session_search": self.searcher.search_sessions,
            "session_log": session_reader.read_log,
            "fs_read": file_tools.read_file,
            "fs_list": file_tools.list_directory,
            "fs_write": file_tools.write_file,
            "approval_list": approval_relay.list_approvals,
            "approval_respond": approval_relay.resolve_approval,
            "status_get": self.get_status,
            "config_get": self.get_config,
        }

    async def start(self) -> None:
        self.check_provider()
        self.server_task = asyncio.create_task(
            run_server(self.settings.port, self.schemas_by_tool, self.handle_tool_call, self.is_authorized)
        )
        self.server_task.add_done_callback(lambda task: task.cancelled() or task.result())
        self.ctx.effect(lambda: self.stop)

    async def stop(self) -> None:
        self.task_manager.stop()
        self.server_task.cancel()
        await asyncio.wait([self.server_task])

    def check_provider(self) -> None:
        """Log a warning if the configured provider is not registered with DSH."""
        provider_ids = [provider["id"] for provider in self.ctx.get("llm").list_providers()]
        if self.settings.provider not in provider_ids:
            self.ctx.log(
                "warn", f"DSH has no provider {self.settings.provider}. Set provider to one of {provider_ids}."
            )

    def is_authorized(self, authorization_header: str) -> bool:
        expected_token = self.settings.token
        return not expected_token or hmac.compare_digest(
            authorization_header.encode(), f"Bearer {expected_token}".encode()
        )

    async def handle_tool_call(self, tool_name: str, args: Json) -> tuple[str, bool]:
        """Validate `args`, call the tool `tool_name`, and return the result's text and its `isError` flag."""
        if validation_error := self.find_validation_error(tool_name, args):
            return f"MCP error -32602: {validation_error}", True
        try:
            return json.dumps(await await_value(self.tool_handlers[tool_name](args)), ensure_ascii=False), False
        except ToolError as tool_error:
            return json.dumps({"error": str(tool_error)}, ensure_ascii=False), False
        except (JsError, OSError) as error:
            return str(error), True

    def find_validation_error(self, tool_name: str, args: Json) -> str | None:
        if tool_name not in self.schemas_by_tool:
            return f"there is no tool {tool_name}"
        error = next(Draft202012Validator(self.schemas_by_tool[tool_name]).iter_errors(args), None)
        return f"{error.json_path}: {error.message}" if error else None

    def get_status(self, args: Json) -> Json:
        return {**self.get_model_route(), "sessionSearch": self.searcher.backend_status}

    def get_config(self, args: Json) -> Json:
        return {**self.get_model_route(), "approvalTimeoutMs": self.approval_relay.timeout_seconds * 1000}

    def get_model_route(self) -> Json:
        return {"provider": self.settings.provider, "model": self.settings.model or "(DSH's default)"}
