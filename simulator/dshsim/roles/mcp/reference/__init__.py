"""A small MCP server for DSH: agent tasks, callbacks, approvals, stored sessions and files."""
