"""The ritual: prompts the old session to write its plan and ledger, and detects completion."""

import asyncio
import itertools
from collections.abc import Sequence

from dshsim.cordis import AbortSignal, Context, JsError, Json
from dshsim.roles.hand_over.reference.note_store import NOTE_TOOL_NAME, NoteStore
from dshsim.roles.hand_over.reference.storage import PluginStorage, get_unix_ms

_RITUAL_PROMPT = f"[接续前刷新仪式] Call {NOTE_TOOL_NAME} with kind=plan, and then with kind=handoff. Do nothing else."
_POLL_INTERVAL_SECONDS = 2.5


def build_prompt_request(session_id: str, text: str) -> Json:
    content = [{"type": "text", "text": text}]
    return {"sessionId": session_id, "requestId": f"hand-over-{get_unix_ms()}", "mode": "queue", "content": content}


class RitualRunner:
    max_timeout_seconds = 600

    def __init__(self, ctx: Context, storage: PluginStorage) -> None:
        self.ctx = ctx
        self.storage = storage

    @property
    def timeout_seconds(self) -> float:
        configured_seconds = self.storage.config["autoContinueRefreshTimeoutSeconds"]
        is_valid = 15 <= configured_seconds <= self.max_timeout_seconds
        return float(
            configured_seconds if is_valid else self.storage.default_config["autoContinueRefreshTimeoutSeconds"]
        )

    async def run_ritual(self, session_id: str, cwd: str) -> str:
        """Prompt `session_id` to update the notes of `cwd`, poll until completion or timeout, and return the result."""
        if not self.storage.is_notes_enabled:
            return "handoff-disabled"
        note_store, prompt_request = NoteStore(self.storage, cwd), build_prompt_request(session_id, _RITUAL_PROMPT)
        initial_notes, initial_event_count = (
            (note_store.plan, note_store.ledger),
            len(await self.read_events(session_id) or ()),
        )
        self.storage.write_log_line(f"host refresh ritual → old session {session_id}")
        await self.ctx.get("sessionController").prompt(prompt_request, AbortSignal())
        deadline_unix_ms = get_unix_ms() + self.timeout_seconds * 1000
        while get_unix_ms() < deadline_unix_ms:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            events = await self.read_events(session_id)
            if events is not None and self.is_answered(events[initial_event_count:], prompt_request["requestId"]):
                self.storage.write_log_line("host refresh ritual: ritual processed by old session")
                return "updated"
            if events is None and initial_notes != (note_store.plan, note_store.ledger):
                self.storage.write_log_line("host refresh ritual: material stamp changed (weak criterion)")
                return self.get_fallback_result()
        return self.handle_timeout()

    async def read_events(self, session_id: str) -> Sequence[Json] | None:
        """Return the events of `session_id`, or None if the host cannot provide them."""
        if inspect_session := getattr(self.ctx.get("sessionController"), "inspect", None):
            try:
                return list((await inspect_session(session_id))["events"])
            except JsError:
                return None
        # DSH 0.2.2 removed `inspect`. The old session is live, so read the events from the session object.
        snapshot_events = getattr(self.ctx.get("agents").get(session_id).session, "snapshot_events", None)
        return list(snapshot_events()) if snapshot_events else None

    def is_answered(self, events: Sequence[Json], request_id: str) -> bool:
        """Return whether `events` has a completed turn after the prompt `request_id`. The stopped turn is ignored."""
        ritual_events = itertools.dropwhile(
            lambda event: event["data"].get("source", {}).get("rpcId") != request_id, events
        )
        return any(
            event["type"] == "turn/end" and event["data"]["reason"] == {"kind": "completed"} for event in ritual_events
        )

    def get_fallback_result(self) -> str:
        """Return the ritual's result for the case that the notes changed but the events are unavailable."""
        return "stamp-fallback"

    def handle_timeout(self) -> str:
        self.storage.write_log_line("host refresh ritual: timeout, continuing with current material")
        return "timeout"
