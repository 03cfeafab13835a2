"""A worker process of a search: generates cases until the deadline, and shrinks failures that have a new cause."""

import contextlib
import functools
import itertools
import os
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import hypothesis
from _pytest import timing  # The only clock that is not patched while a Python subject runs.
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from dshsim.errors import CouldNotRun, UnfiredFaultError, UsageError
from dshsim.explore.causes import FailureCause, get_step_kind
from dshsim.explore.shrinker import shrink_failure
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.steps.trial import START_STEP, Trial, TrialFailure, TrialRunner
from dshsim.utils import gc_tuning
from dshsim.utils.interrupts import ignore_interrupts
from dshsim.utils.text import sanitize_text

_REPORT_INTERVAL_SECONDS = 0.5
_SHRINK_GRACE_PERIOD_SECONDS = 20
_BATCH_SETTINGS = hypothesis.settings(
    # After ten examples, Hypothesis starts mutating earlier ones, which adds little coverage for the cost of a case.
    max_examples=10,
    stateful_step_count=12,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


@dataclass
class SearchProgress:
    """The statistics and causes of a search so far."""

    case_count: int = 0
    evaluated_count: int = 0
    """The number of generated cases that reached a verdict, excluding early exits and replays for shrinking."""
    virtual_seconds: float = 0
    matrix_entries: set[MatrixEntry] = field(default_factory=set)
    step_kinds: set[str] = field(default_factory=set)
    step_kind_pairs: set[tuple[str, str]] = field(default_factory=set)
    blocking_reasons: Counter[str] = field(default_factory=Counter)
    """The number of cases that could not run, by reason."""
    causes: list[FailureCause] = field(default_factory=list)
    usage_error: str = ""
    """The message of the profile error that ended the search, if any."""


class _SearchTimeoutError(BaseException):
    """Ends the search. Not an `Exception`, which Hypothesis would treat as a test failure."""


def list_explorable_roles(worker_contexts: WorkerContextRegistry) -> list[str]:
    """Return the names of the roles that have a state machine and at least one matrix entry."""
    tags_by_role = {role.name: [f"for:{role.name}"] for role in ROLES if role.load_state_machine}
    return [
        role_name
        for role_name in tags_by_role
        if (worker_context := worker_contexts.get_context_for_tags(tags_by_role[role_name]))
        and worker_context.list_matrix_entries(tags_by_role[role_name])
    ]


def run_worker(settings: Settings, worker_index: int, deadline: float, pipe: Connection) -> None:
    """Search until `deadline` or until a message arrives on `pipe`, and send a `SearchProgress` periodically."""
    # The parent handles Ctrl-C. If the signal ended a Node process, that would be reported as a crash of the plugin.
    ignore_interrupts()
    if sys.platform != "win32":
        os.setsid()
    gc_tuning.raise_collection_threshold()
    gc_tuning.freeze_loaded_objects()
    # A false positive: Hypothesis's PRNG has a referrer, but `gc.get_referrers` skips frozen objects.
    warnings.filterwarnings("ignore", "It looks like `register_random`")
    # With a timeout of 0, `poll` would block until a Python subject's frozen clock advanced.
    has_message = functools.partial(pipe.poll, -1)
    closed_pipe_suppressor = contextlib.suppress(EOFError, ConnectionError)
    with (
        closed_pipe_suppressor,
        pipe,
        tempfile.TemporaryDirectory() as hypothesis_directory,
        contextlib.closing(WorkerContextRegistry(ROLES, settings)) as worker_contexts,
    ):
        set_hypothesis_home_dir(hypothesis_directory)
        SearchWorker(worker_contexts, deadline, has_message, pipe.send).run(
            list_explorable_roles(worker_contexts), f"{settings.seed}:{worker_index}"
        )
        # Closing with unread data would reset the pipe, and the last progress report would be lost.
        while has_message():
            pipe.recv()


class SearchWorker:
    def __init__(
        self,
        worker_contexts: WorkerContextRegistry,
        deadline: float,
        is_stop_requested: Callable[[], object],
        send_progress: Callable[[SearchProgress], None],
    ):
        self._worker_contexts = worker_contexts
        self._deadline = deadline
        self._is_stop_requested = is_stop_requested
        self._send_progress = send_progress
        self.progress = SearchProgress()
        self._trial_runners: dict[str, TrialRunner] = {}
        self._unreproduced_cases: set[tuple[tuple[str, ...], MatrixEntry]] = set()
        self._reported_at = 0.0

    def run(self, role_names: Sequence[str], seed: str) -> None:
        with contextlib.suppress(_SearchTimeoutError):
            for batch_index, role_name in enumerate(itertools.cycle(role_names)):
                self._run_batch(role_name, f"{seed}:{batch_index}")
        self._report_progress()

    def _run_batch(self, role_name: str, seed: str) -> None:
        worker_context = self._worker_contexts.get_context_for_tags([f"for:{role_name}"])
        load_state_machine = ROLES.get_role(role_name).load_state_machine
        assert worker_context
        assert load_state_machine
        trial_runner = self._trial_runners[role_name] = self._trial_runners.get(role_name) or TrialRunner(
            ROLES.steps, worker_context
        )
        matrix_entries = worker_context.list_matrix_entries([f"for:{role_name}"])

        def create_state_machine() -> object:
            if self._is_stop_requested() or timing.perf_counter() > self._deadline:
                raise _SearchTimeoutError
            return load_state_machine()(
                trial_runner, matrix_entries, seed, lambda trial: self._record_trial(role_name, trial)
            )

        # A nondeterministic plugin may behave differently for the same choices.
        with contextlib.suppress(Flaky):
            run_state_machine_as_test(hypothesis.seed(seed)(create_state_machine), settings=_BATCH_SETTINGS)  # type: ignore[arg-type]
        worker_context.subject.restore_patches()

    def _report_progress(self) -> None:
        self.progress.case_count = sum(trial_runner.case_count for trial_runner in self._trial_runners.values())
        self.progress.virtual_seconds = sum(
            trial_runner.virtual_seconds for trial_runner in self._trial_runners.values()
        )
        self._send_progress(self.progress)
        self._reported_at = timing.perf_counter()

    def _record_trial(self, role_name: str, trial: Trial) -> None:
        progress, step_kinds = self.progress, list(map(get_step_kind, trial.steps))
        progress.evaluated_count += trial.blocking_error is None
        progress.matrix_entries.add(trial.world.matrix_entry)
        progress.step_kinds.update(step_kinds)
        progress.step_kind_pairs.update(itertools.pairwise(step_kinds))
        if isinstance(trial.blocking_error, CouldNotRun) and not isinstance(trial.blocking_error, UnfiredFaultError):
            progress.blocking_reasons[sanitize_text(str(trial.blocking_error), trial.world.secrets)] += 1
        if isinstance(trial.blocking_error, UsageError) and trial.steps[-1] == START_STEP:
            progress.usage_error, self._deadline = str(trial.blocking_error), 0
        is_new_failure = trial.failure and not self._is_explained(role_name, trial.failure)
        if trial.failure and is_new_failure:
            self._add_cause(role_name, trial.failure)
        if is_new_failure or timing.perf_counter() > self._reported_at + _REPORT_INTERVAL_SECONDS:
            self._report_progress()

    def _add_cause(self, role_name: str, failure: TrialFailure) -> None:
        def is_timed_out() -> bool:
            return (
                bool(self._is_stop_requested()) or timing.perf_counter() > self._deadline + _SHRINK_GRACE_PERIOD_SECONDS
            )

        minimal_failure = shrink_failure(self._trial_runners[role_name], failure, is_timed_out)
        if not self._is_explained(role_name, minimal_failure):
            self.progress.causes.append(FailureCause(role_name, minimal_failure, {minimal_failure.matrix_entry}))

    def _is_explained(self, role_name: str, failure: TrialFailure) -> bool:
        """Return whether a known cause explains `failure` and reproduces on its matrix entry.

        Only the causes of `role_name` are searched. The `case_count` of the matching cause is incremented.
        """
        for cause in (
            candidate_cause
            for candidate_cause in self.progress.causes
            if candidate_cause.role == role_name and candidate_cause.can_explain(failure)
        ):
            steps, matrix_entry = cause.minimal_failure.steps, failure.matrix_entry
            if (
                matrix_entry not in cause.failing_matrix_entries
                and (steps, matrix_entry) not in self._unreproduced_cases
            ):
                replayed_failure = self._trial_runners[role_name].replay_steps(matrix_entry, steps)
                if replayed_failure and replayed_failure.symptom == failure.symptom:
                    cause.failing_matrix_entries.add(matrix_entry)
                else:
                    self._unreproduced_cases.add((steps, matrix_entry))
            if matrix_entry in cause.failing_matrix_entries:
                cause.case_count += 1
                return True
        return False
