"""The scripted model, which converts scripts into one response per request, like an LLM endpoint."""

import itertools
import json
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dshsim.cordis import Json
from dshsim.host.script import (
    LATENCY_SECONDS,
    OUTPUT_TOKENS,
    Action,
    Ask,
    EndStep,
    Fail,
    NeedApproval,
    Pause,
    Recorded,
    SameStep,
    Say,
    Script,
    Think,
    Tool,
    Use,
    Work,
)
from dshsim.host.turn_fold import is_compaction_rewrite
from dshsim.host.turns import QUESTION_TOOL, extract_text, is_host_context
from dshsim.utils.word_boundaries import contains_text

API_KEY_ENV = {"DEEPSEEK_API_KEY": "scripted"}
"""The API key variable that is set in every host's environment."""
SESSION_TITLE = "Simulated session"
TITLE_LATENCY_SECONDS = 1.0
UNSCRIPTED_REPLY = "Noted."
DEFAULT_FINAL_REPLY = "Done."
"""The reply that follows a script's final tool call, because DSH retries an empty response."""

_PROMPT_PREFIX_LENGTH = 32
_MAX_SEARCHED_PREFIX_COUNT = 50
"""The prefix count above which one lookup per substring of a message is faster than one search per prefix."""
_MAX_LOOKAHEAD_ITEMS = 100
_DEFAULT_SCRIPT = (Say(UNSCRIPTED_REPLY),)

CallAction = Tool | Recorded | Ask | NeedApproval
ContentAction = Say | Think | Pause


@dataclass(frozen=True)
class ToolInvocation:
    """A tool call in a model response. `arguments` has the format of DSH's built-in tools."""

    action: CallAction
    name: str
    arguments: Json
    is_concurrent: bool = False
    id: str = ""

    @property
    def arguments_json(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)


@dataclass(frozen=True)
class ModelResponse:
    """The content, tool calls and token usage of one successful model request."""

    content: Sequence[ContentAction] = ()
    calls: Sequence[ToolInvocation] = ()
    input_tokens: int = 100
    output_tokens: int = OUTPUT_TOKENS
    seconds: float = LATENCY_SECONDS
    """The latency before the content starts."""


