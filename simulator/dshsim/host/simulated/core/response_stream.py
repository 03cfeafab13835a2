"""Streaming of one model response: first as chunks, then as the complete message."""

import asyncio

from dshsim.cordis import AbortedError, AbortSignal, Json
from dshsim.host.script import Say
from dshsim.host.scripted_model import ContentAction, ModelResponse, split_into_deltas
from dshsim.host.simulated.core.agent import AgentDriver
from dshsim.kernel.loop import VirtualLoop


async def wait_for_model(loop: VirtualLoop, delay_seconds: float, signal: AbortSignal) -> None:
    """Wait `delay_seconds` on `loop` for a network event, which is delivered after any pending file I/O.

    If `signal` aborts, raise `AbortedError` after the aborting code's microtasks and before that I/O.
    """
    try:
        if delay_seconds:
            await signal.race(asyncio.sleep(delay_seconds))
        if not delay_seconds or (loop.peer and loop.peer.has_work_by(loop.now_ms)):
            await signal.race(loop.queue_io(None))
    except AbortedError:
        await loop.queue_io(0)
        raise


class _LoggedChunkSink:
    """A chunk sink that logs each chunk as an `assistant/chunk` event."""

    def __init__(self, driver: AgentDriver, step_position: Json) -> None:
        self._log = driver.log
        self._step_position = step_position
        self._chunk_seqs: list[int] = []

    def push_chunk(self, chunk: Json) -> None:
        self._chunk_seqs.append(self._log.append("assistant/chunk", {**self._step_position, "chunk": chunk})["seq"])

    def end_stream(self, outcome: Json | None) -> None:
        if outcome:
            self._log.append_to_surface("assistant/message", {**self._step_position, **outcome}, self._chunk_seqs)


class _LiveChunkSink:
    """A chunk sink that emits each chunk as `agent/assistant-stream`, and logs all chunks when the response ends."""

    def __init__(self, driver: AgentDriver, step_position: Json, attempt_id: str) -> None:
        self._driver = driver
        self._step_position = step_position
        self._attempt_id = attempt_id
        self._stream_records: list[Json] = []
        self._chunk_count = 0
        self._last_chunk_timestamp_ms = 0
        self._emit_frame(type="start", **step_position)

    def push_chunk(self, chunk: Json) -> None:
        timestamp_ms = self._driver.runtime.kernel.unix_ms
        self._record_chunk(chunk, timestamp_ms)
        self._emit_frame(type="chunk", index=self._chunk_count, time=timestamp_ms, chunk=chunk)
        self._chunk_count, self._last_chunk_timestamp_ms = self._chunk_count + 1, timestamp_ms

    def end_stream(self, outcome: Json | None) -> None:
        log, event_data = self._driver.log, {**self._step_position, **(outcome or {}), "stream": self._stream_records}
        event = (
            log.append_to_surface("assistant/message", event_data)
            if outcome
            else log.append("assistant/attempt", event_data)
        )
        commit_outcome = {"kind": "committed", "eventType": event["type"], "seq": event["seq"]}
        self._emit_frame(type="end", index=self._chunk_count, outcome=commit_outcome)

    def _record_chunk(self, chunk: Json, timestamp_ms: int) -> None:
        if not chunk["type"].endswith("-delta"):
            self._stream_records.append({"type": "chunk", "time": timestamp_ms, "chunk": chunk})
            return
        delta_list_key, delta = ("texts", chunk["text"]) if "text" in chunk else ("args", chunk["argumentsDelta"])
        run_fields = {"type": chunk["type"].replace("-delta", "-chunks")}
        run_fields |= {key: chunk[key] for key in ("index", "id", "name") if key in chunk}
        previous_record = self._stream_records[-1]
        if run_fields.items() <= previous_record.items() and ("name" in run_fields) == ("name" in previous_record):
            previous_record["dt"].append(timestamp_ms - self._last_chunk_timestamp_ms)
            previous_record[delta_list_key].append(delta)
        else:
            self._stream_records.append({**run_fields, "time0": timestamp_ms, "dt": [], delta_list_key: [delta]})

    def _emit_frame(self, **frame: object) -> None:
        frame |= {"attemptId": self._attempt_id, "revision": next(self._driver.stream_revision_counter)}
        self._driver.emit_event("agent/assistant-stream", {"frame": frame})


