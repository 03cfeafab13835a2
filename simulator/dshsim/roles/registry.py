"""The registry of all roles. Steps and reports use this order, and the first role is the default."""

from importlib import import_module

from dshsim.roles.role import RoleRegistry

_ROLE_PACKAGES = "chat", "hand_over", "resume", "mcp"
ROLES = RoleRegistry(*(import_module(f"dshsim.roles.{package}").ROLE for package in _ROLE_PACKAGES))
