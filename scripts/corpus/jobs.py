"""Expands corpus entries into jobs, each of which is one `dshsim run` on one plugin revision."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from _pytest.mark import KeywordMatcher
from _pytest.mark.expression import Expression

from dshsim.channels import CHANNELS
from dshsim.results.model import Verdict
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, Scenario, find_scenarios
from dshsim.runner.selection import list_case_keywords, qualify_long_keyword
from scripts.corpus.schema import REPOSITORY_ROOT, Entry, Pair, Plugin, Run


class CaseKey(NamedTuple):
    """The identity of a test case. For a real host, `shape` is the shape of the host's release."""

    check: str
    shape: str
    channel: str | None

    def __str__(self) -> str:
        return f"{self.check}[{'-'.join(filter(None, [self.shape, self.channel]))}]"


@dataclass(frozen=True)
class Expectation:
    """The `verdict` expected of every case that matches `pattern`, and a regex to search for in its `message`."""

    pattern: str
    verdict: Verdict
    message: str = ""
    cause: str = ""

    @property
    def check(self) -> str:
        return self.pattern.partition("[")[0]

    @property
    def channels(self) -> set[str]:
        return self._qualifiers & {*CHANNELS}

    @property
    def shapes(self) -> set[str]:
        return self._qualifiers - self.channels

    @property
    def _qualifiers(self) -> set[str]:
        return {*self.pattern.partition("[")[2].removesuffix("]").replace(",", " ").split()}

    def matches(self, case_key: CaseKey) -> bool:
        return (
            self.check in (case_key.check, case_key.check.rpartition(".")[0])
            and (not self.shapes or case_key.shape in self.shapes)
            and (not self.channels or case_key.channel in self.channels)
        )


@dataclass(frozen=True)
class Job:
    """One `dshsim run` on one revision of a plugin, with the expected verdicts."""

    plugin_name: str
    entry_name: str
    revision: str
    entry: Entry
    packages: list[str]
    select: str
    expectations: list[Expectation]
    expected_counts: dict[Verdict, int] = field(default_factory=dict)
    """The expected counts of the cases that match no expectation. Empty for a pair, which checks only listed cases."""

    @property
    def name(self) -> str:
        return f"{self.plugin_name}/{self.entry_name}@{self.revision}"

    @property
    def checkout_name(self) -> str:
        return f"{self.plugin_name}@{self.revision}"

    @property
    def package_version(self) -> str:
        """The revision without the `+LABEL` suffix that marks a commit between releases."""
        return self.revision.partition("+")[0]

    @property
    def feature_paths(self) -> tuple[Path, ...]:
        return tuple(REPOSITORY_ROOT / path for path in self.entry.features) or (BUILT_IN_FEATURES_DIRECTORY,)

    @property
    def scenarios(self) -> dict[str, Scenario]:
        return _index_scenarios_by_check(self.feature_paths)

    def selects(self, case_key: CaseKey) -> bool:
        """Return whether the case `case_key` belongs to this job."""
        scenario = self.scenarios.get(case_key.check)
        if not scenario or case_key.shape not in self.entry.hosts:
            return False
        if self.entry.channels and case_key.channel not in self.entry.channels:
            return False
        if isinstance(self.entry, Pair):
            return any(expectation.matches(case_key) for expectation in self.expectations)
        keyword_matcher = KeywordMatcher({*scenario.path.parts[-2:], *list_case_keywords(scenario, str(case_key))})
        return not self.select or Expression.compile(qualify_long_keyword(self.select)).evaluate(keyword_matcher)


@functools.cache
def _index_scenarios_by_check(feature_paths: tuple[Path, ...]) -> dict[str, Scenario]:
    return {check_id: scenario for scenario in find_scenarios(feature_paths) for check_id in scenario.check_ids}


def build_jobs(corpus: dict[str, Plugin]) -> Iterator[Job]:
    """Yield one job for each run in `corpus`, and two for each pair: the buggy and the fixed revision."""
    for plugin_name, plugin in corpus.items():
        for entry_name, run in plugin.runs.items():
            yield _build_run_job(plugin_name, plugin, entry_name, run)
        for entry_name, pair in plugin.pairs.items():
            yield from _build_pair_jobs(plugin_name, plugin, entry_name, pair)


def _build_run_job(plugin_name: str, plugin: Plugin, entry_name: str, run: Run) -> Job:
    expectations = [
        Expectation(pattern, plugin.causes[cause_name].verdict, plugin.causes[cause_name].message, cause_name)
        for cause_name, case_patterns in run.failures.items()
        for pattern in case_patterns
    ]
    expected_counts: dict[Verdict, int] = {"passed": run.passed, "not-applicable": run.not_applicable}
    return Job(plugin_name, entry_name, run.revision, run, plugin.packages, run.select, expectations, expected_counts)


def _build_pair_jobs(plugin_name: str, plugin: Plugin, entry_name: str, pair: Pair) -> Iterator[Job]:
    unfixed_expectations = [Expectation(pattern, pair.verdict, pair.message) for pattern in pair.unfixed]
    buggy_expectations = [Expectation(pattern, pair.verdict, pair.message) for pattern in pair.cases]
    fixed_expectations = [Expectation(pattern, "passed") for pattern in pair.cases]
    keyword_expression = " or ".join(
        dict.fromkeys(expectation.check for expectation in buggy_expectations + unfixed_expectations)
    )
    yield Job(
        plugin_name,
        entry_name,
        pair.buggy,
        pair,
        plugin.packages,
        keyword_expression,
        buggy_expectations + unfixed_expectations,
    )
    yield Job(
        plugin_name,
        entry_name,
        pair.fixed,
        pair,
        plugin.packages,
        keyword_expression,
        fixed_expectations + unfixed_expectations,
    )
