"""Migration of session events from an older log format to a newer one."""

import hashlib
from collections.abc import Iterable, Iterator

from dshsim.cordis import Json, create_not_simulated_error
from dshsim.session_files.rows import pack_events
from dshsim.utils.compact_json import encode_compact_json

SYSTEM_PROMPT_PACKAGE = "@deepseek-ai/dsh-system-prompt"

_SUPPORTED_EVENT_TYPES = frozenset(
    """agent/inbox/spliced approval/policy assistant/message permission/preset request/context request/header
    sandbox/mode session/title step/end step/start system/message tool/call tool/result turn/end turn/start
    user/message""".split()  # noqa: SIM905
)


def migrate_events(session_id: str, events: list[Json], source_version: int, target_version: int) -> list[Json]:
    """Return `events` migrated from `source_version` to `target_version`.

    Only the event types of generated sessions are converted. Plugin-defined events pass through.
    """
    if source_version < 3 <= target_version:
        events = _renumber_events(_migrate_to_v3(session_id, events))
    if source_version < 4 <= target_version:
        events = [_migrate_to_v4(event) for event in events]
    return events


def require_supported_event_types(events: Iterable[Json]) -> None:
    """Raise `NotSimulated` if `events` contains a type whose migration is not simulated."""
    if event_type := next(
        (event["type"] for event in events if event["type"] not in (*_SUPPORTED_EVENT_TYPES, "assistant/chunk")), None
    ):
        raise create_not_simulated_error(f'the migration of a log with an event of the type "{event_type}"')


def _migrate_to_v3(session_id: str, events: list[Json]) -> Iterator[Json]:
    """Yield `events` in format v3: chunks move into their assistant message, and the system prompt into a message."""
    chunk_events: list[Json] = []
    step_position: Json = {}
    system_message: Json | None = None
    retained_count = 0
    for event in events:
        event_data = event["data"]
        id_seed = ["session-format-v2-to-v3", session_id, retained_count, event["type"]]
        retained_count += event["type"] != "assistant/chunk"
        match event["type"]:
            case "assistant/chunk":
                chunk_events.append(event)
            case "assistant/message":
                yield {
                    **_omit_fields(event, "sourceEventSeqs"),
                    "data": {**event_data, "stream": _build_stream_records(chunk_events)},
                }
                chunk_events = []
            case "step/start":
                step_position = event_data
                yield event
                if system_message is None:
                    yield (
                        system_message := _build_system_message(id_seed, event, step_position, [])
                        | {"surfaceOp": "append"}
                    )
            case "request/header" if system_message and "system" in event_data["header"]:
                replace_operation = {
                    "op": "replace",
                    "startSeq": system_message["seq"],
                    "endSeq": system_message["seq"],
                }
                message = _build_system_message(
                    id_seed, event, step_position, [{"type": "text", "text": event_data["header"]["system"]}]
                )
                yield (
                    system_message := message
                    | {"sourceEventSeqs": [system_message["seq"]], "surfaceOp": replace_operation}
                )
                yield {**event, "data": {**event_data, "header": _omit_fields(event_data["header"], "system")}}
            case _:
                yield event


def _build_system_message(
    id_seed: list[object], adjacent_event: Json, step_position: Json, content: list[Json]
) -> Json:
    message_source = {"kind": "plugin", "plugin": SYSTEM_PROMPT_PACKAGE}
    digest = hashlib.sha256(encode_compact_json(id_seed).encode()).hexdigest()
    message = {"id": f"v2-to-v3-system-{digest}", "role": "system", "source": message_source, "content": content}
    # A fractional seq is unique until `_renumber_events` assigns integers.
    seq_and_time = {"seq": adjacent_event["seq"] + 0.5, "time": adjacent_event["time"]}
    return {"type": "system/message", **seq_and_time, "data": {**step_position, "message": message}}


def _build_stream_records(chunk_events: list[Json]) -> list[Json]:
    return [
        {"type": row["type"], "time0": row["time0"], **_omit_fields(row["data"], "turn", "step")}
        if "time0" in row
        else {"type": "chunk", "time": row["time"], "chunk": row["data"]["chunk"]}
        for row in pack_events(chunk_events)
    ]


def _renumber_events(events: Iterable[Json]) -> list[Json]:
    new_seq_by_old_seq: dict[float, int] = {}
    renumbered_events: list[Json] = []
    for old_event in events:
        new_seq_by_old_seq[old_event["seq"]] = len(renumbered_events)
        renumbered_events.append(event := {**old_event, "seq": len(renumbered_events)})
        if "sourceEventSeqs" in event:
            event["sourceEventSeqs"] = [new_seq_by_old_seq[seq] for seq in event["sourceEventSeqs"]]
        if isinstance(replace_operation := event.get("surfaceOp"), dict):
            event["surfaceOp"] = replace_operation | {
                key: new_seq_by_old_seq[replace_operation[key]] for key in ("startSeq", "endSeq")
            }
        if "messageSeqs" in (event_data := event["data"]):
            event["data"] = {
                **event_data,
                "messageSeqs": [new_seq_by_old_seq[seq] for seq in event_data["messageSeqs"]],
            }
    return renumbered_events


def _migrate_to_v4(event: Json) -> Json:
    event_data = event["data"]
    match event["type"]:
        case "user/message":
            return {**event, "data": _migrate_message_source(event_data)}
        case "system/message":
            return {**event, "data": {**event_data, "message": _migrate_message_source(event_data["message"])}}
        case "tool/result":
            (result_block,) = event_data["message"]["content"]
            return {
                **event,
                "data": {
                    **event_data,
                    "message": event_data["message"] | _omit_fields(result_block, "type") | {"role": "tool"},
                },
            }
    return event


def _migrate_message_source(message: Json) -> Json:
    if (message_source := message["source"])["kind"] != "plugin":
        return message
    built_in_kind = "system-prompt" if message["role"] == "system" else "runtime-context"
    source_kind = (
        built_in_kind if message_source["plugin"] == SYSTEM_PROMPT_PACKAGE else f"plugin:{message_source['plugin']}"
    )
    return {**message, "source": {**_omit_fields(message_source, "plugin"), "kind": source_kind}}


def _omit_fields(fields: Json, *omitted_names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in omitted_names}
