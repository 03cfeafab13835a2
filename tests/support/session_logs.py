"""Builders for small DSH session logs."""

from dshsim.session_files import encode_batch_frame, encode_header_frame

HEADER = {"version": 4, "id": "session-secretid", "createdAt": 0, "cwd": "/home/secretcwd"}


def build_turn_events(prompt="hello", *, start_seconds=0, result="ok", steps=1, extra=()):
    """Return the events of a turn at `start_seconds`: `prompt`, the `extra` events, and `steps` tool calls."""

    def build_assistant_event(*content):
        return "assistant/message", {"message": {"content": content}}

    user_message = {"id": prompt, "content": [{"type": "text", "text": prompt}], "source": {"kind": "user"}}
    events = [("agent/inbox/spliced", {"target": "next-turn", "inserted": [user_message]}), ("turn/start", {})]
    events += [("step/start", {}), ("user/message", user_message), *extra]
    for step_index in range(steps):
        tool_message = {"role": "tool", "toolCallId": "c", "content": [{"type": "text", "text": result}]}
        events += [
            build_assistant_event(),
            ("tool/call", {"callId": "c", "name": "read", "arguments": f'{{"offset": {step_index}}}'}),
            ("tool/result", {"message": tool_message}),
            ("step/start", {}),
        ]
    events += [
        build_assistant_event({"type": "text", "text": f"Done with {prompt}."}),
        ("turn/end", {"reason": {"kind": "completed"}}),
    ]
    return [
        {"type": event_type, "seq": 0, "time": start_seconds * 1000, "data": event_data}
        for event_type, event_data in events
    ]


def write_log(path, *event_batches):
    """Write a format 4 log with one frame for each of `event_batches` to `path`, and return `path`."""
    path.write_bytes(encode_header_frame(HEADER) + b"".join(encode_batch_frame(events, 4) for events in event_batches))
    return path
