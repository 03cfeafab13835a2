"""Generates the corpus section of `docs/reference/public-plugins.md`. Run it as `python -m scripts.corpus.page`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from scripts.corpus.jobs import Job, build_jobs
from scripts.corpus.outcomes import Outcome
from scripts.corpus.records import read_record
from scripts.corpus.schema import CORPUS_DIRECTORY, REPOSITORY_ROOT, Plugin, Run, read_corpus

PAGE_PATH = REPOSITORY_ROOT / "docs/reference/public-plugins.md"
_GENERATED_SECTION_PATTERN = re.compile(r"(?<=<!-- generated: begin -->\n).*(?=<!-- generated: end -->)", re.DOTALL)
_NOT_RUN_LABEL = "Not run"

type _JobOutcomes = list[tuple[Job, Outcome | None]]


def render_page() -> str:
    """Return the text of `PAGE_PATH` with its generated section updated."""
    return _GENERATED_SECTION_PATTERN.sub(lambda _: f"\n{render_corpus(CORPUS_DIRECTORY)}\n\n", PAGE_PATH.read_text())


def render_corpus(corpus_directory: Path) -> str:
    """Return one Markdown section per plugin of the corpus in `corpus_directory`."""
    markdown_blocks: list[str] = []
    for plugin_name, plugin in read_corpus(corpus_directory).items():
        job_outcomes = [(job, read_record(corpus_directory, job)) for job in build_jobs({plugin_name: plugin})]
        markdown_blocks += _render_plugin(plugin_name, plugin, job_outcomes)
    return "\n\n".join(filter(None, markdown_blocks))


def _render_plugin(plugin_name: str, plugin: Plugin, job_outcomes: _JobOutcomes) -> Iterator[str]:
    run_outcomes = [(job, outcome) for job, outcome in job_outcomes if isinstance(job.entry, Run)]
    yield f"## {plugin_name}"
    yield f"Source: <{plugin.repository}>"
    yield plugin.notes.strip()
    column_titles = "Revision", "Hosts", "Selection", "Verdicts", "Matching verdicts on real DSH"
    yield _render_table(column_titles, (_build_run_row(plugin, job, outcome) for job, outcome in run_outcomes))
    for revision in plugin.revisions:
        rows = list(
            _build_cause_rows(plugin, [(job, outcome) for job, outcome in run_outcomes if job.revision == revision])
        )
        if rows:
            yield f"### Findings in {plugin_name} {revision}"
            yield _render_table(("Cases", "Channels", "Symptom", "Cause"), rows)
    if plugin.pairs:
        yield f"### Bugs in {plugin_name}, before and after the fix"
        yield _render_table(("Bug", "Hosts", "Before", "After"), _build_pair_rows(plugin, job_outcomes))


def _build_run_row(plugin: Plugin, job: Job, outcome: Outcome | None) -> list[str]:
    selection_texts = [f"`{path}`" for path in job.entry.features] + [f"`{job.select}`"] * bool(job.select)
    return [
        _format_revision_link(plugin, job),
        _format_hosts(job),
        "; ".join(filter(None, [*selection_texts, ", ".join(job.entry.channels)])) or "All",
        _format_verdicts(outcome),
        _format_real_hosts(outcome),
    ]


def _build_cause_rows(plugin: Plugin, run_outcomes: _JobOutcomes) -> Iterator[list[str]]:
    for cause_name, cause in plugin.causes.items():
        case_keys = {
            case_key
            for job, outcome in run_outcomes
            for case_key in (outcome.simulated if outcome else ())
            if any(
                expectation.cause == cause_name and expectation.matches(case_key) for expectation in job.expectations
            )
        }
        if case_keys:
            count_text = str(len(case_keys)) if cause.verdict == "failed" else f"{len(case_keys)} {cause.verdict}"
            yield [
                count_text,
                ", ".join(sorted({case_key.channel for case_key in case_keys if case_key.channel})),
                cause.symptom,
                cause.source,
            ]


def _build_pair_rows(plugin: Plugin, job_outcomes: _JobOutcomes) -> Iterator[list[str]]:
    for pair_name, pair in plugin.pairs.items():
        pair_outcomes = [(job, outcome) for job, outcome in job_outcomes if job.entry_name == pair_name]
        cells = [
            f"{_format_revision_link(plugin, job)}: {_format_verdicts(outcome)}"
            + (f"; the same in {real_hosts}" if (real_hosts := _format_real_hosts(outcome)) else "")
            for job, outcome in pair_outcomes
        ]
        yield [pair.bug, _format_hosts(pair_outcomes[0][0]), *cells]


def _format_revision_link(plugin: Plugin, job: Job) -> str:
    return f"[{job.revision}]({plugin.repository}/tree/{plugin.revisions[job.revision]})"


def _format_hosts(job: Job) -> str:
    return ", ".join(f"`{host}`" for host in job.entry.hosts)


def _format_verdicts(outcome: Outcome | None) -> str:
    if not outcome:
        return _NOT_RUN_LABEL
    verdict_counts = Counter(outcome.simulated.values())
    verdicts = sorted(verdict_counts, key=lambda verdict: (verdict != "passed", verdict != "failed", verdict))
    return ", ".join(f"{verdict_counts[verdict]} {verdict}" for verdict in verdicts)


def _format_real_hosts(outcome: Outcome | None) -> str:
    if not outcome:
        return ""
    host_summaries = []
    for host in outcome.real:
        verdicts = outcome.get_comparable_verdicts(host)
        host_summaries.append(f"{len(verdicts.items() & outcome.simulated.items())} of {len(verdicts)} on `{host}`")
    return ", ".join(host_summaries)


def _render_table(column_titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table of `column_titles` and `rows` without empty columns, or "" if there are no rows."""
    columns = [column for column in zip(column_titles, *rows, strict=True) if any(column[1:])]
    table_lines = [
        f"| {' | '.join(' '.join(cell.split()).replace('|', r'\|') for cell in row)} |"
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([table_lines[0], "|---" * len(columns) + "|", *table_lines[1:]]) if table_lines else ""


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
