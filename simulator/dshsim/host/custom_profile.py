"""A custom DSH profile, which consists of `dsh-base` and the plugin's bundle, without the web app."""

from collections.abc import Collection
from dataclasses import dataclass

from dshsim.errors import CouldNotRun

QUESTION_TOOL_PACKAGE = "@deepseek-ai/dsh-tool-ask-user"
WORKSPACE_PACKAGE = "@deepseek-ai/dsh-workspace"

_STORAGE_PACKAGES = {
    "storage": "@deepseek-ai/dsh-storage",
    "storage.backend.json": "@deepseek-ai/dsh-storage-json",
    "storageDomain": "@deepseek-ai/dsh-storage-domain",
}
_PACKAGE_BY_SERVICE = {**_STORAGE_PACKAGES, "workspaceRegistry": WORKSPACE_PACKAGE}
_UNMOUNTABLE_PACKAGE_SUFFIXES = """
    agent-presets agent-preset-registry api-session-controller client-connection host-apiproxy host-webserver
"""
_WEB_APP_SERVICES = """
    accountController agentPresets apiProxy clientModules codeRuntime connection cordisInspect credentialsController
    directoryPicker directoryPickerController dynamicCordisRunner fileReferences fileUploads jobController
    messageFeedback pluginInventory pluginRegistryProbe schedule sessionController sessionFileReferences
    sessionReferenceResolver sessionSkillCatalog settingsController subagentModelSelection terminalController webApp
    webRuntime webServer webStartup workspaceController workspaceFiles workspaceRegistry actionCards
    connection.authentication connection:authentication connectorAccounts deepseekChatImport desktopFiles deviceHub
    mcpAccounts mcpClientHost mcpManager modelController officeKit pluginRecommendations remoteConnection sessionStatus
    sessionToolResults
"""
_LEGACY_WEB_APP_SERVICES = (*_STORAGE_PACKAGES, "sessionProjectionCache")
_BASE_ONLY_SERVICES = ("compaction", "planMode")
"""Services that only a custom profile has in the root context. The web app moves them into its presets."""


@dataclass(frozen=True)
class CustomProfile:
    """A DSH profile that a plugin uses instead of the web profile."""

    packages: frozenset[str]
    """The packages that the plugin's bundle mounts."""

    @property
    def has_storage(self) -> bool:
        return self.packages >= {*_STORAGE_PACKAGES.values()}

    def require_mountable(self) -> None:
        """Raise `CouldNotRun` if the bundle mounts a package that dshsim supports only in the web app."""
        for package_suffix in _UNMOUNTABLE_PACKAGE_SUFFIXES.split():
            if (package := f"@deepseek-ai/dsh-{package_suffix}") in self.packages:
                raise CouldNotRun(
                    f"the plugin's bundle mounts {package}, which dshsim has only as a part of the web app."
                    " To run it there, set plugin.web_app = true in the profile."
                )

    def list_services(self, web_profile_services: Collection[str], *, is_legacy: bool) -> list[str]:
        """Return the names of this profile's services, derived from `web_profile_services`."""
        absent_services = {*_WEB_APP_SERVICES.split(), *(_LEGACY_WEB_APP_SERVICES if is_legacy else ())}
        absent_services -= {service for service, package in _PACKAGE_BY_SERVICE.items() if package in self.packages}
        return [name for name in web_profile_services if name not in absent_services] + [*_BASE_ONLY_SERVICES]
