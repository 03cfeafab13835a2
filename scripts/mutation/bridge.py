"""Runs single cases of the default run, in this process, on variants of the fixture bridge."""

import contextlib
import functools
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_bdd.parser import Step

from dshsim.errors import DshsimError, SubjectFault, WatchdogTimeoutError
from dshsim.results.model import Verdict, compute_verdict
from dshsim.roles.registry import ROLES
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext, parse_role_tag, parse_seed_tag
from dshsim.simulation.world import World
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepRegistry

REPOSITORY_ROOT = Path(__file__).parents[2]
FIXTURE_ENTRY_PATH = REPOSITORY_ROOT / "tests" / "plugins" / "telegram-bridge" / "index.js"

_WATCHDOG_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class CaseSpec:
    """The inputs of one test case."""

    name: str
    matrix_entry: MatrixEntry
    seed: int | None
    steps: list[Step]


@dataclass(frozen=True)
class CaseResult:
    verdict: Verdict
    error: Exception | None
    is_load_failure: bool
    log_lines: list[str]


class Bridge:
    """A case runner for the fixture bridge. All sources share one Node process, which is restored after each case."""

    def __init__(self, worker_context: WorkerContext) -> None:
        self._worker_context = worker_context

    @functools.cached_property
    def cases(self) -> dict[str, CaseSpec]:
        """The cases that `dshsim run` collects for this bridge, by id."""
        return {
            f"{check_id}[{matrix_entry}]": CaseSpec(check_id, matrix_entry, parse_seed_tag(tags), steps)
            for check_id, tags, steps in _read_built_in_scenarios()
            if parse_role_tag(ROLES, tags) in (None, *self._worker_context.profile.roles)
            for matrix_entry in self._worker_context.list_matrix_entries(tags)
        }

    def run_case(self, case_id: str, module_source: str) -> CaseResult:
        """Run `case_id` with `module_source` as the bridge's entry module."""
        # The Node process reads each module file only once, so each source needs a distinct path.
        entry_path = self._worker_context.source.directory / f"{hashlib.sha256(module_source.encode()).hexdigest()}.js"
        entry_path.write_text(module_source)
        subject = ROLES.find_subject(entry_path.parent, entry=entry_path, profile=None, defect=None)
        self._worker_context.source = self._worker_context.subject.source = subject.source
        case_result = self._run_steps(self.cases[case_id])
        # CPU contention can also trigger the watchdog, so a timeout counts only if it repeats.
        return (
            self._run_steps(self.cases[case_id]) if isinstance(case_result.error, WatchdogTimeoutError) else case_result
        )

    def _run_steps(self, case: CaseSpec) -> CaseResult:
        error = None
        # Otherwise the worker context would raise a cached start-up timeout without running the case.
        self._worker_context.resources.startup_timeout_errors.clear()
        with contextlib.closing(
            _LoadTrackingWorld(self._worker_context, case.matrix_entry, case.name, case.seed)
        ) as world:
            try:
                step_context = StepContext(world)
                for step in case.steps:
                    _get_step_registry().require_step(step.name)(step_context)
                world.finish_case()
            except (DshsimError, AssertionError) as case_error:
                error = case_error
            log_lines = [
                trace_entry.text for trace_entry in world.kernel.trace.entries if trace_entry.category == "log"
            ]
            return CaseResult(compute_verdict(error), error, world.is_load_failure, log_lines)


@contextlib.contextmanager
def open_bridge() -> Iterator[Bridge]:
    """Yield a `Bridge` for a temporary copy of the fixture bridge."""
    with tempfile.TemporaryDirectory(prefix="dshsim-mutant-") as temporary_directory:
        bridge_directory = shutil.copytree(FIXTURE_ENTRY_PATH.parent, Path(temporary_directory, "bridge"))
        with contextlib.closing(
            WorkerContext(ROLES, Settings(bridge_directory, watchdog=_WATCHDOG_TIMEOUT_SECONDS))
        ) as worker_context:
            yield Bridge(worker_context)


class _LoadTrackingWorld(World):
    is_load_failure = False
    """Whether the case failed before the bot had connected for the first time."""

    def start(self) -> None:
        try:
            super().start()
        except SubjectFault:
            self.is_load_failure = True
            raise


@functools.cache
def _read_built_in_scenarios() -> list[tuple[str, set[str], list[Step]]]:
    return [
        (check_id, scenario.tags, scenario.template.render(example_row).steps)
        for scenario in find_scenarios([BUILT_IN_FEATURES_DIRECTORY])
        for check_id, example_row in zip(scenario.check_ids, scenario.examples or [{}], strict=True)
    ]


@functools.cache
def _get_step_registry() -> StepRegistry:
    return StepRegistry(ROLES.steps, {})
