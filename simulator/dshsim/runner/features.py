"""Finding and reading feature files."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_bdd.parser import ScenarioTemplate, render_string

from dshsim.errors import UsageError
from dshsim.runner.feature_parser import parse_feature
from dshsim.runner.validation import find_feature_errors
from dshsim.utils.text_files import read_text

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_data_directory(name: str) -> Path:
    """Return the data directory `name`, which is inside the package in a wheel and at the root in a checkout."""
    return _PACKAGE_DIRECTORY / name if (_PACKAGE_DIRECTORY / name).is_dir() else _PACKAGE_DIRECTORY.parents[1] / name


BUILT_IN_FEATURES_DIRECTORY = get_data_directory("features")
FEATURE_SUFFIX = ".feature"
SCRIPT_STEP_PREFIXES = "the agent will", "the model will", "智能体将", "模型将"


@dataclass(frozen=True)
class Scenario:
    path: Path
    template: ScenarioTemplate

    @functools.cached_property
    def is_built_in(self) -> bool:
        return is_built_in(self.path)

    @functools.cached_property
    def slug(self) -> str:
        return _slugify_name(self.template.name) or f"line-{self.template.line_number}"

    @functools.cached_property
    def id(self) -> str:
        return f"{get_feature_name(self.path)}/{self.slug}"

    @functools.cached_property
    def tags(self) -> set[str]:
        template = self.template
        return template.tags | template.feature.tags | (template.rule.tags if template.rule else set())

    @property
    def requirements(self) -> list[str]:
        return sorted(tag for tag in self.tags if re.fullmatch(r"[A-Z]+-\d+", tag))

    @functools.cached_property
    def examples(self) -> list[dict[str, str]]:
        return [row for table in self.template.examples for row in table.as_contexts()]

    @functools.cached_property
    def check_ids(self) -> list[str]:
        """The id of the scenario, or one id for each row of its examples."""
        return [f"{self.id}.{row_number}" for row_number in range(1, len(self.examples) + 1)] or [self.id]

    @functools.cached_property
    def step_texts_by_check_id(self) -> dict[str, tuple[str, ...]]:
        return {
            check_id: tuple(render_string(step.name, example_row) for step in self.template.steps)
            for check_id, example_row in zip(self.check_ids, self.examples or [{}], strict=True)
        }


def is_built_in(path: Path) -> bool:
    return path.resolve().is_relative_to(BUILT_IN_FEATURES_DIRECTORY.resolve())


def get_feature_name(path: Path) -> str:
    return _slugify_name(path.stem)


def find_scenarios(paths: Iterable[Path]) -> list[Scenario]:
    """Return the scenarios in `paths`, which are files or directories. Raise `UsageError` for a duplicate id."""
    feature_paths = dict.fromkeys(
        feature_path.resolve() for path in paths for feature_path in _list_feature_files(path)
    )
    scenarios = [scenario for feature_path in feature_paths for scenario in read_scenarios(feature_path)]
    scenarios_by_id: dict[str, Scenario] = {}
    for scenario in scenarios:
        if (first_scenario := scenarios_by_id.setdefault(scenario.id, scenario)) is not scenario:
            raise UsageError(
                f'{scenario.path}: "{scenario.id}" is also a scenario of {first_scenario.path}. Rename one of them.'
            )
    return scenarios


def read_scenarios(path: Path) -> list[Scenario]:
    """Return the scenarios of the feature file `path`. Raise `UsageError` if the file is invalid."""
    document, feature = parse_feature(path, read_text(path))
    if first_error := next(find_feature_errors(document, feature), None):
        raise UsageError(f"{path}:{first_error[0]}: {first_error[1]}")
    return [Scenario(path, template) for template in feature.scenarios.values()]


def _list_feature_files(path: Path) -> list[Path]:
    if path.is_dir():
        feature_paths = sorted(
            candidate_path for candidate_path in path.rglob("*") if candidate_path.suffix.lower() == FEATURE_SUFFIX
        )
    else:
        feature_paths = [path] if path.suffix.lower() == FEATURE_SUFFIX else []
    if not feature_paths:
        raise UsageError(f"{path}: neither a {FEATURE_SUFFIX} file nor a directory that contains one. Check the path.")
    return feature_paths


def _slugify_name(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.lower()))
