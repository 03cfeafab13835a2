"""Defects in tasks, their sessions and their approvals."""

import asyncio
from typing import Any

from dshsim.cordis import Context, Json
from dshsim.roles.mcp.reference.agent_manager import AgentManager
from dshsim.roles.mcp.reference.approval_relay import ApprovalRelay
from dshsim.roles.mcp.reference.defects.registry import register_defect
from dshsim.roles.mcp.reference.responses import ToolError


@register_defect("reply-cut-short")
class _TruncatesReply(AgentManager):
    """The result is read one second after the task starts, instead of when the agent is idle."""

    async def run_turn(self, agent: Any, text: str) -> list[Json]:
        events = await super().run_turn(agent, text)
        return [event for event in events if event["time"] < events[0]["time"] + 1000]


@register_defect("task-lines-joined")
class _JoinsLines(AgentManager):
    """Each sequence of whitespace in a task is collapsed to one space."""

    async def run_turn(self, agent: Any, text: str) -> list[Json]:
        return await super().run_turn(agent, " ".join(text.split()))


@register_defect("session-id-ignored")
class _IgnoresSessionId(AgentManager):
    """Every task runs in a new session, even if it specifies a session id."""

    async def run_task(self, args: Json) -> Json:
        return await super().run_task(
            {
                argument_name: argument_value
                for argument_name, argument_value in args.items()
                if argument_name != "sessionId"
            }
        )


@register_defect("ids-repeat-after-reload")
class _ReusesIdsAfterReload(AgentManager):
    """Ids come from an in-memory counter, so after a reload a new session reuses the id of a stored session."""

    def generate_id(self) -> str:
        return f"mcp-{super().generate_id().rpartition('-')[2]}"


@register_defect("preset-not-mounted")
class _SkipsPresetMount(AgentManager):
    """No preset is mounted, so the agent has none of the preset's tools."""

    async def mount_preset(self, agent_ctx: Context, preset_name: str) -> None:
        pass


@register_defect("failed-turn-is-done")
class _IgnoresTurnFailure(AgentManager):
    """The turn's end reason is not checked, so a failed task is reported as done."""

    def require_turn_completed(self, session_id: str, events: list[Json]) -> None:
        pass


@register_defect("cancel-leaves-turn")
class _IgnoresCancellation(AgentManager):
    """Cancelling a task does not cancel its agent's turn."""

    async def run_turn(self, agent: Any, text: str) -> list[Json]:
        return await asyncio.shield(super().run_turn(agent, text))


@register_defect("model-hard-coded")
class _HardCodesModel(AgentManager):
    """If no model is configured, the bridge uses a hard-coded model instead of DSH's default."""

    def get_model_route(self) -> Json:
        return {**super().get_model_route(), "model": self.settings.model or "deepseek-chat"}


@register_defect("model-omitted")
class _OmitsModel(AgentManager):
    """If no model is configured, the agent is created without one, and every turn fails."""

    def get_model_route(self) -> Json:
        return super().get_model_route() if self.settings.model else {"provider": self.settings.provider}


@register_defect("resume-not-kept-live")
class _DisposesResumedSession(AgentManager):
    """A resumed session is disposed when its task ends, so running a task in it does not keep it live."""

    async def run_task(self, args: Json) -> Json:
        was_live = self.ctx.get("agents").get(args.get("sessionId", ""))
        task_result = await super().run_task(args)
        if "sessionId" in args and not was_live:
            await self.handles_by_session.pop(args["sessionId"])["dispose"]()
        return task_result


@register_defect("rename-error-suffix")
class _AppendsRenameErrorSuffix(AgentManager):
    """The rename error has extra text after its closing parenthesis."""

    def build_rename_error(self, session_id: str) -> ToolError:
        error = super().build_rename_error(session_id)
        error.args = (f"{error}; mind that this tool takes live sessions alone",)
        return error


@register_defect("set-policy-error-prefix")
class _ChangesPolicyErrorPrefix(AgentManager):
    """The error for a stored session has the id inside its prefix, so callers cannot match the prefix."""

    def build_set_policy_error(self, session_id: str) -> ToolError:
        error = super().build_set_policy_error(session_id)
        error.args = (f"session {session_id} is not live; resume it (run a task in it; then ask again)",)
        return error


@register_defect("rename-not-logged")
class _SkipsRename(AgentManager):
    """Renaming reports success for any session id without calling DSH."""

    async def rename_session(self, args: Json) -> Json:
        return {"ok": True, **args}


@register_defect("approval-timeout-120s")
class _ShortApprovalTimeout(ApprovalRelay):
    """An approval times out after two minutes instead of the documented five."""

    timeout_seconds = 120


@register_defect("approval-timeout-allows")
class _AllowsOnTimeout(ApprovalRelay):
    """An approval that times out is allowed."""

    timeout_outcome = "allowed-once"


@register_defect("approval-outcome-swapped")
class _InvertsOutcome(ApprovalRelay):
    """The allow and reject outcomes are swapped."""

    def resolve_approval(self, args: Json) -> Json:
        return super().resolve_approval(
            {**args, "outcome": "allowed-once" if args["outcome"] == "rejected" else "rejected"}
        )


@register_defect("approval-listener-appended")
class _AppendsListener(ApprovalRelay):
    """The approval listener is registered after the web UI's, which never calls the next listener."""

    should_prepend_listener = False


@register_defect("approval-mode-ignored")
class _IgnoresApprovalMode(ApprovalRelay):
    """Every approval mode behaves like the built-in mode."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.approval_mode = "builtin"
