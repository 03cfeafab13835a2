"""Finds the first significant divergence between two traces of a case."""

import functools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dshsim.baseline.symptoms import compute_symptom
from dshsim.compare.case_traces import CaseTrace, TraceEvent

_CONTEXT_ROWS_BEFORE = 2
_CONTEXT_ROWS_AFTER = 3
_MAX_UNSHARED_ROWS_BEFORE = 3
_TIMING_THRESHOLD_MS = 1000
_OUTCOME_LANES = ("chat", "host")
"""The lanes of chat messages and agent actions. The others hold calls and logs, which vary between versions."""
_MESSAGE_EDIT_PATTERN = re.compile(r"bot → .*?, edits message \d+:")


class DiffRow(NamedTuple):
    """An event that occurs in one trace, or a matched event in both."""

    old: TraceEvent | None
    new: TraceEvent | None

    @property
    def event(self) -> TraceEvent:
        event = self.old or self.new
        assert event
        return event

    @property
    def is_shared(self) -> bool:
        return bool(self.old and self.new)


class Divergence(NamedTuple):
    qualifier: str
    first_row: DiffRow
    context_rows: list[DiffRow]


def collect_event_patterns(trace: CaseTrace) -> set[str]:
    return {_compute_event_pattern(event, trace) for event in trace.events}


def find_divergence(old_trace: CaseTrace, new_trace: CaseTrace, benign_patterns: Collection[str]) -> Divergence | None:
    """Return the first significant divergence of `old_trace` and `new_trace`, or None.

    `benign_patterns` are the event patterns that occur on only one side even in cases that pass on both.
    """
    # A case stops at its failure, so the other side's events in later steps are an effect, not a cause.
    last_step_index = min(old_trace.passed_step_count, new_trace.passed_step_count)
    rows = [
        row
        for row in _align_traces(old_trace, new_trace)
        if any(event and event.step_index <= last_step_index for event in row)
    ]
    superseded_edits = {*_iter_superseded_edits(old_trace), *_iter_superseded_edits(new_trace)}
    unshared_rows = [row for row in rows if not row.is_shared and row.event.lane != "step"]
    unusual_rows = [
        row
        for row in unshared_rows
        if _compute_event_pattern(row.event, old_trace if row.old else new_trace) not in benign_patterns
    ]
    shared_outcome_rows = [row for row in rows if row.is_shared and _is_outcome(row)]
    prioritized_searches = (
        ("", (row for row in unusual_rows if _is_outcome(row) and row.event not in superseded_edits)),
        ("", filter(_is_outcome, unusual_rows)),
        (" in the order of events", _iter_reordered_rows(shared_outcome_rows, new_trace)),
        ("", iter(unusual_rows)),
        ("", filter(_is_outcome, unshared_rows)),
        (
            " in time",
            (
                row
                for row in shared_outcome_rows
                if row.old and row.new and abs(row.old.timestamp_ms - row.new.timestamp_ms) >= _TIMING_THRESHOLD_MS
            ),
        ),
    )
    for qualifier, candidate_rows in prioritized_searches:
        if divergent_row := next(candidate_rows, None):
            significant_rows = {*unusual_rows, *filter(_is_outcome, unshared_rows)}
            return Divergence(
                qualifier,
                divergent_row,
                _select_context_rows(divergent_row, [row for row in rows if row.is_shared or row in significant_rows]),
            )
    return None


def _is_outcome(row: DiffRow) -> bool:
    return row.event.lane in _OUTCOME_LANES


def _align_traces(old_trace: CaseTrace, new_trace: CaseTrace) -> list[DiffRow]:
    """Merge `old_trace` and `new_trace` into rows. Equal events match at any index: concurrent events are unordered."""
    unmatched_indices: dict[tuple[str, int], deque[int]] = defaultdict(deque)
    for old_index, event in enumerate(old_trace.events):
        unmatched_indices[_compute_match_key(event)].append(old_index)
    matched_events: dict[int, TraceEvent] = {}
    inserted_events: deque[tuple[int, TraceEvent]] = deque()
    last_matched_index = -1
    for event in new_trace.events:
        if old_indices := unmatched_indices[_compute_match_key(event)]:
            matched_events[old_indices[0]] = event
            # Ignore step events, because a step's start depends on how long the previous step waited.
            last_matched_index = max(last_matched_index, old_indices[0]) if event.lane != "step" else last_matched_index
            old_indices.popleft()
        else:
            inserted_events.append((last_matched_index, event))
    rows = []
    for old_index, event in enumerate(old_trace.events):
        matched_event = matched_events.get(old_index)
        while (
            inserted_events
            and inserted_events[0][0] < old_index
            and _should_insert_before(inserted_events[0][1], event, matched_event)
        ):
            rows.append(DiffRow(None, inserted_events.popleft()[1]))
        rows.append(DiffRow(event, matched_event))
    return rows + [DiffRow(None, event) for _, event in inserted_events]


