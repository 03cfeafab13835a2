"""The `profileContext` service, which exposes the name, paths and version of the running DSH profile."""

from dshsim.cordis import Service, constant
from dshsim.host.simulated.runtime import HostRuntime


class ProfileContext(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("profileContext"))
        self._runtime = runtime
        self._directory = runtime.directories.dsh_home / "profiles" / self.name
        if "profileContext" in runtime.shape.surface.services:
            self._directory.mkdir(parents=True, exist_ok=True)

    @constant
    def name(self) -> str:
        return "dshsim" if self._runtime.custom_profile else "web"

    @constant
    def dir(self) -> str:
        return str(self._directory)

    @constant
    def patch_path(self) -> str:
        return str(self._directory / "cordis.patch.yml")

    @constant
    def cwd(self) -> str:
        return str(self._runtime.directories.cwd)

    @constant
    def home(self) -> str:
        return str(self._runtime.directories.dsh_home)

    @constant
    def runtime_version(self) -> str:
        return self._runtime.shape.release
