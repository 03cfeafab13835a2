"""The turn log: turns and tool calls reconstructed from session events, independently of the host type."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from dshsim.cordis import Json
from dshsim.host.turn_fold import TurnFold, normalize_end_reason
from dshsim.kernel import Kernel

QUESTION_TOOL = "ask_user_question"
REPEAT_REMINDER_SOURCE = "repeat-tool-reminder"
STUB_TOOL_SUFFIX = "_recorded"
"""The suffix for the name of a recorded call whose tool dshsim cannot shadow."""


@dataclass(eq=False)
class ToolCall:
    """One tool call in a turn, with its approval decision and result."""

    name: str
    arguments: Json
    started_at: float
    resolved_at: float = math.inf
    """The time of the approval decision or, without one, of the result."""
    result: str | None = None
    """The result text, or None while the tool runs or waits for the user."""
    has_failed: bool = False
    needs_approval: bool = False
    decision: str | None = None
    """The approval outcome: allowed-once, rejected, cancelled or unavailable."""

    @property
    def is_question(self) -> bool:
        return self.name == QUESTION_TOOL

    @property
    def needs_user_input(self) -> bool:
        return self.is_question or self.needs_approval

    @property
    def display_text(self) -> str:
        """The text that must be shown to the user: the question, or the command to approve."""
        return str(
            self.arguments["questions"][0]["question"] if self.is_question else self.arguments.get("command", self.name)
        )

    @property
    def options(self) -> list[str]:
        """The option labels of the first question."""
        return self.options_by_question[0] if self.is_question else []

    @property
    def options_by_question(self) -> list[list[str]]:
        questions = self.arguments["questions"] if self.is_question else ()
        return [[option["label"] for option in question.get("options", ())] for question in questions]

    @property
    def answers(self) -> list[Json]:
        """One `{"selected": [...], "custom": ...}` per question. Empty until the questions are answered."""
        if not self.is_question or self.result is None or self.has_failed:
            return []
        return list(json.loads(self.result)["answers"])

    @property
    def answer(self) -> Json | None:
        return next(iter(self.answers), None)


@dataclass
class Turn:
    """One turn of a session."""

    session_id: str
    number: int
    started_at: float
    prompts: list[str] = field(default_factory=list)
    """The messages from users and plugins in this turn, including steering messages."""
    texts: list[str] = field(default_factory=list)
    """The agent's text in each step that has any."""
    calls: list[ToolCall] = field(default_factory=list)
    ending: str | None = None
    """The end reason: completed, aborted, error or blocked. None while the turn runs."""
    ended_at: float = math.inf
    error: str = ""
    sent_at: float = math.inf
    """The time at which the turn's first message entered the inbox. It may precede `started_at`."""
    timeline: list[str | ToolCall] = field(default_factory=list)
    """The "step" markers, "retry" markers and tool calls, in order."""

    @property
    def pending_user_calls(self) -> list[ToolCall]:
        """The calls that are waiting for an answer or an approval."""
        unresolved_calls = (call for call in self.calls if call.resolved_at == math.inf)
        return [call for call in unresolved_calls if call.needs_user_input]


def get_content_blocks(content: object) -> list[Json]:
    """Return the dict blocks in `content`, which may have any type because DSH logs plugin input unvalidated."""
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def extract_text(content: object) -> str:
    """Return the concatenated text blocks of `content`."""
    return "".join(str(block.get("text", "")) for block in get_content_blocks(content) if block.get("type") == "text")


def get_tool_result(event_data: Json) -> Json:
    """Return the object with `toolCallId`, `content` and `isError` from the `event_data` of a `tool/result`."""
    message = event_data["message"]
    return dict(message if message["role"] == "tool" else message["content"][0])


def is_from_user(message: Json) -> bool:
    return isinstance(message_source := message.get("source"), dict) and message_source.get("kind") == "user"


def is_host_context(message: Json) -> bool:
    """Return whether DSH generated `message` as context or as a reminder."""
    message_source = message["source"] if isinstance(message.get("source"), dict) else {}
    return message_source.get("form") in ("snapshot", "catalog") or REPEAT_REMINDER_SOURCE in (
        message_source.get("kind"),
        message_source.get("plugin"),
    )


