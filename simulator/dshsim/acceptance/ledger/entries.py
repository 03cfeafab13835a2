"""The data model of the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from dshsim.roles.hand_over.evaluation.records import OldSessionState, Round
from dshsim.simulation.outcome import Criterion, CriterionStatus

FORMAT_VERSION = 1

AcceptanceCheck = Literal["question", "approval", "final-reply"]
ACCEPTANCE_CHECKS: Sequence[AcceptanceCheck] = "question", "approval", "final-reply"
"""The checks that a tester performs on each channel."""

_NonBlankString = Annotated[str, msgspec.Meta(pattern=r"\S")]


class LedgerEntry(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One verdict for a channel, a hand-over, or a host that only automated tests have covered."""

    plugin: _NonBlankString
    plugin_version: _NonBlankString
    dsh_version: str = ""
    channel: str = ""
    automated_host: str = ""
    """A host covered by automated tests. No real client is involved, so such an entry is never an acceptance."""
    check: AcceptanceCheck | Literal["hand-over"]
    round: Round | None = None
    click: OldSessionState | None = None
    verdict: CriterionStatus
    tester: str = ""
    source: str = ""
    """The document that the entry is taken from. If it is set, `tester` is optional."""
    time: date
    """A timezone-aware `datetime`. A plain `date` is allowed only with `automated_host`."""
    until: datetime | None = None
    zone: str = ""
    reply_method: str = ""
    reason: str = ""
    notes: str = ""
    attachments: list[str] = []
    """Paths relative to, and inside, the ledger directory."""
    criteria: list[Criterion] = []

    @property
    def timestamp(self) -> datetime:
        return self.time if isinstance(self.time, datetime) else datetime.combine(self.time, time(), UTC)

    @property
    def display_time(self) -> str:
        """The time or time range, with its time zone, formatted for display."""
        if not isinstance(self.time, datetime):
            return self.time.isoformat()
        end_time = self.until and self.until.astimezone(self.time.tzinfo)
        end_suffix = (
            end_time.strftime("–%H:%M" if end_time.date() == self.time.date() else "–%Y-%m-%d %H:%M")
            if end_time
            else ""
        )
        utc_offset = f"UTC{self.time.isoformat(timespec='minutes')[-6:]}"
        return f"{self.time:%Y-%m-%d %H:%M}{end_suffix} {self.zone or utc_offset}"


@dataclass(frozen=True)
class Ledger:
    directory: Path
    entries: Sequence[LedgerEntry] = ()
    """The entries, oldest first. All refer to the same plugin."""

    @property
    def plugin(self) -> str | None:
        return self.entries[0].plugin if self.entries else None
