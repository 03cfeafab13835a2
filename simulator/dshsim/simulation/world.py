"""The public `World` class: one test case, with the hooks of its roles and its final checks."""

import functools
from collections.abc import Callable

from dshsim.errors import DshsimError, SubjectFault
from dshsim.simulation import invariants
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.invariants.tolerance import DeliveryTolerance
from dshsim.simulation.invariants.tools import find_unexpected_tool_results
from dshsim.simulation.lifecycle import PluginLifecycle
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.runtime import QUIET_PERIOD_SECONDS
from dshsim.simulation.users.actor import REACTION_SECONDS
from dshsim.simulation.users.participant import ChatParticipant
from dshsim.simulation.worker_context import WorkerContext
lazy from dshsim.roles.hand_over.driver import HandOverDriver
lazy from dshsim.roles.mcp.client import McpClient
lazy from dshsim.roles.resume.driver import ResumeDriver


class World(BaseWorld):
    """The environment of one test case: a host, a channel, the plugin, simulated users and a virtual clock.

    The plugin is loaded, and a role's driver imported, on first use. In pytest, use the `world` fixture.
    """

    def __init__(
        self, worker_context: WorkerContext, matrix_entry: MatrixEntry, name: str = "", seed: int | None = None
    ) -> None:
        """Create the test case `name` for the subject of `worker_context`, on the host and channel of `matrix_entry`.

        Random values derive from `seed` alone or, if it is None, from `name` and the run's seed.
        """
        name, seed = (name, worker_context.settings.seed) if seed is None else ("", seed)
        super().__init__(PluginLifecycle(worker_context.resources, matrix_entry, name, seed))
        self._default_role = worker_context.roles.default
        self._claimed_roles = [worker_context.roles.get_role(role_name) for role_name in self.profile.roles]
        self.lifecycle.before_first_load_hooks += [
            functools.partial(role.on_host_started, self) for role in self._claimed_roles if role.on_host_started
        ]

    # These three accessors are documented API. A new role needs no accessor, because its steps call `get_driver`.
    @property
    def hand_over(self) -> HandOverDriver:
        """The driver for plugins with the hand-over role."""
        return self.get_driver(HandOverDriver)

    @property
    def resume(self) -> ResumeDriver:
        """The driver for plugins with the resume role."""
        return self.get_driver(ResumeDriver)

    @property
    def mcp(self) -> McpClient:
        """The client for plugins that serve MCP."""
        return self.get_driver(McpClient)

    def expect_recovery(self) -> None:
        """Assert that the plugin handles a new request after the faults have stopped, in the role under test."""
        self.start()
        matching_roles = [role for role in self._claimed_roles if role.uses_channel == bool(self.matrix_entry.channel)]
        for role in *matching_roles, self._default_role:
            if role.expect_recovery:
                role.expect_recovery(self)
                return

    def check_invariants(self) -> None:
        """Run `final_checks` and the invariant checks that do not require unloading the plugin."""
        self.start()
        if self.has_bot:
            action_timestamps = (
                action.timestamp for actor in (self.web, *self.users.values()) for action in actor.actions[-1:]
            )
            self.advance_clock_to(max(action_timestamps, default=-REACTION_SECONDS) + REACTION_SECONDS)
            end_timestamps = [turn.ended_at for turn in self.turns if turn.ending]
            self.advance_clock_to(max(end_timestamps, default=-QUIET_PERIOD_SECONDS) + QUIET_PERIOD_SECONDS)
            invariants.check_chats(self)
        invariants.enforce_invariant(self, "tools", find_unexpected_tool_results(self))
        for run_check in self.final_checks:
            run_check()

    def finish_case(self, *, require_all_faults_fired: bool = True) -> None:
        """Run all invariant checks, unloading the plugin between them.

        If `require_all_faults_fired` is true, raise `UnfiredFaultError` for a fault that was never triggered.
        """
        for run_check in self._list_final_checks().values():
            run_check()
        if self.has_bot and require_all_faults_fired:
            self.channel.faults.require_fired()

    def find_violated_checks(self) -> list[str]:
        """Run the checks of `finish_case` after a failure, and return the sorted names of those that fail."""
        violated_names = self.violated_checks = set()
        was_halted = self.kernel.halt_error
        for check_name, run_check in self._list_final_checks().items() if self.lifecycle.is_started else ():
            # Only the credentials check works without a running plugin.
            if check_name == "credentials" or (self.has_plugin_started and not self.kernel.halt_error):
                try:
                    run_check()
                except DshsimError as error:
                    if self.kernel.halt_error and not was_halted:
                        violated_names.add("crash")
                    elif isinstance(error, SubjectFault):
                        violated_names.add(check_name)
        return sorted(violated_names)

    def _list_final_checks(self) -> dict[str, Callable[[], object]]:
        """Return the checks in execution order, keyed by the name for a failure outside `enforce_invariant`."""

        def unload_plugin() -> None:
            self.lifecycle.cleanup_stack.close()
            self.lifecycle.unload_plugin()

        return {
            "other": self.check_invariants,
            "unload": unload_plugin,
            "leftovers": lambda: invariants.check_resource_leaks(self, self.lifecycle.subject),
            "credentials": lambda: invariants.check_credentials(self),
            "retries": lambda: invariants.check_retries(self) if self.has_bot else None,
        }

    def close(self) -> None:
        """Unload the plugin, and release the host and the kernel."""
        self.lifecycle.close()

    def _create_tolerance(self, user: ChatParticipant) -> DeliveryTolerance:
        return DeliveryTolerance(self, user)
