"""The role of a plugin that hands a full session over to a new one."""

from pathlib import Path

from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.role import Role
from dshsim.simulation.role_set import DefectCatalog
lazy from dshsim.roles.hand_over.driver import HandOverDriver
lazy from dshsim.roles.hand_over.reference.defects import DEFECTS, build_apply_with_defect
lazy from dshsim.roles.hand_over.state_machine import HandOverStateMachine
lazy from dshsim.roles.hand_over.steps import step

ROLE = Role(
    name="hand-over",
    directory=Path(__file__).parent,
    section_name="hand_over",
    section_class=HandOverSection,
    check_names=("overlap", "successor", "latch", "cooldown"),
    on_host_started=lambda world: world.get_driver(HandOverDriver).start_tracking(),
    expect_recovery=lambda world: world.get_driver(HandOverDriver).expect_recovery(),
    load_state_machine=lambda: HandOverStateMachine,
    load_steps=lambda: [step],
    load_defects=lambda: DefectCatalog(DEFECTS, build_apply_with_defect),
)
