"""The role of a plugin that serves DSH to MCP clients."""

from pathlib import Path

from dshsim.roles.mcp.profile import McpSection
from dshsim.roles.role import Role
from dshsim.simulation.role_set import DefectCatalog
lazy from dshsim.roles.mcp.reference.defects import DEFECTS, build_apply_with_defect
lazy from dshsim.roles.mcp.steps import STEP_COLLECTORS

ROLE = Role(
    name="mcp",
    directory=Path(__file__).parent,
    section_name="mcp",
    section_class=McpSection,
    load_steps=lambda: STEP_COLLECTORS,
    load_defects=lambda: DefectCatalog(DEFECTS, build_apply_with_defect),
)
