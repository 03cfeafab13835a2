"""Pairs the cases of two runs, and classifies the change in each pair's verdict."""

import enum
from dataclasses import dataclass
from pathlib import Path

from dshsim.compare.case_traces import CaseTrace, read_case_trace
from dshsim.errors import ExitStatus
from dshsim.results.model import CaseResult, Results


class VerdictChange(enum.StrEnum):
    """The kinds of change, in output order. The most important is last, where it stays visible in a terminal."""

    BOTH_PASSED = "passed on both"
    SAME_FAILURE = "failed alike"
    NOT_APPLICABLE = "not applicable"
    ONE_SIDE_ONLY = "ran on one side only"
    COULD_NOT_RUN = "could not run"
    FIXED = "fixed"
    UPGRADED_TO_PASS = "passed, from a half pass"
    DOWNGRADED_TO_HALF_PASS = "half passed, from a pass"
    FAILS_LATER = "failed at a later step"
    FAILS_DIFFERENTLY = "failed differently"
    FAILS_EARLIER = "failed at an earlier step"
    NEWLY_FAILED = "broke"


REGRESSION_KINDS = (VerdictChange.NEWLY_FAILED, VerdictChange.FAILS_EARLIER)
UNCHANGED_KINDS = (VerdictChange.BOTH_PASSED, VerdictChange.SAME_FAILURE, VerdictChange.NOT_APPLICABLE)
UNCOMPARED_KINDS = (VerdictChange.ONE_SIDE_ONLY, VerdictChange.COULD_NOT_RUN)
_PASSING_VERDICTS = ("passed", "half-passed")
_CHANGES_BY_VERDICTS = {
    ("passed", "passed"): VerdictChange.BOTH_PASSED,
    ("half-passed", "half-passed"): VerdictChange.BOTH_PASSED,
    ("passed", "half-passed"): VerdictChange.DOWNGRADED_TO_HALF_PASS,
    ("half-passed", "passed"): VerdictChange.UPGRADED_TO_PASS,
    **{("failed", verdict): VerdictChange.FIXED for verdict in _PASSING_VERDICTS},
    **{(verdict, "failed"): VerdictChange.NEWLY_FAILED for verdict in _PASSING_VERDICTS},
}


@dataclass(frozen=True)
class ComparedRun:
    name: str
    results: Results
    trace_directory: Path

    def load_trace(self, case: CaseResult) -> CaseTrace:
        return read_case_trace(self.trace_directory, case.id)


@dataclass(frozen=True)
class CasePair:
    old: CaseResult | None
    new: CaseResult | None
    change: VerdictChange

    @property
    def case(self) -> CaseResult:
        """The old case if present, otherwise the new one. Use it for attributes that both share."""
        case = self.old or self.new
        assert case
        return case


class Comparison:
    def __init__(self, old: ComparedRun, new: ComparedRun, *, is_across_hosts: bool) -> None:
        self.old, self.new, self.is_across_hosts = old, new, is_across_hosts
        old_cases, new_cases = (
            {self.get_case_key(case): case for case in compared_run.results.cases} for compared_run in (old, new)
        )
        case_pairs = (
            (old_cases.get(case_key), new_cases.get(case_key))
            for case_key in sorted(old_cases.keys() | new_cases.keys())
        )
        self.pairs = [CasePair(*cases, self._classify_change(*cases)) for cases in case_pairs]

    def get_case_key(self, case: CaseResult) -> tuple[str, str, str]:
        """Return the check, host and channel of `case`. The host is empty in a comparison across hosts."""
        return case.check, "" if self.is_across_hosts else case.host, case.channel or ""

    @property
    def is_complete(self) -> bool:
        return all(
            compared_run.results.complete and not compared_run.results.verdict_counts["could-not-run"]
            for compared_run in (self.old, self.new)
        )

    @property
    def exit_status(self) -> ExitStatus:
        side_results = self.old.results, self.new.results
        verdict_changes = {pair.change for pair in self.pairs}
        if any(case.bad_input for results in side_results for case in results.cases):
            return ExitStatus.USAGE_ERROR
        if verdict_changes.intersection(REGRESSION_KINDS):
            return ExitStatus.FAILURE
        # Require a pass, because two plugins that both fail to start would otherwise show no regression.
        has_pass = verdict_changes & set(_CHANGES_BY_VERDICTS.values())
        return ExitStatus.SUCCESS if self.is_complete and has_pass else ExitStatus.INCOMPLETE

    def _classify_change(self, old_case: CaseResult | None, new_case: CaseResult | None) -> VerdictChange:
        applicable_cases = [case for case in (old_case, new_case) if case and case.verdict != "not-applicable"]
        if any(case.verdict == "could-not-run" for case in applicable_cases):
            return VerdictChange.COULD_NOT_RUN
        if len(applicable_cases) < 2:
            return VerdictChange.ONE_SIDE_ONLY if applicable_cases else VerdictChange.NOT_APPLICABLE
        old_case, new_case = applicable_cases
        if change := _CHANGES_BY_VERDICTS.get((old_case.verdict, new_case.verdict)):
            return change
        if (
            step_count_delta := self.new.load_trace(new_case).passed_step_count
            - self.old.load_trace(old_case).passed_step_count
        ):
            return VerdictChange.FAILS_LATER if step_count_delta > 0 else VerdictChange.FAILS_EARLIER
        return VerdictChange.SAME_FAILURE if old_case.failure == new_case.failure else VerdictChange.FAILS_DIFFERENTLY
