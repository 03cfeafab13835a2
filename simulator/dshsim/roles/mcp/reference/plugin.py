"""The entry point of the reference MCP bridge."""

from collections.abc import Mapping
from typing import Any

from dshsim.cordis import Context
from dshsim.roles.mcp.reference.bridge import McpBridge

inject = ("agentDefaultModel", "agentPresets", "agents", "llm", "sessionPersistence", "sessionQuery", "sessionTitle")


async def apply(ctx: Context, config: Mapping[str, Any]) -> None:
    await McpBridge(ctx, config).start()
