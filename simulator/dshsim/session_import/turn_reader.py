"""Builds one `RecordedTurn` from its events."""

from dshsim.cordis import Json
from dshsim.host.turn_fold import normalize_end_reason
from dshsim.host.turns import (
    QUESTION_TOOL,
    extract_text,
    get_content_blocks,
    get_tool_result,
    is_from_user,
    is_host_context,
)
from dshsim.session_import.payloads import (
    clamp_count,
    parse_answers,
    parse_arguments,
    parse_failure,
    parse_questions,
    replace_lone_surrogates,
)
from dshsim.session_import.recording import (
    PLACEHOLDER_TEXT,
    RecordedCall,
    RecordedMessage,
    RecordedStep,
    RecordedTurn,
    TextOrSize,
)
from dshsim.session_import.text_size import MAX_CHARACTERS, TextSize

_MAX_INLINE_TEXT_LENGTH = 200
"""The length above which masked reasoning or a masked result is represented only by its size."""
_LINE_OVERHEAD_BYTES = 40
GENERATED_BYTES_PER_FILE_BYTE = 16
"""The weight of generated text in the size limit, which keeps a full feature file fast to replay."""
_SUBAGENT_TOOLS = "subagent", "spawn_teammate", "workflow", "ralph"
_INPUT_TOKEN_KEYS = "inputTokens", "cacheReadTokens", "cacheWriteTokens"


