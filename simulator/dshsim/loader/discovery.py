"""Resolves a plugin path to a subject's source: its package, profile, entry file and companions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.loader.bundle import read_bundle
from dshsim.loader.compatibility import DshRequirements
from dshsim.loader.package import get_dependencies, read_package
from dshsim.loader.subject import PluginSource
from dshsim.loader.tarball import install_tarball, is_tarball
from dshsim.profile.layers import iter_profile_paths, load_layered_profile
from dshsim.profile.schema import Profile


def load_source(
    profile_class: type[Profile], plugin: Path, *, entry: Path | None, profile: Path | None, companions: Sequence[Path]
) -> PluginSource:
    """Return the source of the subject at the path `plugin`, with its profiles parsed as `profile_class`."""
    source, companion_paths = _find_source(profile_class, plugin, entry, profile)
    source = replace(
        source, companions=tuple(_find_companions(profile_class, [*companion_paths, *companions], {source.entry}))
    )
    python_source = next((plugin for plugin in source.load_order if plugin.entry.suffix == ".py"), None)
    if source.companions and python_source:
        raise UsageError(
            f"{python_source.entry}: a Python subject cannot be loaded with another plugin."
            " Specify only JavaScript plugins, or omit --with and plugin.with."
        )
    return source


def _find_companions(
    profile_class: type[Profile], plugin_paths: Sequence[Path], seen_entries: set[Path]
) -> Iterator[PluginSource]:
    """Yield the source of each of `plugin_paths` that is not in `seen_entries`, after those of its own companions."""
    for plugin_path in plugin_paths:
        source, companion_paths = _find_source(profile_class, plugin_path, None, None)
        if source.entry not in seen_entries:
            seen_entries.add(source.entry)
            yield from _find_companions(profile_class, companion_paths, seen_entries)
            yield source


def _find_source(
    profile_class: type[Profile], plugin_path: Path, entry_path: Path | None, profile_path: Path | None
) -> tuple[PluginSource, list[Path]]:
    """Return the source of the plugin at `plugin_path`, and the companion paths that its profile lists."""
    if not plugin_path.exists():
        raise UsageError(f"{plugin_path}: no such plugin. Specify the directory of its package.json, or its tarball.")
    directory, blocking_reason = plugin_path.resolve(), None
    tarball = plugin_path if is_tarball(plugin_path) else None
    if tarball:
        directory, blocking_reason = install_tarball(tarball)
    elif not plugin_path.is_dir():
        entry_path = entry_path if plugin_path.name == "package.json" else entry_path or directory
        directory = directory.parent
    package = read_package(directory)
    package_name, version = str(package.get("name", "")), str(package.get("version", ""))

    profile, last_layer, companions_layer = load_layered_profile(
        profile_class, *iter_profile_paths(directory, package_name, version), profile_path
    )
    companion_paths = (
        [_resolve_companion_path(companions_layer, path) for path in profile.plugin.companions]
        if companions_layer
        else []
    )
    package_name = package_name or profile.plugin.package or directory.name
    bundle = read_bundle(directory, package_name, package, entry_path, profile.plugin.entry, tarball)
    dependencies = (package_name, *get_dependencies(package))
    plugin_source = PluginSource(
        package_name,
        version,
        directory,
        bundle.entry,
        profile,
        last_layer,
        dependencies=dependencies,
        blocking_reason=blocking_reason,
        bundle=bundle,
        requirements=DshRequirements.parse(package),
    )
    return plugin_source, companion_paths


def _resolve_companion_path(profile_path: Path, relative_path: str) -> Path:
    if not (path := profile_path.parent / relative_path).exists():
        raise UsageError(
            f"{profile_path}: in plugin.with: {path} does not exist."
            " Specify a directory or tarball, relative to this profile."
        )
    return path
