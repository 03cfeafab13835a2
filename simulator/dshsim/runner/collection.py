"""The pytest hooks that collect `.feature` files and run their steps through pytest-bdd and a `StepRegistry`."""

import inspect
import sys
import weakref
from collections.abc import Callable, Generator
from pathlib import Path
from types import ModuleType
from typing import Any

import _pytest.main
import pytest
import pytest_bdd
from _pytest.main import CollectionArgument
from _pytest.pathlib import absolutepath
from pytest_bdd import parsers
from pytest_bdd.parser import Step
from pytest_bdd.scenario import find_fixturedefs_for_step
from pytest_bdd.steps import step_function_context_registry

from dshsim.errors import UsageError
from dshsim.runner import features
from dshsim.runner.items import CURRENT_STEP_KEY, get_check_name, get_scenario, get_tags
from dshsim.runner.selection import qualify_long_keyword
from dshsim.runner.step_validation import find_scenarios_without_check, find_step_errors
from dshsim.runner.vocabulary_registry import VocabularyRegistry
from dshsim.settings import ONLY_VERDICTS_INI_KEY
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.simulation.world import World
from dshsim.steps.context import StepContext
from dshsim.steps.custom import add_result_check
from dshsim.utils import gc_tuning
from dshsim.utils.text import escape_control_characters
from dshsim.utils.text_files import ENCODING

_WORKER_CONTEXTS_KEY = pytest.StashKey[WorkerContextRegistry]()
_VOCABULARY_REGISTRY_KEY = pytest.StashKey[VocabularyRegistry]()
_USES_PYTEST_BDD_KEY = pytest.StashKey[bool]()
_WRAPPED_STEP_FUNCTIONS = weakref.WeakSet[Callable[..., object]]()


def enable_feature_collection(config: pytest.Config, worker_contexts: WorkerContextRegistry) -> None:
    """Register this module's hooks with `config`, and select the built-in features if no path was given."""
    config.stash[_WORKER_CONTEXTS_KEY] = worker_contexts
    config.stash[_VOCABULARY_REGISTRY_KEY] = VocabularyRegistry(config, worker_contexts)
    config.pluginmanager.register(sys.modules[__name__])
    config.option.keyword = qualify_long_keyword(config.option.keyword)
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        config.args = [str(features.BUILT_IN_FEATURES_DIRECTORY)]
    # Only the built-in features require a role in the profile.
    is_built_in = any(features.is_built_in(Path(path)) for path in config.args)
    if is_built_in and not worker_contexts.main_context.profile.roles:
        worker_contexts.main_context.resources.require_channel()


class FeatureFile(pytest.Module):
    """A pytest collector with one test function for each scenario of a feature file."""

    def _getobj(self) -> ModuleType:
        module = ModuleType(self.path.stem)
        try:
            is_built_in = features.is_built_in(self.path)
            scenarios = [
                scenario for scenario in features.read_scenarios(self.path) if self._has_cases(scenario, is_built_in)
            ]
            # dshsim's test suite validates the built-in features. Validating them here would slow down every run.
            if not is_built_in:
                self._validate_steps(scenarios)
        except UsageError as error:
            raise self.CollectError(escape_control_characters(str(error))) from None
        for scenario_index, scenario in enumerate(scenarios):
            bind_scenario = pytest_bdd.scenario(str(self.path), scenario.template.name, ENCODING, str(self.path.parent))
            test_function: Any = bind_scenario(_require_script_consumed)
            # Without the underscore, -k would match the attribute's name.
            test_function.__test__, test_function._dshsim_scenario = True, scenario
            setattr(
                module,
                f"{scenario.slug}.{scenario_index}" if hasattr(module, scenario.slug) else scenario.slug,
                test_function,
            )
        return module

    def _validate_steps(self, scenarios: list[features.Scenario]) -> None:
        vocabulary_registry = self.config.stash[_VOCABULARY_REGISTRY_KEY]
        worker_contexts = self.config.stash[_WORKER_CONTEXTS_KEY]
        # A scenario for another role may use the phrases of another plugin's profile.
        rendered_scenarios = [
            (scenario.template.render(example), vocabulary_registry.get_vocabulary(self.path, scenario.tags))
            for scenario in scenarios
            if not worker_contexts.find_unclaimed_tag(scenario.tags)
            for example in scenario.examples or [{}]
        ]
        steps_with_vocabulary = (
            (step, vocabulary) for scenario, vocabulary in rendered_scenarios for step in scenario.steps
        )
        errors = find_step_errors(steps_with_vocabulary, self._is_defined_with_pytest_bdd)
        if errors := errors or find_scenarios_without_check(rendered_scenarios, self._is_defined_with_pytest_bdd):
            raise UsageError("\n".join(f"{self.path}:{line_number}: {message}" for line_number, message in errors))

    def _is_defined_with_pytest_bdd(self, step: Step) -> bool:
        # One definition is the catch-all `_run_step`. Any other is user-defined.
        return len(list(find_fixturedefs_for_step(step, self.session._fixturemanager, self))) > 1

    def _has_cases(self, scenario: features.Scenario, is_built_in: bool) -> bool:
        """Return whether `scenario` has a case. A user's scenario with an unclaimed tag has one, not applicable."""
        try:
            worker_contexts = self.config.stash[_WORKER_CONTEXTS_KEY]
            worker_context = worker_contexts.get_context_for_tags(scenario.tags)
            return bool(
                (worker_context and worker_context.list_matrix_entries(scenario.tags))
                or (not is_built_in and worker_contexts.find_unclaimed_tag(scenario.tags))
            )
        except UsageError as error:
            raise UsageError(f"{self.path}:{scenario.template.line_number}: in a tag: {error}") from None


