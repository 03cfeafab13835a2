"""A role needs only its own directory and one registry entry."""

import contextlib
import importlib
import sys

import pytest

from dshsim.errors import SubjectFault, UsageError
from dshsim.roles.registry import ROLES
from dshsim.roles.role import RoleRegistry
from dshsim.runner.features import find_scenarios
from dshsim.settings import Settings
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.simulation.world import World
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepRegistry

EXAMPLE_ROLE_FILES = {
    "__init__.py": """
from pathlib import Path

from dshsim.errors import SubjectFault
from dshsim.profile.section import RoleSection
from dshsim.roles.role import Role
from dshsim.simulation.role_set import DefectCatalog
from dshsim.steps.registry import StepCollector

step = StepCollector()


class GreeterSection(RoleSection, frozen=True):
    greeting: str


class GreeterDriver:
    def __init__(self, world):
        self.section = world.profile.get_section(GreeterSection)
        self.has_host_started = False


class StaysSilent:
    async def apply(self, ctx, config):
        pass


@step.check("the plugin has written its greeting")
def expect_greeting(context):
    world = context.world
    world.start()
    driver = world.get_driver(GreeterDriver)
    assert driver.has_host_started
    path = world.temporary_directories.home / "greeting.txt"
    if not path.exists() or path.read_text() != driver.section.greeting:
        raise SubjectFault("expected a greeting")


ROLE = Role(
    name="greeter",
    directory=Path(__file__).parent,
    section_name="greeter",
    section_class=GreeterSection,
    check_names=["politeness"],
    on_host_started=lambda world: setattr(world.get_driver(GreeterDriver), "has_host_started", True),
    load_steps=lambda: [step],
    load_defects=lambda: DefectCatalog({"stays-silent": StaysSilent}, lambda name: StaysSilent().apply),
)
""",
    "chinese/__init__.toml": """
english_title = "Greetings"
title = "问候"

[[step]]
"the plugin has written its greeting" = "插件已写入问候语"
meaning = "文件中有问候语。"
""",
    "reference/plugin.py": """
from pathlib import Path

async def apply(ctx, config):
    (Path.home() / "greeting.txt").write_text("Good morning")
""",
    "reference/dshsim.toml": """
plugin.entry = "plugin.py"
checks.off = ["politeness"]
greeter.greeting = "Good morning"
""",
    "greeting.feature": """
@for:greeter
Feature: Greeting

  Scenario: The plugin greets
    Then the plugin has written its greeting
    And 插件已写入问候语
""",
}


@pytest.fixture
def example_role(tmp_path, monkeypatch):
    for name, text in EXAMPLE_ROLE_FILES.items():
        path = tmp_path / "greeter_role" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("greeter_role").ROLE
    del sys.modules["greeter_role"]


def run_scenario(role, **settings):
    """Register `role` after the built-in roles, and run the scenario in its directory."""
    roles = RoleRegistry(*ROLES, role)
    [scenario] = find_scenarios([role.directory])
    step_registry = StepRegistry(roles.steps, {})
    with contextlib.closing(WorkerContextRegistry(roles, Settings(host=["snapshot"], **settings))) as contexts:
        worker_context = contexts.get_context_for_tags(scenario.tags)
        [matrix_entry] = worker_context.list_matrix_entries(scenario.tags)
        with contextlib.closing(World(worker_context, matrix_entry)) as world:
            for step in scenario.template.steps:
                step_registry.require_step(step.name)(StepContext(world))
            world.finish_case()
            return world.profile


def test_new_role_passes_on_its_reference_plugin(example_role):
    assert run_scenario(example_role).roles == ["greeter"]


def test_new_role_detects_its_defect(example_role):
    with pytest.raises(SubjectFault, match="expected a greeting"):
        run_scenario(example_role, defect="stays-silent")


def test_profile_of_an_unregistered_role_is_rejected(example_role):
    with pytest.raises(UsageError, match="politeness"):
        ROLES.find_subject(example_role.reference_directory, entry=None, profile=None, defect=None)
