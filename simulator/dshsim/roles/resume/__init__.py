"""The role of a plugin that resumes an interrupted turn."""

from pathlib import Path

from dshsim.roles.resume.profile import ResumeSection
from dshsim.roles.role import Role
from dshsim.simulation.role_set import DefectCatalog
lazy from dshsim.roles.resume.driver import ResumeDriver
lazy from dshsim.roles.resume.reference.defects import DEFECTS, build_apply_with_defect
lazy from dshsim.roles.resume.state_machine import ResumeStateMachine
lazy from dshsim.roles.resume.steps import step

ROLE = Role(
    name="resume",
    directory=Path(__file__).parent,
    section_name="resume",
    section_class=ResumeSection,
    check_names=("cooldown", "resumes"),
    on_host_started=lambda world: world.final_checks.append(world.get_driver(ResumeDriver).check_invariants),
    expect_recovery=lambda world: world.get_driver(ResumeDriver).expect_recovery(),
    load_state_machine=lambda: ResumeStateMachine,
    load_steps=lambda: [step],
    load_defects=lambda: DefectCatalog(DEFECTS, build_apply_with_defect),
)
