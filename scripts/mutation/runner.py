"""Finds, for each mutant, a case of the default run that kills it."""

import functools
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping

from dshsim.errors import CouldNotRun, WatchdogTimeoutError
from scripts.mutation.bridge import Bridge
from scripts.mutation.mutants import COVERAGE_PREFIX, Instrumentation, Mutant
from scripts.mutation.record import MutantResult, Status, hash_source

DERIVED_SCENARIO_PREFIXES = ("controls/", "refusals/", "sessions/", "replies/texts-of-successive-steps-stay-apart")
"""Id prefixes of the scenarios written to kill survivors. These run last, to give a lower bound without them."""


class MutantRunner:
    """A runner that finds a failing case for each mutant, and stores the results by mutant id."""

    def __init__(
        self, bridge: Bridge, instrumentation: Instrumentation, previous_results: Mapping[str, MutantResult]
    ) -> None:
        """Initialize from `previous_results`, keyed by mutant id, which affect only the order in which cases run."""
        self.results = dict(previous_results)
        self._bridge = bridge
        self._instrumentation = instrumentation
        self._passes_unmutated = functools.cache(
            lambda case_id: bridge.run_case(case_id, instrumentation.source).verdict == "passed"
        )

    def run_mutant(self, mutant: Mutant) -> MutantResult:
        """Run cases on `mutant` until one kills it, and store and return the result."""
        original_code = textwrap.shorten(mutant.original, 70, placeholder=" ...")
        mutation_summary = f"{original_code} → {textwrap.shorten(mutant.replacement, 70, placeholder=' ...')}"
        source_hash = hash_source(self._instrumentation.source)
        self.results[mutant.id] = MutantResult(
            source_hash, mutant.line_number, mutation_summary, *self._find_failure(mutant)
        )
        return self.results[mutant.id]

    def _find_failure(self, mutant: Mutant) -> tuple[Status, str]:
        for case_id in self._iterate_candidates(mutant):
            case_result = self._bridge.run_case(case_id, mutant.source)
            if case_result.verdict == "failed" and self._passes_unmutated(case_id):
                if isinstance(case_result.error, WatchdogTimeoutError):
                    return "timeout", case_id
                return "load-failure" if case_result.is_load_failure else "failed", case_id
        return "survived", ""

    def _iterate_candidates(self, mutant: Mutant) -> Iterator[str]:
        """Yield the id of the case that last killed `mutant`, then the ids of the cases that cover it.

        Cases that killed a mutant on a nearby line come first, and `DERIVED_SCENARIO_PREFIXES` come last.
        """
        recorded_id = self.results[mutant.id].killed_by if mutant.id in self.results else ""
        if recorded_id in self._bridge.cases:
            yield recorded_id
        line_distance_by_case: dict[str, float] = defaultdict(lambda: math.inf)
        for mutant_result in self.results.values():
            line_distance_by_case[mutant_result.killed_by] = min(
                line_distance_by_case[mutant_result.killed_by], abs(mutant_result.line - mutant.line_number)
            )
        case_ids = (case_id for case_id in self._covering_cases[mutant.stryker_id] if case_id != recorded_id)
        yield from sorted(
            case_ids,
            key=lambda case_id: (case_id.startswith(DERIVED_SCENARIO_PREFIXES), line_distance_by_case[case_id]),
        )

    @functools.cached_property
    def _covering_cases(self) -> dict[str, list[str]]:
        """The ids of the cases that execute each mutant's code, keyed by `stryker_id`.

        Cases are deterministic, so no other case can kill the mutant.
        """
        case_ids_by_mutant = defaultdict(list)
        for case_id in self._bridge.cases:
            case_result = self._bridge.run_case(case_id, self._instrumentation.coverage_source)
            if case_result.verdict == "not-applicable":
                continue
            if case_result.verdict != "passed":
                raise CouldNotRun(f"{case_id} does not pass on the unmutated bridge: {case_result.error}")
            for stryker_id in {line.partition(COVERAGE_PREFIX)[2] for line in case_result.log_lines}:
                case_ids_by_mutant[stryker_id].append(case_id)
        return case_ids_by_mutant
