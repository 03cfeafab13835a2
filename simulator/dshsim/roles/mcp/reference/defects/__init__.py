"""Defects of MCP bridges, each a small override of the correct implementation. They prove that scenarios can fail."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from dshsim.cordis import Context
from dshsim.roles.mcp.reference.bridge import McpBridge
from dshsim.roles.mcp.reference.defects import callbacks, files, search, server, sessions, tasks
from dshsim.roles.mcp.reference.defects.registry import DEFECTS

__all__ = ["DEFECTS", "build_apply_with_defect", "callbacks", "files", "search", "server", "sessions", "tasks"]


def build_apply_with_defect(defect_name: str) -> Callable[[Context, Mapping[str, Any]], Awaitable[None]]:
    """Return the bridge's `apply` function with the defect `defect_name` injected."""
    defect_class = DEFECTS[defect_name]
    bridge_class = defect_class if issubclass(defect_class, McpBridge) else McpBridge
    return lambda ctx, config: bridge_class(ctx, config, defect_class).start()
