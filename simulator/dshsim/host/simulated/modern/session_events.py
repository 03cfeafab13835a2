"""The `api-session/*` events, which clients use to update their session lists."""

from dshsim.cordis import FrozenObject, Json
from dshsim.host.simulated.api.folds import is_prompt_event
from dshsim.host.simulated.api.sessions import SessionApi
from dshsim.host.simulated.core.session import Session


def register_session_event_emitters(session_api: SessionApi) -> None:
    ctx = session_api.runtime.ctx

    def emit_session_added(session: Session) -> None:
        if ctx.has_listeners("api-session/added"):
            ctx.emit("api-session/added", session_api.build_summary(session._log, is_live=True))

    def emit_activity(session_id: str, event: FrozenObject) -> None:
        if is_prompt_event(event):
            ctx.emit("api-session/activity", session_id, event["time"])

    def emit_agent_update(event_suffix: str, payload: Json, event_argument: object) -> None:
        ctx.emit(f"api-session/{event_suffix}", payload["agent"].id, event_argument)

    session_api.runtime.event_observers.append(emit_activity)
    ctx.on("session/created", emit_session_added)
    ctx.on("session/disposed", lambda session: ctx.emit("api-session/removed", session.id))
    ctx.on("agent/status", lambda payload: emit_agent_update("status", payload, payload["status"] == "running"))
    ctx.on("agent/error", lambda payload: emit_agent_update("error", payload, str(payload["error"])))
    if session_api.runtime.traits.reports_agent_availability:
        for event_name in "agent/created", "agent/disposed":
            ctx.on(event_name, lambda payload: emit_session_added(payload["agent"].session))
