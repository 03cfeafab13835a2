"""The `sessionTitle` service."""

from dshsim.cordis import FrozenObject, JsError, Service, read_only
from dshsim.host.simulated.core.session import Session, SessionLog
from dshsim.host.simulated.core.title_generator import sanitize_title
from dshsim.host.simulated.runtime import HostRuntime


def build_title_record(event: FrozenObject) -> FrozenObject:
    return FrozenObject(**event["data"], eventSeq=event["seq"], updatedAt=event["time"])


class SessionTitleService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("sessionTitle"))

    @read_only
    def get(self, session: Session) -> FrozenObject | None:
        event = session._log.get_latest_event("session/title")
        return build_title_record(event) if event else None

    def rename(self, session: Session, title: str) -> FrozenObject:
        return self._rename_session(session._log, title)

    def _rename_session(self, log: SessionLog, title: str) -> FrozenObject:
        """Append `title` to `log` and return `{title, messageSeqs, source, eventSeq, updatedAt}`."""
        if log.agent is None:
            raise JsError(f'session "{log.id}" is not live in this store')
        if not (sanitized_title := sanitize_title(title)):
            raise JsError("session title must contain visible characters", name="SessionTitleInvalidError")
        return build_title_record(
            log.append("session/title", {"title": sanitized_title, "messageSeqs": [], "source": {"kind": "user"}})
        )
