"""The data that DSH stores in files other than session logs. A simulated host keeps it in memory across restarts."""

from dataclasses import dataclass, field

from dshsim.cordis import FrozenObject, Json


@dataclass(frozen=True, eq=False)
class Checkpoint:
    header: FrozenObject
    event_count: int


@dataclass(eq=False)
class Workspace:
    id: str
    path: str
    title: str
    created_at: str
    updated_at: str
    environment_id: str | None
    session_ids: list[str] = field(default_factory=list)

    def build_view(self) -> Json:
        """Return the workspace as both the legacy and the modern API serialize it."""
        return {
            "workspaceId": self.id,
            **({"defaultEnvironmentId": self.environment_id} if self.environment_id else {}),
            "path": self.path,
            "title": self.title,
            "sessionIds": [*self.session_ids],
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
        }

    def build_environment_view(self, id_key: str = "environmentId") -> Json:
        resources, timestamp = [{"kind": "dir", "path": self.path}], self.created_at
        return {id_key: self.environment_id, "resources": resources, "createdAt": timestamp, "updatedAt": timestamp}


@dataclass
class HostStorage:
    credentials: dict[str, str]
    settings_by_namespace: Json
    default_selection: Json
    attachments: dict[str, tuple[Json, bytes]] = field(default_factory=dict)
    checkpoints_by_session: dict[str, Checkpoint] = field(default_factory=dict)
    workspaces_by_path: dict[str, Workspace] = field(default_factory=dict)
    archived_session_ids: list[str] = field(default_factory=list)
    login_token: str | None = None
