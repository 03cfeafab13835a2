"""The result of a hand-over evaluation, as stored in result files."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from dshsim.simulation.outcome import Criterion, CriterionStatus

Round = Literal["A", "B"]
"""The plugin's configuration: the plan and the ledger are disabled in round A, and enabled in round B."""
OldSessionState = Literal["idle", "running"]
"""The state of the old session when its hand-over began."""
ROUND_STATE_COMBINATIONS: Sequence[tuple[Round, OldSessionState]] = (
    ("A", "idle"),
    ("A", "running"),
    ("B", "idle"),
    ("B", "running"),
)


class HandOverEvaluation(msgspec.Struct):
    """The verdict and the criteria of one hand-over. `click` is the state of the old session at its start."""

    verdict: CriterionStatus
    reason: str
    round: Round | None
    click: OldSessionState | None
    criteria: list[Criterion]
