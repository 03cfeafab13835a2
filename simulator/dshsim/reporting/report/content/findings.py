"""Groups the findings of a run by class, and lists the requirements that no case exercised."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dshsim.reporting.report.content.case_index import CaseIndex, IndexedCase, list_facet_values
from dshsim.reporting.report.i18n import ReportText, build_phrase, get_display_name, list_section_keys
from dshsim.results.model import CaseResult

_MAX_FINDINGS_PER_CLASS = 25


@dataclass(frozen=True)
class FindingGroup:
    """The cases that share a scenario, a finding class and a kind of evidence."""

    example_case: CaseResult
    case_count: int
    environment_labels: Sequence[ReportText]
    filters: Mapping[str, str]


@dataclass(frozen=True)
class FindingClass:
    name: str
    case_count: int
    findings: Sequence[FindingGroup]
    omitted_count: int


@dataclass(frozen=True)
class RequirementCoverage:
    role: str
    requirement_count: int
    uncovered_requirements: Sequence[tuple[str, ReportText, ReportText]]
    """The id, title and reason of each uncovered requirement. The reason is empty if no case has its tag."""


def iter_finding_classes(case_index: CaseIndex) -> Iterator[FindingClass]:
    for class_name in case_index.list_values("finding"):
        cases = case_index.find_cases(finding=class_name)
        cases_by_group_key = defaultdict(list)
        for indexed_case in cases:
            cases_by_group_key[indexed_case.scenario, indexed_case.facets["evidence"][0]].append(indexed_case)
        largest_groups = sorted(cases_by_group_key.values(), key=len, reverse=True)[:_MAX_FINDINGS_PER_CLASS]
        yield FindingClass(
            class_name,
            len(cases),
            [_build_finding_group(class_name, group) for group in largest_groups],
            len(cases_by_group_key) - len(largest_groups),
        )


def iter_requirement_coverage(case_index: CaseIndex, roles: Iterable[str]) -> Iterator[RequirementCoverage]:
    for role in roles:
        if requirement_ids := list_section_keys(f"required-{role}"):
            requirements = [
                (
                    requirement_id,
                    build_phrase(f"required-{role}.{requirement_id}"),
                    _find_uncovered_reason(case_index, requirement_id),
                )
                for requirement_id in requirement_ids
            ]
            yield RequirementCoverage(
                role,
                len(requirement_ids),
                [
                    (requirement_id, title, reason)
                    for requirement_id, title, reason in requirements
                    if reason is not None
                ],
            )


def _find_uncovered_reason(case_index: CaseIndex, requirement_id: str) -> ReportText | None:
    """Return why `requirement_id` is not covered, or None. Not-applicable and could-not-run cases are ignored."""
    verdicts = {
        indexed_case.case.failure_verdict or indexed_case.case.verdict
        for indexed_case in case_index.find_cases(requirement=requirement_id)
    }
    if verdicts - {"not-applicable", "could-not-run"}:
        return None
    return build_phrase(f"coverage.{min(verdicts)}") if verdicts else ""


def _build_finding_group(class_name: str, cases: Sequence[IndexedCase]) -> FindingGroup:
    first_case = cases[0]
    evidence_kind = first_case.facets["evidence"][0]
    channel_labels = tuple(get_display_name("channel", channel) for channel in list_facet_values(cases, "channel"))
    environment_labels = [
        get_display_name("evidence", evidence_kind),
        tuple(list_facet_values(cases, "host")),
        *filter(None, [channel_labels]),
    ]
    filters = {"finding": class_name, "evidence": evidence_kind, "scenario": first_case.scenario}
    return FindingGroup(first_case.case, len(cases), environment_labels, filters)