class ScriptedModel:
    """Selects a script for each session from its user messages, and generates the script's responses."""

    def __init__(self) -> None:
        self._queued_scripts: dict[str, deque[Script]] = {}
        self._prompts_by_prefix: dict[str, list[tuple[int, str]]] = {}
        """The (insertion index, prompt) pairs, by prompt prefix."""
        self._prefix_lengths: set[int] = set()
        self._last_scripts: dict[str, Script] = {}
        self._response_iterators: dict[str, Iterator[ModelResponse | Fail | Use]] = {}
        self._next_token_usage: dict[str, Use] = {}
        self._pending_messages: dict[str, list[str]] = {}
        self._call_counts = Counter[str]()
        self._ignored_steering_texts: set[str] = set()
        self.plugin_calls: dict[tuple[str, str], Tool] = {}
        """The scripted calls to tools that dshsim has not registered, by session id and call id."""
        self.request_parts: dict[bytes, None] = {}
        """The distinct fragments of a real host's request bodies. Each body repeats the whole history."""
        self.prepare_tools: Callable[[str, list[ToolInvocation]], list[ToolInvocation]] = lambda session_id, calls: (
            calls
        )
        """A hook that registers the tools for a response and returns its calls with their final names."""
        self.validate_tool_result: Callable[[str, Json], None] = lambda session_id, result: None
        """A hook that receives the session id and the data of each `tool/result`."""
        self.unregister_generated_tools: Callable[[], None] = lambda: None
        """A hook that unregisters the generated tools, so that a plugin can register their names."""

    def add_script(self, prompt: str, script: Script) -> None:
        """Run `script` when a user message contains `prompt`, even if a plugin has added surrounding text.

        Scripts for the same prompt run in order, and the last one repeats. If several prompts match, a prefix of the
        message has priority, because the message may quote other prompts. Otherwise the longest prompt is used.
        """
        if prompt not in self._queued_scripts:
            self._prompts_by_prefix.setdefault(prompt[:_PROMPT_PREFIX_LENGTH], []).append(
                (len(self._queued_scripts), prompt)
            )
            self._prefix_lengths.add(min(len(prompt), _PROMPT_PREFIX_LENGTH))
        self._queued_scripts.setdefault(prompt, deque()).append(script or _DEFAULT_SCRIPT)

    def ignore_steering_text(self, steering_text: str) -> None:
        """Prevent the next message that contains `steering_text` from selecting a script, even if a prompt matches."""
        self._ignored_steering_texts.add(steering_text)

    def handle_session_event(self, session_id: str, event: Json) -> None:
        """Update the session's state from `event`. Events are used because they do not depend on host or dialect."""
        if event["type"] == "turn/start":
            self._response_iterators[session_id], self._pending_messages[session_id] = (
                _iter_responses(_DEFAULT_SCRIPT),
                [],
            )
            self._ignored_steering_texts.clear()
        elif event["type"] == "tool/result":
            self.validate_tool_result(session_id, event["data"])
        elif event["type"] == "user/message" and not (is_host_context(event["data"]) or is_compaction_rewrite(event)):
            text = extract_text(event["data"].get("content"))
            if steering_text := max(
                (ignored_text for ignored_text in self._ignored_steering_texts if contains_text(text, ignored_text)),
                key=len,
                default=None,
            ):
                self._ignored_steering_texts.remove(steering_text)
            else:
                self._pending_messages.setdefault(session_id, []).append(text)

    def generate_response(self, session_id: str) -> ModelResponse | Fail:
        """Return the next response for `session_id`. The caller sends the status now, the content after `seconds`."""
        if pending_messages := self._pending_messages.pop(session_id, None):
            self._select_script(session_id, pending_messages)
        responses = self._response_iterators.get(session_id, iter(()))
        while isinstance(response := next(responses, ModelResponse([Say(DEFAULT_FINAL_REPLY)])), Use):
            self._next_token_usage[session_id] = response
        if isinstance(response, Fail):
            return response
        if usage := self._next_token_usage.get(session_id):
            self._next_token_usage[session_id] = replace(usage, tokens=usage.tokens + usage.growth)
            response = replace(response, input_tokens=usage.tokens, output_tokens=usage.output)
        numbered_calls = enumerate(response.calls, start=self._call_counts[session_id] + 1)
        self._call_counts[session_id] += len(response.calls)
        calls_with_ids = [replace(call, id=f"call_{call_number}") for call_number, call in numbered_calls]
        return replace(response, calls=self.prepare_tools(session_id, calls_with_ids))

    def peek_calls(self, session_id: str, claimed_messages: Sequence[Json]) -> Sequence[ToolInvocation]:
        """Return the calls of the next response, without consuming it. `claimed_messages` are not in the log yet."""
        message_texts = [
            extract_text(message.get("content")) for message in claimed_messages if not is_host_context(message)
        ]
        message_texts = [
            text
            for text in message_texts
            if not any(contains_text(text, steering_text) for steering_text in self._ignored_steering_texts)
        ]
        if message_texts and (prompt := self._select_prompt(message_texts)) is not None:
            upcoming_items = _iter_responses(
                self._queued_scripts[prompt][0] if self._queued_scripts[prompt] else self._last_scripts[prompt]
            )
        else:
            self._response_iterators[session_id], upcoming_items = itertools.tee(
                self._response_iterators.get(session_id, ())
            )
        # A failed request is retried within its step.
        responses = (
            item for item in itertools.islice(upcoming_items, _MAX_LOOKAHEAD_ITEMS) if isinstance(item, ModelResponse)
        )
        return next(responses, ModelResponse()).calls

    def _select_script(self, session_id: str, message_texts: Sequence[str]) -> None:
        """Start the script that matches `message_texts` in `session_id`. Without a match, keep the current script."""
        if (prompt := self._select_prompt(message_texts)) is not None:
            if self._queued_scripts[prompt]:
                self._last_scripts[prompt] = self._queued_scripts[prompt].popleft()
            self._response_iterators[session_id] = _iter_responses(self._last_scripts[prompt])

    def _select_prompt(self, message_texts: Sequence[str]) -> str | None:
        matching_prompts = self._find_prompts("\0".join(message_texts))
        return max(
            matching_prompts, key=lambda prompt: (_is_prefix_of_any(prompt, message_texts), len(prompt)), default=None
        )

    def _find_prompts(self, text: str) -> list[str]:
        """Return the prompts in `text`, in insertion order."""
        candidate_prompts = (
            indexed_prompt for prefix in self._find_prefixes(text) for indexed_prompt in self._prompts_by_prefix[prefix]
        )
        return [prompt for _, prompt in sorted(candidate_prompts) if contains_text(text, prompt)]

    def _find_prefixes(self, text: str) -> Iterable[str]:
        """Return the prompt prefixes in `text`. The cost is bounded, however many prompts there are."""
        if len(self._prompts_by_prefix) <= _MAX_SEARCHED_PREFIX_COUNT:
            return [prefix for prefix in self._prompts_by_prefix if prefix in text]
        return self._prompts_by_prefix.keys() & (
            text[start_offset : start_offset + prefix_length]
            for prefix_length in self._prefix_lengths
            for start_offset in range(len(text) - prefix_length + 1)
        )


