"""Finds the steps of a feature file that cannot run, and the scenarios that check nothing."""

import textwrap
from collections.abc import Callable, Iterable

from pytest_bdd.parser import Scenario, Step

from dshsim.errors import UsageError
from dshsim.steps.registry import StepRegistry

_MAX_ERRORS_WITH_HINT = 50


def find_step_errors(
    steps: Iterable[tuple[Step, StepRegistry]], is_defined_elsewhere: Callable[[Step], bool]
) -> list[tuple[int, str]]:
    """Return the line number and error message of each invalid step in `steps`, at most once per line."""
    errors_by_line: dict[int, str] = {}
    for step, vocabulary in steps:
        if step.line_number in errors_by_line or _can_run(step, vocabulary) or is_defined_elsewhere(step):
            continue
        reason = _find_step_error(step, vocabulary, include_hint=len(errors_by_line) < _MAX_ERRORS_WITH_HINT)
        errors_by_line[step.line_number] = f"{step.keyword} {step.name}\n{textwrap.indent(reason, '    ')}"
    return sorted(errors_by_line.items())


def find_scenarios_without_check(
    scenarios: Iterable[tuple[Scenario, StepRegistry]], is_defined_elsewhere: Callable[[Step], bool]
) -> list[tuple[int, str]]:
    """Return the line and an error message for each of `scenarios` whose steps are all actions."""
    errors_by_line = {
        scenario.line_number: f'"{scenario.name}" checks nothing, because all its steps are actions.'
        ' Add an outcome, or "Then every check holds".'
        for scenario, vocabulary in scenarios
        if not any(
            (vocabulary.find_step(step.name) and vocabulary.is_check(step.name)) or is_defined_elsewhere(step)
            for step in reversed(scenario.steps)
        )
    }
    return sorted(errors_by_line.items())


def _can_run(step: Step, vocabulary: StepRegistry) -> bool:
    return not _find_step_error(step, vocabulary, include_hint=False)


def _find_step_error(step: Step, vocabulary: StepRegistry, *, include_hint: bool) -> str:
    try:
        if not vocabulary.find_step(step.name):
            return f"unknown step. {vocabulary.format_suggestions(step.name)}" if include_hint else "unknown step."
    except UsageError as error:
        return str(error)
    return "this step takes no table or text block. Remove it." if step.datatable or step.docstring else ""
