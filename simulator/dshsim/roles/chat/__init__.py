"""The role of a plugin that connects chat services to DSH."""

from pathlib import Path

from dshsim.roles.role import Role
from dshsim.simulation.role_set import DefectCatalog
lazy from dshsim.roles.chat.recovery import expect_recovery
lazy from dshsim.roles.chat.reference.defects import DEFECTS, build_apply_with_defect
lazy from dshsim.roles.chat.state_machine import ChatStateMachine
lazy from dshsim.roles.chat.steps import STEP_COLLECTORS

ROLE = Role(
    name="chat",
    directory=Path(__file__).parent,
    section_name="channels",
    uses_channel=True,
    expect_recovery=lambda world: expect_recovery(world),  # The lambda defers the import.
    load_state_machine=lambda: ChatStateMachine,
    load_steps=lambda: STEP_COLLECTORS,
    load_defects=lambda: DefectCatalog(DEFECTS, build_apply_with_defect),
)
