"""Groups the case pairs that changed in the same way. Each group has the trace divergence of its first pair."""

import functools
from dataclasses import dataclass, field

import msgspec

from dshsim.baseline.symptoms import compute_symptom
from dshsim.compare.case_traces import CaseTrace, TraceEvent
from dshsim.compare.comparison import (
    UNCHANGED_KINDS,
    UNCOMPARED_KINDS,
    CasePair,
    ComparedRun,
    Comparison,
    VerdictChange,
)
from dshsim.compare.divergence import Divergence, collect_event_patterns, find_divergence
from dshsim.results.drift import CaseObservation, diagnose_drift
from dshsim.results.model import CaseResult

_TRANSPORT_PREFIXES = ("DSH ", "apiProxy ", "gateway ")


@dataclass
class ChangeGroup:
    change: VerdictChange
    divergence: Divergence | None
    pairs: list[CasePair] = field(default_factory=list)


def group_changes(comparison: Comparison) -> list[ChangeGroup]:
    """Return the groups of changed cases in `comparison`, the most important last."""
    get_benign_patterns = functools.cache(functools.partial(_find_benign_differences, comparison))
    groups_by_key: dict[object, ChangeGroup] = {}
    for pair in comparison.pairs:
        if pair.change in UNCHANGED_KINDS:
            continue
        divergence = None
        if pair.old and pair.new and pair.change not in UNCOMPARED_KINDS:
            old_trace, new_trace = _load_trace_pair(comparison, pair.old, pair.new)
            divergence = find_divergence(
                old_trace, new_trace, get_benign_patterns(comparison.get_case_key(pair.case)[1:])
            )
            if comparison.is_across_hosts:
                diagnose_drift(
                    [
                        CaseObservation(pair.old, "", old_trace.accessed_members),
                        CaseObservation(pair.new, "", new_trace.accessed_members),
                    ]
                )
        divergence_key = divergence and (
            divergence.qualifier,
            bool(divergence.first_row.old),
            divergence.first_row.event.lane,
        )
        group_key = (
            pair.change,
            _compute_outcome_key(pair.old, pair),
            _compute_outcome_key(pair.new, pair),
            divergence_key,
        )
        groups_by_key.setdefault(group_key, ChangeGroup(pair.change, divergence)).pairs.append(pair)
    return sorted(groups_by_key.values(), key=lambda group: (list(VerdictChange).index(group.change), len(group.pairs)))


def _compute_outcome_key(case: CaseResult | None, pair: CasePair) -> tuple[str, ...]:
    """Return the grouping key of `case`. It omits the step, because one bug fails many scenarios at different steps."""
    if case is None:
        return ()
    if case.verdict == "passed" or (pair.change == VerdictChange.COULD_NOT_RUN and case.verdict != "could-not-run"):
        return (case.verdict,)
    drift_lines = case.evidence.drift if case.evidence else []
    return case.verdict, case.failure.symptom if case.failure else compute_symptom(case.message), *drift_lines


def _find_benign_differences(comparison: Comparison, matrix_key: tuple[str, str]) -> set[str]:
    """Return the event patterns that only one side of `comparison` has in the passing cases of `matrix_key`."""
    old_patterns: set[str] = set()
    new_patterns: set[str] = set()
    for pair in comparison.pairs:
        if (
            pair.old
            and pair.new
            and pair.change == VerdictChange.BOTH_PASSED
            and comparison.get_case_key(pair.case)[1:] == matrix_key
        ):
            old_trace, new_trace = _load_trace_pair(comparison, pair.old, pair.new)
            old_patterns |= collect_event_patterns(old_trace)
            new_patterns |= collect_event_patterns(new_trace)
    return old_patterns ^ new_patterns


def _load_trace_pair(comparison: Comparison, old_case: CaseResult, new_case: CaseResult) -> tuple[CaseTrace, CaseTrace]:
    def load_filtered_trace(compared_run: ComparedRun, case: CaseResult) -> CaseTrace:
        trace = compared_run.load_trace(case)
        events = [event for event in trace.events if not (comparison.is_across_hosts and _is_host_call(event))]
        return msgspec.structs.replace(trace, events=events)

    return load_filtered_trace(comparison.old, old_case), load_filtered_trace(comparison.new, new_case)


def _is_host_call(event: TraceEvent) -> bool:
    """Return whether `event` is a host call that was not rejected.

    Such calls cannot be compared across hosts: their names differ, and a real host does not trace them.
    """
    return event.lane == "wire" and event.text.startswith(_TRANSPORT_PREFIXES) and "→" not in event.text
