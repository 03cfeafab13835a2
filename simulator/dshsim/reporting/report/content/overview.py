"""The overview section of a report, independent of language and format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dshsim.acceptance.ledger import Ledger, summarize_ledger
from dshsim.errors import ExitStatus
from dshsim.reporting.provenance import DEFAULT_SELECTION, list_provenance
from dshsim.reporting.report.content import acceptance_tables, findings, matrices
from dshsim.reporting.report.content.case_index import CaseIndex
from dshsim.reporting.report.content.tables import ReportTable, get_worst_verdict
from dshsim.reporting.report.i18n import ReportText, build_phrase, get_display_name, list_section_keys
from dshsim.results.model import Results


@dataclass(frozen=True)
class StateCount:
    state: str
    count: int
    label: ReportText
    filters: dict[str, str]


@dataclass(frozen=True)
class EvidenceSummary:
    """The headline and the state counts for one kind of evidence."""

    evidence: str
    state: str
    headline: ReportText
    counts: Sequence[StateCount]


class ReportOverview:
    def __init__(
        self,
        results: Results | None,
        ledger: Ledger | None,
        *,
        plugin_version: str | None = None,
        dsh_version: str | None = None,
    ) -> None:
        """Build the overview of `results` and `ledger`.

        A ledger entry is stale unless it matches `plugin_version` and `dsh_version`. The subject's version in
        `results` overrides `plugin_version`.
        """
        self.results = results
        ledger_plugin = ledger.plugin if ledger else None
        self.mismatched_ledger_plugin = ledger_plugin if results and ledger_plugin != results.subject.name else None
        """The ledger's plugin if it differs from the subject of `results`. The ledger is then ignored."""
        plugin_version = (results and results.subject.version) or plugin_version
        self.ledger_summary = summarize_ledger(
            None if self.mismatched_ledger_plugin else ledger, plugin_version, dsh_version
        )
        self.name = get_display_name("subject", results.subject.name if results else ledger_plugin or "")
        self.version = self.ledger_summary.plugin_version or ""
        self.case_index = case_index = CaseIndex(results)
        ledger_rows_by_role = {"chat": self.ledger_summary.hosts, "hand-over": self.ledger_summary.hand_overs}
        self.roles = list(
            dict.fromkeys(
                [*case_index.list_values("role"), *(role for role in ledger_rows_by_role if ledger_rows_by_role[role])]
            )
        )
        self.summaries = [
            self._summarize_automated_cases("simulated"),
            self._summarize_automated_cases("real-host"),
            self._summarize_real_clients(),
        ]
        self.state, self.headline = self._compute_overall_verdict()
        self.provenance = list(self._iter_provenance())
        self.caveats = list(self._iter_caveats())
        self.channel_matrices = list(matrices.build_channel_matrices(case_index, self.ledger_summary))
        self.role_matrices = list(matrices.build_role_matrices(case_index))
        self.acceptance_tables = list(self._iter_acceptance_tables())
        self.hand_overs = [
            (acceptance_tables.build_hand_over_title(*combination), cell.entry.criteria)
            for combination, cell in self.ledger_summary.hand_overs.items()
            if cell.entry and cell.entry.criteria and cell.state != "stale"
        ]
        self.findings = list(findings.iter_finding_classes(case_index))
        passed_ids = {indexed_case.case.id for indexed_case in case_index.find_cases(verdict="passed")}
        self.fixed_entries = [entry for entry in results.gate.stale if entry.id in passed_ids] if results else []
        self.coverage = list(findings.iter_requirement_coverage(case_index, self.roles))

    def _summarize_automated_cases(self, evidence_kind: str) -> EvidenceSummary:
        verdict_counts = self.case_index.count_verdicts(evidence=evidence_kind)
        headline = (
            build_phrase("summary.cases", count=verdict_counts.total())
            if verdict_counts
            else build_phrase("state.pending")
        )
        state_counts = [
            StateCount(
                verdict, case_count, build_phrase(f"verdict.{verdict}"), {"evidence": evidence_kind, "verdict": verdict}
            )
            for verdict, case_count in verdict_counts.items()
        ]
        return EvidenceSummary(evidence_kind, get_worst_verdict(verdict_counts), headline, state_counts)

    def _summarize_real_clients(self) -> EvidenceSummary:
        channel_states = (
            [self.ledger_summary.get_channel_state(channel) for channel in list_section_keys("channel")]
            if "chat" in self.roles
            else []
        )
        counts_by_state = Counter[str](
            [*channel_states, *(cell.state for cell in self.ledger_summary.hand_overs.values())]
        )
        phrase_key = "summary.items" if self.ledger_summary.hand_overs else "summary.channels"
        is_pending = {*counts_by_state} <= {"pending"}
        headline = (
            build_phrase("state.pending")
            if is_pending
            else build_phrase(phrase_key, subtotal=counts_by_state["accepted"], total=counts_by_state.total())
        )
        state_counts = [
            StateCount(state, counts_by_state[state], build_phrase(f"state.{state}"), {})
            for state in list_section_keys("state")
            if counts_by_state[state]
        ]
        return EvidenceSummary(
            "real-client", state_counts[0].state if state_counts else "pending", headline, state_counts
        )

    def _compute_overall_verdict(self) -> tuple[str, ReportText]:
        client_summary = self.summaries[-1]
        if not self.results:
            return client_summary.state, build_phrase("gate.absent", client=client_summary.headline)
        run_state = {ExitStatus.SUCCESS: "passed", ExitStatus.FAILURE: "failed"}.get(
            self.results.exit_status, "could-not-run"
        )
        gate_state = "known" if run_state == "passed" and self.results.verdict_counts["known-failure"] else run_state
        worst_state = (
            "failed" if client_summary.state == "failed" else "known-failure" if gate_state == "known" else run_state
        )
        phrase_key = (
            {"passed": "selected", "known": "selected-known"}.get(gate_state, gate_state)
            if self.results.is_partial
            else gate_state
        )
        return worst_state, build_phrase(
            "join.sentences",
            first=build_phrase(f"gate.{phrase_key}"),
            second=build_phrase(f"gate-client.{client_summary.state}"),
        )

    def _iter_provenance(self) -> Iterator[ReportText]:
        if self.results and not self.results.started_at:
            yield build_phrase("provenance.unknown")
        for label, text in list_provenance(self.results).items() if self.results else ():
            display_text = build_phrase("provenance.all") if text == DEFAULT_SELECTION else text
            yield build_phrase("join.label", label=build_phrase(f"provenance.{label}"), text=display_text)

    def _iter_caveats(self) -> Iterator[ReportText]:
        if any(state_count.state == "stale" for state_count in self.summaries[-1].counts):
            dsh_version = self.ledger_summary.dsh_version or ""
            yield build_phrase("caveat.stale-ledger", plugin=self.version, dsh=dsh_version)
        if not (results := self.results):
            return
        if results.subject.defect:
            yield build_phrase("caveat.defect", name=results.subject.defect)
        if results.subject.untested_profile:
            yield build_phrase("caveat.untested-profile")
        if stubbed_packages := results.stand_ins:
            yield build_phrase("caveat.stand-ins", names=tuple(stubbed_packages))
        if not results.complete:
            yield build_phrase("caveat.interrupted")
        yield from (build_phrase("caveat.gap", reason=gap) for gap in results.gate.gaps)
        if results.gate.baseline_ignored:
            yield build_phrase("caveat.baseline-ignored", reason=results.gate.baseline_ignored)
        if results.gate.stale:
            yield build_phrase("caveat.stale-baseline", count=len(results.gate.stale))
        if self.mismatched_ledger_plugin:
            yield build_phrase("caveat.other-plugin", name=self.mismatched_ledger_plugin)

    def _iter_acceptance_tables(self) -> Iterator[ReportTable]:
        if "chat" in self.roles:
            results = self.results
            is_complete_run = bool(results and results.complete and not results.gate.gaps and results.has_all_scenarios)
            yield acceptance_tables.build_clients_table(
                self.ledger_summary, self.case_index, is_complete_run=is_complete_run
            )
            yield acceptance_tables.build_environments_table(self.ledger_summary, self.case_index)
        if "hand-over" in self.roles:
            yield acceptance_tables.build_hand_overs_table(self.ledger_summary)
