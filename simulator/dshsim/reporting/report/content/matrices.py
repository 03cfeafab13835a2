"""Builds the result matrices: channels by capability and by host, and each other role's capabilities by host."""

from collections.abc import Iterator, Mapping, Sequence

from dshsim.acceptance.ledger import LedgerSummary
from dshsim.reporting.report.content.case_index import CaseIndex
from dshsim.reporting.report.content.tables import ReportTable, TableCell, TableRow, build_count_cell
from dshsim.reporting.report.i18n import ReportText, build_phrase, get_display_name, list_section_keys

_ColumnsByEvidence = Mapping[str, Sequence[tuple[ReportText, Mapping[str, str]]]]
"""The title and the filters of each column, by kind of evidence."""
_UNFILTERED_COLUMNS: Sequence[tuple[ReportText, Mapping[str, str]]] = [(build_phrase("table.all"), {})]


def build_channel_matrices(case_index: CaseIndex, ledger_summary: LedgerSummary) -> Iterator[ReportTable]:
    def build_matrix(
        title_key: str, columns_by_evidence: _ColumnsByEvidence, *, with_clients: bool = False
    ) -> ReportTable:
        rows = []
        for channel in list_section_keys("channel"):
            channel_state = ledger_summary.get_channel_state(channel)
            client_cells = [TableCell(channel_state, build_phrase(f"state.{channel_state}"))] * with_clients
            rows.append(
                TableRow(
                    get_display_name("channel", channel),
                    [*_build_cells(case_index, columns_by_evidence, channel=channel), *client_cells],
                )
            )
        column_titles = _get_column_titles(columns_by_evidence) | (
            {"real-client": [build_phrase("table.all")]} if with_clients else {}
        )
        return ReportTable(build_phrase(title_key), build_phrase("facet.channel"), column_titles, rows)

    def build_capability_columns(evidence_kind: str) -> _ColumnsByEvidence:
        return {evidence_kind: _build_columns(case_index, "capability", evidence_kind, "chat") or _UNFILTERED_COLUMNS}

    if case_index.find_cases(role="chat"):
        yield build_matrix(
            "table.capabilities",
            {**build_capability_columns("simulated"), "real-host": _UNFILTERED_COLUMNS},
            with_clients=True,
        )
        yield build_matrix("table.hosts", _build_host_columns(case_index, "chat"))
        if case_index.find_cases(role="chat", evidence="real-host"):
            yield build_matrix("table.real-capabilities", build_capability_columns("real-host"))


def build_role_matrices(case_index: CaseIndex) -> Iterator[ReportTable]:
    for role in case_index.list_values("role"):
        if role != "chat":
            host_columns = _build_host_columns(case_index, role)
            rows = [
                TableRow(
                    case_index.get_value_label("capability", capability),
                    _build_cells(case_index, host_columns, role=role, capability=capability),
                )
                for capability in case_index.list_values("capability", role=role)
            ]
            yield ReportTable(
                build_phrase("table.role", role=get_display_name("role", role)),
                build_phrase("facet.capability"),
                _get_column_titles(host_columns),
                rows,
            )


def _build_host_columns(case_index: CaseIndex, role: str) -> _ColumnsByEvidence:
    return {
        evidence_kind: _build_columns(case_index, "host", evidence_kind, role) or _UNFILTERED_COLUMNS
        for evidence_kind in ("simulated", "real-host")
    }


def _build_columns(
    case_index: CaseIndex, facet: str, evidence_kind: str, role: str
) -> list[tuple[ReportText, Mapping[str, str]]]:
    return [
        (case_index.get_value_label(facet, value), {facet: value})
        for value in case_index.list_values(facet, evidence=evidence_kind, role=role)
    ]


def _get_column_titles(columns_by_evidence: _ColumnsByEvidence) -> dict[str, Sequence[ReportText]]:
    return {
        evidence_kind: [title for title, _ in evidence_columns]
        for evidence_kind, evidence_columns in columns_by_evidence.items()
    }


def _build_cells(case_index: CaseIndex, columns_by_evidence: _ColumnsByEvidence, **row_filters: str) -> list[TableCell]:
    return [
        build_count_cell(case_index, evidence_kind, **row_filters, **filters)
        for evidence_kind, evidence_columns in columns_by_evidence.items()
        for _, filters in evidence_columns
    ]
