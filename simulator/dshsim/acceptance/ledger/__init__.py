"""The ledger of manual acceptance verdicts from real clients and machines. Simulated runs never write to it."""

from dshsim.acceptance.ledger.entries import ACCEPTANCE_CHECKS, AcceptanceCheck, Ledger, LedgerEntry
from dshsim.acceptance.ledger.reader import read_ledger
from dshsim.acceptance.ledger.summary import CellState, HostRow, LedgerSummary, SummaryCell, summarize_ledger

__all__ = [
    "ACCEPTANCE_CHECKS",
    "AcceptanceCheck",
    "CellState",
    "HostRow",
    "Ledger",
    "LedgerEntry",
    "LedgerSummary",
    "SummaryCell",
    "read_ledger",
    "summarize_ledger",
]
