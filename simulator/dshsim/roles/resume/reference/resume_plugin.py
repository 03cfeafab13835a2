"""The plugin class, which owns a `ResumeScheduler` per session and recovers turns that failed before start-up."""

from collections.abc import Mapping
from typing import Any

from dshsim.cordis import Context, Json
from dshsim.roles.resume.reference.scheduler import ResumeScheduler


class ResumePlugin:
    def __init__(
        self, ctx: Context, config: Mapping[str, Any], scheduler_class: type[ResumeScheduler] = ResumeScheduler
    ) -> None:
        self.ctx, self.config = ctx, config
        self._scheduler_class = scheduler_class
        self._schedulers_by_session: dict[str, ResumeScheduler] = {}

    async def start(self) -> None:
        self.ctx.on("session/event", self.handle_session_event)
        self.ctx.effect(lambda: self.stop)
        for session_record in await self.ctx.get("sessionQuery").list_sessions():
            await self.recover_session(session_record["header"]["id"], is_live=session_record["live"])

    def stop(self) -> None:
        for scheduler in self._schedulers_by_session.values():
            scheduler.cancel_timer()

    def handle_session_event(self, session: Any, event: Json) -> None:
        self.get_scheduler(session.id).handle_event(event["type"], event["data"])

    def get_scheduler(self, session_id: str) -> ResumeScheduler:
        if session_id not in self._schedulers_by_session:
            self._schedulers_by_session[session_id] = self._scheduler_class(self.ctx, self.config, session_id)
        return self._schedulers_by_session[session_id]

    async def recover_session(self, session_id: str, *, is_live: bool) -> None:
        """Schedule a resume if the last turn of `session_id` failed. Load the session first unless `is_live`."""
        events = (await self.ctx.get("sessionQuery").read_session(session_id))["events"]
        latest_data_by_type = {event["type"]: event["data"] for event in events}
        turn_end_data, scheduler = latest_data_by_type.get("turn/end"), self.get_scheduler(session_id)
        if (
            turn_end_data
            and turn_end_data["turn"] == latest_data_by_type["turn/start"]["turn"]
            and scheduler.should_resume(turn_end_data["reason"] or {})
        ):
            if not is_live:
                # DSH does not load stored sessions automatically.
                model_route = {
                    key: latest_data_by_type["request/header"]["header"]["config"][key] for key in ("provider", "model")
                }
                await self.ctx.get("agents").resume({"resumeSessionId": session_id, "agentOptions": model_route})
            scheduler.schedule_resume(self.config["text"])
