"""The steps that all roles share, and their order."""

from collections.abc import Iterable

from dshsim.steps import agent, content, faults, host, outcomes, probe, recorded_turns, replay, store, user_actions
from dshsim.steps.registry import StepCollector, StepDefinition

_SHARED_MODULES = (host, agent, content, recorded_turns, replay, user_actions, faults, outcomes, store, probe)


def list_steps(role_collectors: Iterable[StepCollector]) -> list[StepDefinition]:
    """Return the shared steps and the steps of `role_collectors`, in matching and documentation order."""
    collectors: list[StepCollector] = [module.step for module in _SHARED_MODULES]
    for collector in role_collectors:
        collectors.insert(collectors.index(collector.after) + 1 if collector.after else len(collectors), collector)
    return [step for collector in collectors for step in collector.definitions]
