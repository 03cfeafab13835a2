"""Selects the default plugin for a run without --plugin."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dshsim.loader.package import find_export, read_package
from dshsim.profile.schema import PROFILE_FILE_NAME
from dshsim.settings import Settings


def apply_default_plugin(settings: Settings, working_directory: Path, paths: Iterable[Path] = ()) -> Settings:
    """Return `settings` with the plugin that encloses `working_directory`, or else one of the test `paths`.

    Return `settings` unchanged if it specifies a plugin or a defect, or if no plugin is found.
    """
    if settings.plugin or settings.defect:
        return settings
    start_paths = (working_directory, *((working_directory / path).resolve() for path in paths))
    plugin_directories = (_find_enclosing_plugin(start_path, working_directory) for start_path in start_paths)
    plugin_directory = next(filter(None, plugin_directories), None)
    # Fall back to a package that is not built yet, or to an entry file without a package.json.
    if not plugin_directory and ((working_directory / "package.json").is_file() or _has_entry(working_directory)):
        plugin_directory = working_directory
    return replace(settings, plugin=plugin_directory)


def _find_enclosing_plugin(start_directory: Path, working_directory: Path) -> Path | None:
    """Return the nearest plugin directory at or above `start_directory`, searching up to the repository root."""
    for directory in start_directory, *start_directory.parents:
        if (directory / PROFILE_FILE_NAME).is_file():
            return directory
        is_repository_root = (directory / ".git").exists()
        # Ignore an unrelated package.json in an ancestor, such as a home directory or the root of a workspace.
        is_project = directory == working_directory or is_repository_root
        if (directory / "package.json").is_file() and (
            _has_dsh_declaration(directory) or (is_project and _has_entry(directory))
        ):
            return directory
        if is_repository_root:
            break
    return None


def _has_entry(directory: Path) -> bool:
    return bool(find_export(directory, read_package(directory), ".", None))


def _has_dsh_declaration(directory: Path) -> bool:
    package = read_package(directory)
    dependency_tables = (package.get(key) for key in ("engines", "peerDependencies", "devDependencies"))
    declared_keys = [name for table in (package, *dependency_tables) if isinstance(table, dict) for name in table]
    return any(name == "dsh" or name.startswith("@deepseek-ai/") for name in declared_keys)
