"""Estimates which files pytest must collect and how many workers a run needs."""

import contextlib
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pytest
lazy import psutil

from dshsim.errors import UsageError
from dshsim.results.last_failed import read_failed_ids
from dshsim.roles.registry import ROLES
from dshsim.runner.cost_model import CaseEstimate, estimate_case
from dshsim.runner.features import Scenario, is_built_in
from dshsim.runner.recorder import build_subject_info
from dshsim.runner.selection import SelectedCase, iter_selected_cases
from dshsim.settings import Settings
from dshsim.simulation.worker_context import WorkerContextRegistry

_WORKER_MEMORY_BYTES = 700 * 2**20
_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
_CGROUP_CPU_QUOTA_FILES = "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
"""The quota and its period: in one file in cgroup v2, and in two in v1."""
_CGROUP_MEMORY_LIMIT_FILES = "memory.max", "memory/memory.limit_in_bytes"
"""The files that hold the memory limit. Exceeding the limit kills Node, which would be reported as a plugin crash."""
_MIN_SECONDS_PER_WORKER = 3
"""The estimated run time below which a worker's start-up cost outweighs its benefit."""


class RunPlan:
    """The cases that `keywords` selects from `scenarios`, determined without a pytest session."""

    def __init__(self, scenarios: Sequence[Scenario], settings: Settings, keywords: str | None) -> None:
        self._files = list(dict.fromkeys(scenario.path for scenario in scenarios))
        self._cases: list[SelectedCase] = []
        self._subject_name, self._is_isolated = "", settings.isolate
        # The pytest session reports these errors itself, with their locations.
        with (
            contextlib.suppress(UsageError, pytest.UsageError, SyntaxError),
            contextlib.closing(WorkerContextRegistry(ROLES, settings)) as worker_contexts,
        ):
            self._cases = list(iter_selected_cases(scenarios, worker_contexts, keywords))
            self._subject_name = build_subject_info(worker_contexts).name

    def select_last_failed(self, output_directory: Path) -> bool:
        """Keep only the cases that last failed in `output_directory`. If there is none, keep all and return False."""
        failed_ids = read_failed_ids(output_directory, self._subject_name)
        failed_cases = [case for case in self._cases if case.id in failed_ids]
        self._cases = failed_cases or self._cases
        return bool(failed_cases)

    @property
    def files(self) -> list[Path]:
        """The files to collect: those with a selected case, and all user files, since an error in any stops the run."""
        selected_files = {case.scenario.path for case in self._cases}
        return [path for path in self._files if not selected_files or path in selected_files or not is_built_in(path)]

    def estimate_cases(self) -> dict[str, CaseEstimate]:
        """Return the estimate of each selected case by id."""
        return {case.id: estimate_case(*case).apply_isolation(self._is_isolated) for case in self._cases}

    def compute_worker_count(self, shard_count: int) -> int:
        """Return the number of workers for one of `shard_count` shards."""
        estimates = self.estimate_cases().values()
        # Each worker must pay off its start-up, and more workers cannot shorten the longest case.
        min_worker_seconds = max(
            (max(_MIN_SECONDS_PER_WORKER, estimate.seconds / 2) for estimate in estimates),
            default=1,
        )
        total_seconds = sum(estimate.seconds for estimate in estimates) / shard_count
        useful_worker_count = min(int(total_seconds / min_worker_seconds), len(estimates))
        return min(useful_worker_count, compute_max_worker_count()) if useful_worker_count > 1 else 1


def compute_max_worker_count() -> int:
    """Return how many workers fit the CPUs and the memory of this machine or container."""
    memory_bytes = min([psutil.virtual_memory().available, *_read_cgroup_values(_CGROUP_MEMORY_LIMIT_FILES)])
    cpu_count = os.process_cpu_count() or 1
    match _read_cgroup_values(_CGROUP_CPU_QUOTA_FILES):
        case [quota, period]:
            # More workers than the quota allows would be throttled, which would trigger the watchdog.
            cpu_count = min(cpu_count, math.ceil(quota / period))
    return max(1, min(cpu_count, memory_bytes // _WORKER_MEMORY_BYTES))


def _read_cgroup_values(file_names: Iterable[str]) -> list[int]:
    """Return the numbers in those of `file_names` that exist, without `max` and -1, which mean no limit."""
    paths = (_CGROUP_DIRECTORY / file_name for file_name in file_names)
    return [int(token) for path in paths if path.exists() for token in path.read_text().split() if token.isdecimal()]
