"""Simulation of an agent that repeats itself indefinitely, and assertions about the plugin's loop guard."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

from dshsim.cordis import JsError
from dshsim.errors import NotApplicable, SubjectFault, UnfiredFaultError
from dshsim.host.script import LATENCY_SECONDS, Action, Say, Tool
from dshsim.host.turns import Turn
from dshsim.roles.resume.monitor import LATE_TOLERANCE_SECONDS, ResumeMonitor
from dshsim.roles.resume.profile import ResumeSection
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.patching import patch_method

RepeatKind = Literal["messages", "calls"]
CancelFault = Literal["gone", "throws"]

_STREAMING_SECONDS = 2
_CALL_SECONDS = 3
_ITERATION_SECONDS = LATENCY_SECONDS + _STREAMING_SECONDS + _CALL_SECONDS
_EXTRA_ITERATION_COUNT = 3
_DISTINCT_CALL_COUNT = 2
"""The number of tool calls that alternate between identical messages, so that no call repeats consecutively.

Only a tool call keeps a turn running. A guard may count the first occurrence of each call as progress, and then
triggers this many iterations later.
"""


class AgentLoopDriver:
    """One turn in which the agent repeats the same message or the same tool call in every step."""

    def __init__(
        self,
        world: BaseWorld,
        rules: ResumeSection,
        monitor: ResumeMonitor,
        repeat_kind: RepeatKind,
        *,
        reaches_threshold: bool,
    ) -> None:
        loop_guard = rules.loop_guard
        repeat_threshold = loop_guard and (
            loop_guard.same_messages if repeat_kind == "messages" else loop_guard.same_calls
        )
        if not (loop_guard and repeat_threshold):
            raise NotApplicable(f"the profile does not claim resume.loop_guard.same_{repeat_kind}")
        self._world, self._rules, self._monitor = world, rules, monitor
        self._guard_text, self._repeat_kind, self._repeat_threshold = loop_guard.text, repeat_kind, repeat_threshold
        self._progress_iteration_count = _DISTINCT_CALL_COUNT * (repeat_kind == "messages")
        self._last_trigger_iteration = repeat_threshold + self._progress_iteration_count
        # After a failed cancellation, a guard may reset its count and wait for its cooldown.
        cooldown_iterations = math.ceil(rules.cooldown_seconds / _ITERATION_SECONDS)
        self._retry_iteration_count = self._last_trigger_iteration + cooldown_iterations + _EXTRA_ITERATION_COUNT
        self._max_iteration_count = self._last_trigger_iteration
        self._has_fault_fired = True
        iteration_count = (
            self._last_trigger_iteration + self._retry_iteration_count + _EXTRA_ITERATION_COUNT
            if reaches_threshold
            else repeat_threshold - 1
        )
        self.turn: Turn = world.web.send(*self._generate_script(iteration_count), Say(world.text())).expect_start()

    def fail_cancel(self, fault: CancelFault) -> None:
        """Inject `fault` in each iteration that may trigger the guard.

        With "gone", `agents.get` returns no agent. With "throws", `agent.cancel` throws.
        """
        world, turn = self._world, self.turn
        agent_registry = world.kernel.call_on_loop(lambda: world.ctx.get("agents"))
        intercepted_calls: list[object] = []

        def intercept_call(*args: object) -> None:
            intercepted_calls.append(args)
            if fault == "throws":
                raise JsError("the scenario makes agent.cancel throw")

        patch_target, method_name = (
            (agent_registry, "get")
            if fault == "gone"
            else (world.kernel.call_on_loop(lambda: agent_registry.get(turn.session_id)), "cancel")
        )

        def inject_fault(iteration: int) -> None:
            self._wait_until(lambda: len(self._list_tool_results()) == iteration - 1)
            # Advance to just before the repeated message or call.
            world.wait(_ITERATION_SECONDS - _CALL_SECONDS * (self._repeat_kind == "messages") - 0.1)
            world.kernel.trace.record("step", "the agent is gone" if fault == "gone" else "agent.cancel throws")
            with patch_method(world, patch_target, method_name, intercept_call):
                self._wait_until(lambda: self._count_iterations() >= iteration)
                world.wait(LATE_TOLERANCE_SECONDS)

        for iteration in range(self._repeat_threshold, self._last_trigger_iteration + 1):
            inject_fault(iteration)
        if turn.ending:
            raise NotApplicable("the plugin stopped the turn in spite of the fault")
        self._max_iteration_count += self._retry_iteration_count
        self._has_fault_fired = bool(intercepted_calls)

    def expect_restart(self) -> Turn:
        """Assert that the plugin stops the turn at its threshold and sends the guard's text. Return the new turn."""
        turn, rules = self.turn, self._rules
        self._wait_until(lambda: self._count_iterations() > self._max_iteration_count)
        if turn.ending != "aborted" or self._count_iterations() < self._repeat_threshold:
            is_retry = self._max_iteration_count > self._last_trigger_iteration
            retry_clause = " again, after a cancel that failed," if is_retry else ""
            # For a running turn, subtract the iterations that the guard may count as progress in each attempt.
            repeat_count = self._count_iterations() - (
                0 if turn.ending else self._progress_iteration_count * (1 + is_retry)
            )
            outcome_description = f"it ended as {turn.ending}" if turn.ending else "it was still running"
            raise SubjectFault(
                f"expected the plugin to try{retry_clause} to stop a turn"
                f" that repeats itself {self._repeat_threshold} times"
                f"\nbut {outcome_description} after {repeat_count} identical {self._repeat_kind}"
            )
        if not self._has_fault_fired:
            raise UnfiredFaultError("the plugin did not try to cancel while that would fail")
        deadline = turn.ended_at + rules.cooldown_seconds + rules.get_grace_seconds(0) + LATE_TOLERANCE_SECONDS
        return self._monitor.expect_resume(turn, (turn.ended_at, deadline), self._guard_text)

    def _generate_script(self, iteration_count: int) -> Iterator[Action]:
        world = self._world
        repeated_text = world.text()
        for iteration in range(iteration_count):
            is_repeating_messages = self._repeat_kind == "messages"
            yield Say(repeated_text if is_repeating_messages else world.text(), seconds=_STREAMING_SECONDS)
            yield Tool(
                arguments={"file_path": f"part-{iteration % _DISTINCT_CALL_COUNT if is_repeating_messages else 0}.md"},
                seconds=_CALL_SECONDS,
            )

    def _list_tool_results(self) -> list[str]:
        return [call.result for call in self.turn.calls if call.result is not None and not call.has_failed]

    def _count_iterations(self) -> int:
        return len(self.turn.texts if self._repeat_kind == "messages" else self._list_tool_results())

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        timeout_seconds = (self._max_iteration_count + _EXTRA_ITERATION_COUNT) * _ITERATION_SECONDS
        self._world.kernel.run_until(lambda: self.turn.ending or condition(), timeout=timeout_seconds)
