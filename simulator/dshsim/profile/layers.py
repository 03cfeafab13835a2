"""Selects the profile files that apply to a plugin, and merges each over the previous one."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.profile.schema import PROFILE_FILE_NAME, Profile, merge_tables, parse_profile
from dshsim.profile.section import Table
from dshsim.utils.text_files import read_toml

BUILT_IN_PROFILE_DIRECTORY = Path(__file__).parent / "profiles"


class LayeredProfile(NamedTuple):
    profile: Profile
    last_layer: Path | None
    companions_layer: Path | None
    """The last layer that sets `plugin.with`. The companion paths are relative to this file."""


def list_built_in_profiles() -> dict[str, Path]:
    """Return the path of each built-in profile by name. Sorting by name puts the most general profile first."""
    return dict(sorted((path.stem, path) for path in BUILT_IN_PROFILE_DIRECTORY.glob("*.toml")))


def iter_profile_paths(directory: Path | None, package_name: str, version: str) -> Iterator[Path]:
    """Yield the built-in profiles that match `package_name` at `version`, then the profile in `directory`."""
    for path in list_built_in_profiles().values() if package_name and version else ():
        plugin_table = read_toml(path)["plugin"]
        if (
            plugin_table["package"] == package_name
            and "versions" in plugin_table  # A base profile without `versions` applies only through `extends`.
            and SpecifierSet(plugin_table["versions"]).contains(version.partition("-")[0])
            and all(
                directory and _has_marker_text(directory / file_name, marker_text)
                for file_name, marker_text in plugin_table.get("marker", {}).items()
            )
        ):
            yield path
    if directory and (directory / PROFILE_FILE_NAME).exists():
        yield directory / PROFILE_FILE_NAME


def load_layered_profile(profile_class: type[Profile], *paths: Path | None) -> LayeredProfile:
    """Merge the profiles at `paths` in order, each after the profiles that it extends. Skip paths that are None."""
    merged_table, layered_profile = Table(), LayeredProfile(profile_class(), None, None)
    for path in dict.fromkeys(
        chain_path for profile_path in paths if profile_path for chain_path in _resolve_extends_chain(profile_path)
    ):
        layer_table = read_toml(path)
        merged_table = merge_tables(merged_table, layer_table, path)
        profile = parse_profile(profile_class, merged_table, path)
        layered_profile = LayeredProfile(
            profile, path, path if "with" in layer_table.get("plugin", ()) else layered_profile.companions_layer
        )
    return layered_profile


def _has_marker_text(path: Path, text: str) -> bool:
    return path.is_file() and text.encode() in path.read_bytes()


def _resolve_extends_chain(path: Path) -> list[Path]:
    plugin_table = read_toml(path).get("plugin")
    base_profile_name = plugin_table.get("extends") if isinstance(plugin_table, dict) else None
    if not (base_profile_name and isinstance(base_profile_name, str)):
        return [path]
    if base_profile_name not in (built_in_profiles := list_built_in_profiles()):
        raise UsageError(
            f"{path}: in plugin.extends:"
            f" {create_unknown_name_error('built-in profile', base_profile_name, built_in_profiles)}"
        )
    return [*_resolve_extends_chain(built_in_profiles[base_profile_name]), path]
