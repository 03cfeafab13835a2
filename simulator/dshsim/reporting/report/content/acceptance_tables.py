"""Builds the acceptance tables. Cells about real clients are filled only from the ledger."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from dshsim.acceptance import ledger
from dshsim.acceptance.ledger import ACCEPTANCE_CHECKS, LedgerEntry, LedgerSummary
from dshsim.host.shapes import SHAPES
from dshsim.reporting.report.content.case_index import CaseIndex
from dshsim.reporting.report.content.tables import ReportTable, TableCell, TableRow, build_count_cell, get_worst_verdict
from dshsim.reporting.report.i18n import ReportText, build_phrase, get_display_name, list_section_keys

_FEATURE_BY_CHECK = {"question": "questions", "approval": "approvals", "final-reply": "replies"}
"""The built-in feature that simulates each check."""
_AUTOMATED_EVIDENCE_KINDS = "simulated", "real-host"


def build_clients_table(ledger_summary: LedgerSummary, case_index: CaseIndex, *, is_complete_run: bool) -> ReportTable:
    """Return the table of real-client checks by channel. A simulated pass is partial unless `is_complete_run`."""
    rows = []
    for channel in list_section_keys("channel"):
        cells = [_convert_ledger_cell(ledger_summary.channels[channel][check]) for check in ACCEPTANCE_CHECKS]
        channel_state = ledger_summary.get_channel_state(channel)
        status_clauses = [
            *_iter_automated_statuses(case_index, channel, is_complete_run),
            build_phrase(f"real-client.{channel_state}"),
        ]
        status_text = functools.reduce(
            lambda first_clause, second_clause: build_phrase("join.clauses", first=first_clause, second=second_clause),
            status_clauses,
        )
        failed_cases = case_index.find_cases(channel=channel, verdict="failed")
        rows.append(
            TableRow(
                get_display_name("channel", channel),
                [*cells, TableCell("failed" if failed_cases else channel_state, status_text)],
            )
        )
    titled_entries = [
        (get_display_name("channel", channel), cell.entry)
        for channel in list_section_keys("channel")
        for cell in ledger_summary.channels[channel].values()
    ]
    columns = [*(build_phrase(f"check.{check}") for check in ACCEPTANCE_CHECKS), build_phrase("table.status")]
    return ReportTable(
        build_phrase("table.clients"),
        build_phrase("facet.channel"),
        {"": columns},
        rows,
        list(_iter_entry_notes(titled_entries)),
    )


def build_environments_table(ledger_summary: LedgerSummary, case_index: CaseIndex) -> ReportTable:
    """Return the table of the question and approval checks by host and kind of evidence."""
    checks, rows = ACCEPTANCE_CHECKS[:2], []

    def add_row(title: ReportText, evidence_kind: str, cells: Iterable[TableCell], subtitle: ReportText = "") -> None:
        rows.append(TableRow(title, [TableCell("", build_phrase(f"evidence.{evidence_kind}")), *cells], subtitle))

    def add_ledger_rows(*, is_automated: bool) -> None:
        for host in ledger_summary.hosts:
            if host.is_automated == is_automated:
                title = host.name if is_automated else build_phrase("table.dsh", version=host.name)
                cells = (_convert_ledger_cell(host.cells[check], include_reply_method=False) for check in checks)
                add_row(title, "automated" if is_automated else "real-client", cells)

    add_ledger_rows(is_automated=False)
    if not rows:
        add_row(
            build_phrase("table.any-dsh"), "real-client", (_convert_ledger_cell(ledger.SummaryCell()) for _ in checks)
        )
    for evidence_kind in reversed(_AUTOMATED_EVIDENCE_KINDS) if case_index.cases else ():
        hosts = case_index.list_values("host", evidence=evidence_kind, role="chat")
        for host in hosts or [""]:
            cells = (
                build_count_cell(case_index, evidence_kind, host=host, capability=_FEATURE_BY_CHECK[check])
                for check in checks
            )
            add_row(host or build_phrase("table.any-dsh"), evidence_kind, cells, _describe_host(case_index, host))
    add_ledger_rows(is_automated=True)
    automated_entries = [
        (host.name, cell.entry) for host in ledger_summary.hosts if host.is_automated for cell in host.cells.values()
    ]
    notes = [build_phrase("table.automated"), *_iter_entry_notes(automated_entries)] if automated_entries else []
    columns = [build_phrase("facet.evidence"), *(build_phrase(f"check.{check}") for check in checks)]
    return ReportTable(
        build_phrase("table.environments"), build_phrase("table.environment"), {"": columns}, rows, notes
    )


def build_hand_overs_table(ledger_summary: LedgerSummary) -> ReportTable:
    """Return the table of recorded hand-overs by round and state of the old session."""
    cells_by_combination = ledger_summary.hand_overs or dict.fromkeys(
        itertools.product(("A", "B"), ("idle", "running")), ledger.SummaryCell()
    )
    titles_by_combination = {combination: build_hand_over_title(*combination) for combination in cells_by_combination}
    rows = [
        TableRow(titles_by_combination[combination], [_convert_ledger_cell(cell)])
        for combination, cell in cells_by_combination.items()
    ]
    notes = list(
        _iter_entry_notes(
            (titles_by_combination[combination], cell.entry) for combination, cell in cells_by_combination.items()
        )
    )
    return ReportTable(
        build_phrase("table.hand-overs"), build_phrase("table.round"), {"": [build_phrase("table.status")]}, rows, notes
    )


def build_hand_over_title(round_: str | None, click: str | None) -> ReportText:
    return build_phrase(
        "join.clauses",
        first=build_phrase(f"round.{round_ or 'unknown'}"),
        second=build_phrase(f"click.{click or 'unknown'}"),
    )


def _iter_automated_statuses(case_index: CaseIndex, channel: str, is_complete_run: bool) -> Iterator[ReportText]:
    for evidence_kind in _AUTOMATED_EVIDENCE_KINDS:
        if verdict_counts := case_index.count_verdicts(evidence=evidence_kind, channel=channel):
            covered_capabilities = case_index.list_values("capability", evidence=evidence_kind, channel=channel)
            is_partial = get_worst_verdict(verdict_counts) == "passed" and not (
                is_complete_run and {*_FEATURE_BY_CHECK.values()} <= {*covered_capabilities}
            )
            yield build_phrase(
                f"{evidence_kind}.{'partly-passed' if is_partial else get_worst_verdict(verdict_counts)}"
            )


def _convert_ledger_cell(cell: ledger.SummaryCell, *, include_reply_method: bool = True) -> TableCell:
    text, entry = build_phrase(f"state.{cell.state}"), cell.entry
    if entry and entry.reply_method and include_reply_method and cell.state != "stale":
        text = build_phrase("join.parenthetical", text=text, note=entry.reply_method)
    return TableCell(cell.state, text)


def _describe_host(case_index: CaseIndex, host: str) -> ReportText:
    version = next(
        filter(None, (indexed_case.case.host_version for indexed_case in case_index.find_cases(host=host))), None
    )
    if host in SHAPES:
        return build_phrase(f"host.{host}", version=SHAPES[host].release)
    return build_phrase("table.dsh", version=version) if version else ""


def _iter_entry_notes(titled_entries: Iterable[tuple[ReportText, LedgerEntry | None]]) -> Iterator[ReportText]:
    """Yield one note per group of `titled_entries` with equal tester, versions and time, then each entry's remarks."""
    titles_by_summary: dict[ReportText, dict[ReportText, None]] = defaultdict(dict)
    remarks: dict[ReportText, None] = {}
    for title, entry in titled_entries:
        if entry is None:
            continue
        names_by_key = {"record.tester": entry.tester, "record.source": entry.source}
        attribution_phrases = tuple(
            build_phrase(phrase_key, name=name) for phrase_key, name in names_by_key.items() if name
        )
        titles_by_summary[
            build_phrase(
                "record.summary",
                versions=_describe_versions(entry),
                time=entry.display_time,
                credits=attribution_phrases,
            )
        ][title] = None
        label = (
            title
            if entry.check == "hand-over"
            else build_phrase("join.parenthetical", text=title, note=build_phrase(f"check.{entry.check}"))
        )
        attachment_note = (
            build_phrase("record.attachments", names=tuple(entry.attachments)) if entry.attachments else ""
        )
        remarks |= {
            build_phrase("join.label", label=label, text=remark): None
            for remark in (entry.reason, entry.notes, attachment_note)
            if remark
        }
    yield from (
        build_phrase("join.label", label=tuple(titles), text=summary) for summary, titles in titles_by_summary.items()
    )
    yield from remarks


def _describe_versions(entry: LedgerEntry) -> ReportText:
    plugin_phrase = build_phrase("table.plugin", version=entry.plugin_version)
    return (build_phrase("table.dsh", version=entry.dsh_version), plugin_phrase) if entry.dsh_version else plugin_phrase
