"""The `sessionProjectionCache` service, which returns each session's projections as of its last checkpoint."""

from typing import Any

from dshsim.cordis import FrozenObject, JsError, Json, Service
from dshsim.host.simulated.core.log_writer import CHECKPOINT_EVENT_COUNT
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.core.session_manager import SessionManager
from dshsim.host.simulated.js_messages import create_type_error, create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.storage import Checkpoint

_IDENTITY_KEYS = ("createdAt", "cwd")


class ProjectionCache(Service):
    """The checkpoint cache. A checkpoint stores only an event count; projections are folded from the log on read."""

    def __init__(self, runtime: HostRuntime, session_manager: SessionManager) -> None:
        super().__init__(*runtime.get_host_object_args("sessionProjectionCache"))
        self._runtime = runtime
        self._session_manager = session_manager
        self._checkpoints = runtime.storage.checkpoints_by_session
        self._truncated_logs: dict[Checkpoint, SessionLog] = {}
        runtime.event_observers.append(self._handle_event)
        for event_name in "session/disposed", *(["session/created"] if runtime.traits.caches_new_session else []):
            runtime.ctx.on(event_name, lambda session: self._schedule_checkpoint(session._log))

    def cached_snapshot(self, header: Any = None, *args: Any) -> Json | None:
        if header is None:
            raise create_undefined_property_error("id")
        parameter_names = self._runtime.traits.cached_snapshot_parameters
        arguments_by_name = dict(zip(parameter_names, args, strict=False))
        if "inheritedEventCount" in parameter_names:
            _check_inherited_event_count(arguments_by_name.get("inheritedEventCount"))
        checkpoint = self._checkpoints.get(header.get("id"))
        if checkpoint is None or any(checkpoint.header.get(key) != header.get(key) for key in _IDENTITY_KEYS):
            return None
        projection_store = self._runtime.services["sessionProjections"]._projection_store
        snapshot: Json = projection_store.build_snapshot(
            self._get_truncated_log(checkpoint), arguments_by_name.get("keys")
        )
        return snapshot if snapshot["values"] else None

    def _handle_event(self, session_id: str, event: FrozenObject) -> None:
        last_checkpoint = self._checkpoints.get(session_id)
        uncached_event_count = event["seq"] + 1 - (last_checkpoint.event_count if last_checkpoint else 0)
        if event["type"] == "turn/end" or uncached_event_count == CHECKPOINT_EVENT_COUNT:
            self._schedule_checkpoint(self._session_manager.logs[session_id])

    def _schedule_checkpoint(self, log: SessionLog) -> None:
        """Capture a checkpoint of `log`, and publish it after a simulated disk write, as DSH does."""
        checkpoint = Checkpoint(log.header, len(log.events))
        self._runtime.kernel.loop.call_later(0.001, self._checkpoints.__setitem__, log.id, checkpoint)

    def _get_truncated_log(self, checkpoint: Checkpoint) -> SessionLog:
        if checkpoint not in self._truncated_logs:
            log = self._session_manager.logs.get(checkpoint.header["id"])
            events = log.events[: checkpoint.event_count] if log else []
            self._truncated_logs[checkpoint] = SessionLog(self._runtime, checkpoint.header, events)
        return self._truncated_logs[checkpoint]


def _check_inherited_event_count(inherited_event_count: object) -> None:
    if type(inherited_event_count) is not int or inherited_event_count < 0:
        raise create_type_error(
            f"SessionLogOffset must be a non-negative safe integer, got {to_js_string(inherited_event_count)}"
        )
    if inherited_event_count:
        raise JsError("unseeded projection-cache identity inherited event count must be 0")
