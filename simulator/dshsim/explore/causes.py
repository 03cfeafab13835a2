"""Groups failures by cause: a symptom, and the minimal set of step kinds that reproduces it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.steps.trial import ALL_CHECKS_STEP, TrialFailure

_AMOUNT_PATTERN = re.compile(r"\d+(?:\.\d+)?(?= seconds| characters)")
_STEP_ARGUMENT_PATTERN = re.compile(r'"[^"]*"|\b(?:Ann|Bo)\b|\d+(?:\.\d+)?(?= seconds| characters)')
_GENERIC_REPLY_STEP = "the agent will say something"


@dataclass
class FailureCause:
    """A group of failures that one minimal failure explains."""

    role: str
    minimal_failure: TrialFailure
    failing_matrix_entries: set[MatrixEntry] = field(default_factory=set)
    """The matrix entries on which the steps of `minimal_failure` fail."""
    case_count: int = 1

    def can_explain(self, failure: TrialFailure) -> bool:
        """Return whether `failure` has this cause's symptom, and each of its step kinds with at least the same size."""
        sizes_by_kind = compute_sizes_by_step_kind(failure.steps)
        has_step_kinds = all(
            sizes_by_kind.get(step_kind, -1) >= min_size
            for step_kind, min_size in compute_sizes_by_step_kind(self.minimal_failure.steps).items()
        )
        return has_step_kinds and failure.symptom == self.minimal_failure.symptom


def get_step_kind(step: str) -> str:
    """Return `step` with its arguments replaced by an ellipsis."""
    return _STEP_ARGUMENT_PATTERN.sub("…", step)


def compute_sizes_by_step_kind(steps: tuple[str, ...]) -> dict[str, float]:
    """Return the largest amount, in seconds or characters, of each step kind in `steps`."""
    sizes_by_kind: dict[str, float] = {}
    for step in steps:
        if step not in (ALL_CHECKS_STEP, _GENERIC_REPLY_STEP):
            step_amount = float(amount_match[0]) if (amount_match := _AMOUNT_PATTERN.search(step)) else 0
            sizes_by_kind[get_step_kind(step)] = max(step_amount, sizes_by_kind.get(get_step_kind(step), 0))
    return sizes_by_kind


def merge_causes(causes: Iterable[FailureCause]) -> list[FailureCause]:
    """Merge each cause into a simpler one that explains it and covers its matrix entries or has the same step kinds."""
    merged_causes: list[FailureCause] = []
    for cause in sorted(
        causes,
        key=lambda candidate_cause: (
            len(candidate_cause.minimal_failure.steps),
            candidate_cause.minimal_failure.steps,
            str(candidate_cause.minimal_failure.matrix_entry),
        ),
    ):
        simpler_causes = (
            candidate_cause for candidate_cause in merged_causes if candidate_cause.can_explain(cause.minimal_failure)
        )
        matching_cause = next(
            (
                candidate_cause
                for candidate_cause in simpler_causes
                if cause.failing_matrix_entries <= candidate_cause.failing_matrix_entries
                or cause.can_explain(candidate_cause.minimal_failure)
            ),
            None,
        )
        if matching_cause:
            matching_cause.case_count += cause.case_count
            matching_cause.failing_matrix_entries |= cause.failing_matrix_entries
        else:
            merged_causes.append(replace(cause, failing_matrix_entries=set(cause.failing_matrix_entries)))
    return merged_causes
