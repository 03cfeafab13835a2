"""Construction of the stateful services outside the agent loop."""

from collections.abc import Mapping

from dshsim.host.simulated.core.archive import SessionArchive
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.core.session_collection import SessionCollection
from dshsim.host.simulated.services.attachments import AttachmentService
from dshsim.host.simulated.services.commands import CommandService
from dshsim.host.simulated.services.credentials import CredentialService
from dshsim.host.simulated.services.jobs import JobService
from dshsim.host.simulated.services.latency_model import StoreLatencyModel
from dshsim.host.simulated.services.permissions import PermissionPresetService, log_initial_permissions
from dshsim.host.simulated.services.persistence import SessionPersistenceService
from dshsim.host.simulated.services.query import SessionQueryService
from dshsim.host.simulated.services.settings import SettingsService
from dshsim.host.simulated.services.titles import SessionTitleService


class StorageServices:
    """The container of this package's services. `services` maps each service name to its instance."""

    def __init__(self, core_services: CoreServices, env: Mapping[str, str]) -> None:
        runtime = core_services.runtime
        permission_service = PermissionPresetService(runtime, core_services.agent_services.approval)
        self.command_service = CommandService(runtime, permission_service._run_command)
        self.title_service = SessionTitleService(runtime)
        self.job_service = JobService(runtime)
        archive = SessionArchive(runtime)
        core_services.sessions.logs = session_collection = SessionCollection(runtime, archive)
        latency_model = StoreLatencyModel(runtime, archive)
        self.services: dict[str, object] = {
            "attachments": AttachmentService(runtime),
            "commands": self.command_service,
            "credentials": CredentialService(runtime, env),
            "jobs": self.job_service,
            "permissionPresets": permission_service,
            "sessionPersistence": SessionPersistenceService(runtime, archive, session_collection, latency_model),
            "sessionQuery": SessionQueryService(runtime, archive, session_collection, latency_model),
            "sessionTitle": self.title_service,
            "settings": SettingsService(runtime),
        }
        if runtime.traits.setup_follows_session_created:
            runtime.ctx.on("agent/created", lambda payload: log_initial_permissions(payload["agent"].session))
        else:
            runtime.ctx.on("session/created", log_initial_permissions)