def _should_insert_before(inserted_event: TraceEvent, event: TraceEvent, matched_event: TraceEvent | None) -> bool:
    if matched_event:
        return (inserted_event.step_index, inserted_event.timestamp_ms) < (
            matched_event.step_index,
            matched_event.timestamp_ms,
        ) or (matched_event.lane != "step" and inserted_event.timestamp_ms == matched_event.timestamp_ms)
    # At equal timestamps, calls and log lines precede outcomes, which they may have caused.
    return (inserted_event.timestamp_ms, inserted_event.lane in _OUTCOME_LANES) < (
        event.timestamp_ms,
        event.lane in _OUTCOME_LANES,
    )


def _iter_reordered_rows(shared_rows: list[DiffRow], new_trace: CaseTrace) -> Iterator[DiffRow]:
    new_indices = {id(event): index for index, event in enumerate(new_trace.events)}
    last_index_by_lane: Counter[str] = Counter()
    for row in shared_rows:
        if new_indices[id(row.new)] < last_index_by_lane[row.event.lane]:
            yield row
        last_index_by_lane[row.event.lane] = new_indices[id(row.new)]


def _iter_superseded_edits(trace: CaseTrace) -> Iterator[TraceEvent]:
    """Yield the message edits in `trace` that a later edit replaces. Their number depends on the streaming rate."""
    seen_prefixes = set()
    for event in reversed(trace.events):
        if event.lane == "chat" and (match := _MESSAGE_EDIT_PATTERN.match(event.text)):
            if match[0] in seen_prefixes:
                yield event
            seen_prefixes.add(match[0])


def _select_context_rows(divergent_row: DiffRow, rows: list[DiffRow]) -> list[DiffRow]:
    divergent_index = rows.index(divergent_row)
    shared_indices = [index for index in range(divergent_index) if rows[index].is_shared]
    # Unshared calls and log lines since the last shared outcome may be the cause.
    last_outcome_index = max((index for index in shared_indices if _is_outcome(rows[index])), default=0)
    unshared_indices = [index for index in range(last_outcome_index, divergent_index) if not rows[index].is_shared]
    preceding_rows = [
        rows[index]
        for index in sorted(shared_indices[-_CONTEXT_ROWS_BEFORE:] + unshared_indices[-_MAX_UNSHARED_ROWS_BEFORE:])
    ]
    following_rows = [row for row in rows[divergent_index + 1 :] if row.event.lane != "step"]
    context_rows = [*preceding_rows, divergent_row, *following_rows[:_CONTEXT_ROWS_AFTER]]
    # Include the other side's first unshared outcome, even if it is beyond the context rows.
    opposite_rows = (
        row
        for row in following_rows
        if not row.is_shared and bool(row.old) != bool(divergent_row.old) and _is_outcome(row)
    )
    return context_rows + [row for row in [next(opposite_rows, None)] if row and row not in context_rows]


def _compute_match_key(event: TraceEvent) -> tuple[str, int]:
    return _normalize_event_text(event.lane, event.text), event.original_length if event.lane == "chat" else 0


def _compute_event_pattern(event: TraceEvent, trace: CaseTrace) -> str:
    """Return the normalized text of `event` with the generated texts of `trace` masked, equal across scenarios."""
    text = event.text
    for generated_text in trace.generated_texts:
        text = text.replace(generated_text, "<text>")
    return _normalize_event_text(event.lane, text)


@functools.lru_cache(maxsize=2**16)
def _normalize_event_text(lane: str, text: str) -> str:
    # `compute_symptom` masks double-quoted text, but here that is an answer or a command and may be the difference.
    return compute_symptom(f"{lane} " + text.replace('"', "'"))
