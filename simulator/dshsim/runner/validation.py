"""Finds errors that are valid Gherkin, but would silently drop a step, a scenario or a check."""

import itertools
import re
from collections.abc import Iterable, Iterator

from pytest_bdd import gherkin_parser as gherkin
from pytest_bdd.parser import Feature, ScenarioTemplate

from dshsim.runner.feature_parser import CHINESE_LANGUAGE_CODE, MISSING_LANGUAGE_MESSAGE

_HEADING_PATTERN = re.compile(
    r"^[^\S\n]*(?:(?:scenario|background|example)\b|(?P<chinese>场景|剧本|背景)).*", re.IGNORECASE | re.MULTILINE
)
_PLACEHOLDER_PATTERN = re.compile(r"<(\s*\w[\w -]*)>")
_OUTLINE_KEYWORDS = "Scenario Outline", "Scenario Template", "场景大纲", "剧本大纲"
_ENGLISH_KEYWORDS = "Scenario:", "Given", "When", "Then"
_CHINESE_KEYWORDS = "场景:", "假如", "当", "那么"


def find_feature_errors(document: gherkin.Feature, feature: Feature) -> Iterator[tuple[int, str]]:
    """Yield the line number and message of each error in a file, given as syntax tree `document` and as `feature`."""
    scenario_names, is_chinese = set(), feature.language == CHINESE_LANGUAGE_CODE
    scenario_keyword, given_keyword, when_keyword, then_keyword = _CHINESE_KEYWORDS if is_chinese else _ENGLISH_KEYWORDS
    for block in document, *_iter_blocks(document.children):
        line_number = block.location.line
        if isinstance(block, gherkin.Feature | gherkin.Rule):
            if heading_match := _HEADING_PATTERN.search(block.description):
                hint = f'Begin it with "{scenario_keyword}", spelt exactly so.'
                hint = MISSING_LANGUAGE_MESSAGE if heading_match["chinese"] and not is_chinese else hint
                yield line_number, f'"{heading_match[0].strip()}" is parsed as a description. {hint}'
        elif block.description.strip():
            first_line = block.description.strip().splitlines()[0]
            yield (
                line_number,
                f'"{first_line}" is not a step. Begin it with "{given_keyword}", "{when_keyword}" or "{then_keyword}",'
                " spelt exactly so, or with #.",
            )
        if isinstance(block, gherkin.Scenario):
            if block.name in scenario_names:
                yield line_number, f'another scenario is called "{block.name}" too. Give each its own name.'
            scenario_names.add(block.name)
            if block.keyword.strip() in _OUTLINE_KEYWORDS and not block.examples:
                yield (
                    line_number,
                    f'the outline "{block.name}" has no Examples. Add them, or begin it with "{scenario_keyword}".',
                )
            yield from _find_example_errors(block.examples)
    if not scenario_names:
        yield document.location.line, f'no scenario found. Each begins with "{scenario_keyword}".'
    for template in feature.scenarios.values():
        if not any(step.type == "then" for step in template.steps):
            yield template.line_number, f'"{template.name}" checks nothing. Add a "{then_keyword}" step.'
        yield from _find_unknown_placeholders(template)


def _iter_blocks(children: Iterable[gherkin.Child]) -> Iterator[gherkin.Rule | gherkin.Background | gherkin.Scenario]:
    for child in children:
        yield from filter(None, (child.rule, child.background, child.scenario))
        if child.rule:
            yield from _iter_blocks(child.rule.children)


def _find_unknown_placeholders(template: ScenarioTemplate) -> Iterator[tuple[int, str]]:
    """Yield each `<name>` in the steps of `template` that is neither a column nor an HTML tag with an end tag."""
    for step, examples_table in itertools.product(template.steps, template.examples):
        cells = [cell for row in step.datatable.raw() for cell in row] if step.datatable else []
        text = "\n".join(map(str, [step.name, step.docstring or "", *cells]))
        for placeholder_name in _PLACEHOLDER_PATTERN.findall(text):
            if placeholder_name not in examples_table.example_params and f"</{placeholder_name}>" not in text:
                yield (
                    step.line_number,
                    f"<{placeholder_name}> is not a column of the Examples: {', '.join(examples_table.example_params)}."
                    f" Correct it or, for the literal text, write \\{{u3c}}{placeholder_name}>.",
                )


def _find_example_errors(tables: Iterable[gherkin.ExamplesTable]) -> Iterator[tuple[int, str]]:
    seen_rows = set()
    for table in tables:
        if table.tags:
            yield table.location.line, "tags on Examples have no effect. Put them on the scenario."
        column_names = [cell.value for cell in table.table_header.cells] if table.table_header else []
        if len(set(column_names)) < len(column_names):
            yield table.location.line, "two columns of the Examples have the same name. Rename one."
        if not table.table_body:
            yield table.location.line, "the Examples have no rows. Add one below the header."
        for row in table.table_body or ():
            row_values = tuple(cell.value for cell in row.cells)
            if row_values in seen_rows:
                yield row.location.line, "this row of the Examples is there twice. Remove one."
            seen_rows.add(row_values)
