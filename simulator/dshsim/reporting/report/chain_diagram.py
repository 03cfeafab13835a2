"""Computes the layout of a hand-over chain diagram: one bar per session on a virtual time axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dshsim.simulation.outcome import ChainLink

_LINE_HEIGHT_PIXELS = 26
"""The height of one label."""
_MAX_LABEL_COUNT = 12
_TICK_INTERVALS_SECONDS = 1, 5, 15, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400
_MAX_TICK_COUNT = 4


@dataclass(frozen=True)
class SessionBar:
    number: int
    """The 1-based number of the hand-over that created the session, or 0 if none did."""
    session: str
    started_at: float
    left: str
    right: str
    y: int
    parent_y: int
    is_labelled: bool


@dataclass(frozen=True)
class ChainDiagram:
    bars: Sequence[SessionBar]
    ticks: Sequence[tuple[str, int]]
    """The x coordinate and the time in seconds of each axis tick."""
    height: int
    is_dense: bool


def build_chain_diagram(chain: Sequence[ChainLink], duration_seconds: float) -> ChainDiagram:
    """Return the layout of `chain` on a time axis that covers at least `duration_seconds`."""
    starts_by_session = {link.old_session: (0, 0.0, link.old_session) for link in chain}
    starts_by_session |= {
        link.new_session: (hand_over_number, link.at_seconds, link.old_session)
        for hand_over_number, link in enumerate(chain, 1)
    }
    end_seconds_by_session = {link.old_session: link.at_seconds for link in chain}
    span_seconds = max(1, duration_seconds, *end_seconds_by_session.values())
    row_height_pixels = min(_LINE_HEIGHT_PIXELS, _LINE_HEIGHT_PIXELS * _MAX_LABEL_COUNT / len(starts_by_session))
    label_interval = math.ceil(_LINE_HEIGHT_PIXELS / row_height_pixels)
    row_indices = {session_id: row_index for row_index, session_id in enumerate(starts_by_session)}

    def compute_x(elapsed_seconds: float) -> str:
        return f"{100 * elapsed_seconds / span_seconds:.2f}%"

    def compute_y(session_id: str) -> int:
        return round(_LINE_HEIGHT_PIXELS / 2 + row_indices[session_id] * row_height_pixels)

    bars = [
        SessionBar(
            hand_over_number,
            session_id,
            started_at,
            compute_x(started_at),
            compute_x(end_seconds_by_session.get(session_id, span_seconds)),
            compute_y(session_id),
            compute_y(parent_session_id),
            row_indices[session_id] % label_interval == 0,
        )
        for session_id, (hand_over_number, started_at, parent_session_id) in starts_by_session.items()
    ]
    tick_interval_seconds = next(
        (
            interval_seconds
            for interval_seconds in _TICK_INTERVALS_SECONDS
            if span_seconds / interval_seconds < _MAX_TICK_COUNT + 1
        ),
        math.ceil(span_seconds / _MAX_TICK_COUNT),
    )
    ticks = [
        (compute_x(elapsed_seconds), elapsed_seconds)
        for elapsed_seconds in range(0, int(span_seconds) + 1, tick_interval_seconds)
    ]
    return ChainDiagram(
        bars, ticks, bars[-1].y + _LINE_HEIGHT_PIXELS // 2, is_dense=row_height_pixels < _LINE_HEIGHT_PIXELS / 2
    )
