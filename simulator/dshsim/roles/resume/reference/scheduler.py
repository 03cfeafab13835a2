"""Per-session scheduling: resumes a failed turn, and cancels and restarts a turn that loops."""

import asyncio
import contextlib
import math
from collections.abc import Mapping
from typing import Any

from dshsim.cordis import Context, JsError, Json

_MESSAGE_ID_PREFIX = "resume-"
_TRANSIENT_STATUS_CODES = (408, 429, *range(500, 600))
LOOP_CANCEL_CAUSE = {"kind": "hook", "reason": "the agent repeats itself"}


class ResumeScheduler:
    def __init__(self, ctx: Context, config: Mapping[str, Any], session_id: str) -> None:
        self.ctx, self.config, self.session_id = ctx, config, session_id
        self.consecutive_resume_count = 0
        self.last_sent_at = -math.inf
        self.resume_timer: asyncio.TimerHandle | None = None
        self.repetitions_by_kind: dict[str, tuple[object, int]] = {}
        """The latest message and the latest tool call, each with its number of consecutive occurrences."""
        self._last_tool_call: object = None

    @property
    def now(self) -> float:
        return asyncio.get_running_loop().time()

    def handle_event(self, event_type: str, event_data: Json) -> None:
        match event_type:
            case "turn/start":
                self.repetitions_by_kind = {}
                self.cancel_timer()
            case "user/message" if self.is_user_message(event_data):
                self.handle_user_message()
            case "assistant/message":
                content_blocks = event_data["message"]["content"]
                if text := "".join(block["text"] for block in content_blocks if block["type"] == "text"):
                    self.record_repetition("message", text)
            case "tool/call":
                self._last_tool_call = event_data["name"], event_data["arguments"]
            case "tool/result":
                self.record_repetition("call", self._last_tool_call)
            case "turn/end":
                self.handle_turn_end(event_data["reason"] or {})

    def is_user_message(self, message: Json) -> bool:
        """Return whether the user sent `message`.

        The plugin's messages also have the source kind "user". Their id prefix identifies them, even after a reload.
        """
        return bool(message["source"]["kind"] == "user" and not message["id"].startswith(_MESSAGE_ID_PREFIX))

    def handle_user_message(self) -> None:
        self.consecutive_resume_count = 0

    def handle_turn_success(self) -> None:
        self.consecutive_resume_count = 0

    def handle_turn_end(self, end_reason: Json) -> None:
        if end_reason.get("kind") == "completed":
            self.handle_turn_success()
        elif end_reason.get("reason") == LOOP_CANCEL_CAUSE:
            self.schedule_resume(self.config["loop_text"])
        elif self.should_resume(end_reason):
            self.schedule_resume(self.config["text"])

    def should_resume(self, end_reason: Json) -> bool:
        return end_reason.get("error", {}).get("status") in _TRANSIENT_STATUS_CODES

    def compute_cooldown_seconds(self) -> float:
        return float(
            min(
                self.config["cooldown"] * self.config["factor"] ** self.consecutive_resume_count, self.config["ceiling"]
            )
        )

    def schedule_resume(self, text: str) -> None:
        """Send `text` after the grace period and the cooldown, unless the consecutive resume limit is reached."""
        if self.consecutive_resume_count < self.config["limit"]:
            delay_seconds = max(self.config["grace"], self.last_sent_at + self.compute_cooldown_seconds() - self.now)
            self.resume_timer = asyncio.get_running_loop().call_later(delay_seconds, self.send_resume_message, text)

    def cancel_timer(self) -> None:
        if self.resume_timer:
            self.resume_timer.cancel()

    def send_resume_message(self, text: str) -> None:
        if agent := self.ctx.get("agents").get(self.session_id):
            self.consecutive_resume_count += 1
            self.last_sent_at, message_id = self.now, f"{_MESSAGE_ID_PREFIX}{self.session_id}-{self.now:.3f}"
            content = [{"type": "text", "text": text}]
            agent.followup({"id": message_id, "role": "user", "content": content, "source": {"kind": "user"}})

    def record_repetition(self, repetition_kind: str, value: object) -> None:
        """Count consecutive occurrences of `value` for `repetition_kind`. Cancel the turn at the configured limit."""
        previous_value, repetition_count = self.repetitions_by_kind.get(repetition_kind, (None, 0))
        repetition_count = repetition_count + 1 if value == previous_value else 1
        self.repetitions_by_kind[repetition_kind] = value, repetition_count
        if repetition_count >= self.config["repeats"]:
            self.cancel_turn()

    def cancel_turn(self) -> None:
        """Cancel the looping turn. A failed cancellation is retried at the next repetition."""
        if agent := self.ctx.get("agents").get(self.session_id):
            with contextlib.suppress(JsError):
                agent.cancel(LOOP_CANCEL_CAUSE, {"keepInbox": True})
