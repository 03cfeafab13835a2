"""The table model that the Markdown and HTML reports share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dshsim.reporting.report.content.case_index import CaseIndex
from dshsim.reporting.report.i18n import ReportText, build_phrase
from dshsim.results.model import Verdict


@dataclass(frozen=True)
class TableCell:
    state: str
    """A verdict or a ledger state. Empty for a purely descriptive cell."""
    text: ReportText
    count_label: ReportText = ""
    """The number of cases in `state`, as a fraction if other applicable cases exist."""
    filters: Mapping[str, str] = field(default_factory=dict)
    """The facet filters that select the cell's cases."""


@dataclass(frozen=True)
class TableRow:
    title: ReportText
    cells: Sequence[TableCell]
    subtitle: ReportText = ""


@dataclass(frozen=True)
class ReportTable:
    title: ReportText
    row_header: ReportText
    columns: Mapping[str, Sequence[ReportText]]
    """The column titles by kind of evidence, or under "" if the columns are not grouped by evidence."""
    rows: Sequence[TableRow]
    notes: Sequence[ReportText] = ()


def get_worst_verdict(verdict_counts: Counter[Verdict]) -> str:
    """Return the first verdict of `verdict_counts`, which is ordered by severity, or "pending" if it is empty."""
    return next(iter(verdict_counts), "pending")


def build_count_cell(case_index: CaseIndex, evidence_kind: str, **filters: str) -> TableCell:
    """Return a cell with the most severe verdict and its count among cases matching `evidence_kind` and `filters`."""
    filters = {"evidence": evidence_kind, **filters}
    if not (verdict_counts := case_index.count_verdicts(**filters)):
        return TableCell("pending", build_phrase("state.pending"))
    worst_verdict, case_count = next(iter(verdict_counts.items()))
    applicable_count = verdict_counts.total() - verdict_counts["not-applicable"]
    count_label: ReportText = (
        ""
        if not applicable_count
        else case_count
        if case_count == applicable_count
        else build_phrase("join.fraction", subtotal=case_count, total=applicable_count)
    )
    return TableCell(worst_verdict, build_phrase(f"verdict.{worst_verdict}"), count_label, filters)
