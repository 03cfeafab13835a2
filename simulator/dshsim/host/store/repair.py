"""Crash recovery for session logs that end in an open turn."""

from collections.abc import Sequence

from dshsim.cordis import FrozenObject, create_not_simulated_error


def build_recovery_events(events: Sequence[FrozenObject]) -> list[FrozenObject]:
    """Return the events that DSH appends to close the open turn in `events`, or an empty list if none is open."""
    boundary_events = (event for event in reversed(events) if event["type"] in ("turn/start", "turn/end"))
    if not (turn_start_event := next(boundary_events, None)) or turn_start_event["type"] == "turn/end":
        return []
    turn_events = events[turn_start_event["seq"] :]
    content_blocks = (
        block
        for event in turn_events
        if event["type"] == "assistant/message"
        for block in event["data"]["message"]["content"]
    )
    if sum(block["type"] == "tool-call" for block in content_blocks) > sum(
        event["type"] == "tool/result" for event in turn_events
    ):
        raise create_not_simulated_error("a stored log that ends in the middle of a tool call")
    step_events = [event for event in turn_events if event["type"] in ("step/start", "step/end")]
    closing_events = [
        ("step/end", step_event["data"]) for step_event in step_events[-1:] if step_event["type"] == "step/start"
    ]
    closing_events.append(("turn/end", {"turn": turn_start_event["data"]["turn"], "reason": {"kind": "interrupted"}}))
    timestamp_ms = events[-1]["time"]
    return [
        FrozenObject(type=event_type, seq=seq, time=timestamp_ms, data=event_data)
        for seq, (event_type, event_data) in enumerate(closing_events, len(events))
    ]
