"""Registration of step definitions, and lookup by step text. Phrase fields are defined in fields.py."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.steps.chinese import Translation, read_translations
from dshsim.steps.context import StepContext
from dshsim.steps.phrases import Phrase, StepFunction, find_first_match, is_chinese
lazy from dshsim.steps.suggestions import PhraseSuggester

_MAX_NESTING_DEPTH = 10


@dataclass(frozen=True)
class StepDefinition:
    """A step function and the phrases that invoke it."""

    phrases: Sequence[str]
    function: StepFunction
    is_check: bool = False
    """Whether the step asserts an outcome. A scenario needs at least one such step."""

    @property
    def summary(self) -> str:
        return self.function.__doc__ or ""


class StepCollector:
    """A decorator that collects step definitions. The `chinese/` directory contains each phrase's translation."""

    def __init__(self, *, are_checks: bool = False, after: StepCollector | None = None) -> None:
        """Order a role's steps directly after those of the collector `after`, or last if `after` is None."""
        self.after = after
        self.definitions: list[StepDefinition] = []
        self._are_checks = are_checks

    def __call__[F: StepFunction](self, *phrases: str, is_check: bool = False) -> Callable[[F], F]:
        def register_step(function: F) -> F:
            self.definitions.append(StepDefinition(phrases, function, is_check or self._are_checks))
            return function

        return register_step

    def check[F: StepFunction](self, *phrases: str) -> Callable[[F], F]:
        """Return a decorator that registers an assertion step for `phrases`."""
        return self(*phrases, is_check=True)


class StepRegistry:
    """Resolves step text to a custom step, a built-in step or a phrase of the profile."""

    def __init__(
        self,
        steps: Sequence[StepDefinition],
        profile_phrases: Mapping[str, Sequence[str]],
        custom_steps: Sequence[StepDefinition] = (),
    ) -> None:
        """Index `steps` and `custom_steps`, which take precedence. Each of `profile_phrases` expands to steps."""
        self._custom_phrases, self.english_phrases = _build_phrases(custom_steps), _build_phrases(steps)
        try:
            self._profile_phrases = [
                Phrase(template, functools.partial(self._run_steps, step_templates), is_typed=False).validate()
                for template, step_templates in profile_phrases.items()
            ]
        except UsageError as error:
            raise UsageError(f"in the profile's [steps], {error}") from None
        self._check_functions = {step.function for step in (*steps, *custom_steps) if step.is_check}
        self._steps = steps
        self._nesting_depth = 0
        self.find_step = functools.cache(self._find_step)

    @functools.cached_property
    def chinese_phrases(self) -> list[Phrase]:
        translations = load_translations(self._steps)
        unique_phrases = {
            (translations[phrase.template].phrase, phrase.function): None
            for phrase in self.english_phrases
            if phrase.template in translations
        }
        return [Phrase(template, function) for template, function in unique_phrases]

    def require_step(self, text: str) -> Callable[[StepContext], None]:
        """Return the bound function for the step `text`, or raise `UsageError` with suggestions."""
        if bound_step := self.find_step(text):
            return bound_step
        raise UsageError(f"unknown step: {text}\n{self.format_suggestions(text)}")

    def is_check(self, text: str) -> bool:
        """Return whether the step `text` is an assertion, or a profile's phrase that expands to one."""
        bound_step = self.require_step(text)
        assert isinstance(bound_step, functools.partial)
        if bound_step.func == self._run_steps:
            return any(
                self.is_check(_fill_fields(step_template, bound_step.keywords)) for step_template in bound_step.args[0]
            )
        return bound_step.func in self._check_functions

    def find_nearest_phrases(self, text: str) -> list[Phrase]:
        return self._suggester.find_nearest(text)

    def format_suggestions(self, text: str) -> str:
        """Return a hint that lists the phrases most similar to the unknown step `text`."""
        nearest_phrases = self.find_nearest_phrases(text)
        should_use_chinese = nearest_phrases[0].is_chinese if nearest_phrases else is_chinese(text)
        list_hint = f'"dshsim list steps{" --lang zh" * should_use_chinese}" shows them all.'
        if not nearest_phrases:
            return f"No known step is like it. {list_hint}"
        field_hints = [
            f"{{{name}}} is {'one of' if field.is_choice else 'like'}: {' | '.join(field.examples)}"
            for name, field in nearest_phrases[0].fields.items()
            if len(field.examples) > 1
        ]
        return "\n".join(
            [f"{list_hint} The nearest are:", *(f"  {phrase.template}" for phrase in nearest_phrases), *field_hints]
        )

    @functools.cached_property
    def _suggester(self) -> PhraseSuggester:
        return PhraseSuggester(
            [*self._custom_phrases, *self.english_phrases, *self._profile_phrases, *self.chinese_phrases]
        )

    def _find_step(self, text: str) -> Callable[[StepContext], None] | None:
        if bound_step := find_first_match(self._custom_phrases, text) or find_first_match(self.english_phrases, text):
            return bound_step
        if bound_step := find_first_match(self._profile_phrases, text):
            # Without a context, the nested steps are only resolved, so errors are reported before any step runs.
            bound_step(None)
            return bound_step
        return find_first_match(self.chinese_phrases, text) if is_chinese(text) else None

    def _run_steps(self, step_templates: Sequence[str], context: StepContext | None, /, **field_values: str) -> None:
        if self._nesting_depth >= _MAX_NESTING_DEPTH:
            raise UsageError(f"the profile's [steps] refer to each other more than {_MAX_NESTING_DEPTH} levels deep")
        self._nesting_depth += 1
        try:
            for step_template in step_templates:
                bound_step = self.require_step(_fill_fields(step_template, field_values))
                if context:
                    bound_step(context)
        finally:
            self._nesting_depth -= 1


def load_translations(steps: Sequence[StepDefinition]) -> dict[str, Translation]:
    """Return the Chinese translations of `steps`, by English phrase."""
    module_paths = dict.fromkeys(Path(inspect.getfile(step.function)) for step in steps)
    return {phrase: translation for path in module_paths for phrase, translation in read_translations(path).items()}


def _fill_fields(step_template: str, field_values: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: field_values.get(match[1], match[0]), step_template)


def _build_phrases(steps: Sequence[StepDefinition]) -> list[Phrase]:
    return [Phrase(template, step.function) for step in steps for template in step.phrases]
