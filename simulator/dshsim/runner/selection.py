"""The selection of cases: the evaluation of `-k`, and the record of the selecting options in the results."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pytest
from _pytest.mark import KeywordMatcher
from _pytest.mark.expression import Expression

from dshsim.results.model import CaseSelection
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, Scenario
from dshsim.runner.items import format_case_id
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext, WorkerContextRegistry
from dshsim.utils.text import escape_control_characters

COMMAND_SELECTION_KEY = pytest.StashKey[CaseSelection]()
"""The stash key of the user's original selection. The command passes other paths and another `-k` to pytest."""
_LONG_KEYWORD = "tag:long"
_FILTER_OPTIONS_BY_DESTINATION = {
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "lf": "--last-failed",
    "stepwise": "--stepwise",
}


class SelectedCase(NamedTuple):
    worker_context: WorkerContext
    matrix_entry: MatrixEntry
    scenario: Scenario
    check_id: str

    @property
    def id(self) -> str:
        return escape_control_characters(format_case_id(self.check_id, self.matrix_entry))


def qualify_long_keyword(expression: str) -> str:
    """Make the word `long` in a `-k` expression match the tag only, and not a name such as "a long reply"."""
    return re.sub(r"(?i)(?<![^\s(])long(?![^\s)])", _LONG_KEYWORD, expression)


def list_case_keywords(scenario: Scenario, case_id: str) -> set[str]:
    """Return the names that `-k` matches for a case, in addition to the names of its pytest node."""
    return {case_id, *scenario.tags, *([_LONG_KEYWORD] if "long" in scenario.tags else [])}


def iter_selected_cases(
    scenarios: Iterable[Scenario], worker_contexts: WorkerContextRegistry, keywords: str | None
) -> Iterator[SelectedCase]:
    """Yield each case that pytest would select with the `-k` expression `keywords`, without collecting it."""
    expression = Expression.compile(qualify_long_keyword(keywords)) if keywords else None
    for scenario in scenarios:
        if worker_context := worker_contexts.get_context_for_tags(scenario.tags):
            check_examples = zip(scenario.check_ids, scenario.examples or [{}], strict=True)
            matrix_entries = worker_context.list_matrix_entries(scenario.tags)
            for (check_id, example_row), matrix_entry in itertools.product(check_examples, matrix_entries):
                if not expression or expression.evaluate(
                    _build_keyword_matcher(scenario, check_id, example_row, matrix_entry)
                ):
                    yield SelectedCase(worker_context, matrix_entry, scenario, check_id)


def _build_keyword_matcher(
    scenario: Scenario, check_id: str, example_row: dict[str, str], matrix_entry: MatrixEntry
) -> KeywordMatcher:
    """Return the matcher that pytest would build from the item of the case."""
    test_name = f"{scenario.slug}[{'-'.join([str(matrix_entry), *example_row.values()])}]"
    node_names = {test_name, *scenario.path.parts[-2:], "usefixtures", *["parametrize"] * bool(example_row)}
    return KeywordMatcher(node_names | list_case_keywords(scenario, format_case_id(check_id, matrix_entry)))


def build_selection(keywords: str, paths: Iterable[str]) -> CaseSelection:
    """Return the record of the `-k` expression `keywords` and the feature `paths`."""
    return CaseSelection(
        keywords=escape_control_characters(keywords), features=list(map(escape_control_characters, paths))
    )


def read_selection(config: pytest.Config, settings: Settings) -> CaseSelection:
    """Return the record of the options in `config` and `settings` that restrict which cases run."""
    paths = [] if config.args == [str(BUILT_IN_FEATURES_DIRECTORY)] else config.args
    selection = config.stash.get(COMMAND_SELECTION_KEY, build_selection(config.option.keyword, paths))
    selection.hosts, selection.channels = list(map(escape_control_characters, settings.host)), settings.channel
    for destination, option_flag in _FILTER_OPTIONS_BY_DESTINATION.items():
        if option_value := config.getoption(destination, None):
            option_values = option_value if isinstance(option_value, list) else [option_value]
            selection.pytest_filters += [
                escape_control_characters(option_flag if filter_value is True else f"{option_flag}={filter_value}")
                for filter_value in option_values
            ]
    return selection
