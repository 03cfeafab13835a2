"""The diagnostic log and session events of dsh-auto-memory's first acceptance run, in which the ritual timed out."""

from datetime import datetime

DIAGNOSTIC_LOG = """\
2026-09-14T09:36:52.739Z auto-continue armed: sid=session-d2c13583… ratio=0.07 awaitIdle=true
2026-09-14T09:37:37.776Z auto-continue: stopped old turn sid=session-d2c13583…
    at a line of some stack
2026-09-14T09:39:08.082Z host refresh ritual: timeout, continuing with current material
2026-09-14T09:39:08.106Z prev-session pack built: sid=session-d2c13583… msgs=128 contSeq=22
2026-09-14T09:39:08.247Z auto-continue host-executed: new session session-b8f093e4… ritual=timeout stopped=ok
2026-09-14T09:42:49.340Z auto-continue armed: sid=session-b8f093e4… ratio=0.05 awaitIdle=true
"""
OLD_SESSION_ID, NEW_SESSION_ID = "session-d2c13583-0000", "session-b8f093e4-0000"


def build_events(*event_rows):
    """Return session events for `event_rows` of (time, event type, data). Each time is `MM:SS.mmm` after 09:00 UTC."""

    def parse_timestamp_ms(time_text):
        return round(datetime.fromisoformat(f"2026-09-14T09:{time_text}Z").timestamp() * 1000)

    return [
        {"type": event_type, "seq": seq, "time": parse_timestamp_ms(time_text), "data": event_data}
        for seq, (time_text, event_type, event_data) in enumerate(event_rows)
    ]


def build_turn_rows(start_time, prompt_text, *output_rows, end=None, kind="completed"):
    """Return the event rows of a turn with `prompt_text`. The turn is still running if `end` is None."""
    user_message = {"content": [{"type": "text", "text": prompt_text}], "source": {"kind": "user"}}
    end_rows = [(end, "turn/end", {"reason": {"kind": kind}})] if end else []
    return [(start_time, "turn/start", {}), (start_time, "user/message", user_message), *output_rows, *end_rows]


ABORTED_TURN_ROWS = build_turn_rows("36:00.000", "work", end="37:20.000", kind="aborted")
FAILED_RITUAL_ROWS = build_turn_rows(
    "37:37.778", "[接续前刷新仪式]", ("37:45.000", "llm/retry", {}), end="38:38.450", kind="error"
)
_NOTE_CALL_ROWS = [("41:01.529", "tool/call", {"name": "memory_note_pre"})] * 2
LATE_RITUAL_ROWS = build_turn_rows("40:58.000", "继续", *_NOTE_CALL_ROWS, end="41:03.000")
