"""The `agent/pre-step` listener with which newer releases send the model the current time every ten minutes."""

from collections.abc import Callable
from typing import Any

from dshsim.cordis import Json, await_value
from dshsim.host.simulated.runtime import HostRuntime

_SOURCE_KIND = "time-context"
_REFRESH_INTERVAL_MS = 600_000


class TimeContextInjector:
    def __init__(self, runtime: HostRuntime) -> None:
        self._runtime = runtime
        self._injection_time_ms_by_session: dict[str, int] = {}
        runtime.event_observers.append(self._handle_event)
        runtime.ctx.on("agent/pre-step", self._inject_time_message, prepend=True)

    def _handle_event(self, session_id: str, event: Json) -> None:
        if event["type"] == "user/message" and event["data"].get("source", {}).get("kind") == _SOURCE_KIND:
            self._injection_time_ms_by_session[session_id] = event["time"]

    async def _inject_time_message(self, step_payload: Json, call_next: Callable[[], Any]) -> Any:
        step_decision, now_ms, driver = (
            await await_value(call_next()),
            self._runtime.kernel.unix_ms,
            step_payload["agent"]._driver,
        )
        is_due = (
            driver.preset is not None
            and now_ms - self._injection_time_ms_by_session.get(driver.log.id, 0) >= _REFRESH_INTERVAL_MS
        )
        if (
            not (is_due and isinstance(step_decision, dict) and "messages" in step_decision)
            or step_payload["signal"].aborted
        ):
            return step_decision
        text = f"The time is {now_ms} ms."
        message_source = {"kind": _SOURCE_KIND, "form": "snapshot", "sections": [{"name": _SOURCE_KIND, "text": text}]}
        message = self._runtime.create_message("user", [{"type": "text", "text": text}], message_source)
        return {**step_decision, "messages": [*step_decision["messages"], message]}
