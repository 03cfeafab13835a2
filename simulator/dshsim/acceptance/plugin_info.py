"""Resolves the name, version and profile of the plugin under acceptance, without executing the plugin."""

from dataclasses import dataclass
from pathlib import Path

from dshsim.acceptance.ledger import Ledger
from dshsim.errors import UsageError
from dshsim.loader.package import read_package
from dshsim.loader.tarball import install_tarball, is_tarball
from dshsim.profile.layers import iter_profile_paths, list_built_in_profiles, load_layered_profile
from dshsim.profile.schema import Profile
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.registry import ROLES


@dataclass(frozen=True)
class PluginInfo:
    name: str
    version: str
    """The plugin's version. Like `name`, it is empty if unknown."""
    profile: Profile
    profile_path: Path | None

    def is_check_claimed(self, channel: str, check: str) -> bool:
        claims = self.profile.resolve_for_channel(channel).claims
        return {"question": claims.questions, "approval": claims.approvals}.get(check, True)


@dataclass(frozen=True)
class PluginQuery:
    """The options that identify a plugin. Each is None if it was not given."""

    path: Path | None
    profile: str | None
    name: str | None
    version: str | None


def resolve_plugin(query: PluginQuery, ledger: Ledger | None) -> PluginInfo:
    """Return the plugin that `query` names, else the package in the working directory, else that of `ledger`."""
    is_named = query.path or query.name or query.profile
    path = Path() if not is_named and Path("package.json").exists() else query.path
    name = query.name or (ledger.plugin if ledger and not (is_named or path) else None)
    return find_plugin(path, query.profile, name, query.version)


def find_plugin(path: Path | None, profile: str | None, name: str | None, version: str | None) -> PluginInfo:
    """Return the plugin at `path`. `name` and `version` override the values in its package.json.

    `profile` is a file path or the name of a built-in profile.
    """
    if path and not (path.is_dir() or (path.is_file() and is_tarball(path))):
        raise UsageError(f"{path}: no such plugin. Specify the directory with its package.json, or its tarball.")
    directory = install_tarball(path)[0] if path and is_tarball(path) else path
    package_manifest = read_package(directory) if directory else {}
    name, version = name or str(package_manifest.get("name", "")), version or str(package_manifest.get("version", ""))
    merged_profile, profile_path, _ = load_layered_profile(
        ROLES.profile_class,
        *iter_profile_paths(directory, name, version),
        _resolve_profile_path(profile) if profile else None,
    )
    return PluginInfo(name or merged_profile.plugin.package, version, merged_profile, profile_path)


def list_hand_over_log_files() -> dict[str, str]:
    """Map the most general built-in profile of each hand-over log to that log's file name."""
    sections_by_name = {
        profile_name: load_layered_profile(ROLES.profile_class, path).profile.get_section(HandOverSection)
        for profile_name, path in list_built_in_profiles().items()
    }
    names_by_log_file = {
        section.log_file: profile_name for profile_name, section in reversed(sections_by_name.items()) if section
    }
    return dict(sorted((profile_name, log_file) for log_file, profile_name in names_by_log_file.items()))


def _resolve_profile_path(name_or_path: str) -> Path:
    built_in_profiles = list_built_in_profiles()
    if Path(name_or_path).is_file() or name_or_path in built_in_profiles:
        return Path(name_or_path) if Path(name_or_path).is_file() else built_in_profiles[name_or_path]
    raise UsageError(f"{name_or_path}: no such profile. Specify a file, or one of: {', '.join(built_in_profiles)}.")
