"""Prints the status of a ledger, and computes the corresponding exit code."""

from collections.abc import Iterable, Sequence

from dshsim.acceptance.ledger import ACCEPTANCE_CHECKS, LedgerSummary, SummaryCell
from dshsim.acceptance.plugin_info import PluginInfo
from dshsim.acceptance.terminal import print_lines
from dshsim.errors import ExitStatus
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.utils.text import align_columns


def is_cell_relevant(plugin: PluginInfo, channel: str, check: str, cell: SummaryCell) -> bool:
    """Return whether `cell` counts for `plugin`: it is not pending, or the plugin claims `check` on `channel`."""
    has_channel = channel in (plugin.profile.channels or [channel])
    return cell.state != "pending" or (has_channel and plugin.is_check_claimed(channel, check))


def list_relevant_cells(summary: LedgerSummary, plugin: PluginInfo) -> list[SummaryCell]:
    """Return the cells of `summary` that decide whether `plugin` is accepted."""
    channels = plugin.profile.channels or ([] if plugin.profile.get_section(HandOverSection) else summary.channels)
    cells = [
        cell
        for channel, row in summary.channels.items()
        if channel in channels
        for check, cell in row.items()
        if is_cell_relevant(plugin, channel, check, cell)
    ]
    return [*cells, *summary.hand_overs.values()]


def compute_acceptance_exit_status(cells: Iterable[SummaryCell]) -> ExitStatus:
    states = {cell.state for cell in cells}
    if "failed" in states:
        return ExitStatus.FAILURE
    return ExitStatus.INCOMPLETE if not states or states & {"pending", "stale"} else ExitStatus.SUCCESS


def print_ledger_summary(summary: LedgerSummary, plugin: PluginInfo) -> None:
    print_lines(f"On real clients, with version {summary.plugin_version or '?'} on DSH {summary.dsh_version or '?'}:")
    states_by_channel = {
        channel: [
            cell.state if is_cell_relevant(plugin, channel, check, cell) else "-" for check, cell in cells.items()
        ]
        for channel, cells in summary.channels.items()
    }
    _print_table(
        ["channel", *ACCEPTANCE_CHECKS],
        [[channel, *row] for channel, row in states_by_channel.items() if set(row) != {"-"}],
    )
    host_rows = [[row.name, *(cell.state for cell in row.cells.values())] for row in summary.hosts]
    _print_table(["host", *ACCEPTANCE_CHECKS[:2]], host_rows)
    hand_over_rows = [
        [f"round {round_name or '?'}, {old_session_state or '?'}", cell.state]
        for (round_name, old_session_state), cell in summary.hand_overs.items()
    ]
    _print_table(["hand-over", "state"], hand_over_rows)


def _print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print_lines("", *align_columns([headers, *rows]))
