"""Formats a turn's events as one line: "step, retry, read, step, bash (rejected, failed), step, completed"."""

from dshsim.host.turns import STUB_TOOL_SUFFIX, Turn

WAITING_STATUS = "waiting"
_DECISION_LABELS = {"allowed-once": "allowed", None: WAITING_STATUS}


def format_call_summary(tool_name: str, *, needs_approval: bool, decision: str | None, has_failed: bool) -> str:
    status_labels = [_DECISION_LABELS.get(decision) or str(decision)] * needs_approval + ["failed"] * has_failed
    return tool_name.removesuffix(STUB_TOOL_SUFFIX) + f" ({', '.join(status_labels)})" * bool(status_labels)


def format_turn_summary(turn: Turn) -> str:
    summary_parts = [
        timeline_entry
        if isinstance(timeline_entry, str)
        else format_call_summary(
            timeline_entry.name,
            needs_approval=timeline_entry.needs_approval,
            decision=timeline_entry.decision,
            has_failed=timeline_entry.has_failed,
        )
        for timeline_entry in turn.timeline
    ]
    return ", ".join([*summary_parts, turn.ending or (WAITING_STATUS if turn.pending_user_calls else "running")])
