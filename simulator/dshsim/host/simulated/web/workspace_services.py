"""The `workspaceRegistry` and `workspaceController` services."""

import functools
from typing import Any

from dshsim.cordis import AbortSignal, HostObject, JsError, Json, Service, constant, read_only, returns_promise
from dshsim.host.simulated.host_io import WORKSPACE_CREATE_OPERATIONS, returns_promise_after_io
from dshsim.host.simulated.js_messages import (
    create_remote_error,
    create_undefined_property_error,
    require_not_aborted,
    to_js_string,
)
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.storage import Workspace
from dshsim.host.simulated.subscription import Subscription
from dshsim.host.simulated.web.environments import EnvironmentRegistry
from dshsim.host.simulated.web.workspace_store import WorkspaceStore


class WorkspaceObject(HostObject):
    def __init__(self, runtime: HostRuntime, workspace_store: WorkspaceStore, workspace: Workspace) -> None:
        super().__init__(*runtime.get_host_object_args("workspace"))
        self._workspace_store = workspace_store
        self._workspace = workspace

    id = constant(lambda self: self._workspace.id)
    path = constant(lambda self: self._workspace.path)
    default_environment_id = constant(lambda self: self._workspace.environment_id)
    title = constant(lambda self: self._workspace.title)
    created_at = constant(lambda self: self._workspace.created_at)
    updated_at = property(lambda self: self._workspace.updated_at)
    session_ids = property(lambda self: [*self._workspace.session_ids])

    @returns_promise
    def attach_session(self, session_id: str) -> None:
        self._workspace_store.attach_session(self._workspace, session_id)


class WorkspaceRegistry(Service):
    def __init__(self, runtime: HostRuntime, workspace_store: WorkspaceStore) -> None:
        super().__init__(*runtime.get_host_object_args("workspaceRegistry"))
        self._runtime = runtime
        self._workspace_store = workspace_store
        self._host_objects: dict[Workspace, WorkspaceObject] = {}

    @functools.cached_property
    def _environments(self) -> EnvironmentRegistry:
        return EnvironmentRegistry(self._runtime, self._workspace_store)

    @property
    def environments(self) -> EnvironmentRegistry:
        return self._environments

    @property
    @read_only
    def archived_session_ids(self) -> list[str]:
        return [*self._workspace_store.archived_session_ids]

    @returns_promise_after_io(WORKSPACE_CREATE_OPERATIONS)
    def create(self, path: object, title: str | None = None) -> WorkspaceObject:
        return self._get_host_object(self._workspace_store.create(path, title)[0])

    @read_only
    def get(self, workspace_id: object) -> WorkspaceObject | None:
        workspace = self._workspace_store.get(workspace_id)
        return self._get_host_object(workspace) if workspace else None

    @returns_promise
    def resolve_by_path(self, path: object) -> WorkspaceObject | None:
        workspace = self._workspace_store.find_by_path(path)
        return self._get_host_object(workspace) if workspace else None

    @returns_promise
    def archive_session(self, session_id: str, options: Json | None = None) -> None:
        self._workspace_store.archive_session(session_id, should_stop=(options or {}).get("stopActivity") is True)

    @read_only
    def list(self) -> list[WorkspaceObject]:
        return [*map(self._get_host_object, self._workspace_store.list())]

    def _get_host_object(self, workspace: Workspace) -> WorkspaceObject:
        if workspace not in self._host_objects:
            self._host_objects[workspace] = WorkspaceObject(self._runtime, self._workspace_store, workspace)
        return self._host_objects[workspace]


class WorkspaceController(Service):
    def __init__(self, runtime: HostRuntime, workspace_store: WorkspaceStore) -> None:
        super().__init__(*runtime.get_host_object_args("workspaceController"))
        self._workspace_store = workspace_store

    @returns_promise_after_io(WORKSPACE_CREATE_OPERATIONS)
    def create(self, request: Any) -> Json:
        if request is None:
            raise create_undefined_property_error("path")
        path_fields = {"path": request["path"]} if isinstance(request, dict) and "path" in request else {}
        try:
            workspace, is_new = self._workspace_store.create(path_fields.get("path"))
        except JsError as error:
            message = f'cannot create a Workspace at "{to_js_string(path_fields.get("path"))}": {error}'
            raise create_remote_error("workspace/invalid-path", message, **path_fields) from None
        return {"workspace": workspace.build_view(), "created": is_new}

    def follow(self, signal: AbortSignal | None = None) -> Subscription:
        return _WorkspaceSubscription(self._workspace_store, signal)


class _WorkspaceSubscription(Subscription):
    """The result of `follow()`. Like DSH's async generator, it subscribes only on the first read."""

    def __init__(self, workspace_store: WorkspaceStore, signal: AbortSignal | None) -> None:
        super().__init__((), lambda _: self._remove_subscriber())
        self._workspace_store = workspace_store
        self._signal = signal
        self._has_started = False

    async def __anext__(self) -> Json:
        if not self._has_started and not self._is_closed:
            self._start_subscription()
        if self._is_closed:
            raise StopAsyncIteration
        return await super().__anext__()

    def _start_subscription(self) -> None:
        if self._signal is None or self._signal.aborted:
            self.close()
        require_not_aborted(self._signal)
        assert self._signal
        self._has_started = True
        self._workspace_store.subscribers.append(self.push)
        self._signal.on_abort(self.close)
        self.push({"type": "baseline", "value": self._workspace_store.build_baseline()})

    def _remove_subscriber(self) -> None:
        if self._has_started:
            self._workspace_store.subscribers.remove(self.push)
