"""The latency of session store operations, in virtual time. Measurements: docs/reference/session-store.md."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Concatenate, Protocol

from dshsim.cordis import returns_promise
from dshsim.host.simulated import host_io
from dshsim.host.simulated.core.archive import SessionArchive, StoredSession
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.session_files.paths import list_entry_names

_LOOKUP_MS, _LOOKUP_MS_PER_PROJECT = 1.2, 1.527
_REVISION_MS_PER_SESSION = 0.066
_LIST_MS_PER_SESSION = 2.5
_READ_LATENCY_MS = 5
_CHILD_SEARCH_MS_PER_SESSION = 1.75


class StoreLatencyModel:
    """The accumulated latency of serialized store calls. An initially empty store has zero latency."""

    def __init__(self, runtime: HostRuntime, archive: SessionArchive) -> None:
        self.busy_until_ms = 0
        self.operation_count = 0
        """The cumulative number of file operations that the recorded calls require on real DSH."""
        self._loop = runtime.kernel.loop
        self._traits = runtime.traits
        self._archive = archive
        self._has_zero_latency = not archive.root.exists()
        self._count_entries_cached = functools.lru_cache(1)(self._count_entries)

    def record_stat(self, stored_session: StoredSession | None) -> None:
        self.operation_count += host_io.LOG_STAT_OPERATIONS
        self._add_latency(
            0,
            _REVISION_MS_PER_SESSION * (self._requires_full_scan(stored_session) and self._traits.stat_scans_projects),
        )

    def record_read(self, stored_session: StoredSession | None) -> None:
        self.operation_count += host_io.LOG_READ_OPERATIONS
        self._add_latency(_READ_LATENCY_MS, _CHILD_SEARCH_MS_PER_SESSION * self._requires_full_scan(stored_session))

    def record_list(self) -> None:
        self._count_entries_cached.cache_clear()
        self.operation_count += host_io.STORE_LIST_OPERATIONS
        self._add_latency(0, _LIST_MS_PER_SESSION, includes_lookup=False)

    async def wait_until_idle(self) -> None:
        if self.busy_until_ms > self._loop.now_ms:
            await asyncio.sleep((self.busy_until_ms - self._loop.now_ms) / 1000)

    def _requires_full_scan(self, stored_session: StoredSession | None) -> bool:
        return bool(stored_session and stored_session.has_older_format and self._traits.old_logs_depend_on_all_logs)

    def _add_latency(self, fixed_ms: float, ms_per_session: float, *, includes_lookup: bool = True) -> None:
        if self._has_zero_latency:
            return
        project_count, session_count = self._count_entries_cached(
            self._archive.write_count, self._get_root_fingerprint()
        )
        lookup_ms = _LOOKUP_MS + _LOOKUP_MS_PER_PROJECT * (project_count if self._traits.stat_scans_projects else 1)
        latency_ms = round(fixed_ms + ms_per_session * session_count + lookup_ms * includes_lookup)
        self.busy_until_ms = max(self.busy_until_ms, self._loop.now_ms) + latency_ms

    def _get_root_fingerprint(self) -> tuple[int, int] | None:
        """Return a cache key that changes when a project is added or removed. Recounting per call would be O(n²)."""
        with contextlib.suppress(OSError):
            root_stat = self._archive.root.stat()
            return root_stat.st_mtime_ns, root_stat.st_nlink
        return None

    def _count_entries(self, *cache_key: object) -> tuple[int, int]:
        return len(list_entry_names(self._archive.root)), sum(1 for _ in self._archive.iter_session_directories())


class _HasLatencyModel(Protocol):
    _latency_model: StoreLatencyModel


def with_store_latency[S: _HasLatencyModel, **P, T](
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], asyncio.Future[T]]:
    """Wrap `method` like `returns_promise`, but settle the promise only after the latency that the call recorded."""
    promise_method = returns_promise(method)

    @functools.wraps(method)
    def call_with_latency(self: S, /, *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        previous_busy_until_ms, previous_operation_count = (
            self._latency_model.busy_until_ms,
            self._latency_model.operation_count,
        )
        result_future = promise_method(self, *args, **kwargs)
        if self._latency_model.busy_until_ms == previous_busy_until_ms:
            operation_count = self._latency_model.operation_count - previous_operation_count
            return host_io.settle_after_io(result_future, operation_count) if operation_count else result_future
        delayed_future = result_future.get_loop().create_future()
        delayed_future.get_loop().call_at(
            self._latency_model.busy_until_ms / 1000, host_io.copy_future_result, result_future, delayed_future
        )
        return delayed_future

    return call_with_latency
