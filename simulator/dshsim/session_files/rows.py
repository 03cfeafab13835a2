"""The rows of a log file and their two compact encodings: packed chunks and source ranges."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

Row = dict[str, Any]

_MIN_RUN_LENGTH = 3
_PACKED_ROW_LAYOUTS = {
    "text-chunks": ("text-delta", "text", "texts"),
    "reasoning-chunks": ("reasoning-delta", "text", "texts"),
    "tool-call-chunks": ("tool-call-delta", "argumentsDelta", "args"),
}
"""For each packed row type: the chunk type, the chunk's fragment field, and the row's fragment list field."""
_ROW_TYPE_BY_DELTA_TYPE = {delta_type: row_type for row_type, (delta_type, _, _) in _PACKED_ROW_LAYOUTS.items()}
_SHARED_FIELDS = ("index", "id", "name")


def pack_events(events: Iterable[Row]) -> Iterator[Row]:
    """Yield the format 0 rows of `events`, in which three or more consecutive deltas of one block form one row."""
    for run_key, group in itertools.groupby(events, _get_run_key):
        event_run = list(group)
        if run_key is None or len(event_run) < _MIN_RUN_LENGTH:
            yield from event_run
        else:
            yield _pack_run(event_run)


def count_events(row: Row) -> int:
    return len(row["data"]["dt"]) + 1 if row["type"] in _PACKED_ROW_LAYOUTS else 1


def unpack_row(row: Row) -> list[Row]:
    """Return the events that `row` encodes. A row that is not packed is itself the only event."""
    if row["type"] not in _PACKED_ROW_LAYOUTS:
        return [row]
    event_data, (delta_type, fragment_field, list_field) = row["data"], _PACKED_ROW_LAYOUTS[row["type"]]
    position_fields, shared_fields = (
        {"turn": event_data["turn"], "step": event_data["step"]},
        _get_shared_fields(event_data),
    )
    timestamps = itertools.accumulate(event_data["dt"], initial=row["time0"])
    return [
        {
            "type": "assistant/chunk",
            "seq": seq,
            "time": timestamp_ms,
            "data": {**position_fields, "chunk": {"type": delta_type, **shared_fields, fragment_field: fragment}},
        }
        for seq, (timestamp_ms, fragment) in enumerate(
            zip(timestamps, event_data[list_field], strict=True), row["seq0"]
        )
    ]


def encode_source_ranges(row: Row) -> Row:
    """Return `row` with each run of three or more consecutive `sourceEventSeqs` encoded as `[first, last]`."""
    seqs = row.get("sourceEventSeqs")
    if (
        not seqs
        or len(seqs) < _MIN_RUN_LENGTH
        or any(previous_seq >= next_seq for previous_seq, next_seq in itertools.pairwise(seqs))
    ):
        return row
    encoded_seqs: list[object] = []
    for _, group in itertools.groupby(enumerate(seqs), lambda indexed_seq: indexed_seq[1] - indexed_seq[0]):
        seq_run = [seq for _, seq in group]
        encoded_seqs += [[seq_run[0], seq_run[-1]]] if len(seq_run) >= _MIN_RUN_LENGTH else seq_run
    return {**row, "sourceEventSeqs": encoded_seqs}


def decode_source_ranges(row: Row) -> list[range]:
    seq_bounds = (entry if isinstance(entry, list) else (entry, entry) for entry in row["sourceEventSeqs"])
    return [range(first_seq, last_seq + 1) for first_seq, last_seq in seq_bounds]


def _get_run_key(event: Row) -> object:
    if event["type"] != "assistant/chunk":
        return None
    event_data = event["data"]
    chunk = event_data.get("chunk", {})
    if chunk.get("type") not in _ROW_TYPE_BY_DELTA_TYPE:
        return None
    return chunk["type"], event_data["turn"], event_data["step"], *map(chunk.get, _SHARED_FIELDS)


def _pack_run(event_run: list[Row]) -> Row:
    first_event = event_run[0]
    event_data, row_type = first_event["data"], _ROW_TYPE_BY_DELTA_TYPE[first_event["data"]["chunk"]["type"]]
    _, fragment_field, list_field = _PACKED_ROW_LAYOUTS[row_type]
    return {
        "type": row_type,
        "seq0": first_event["seq"],
        "time0": first_event["time"],
        "data": {
            "turn": event_data["turn"],
            "step": event_data["step"],
            **_get_shared_fields(event_data["chunk"]),
            "dt": [
                next_event["time"] - previous_event["time"]
                for previous_event, next_event in itertools.pairwise(event_run)
            ],
            list_field: [event["data"]["chunk"][fragment_field] for event in event_run],
        },
    }


def _get_shared_fields(fields: Row) -> Row:
    return {name: fields[name] for name in _SHARED_FIELDS if name in fields}
