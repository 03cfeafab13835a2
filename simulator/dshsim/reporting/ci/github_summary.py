"""Renders the GitHub job summary. Untrusted text is formatted as code, in which GitHub interprets no markup."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from dshsim.reporting.gate_messages import (
    MAX_EXPLANATION_LENGTH,
    UPDATE_BASELINE_HINT,
    explain_against_baseline,
    explain_ignored_baseline,
    explain_stale_entry,
    format_gate_status,
    format_totals,
    list_gaps,
)
from dshsim.reporting.provenance import format_subject, list_provenance
from dshsim.results.model import CaseResult, Results
from dshsim.utils.redaction import redact_text
from dshsim.utils.text import format_code_block, format_code_span, sanitize_line, sanitize_text

FILE_NAME = "summary.md"
ENVIRONMENT_VARIABLE = "GITHUB_STEP_SUMMARY"
"""The environment variable that holds the path of the job summary file."""
MAX_BYTES = 2**20
"""GitHub's size limit. A step's summary that exceeds it is dropped entirely."""

_URL_PATTERN = re.compile(r"https?://[\w.-]+(?:/[\w./#?=%+~-]*)?", re.ASCII)
_TRUNCATION_NOTICE = "The rest does not fit here. It is in `results.json` and `junit.xml`."
_MAX_DETAILED_CASES = 30
_RUN_KIND_DESCRIPTIONS = {
    "simulated": "DSH, the model and the chat services were simulated.",
    "real-host": "DSH was real, but the model and the chat services were simulated.",
    "mixed": "DSH was real in some cases, but the model and the chat services were simulated in all.",
}


def render_job_summary(results: Results, max_bytes: int = MAX_BYTES) -> str:
    """Return the summary of `results` as Markdown, omitting the least important blocks to fit in `max_bytes`."""
    blocks, remaining_bytes = list[str](), max_bytes - len(_TRUNCATION_NOTICE) - 2
    for block in _iter_blocks(results):
        remaining_bytes -= len(block.encode()) + 2
        if remaining_bytes < 0:
            blocks += [_TRUNCATION_NOTICE] * bool(blocks)
            break
        blocks.append(block)
    return "".join(f"{block}\n\n" for block in blocks)


def _iter_blocks(results: Results) -> Iterator[str]:
    subject, gate = results.subject, results.gate
    yield (
        f"## dshsim, in simulation. {format_gate_status(results)}\n\n"
        f"{_format_inline_code(format_subject(subject))}, seed {results.seed}:"
        f" {_format_inline_code(format_totals(results))}.\n\n"
        f"**This is a simulation, and no acceptance on a real client.** {_RUN_KIND_DESCRIPTIONS[results.kind]}"
    )
    if provenance_by_label := list_provenance(results):
        yield "\n".join(f"- {label}: {format_code_span(text)}" for label, text in provenance_by_label.items())
    if gate.baseline_ignored:
        yield _format_fenced_block(explain_ignored_baseline(results))
    if subject.untested_profile:
        yield "The profile has never been run on this plugin, so a failure may be the profile's."
    if excluded_hosts := subject.hosts_out_of_range:
        yield (
            "Not run, because the package's DSH range excludes them:"
            f" {', '.join(map(_format_inline_code, excluded_hosts))}."
        )
    if stubbed_packages := results.stand_ins:
        yield f"Replaced by stand-ins: {', '.join(map(_format_inline_code, stubbed_packages))}."
    if gate.not_covered and not results.shard:
        yield f"Cases in the baseline that this run did not cover: {gate.not_covered}."
    if incomplete_run_reasons := list_gaps(results):
        yield _format_fenced_block("\n".join(incomplete_run_reasons))
    if results.cases:
        yield _format_verdict_table(results)
    if gate.stale:
        yield f"### Stale in the baseline\n\n{UPDATE_BASELINE_HINT}"
        yield from (f"- {_format_inline_code(explain_stale_entry(stale_entry, results))}" for stale_entry in gate.stale)
    for verdict, title in ("failed", "Failed"), ("could-not-run", "Could not run"):
        if cases := [case for case in results.cases if case.verdict == verdict]:
            yield f"### {title}"
            yield from map(_format_case_details, cases[:_MAX_DETAILED_CASES])
            yield from (
                f"- {_format_inline_code(case.id)}: {_format_inline_code(case.message)}"
                for case in cases[_MAX_DETAILED_CASES:]
            )
    reason_counts = Counter(case.known.reason for case in results.cases if case.known and not case.known.differs)
    if reason_counts:
        yield "### Known failures, by reason"
        yield from (f"- {case_count}: {_format_reason(reason)}" for reason, case_count in reason_counts.most_common())


def _format_verdict_table(results: Results) -> str:
    verdicts = sorted(results.verdict_counts)
    counts_by_host: dict[str, Counter[str]] = defaultdict(Counter)
    for case in results.cases:
        counts_by_host[case.host][case.verdict] += 1
    rows = [["Host", *verdicts], ["---", *["--:"] * len(verdicts)]]
    for host, verdict_counts in sorted(counts_by_host.items()):
        rows.append(
            [_format_inline_code(host).replace("|", r"\|"), *(str(verdict_counts[verdict]) for verdict in verdicts)]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _format_case_details(case: CaseResult) -> str:
    summary_text, _, evidence_text = explain_against_baseline(case).partition("\n\nWhat ")
    evidence_block = (
        f"\n\n<details><summary>Evidence</summary>\n\n{_format_fenced_block(f'What {evidence_text}')}\n\n</details>"
        if evidence_text
        else ""
    )
    return f"#### {_format_inline_code(case.id)}\n\n{_format_fenced_block(summary_text)}{evidence_block}"


def _format_reason(reason: str) -> str:
    return f"<{reason}>" if _URL_PATTERN.fullmatch(redact_text(reason)) else _format_inline_code(reason)


def _format_inline_code(text: str) -> str:
    return format_code_span(sanitize_line(text, 300).strip())


def _format_fenced_block(text: str) -> str:
    return format_code_block(sanitize_text(text, max_length=MAX_EXPLANATION_LENGTH))
