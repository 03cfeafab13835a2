"""MCP client steps. They use `world.mcp`, so the MCP SDK is imported only when one of them runs."""

from dshsim.roles.mcp.steps import callbacks, calls, files, sessions, tasks

STEP_COLLECTORS = (calls.step, tasks.step, callbacks.step, sessions.step, files.step)
