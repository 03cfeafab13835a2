"""Computes the current state of each cell of the acceptance tables."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from packaging.version import InvalidVersion, Version

from dshsim.acceptance.ledger.entries import ACCEPTANCE_CHECKS, AcceptanceCheck, Ledger, LedgerEntry
from dshsim.channels import CHANNELS
from dshsim.roles.hand_over.evaluation.records import ROUND_STATE_COMBINATIONS, OldSessionState, Round
from dshsim.simulation.outcome import CriterionStatus

CellState = Literal["accepted", "half-passed", "failed", "stale", "pending", "automated", "not-applicable"]
"""`stale`: tested only with other versions. `automated`: passed in the plugin's own tests, with no real client."""

_STATES_BY_VERDICT: Mapping[CriterionStatus, CellState] = {
    "passed": "accepted",
    "half-passed": "half-passed",
    "failed": "failed",
    "unverified": "pending",
    "not-applicable": "not-applicable",
}
_CHANNEL_STATE_PRIORITY: Sequence[CellState] = "failed", "stale", "pending", "accepted", "not-applicable"
_HOST_STATE_PRIORITY: Sequence[CellState] = "failed", "accepted", "automated", "stale", "not-applicable", "pending"


@dataclass(frozen=True)
class SummaryCell:
    state: CellState = "pending"
    entry: LedgerEntry | None = None
    """The entry that determines `state`."""


@dataclass(frozen=True)
class HostRow:
    name: str
    """A DSH version, or the name of an automated host."""
    is_automated: bool
    cells: Mapping[AcceptanceCheck, SummaryCell]
    """The question and approval cells. A cell fails if any channel failed, and otherwise passes if any passed."""


@dataclass(frozen=True)
class LedgerSummary:
    plugin_version: str | None
    dsh_version: str | None
    channels: Mapping[str, Mapping[AcceptanceCheck, SummaryCell]]
    """The cell of every check on every channel."""
    hosts: Sequence[HostRow]
    hand_overs: Mapping[tuple[Round | None, OldSessionState | None], SummaryCell]
    """The cells of all four combinations, plus any with an unknown round or click. Empty if none is recorded."""

    def get_channel_state(self, channel: str) -> CellState:
        """Return the combined state of the checks on `channel`: `accepted` only if none is failed, stale or pending."""
        return min((cell.state for cell in self.channels[channel].values()), key=_CHANNEL_STATE_PRIORITY.index)


def summarize_ledger(
    ledger: Ledger | None, plugin_version: str | None = None, dsh_version: str | None = None
) -> LedgerSummary:
    """Summarize `ledger` for `plugin_version` and `dsh_version`, which default to the newest in the ledger.

    If `ledger` is None, every cell is pending.
    """
    entries = ledger.entries if ledger else ()
    real_client_entries = [entry for entry in entries if not entry.automated_host]
    plugin_version = plugin_version or _find_newest_version([entry.plugin_version for entry in entries])
    dsh_version = dsh_version or _find_newest_version([entry.dsh_version for entry in real_client_entries])

    def build_cell(cell_entries: Iterable[LedgerEntry], expected_dsh_version: str | None = dsh_version) -> SummaryCell:
        return _build_cell(list(cell_entries), plugin_version, expected_dsh_version)

    def filter_entries(
        channel: str, check: AcceptanceCheck, candidate_entries: Sequence[LedgerEntry] = real_client_entries
    ) -> list[LedgerEntry]:
        return [entry for entry in candidate_entries if (entry.channel, entry.check) == (channel, check)]

    def build_host_row(host_entries: Sequence[LedgerEntry]) -> HostRow:
        def select_cell(check: AcceptanceCheck) -> SummaryCell:
            cells = (build_cell(filter_entries(channel, check, host_entries), None) for channel in ("", *CHANNELS))
            return min(cells, key=lambda cell: _HOST_STATE_PRIORITY.index(cell.state))

        host_name = host_entries[-1].automated_host or host_entries[-1].dsh_version
        return HostRow(
            host_name,
            bool(host_entries[-1].automated_host),
            {check: select_cell(check) for check in ACCEPTANCE_CHECKS[:2]},
        )

    entries_by_host: dict[object, list[LedgerEntry]] = {}
    for entry in entries:
        if entry.check != "hand-over":
            entries_by_host.setdefault(entry.automated_host or (_normalize_version(entry.dsh_version),), []).append(
                entry
            )
    # Keep only the latest evaluation of each hand-over, because new evidence may move it to another cell.
    hand_over_entries = {entry.timestamp: entry for entry in entries if entry.check == "hand-over"}.values()
    combinations = dict.fromkeys(
        [*ROUND_STATE_COMBINATIONS, *((entry.round, entry.click) for entry in hand_over_entries)]
        if hand_over_entries
        else ()
    )
    return LedgerSummary(
        plugin_version,
        dsh_version,
        {
            channel: {check: build_cell(filter_entries(channel, check)) for check in ACCEPTANCE_CHECKS}
            for channel in CHANNELS
        },
        sorted(map(build_host_row, entries_by_host.values()), key=lambda row: row.is_automated),
        {
            combination: build_cell(entry for entry in hand_over_entries if (entry.round, entry.click) == combination)
            for combination in combinations
        },
    )


def _build_cell(entries: Sequence[LedgerEntry], plugin_version: str | None, dsh_version: str | None) -> SummaryCell:
    for entry in reversed(entries):
        if _is_same_version(entry.plugin_version, plugin_version) and _is_same_version(entry.dsh_version, dsh_version):
            state = _STATES_BY_VERDICT[entry.verdict]
            return SummaryCell("automated" if entry.automated_host and state == "accepted" else state, entry)
    return SummaryCell("stale", entries[-1]) if entries else SummaryCell()


def _is_same_version(version: str, expected_version: str | None) -> bool:
    return expected_version is None or _normalize_version(version) == _normalize_version(expected_version)


@functools.cache
def _normalize_version(version: str) -> Version | str:
    """Return a comparable form of `version`, in which `dsh-v0.1.2-rc.1`, `0.1.2-rc.1` and `0.1.2rc1` are equal."""
    try:
        return Version(re.sub(r"(?i)^dsh[- ]", "", version))
    except InvalidVersion:
        return version


def _find_newest_version(versions: Sequence[str]) -> str | None:
    """Return the highest of `versions`, or the last one if any cannot be ordered, such as a commit hash."""
    texts_by_version = {version: text for text in versions if isinstance(version := _normalize_version(text), Version)}
    if all(isinstance(_normalize_version(text), Version) for text in versions):
        return texts_by_version[max(texts_by_version)] if texts_by_version else None
    return versions[-1]
