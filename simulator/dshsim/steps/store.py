"""Steps that populate the session store and assert on the plugin's access to it."""

import re

from dshsim.errors import SubjectFault, UsageError
from dshsim.session_files import VERSION_BY_FORMAT
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()

_FORMAT_COUNT_PATTERN = re.compile(rf"(\d[\d,]{{0,9}}) ({'|'.join(VERSION_BY_FORMAT)})")


@step(
    "the store holds {mix} sessions in {projects:number} projects",
    "the store holds {mix} sessions in {projects:number} project",
    "the store holds {mix} session in {projects:number} project",
)
def fill_store(context: StepContext, mix: str, projects: int) -> None:
    """Write the generated logs of `mix` across `projects` projects, before the host starts."""
    counts_by_format = dict.fromkeys(VERSION_BY_FORMAT, 0)
    for format_count_text in re.split(",? and |, ", mix.lower()):
        if not (match := _FORMAT_COUNT_PATTERN.fullmatch(format_count_text)):
            raise UsageError(
                f'"{format_count_text}" is not a count and a log format, as in "14 v4, 137 v3 and 49 legacy"'
            )
        counts_by_format[match[2]] += int(match[1].replace(",", ""))
    context.world.store.fill(**counts_by_format, projects=projects)


@step('{number} stored sessions mention "{text}"', '{number} stored session mentions "{text}"')
def seed_phrase(context: StepContext, number: int, text: str) -> None:
    """Insert `text`, with varying context, into the first user message of exactly `number` sessions."""
    context.world.store.plant(text, number)


@step('{number} stored sessions share a passage that mentions "{text}"')
def seed_boilerplate(context: StepContext, number: int, text: str) -> None:
    """Insert one long passage with `text`, like a plugin's preamble, into `number` sessions."""
    context.world.store.plant_boilerplate(text, number)


@step("{number} stored logs are torn", "{number} stored log is torn")
def truncate_logs(context: StepContext, number: int) -> None:
    """Truncate `number` logs in their last frame, as after a crash."""
    context.world.store.tear(number)


@step("{number} stored logs cannot be migrated", "{number} stored log cannot be migrated")
def make_logs_unmigratable(context: StepContext, number: int) -> None:
    """Add a plugin-defined event to `number` legacy or v3 logs, which DSH then lists but cannot read."""
    context.world.store.make_unmigratable(number)


@step("session search is turned on")
def enable_search(context: StepContext) -> None:
    """Make any host open its index at the first search (off by default in DSH)."""
    context.world.store.turn_on_search()


@step("DSH has fixed {bug}")
def apply_upstream_fix(context: StepContext, bug: str) -> None:
    """Fix `bug`: `upstream-locate-current-version`, `upstream-stat-linear` or `upstream-search-persistence-failed`."""
    context.world.store.fix(bug)


@step.check("the plugin has called stat at most {number} times")
def expect_max_stat_calls(context: StepContext, number: int) -> None:
    """Assert at most `number` calls of `sessionPersistence.stat`. Requires a simulated host."""
    if (call_count := context.world.store.stat_calls) > number:
        raise SubjectFault(f"expected at most {number} call(s) of sessionPersistence.stat\nbut there were {call_count}")


@step.check("the plugin has read at most {number} stored logs", "the plugin has read at most {number} stored log")
def expect_max_log_reads(context: StepContext, number: int) -> None:
    """Assert at most `number` log reads through a simulated host, excluding direct file access."""
    if (read_count := context.world.store.log_reads) > number:
        raise SubjectFault(f"expected the plugin to read at most {number} stored log(s)\nbut it read {read_count}")