class TurnReader:
    def __init__(self, turn: RecordedTurn, *, should_keep_text: bool, max_bytes: int) -> None:
        self.turn = turn
        self._should_keep_text = should_keep_text
        self._max_bytes = max_bytes
        self._running_calls: dict[object, RecordedCall] = {}
        self._calls_by_approval_id: dict[object, RecordedCall] = {}

    def handle_event(self, event_type: str, event_data: Json, timestamp: float) -> None:
        turn = self.turn
        turn.is_truncated |= (
            event_type in ("step/start", "tool/call", "llm/retry") and turn.estimated_bytes > self._max_bytes
        )
        if turn.is_truncated:
            return
        turn.ended_at = timestamp
        if event_type == "step/start":
            turn.steps.append(RecordedStep(timestamp, timestamp))
            turn.estimated_bytes += _LINE_OVERHEAD_BYTES
        elif event_type == "turn/end":
            end_reason = normalize_end_reason(event_data["reason"])
            turn.ending = str(end_reason["kind"])
            if turn.ending == "error" and turn.steps:
                turn.error = parse_failure(end_reason["error"], timestamp - turn.steps[-1].requested_at)
                self._track_text_size(turn.error.message)
        elif turn.steps:
            self._handle_step_event(turn.steps[-1], event_type, event_data, timestamp)

    def consume_message(self, message: RecordedMessage, event_data: Json) -> None:
        """Record `message`, with the payload `event_data`, as the turn's prompt or as a steering message."""
        turn, is_user_message = self.turn, is_from_user(event_data)
        if is_host_context(event_data) or turn.is_truncated:
            return
        if len(turn.steps) > 1 and is_user_message:
            turn.steps[-2].received_messages.append(message)
        elif len(turn.steps) <= 1 and (is_user_message or not turn.prompt):
            turn.warnings["A message that accompanied a request is omitted"] += turn.prompt is not None
            turn.warnings["A request by a plugin or by DSH is sent by the user"] = not is_user_message
            turn.prompt = message
        else:
            turn.warnings["A message that a plugin or DSH added to a turn is omitted"] += 1
            return
        message.text = self._track_text_size(self._extract_text(event_data.get("content")).strip() or PLACEHOLDER_TEXT)

    def _handle_step_event(self, step: RecordedStep, event_type: str, event_data: Json, timestamp: float) -> None:
        match event_type:
            case "assistant/chunk":
                _record_chunk(step, event_data["chunk"], timestamp)
            case "assistant/message":
                self._read_response(step, event_data, timestamp)
            case "llm/retry":
                step.failures.append(parse_failure(event_data["failure"], timestamp - step.requested_at))
                self._track_text_size(step.failures[-1].message)
                self.turn.warnings["The text of a failed attempt is omitted"] += bool(step.block_start_times)
                step.retried_at, step.requested_at, step.block_start_times = timestamp, timestamp, {}
            case "assistant/attempt":
                _record_stream(step, event_data)
            case "llm/retry-started":
                step.requested_at = timestamp
            case "tool/call":
                self._read_call(step, event_data, timestamp)
            case "approval/asked":
                call = self._running_calls.get(event_data.get("callId"))
                if call and not call.is_interactive:
                    call.approval_reason, self._calls_by_approval_id[event_data["id"]] = (
                        self._track_text_size(replace_lone_surrogates(event_data.get("reason", ""))),
                        call,
                    )
                else:
                    self.turn.warnings["An approval that is not the only one of a running call is omitted"] += 1
            case "approval/decided" if call := self._calls_by_approval_id.pop(event_data["id"], None):
                call.decision, call.resolved_at = str(event_data["outcome"]), timestamp
            case "tool/result" if call := self._running_calls.pop(get_tool_result(event_data).get("toolCallId"), None):
                self._read_result(call, event_data, timestamp)

    def _read_response(self, step: RecordedStep, event_data: Json, timestamp: float) -> None:
        _record_stream(step, event_data)
        content_blocks = get_content_blocks(event_data["message"]["content"])
        reasoning_text = "".join(
            replace_lone_surrogates(block.get("text", ""))
            for block in content_blocks
            if block.get("type") == "reasoning"
        )
        step.reasoning, step.text, step.responded_at = (
            self._compact_long_text(reasoning_text),
            self._track_text_size(self._extract_text(content_blocks)),
            timestamp,
        )
        if token_usage := event_data.get("usage"):
            step.token_usage = (
                clamp_count(sum(clamp_count(token_usage.get(usage_key)) for usage_key in _INPUT_TOKEN_KEYS)),
                clamp_count(token_usage.get("outputTokens")),
            )

    def _read_call(self, step: RecordedStep, event_data: Json, timestamp: float) -> None:
        arguments = parse_arguments(self._track_text_size(replace_lone_surrogates(event_data["arguments"])))
        self.turn.warnings["Arguments that are not a JSON object are replayed as {}"] += arguments is None
        is_concurrent = bool(step.calls) and step.calls[-1].ended_at is None
        call = RecordedCall(
            self._track_text_size(replace_lone_surrogates(event_data["name"])) or "unnamed",
            arguments or {},
            timestamp,
            is_concurrent,
        )
        call.ask = parse_questions(call.arguments) if call.name == QUESTION_TOOL else None
        self.turn.warnings["A subagent's activity is omitted, except for its result"] += call.name in _SUBAGENT_TOOLS
        step.calls.append(call)
        self._running_calls[event_data["callId"]] = call

    def _read_result(self, call: RecordedCall, event_data: Json, timestamp: float) -> None:
        tool_result = get_tool_result(event_data)
        result_text, call.ended_at, call.has_failed = (
            self._extract_text(tool_result["content"]),
            timestamp,
            bool(tool_result.get("isError")),
        )
        call.is_skipped = (event_data.get("error") or {}).get("code") == "ABORTED_BEFORE_DISPATCH"
        call.result = self._compact_long_text(result_text.removeprefix("Error: ") if call.has_failed else result_text)
        if call.ask and not call.has_failed and (answers := parse_answers(result_text, call.ask)):
            call.answers, call.resolved_at = answers, timestamp

    def _extract_text(self, content: object) -> str:
        attachment_blocks = [
            block
            for block in get_content_blocks(content)
            if block.get("type") not in ("text", "reasoning", "tool-call")
        ]
        self.turn.warnings["An image or a file is omitted"] += len(attachment_blocks)
        return replace_lone_surrogates(extract_text(content))

    def _compact_long_text(self, text: str) -> TextOrSize:
        if self._should_keep_text or len(text) <= _MAX_INLINE_TEXT_LENGTH:
            return self._track_text_size(text)
        self.turn.warnings[f"Reasoning or a result is truncated to {MAX_CHARACTERS:,} characters"] += (
            len(text) > MAX_CHARACTERS
        )
        text_size = TextSize.from_text(text[:MAX_CHARACTERS])
        self.turn.estimated_bytes += max(_LINE_OVERHEAD_BYTES, text_size.byte_count // GENERATED_BYTES_PER_FILE_BYTE)
        return text_size

    def _track_text_size(self, text: str) -> str:
        self.turn.estimated_bytes += _LINE_OVERHEAD_BYTES * bool(text) + len(text)
        return text


def _record_stream(step: RecordedStep, event_data: Json) -> None:
    for stream_record in event_data.get("stream", ()):
        if stream_record["type"] == "chunk":
            _record_chunk(step, stream_record["chunk"], convert_to_seconds(stream_record["time"]))


def _record_chunk(step: RecordedStep, chunk: Json, timestamp: float) -> None:
    if chunk["type"] == "block-start" and chunk["blockType"] in ("reasoning", "text"):
        step.block_start_times.setdefault(chunk["blockType"], timestamp)


def convert_to_seconds(unix_ms: float) -> float:
    if not 0 <= unix_ms < 2**53:
        raise ValueError
    return unix_ms / 1000
