"""The base fuzzing state machine, with the rules of all roles: clock advances, cancellation and restarts."""

import contextlib
import random
from collections.abc import Callable, Sequence

from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.world import World
from dshsim.steps.trial import LIVENESS_STEP, RELOAD_STEP, RESTART_STEP, START_STEP, Trial, TrialRunner

_MAX_SHORT_WAIT_SECONDS = 60
_SHORT_WAITS_SECONDS = (1, 0.3, 2, 6, 20)


class RoleStateMachine(RuleBasedStateMachine):
    """Generates one trial for `on_trial_finished`. A failure does not raise, so Hypothesis continues."""

    long_wait_one_in = 1
    """The inverse probability that a case may wait over a minute. Long waits are expensive if the plugin polls."""
    trial: Trial
    _hypothesis_data: strategies.DataObject

    def __init__(
        self,
        trial_runner: TrialRunner,
        matrix_entries: Sequence[MatrixEntry],
        seed: str,
        on_trial_finished: Callable[[Trial], None],
    ) -> None:
        super().__init__()
        self._trial_runner = trial_runner
        self._matrix_entries = matrix_entries
        self._offset_rng = random.Random(seed)
        self._on_trial_finished = on_trial_finished
        self._has_faults = False

    @property
    def world(self) -> World:
        return self.trial.world

    @property
    def is_busy(self) -> bool:
        return any(turn.ending is None for turn in self.world.turns)

    def choose_one[T](self, choices: Sequence[T]) -> T:
        """Draw one of `choices`, at a random offset: Hypothesis favours index 0, so batches would start identically."""
        drawn_index = self._hypothesis_data.draw(strategies.sampled_from(range(len(choices))))
        return choices[(drawn_index + self._offset_rng.randrange(len(choices))) % len(choices)]

    def sample_boolean(self, inverse_probability: int) -> bool:
        return self.choose_one(range(inverse_probability)) == inverse_probability - 1

    def run_user_action(self, *steps: str) -> None:
        """Run `steps`, which end with a user action. With probability 1/6, skip the user's reaction delay."""
        self.trial.run_steps(*["the next person acts at once"] * self.sample_boolean(6), *steps)

    def inject_fault(self, step: str) -> None:
        self._has_faults = True
        self.trial.run_steps(step)

    def generate_setup_steps(self) -> Sequence[str]:
        """Return the steps to run before the plugin starts."""
        return ()

    def send_initial_requests(self) -> None:
        """Send the requests that begin a trial, since few failures are possible without a request."""

    def list_timeouts(self) -> Sequence[float]:
        """Return the known timeouts of the plugin and its services, in seconds."""
        raise NotImplementedError

    def generate_duration_near_timeout(self) -> str:
        timeouts_seconds = [
            timeout_seconds
            for timeout_seconds in self.list_timeouts()
            if self._can_wait_long or timeout_seconds <= _MAX_SHORT_WAIT_SECONDS
        ]
        return f"{self.choose_one(timeouts_seconds) + self.choose_one((1, -1, -3)):g} seconds"

    @initialize(data=strategies.data())
    def start_trial(self, data: strategies.DataObject) -> None:
        self._hypothesis_data = data
        self._can_wait_long = self.sample_boolean(self.long_wait_one_in)
        self.trial = Trial(self._trial_runner, self.choose_one(self._matrix_entries))
        self.trial.run_steps(*self.generate_setup_steps(), START_STEP)
        self.send_initial_requests()

    @rule()
    def advance_clock_briefly(self) -> None:
        self.trial.run_steps(f"{self.choose_one(_SHORT_WAITS_SECONDS)} seconds pass")

    @rule()
    def wait_near_timeout(self) -> None:
        self.trial.run_steps(f"{self.generate_duration_near_timeout()} pass")

    @precondition(lambda self: self.is_busy)
    @rule()
    def cancel_as_web_user(self) -> None:
        self.run_user_action("the web user cancels the turn")

    @rule()
    def reload_or_restart(self) -> None:
        self.inject_fault(self.choose_one((RELOAD_STEP, RESTART_STEP)))

    def teardown(self) -> None:
        if not hasattr(self, "trial"):
            return
        with contextlib.closing(self.trial) as trial:
            trial.run_steps(*[LIVENESS_STEP] * self._has_faults)
            trial.finish()
        self._on_trial_finished(trial)
