"""Collects the verdicts of a job, and compares them with the expected verdicts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dshsim.host import REAL_HOST_PREFIX
from dshsim.host.registry import is_real_host
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE, find_nearest_shape
from dshsim.results.model import Results, Verdict
from scripts.corpus.jobs import CaseKey, Job

type Verdicts = dict[CaseKey, Verdict]


@dataclass
class Outcome:
    """The verdicts and messages of one job, on simulated and real hosts."""

    simulated: Verdicts = field(default_factory=dict)
    real: dict[str, Verdicts] = field(default_factory=dict)
    """The verdicts of each real host, keyed by `real:VERSION` with the version that booted."""
    messages: dict[CaseKey, str] = field(default_factory=dict)
    """The messages of the simulated cases. Empty in an outcome that was read from a record."""
    real_messages: dict[tuple[str, CaseKey], str] = field(default_factory=dict)

    def get_comparable_verdicts(self, host: str) -> Verdicts:
        """Return the verdicts on `host`, except not-applicable ones and those without a simulated counterpart."""
        verdicts = self.real[host].items()
        return {
            case_key: verdict
            for case_key, verdict in verdicts
            if case_key in self.simulated and verdict != "not-applicable"
        }


def collect_outcome(job: Job, all_results: Iterable[Results]) -> Outcome:
    """Collect the cases that `job` selects from `all_results`. Later results override earlier ones."""
    outcome = Outcome()
    for results in all_results:
        subject = results.subject
        if subject.name not in job.packages or subject.version != job.package_version:
            continue
        # A case whose real host did not boot has no version, so use the version from the host's other cases.
        versions_by_host = {case.host: case.host_version for case in results.cases if case.host_version}
        for case in results.cases:
            verdict = case.failure_verdict or case.verdict
            if not is_real_host(case.host):
                if job.selects(case_key := CaseKey(case.check, case.host, case.channel)):
                    outcome.simulated[case_key], outcome.messages[case_key] = verdict, case.message
            elif host_version := versions_by_host.get(case.host):
                case_key = CaseKey(
                    case.check, SHAPE_NAME_BY_RELEASE[find_nearest_shape(host_version).release], case.channel
                )
                if job.selects(case_key):
                    outcome.real.setdefault(REAL_HOST_PREFIX + host_version, {})[case_key] = verdict
                    outcome.real_messages[REAL_HOST_PREFIX + host_version, case_key] = case.message
    return outcome


def find_mismatches(job: Job, outcome: Outcome) -> Iterator[str]:
    """Yield a message for each difference between `outcome` and `job`'s expectations, or a real host and its shape."""
    yield from _compare_with_expectations(job, outcome)
    for host in outcome.real:
        yield from _compare_with_shape(job, outcome, host)


def _compare_with_expectations(job: Job, outcome: Outcome) -> Iterator[str]:
    verdict_counts = Counter[Verdict]()
    for case_key, verdict in outcome.simulated.items():
        message = outcome.messages.get(case_key)
        if any(expectation.matches(case_key) for expectation in job.expectations):
            yield from _check_case(job, case_key, verdict, message, str(case_key))
        elif verdict in job.expected_counts:
            verdict_counts[verdict] += 1
        else:
            yield f"{case_key}: expected passed, got {verdict}{_quote_message(message)}"
    for expectation in job.expectations:
        matched_keys = [case_key for case_key in outcome.simulated if expectation.matches(case_key)]
        missing_names = (expectation.shapes or {*job.entry.hosts}) - {case_key.shape for case_key in matched_keys}
        missing_names |= expectation.channels - {case_key.channel for case_key in matched_keys}
        if missing_names:
            yield f"{expectation.pattern}: expected {expectation.verdict}, but no such case ran on {min(missing_names)}"
    for verdict, expected_count in job.expected_counts.items():
        if verdict_counts[verdict] != expected_count:
            yield f"expected {expected_count} cases to be {verdict}, got {verdict_counts[verdict]}"


def _compare_with_shape(job: Job, outcome: Outcome, host: str) -> Iterator[str]:
    for case_key, verdict in outcome.get_comparable_verdicts(host).items():
        message, case_label = outcome.real_messages.get((host, case_key)), f"{case_key} on {host}"
        if verdict != (expected_verdict := outcome.simulated[case_key]):
            yield f"{case_label}: the shape has {expected_verdict}, the real host {verdict}{_quote_message(message)}"
        else:
            yield from _check_case(job, case_key, verdict, message, case_label)


def _check_case(job: Job, case_key: CaseKey, verdict: Verdict, message: str | None, case_label: str) -> Iterator[str]:
    for expectation in job.expectations:
        if not expectation.matches(case_key):
            continue
        if verdict != expectation.verdict:
            yield f"{case_label}: expected {expectation.verdict}, got {verdict}{_quote_message(message)}"
        elif message is not None and not re.search(expectation.message, message):
            yield f"{case_label}: {verdict}, but {expectation.message!r} does not match{_quote_message(message)}"


def _quote_message(message: str | None) -> str:
    return f": {' '.join(message.split())[:300]}" if message else ""
