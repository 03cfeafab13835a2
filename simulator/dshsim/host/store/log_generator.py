"""Generation of one session's log. Events are generated in the legacy format, then migrated to the target format."""

import random
from collections.abc import Iterator

from dshsim.cordis import Json
from dshsim.host.catalog import PROVIDER
from dshsim.host.store.generated_sessions import GeneratedSession, GeneratedSessionSequence, generate_uuid
from dshsim.host.store.migration import migrate_events
from dshsim.session_files import BATCH_WINDOW_MS, VERSION_BY_FORMAT, encode_batch_frame, encode_header_frame
from dshsim.utils.compact_json import encode_compact_json

_PLUGIN_EVENT_TYPE = "some-plugin/noted"
_MODEL_ROUTE = {"provider": PROVIDER, "model": "deepseek-v4-pro"}
_RESPONSE_LATENCY_MS = 2000
_TURN_INTERVAL_MS = 60_000
_DELTA_COUNT = 4
_BOILERPLATE_SENTENCE_COUNT = 8


def generate_log(session: GeneratedSession, store: GeneratedSessionSequence) -> bytes:
    """Return the log file content of `session` in `store`. The last frame of a torn log is truncated."""
    format_version = VERSION_BY_FORMAT[session.format]
    header = {"version": format_version, "id": session.id, "createdAt": session.created_ms, "cwd": session.cwd}
    events = migrate_events(session.id, _SessionEventGenerator(session, store).events, 0, format_version)
    frames = [encode_batch_frame(batch, format_version, use_ranges=False) for batch in _iter_batches(events)]
    if session.is_torn:
        frames[-1] = frames[-1][: len(frames[-1]) // 2]
    return b"".join([encode_header_frame(header | {"agentPreset": "standard"}), *frames])


def _iter_batches(events: list[Json]) -> Iterator[list[Json]]:
    start_index = 0
    for end_index, event in enumerate(events):
        if event["time"] > events[start_index]["time"] + BATCH_WINDOW_MS:
            yield events[start_index:end_index]
            start_index = end_index
    yield events[start_index:]


class _SessionEventGenerator:
    """Generates two to four turns, between the session's creation time and its modification time."""

    def __init__(self, session: GeneratedSession, store: GeneratedSessionSequence) -> None:
        self.events: list[Json] = []
        self._session, self._store, self._text_generator = session, store, store.text_generator
        self._rng = rng = random.Random(session.id)
        self._timestamp_ms = session.created_ms
        self._append_event("permission/preset", {"preset": "workspace-write"})
        self._append_event("sandbox/mode", {"mode": "workspace-write"})
        self._append_event("approval/policy", {"policy": "ask"})
        if session.is_unmigratable:
            self._append_event(_PLUGIN_EVENT_TYPE, {})
        turn_count = rng.randint(2, 4)
        for turn_number in range(1, turn_count + 1):
            self._timestamp_ms = (
                session.modified_ms - _RESPONSE_LATENCY_MS
                if turn_number == turn_count
                else self._timestamp_ms + _TURN_INTERVAL_MS
            )
            self._append_turn(turn_number, uses_tool=turn_number < turn_count and rng.random() < 1 / 3)

    def _append_turn(self, turn_number: int, *, uses_tool: bool) -> None:
        rng, text_generator, session = self._rng, self._text_generator, self._session
        seeded_texts = [text_generator.embed_phrase(rng, phrase, 1) for phrase in session.planted if turn_number == 1]
        user_message = self._build_message(
            "user", [_build_text_block(" ".join(seeded_texts) or text_generator.generate_text(rng, 2))], kind="user"
        )
        self._append_event("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [user_message]})
        self._append_event("turn/start", {"turn": turn_number})
        self._append_event(
            "agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []}
        )
        self._append_event("step/start", step_position := {"turn": turn_number, "step": 1})
        prompt_seq = self._append_event("user/message", user_message, surfaceOp="append")
        if turn_number == 1:
            self._append_initial_events(prompt_seq)
        if uses_tool:
            self._append_tool_call(step_position)
            self._append_event("step/end", step_position)
            self._append_event("step/start", step_position := {"turn": turn_number, "step": 2})
        reply_text = text_generator.generate_text(rng, rng.randint(2, 5))
        self._append_response(
            step_position,
            _build_text_block(reply_text),
            [{"type": "text-delta", "text": delta} for delta in _split_into_deltas(reply_text)],
        )
        self._append_event("step/end", step_position)
        self._append_event("turn/end", {"turn": turn_number, "reason": {"kind": "completed"}})

    def _append_initial_events(self, prompt_seq: int) -> None:
        for phrase in self._session.boilerplate:
            passage = self._text_generator.embed_phrase(
                random.Random(f"{self._store.seed}:{phrase}"), phrase, _BOILERPLATE_SENTENCE_COUNT
            )
            message = self._build_message("user", [_build_text_block(passage)], kind="plugin", plugin="some-plugin")
            self._append_event("user/message", message, surfaceOp="append")
        title_data = {"title": self._session.title, "messageSeqs": [prompt_seq], "source": {"kind": "fallback"}}
        self._append_event("session/title", title_data)
        self._append_event(
            "request/header", {"header": {"config": _MODEL_ROUTE, "system": "You are an agent."}, "reason": "initial"}
        )
        self._append_event("request/context", {**_MODEL_ROUTE, "contextWindow": 1_000_000})

    def _append_tool_call(self, step_position: Json) -> None:
        call_id, arguments_json = (
            f"call_{len(self.events)}",
            encode_compact_json({"command": f"cat {len(self.events)}.txt"}),
        )
        call_fields = {"id": call_id, "name": "bash"}
        deltas = [
            {"type": "tool-call-delta", **call_fields, "argumentsDelta": delta}
            for delta in _split_into_deltas(arguments_json)
        ]
        self._append_response(step_position, {"type": "tool-call", **call_fields, "arguments": arguments_json}, deltas)
        call_seq = self._append_event(
            "tool/call", {**step_position, "callId": call_id, "name": "bash", "arguments": arguments_json}
        )
        output_blocks = [_build_text_block(self._text_generator.generate_text(self._rng, 2))]
        result_block = {"type": "tool-result", "toolCallId": call_id, "content": output_blocks, "isError": False}
        message = self._build_message("user", [result_block], kind="tool", callId=call_id)
        self._append_event(
            "tool/result", {**step_position, "message": message}, sourceEventSeqs=[call_seq], surfaceOp="append"
        )

    def _append_response(self, step_position: Json, block: Json, deltas: list[Json]) -> None:
        self._timestamp_ms += _RESPONSE_LATENCY_MS
        token_usage = {"inputTokens": self._rng.randrange(2000, 20_000), "outputTokens": self._rng.randrange(20, 500)}
        chunks = [
            {"type": "block-start", "index": 0, "blockType": block["type"]},
            *({**delta, "index": 0} for delta in deltas),
            {"type": "block-end", "index": 0, "block": block},
            {"type": "usage", "usage": token_usage},
            {"type": "finish", "reason": {"kind": "stop" if block["type"] == "text" else "tool-calls"}},
        ]
        chunk_seqs = [self._append_event("assistant/chunk", {**step_position, "chunk": chunk}) for chunk in chunks]
        event_data = {
            **step_position,
            "message": self._build_message("assistant", [block], kind="model", **_MODEL_ROUTE),
            "usage": token_usage,
        }
        self._append_event("assistant/message", event_data, sourceEventSeqs=chunk_seqs, surfaceOp="append")

    def _build_message(self, role: str, content: list[Json], **source_fields: str) -> Json:
        return {"content": content, "source": source_fields, "role": role, "id": generate_uuid(self._rng)}

    def _append_event(self, event_type: str, event_data: Json, **surface_fields: object) -> int:
        self.events.append(
            {
                "type": event_type,
                "seq": len(self.events),
                "time": self._timestamp_ms,
                "data": event_data,
                **surface_fields,
            }
        )
        return len(self.events) - 1


def _build_text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _split_into_deltas(text: str) -> list[str]:
    return [text[len(text) * i // _DELTA_COUNT : len(text) * (i + 1) // _DELTA_COUNT] for i in range(_DELTA_COUNT)]
