"""Indexes the cases of a run by the facets that reports count and filter on."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from dshsim.host.registry import is_real_host
from dshsim.reporting.report.i18n import ReportText, get_display_name, list_section_keys
from dshsim.results.model import CaseResult, Results, Verdict
from dshsim.utils.text import sanitize_text

FACETS = "verdict", "evidence", "role", "capability", "channel", "host", "finding", "requirement"
VERDICTS_BY_SEVERITY: Sequence[Verdict] = (
    "failed",
    "could-not-run",
    "known-failure",
    "half-passed",
    "passed",
    "not-applicable",
)


@dataclass(frozen=True)
class IndexedCase:
    case: CaseResult
    scenario: str
    """The scenario's id, which all examples of an outline share."""
    facets: dict[str, list[str]]
    """The values of each facet. Only `requirement` may have more than one."""


class CaseIndex:
    def __init__(self, results: Results | None) -> None:
        indexed_cases = (
            [_index_case(case, results.subject.untested_profile) for case in results.cases] if results else []
        )
        self.cases = sorted(
            indexed_cases, key=lambda indexed_case: VERDICTS_BY_SEVERITY.index(indexed_case.case.verdict)
        )
        self._indices_by_facet: dict[str, dict[str, set[int]]] = {facet: defaultdict(set) for facet in FACETS}
        for case_number, indexed_case in enumerate(self.cases):
            for facet, facet_values in indexed_case.facets.items():
                for value in facet_values:
                    self._indices_by_facet[facet][value].add(case_number)

    def find_cases(self, **facets: str) -> list[IndexedCase]:
        """Return the cases that match all of `facets`, the most severe verdict first."""
        index_sets = sorted(
            (self._indices_by_facet[facet].get(value, set()) for facet, value in facets.items()), key=len
        )
        return [self.cases[index] for index in sorted(set.intersection(*index_sets))] if facets else self.cases

    def count_verdicts(self, **facets: str) -> Counter[Verdict]:
        """Count the verdicts of the cases that match `facets`, the most severe verdict first."""
        return Counter(indexed_case.case.verdict for indexed_case in self.find_cases(**facets))

    def list_values(self, facet: str, **facets: str) -> list[str]:
        """Return the distinct values of `facet` among the cases that match `facets`."""
        return list_facet_values(self.find_cases(**facets), facet)

    def get_value_label(self, facet: str, value: str) -> ReportText:
        if facet == "capability":
            return get_display_name(
                facet, value, self.cases[next(iter(self._indices_by_facet[facet][value]))].case.feature
            )
        return value if facet in ("host", "requirement") else get_display_name(facet, value)


def list_facet_values(cases: Iterable[IndexedCase], facet: str) -> list[str]:
    """Return the distinct values of `facet` in `cases`: translated ones in translation file order, then the others."""
    ranks_by_value = _get_value_ranks(facet)
    facet_values = {value for indexed_case in cases for value in indexed_case.facets.get(facet, ())}
    return sorted(facet_values, key=lambda value: (ranks_by_value.get(value, len(ranks_by_value)), value))


@functools.cache
def _get_value_ranks(facet: str) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(list_section_keys(facet))}


def _index_case(case: CaseResult, is_profile_untested: bool) -> IndexedCase:
    scenario_id = re.sub(r"\.\d+$", "", case.id.partition("[")[0])
    module_path, separator, _ = scenario_id.partition("::")
    values_by_facet: dict[str, Sequence[str]] = {
        "verdict": [case.verdict],
        "evidence": ["real-host" if is_real_host(case.host) else "simulated"],
        "role": [case.role or ("chat" if case.channel else "other")],
        "capability": [PurePosixPath(module_path).stem if separator else scenario_id.partition("/")[0]],
        "channel": [case.channel or ""],
        "host": [case.host],
        "finding": [_classify_finding(case, is_profile_untested)],
        "requirement": case.requirements,
    }
    return IndexedCase(
        case,
        scenario_id,
        {facet: [sanitize_text(value) for value in values_by_facet[facet] if value] for facet in FACETS},
    )


def _classify_finding(case: CaseResult, is_profile_untested: bool) -> str:
    """Return the finding class of `case`, or an empty string if it has none."""
    if case.verdict == "could-not-run" or (case.verdict == "failed" and is_profile_untested):
        return "to-be-verified"
    if case.verdict == "failed":
        return case.finding or "defect"
    return case.verdict if case.verdict in ("known-failure", "half-passed") else case.finding or ""
