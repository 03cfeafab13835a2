"""The writer that stores a live session's log with DSH's timing."""

import asyncio
import contextlib
import os
from collections.abc import Iterator

from dshsim.cordis import FrozenObject, JsError
from dshsim.host.simulated.core.archive import SessionArchive, StoredSession
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.js_messages import create_system_error
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.store.repair import build_recovery_events
from dshsim.session_files import (
    BATCH_WINDOW_MS,
    append_frames,
    create_log,
    encode_batch_frame,
    encode_header_frame,
    touch_lock_file,
)

CHECKPOINT_EVENT_COUNT = 200


class LogWriter:
    """Writes a batch of events when the batch window expires, when the log is flushed, and at a checkpoint.

    DSH's projection cache creates a checkpoint for a new session, at the end of a turn, and every
    `CHECKPOINT_EVENT_COUNT` events.
    """

    def __init__(
        self, runtime: HostRuntime, archive: SessionArchive, log: SessionLog, resumed_session: StoredSession | None
    ) -> None:
        self._runtime, self._archive, self._log = runtime, archive, log
        self._path = archive.get_log_path(log.header)
        self._written_event_count = 0
        self._file_exists = False
        self._unawaited_write_timestamp_ms: int | None = None
        self._checkpoint_event_count = len(log.events)
        self._batch_timer: asyncio.TimerHandle | None = None
        self._has_id_collision = not resumed_session and archive.get(log.id) is not None
        if resumed_session:
            self._resume_stored_log(resumed_session)

    @property
    def is_pending(self) -> bool:
        """Whether the host treats the session as not yet stored. DSH does not await a new session's checkpoint."""
        return not self._file_exists or self._unawaited_write_timestamp_ms == self._runtime.kernel.unix_ms

    @property
    def has_unwritten_events(self) -> bool:
        return self._written_event_count < len(self._log.events)

    def open(self) -> None:
        """Start storing a session that has become live. Events logged during its setup are written immediately."""
        traits, kernel = self._runtime.traits, self._runtime.kernel
        if traits.stores_header_first:
            self._unawaited_write_timestamp_ms = None if self._file_exists else kernel.unix_ms
        self.write_ignoring_errors()
        if traits.stores_session_immediately and not traits.stores_header_first:
            self._unawaited_write_timestamp_ms = None if self._file_exists else kernel.unix_ms
            kernel.loop.call_soon(self.write_ignoring_errors)

    def schedule_write(self, event: FrozenObject) -> None:
        loop, event_count = self._runtime.kernel.loop, event["seq"] + 1
        if event["type"] == "turn/end" or event_count - self._checkpoint_event_count >= CHECKPOINT_EVENT_COUNT:
            self._checkpoint_event_count = event_count
            loop.call_soon(self.write_ignoring_errors)
        elif self._batch_timer is None:
            self._batch_timer = loop.call_later(BATCH_WINDOW_MS / 1000, self.write_ignoring_errors)

    def flush(self) -> None:
        self._unawaited_write_timestamp_ms = None
        self._write_batch()

    def write_ignoring_errors(self) -> None:
        """Write the pending batch and suppress `JsError`. The next `flush` fails again and raises to its caller."""
        with contextlib.suppress(JsError):
            self._write_batch()

    def _write_batch(self) -> None:
        log = self._log
        if self._batch_timer:
            self._batch_timer.cancel()
            self._batch_timer = None
        if self._has_id_collision:
            raise JsError(
                f'session "{log.id}" already has a persisted log on disk that does not match this live session'
                " (id collision)"
            )
        if log.first_unwritable_seq is not None:
            raise JsError("format v4 message requires a producer-owned source kind", name="SessionFormatError")
        self._write_events(log.events[self._written_event_count :])

    def _resume_stored_log(self, stored_session: StoredSession) -> None:
        """Prepare the log of `stored_session` for appending.

        Copy a log in an older format to this release's format, truncate a torn write, and end an open turn.
        """
        read_result = self._archive.read(stored_session)
        if stored_session.has_older_format:
            self._write_events(read_result.events)
        else:
            self._file_exists, self._written_event_count = True, len(read_result.events)
            if self._runtime.traits.stored_session_has_single_writer:
                touch_lock_file(self._path, self._runtime.kernel.unix_ms)
            if read_result.torn_write_offset is not None:
                with _convert_os_errors():
                    os.truncate(self._path, read_result.torn_write_offset)
                self._written_event_count = len(
                    self._archive.read(self._archive.require_session(stored_session.id)).events
                )
        self._write_events(
            [*read_result.events[self._written_event_count :], *build_recovery_events(read_result.events)]
        )

    def _write_events(self, events: list[FrozenObject]) -> None:
        traits, now_ms = self._runtime.traits, self._runtime.kernel.unix_ms
        if not events and (self._file_exists or not traits.stores_header_first):
            return
        batch_frame = encode_batch_frame(events, traits.log_format, use_ranges=traits.writes_ranges) if events else b""
        with _convert_os_errors():
            if self._file_exists:
                append_frames(self._path, batch_frame, now_ms)
            else:
                initial_frames = encode_header_frame(self._log.header) + batch_frame
                create_log(self._path, initial_frames, now_ms, has_lock_file=traits.stored_session_has_single_writer)
        self._file_exists = True
        self._written_event_count += len(events)
        self._archive.write_count += 1


@contextlib.contextmanager
def _convert_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise create_system_error(error, "open", error.filename) from None
