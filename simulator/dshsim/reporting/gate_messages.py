"""Messages about the gate and the cases, shared by the terminal output, JUnit XML and the job summary."""

import textwrap

from dshsim.errors import ExitStatus
from dshsim.host.shapes import is_newer_than_shapes
from dshsim.reporting.provenance import list_provenance
from dshsim.results.model import CaseResult, Results, StaleEntry
from dshsim.utils.text import sanitize_text

MAX_EXPLANATION_LENGTH = 50_000
UPDATE_BASELINE_HINT = "If this is expected, run again with --update-baseline, and commit the file."


def format_gate_status(results: Results) -> str:
    """Return a one-line status of the gate, including the causes if it does not pass."""
    scope_suffix = " for the selected cases only" * results.is_partial
    if results.shard and not results.run_exit_status:
        return (
            f"Shard {results.shard.index}/{results.shard.count} holds{scope_suffix}."
            ' The gate is judged by "dshsim merge"'
        )
    verdict_counts = results.verdict_counts
    mismatch_count = sum(case.verdict == "failed" and bool(case.known) for case in results.cases)
    has_baseline = results.gate.baseline and not results.gate.baseline_ignored
    counts_by_cause = {
        "newly failed" if has_baseline else "failed": verdict_counts["failed"] - mismatch_count,
        "failed in another way than the baseline accepts": mismatch_count,
        "stale in the baseline": len(results.gate.stale),
        "could not run": verdict_counts["could-not-run"],
    }
    cause_summary = ", ".join(f"{case_count} {cause}" for cause, case_count in counts_by_cause.items() if case_count)
    if results.exit_status == ExitStatus.SUCCESS:
        return f"The gate holds{scope_suffix}"
    if results.exit_status == ExitStatus.FAILURE:
        return f"The gate fails: {cause_summary}"
    is_partial = results.gate.gaps or not results.complete
    fallback_reason = "the run is incomplete" if is_partial else results.vacuous_reason
    return f"The gate does not hold: {cause_summary or fallback_reason}"


def format_summary_lines(results: Results, update_summary: str) -> list[str]:
    """Return the lines that the terminal summary prints after the failures."""
    gate = results.gate
    lines = [f"stale: {explain_stale_entry(stale_entry, results)}" for stale_entry in gate.stale]
    if gate.stale or any(map(format_baseline_mismatch, results.cases)):
        lines.append(UPDATE_BASELINE_HINT)
    if gate.not_covered and not results.shard:
        lines.append(f"Cases in the baseline that this run did not cover: {gate.not_covered}.")
    lines += filter(None, [*list_gaps(results), explain_ignored_baseline(results), update_summary])
    lines += [f"{label}: {text}" for label, text in list_provenance(results).items()]
    if gate.baseline or gate.gaps:
        lines.append(f"{format_gate_status(results)}.")
    return list(map(sanitize_text, lines))


def list_gaps(results: Results) -> list[str]:
    """Return the reasons why `results` is incomplete, except being a shard, which `format_gate_status` reports."""
    gaps = results.non_shard_gaps
    return gaps if results.complete else [*gaps, "The run was interrupted, so some cases have no verdict."]


def format_totals(results: Results) -> str:
    counts_text = ", ".join(f"{case_count} {verdict}" for verdict, case_count in sorted(results.verdict_counts.items()))
    return sanitize_text(f"{counts_text or 'No case ran'} {_describe_environment(results)}")


def explain_case(case: CaseResult) -> str:
    """Return the message of `case` with its evidence: step, drift, chats, timeline and the command to rerun it."""
    evidence = case.evidence
    if evidence is None:
        return case.message
    sections = [f"{evidence.step}\n{case.message}".lstrip()]
    sections += ["\n".join(evidence.drift)] if evidence.drift else []
    lines_by_title = {f"What {user_name} saw:": lines for user_name, lines in evidence.chats.items()}
    lines_by_title |= {"Timeline, in virtual minutes and seconds:": evidence.timeline, "Notes:": evidence.notes}
    sections += [
        f"{title}\n" + textwrap.indent("\n".join(lines), "  ") for title, lines in lines_by_title.items() if lines
    ]
    if evidence.trace_file:
        sections.append(f"Whole trace: {evidence.trace_file}")
    if evidence.repeat:
        sections.append(f"Repeat with: {evidence.repeat}")
    return "\n\n".join(sections)


def explain_against_baseline(case: CaseResult) -> str:
    """Return `explain_case(case)` prefixed with the case's baseline status.

    The text is sanitized again, because merged results are untrusted input.
    """
    baseline_status = format_baseline_mismatch(case) or (f"Known: {case.known.reason}" if case.known else "")
    return sanitize_text(f"{baseline_status}\n\n{explain_case(case)}".lstrip(), max_length=MAX_EXPLANATION_LENGTH)


def explain_ignored_baseline(results: Results) -> str:
    reason = results.gate.baseline_ignored
    return f"The baseline accepts no failure of this run, because {reason}." if reason else ""


def format_baseline_mismatch(case: CaseResult) -> str:
    return f"This case is in the baseline, but {case.known.differs}" if case.known and case.known.differs else ""


def explain_stale_entry(stale_entry: StaleEntry, results: Results) -> str:
    return f"{results.gate.baseline}:{stale_entry.line}: {stale_entry.id}: {stale_entry.why}"


def _describe_environment(results: Results) -> str:
    versions_text = ", ".join(
        version + " (newer than any shape)" * is_newer_than_shapes(version)
        for version in sorted({case.host_version for case in results.cases if case.host_version})
    )
    if results.kind == "simulated":
        return "in simulation"
    simulated_parts = "chats" if any(case.channel for case in results.cases) else "users"
    real_host_text = (
        f"on real DSH {versions_text}, with simulated {simulated_parts}"
        if versions_text
        else "for a real DSH that did not start"
    )
    return f"{'in simulation and ' * (results.kind == 'mixed')}{real_host_text}"
