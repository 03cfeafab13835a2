"""Recording of the API surface of a running real host."""

import asyncio
import json
from typing import Any

from dshsim.cordis import Json
from dshsim.errors import CouldNotRun
from dshsim.host.real.host import RealHost
from dshsim.host.script import Ask, Fail, NeedApproval, Say, Think, Tool
from dshsim.host.surface import Surface
from dshsim.node.installation import SHIM_DIRECTORY
from dshsim.node.js_object import invoke_js

_RECORDED_SERVICES = """
    agentDefaultModel agentPresets agents apiProxy approval attachments commands connection connection.fetch
    connection.authentication connection.rpc credentials goals jobs llm modelController permissionPresets
    profileContext sessionController sessionData sessionPersistence sessionProjectionCache sessionProjections
    sessionQuery sessions sessionSearch sessionStatus sessionTitle settings systemPrompt tokenMeter tools
    typertGateway userQuestions webServer workspaceController workspaceRegistry workspaceRegistry.environments
"""
"""The services whose members are recorded. Every member of any other service counts as present but not simulated."""

_MODULE_SUBPATHS = ("dsh-llm/message", "dsh-llm/types", "dsh-session/types", "dsh-agent/types")
_LIBRARY_PACKAGES = ("@deepseek-ai/cordis", "@deepseek-ai/cosmokit", "@deepseek-ai/schemastery", "ws", "zod")
_SAMPLE_SCRIPT = (
    Think("So."),
    Fail(times=1),
    Tool(),
    Ask("Which?", ["a"]),
    NeedApproval("ls"),
    Say("Well."),
    Fail(401),
)
_EXPECTED_EVENT_TYPES = ("llm/retry", "tool/result", "approval/asked", "approval/decided", "turn/end")


async def record_surface(host: RealHost) -> Surface:
    """Run sample turns on `host`, inspect its services, and return its surface."""
    ctx, reflection = host.cordis.root, host.cordis.shim.reflection
    context_events, session_events = set(), set()
    ctx.on("internal/dispatch", lambda _, event_name: context_events.add(event_name))
    ctx.on("session/event", lambda _, event: session_events.add(event["type"]))
    agent = await _run_sample_turns(host)
    if missing_types := [event_type for event_type in _EXPECTED_EVENT_TYPES if event_type not in session_events]:
        raise CouldNotRun(
            f"dshsim's script did not run on DSH {host.real_version}: no {', '.join(missing_types)} was logged"
        )
    workspace = await ctx.get("workspaceRegistry").create(agent.session.header["cwd"])

    def describe_members(root_object: object, *member_path: str) -> Any:
        return invoke_js(reflection, "describeMembers", root_object, member_path)

    members_by_owner = {
        label: describe_members(ctx, label) or describe_members(ctx, *label.split("."))
        for label in _RECORDED_SERVICES.split()
    }
    namespaces = [name for name, kind in (members_by_owner["apiProxy"] or {}).items() if kind == "property"]
    members_by_owner |= {
        f"apiProxy.{name}": describe_members(ctx, "apiProxy", name)
        for name in namespaces
        if name not in ("ctx", "name")
    }
    members_by_owner |= {
        "agent": describe_members(agent),
        "agent.inbox": describe_members(agent, "inbox"),
        "session": describe_members(agent, "session"),
    }
    members_by_owner |= {"workspace": describe_members(workspace)}

    def select_members(*member_kinds: str) -> dict[str, list[str]]:
        return {
            label: sorted(
                name for name in kind_by_name if kind_by_name[name] in member_kinds and _is_public_member(label, name)
            )
            for label, kind_by_name in sorted(members_by_owner.items())
            if kind_by_name
        }

    return Surface(
        services=sorted(invoke_js(reflection, "listServices", ctx)),
        methods=select_members("method", "function"),
        detachable={label: method_names for label, method_names in select_members("function").items() if method_names},
        properties=select_members("property"),
        endpoints=dict(sorted(invoke_js(reflection, "listEndpoints", ctx).items())),
        context_events=sorted(context_events),
        session_events=sorted(session_events),
        exports=await _record_exports(reflection),
    )


def _is_public_member(label: str, name: str) -> bool:
    """Return whether `name` is public on the object `label`. The `ctx` member that Cordis adds is private."""
    return not name.startswith("_") and (name != "ctx" or label == "agent")


async def _run_sample_turns(host: RealHost) -> Any:
    """Run one turn that fails and one that completes on `host`, and return the session's agent."""
    session_id = await host.web.create_session()
    host.model.add_script("everything", _SAMPLE_SCRIPT)
    for prompt in "everything", "and again":
        await host.web.send_prompt(session_id, prompt)
        for _ in range(10):
            await asyncio.sleep(1)
            for interaction in host.web.pending_interactions:
                is_question = interaction.kind == "question"
                await (
                    host.web.answer_question(interaction, ["a"])
                    if is_question
                    else host.web.decide_approval(interaction, allow=True)
                )
    return host.cordis.root.get("agents").get(session_id)


async def _record_exports(reflection: Any) -> Json:
    """Return the exports of the supported modules, read through `reflection`. For a library, record only presence."""
    dependencies = json.loads((SHIM_DIRECTORY / "package.json").read_bytes())["dependencies"]
    module_names = [module_name for module_name in dependencies if module_name.startswith("@deepseek-ai/dsh-")]
    module_names += [f"@deepseek-ai/{subpath}" for subpath in _MODULE_SUBPATHS]
    exports = {
        module_name: await invoke_js(reflection, "describeExports", module_name)
        for module_name in sorted([*module_names, *_LIBRARY_PACKAGES])
    }
    return exports | {module_name: exports[module_name] and {} for module_name in _LIBRARY_PACKAGES}