def _is_prefix_of_any(prompt: str, message_texts: Sequence[str]) -> bool:
    return bool(prompt) and any(message.startswith(prompt) for message in message_texts)


def _iter_responses(script: Script) -> Iterator[ModelResponse | Fail | Use]:
    content: list[ContentAction] = []
    calls: list[ToolInvocation] = []
    same_step: SameStep | None = None
    for action in itertools.chain(_expand_work_actions(script), [EndStep()]):
        if isinstance(action, SameStep):
            same_step = action
            continue
        if isinstance(action, Fail) and content and not calls:
            calls = [_build_invocation(Tool())]
        if (calls and not (same_step and isinstance(action, CallAction))) or (content and isinstance(action, EndStep)):
            yield _build_response(content, calls)
            content, calls = [], []
        if isinstance(action, ContentAction):
            content.append(action)
        elif isinstance(action, CallAction):
            calls.append(_build_invocation(action))
            if same_step and same_step.is_concurrent:
                calls[-2:] = [replace(call, is_concurrent=True) for call in calls[-2:]]
        elif isinstance(action, Use):
            yield action
        elif isinstance(action, Fail):
            yield from itertools.repeat(action) if action.times is None else itertools.repeat(action, action.times)
        same_step = None


def _build_response(content: list[ContentAction], calls: list[ToolInvocation]) -> ModelResponse:
    if not calls and all(isinstance(action, Pause) for action in content):
        content = [*content, Say(DEFAULT_FINAL_REPLY)]
    if content and isinstance(content[0], Pause):
        return ModelResponse(content[1:], calls, seconds=content[0].seconds)
    return ModelResponse(content, calls)


def _expand_work_actions(script: Script) -> Iterator[Action]:
    for action in script:
        if not isinstance(action, Work):
            yield action
            continue
        for call_index in range(math.ceil(action.seconds / action.every)):
            # The latency of the request before each call counts towards the duration.
            tool_seconds = min(action.seconds - call_index * action.every, action.every) - LATENCY_SECONDS
            # Each call has different arguments, because DSH adds a reminder after repeated identical calls.
            yield Tool(arguments={"file_path": f"part-{call_index + 1}.md"}, seconds=max(tool_seconds, 0))


def split_into_deltas(action: ContentAction) -> list[tuple[str, float]]:
    """Split `action` into (text, seconds to wait afterwards) deltas: about one per second, and at least four."""
    if isinstance(action, Pause):
        return [("", action.seconds)]
    if isinstance(action, Think) and not action.seconds:
        return [(action.text, 0)]
    delta_count = min(len(action.text), max(4, int(action.seconds)))
    offsets = (
        [len(action.text) * delta_index // delta_count for delta_index in range(delta_count + 1)] if delta_count else []
    )
    return [
        (action.text[start_offset:end_offset], action.seconds / delta_count)
        for start_offset, end_offset in itertools.pairwise(offsets)
    ]


def _build_invocation(call: CallAction) -> ToolInvocation:
    return ToolInvocation(call, *_build_name_and_arguments(call))


def _build_name_and_arguments(call: CallAction) -> tuple[str, Json]:
    match call:
        case Tool() | Recorded():
            return call.name, dict(call.arguments)
        case NeedApproval():
            return "bash", {
                "command": call.command,
                "description": call.description,
                "sandbox_permissions": "danger-full-access",
                "justification": call.justification,
            }
        case Ask():
            return QUESTION_TOOL, {"questions": [_serialize_question(question) for question in call.questions]}


def _serialize_question(ask: Ask) -> Json:
    options = [_omit_empty_fields(label=label, description=ask.descriptions.get(label)) for label in ask.options]
    return _omit_empty_fields(
        id=ask.id, header=ask.header, question=ask.question, options=options, multi_select=ask.multi_select
    )


def _omit_empty_fields(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
