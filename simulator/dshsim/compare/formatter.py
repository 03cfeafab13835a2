"""Formats a comparison as plain text."""

import itertools
import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator

from dshsim.compare.case_traces import TraceEvent
from dshsim.compare.comparison import REGRESSION_KINDS, UNCOMPARED_KINDS, Comparison, VerdictChange
from dshsim.compare.divergence import DiffRow, Divergence
from dshsim.compare.groups import ChangeGroup, group_changes
from dshsim.errors import ExitStatus
from dshsim.reporting.gate_messages import format_totals, list_gaps
from dshsim.reporting.provenance import format_subject, list_provenance
from dshsim.results.model import CaseResult
from dshsim.utils.text import format_elapsed_time, sanitize_text, truncate_text

_MAX_TEXT_WIDTH = 130
_PREFIX_LENGTH = 30
_MAX_UNCOMPARED_CHECKS = 5
_MAX_MESSAGE_LINES = 6


def format_comparison(comparison: Comparison) -> Iterator[str]:
    for group in group_changes(comparison):
        case_count = len(group.pairs)
        yield f"\n{group.change}: {case_count} case{'s' * (case_count != 1)}"
        yield from (sanitize_text(textwrap.indent(line, "    ")) for line in _format_group(group, comparison))
    yield ""
    for compared_run in comparison.old, comparison.new:
        incomplete_run_reasons = list_gaps(compared_run.results) if compared_run.results.cases else []
        provenance_texts = (f"{label.lower()}: {text}" for label, text in list_provenance(compared_run.results).items())
        subject_line = "; ".join([format_subject(compared_run.results.subject), *provenance_texts])
        yield from (
            sanitize_text(f"{compared_run.name}: {line}")
            for line in (subject_line, format_totals(compared_run.results), *incomplete_run_reasons)
        )
    yield _format_conclusion(comparison)


def _format_conclusion(comparison: Comparison) -> str:
    counts_by_change = Counter(pair.change for pair in comparison.pairs)
    count_summary = ", ".join(
        f"{counts_by_change[change]} {change}" for change in reversed(VerdictChange) if counts_by_change[change]
    )
    if any(counts_by_change[change] for change in REGRESSION_KINDS):
        return f"A regression: {count_summary}"
    if comparison.exit_status == ExitStatus.SUCCESS:
        return f"No regression: {count_summary}"
    if not counts_by_change:
        return "Undecided, because no case was selected"
    reason = "no case that both sides ran has passed" if comparison.is_complete else "not all ran"
    return f"Undecided, because {reason}: {count_summary}"


def _format_group(group: ChangeGroup, comparison: Comparison) -> Iterator[str]:
    check_lines = list(_format_checks(group, comparison))
    max_check_count = _MAX_UNCOMPARED_CHECKS if group.change in UNCOMPARED_KINDS else len(check_lines)
    yield from check_lines[:max_check_count]
    yield from [f"and {len(check_lines) - max_check_count} more checks"] * (len(check_lines) > max_check_count)
    first_pair, side_names = group.pairs[0], (comparison.old.name, comparison.new.name)
    check_id, *matrix_key = comparison.get_case_key(first_pair.case)
    yield f"\nFor example, {check_id}{_format_matrix_entries([matrix_key])}:" if len(group.pairs) > 1 else ""
    column_width = max(map(len, side_names)) + 3
    for side_name, case in zip(side_names, (first_pair.old, first_pair.new), strict=True):
        yield f"{side_name + ':':{column_width}}" + textwrap.indent(_format_outcome(case), " " * column_width).lstrip()
    if group.change in UNCOMPARED_KINDS:
        return
    yield ""
    yield from (
        _format_divergence_table(group.divergence, side_names)
        if group.divergence
        else ["The traces differ only in ids, details or polls."]
    )
    for case in first_pair.old, first_pair.new:
        if case and case.evidence and case.evidence.drift:
            yield "\n" + "\n".join(case.evidence.drift)
    yield ""
    for side_name, case in zip(side_names, (first_pair.old, first_pair.new), strict=True):
        if case and case.evidence and case.evidence.trace_file:
            yield f"Whole trace of {side_name}: {case.evidence.trace_file}"
    if first_pair.new and first_pair.new.story:
        yield f"Repeat {side_names[1]} with: {first_pair.new.story.repeat}"


def _format_checks(group: ChangeGroup, comparison: Comparison) -> Iterator[str]:
    matrix_keys_by_check = defaultdict(list)
    for pair in group.pairs:
        check_id, *matrix_key = comparison.get_case_key(pair.case)
        matrix_keys_by_check[check_id].append(matrix_key)
    return (check_id + _format_matrix_entries(matrix_keys) for check_id, matrix_keys in matrix_keys_by_check.items())


def _format_matrix_entries(matrix_entries: list[list[str]]) -> str:
    """Format the `[host, channel]` pairs in `matrix_entries`, grouping the hosts that have the same channels."""
    hosts_by_channels = defaultdict(list)
    for host, host_entries in itertools.groupby(matrix_entries, lambda matrix_key: matrix_key[0]):
        hosts_by_channels[", ".join(channel for _, channel in host_entries)].append(host)
    text = "; ".join(
        ": ".join(filter(None, (", ".join(host_names), channel_list_text)))
        for channel_list_text, host_names in hosts_by_channels.items()
    )
    return f" [{text}]" if text else ""


def _format_outcome(case: CaseResult | None) -> str:
    if case is None:
        return "has no such case"
    step_suffix = f" at {case.evidence.step}" if case.evidence and case.evidence.step else ""
    message_lines = case.message.split("\n")[:_MAX_MESSAGE_LINES] if case.message else []
    return "\n".join([case.verdict + step_suffix, *message_lines])


def _format_divergence_table(divergence: Divergence, side_names: tuple[str, str]) -> Iterator[str]:
    column_width = max(10, *map(len, side_names))
    yield f"The traces diverge{divergence.qualifier} at >, in virtual minutes and seconds:"
    yield f"  {side_names[0]:>{column_width}}  {side_names[1]:>{column_width}}"
    for row in divergence.context_rows:
        old_time, new_time = (format_elapsed_time(event.timestamp_ms / 1000) if event else "-" for event in row)
        row_marker = ">" if row is divergence.first_row else " "
        text = _format_row_text(row, divergence.context_rows)
        yield f"{row_marker} {old_time:>{column_width}}  {new_time:>{column_width}}  {row.event.lane:4}  {text}"


def _format_row_text(row: DiffRow, rows: list[DiffRow]) -> str:
    """Return the text of `row`, truncated so that its first difference from the other side's `rows` is visible."""
    text, length_suffix = (
        row.event.text,
        f" ({row.event.original_length:,} characters)" if row.event.original_length else "",
    )
    opposite_events = (
        other_row.event
        for other_row in rows
        if not (row.is_shared or other_row.is_shared) and bool(other_row.old) != bool(row.old)
    )
    common_length = max(
        (_compute_common_prefix_length(row.event, other_event) for other_event in opposite_events), default=0
    )
    if _MAX_TEXT_WIDTH - _PREFIX_LENGTH < common_length < len(text) and len(text) > _MAX_TEXT_WIDTH:
        text = f"{text[:_PREFIX_LENGTH]}…{text[common_length - _PREFIX_LENGTH :]}"
    return truncate_text(text, _MAX_TEXT_WIDTH) + length_suffix


def _compute_common_prefix_length(first_event: TraceEvent, second_event: TraceEvent) -> int:
    return len(os.path.commonprefix([first_event.text, second_event.text]))  # noqa: RUF071
