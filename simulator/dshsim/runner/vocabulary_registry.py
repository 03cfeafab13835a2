"""Builds each scenario's `StepRegistry` from the built-in steps, the profile's phrases and the user's step files."""

import functools
import importlib.util
import sys
import traceback
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType

import pytest

from dshsim.errors import UsageError
from dshsim.roles.registry import ROLES
from dshsim.runner.features import is_built_in
from dshsim.simulation.worker_context import WorkerContext, WorkerContextRegistry
from dshsim.steps.custom import collect_steps
from dshsim.steps.registry import StepDefinition, StepRegistry

_CUSTOM_STEPS_FILE_NAME = "dshsim_steps.py"
_PROJECT_ROOT_MARKERS = "package.json", "pyproject.toml", ".git"


class VocabularyRegistry:
    def __init__(self, config: pytest.Config, worker_contexts: WorkerContextRegistry) -> None:
        self._config, self._worker_contexts = config, worker_contexts
        self._get_custom_steps = functools.cache(self._find_custom_steps)
        self._get_module = functools.cache(_load_module)
        self._get_cached_vocabulary = functools.cache(_build_vocabulary)
        # Build one registry now, so that an error in the profile's phrases is reported before collection.
        self._get_cached_vocabulary(worker_contexts.main_context, ())

    def get_vocabulary(self, feature_path: Path, tags: Collection[str]) -> StepRegistry:
        """Return the steps that are available to a scenario with `tags` in the file `feature_path`."""
        return self._get_cached_vocabulary(
            self._worker_contexts.get_context_for_tags(tags), self._get_custom_steps(feature_path)
        )

    def _find_custom_steps(self, feature_path: Path) -> tuple[StepDefinition, ...]:
        """Return the user's steps for `feature_path`, from the nearest directory first.

        The built-in features have none, even if dshsim is installed inside the user's project.
        """
        if is_built_in(feature_path):
            return ()
        project_directories = _list_project_ancestors(feature_path, self._config.invocation_params.dir)
        custom_steps = []
        for directory in feature_path.parents:
            if directory in project_directories and (directory / _CUSTOM_STEPS_FILE_NAME).is_file():
                custom_steps += collect_steps(self._get_module(directory / _CUSTOM_STEPS_FILE_NAME))
            if isinstance(
                conftest_module := self._config.pluginmanager.get_plugin(str(directory / "conftest.py")), ModuleType
            ):
                custom_steps += collect_steps(conftest_module)
        return tuple(custom_steps)


def _build_vocabulary(worker_context: WorkerContext, custom_steps: Sequence[StepDefinition]) -> StepRegistry:
    return StepRegistry(ROLES.steps, worker_context.profile.steps, custom_steps)


def _list_project_ancestors(feature_path: Path, working_directory: Path) -> Sequence[Path]:
    """Return the ancestors of `feature_path` up to the project root. Step files above the root are never executed."""
    for parent_index, directory in enumerate(feature_path.parents):
        if directory == working_directory or any(
            (directory / marker_name).exists() for marker_name in _PROJECT_ROOT_MARKERS
        ):
            return feature_path.parents[: parent_index + 1]
    return [feature_path.parent]


def _load_module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{path.stem}_{len(sys.modules)}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise UsageError(f"{error.filename or path}:{error.lineno or 1}: not valid Python: {error.msg}") from None
    except (Exception, SystemExit) as error:
        line_numbers = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        reason = error if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        raise UsageError(f"{path}:{line_numbers[-1] if line_numbers else 1}: {reason}") from None
    return module
