"""The folds that compute each projection of a session from its events.

A fold returns the identical state object unless DSH would count the event as a change.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from dshsim.cordis import Json
from dshsim.host.simulated.core import token_estimates
from dshsim.host.simulated.core.session import SURFACE_EVENTS
from dshsim.host.turns import is_from_user

_PROMPT_PREVIEW_LENGTH, _RESPONSE_PREVIEW_LENGTH = 50, 120
_USAGE_KEY_BY_BUCKET = {
    "uncachedInputTokens": "inputTokens",
    **{name: name for name in ("outputTokens", "cacheReadTokens", "cacheWriteTokens")},
}
_SURFACE_EVENT_TYPES = " ".join(SURFACE_EVENTS)
_STAT_NAMES = ("turns", "steps", "llmMs", "toolMs", "ttftMs", "ttftSteps", "decodeMs", "decodeTokens")
_NO_CONTINUATION: Json = {"admitted": False, "failedAttempt": False, "turnEndSeq": None}
_CONTINUABLE_ERROR_CODES = (
    *("RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT", "EMPTY_RESPONSE", "STREAM_CLOSED", "INVALID_TOOL_ARGUMENTS"),
)


class Fold(NamedTuple):
    """A reducer over events. `event_types` is a space-separated list of the event types that `apply` receives."""

    initial_state: Any
    event_types: str
    apply: Callable[[Any, Json], Any]
    view: Callable[[Any], Any] = lambda state: state


def is_prompt_event(event: Json) -> bool:
    return event["type"] == "user/message" and is_from_user(event["data"])


def _update_state(state: Json, **updated_fields: object) -> Json:
    return state if updated_fields.items() <= state.items() else state | updated_fields


def _apply_list_metadata(state: Json, event: Json) -> Json:
    if event["type"] == "turn/start":
        return _update_state(state, blank=False)
    return _update_state(state, lastPromptAt=event["time"]) if is_prompt_event(event) else state


def _apply_continuation(state: Json, event: Json) -> Json:
    """Fold `event` into `state`, whose `turnEndSeq` is the seq of a `turn/end` that an empty prompt can retry."""
    event_data = event["data"]
    match event["type"]:
        case "user/message":
            is_input = event_data["source"].get("kind") == ("user" if event_data["content"] else "retry")
            return _update_state(state, admitted=True) if is_input and event["surfaceOp"] == "append" else state
        case "step/start" | "assistant/message" | "assistant/attempt":
            return _update_state(state, failedAttempt=event["type"] == "assistant/attempt")
        case "turn/end" if state["admitted"] and state["failedAttempt"]:
            if event_data["reason"].get("error", {}).get("code") in _CONTINUABLE_ERROR_CODES:
                return _NO_CONTINUATION | {"turnEndSeq": event["seq"]}
    return _NO_CONTINUATION


def _apply_inbox_splice(state: Json, event: Json) -> Json:
    splice_data = event["data"]
    message_queue, start_index = state[splice_data["target"]], splice_data["start"]
    new_queue = [
        *message_queue[:start_index],
        *splice_data["inserted"],
        *message_queue[start_index + splice_data.get("removedCount", 0) :],
    ]
    return state | {splice_data["target"]: new_queue}


def _get_usage(event_data: Json) -> Json | None:
    usage: Json | None = event_data.get("chunk", event_data).get("usage")
    return usage


def _apply_token_usage(state: Json, event: Json) -> Json:
    """Add the usage in `event` to `state` once per step, although a chunk and the message may both report it."""
    event_data = event["data"]
    step_key = event_data.get("turn"), event_data.get("step")
    if not (usage := _get_usage(event_data)) or step_key == state["step"]:
        return state
    return {
        "step": step_key,
        "totals": {
            bucket_name: state["totals"][bucket_name] + usage.get(usage_key, 0)
            for bucket_name, usage_key in _USAGE_KEY_BY_BUCKET.items()
        },
    }


def _apply_context_pressure(state: Json, event: Json) -> Json:
    event_data = event["data"]
    if usage := _get_usage(event_data):
        state = _update_state(state, pressureTokens=token_estimates.count_input_tokens(usage), addedTokens=0)
    if event.get("surfaceOp") == "append":
        return _update_state(state, addedTokens=state["addedTokens"] + token_estimates.estimate_event_tokens(event))
    return (
        _update_state(state, contextWindow=event_data.get("contextWindow"))
        if event["type"] == "request/context"
        else state
    )


def _build_context_pressure_view(state: Json) -> Json:
    pressure_view = {
        field_name: state[field_name]
        for field_name in ("contextWindow", "pressureTokens")
        if state.get(field_name) is not None
    }
    return pressure_view | (
        {"projectedTokens": pressure_view["pressureTokens"] + state["addedTokens"]}
        if "pressureTokens" in pressure_view
        else {}
    )


def _apply_context_breakdown(state: Json, event: Json) -> Json:
    if event["type"] == "request/header":
        request_header = event["data"]["header"]
        system_tokens = (
            token_estimates.estimate_system_tokens(request_header)
            if "system" in request_header
            else state["systemTokens"]
        )
        return _update_state(
            state, systemTokens=system_tokens, toolsTokens=token_estimates.estimate_tools_tokens(request_header)
        )
    token_count, is_appended = token_estimates.estimate_event_tokens(event), event["surfaceOp"] == "append"
    if event["type"] == "system/message":
        # A replaced system prompt that remains in the history is added to `messageTokens`.
        state, token_count = _update_state(state, systemTokens=token_count), state["systemTokens"]
    return _update_state(state, messageTokens=state["messageTokens"] + token_count) if is_appended else state


def _find_first_token_time(event: Json) -> int | None:
    event_data = event["data"]
    if "chunk" in event_data:
        return event["time"] if event_data["chunk"]["type"].endswith("-delta") else None
    return next(
        (stream_record["time0"] for stream_record in event_data.get("stream", ()) if "time0" in stream_record), None
    )


def _apply_session_stats(state: Json, event: Json) -> Json:
    def add_to_stats(**increments: int) -> Json:
        return state | {stat_name: state[stat_name] + increment for stat_name, increment in increments.items()}

    event_data, event_time_ms, started_at_ms = event["data"], event["time"], state.get("startedAt")
    match event["type"]:
        case "step/start":
            return state | {"startedAt": event_time_ms, "firstToken": None}
        case "assistant/chunk" | "assistant/attempt" if started_at_ms:
            return _update_state(state, firstToken=state["firstToken"] or _find_first_token_time(event))
        case "assistant/message" if started_at_ms:
            increments = {"llmMs": event_time_ms - started_at_ms}
            if first_token_at_ms := state["firstToken"] or _find_first_token_time(event):
                increments |= {"ttftMs": first_token_at_ms - started_at_ms, "ttftSteps": 1}
                if "usage" in event_data:
                    increments |= {
                        "decodeMs": event_time_ms - first_token_at_ms,
                        "decodeTokens": event_data["usage"]["outputTokens"],
                    }
            return add_to_stats(**increments) | {"startedAt": None}
        case "tool/call":
            return state | {"calledAt": event_time_ms}
        case "tool/result" if state.get("calledAt"):
            return add_to_stats(toolMs=event_time_ms - state["calledAt"]) | {"calledAt": None}
        case "step/end":
            counted_state = add_to_stats(turns=int(state.get("turn") != event_data["turn"]), steps=1)
            return counted_state | {"turn": event_data["turn"], "startedAt": None}
    return state


def _build_preview(content: list[Json], max_length: int) -> str:
    text = " ".join(word for block in content if block.get("type") == "text" for word in block["text"].split())
    return text if len(text) < max_length else text[: max_length - 1].rstrip() + "…"


def _apply_turn_outline(state: Json, event: Json) -> Json:
    event_data, turn_outlines = event["data"], state["turns"]
    match event["type"]:
        case "turn/start":
            turn_outline = {"turn": event_data["turn"], "seq": event["seq"], "prompt": "", "response": ""}
            return {"turns": [*turn_outlines, turn_outline], "draft": ""}
        case "user/message" if turn_outlines and not turn_outlines[-1]["prompt"] and is_prompt_event(event):
            return state | {
                "turns": [
                    *turn_outlines[:-1],
                    turn_outlines[-1] | {"prompt": _build_preview(event_data["content"], _PROMPT_PREVIEW_LENGTH)},
                ]
            }
        case "assistant/message":
            return _update_state(
                state,
                draft=_build_preview(event_data["message"]["content"], _RESPONSE_PREVIEW_LENGTH) or state["draft"],
            )
        case "turn/end" if turn_outlines and state["draft"]:
            return {"turns": [*turn_outlines[:-1], turn_outlines[-1] | {"response": state["draft"]}], "draft": ""}
    return state


def _create_constant_fold(constant_value: object) -> Fold:
    """Return a fold that always yields `constant_value`, for a projection that no simulated event changes."""
    return Fold(constant_value, "", lambda state, event: state)


FOLDS_BY_KEY = {
    "sessionStats": Fold(
        dict.fromkeys(_STAT_NAMES, 0),
        "step/start assistant/chunk assistant/attempt assistant/message tool/call tool/result step/end",
        _apply_session_stats,
        lambda state: {name: state[name] for name in _STAT_NAMES},
    ),
    "title": Fold(None, "session/title", lambda state, event: event["data"]["title"]),
    "goal": _create_constant_fold(None),
    "tokenUsage": Fold(
        {"step": None, "totals": dict.fromkeys(_USAGE_KEY_BY_BUCKET, 0)},
        "assistant/chunk assistant/message",
        _apply_token_usage,
        lambda state: state["totals"],
    ),
    "contextPressure": Fold(
        {"addedTokens": 0},
        f"request/context assistant/chunk {_SURFACE_EVENT_TYPES}",
        _apply_context_pressure,
        _build_context_pressure_view,
    ),
    "contextBreakdown": Fold(
        {"systemTokens": 0, "toolsTokens": 0, "messageTokens": 0},
        f"request/header {_SURFACE_EVENT_TYPES}",
        _apply_context_breakdown,
    ),
    "subagentTiming": Fold({"settledMs": 0}, "turn/start turn/end", lambda state, event: dict(state)),
    "subagent": _create_constant_fold(None),
    "permissions": Fold([], "permission/preset sandbox/mode approval/policy", lambda state, event: [*state, event]),
    "sessionListMetadata": Fold({"blank": True, "lastPromptAt": None}, "turn/start user/message", _apply_list_metadata),
    "conversationContinuation": Fold(
        _NO_CONTINUATION,
        "turn/start step/start user/message assistant/message assistant/attempt turn/end",
        _apply_continuation,
        lambda state: state["turnEndSeq"],
    ),
    "turnOutline": Fold(
        {"turns": [], "draft": ""},
        "turn/start user/message assistant/message turn/end",
        _apply_turn_outline,
        lambda state: state["turns"],
    ),
    "inbox": Fold({"next-turn": [], "next-step": []}, "agent/inbox/spliced", _apply_inbox_splice),
    "actionCards": _create_constant_fold({"decisions": {}, "proposals": {}}),
    "agentTeam": _create_constant_fold({"enabled": False, "tasks": []}),
    "workingDirectoryHost": _create_constant_fold(None),
    "subagentCatalog": _create_constant_fold([]),
    "userQuestions": _create_constant_fold({"active": [], "settled": []}),
}
