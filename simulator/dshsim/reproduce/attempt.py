"""The results of one run of a reproduction, and whether they match the incident."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from dshsim.reproduce.reproductions import REPRODUCTIONS_DIRECTORY, Reproduction
from dshsim.results.model import CaseResult, Results
from dshsim.runner.features import find_scenarios

ReproductionConclusion = Literal["reproduced", "did not reproduce", "could not run"]
_NUMBER_PATTERN = re.compile(r"\d+(\.\d+)?")


@dataclass(frozen=True)
class ReproductionAttempt:
    name: str
    reproduction: Reproduction
    requested_hosts: list[str]
    """The hosts that the user selected, or empty for the reproduction's default hosts."""
    results: Results
    is_fixed: bool = False
    """Whether the defect was removed with `--fixed`."""
    fixed_results: Results | None = None
    """The results of the same cases without the defect, on the hosts where it can be removed."""
    has_real_plugin: bool = False
    """Whether a user's plugin ran instead of the reference subject."""

    @functools.cached_property
    def cases_by_host(self) -> dict[str, list[CaseResult]]:
        cases = self.results.cases
        return {host: [case for case in cases if case.host == host] for host in sorted({case.host for case in cases})}

    @functools.cached_property
    def reproducing_cases(self) -> list[CaseResult]:
        """The cases whose verdict and message match the incident."""
        symptoms = self.reproduction.observed
        return [
            case
            for case in self._non_control_cases
            if case.verdict == self.reproduction.shows_as
            and any(re.search(symptom.pattern, case.message) for symptom in symptoms)
        ]

    @functools.cached_property
    def unrelated_failures(self) -> list[CaseResult]:
        """The cases that failed or half-passed without matching the incident."""
        failed_cases = (case for case in self.results.cases if case.verdict in ("failed", "half-passed"))
        return [case for case in failed_cases if case not in self.reproducing_cases]

    @property
    def conclusion(self) -> ReproductionConclusion:
        run_results = filter(None, [self.results, self.fixed_results])
        if any(results.verdict_counts["could-not-run"] or not results.complete for results in run_results):
            return "could not run"
        expected_failures = [case for case in self._non_control_cases if case.host in self.reproduction.fails_on]
        matches_incident = (
            self.reproducing_cases
            and not self.unrelated_failures
            and (self.requested_hosts or self.reproducing_cases == expected_failures)
        )
        return "reproduced" if matches_incident and self._is_fix_effective else "did not reproduce"

    @property
    def fixed_cases(self) -> list[CaseResult]:
        """The cases that reproduce the incident, and pass without the defect."""
        cases = self.fixed_results.cases if self.fixed_results else []
        passed_ids = {case.id for case in cases if case.verdict == "passed"}
        return [case for case in self.reproducing_cases if case.id in passed_ids]

    def format_observations(self, host: str, language: str, quote_value: Callable[[str], str]) -> list[str]:
        """Return a sentence in `language` for each symptom on `host`. `quote_value` formats non-numeric values."""
        output_texts = [text for case in self.cases_by_host[host] for text in (*case.measured, case.message)]
        sentences = (
            getattr(symptom, language).format_map(
                {
                    group_name: value if _NUMBER_PATTERN.fullmatch(value) else quote_value(value)
                    for group_name, value in match.groupdict().items()
                }
            )
            for symptom in self.reproduction.observed
            for text in output_texts
            if (match := re.search(symptom.pattern, text))
        )
        return list(dict.fromkeys(sentences))

    @functools.cached_property
    def _non_control_cases(self) -> list[CaseResult]:
        """The cases that are not tagged `@control`. A control case must pass even with the defect."""
        control_titles = {
            scenario.template.name
            for scenario in find_scenarios([REPRODUCTIONS_DIRECTORY / self.name])
            if "control" in scenario.tags
        }
        return [case for case in self.results.cases if case.title not in control_titles]

    @property
    def _is_fix_effective(self) -> bool:
        if self.fixed_results is None:
            return True
        hosts = {case.host for case in self.fixed_results.cases}
        are_all_fixed = self.fixed_cases == [case for case in self.reproducing_cases if case.host in hosts]
        return are_all_fixed and self.fixed_results.verdict_counts.keys() <= {"passed", "not-applicable"}
