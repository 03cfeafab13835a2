"""The tools that operate on a live session: run a task, rename the session, and set its sandbox mode."""

import asyncio
import collections
import itertools
import time
from typing import Any

from dshsim.cordis import Context, Json
from dshsim.roles.mcp.reference.responses import ToolError, build_session_not_found_error, get_message_text
from dshsim.roles.mcp.reference.session_reader import SessionReader
from dshsim.roles.mcp.reference.settings import McpBridgeSettings


class AgentManager:
    """Creates and resumes agents, which stay live until the bridge is unloaded."""

    def __init__(self, ctx: Context, settings: McpBridgeSettings, session_reader: SessionReader) -> None:
        self.ctx = ctx
        self.settings = settings
        self.session_reader = session_reader
        self.turn_events_by_session: dict[str, list[Json]] = {}
        """The events of the current turn, keyed by the id of each session that is running a task."""
        self.handles_by_session: dict[str, Json] = {}
        self._locks_by_session: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)
        self._id_counter = itertools.count(1)
        ctx.on("session/event", lambda session, event: self.turn_events_by_session.get(session.id, []).append(event))

    async def run_task(self, args: Json) -> Json:
        """Run `args["task"]` in a new or existing session, and return the session id and the reply text."""
        session_id = args.get("sessionId") or self.generate_id()
        async with self._locks_by_session[session_id]:
            agent = self.ctx.get("agents").get(session_id) or await self.open_agent(session_id, args)
            if "title" in args:
                self.ctx.get("sessionTitle").rename(agent.session, args["title"])
            if "sandbox" in args:
                agent.session.append("sandbox/mode", {"mode": args["sandbox"]})
            events = await self.run_turn(agent, "\n\n".join(filter(None, (args.get("context"), args["task"]))))
        self.require_turn_completed(session_id, events)
        reply_texts = [get_message_text(event) for event in events if event["type"] == "assistant/message"]
        return {"sessionId": session_id, "assistantText": "\n".join(filter(None, reply_texts))}

    async def open_agent(self, session_id: str, args: Json) -> Any:
        """Create the agent `session_id`, or resume it if `args` has a `sessionId`."""

        async def set_up_agent(agent_ctx: Context) -> None:
            await self.mount_preset(agent_ctx, args.get("preset", "standard"))

        agent_registry, agent_options = (
            self.ctx.get("agents"),
            {"agentOptions": self.get_model_route(), "setup": set_up_agent},
        )
        if "sessionId" not in args:
            metadata = {"cwd": args.get("cwd", self.settings.workspace)}
            agent_handle = await agent_registry.create({"sessionId": session_id, "meta": metadata, **agent_options})
        elif await self.session_reader.has_session(session_id):
            agent_handle = await agent_registry.resume({"resumeSessionId": session_id, **agent_options})
        else:
            raise build_session_not_found_error(session_id)
        self.handles_by_session[session_id] = agent_handle
        return agent_handle["agent"]

    def get_model_route(self) -> Json:
        """Return the provider and the model. DSH assigns no default model to an agent that a plugin creates."""
        model_name = self.settings.model or self.ctx.get("agentDefaultModel").current_selection()["model"]
        return {"provider": self.settings.provider, "model": model_name}

    async def mount_preset(self, agent_ctx: Context, preset_name: str) -> None:
        await self.ctx.get("agentPresets").mount(agent_ctx, preset_name)

    async def run_turn(self, agent: Any, text: str) -> list[Json]:
        """Send `text` to `agent`, wait until the agent is idle, and return the turn's events."""
        session_id, content = agent.id, [{"type": "text", "text": text}]
        events = self.turn_events_by_session[session_id] = []
        try:
            agent.followup({"id": self.generate_id(), "role": "user", "content": content, "source": {"kind": "user"}})
            await agent.when_idle()
        except asyncio.CancelledError:
            agent.cancel({"kind": "user"})
            raise
        finally:
            del self.turn_events_by_session[session_id]
        return events

    def require_turn_completed(self, session_id: str, events: list[Json]) -> None:
        for event in events:
            if event["type"] == "turn/end" and (end_reason := event["data"]["reason"]["kind"]) != "completed":
                raise ToolError("turn did not complete", session_id, f"it ended as {end_reason}", "see session_log")

    async def rename_session(self, args: Json) -> Json:
        if not (agent := self.ctx.get("agents").get(args["sessionId"])):
            raise self.build_rename_error(args["sessionId"])
        title = self.ctx.get("sessionTitle").rename(agent.session, args["title"])["title"]
        return {"ok": True, "sessionId": args["sessionId"], "title": title}

    def build_rename_error(self, session_id: str) -> ToolError:
        return ToolError("session not found", session_id, "only a live one can be renamed", "run a task in it first")

    async def set_policy(self, args: Json) -> Json:
        if not (agent := self.ctx.get("agents").get(args["sessionId"])):
            raise self.build_set_policy_error(args["sessionId"])
        agent.session.append("sandbox/mode", {"mode": args["mode"]})
        return {"ok": True, "sessionId": args["sessionId"], "sandboxMode": args["mode"]}

    def build_set_policy_error(self, session_id: str) -> ToolError:
        return ToolError("session is not live", session_id, "only a live one has a sandbox", "run a task in it first")

    def generate_id(self) -> str:
        """Return a new id that includes the current timestamp, and is therefore unique across reloads."""
        return f"mcp-{round(time.time() * 1000)}-{next(self._id_counter)}"
