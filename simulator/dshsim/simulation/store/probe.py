"""Assertions and measurements that compare the host's session store API with the generated files on disk."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from dshsim.cordis import JsError, Json
from dshsim.cordis.objects import to_js_name
from dshsim.errors import NotApplicable, SubjectFault, UpstreamBugError, UsageError
from dshsim.session_files import VERSION_BY_FORMAT
from dshsim.session_files.paths import list_entry_names
from dshsim.simulation.runtime import CaseRuntime
from dshsim.simulation.store.client import CallCost, SeededStore, StoreClient

_MAX_NEW_PROJECT_COUNT = 1000
_MAX_SEARCH_RESULT_COUNT = 100
"""DSH's maximum page size for search results."""


class StoreProbe:
    """Implements the steps that probe the host's session store."""

    def __init__(self, runtime: CaseRuntime, store: SeededStore) -> None:
        self._store = store
        self.calls = StoreClient(runtime, store)
        self._runtime = runtime
        self._record_measurement = runtime.outcome.measurements.append
        self._stat_measurements: list[tuple[int, CallCost]] = []
        """The project count and the cost of each measured `stat` call."""
        self._initial_operation_count: int | None = None

    def expect_located_paths(self) -> None:
        """Assert that every path that `sessionPersistence.locate()` returns exists."""
        located_paths = self._locate_paths()
        existing_count = sum(path.exists() for path in located_paths.values())
        summary = f"{existing_count} of {len(located_paths)} located paths exist"
        self._record_measurement(summary)
        self._record_measurement(f"locate() names: {_format_file_name_counts(located_paths.values())}")
        self._record_measurement(
            f"on disk: {_format_file_name_counts(session.path for session in self.calls.sessions)}"
        )
        if existing_count < len(located_paths):
            raise UpstreamBugError(
                f"expected every path that sessionPersistence.locate() gives to exist\nbut only {summary}"
            )

    def start_projects(self, count: int) -> None:
        """Create `count` project directories, each with one new session."""
        if count > _MAX_NEW_PROJECT_COUNT:
            raise UsageError(f"the project count must be at most {_MAX_NEW_PROJECT_COUNT:,} per step, got {count:,}")
        runtime = self._runtime
        runtime.start()
        first_number = len(list_entry_names(self._store.root))
        for project_number in range(first_number, first_number + count):
            (project_directory := runtime.temporary_directories.workspace / f"project-{project_number}").mkdir()
            runtime.kernel.run_until_complete(runtime.host.web.create_session(cwd=str(project_directory)))
        runtime.wait()

    def measure_stat(self) -> None:
        """Record the cost of `sessionPersistence.stat` for a log in the newest format.

        Older formats require additional file operations.
        """
        stat_session = self.calls.get_method("sessionPersistence.stat")
        session = max(self.calls.sessions, key=lambda session: VERSION_BY_FORMAT[session.format])
        # Warm-up call: DSH validates its root directory once, on the first call.
        stat_session(session.id)
        stat_result, cost = self.calls.measure_call("sessionPersistence.stat", session.id)
        if not stat_result:
            raise UpstreamBugError(f"expected sessionPersistence.stat() to find {session.id}\nbut it gave nothing")
        self._stat_measurements.append((project_count := len(list_entry_names(self._store.root)), cost))
        self._record_measurement(f"stat() with {project_count} project folder(s): {cost}")

    def expect_steady_stat(self, factor: float) -> None:
        """Assert that the last measured `stat` cost is at most `factor` times the first."""
        if len(self._stat_measurements) < 2:
            raise UsageError(f"comparing the cost of stat needs 2 measurements, got {len(self._stat_measurements)}")
        (first_project_count, first_cost), (last_project_count, last_cost) = (
            self._stat_measurements[0],
            self._stat_measurements[-1],
        )
        if last_cost.amount > factor * first_cost.amount:
            raise UpstreamBugError(
                f"expected the cost of sessionPersistence.stat() to grow at most {factor:g} times"
                f"\nbut it grew from {first_cost} with {first_project_count} project folder(s)"
                f" to {last_cost} with {last_project_count}"
            )

    def expect_bulk_listing(self, seconds: float, operations: int) -> None:
        """Assert that the host lists all sessions with their sizes, within a cost limit.

        The limit is `seconds` on a simulated host, and `operations` file operations on a real one.
        """
        log_bytes_by_id = {session.id: session.path.stat().st_size for session in self.calls.sessions}
        for method_path in "sessionPersistence.list", "sessionQuery.list_sessions":
            listed_sessions, cost = self.calls.measure_call(method_path)
            js_method_name, listed_sessions_by_id = to_js_name(method_path), self._index_by_id(listed_sessions)
            if method_path == "sessionPersistence.list" and not any(
                "header" in listed_session for listed_session in listed_sessions
            ):
                raise NotApplicable("this host lists bare headers, without sizes")
            correct_size_count = sum(
                listed_sessions_by_id[session_id].get("sizeBytes") == byte_count
                for session_id, byte_count in log_bytes_by_id.items()
            )
            self._record_measurement(
                f"{js_method_name}() gives {len(log_bytes_by_id)} headers,"
                f" {correct_size_count} of them with their size: {cost}"
            )
            if method_path == "sessionPersistence.list" and correct_size_count < len(log_bytes_by_id):
                raise UpstreamBugError(
                    f"expected {js_method_name}() to give the size of all {len(log_bytes_by_id)} logs"
                    f"\nbut it gave {correct_size_count}"
                )
            cost_limit = CallCost(operations if self.calls.is_real else round(seconds * 1000), cost.unit)
            if cost.amount > cost_limit.amount:
                raise UpstreamBugError(f"expected {js_method_name}() to take at most {cost_limit}\nbut it took {cost}")

    def start_counting(self) -> None:
        if not self.calls.is_real:
            raise NotApplicable("a simulated host charges virtual time, and makes no file operations of DSH's")
        self._initial_operation_count = self.calls.get_total_cost()

    def expect_operations(self, most: int) -> None:
        """Assert that the host has made at most `most` file operations since `start_counting`."""
        if self._initial_operation_count is None:
            raise UsageError("file operations are not being counted. Start counting them in an earlier step.")
        operation_count = self.calls.get_total_cost() - self._initial_operation_count
        self._record_measurement(f"the host made {operation_count} file operations")
        if operation_count > most:
            raise SubjectFault(
                f"expected at most {most} file operations\nbut the host made {operation_count} file operations"
            )

    def expect_search(self, phrase: str) -> None:
        """Assert that `sessionQuery.searchSessions()` finds every readable session that was seeded with `phrase`."""
        expected_ids = {
            session.id for session in self.calls.sessions if phrase in session.planted and not session.is_unmigratable
        }
        if not 0 < len(expected_ids) <= _MAX_SEARCH_RESULT_COUNT:
            raise UsageError(
                f'1 to {_MAX_SEARCH_RESULT_COUNT} stored sessions must mention "{phrase}", got {len(expected_ids)}'
            )
        missing_path_ids = {session_id for session_id, path in self._locate_paths().items() if not path.exists()}
        expectation_message = (
            f'expected sessionQuery.searchSessions() to find the {len(expected_ids)} sessions that mention "{phrase}"'
        )
        try:
            result_page = self.calls.get_method("sessionQuery.search_sessions")(
                {"query": phrase, "limit": _MAX_SEARCH_RESULT_COUNT}
            )
        except JsError as error:
            raise UpstreamBugError(
                f"{expectation_message}\nbut it threw {error.properties.get('code', error.name)}: {error}"
            ) from None
        found_ids = expected_ids & {search_hit["header"]["id"] for search_hit in result_page["items"]}
        self._record_measurement(
            f"the search found {len(found_ids)} of {len(expected_ids)} sessions;"
            f" the located path of {len(found_ids & missing_path_ids)} of those does not exist"
        )
        if found_ids != expected_ids:
            raise UpstreamBugError(f"{expectation_message}\nbut it found {len(found_ids)} of them")

    def _locate_paths(self) -> dict[str, Path]:
        listed_sessions_by_id = self._index_by_id(self.calls.get_method("sessionPersistence.list")())
        locate_session = self.calls.get_method("sessionPersistence.locate")
        return {
            session_id: Path(locate_session(listed_session.get("header", listed_session))["path"])
            for session_id, listed_session in listed_sessions_by_id.items()
        }

    def _index_by_id(self, listed_sessions: list[Json]) -> dict[str, Json]:
        """Return the generated ones of `listed_sessions` by session id. Raise `UpstreamBugError` if one is missing."""
        listed_sessions_by_id, sessions = (
            {listed_session.get("header", listed_session)["id"]: listed_session for listed_session in listed_sessions},
            self.calls.sessions,
        )
        if missing_count := sum(session.id not in listed_sessions_by_id for session in sessions):
            raise UpstreamBugError(
                f"expected the host to list {len(sessions)} stored sessions\nbut it left out {missing_count}"
            )
        return {session.id: listed_sessions_by_id[session.id] for session in sessions}


def _format_file_name_counts(paths: Iterable[Path]) -> str:
    counts_by_file_name = Counter(path.name for path in paths)
    return ", ".join(
        f"{file_name} × {file_count}" for file_name, file_count in sorted(counts_by_file_name.items(), reverse=True)
    )
