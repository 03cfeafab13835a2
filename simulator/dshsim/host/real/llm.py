"""The HTTP endpoint that serves the scripted model to real DSH, in the OpenAI and Anthropic dialects."""

import asyncio
import json
from collections.abc import Iterator
from typing import Protocol

from aiohttp import web

from dshsim.cordis import Json, create_not_simulated_error
from dshsim.host.script import Fail, Say
from dshsim.host.scripted_model import (
    API_KEY_ENV,
    SESSION_TITLE,
    TITLE_LATENCY_SECONDS,
    ContentAction,
    ModelResponse,
    ScriptedModel,
    ToolInvocation,
    split_into_deltas,
)
from dshsim.kernel import Kernel
from dshsim.kernel.http_server import serve_http
from dshsim.utils.compact_json import encode_compact_json

_ENDPOINT_HOST = "model.dshsim.test"
ENDPOINT_ENV = {
    "DEEPSEEK_BASE_URL": f"http://{_ENDPOINT_HOST}",
    "DSH_SESSION_LOG_ALLOW_CUSTOM_ENDPOINTS": _ENDPOINT_HOST,
    **API_KEY_ENV,
}
"""The environment that directs DSH to the scripted model.

From 0.3.0, DSH sends the session log with a request only to its own service and to the allowed custom endpoints.
"""
_TITLE_RESPONSE = ModelResponse([Say(SESSION_TITLE, seconds=0)], seconds=TITLE_LATENCY_SECONDS)


class _StreamEncoder(Protocol):
    """Encodes one response as server-sent events."""

    def __init__(self, response: ModelResponse) -> None: ...

    def encode_start(self) -> Iterator[str]: ...

    def encode_text(self, content_action: ContentAction, text: str) -> Iterator[str]: ...

    def encode_tool_call(self, call_index: int, call: ToolInvocation) -> Iterator[str]: ...

    def encode_end(self) -> Iterator[str]: ...


class _OpenAiEncoder:
    def __init__(self, response: ModelResponse) -> None:
        self._response = response

    def encode_start(self) -> Iterator[str]:
        return iter(())

    def encode_text(self, content_action: ContentAction, text: str) -> Iterator[str]:
        yield self._format_event(
            {"delta": {"content" if isinstance(content_action, Say) else "reasoning_content": text}}
        )

    def encode_tool_call(self, call_index: int, call: ToolInvocation) -> Iterator[str]:
        function_call = {"name": call.name, "arguments": call.arguments_json}
        delta = {"index": call_index, "id": call.id, "type": "function", "function": function_call}
        yield self._format_event({"delta": {"tool_calls": [delta]}})

    def encode_end(self) -> Iterator[str]:
        usage = {"prompt_tokens": self._response.input_tokens, "completion_tokens": self._response.output_tokens}
        yield self._format_event(
            {"delta": {}, "finish_reason": "tool_calls" if self._response.calls else "stop"}, usage=usage
        )
        yield "data: [DONE]\n\n"

    def _format_event(self, choice: Json, **fields: object) -> str:
        return f"data: {encode_compact_json({'choices': [{'index': 0, **choice}], **fields})}\n\n"