class TurnLog:
    """The turns and events of all sessions on a host."""

    def __init__(self, kernel: Kernel) -> None:
        self.turns: list[Turn] = []
        self.events: defaultdict[str, list[Json]] = defaultdict(list)
        """The events, by session id."""
        self.on_prompt: list[Callable[[Turn], None]] = []
        self._kernel = kernel
        self._folds_by_session: dict[str, _LiveTurnFold] = {}

    def record_event(self, session_id: str, event: Json) -> None:
        """Store `event`, apply it to the turns of `session_id`, and add it to the trace."""
        self.events[session_id].append(event)
        if (fold := self._folds_by_session.get(session_id)) is None:
            fold = self._folds_by_session[session_id] = _LiveTurnFold(self, session_id, len(self._folds_by_session) + 1)
        event_summary = fold.apply_event(event, self._kernel.now)
        trace_text = f"session {fold.session_number}: {event_summary or event['type']}"
        self._kernel.trace.record("host", trace_text, event, is_routine=event_summary is None)

    def get_call(self, session_id: str, call_id: str) -> ToolCall | None:
        fold = self._folds_by_session.get(session_id)
        return fold.calls_by_id.get(call_id) if fold else None


class _LiveTurnFold(TurnFold[Turn, float, str]):
    """Adds one session's turns to a `TurnLog`. A handler returns the event's trace line, or None if it is routine."""

    def __init__(self, turn_log: TurnLog, session_id: str, session_number: int) -> None:
        super().__init__()
        self.session_number = session_number
        self.calls_by_id: dict[object, ToolCall] = {}
        """The tool calls, by call id and by approval id."""
        self._turn_log = turn_log
        self._session_id = session_id

    def _start_turn(self, event: Json, timestamp: float) -> Turn:
        turn = Turn(self._session_id, event["data"]["turn"], timestamp)
        self._turn_log.turns.append(turn)
        return turn

    def _create_inbox_entry(self, message: Json, splice: Json, timestamp: float) -> float:
        return timestamp

    def _consume_message(
        self, turn: Turn | None, event: Json, inbox_entry: float | None, timestamp: float
    ) -> str | None:
        if turn is None or is_host_context(event["data"]):
            return None
        turn.prompts.append(extract_text(event["data"].get("content")))
        turn.sent_at = min(turn.sent_at, timestamp if inbox_entry is None else inbox_entry)
        for listener in self._turn_log.on_prompt:
            listener(turn)
        return f"turn {turn.number} takes the message: {turn.prompts[-1]}"

    def _end_turn(self, turn: Turn, event: Json, timestamp: float) -> str:
        end_reason = normalize_end_reason(event["data"]["reason"])
        turn.ending, turn.ended_at = end_reason["kind"], timestamp
        turn.error = end_reason.get("error", {}).get("message", "")
        return f"turn {turn.number} ends: {turn.ending}" + (f" ({turn.error})" if turn.error else "")

    def _handle_other_event(self, turn: Turn | None, event: Json, timestamp: float) -> str | None:
        if turn is None:
            return None
        event_data = event["data"]
        match event["type"]:
            case "assistant/message" if text := extract_text(event_data["message"]["content"]):
                turn.texts.append(text)
                return f"in step {event_data['step']} the agent says: {text}"
            case "step/start":
                turn.timeline.append("step")
            case "tool/call":
                call = ToolCall(event_data["name"], json.loads(event_data["arguments"]), timestamp)
                self.calls_by_id[event_data["callId"]] = call
                turn.calls.append(call)
                turn.timeline.append(call)
                return f"the agent calls {event_data['name']} {event_data['arguments']}"
            case "approval/asked" if turn.calls:
                call = self.calls_by_id.get(event_data.get("callId"), turn.calls[-1])
                self.calls_by_id[event_data["id"]], call.needs_approval = call, True
                return "the call waits for approval"
            case "approval/decided" if turn.calls:
                call = self.calls_by_id.get(event_data["id"], turn.calls[-1])
                call.decision, call.resolved_at = event_data["outcome"], timestamp
                return f"the approval is decided: {event_data['outcome']}"
            case "tool/result":
                tool_result = get_tool_result(event_data)
                call = self.calls_by_id.get(tool_result.get("toolCallId")) or turn.calls[-1]
                call.result, call.has_failed = extract_text(tool_result["content"]), bool(tool_result.get("isError"))
                call.resolved_at = min(call.resolved_at, timestamp)
                return f"{call.name} returns: {call.result}"
            case "llm/retry":
                turn.timeline.append("retry")
                return f"the model fails with {event_data['failure']['code']}; retry {event_data['retry']}"
        return None
