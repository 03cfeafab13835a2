"""Execution of one generated test case in a new world, with the invariants as the oracle."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dshsim.errors import DshsimError, InvariantViolation, SubjectFault
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepDefinition, StepRegistry
from dshsim.utils.text import sanitize_text

START_STEP = "the plugin has started"
RELOAD_STEP = "the plugin is reloaded"
RESTART_STEP = "the host restarts"
ALL_CHECKS_STEP = "every check holds"
LIVENESS_STEP = "the plugin still serves"
_REQUIRED_STEPS = (START_STEP, RELOAD_STEP, RESTART_STEP, ALL_CHECKS_STEP, LIVENESS_STEP)
"""Steps whose failure fails the trial. A failure of any other step only indicates an unmet precondition."""

# Text that a state machine adds to a step, and that the shrinker tries to remove.
PASTED_CODE_SUFFIX = " with pasted code"
QUESTION_MARKUP = " (`a_b < c` & **more**)"
OPTION_MARKUP = " for old_name & a < b"

_VARIABLE_TEXT_PATTERN = re.compile(r'"[^"\n]*"?(?: \([\d,]+ characters\))?|\b(?:Ann|Bo)\b|[\d:.]*\d|(?<=:) .*')


@dataclass(frozen=True)
class TrialFailure:
    """A failed trial: the steps that reproduce it, and its error message."""

    matrix_entry: MatrixEntry
    steps: tuple[str, ...]
    message: str

    @property
    def symptom(self) -> str:
        return compute_trial_symptom(self.message)


def compute_trial_symptom(message: str) -> str:
    """Return the first line of `message` (two lines for a crash) with names, numbers and quoted text masked."""
    first_line, _, remaining_text = message.partition("\n")
    is_crash = not first_line.startswith("expected")
    return _VARIABLE_TEXT_PATTERN.sub("…", first_line) + (
        re.sub(r"\d+", "…", remaining_text.partition("\n")[0]) if is_crash else ""
    )


class TrialRunner:
    """The step registry and the statistics that the trials of one worker share."""

    def __init__(self, steps: Sequence[StepDefinition], worker_context: WorkerContext) -> None:
        self.worker_context = worker_context
        self.step_registry = StepRegistry(steps, {})
        self.case_count = 0
        self.virtual_seconds = 0.0

    def replay_steps(self, matrix_entry: MatrixEntry, steps: Sequence[str]) -> TrialFailure | None:
        """Run `steps` in a new trial on `matrix_entry`, and return the trial's failure, or None."""
        with contextlib.closing(Trial(self, matrix_entry)) as trial:
            trial.run_steps(*steps)
            trial.finish()
        return trial.failure


class Trial:
    """One generated test case, which records its steps and stops at the first error."""

    def __init__(self, trial_runner: TrialRunner, matrix_entry: MatrixEntry) -> None:
        self.world = World(trial_runner.worker_context, matrix_entry, seed=trial_runner.worker_context.settings.seed)
        self.steps: list[str] = []
        self.failure: TrialFailure | None = None
        self.blocking_error: DshsimError | None = None
        """The error that ended the trial without a verdict."""
        self._trial_runner = trial_runner
        self._step_context = StepContext(self.world)

    @property
    def has_ended(self) -> bool:
        return bool(self.failure or self.blocking_error)

    def run_steps(self, *steps: str) -> None:
        for step in steps:
            if self.has_ended:
                return
            self.steps.append(step)
            try:
                self._trial_runner.step_registry.require_step(step)(self._step_context)
            except DshsimError as error:
                self._record_error(error, is_required=step in _REQUIRED_STEPS)

    def finish(self) -> None:
        try:
            if not self.has_ended:
                self.world.finish_case(require_all_faults_fired=False)
        except DshsimError as error:
            self._record_error(error, is_required=True)

    def close(self) -> None:
        self._trial_runner.case_count += 1
        self._trial_runner.virtual_seconds += self.world.now
        self.world.close()

    def _record_error(self, error: DshsimError, *, is_required: bool) -> None:
        is_verdict = is_required or isinstance(error, InvariantViolation) or error is self.world.kernel.halt_error
        if isinstance(error, SubjectFault) and is_verdict:
            ends_with_check = self.steps[-1:] in ([ALL_CHECKS_STEP], [LIVENESS_STEP])
            message = sanitize_text(str(error), self.world.secrets)
            self.failure = TrialFailure(
                self.world.matrix_entry, (*self.steps, *[ALL_CHECKS_STEP] * (not ends_with_check)), message
            )
        else:
            self.blocking_error = error
