"""The workspaces: the directories that the user has opened, and the sessions attached to each."""

import errno
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from dshsim.cordis import JsError, Json, returns_promise
from dshsim.host.simulated.core.session_manager import SessionManager
from dshsim.host.simulated.js_messages import create_system_error, create_type_error, format_iso_timestamp, to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.storage import Workspace


class WorkspaceStore:
    """The state behind the workspace services. Invalid calls raise the same `JsError` as `workspaceRegistry`."""

    def __init__(self, runtime: HostRuntime, session_manager: SessionManager) -> None:
        self.archived_session_ids = runtime.storage.archived_session_ids
        self.subscribers: list[Callable[[Json], None]] = []
        """The callbacks that receive each change as a `workspace/follow` frame."""
        self._runtime = runtime
        self._session_manager = session_manager
        self._workspaces_by_path = runtime.storage.workspaces_by_path
        if runtime.traits.archiving_stops_session:
            runtime.ctx.on("agent/pre-step", self._reject_archived_session_step)
        if runtime.traits.workspaces_have_environments:
            runtime.ctx.on("agent/pre-step", self._log_environment)

    def create(self, path: object, title: str | None = None) -> tuple[Workspace, bool]:
        """Return the workspace for the directory `path`, creating it if necessary, and whether it was created."""
        directory = self._resolve_real_path(path)
        if not directory.is_dir():
            raise JsError(f"cannot create a workspace at '{directory}': path is not a directory")
        if existing_workspace := self._workspaces_by_path.get(str(directory)):
            return existing_workspace, False
        iso_timestamp, title = self._format_current_time(), directory.name if title is None else title
        environment_id = self._runtime.generate_uuid() if self._runtime.traits.workspaces_have_environments else None
        workspace = Workspace(
            self._runtime.generate_uuid(), str(directory), title, iso_timestamp, iso_timestamp, environment_id
        )
        self._workspaces_by_path[workspace.path] = workspace
        if environment_id:
            self._publish_frame(type="environment", environment=workspace.build_environment_view())
        self._publish_frame(type="upsert", workspace=workspace.build_view())
        self._publish_frame(type="order", workspaceIds=[listed_workspace.id for listed_workspace in self.list()])
        return workspace, True

    def create_initial_workspaces(self) -> None:
        """Create a workspace for each working directory of the stored sessions, as DSH does at its first start."""
        headers_by_directory: dict[str, list[Json]] = defaultdict(list)
        stored_headers = (session.header for session in self._session_manager.logs.list_stored_sessions())
        for header in sorted(stored_headers, key=lambda header: -header["createdAt"]):
            headers_by_directory[header.get("cwd", "")].append(header)
        for directory, headers in reversed(headers_by_directory.items()):
            if directory and Path(directory).is_dir():
                workspace, _ = self.create(directory)
                workspace.session_ids += [header["id"] for header in headers]
                workspace.created_at = workspace.updated_at = format_iso_timestamp(headers[0]["createdAt"])

    def get(self, workspace_id: object) -> Workspace | None:
        return next(
            (workspace for workspace in self._workspaces_by_path.values() if workspace.id == workspace_id), None
        )

    def find_by_path(self, path: object) -> Workspace | None:
        return self._workspaces_by_path.get(str(self._resolve_real_path(path)))

    def attach_session(self, workspace: Workspace, session_id: str) -> None:
        if session_id in workspace.session_ids:
            return
        if not (log := self._session_manager.logs.get(to_js_string(session_id))):
            raise JsError(
                f"cannot validate session '{to_js_string(session_id)}': session persistence holds no such session"
            )
        if workspace.environment_id:
            self._require_unattached(session_id)
        elif mismatch_reason := _find_cwd_mismatch(log.header.get("cwd"), workspace.path):
            raise JsError(f"cannot attach session '{session_id}' to workspace '{workspace.path}': {mismatch_reason}")
        workspace.session_ids.insert(0, session_id)
        workspace.updated_at = self._format_current_time()
        self._publish_frame(type="upsert", workspace=workspace.build_view())

    def archive_session(self, session_id: str, *, should_stop: bool = False) -> None:
        """Archive `session_id`. On releases that check for a running turn, `should_stop` cancels that turn."""
        if session_id in self.archived_session_ids:
            return
        error_prefix = f"cannot archive session '{to_js_string(session_id)}'"
        if to_js_string(session_id) not in self._session_manager.logs:
            message = f"{error_prefix}: live sessions and session persistence hold no such session"
            raise JsError(message, name="WorkspaceUnknownSessionError", sessionId=session_id)
        self._runtime.require_no_listeners("workspace/session-stop" if should_stop else "workspace/session-activity")
        driver = self._session_manager.drivers.get(session_id)
        running_driver = (
            driver if driver and driver.phase == "running" and self._runtime.traits.archiving_stops_session else None
        )
        if running_driver and not should_stop:
            message = f"{error_prefix}: the session is active (turn)"
            raise JsError(
                message, name="WorkspaceActiveSessionError", sessionId=session_id, activity=[{"kind": "turn"}]
            )
        self.archived_session_ids.append(session_id)
        self._publish_frame(type="archived", archivedSessionIds=[*self.archived_session_ids])
        if running_driver:
            running_driver.cancel({"kind": "user"}, keep_inbox=False)

    def build_baseline(self) -> Json:
        """Return the result of the legacy `workspace.list`, which is also the first value of `workspace/follow`."""
        pinned_fields: Json = {"pinnedSessionIds": []} if self._runtime.traits.pins_sessions else {}
        workspace_views = [workspace.build_view() for workspace in self.list()]
        environment_fields: Json = {}
        if self._runtime.traits.workspaces_have_environments:
            environment_fields["environments"] = [workspace.build_environment_view() for workspace in self.list()]
        return {
            "items": workspace_views,
            **environment_fields,
            "archivedSessionIds": [*self.archived_session_ids],
            **pinned_fields,
        }

    def list(self) -> list[Workspace]:
        """Return the workspaces, newest first."""
        return [*reversed(self._workspaces_by_path.values())]

    def _require_unattached(self, session_id: str) -> None:
        for owning_workspace in self._workspaces_by_path.values():
            if session_id in owning_workspace.session_ids:
                message = f"cannot attach session '{session_id}': workspace '{owning_workspace.id}' already accounts it"
                raise JsError(message, name="WorkspaceSessionOwnedError", code="WORKSPACE_SESSION_OWNED")

    def _log_environment(self, step_payload: Json, call_next: Callable[[], object]) -> object:
        log = step_payload["agent"]._driver.log
        if step_payload["step"] == 1 and not log.get_latest_data("environment/change"):
            for workspace in self._workspaces_by_path.values():
                if log.id in workspace.session_ids:
                    log.append("environment/change", {"id": workspace.environment_id})
        return call_next()

    def _reject_archived_session_step(self, step_payload: Json, call_next: Callable[[], object]) -> object:
        is_archived = step_payload["agent"]._driver.log.id in self.archived_session_ids
        return returns_promise(lambda: {"kind": "reject"})() if is_archived else call_next()

    def _resolve_real_path(self, path: object) -> Path:
        if not isinstance(path, str):
            raise self._create_path_type_error(path)
        if self._runtime.traits.workspace_path_is_absolute and not Path(path).is_absolute():
            raise create_type_error(f"Workspace path is not fully qualified: '{path}'")
        try:
            if not path:
                raise FileNotFoundError(errno.ENOENT, path)
            return (self._runtime.directories.cwd / path).resolve(strict=True)
        except OSError as error:
            raise create_system_error(error, "realpath", path) from None

    def _create_path_type_error(self, invalid_path: object) -> JsError:
        requires_string = self._runtime.traits.workspace_path_is_absolute
        expected_type = "string" if requires_string else "string or an instance of Buffer or URL"
        actual_type = "undefined" if invalid_path is None else "an instance of Object"
        message = f'The "path" argument must be of type {expected_type}. Received {actual_type}'
        return JsError(message, name="TypeError", code="ERR_INVALID_ARG_TYPE")

    def _publish_frame(self, **frame: object) -> None:
        self._runtime.require_no_listeners("domain/changed")
        for subscriber in self.subscribers:
            subscriber(frame)

    def _format_current_time(self) -> str:
        return format_iso_timestamp(self._runtime.kernel.unix_ms)


def _find_cwd_mismatch(cwd: str | None, workspace_path: str) -> str | None:
    if cwd is None:
        return "its stored header carries no cwd to validate against"
    directory = Path(cwd).resolve()
    if not directory.exists():
        return f"its cwd '{cwd}' does not resolve, so it cannot be validated"
    if not directory.is_dir():
        return f"its cwd '{cwd}' is not a directory"
    return None if str(directory) == workspace_path else f"its cwd resolves to '{directory}'"
