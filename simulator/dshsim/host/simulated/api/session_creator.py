"""Session creation for API clients, including reuse of an existing session with the requested ID."""

from dshsim.cordis import JsError, Json, create_not_simulated_error
from dshsim.host.simulated.api.errors import create_bad_request_error, to_remote_error
from dshsim.host.simulated.api.projections import get_agent_preset
from dshsim.host.simulated.api.session_resolver import SessionResolver, reject_subagent_session, switch_preset
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.js_messages import create_remote_error
from dshsim.host.simulated.storage import Workspace
from dshsim.host.simulated.web.workspace_store import WorkspaceStore


class SessionCreator:
    def __init__(
        self, core_services: CoreServices, session_resolver: SessionResolver, workspace_store: WorkspaceStore
    ) -> None:
        self._core_services = core_services
        self._runtime = core_services.runtime
        self._traits = core_services.runtime.traits
        self._session_resolver = session_resolver
        self._workspace_store = workspace_store

    async def create(self, request: Json) -> Json:
        workspace = self._resolve_workspace(request)
        cwd = workspace.path if workspace else request.get("cwd", str(self._runtime.directories.cwd))
        session_id = request.get("sessionId") or self._generate_session_id()
        try:
            async with self._session_resolver.start_locks[session_id]:
                log = await self._open_session(session_id, cwd, request.get("agentPreset"), workspace)
        except JsError as error:
            raise self._translate_error(error, session_id) from None
        if workspace:
            self._workspace_store.attach_session(workspace, log.id)
        return {"sessionId": log.id} | ({"agentPreset": preset_id} if (preset_id := get_agent_preset(log)) else {})

    def _resolve_workspace(self, request: Json) -> Workspace | None:
        if (workspace_id := request.get("workspaceId")) is None:
            return None
        if "cwd" in request and not self._traits.has_legacy_api:
            raise create_bad_request_error("session.create accepts workspaceId or cwd, not both")
        if workspace := self._workspace_store.get(workspace_id):
            return workspace
        raise create_remote_error(
            "workspace/not-found", f'workspace "{workspace_id}" not found', workspaceId=workspace_id
        )

    async def _open_session(
        self, session_id: str, cwd: str, preset_id: str | None, workspace: Workspace | None
    ) -> SessionLog:
        session_manager = self._core_services.sessions
        if not (log := session_manager.logs.get(session_id)):
            return await self._start_session(session_id, cwd, preset_id)
        self._session_resolver.require_readable_log(log)
        reject_subagent_session(log)
        driver = session_manager.drivers.get(session_id)
        if not self._traits.reuses_only_blank_session:
            conflict_errors = [self._find_cwd_conflict(log, cwd), self._find_preset_conflict(log, preset_id)]
            if conflict_error := next(filter(None, reversed(conflict_errors) if driver else conflict_errors), None):
                raise conflict_error
            return (driver or await self._session_resolver.resume_session(log)).log
        if conflict_error := self._find_cwd_conflict(log, cwd):
            raise conflict_error
        is_outside_workspace = workspace and session_id not in workspace.session_ids
        if log.last_turn_number or is_outside_workspace or session_id in self._workspace_store.archived_session_ids:
            return await self._start_session(self._generate_session_id(), cwd, preset_id)
        if driver:
            switch_preset(driver, self._resolve_preset_id(preset_id))
        return (driver or await self._session_resolver.resume_session(log, self._resolve_preset_id(preset_id))).log

    async def _start_session(self, session_id: str, cwd: str, preset_id: str | None) -> SessionLog:
        self._ensure_directory(cwd)
        return (
            await self._session_resolver.create_session(
                session_id, self._canonicalize_cwd(cwd), self._resolve_preset_id(preset_id)
            )
        ).log

    def _ensure_directory(self, cwd: str) -> None:
        host_directories = self._runtime.directories
        directory = (host_directories.cwd / cwd).resolve()
        if directory.is_dir():
            return
        if not directory.is_relative_to(host_directories.cwd.parent):
            raise create_not_simulated_error(
                f"the creation of a session's cwd outside the case's temporary directories ({cwd})"
            )
        try:
            directory.mkdir(parents=True)
        except OSError as error:
            raise JsError(f'failed to ensure project directory "{cwd}": Error: {error.strerror}') from None

    def _canonicalize_cwd(self, cwd: str) -> str:
        return str((self._runtime.directories.cwd / cwd).resolve()) if self._traits.session_cwd_is_canonical else cwd

    def _resolve_preset_id(self, preset_id: str | None) -> str:
        return str(self._core_services.presets._resolve_preset(preset_id)["id"])

    def _generate_session_id(self) -> str:
        return f"session-{self._runtime.generate_uuid()}"

    def _find_cwd_conflict(self, log: SessionLog, cwd: str) -> JsError | None:
        if (existing_cwd := log.header.get("cwd")) in (cwd, self._canonicalize_cwd(cwd)):
            return None
        if self._traits.has_legacy_api:
            quoted_cwd = f'"{existing_cwd}"' if existing_cwd else "undefined"
            description = f'already exists with cwd {quoted_cwd}; requested "{cwd}"'
        elif existing_cwd:
            description = f'belongs to "{existing_cwd}", not "{cwd}"'
        else:
            description = f'records no cwd and cannot be adopted for "{cwd}"'
        return _create_conflict_error("session/conflict", log, description, requestedCwd=cwd, existingCwd=existing_cwd)

    def _find_preset_conflict(self, log: SessionLog, preset_id: str | None) -> JsError | None:
        if preset_id in (None, existing_preset := get_agent_preset(log)):
            return None
        if not self._traits.has_legacy_api:
            description = (
                f'runs agent preset "{existing_preset}", not "{preset_id}"'
                if existing_preset
                else f'records no agent preset and cannot be adopted under "{preset_id}"'
            )
        elif existing_preset:
            description = f'already runs agent preset "{existing_preset}"; requested "{preset_id}".'
            description += " A session's preset is fixed at creation."
        else:
            description = "records no agent preset, so it cannot be adopted under one;"
            description += " a deployment composing no roster records none on any session — "
        return _create_conflict_error(
            "agent-preset/conflict", log, description, requestedPreset=preset_id, existingPreset=existing_preset
        )

    def _translate_error(self, error: JsError, session_id: str) -> JsError:
        if "presetId" in error.properties:
            details = {"agentPreset": error.properties["presetId"], "available": error.properties["available"]}
            return create_remote_error("agent-preset/not-found", str(error), **details)
        id_suffix = "" if self._traits.reuses_only_blank_session else f' "{session_id}"'
        return to_remote_error(error, f"failed to create session{id_suffix}")


def _create_conflict_error(error_code: str, log: SessionLog, description: str, **details: str | None) -> JsError:
    defined_details = {name: value for name, value in details.items() if value is not None}
    return create_remote_error(error_code, f'session "{log.id}" {description}', sessionId=log.id, **defined_details)