class ResponseStream:
    def __init__(self, driver: AgentDriver, step_position: Json, route: Json) -> None:
        self._runtime = driver.runtime
        self._traits = driver.runtime.traits
        self._route = route
        self.attempt_id = f"{driver.log.id}:{next(driver.attempt_counter)}"
        self.usage: Json = {}
        self.finish_reason: Json = {}
        self._replay_fields: Json = {}
        self._chunk_sink = (
            _LoggedChunkSink(driver, step_position)
            if self._traits.logs_chunks
            else _LiveChunkSink(driver, step_position, self.attempt_id)
        )
        self._blocks: list[Json] = []
        self._ended_block_count = 0

    async def emit_response(self, response: ModelResponse, signal: AbortSignal) -> list[Json]:
        """Stream `response` and return its tool calls. Call `commit`, `discard` or `interrupt` afterwards."""
        try:
            for content_action in response.content:
                await self._emit_part(content_action, signal)
            signal.raise_if_aborted()
        except AbortedError:
            self.interrupt()
            raise
        tool_call_blocks = [
            self._add_tool_call(tool_call.id, tool_call.name, tool_call.arguments_json) for tool_call in response.calls
        ]
        self._end_blocks()
        usage = {"inputTokens": response.input_tokens, "outputTokens": response.output_tokens}
        usage |= {"totalTokens": sum(usage.values())} if self._traits.usage_has_total else {}
        self._replay_fields = {"replayState": self._build_replay_state()} if self._traits.uses_messages_api else {}
        self.usage, self.finish_reason = {"usage": usage}, {"kind": "tool-calls" if tool_call_blocks else "stop"}
        self._push_chunk(type="usage", usage=usage)
        self._push_chunk(type="finish", reason=self.finish_reason, **self._replay_fields)
        return tool_call_blocks

    def commit(self) -> None:
        self._chunk_sink.end_stream({"message": self._build_message(), **self.usage})

    def discard(self) -> None:
        self._chunk_sink.end_stream(None)

    def interrupt(self) -> None:
        self._blocks = [block for block in self._blocks if block["type"] != "tool-call"]
        self._chunk_sink.end_stream(
            {"message": self._build_message(), "interrupted": True, **self.usage} if self._blocks else None
        )

    def fail(self, failure: Json) -> None:
        self.finish_reason = {"kind": "error", "failure": failure}
        self._push_chunk(type="finish", reason=self.finish_reason)
        self.discard()

    async def _emit_part(self, content_action: ContentAction, signal: AbortSignal) -> None:
        block_type, text_deltas = "text" if isinstance(content_action, Say) else "reasoning", []
        try:
            for text, delay_seconds in split_into_deltas(content_action):
                if text:
                    if not self._blocks or self._blocks[-1]["type"] != block_type:
                        self._start_block({"type": block_type, "text": ""})
                    text_deltas.append(text)
                    self._push_chunk(type=f"{block_type}-delta", index=len(self._blocks) - 1, text=text)
                if delay_seconds:
                    await wait_for_model(self._runtime.kernel.loop, delay_seconds, signal)
        finally:
            if text_deltas:
                self._blocks[-1]["text"] += "".join(text_deltas)

    def _add_tool_call(self, call_id: str, tool_name: str, arguments_json: str) -> Json:
        self._start_block({"type": "tool-call", "id": call_id, "name": tool_name, "arguments": arguments_json})
        delta_fields = {"type": "tool-call-delta", "index": len(self._blocks) - 1, "id": call_id}
        if self._traits.uses_messages_api:
            self._push_chunk(**delta_fields, name=tool_name, argumentsDelta="")
            self._push_chunk(**delta_fields, argumentsDelta=arguments_json)
        else:
            self._push_chunk(**delta_fields, name=tool_name, argumentsDelta=arguments_json)
        return self._blocks[-1]

    def _start_block(self, block: Json) -> None:
        # Only the Messages API has an event for the end of a block. Otherwise all blocks end with the response.
        if self._traits.uses_messages_api:
            self._end_blocks()
        self._push_chunk(type="block-start", index=len(self._blocks), blockType=block["type"])
        self._blocks.append(block)

    def _end_blocks(self) -> None:
        for block_index in range(self._ended_block_count, len(self._blocks)):
            self._push_chunk(type="block-end", index=block_index, block=self._blocks[block_index])
        self._ended_block_count = len(self._blocks)

    def _push_chunk(self, **chunk: object) -> None:
        self._chunk_sink.push_chunk(chunk)

    def _build_message(self) -> Json:
        return self._runtime.create_message(
            "assistant", self._blocks, {"kind": "model", **self._route, **self._replay_fields}
        )

    def _build_replay_state(self) -> Json:
        response = {"kind": "deepseek-messages", "version": 1, "model": self._route["model"]}
        return {"response": response, "blocks": [{"type": block["type"]} for block in self._blocks]}