class _AnthropicEncoder:
    def __init__(self, response: ModelResponse) -> None:
        self._response = response
        self._block_types: list[str] = []

    def encode_start(self) -> Iterator[str]:
        usage = {"input_tokens": self._response.input_tokens, "output_tokens": 0}
        yield self._format_event("message_start", message={"usage": usage})

    def encode_text(self, content_action: ContentAction, text: str) -> Iterator[str]:
        block_type = "text" if isinstance(content_action, Say) else "thinking"
        return self._encode_delta(
            {"type": block_type, block_type: ""}, {"type": f"{block_type}_delta", block_type: text}
        )

    def encode_tool_call(self, call_index: int, call: ToolInvocation) -> Iterator[str]:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        return self._encode_delta(block, {"type": "input_json_delta", "partial_json": call.arguments_json})

    def encode_end(self) -> Iterator[str]:
        yield from self._encode_block_stop()
        delta = {"stop_reason": "tool_use" if self._response.calls else "end_turn"}
        yield self._format_event("message_delta", delta=delta, usage={"output_tokens": self._response.output_tokens})
        yield self._format_event("message_stop")

    def _encode_delta(self, block: Json, delta: Json) -> Iterator[str]:
        if self._block_types[-1:] != [block["type"]] or block["type"] == "tool_use":
            yield from self._encode_block_stop()
            self._block_types.append(block["type"])
            yield self._format_event("content_block_start", index=len(self._block_types) - 1, content_block=block)
        yield self._format_event("content_block_delta", index=len(self._block_types) - 1, delta=delta)

    def _encode_block_stop(self) -> Iterator[str]:
        if self._block_types:
            yield self._format_event("content_block_stop", index=len(self._block_types) - 1)

    def _format_event(self, event_type: str, **fields: object) -> str:
        return f"event: {event_type}\ndata: {encode_compact_json({'type': event_type, **fields})}\n\n"


_ENCODER_BY_PATH: dict[str, type[_StreamEncoder]] = {
    "/chat/completions": _OpenAiEncoder,
    "/v1/messages": _AnthropicEncoder,
}


class ModelEndpoint:
    """An HTTP server on the virtual network that streams the responses of `model`."""

    def __init__(self, kernel: Kernel, model: ScriptedModel) -> None:
        self._model = model
        self._title_prompts: dict[str, str] = {}
        serve_http(kernel, _ENDPOINT_HOST, 80, self._handle_request)

    def handle_session_event(self, session_id: str, event: Json) -> None:
        if event["type"] == "session/title-llm-request":
            self._title_prompts[session_id] = event["data"]["system"]

    async def _handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path not in _ENCODER_BY_PATH:
            raise create_not_simulated_error(f"the model's endpoint {request.path}")
        session_id = request.headers.get("x-deepseek-harness-session-id", "")
        request_body = await request.read()
        self._model.request_parts |= dict.fromkeys(request_body.split(b"},{"))
        is_title_request = self._consume_title_request(session_id, request_body)
        response = _TITLE_RESPONSE if is_title_request else self._model.generate_response(session_id)
        status, content_type = (
            (response.status, "application/json") if isinstance(response, Fail) else (200, "text/event-stream")
        )
        stream = web.StreamResponse(status=status, headers={"Content-Type": content_type})
        await stream.prepare(request)
        await asyncio.sleep(response.seconds)
        if isinstance(response, Fail):
            await stream.write_eof(encode_compact_json({"error": {"message": response.message}}).encode())
        else:
            await _stream_response(stream, response, _ENCODER_BY_PATH[request.path](response))
        return stream

    def _consume_title_request(self, session_id: str, request_body: bytes) -> bool:
        """Return whether `request_body` is the pending title request of `session_id`, and clear that request if so."""
        title_prompt = self._title_prompts.get(session_id)
        if title_prompt is None:
            return False
        request_fields = json.loads(request_body)
        if encode_compact_json(title_prompt) not in encode_compact_json(
            request_fields.get("system") or request_fields["messages"][0]
        ):
            return False
        del self._title_prompts[session_id]
        return True


async def _stream_response(stream: web.StreamResponse, response: ModelResponse, encoder: _StreamEncoder) -> None:
    encoded_events = [*encoder.encode_start()]
    for content_action in response.content:
        for text, delay_seconds in split_into_deltas(content_action):
            encoded_events += encoder.encode_text(content_action, text) if text else ()
            if delay_seconds:
                await stream.write("".join(encoded_events).encode())
                encoded_events.clear()
                await asyncio.sleep(delay_seconds)
    for call_index, call in enumerate(response.calls):
        encoded_events += encoder.encode_tool_call(call_index, call)
    await stream.write_eof("".join([*encoded_events, *encoder.encode_end()]).encode())