def _require_script_consumed(dshsim_step_context: StepContext) -> None:
    if dshsim_step_context.script:
        raise UsageError('the last "the agent will" steps were never executed. Put them before the request.')


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    """Treat an argument that is an existing path as literal. pytest would parse `[` and `::` in it as a selection."""
    resolve_argument = _pytest.main.resolve_collection_argument

    def resolve_literal_path(
        directory: Path, argument: str, argument_index: int, **options: bool
    ) -> CollectionArgument:
        if (path := absolutepath(directory / argument)).exists():
            return CollectionArgument(path, [], None, None, argument_index)
        return resolve_argument(directory, argument, argument_index, **options)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(_pytest.main, "resolve_collection_argument", resolve_literal_path)
        return (yield)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> FeatureFile | None:
    return (
        FeatureFile.from_parent(parent, path=file_path) if file_path.suffix.lower() == features.FEATURE_SUFFIX else None
    )


@pytest.hookimpl(tryfirst=True)
def pytest_bdd_apply_tag(tag: str, function: Callable[..., object]) -> bool:
    """Do not convert `tag` to a mark, so that a tag needs no registration and cannot skip or xfail a case."""
    return True


def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Clear `items` after a collection error. Unlike plain pytest, xdist's workers would run the other files."""
    config = session.config
    if session.testsfailed and hasattr(config, "workerinput") and not config.option.continue_on_collection_errors:
        items.clear()


def pytest_collection_finish(session: pytest.Session) -> None:
    session.config.stash[_USES_PYTEST_BDD_KEY] = _is_pytest_bdd_used(session.config)
    # Hypothesis looks for a referrer of its PRNG, and warns if the only one is frozen.
    if "hypothesis" not in sys.modules:
        gc_tuning.freeze_loaded_objects()


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Skip pytest's final garbage collections if the warnings that they can emit would not be printed."""
    if session.config.getini(ONLY_VERDICTS_INI_KEY):
        gc_tuning.freeze_loaded_objects()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Run the steps of a scenario directly if possible, because pytest-bdd searches all fixtures at each step."""
    scenario, config = get_scenario(pyfuncitem), pyfuncitem.config
    if not scenario or config.stash[_USES_PYTEST_BDD_KEY]:
        return None
    step_context = pyfuncitem.funcargs["dshsim_step_context"]
    assert isinstance(step_context, StepContext)
    vocabulary = config.stash[_VOCABULARY_REGISTRY_KEY].get_vocabulary(pyfuncitem.path, scenario.tags)
    for step, text in zip(
        scenario.template.steps, scenario.step_texts_by_check_id[get_check_name(pyfuncitem)], strict=True
    ):
        _record_step(pyfuncitem, step_context.world, step, text)
        vocabulary.require_step(text)(step_context)
    _require_script_consumed(step_context)
    return True


def _is_pytest_bdd_used(config: pytest.Config) -> bool:
    """Return whether the session has step definitions, hooks or reporters that depend on pytest-bdd's step loop."""
    hook_names = (name for name in vars(config.hook) if name.startswith("pytest_bdd_"))
    functions = [
        *(
            implementation.function
            for name in hook_names
            for implementation in getattr(config.hook, name).get_hookimpls()
        ),
        *(context.step_func for context in step_function_context_registry.values()),
    ]
    has_reporter = config.option.cucumber_json_path or config.option.gherkin_terminal_reporter
    return bool(has_reporter) or any(
        getattr(function, "__module__", None) not in (__name__, "pytest_bdd.plugin") for function in functions
    )


def pytest_bdd_before_step(request: pytest.FixtureRequest, step: Step) -> None:
    if world := request.node.funcargs.get("world"):
        _record_step(request.node, world, step, step.name)


def _record_step(item: pytest.Item, world: World, step: Step, text: str) -> None:
    """Trace the start of `step`, which reads `text` once the values of its example row are substituted."""
    line = f"{step.keyword} {text}"
    item.stash[CURRENT_STEP_KEY] = f"{item.path.name}:{step.line_number}: {line}"
    world.kernel.trace.record("step", line, is_routine=text.startswith(features.SCRIPT_STEP_PREFIXES))


def pytest_bdd_before_step_call(request: pytest.FixtureRequest, step_func: Callable[..., object]) -> None:
    """Wrap `step_func`, if defined with pytest-bdd's decorators, to check the return value that pytest-bdd discards."""
    if step_func is _run_step or not get_scenario(request.node) or inspect.isgeneratorfunction(step_func):
        return
    if step_func in _WRAPPED_STEP_FUNCTIONS:
        return
    for context in step_function_context_registry.values():
        if context.step_func is step_func and not context.target_fixture:
            context.step_func = add_result_check(step_func)
            _WRAPPED_STEP_FUNCTIONS.add(context.step_func)


@pytest.fixture
def dshsim_step_context(world: World) -> StepContext:
    return StepContext(world)


# A single catch-all definition: pytest-bdd tries every definition at every step, whereas `StepRegistry` caches matches.
# A step defined in a conftest.py still takes precedence.
@pytest_bdd.step(parsers.re("(?P<text>.*)"))
def _run_step(request: pytest.FixtureRequest, dshsim_step_context: StepContext, text: str) -> None:
    request.config.stash[_VOCABULARY_REGISTRY_KEY].get_vocabulary(
        request.node.path, get_tags(request.node)
    ).require_step(text)(dshsim_step_context)
