"""DSH's reminder to a model that repeats an identical tool call."""

from dshsim.cordis import Json
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.turns import REPEAT_REMINDER_SOURCE, is_from_user

_REMINDER_REPEAT_COUNTS = (3, 5, 8)


class RepeatedCallDetector:
    def __init__(self, runtime: HostRuntime) -> None:
        self._runtime = runtime
        self._last_call: object = None
        self._repeat_count = 0

    def reset_on_user_message(self, messages: list[Json]) -> None:
        if any(map(is_from_user, messages)):
            self._last_call = None

    def record_call(self, tool_name: str, arguments: Json) -> list[Json]:
        """Count a call of `tool_name` with `arguments`. Return [reminder] at a repeat threshold, else []."""
        self._repeat_count = self._repeat_count + 1 if self._last_call == (tool_name, arguments) else 1
        self._last_call = tool_name, arguments
        if self._repeat_count not in _REMINDER_REPEAT_COUNTS:
            return []
        message_source = self._runtime.build_host_source(REPEAT_REMINDER_SOURCE, REPEAT_REMINDER_SOURCE)
        message_source |= {"form": "notice", "summary": f"{tool_name} × {self._repeat_count}"}
        return [
            self._runtime.create_message(
                "user", [{"type": "text", "text": "You have made that call before."}], message_source
            )
        ]
