"""The object `workspaceRegistry.environments`. Each simulated workspace has one environment, with one directory."""

from dshsim.cordis import HostObject, JsError, Json
from dshsim.host.simulated.js_messages import to_js_string
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.storage import Workspace
from dshsim.host.simulated.web.workspace_store import WorkspaceStore


class EnvironmentRegistry(HostObject):
    def __init__(self, runtime: HostRuntime, workspace_store: WorkspaceStore) -> None:
        super().__init__(*runtime.get_host_object_args("workspaceRegistry.environments"))
        self._workspace_store = workspace_store

    def get(self, environment_id: object) -> Json | None:
        workspace = self._find_workspace(environment_id)
        return workspace.build_environment_view("id") if workspace else None

    def main_directory(self, environment_id: object) -> str:
        if workspace := self._find_workspace(environment_id):
            return workspace.path
        message = f"no environment has the id '{to_js_string(environment_id)}'"
        raise JsError(message, name="EnvironmentUnknownError", code="ENVIRONMENT_UNKNOWN", environmentId=environment_id)

    def _find_workspace(self, environment_id: object) -> Workspace | None:
        return next(
            (workspace for workspace in self._workspace_store.list() if workspace.environment_id == environment_id),
            None,
        )
