"""The record that describes a role, and the registry class."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dshsim.simulation.role_set import RoleSet, SimulatedRole
lazy from dshsim.steps.shared import list_steps

if TYPE_CHECKING:
    from dshsim.steps.registry import StepCollector, StepDefinition
    from dshsim.steps.state_machine import RoleStateMachine


@dataclass(frozen=True, kw_only=True)
class Role(SimulatedRole):
    """The data and hooks that other packages look up per role. Each `load_*` function imports its result lazily.

    `directory` also contains `titles.toml`, for reports, and `first.feature`, the scenario that `dshsim init` writes.
    """

    load_steps: Callable[[], Sequence[StepCollector]]
    load_state_machine: Callable[[], type[RoleStateMachine]] | None = None
    """The loader of the state machine class, or None if `dshsim explore` does not support the role."""


class RoleRegistry(RoleSet[Role]):
    """An ordered set of roles, with their steps."""

    @functools.cached_property
    def steps(self) -> list[StepDefinition]:
        """The shared steps and those of every role, in matching order."""
        return list_steps(collector for role in self for collector in role.load_steps())
