"""Diagnoses host drift: the API differences that may explain why a case fails on one host and passes on another."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dshsim.host.registry import get_host_shape
from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.host.shape_diff import list_shape_differences
from dshsim.host.shapes import is_newer_than_shapes
from dshsim.results.model import CaseResult
from dshsim.utils.text import escape_control_characters


class CaseObservation(NamedTuple):
    case: CaseResult
    group_key: str
    """A key shared by the cases that differ only in their host."""
    accessed_members: list[str]


def diagnose_drift(observations: Iterable[CaseObservation]) -> None:
    """Set `evidence.drift` of each failed case in `observations` whose group has a passing case."""
    observations_by_group_key = defaultdict(list)
    for observation in observations:
        observations_by_group_key[observation.group_key].append(observation)
    for group in observations_by_group_key.values():
        passed_observations = [
            observation for observation in group if observation.case.verdict in ("passed", "half-passed")
        ]
        for failed_observation in group if passed_observations else ():
            if failed_observation.case.verdict == "failed" and failed_observation.case.evidence:
                failed_observation.case.evidence.drift = [
                    escape_control_characters(line) for line in _explain_drift(failed_observation, passed_observations)
                ]


def _explain_drift(failed_observation: CaseObservation, passed_observations: list[CaseObservation]) -> list[str]:
    failed_shape = get_host_shape(failed_observation.case.host, failed_observation.case.host_version)

    def list_differences(other_observation: CaseObservation) -> list[str]:
        # Access to a missing service is not traced, so take those members from the passing host's trace.
        passed_shape = get_host_shape(other_observation.case.host, other_observation.case.host_version)
        missing_service_members = [
            member_name
            for member_name in other_observation.accessed_members
            if member_name.partition(".")[0] not in failed_shape.surface.services
        ]
        accessed_members = [
            *failed_observation.accessed_members,
            *(
                member_name
                for member_name in missing_service_members
                if member_name.partition(".")[0] in passed_shape.surface.services
            ),
        ]
        return list_shape_differences(failed_shape, passed_shape, accessed_members, failed_observation.case.message)

    def compute_distance(difference_lines: list[str], other_observation: CaseObservation) -> tuple[int, ...]:
        passed_shape = get_host_shape(other_observation.case.host, other_observation.case.host_version)
        release_distance = abs(
            RELEASE_VERSIONS.index(failed_shape.release) - RELEASE_VERSIONS.index(passed_shape.release)
        )
        return failed_shape.is_legacy != passed_shape.is_legacy, release_distance, len(difference_lines)

    # Compare with the most similar passing host, which gives the fewest candidate causes.
    difference_lines, other_observation = min(
        ((list_differences(observation), observation) for observation in passed_observations),
        key=lambda candidate: compute_distance(*candidate),
    )
    host_versions = {failed_observation.case.host_version, other_observation.case.host_version} - {None}
    difference_lines += [
        f"DSH {version} is newer than any shape: what it changed after {RELEASE_VERSIONS[-1]} is not known"
        for version in sorted(map(str, host_versions))
        if is_newer_than_shapes(version)
    ]
    if not difference_lines:
        return [f"It passes on {other_observation.case.host}, but nothing that it was seen to use differs there."]
    return [
        f"It passes on {other_observation.case.host}. Of what the plugin touched, this differs:",
        *(f"- {line}" for line in difference_lines),
    ]
