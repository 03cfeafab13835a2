"""Indexes a machine's session files, and lazily reads the events that the hand-over evaluation needs."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dshsim.cordis import Json
from dshsim.errors import UsageError
from dshsim.session_files import LogReader, find_newest_log
from dshsim.session_files.paths import list_entry_names

_RELEVANT_EVENT_TYPES = {
    *("agent/inbox/spliced", "turn/start", "user/message", "assistant/message", "tool/call", "turn/end"),
    *("request/header", "step/end"),
}
_YEAR_3000_MS = 32_503_680_000_000


class _TurnEndReason(msgspec.Struct):
    kind: str


class _QueuedMessage(msgspec.Struct):
    id: str | int | None = None


class _EventData(_QueuedMessage, omit_defaults=True):
    name: str | None = None
    interrupted: Any = None
    inserted: list[_QueuedMessage] = []
    source: Any = None


class _SessionEvent(msgspec.Struct):
    type: str
    seq: int
    time: Annotated[float, msgspec.Meta(ge=0, le=_YEAR_3000_MS)]
    data: _EventData


class SessionLogIndex:
    def __init__(self, search_paths: Sequence[Path]) -> None:
        """Index `search_paths`: session files, session directories, or their ancestors up to DSH's home.

        If several paths contain the same session, the first takes precedence.
        """
        self.warnings: dict[str, None] = {}
        self._paths_by_session_id: dict[str, Path] = {}
        for path in reversed(search_paths):
            self._paths_by_session_id |= (
                dict(_iter_session_logs(path, depth=3)) if path.is_dir() else {LogReader(path).header["id"]: path}
            )
        self._read_cached_events = functools.lru_cache(maxsize=4)(self._read_relevant_events)

    def read_session_events(self, *session_ids: str) -> dict[str, list[Json]]:
        """Return the events of each of `session_ids`. An id may be a prefix, as in a log excerpt."""
        events_by_session_id = {}
        for session_id in filter(None, session_ids):
            matching_ids = (
                [session_id]
                if session_id in self._paths_by_session_id
                else [indexed_id for indexed_id in self._paths_by_session_id if indexed_id.startswith(session_id)]
            )
            if len(matching_ids) == 1:
                events_by_session_id[session_id] = self._read_cached_events(self._paths_by_session_id[matching_ids[0]])
            else:
                cause = f"{len(matching_ids)} sessions begin with that" if matching_ids else "no session file was found"
                warning = f"{session_id}: {cause}, so only the plugin's log is used. Specify its file with --session."
                self.warnings[warning] = None
        return events_by_session_id

    def read_latest_session_events(self) -> list[Json]:
        """Return the events of the most recently modified session."""
        path = max(self._paths_by_session_id.values(), key=lambda path: path.stat().st_mtime, default=None)
        return self._read_cached_events(path) if path else []

    def _read_relevant_events(self, path: Path) -> list[Json]:
        reader = LogReader(path)
        events = [_extract_relevant_fields(event, path) for event in reader if event["type"] in _RELEVANT_EVENT_TYPES]
        self.warnings |= {reader.warning: None} if reader.warning else {}
        return events


def _extract_relevant_fields(event: Json, path: Path) -> Json:
    try:
        reduced_event: Json = msgspec.to_builtins(msgspec.convert(event, _SessionEvent))
        if event["type"] == "user/message":
            reduced_event["data"]["content"] = event["data"].get("content")
        if event["type"] == "turn/end" and (reason := event["data"].get("reason")):
            reduced_event["data"]["reason"] = {"kind": msgspec.convert(reason, _TurnEndReason).kind}
    except msgspec.ValidationError as error:
        cause = f"the {event['type']} at seq {event['seq']} is not as DSH writes it: {error}"
        raise UsageError(f"{path}: {cause}. Take a new copy.") from None
    return reduced_event


def _iter_session_logs(directory: Path, depth: int) -> Iterator[tuple[str, Path]]:
    """Yield the id and path of each session file at most `depth` levels below `directory`.

    DSH names a session's directory by its id, which avoids opening thousands of files. Near the search root the
    directory may be a renamed copy, so the id is read from the file's header.
    """
    try:
        if (directory / "sessions").is_dir():
            directory = directory / "sessions"
        if newest_log := find_newest_log(directory):
            path = directory / newest_log[1]
            yield directory.name if depth < 2 else LogReader(path).header["id"], path
        elif depth:
            for entry_name in list_entry_names(directory):
                yield from _iter_session_logs(directory / entry_name, depth - 1)
    except OSError as error:
        raise UsageError(f"{directory}: {error.strerror}. Specify each session file with --session.") from None
