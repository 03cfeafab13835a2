"""Reads a plugin's package.json: its dependencies, and the files that it exports."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dshsim.errors import UsageError
from dshsim.loader.stale_builds import JAVASCRIPT_SUFFIXES, TYPESCRIPT_SUFFIXES, StaleBuild, find_stale_build
from dshsim.profile.section import Table
from dshsim.utils.text_files import read_text

_SOURCE_SUFFIXES = (*JAVASCRIPT_SUFFIXES, ".py", *TYPESCRIPT_SUFFIXES)
_OUTPUT_DIRECTORIES = ("dist", "build", "out")
_DEPENDENCY_KEYS = ("dependencies", "optionalDependencies")


def read_package(directory: Path) -> Table:
    """Return the parsed package.json in `directory`, or an empty table if the file does not exist."""
    path = directory / "package.json"
    try:
        package = json.loads(read_text(path)) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(package, dict):
        raise UsageError(f"{path}: the top-level value must be a JSON object")
    for key in _DEPENDENCY_KEYS:
        if not isinstance(package.get(key) or {}, dict):
            raise UsageError(f'{path}: "{key}" must be an object of names and versions')
    return package


def get_dependencies(package: Table) -> Table:
    return {name: version for key in _DEPENDENCY_KEYS for name, version in (package.get(key) or {}).items()}


def is_source_file(path: Path) -> bool:
    return path.suffix in _SOURCE_SUFFIXES and not path.stem.endswith(".d")


def find_entry(
    directory: Path, package: Table, entry_override: Path | None, profile_entries: str | list[str], tarball: Path | None
) -> Path:
    """Return the entry file from `entry_override`, else `profile_entries`, else `package`, or raise `UsageError`."""
    if entry_override:
        candidate_paths = [directory / entry_override, entry_override.absolute()]
    elif profile_entries:
        candidate_paths = [
            directory / name for name in ([profile_entries] if isinstance(profile_entries, str) else profile_entries)
        ]
    else:
        candidate_paths = _list_candidates(directory, package, ".", tarball)
    entry_path = next((path for path in candidate_paths if path.is_file()), None)
    if entry_path is None and tarball:
        raise UsageError(
            f"{tarball}: the tarball lacks the plugin's entry file,"
            f" {candidate_paths[0].as_posix().removeprefix(f'{directory}/')}."
            ' Build the plugin, check "files" in its package.json, and pack it again.'
        )
    if entry_path is None:
        raise UsageError(
            f"{candidate_paths[0]}: the plugin's entry file is missing. Build the plugin, or specify it with --entry."
        )
    if not is_source_file(entry_path):
        raise UsageError(
            f"{entry_path}: not a JavaScript file, TypeScript source or tarball."
            " Specify the plugin's directory or its entry file."
        )
    return entry_path.resolve()


def find_export(directory: Path, package: Table, subpath: str, tarball: Path | None) -> Path | None:
    """Return the file for `subpath` ("." or "./NAME") of the package in `directory`, or its TypeScript source."""
    return next(
        (path.resolve() for path in _list_candidates(directory, package, subpath, tarball) if path.is_file()), None
    )


def check_build(
    directory: Path, package: Table, output_path: Path, alternative_paths: Sequence[Path], *, is_main: bool
) -> StaleBuild | None:
    """Return a `StaleBuild` if `output_path` is a build output that is older than its source, otherwise None.

    `alternative_paths` are the other files that the profile lists for the same row.
    """
    if output_path.suffix not in JAVASCRIPT_SUFFIXES or not output_path.is_relative_to(directory):
        return None
    relative_output = output_path.relative_to(directory)
    scripts = package.get("scripts")
    build_directory = relative_output.parts[0] if isinstance(scripts, dict) and "build" in scripts else None
    # `lib` often contains handwritten code, so it counts as a build only if its source entry exists.
    source_suffixes = TYPESCRIPT_SUFFIXES + JAVASCRIPT_SUFFIXES * (build_directory in (*_OUTPUT_DIRECTORIES, "lib"))
    source_candidates = (
        directory / name
        for name in _iter_source_candidates(directory, package, relative_output.as_posix(), is_main, source_suffixes)
    )
    # JavaScript in the output's directory or in an ancestor is not the output's source.
    source_paths = (
        path
        for path in source_candidates
        if path.suffix in TYPESCRIPT_SUFFIXES or path.parent not in output_path.parents
    )
    source_path = next((path.resolve() for path in (*alternative_paths, *source_paths) if path.is_file()), None)
    is_build = source_path or build_directory in _OUTPUT_DIRECTORIES
    return find_stale_build(directory, output_path, source_path) if is_build else None


def find_installed_export(directory: Path, specifier: str) -> Path | None:
    """Return the file that `import specifier` loads from a `node_modules` of `directory` or of an ancestor."""
    specifier_segments = specifier.split("/")
    name_segment_count = 2 if specifier.startswith("@") else 1
    for ancestor in (directory, *directory.parents):
        if (package_directory := ancestor.joinpath("node_modules", *specifier_segments[:name_segment_count])).is_dir():
            return find_export(
                package_directory,
                read_package(package_directory),
                "/".join([".", *specifier_segments[name_segment_count:]]),
                None,
            )
    return None


def _list_candidates(directory: Path, package: Table, subpath: str, tarball: Path | None) -> list[Path]:
    exports = package.get("exports")
    if subpath == ".":
        export_target = _resolve_export_target(exports) or _resolve_export_target(package.get("main"))
    elif not (export_target := _match_subpath(exports, subpath) if exports else subpath):
        return []
    output_paths = (
        [export_target, f"{export_target}.js", f"{export_target}/index.js"]
        if export_target
        else ["index.js", "index.mjs"]
    )
    # An installed tarball is never compiled, so its sources must not substitute for a missing build.
    source_paths = (
        []
        if tarball
        else _iter_source_candidates(directory, package, output_paths[0], subpath == ".", TYPESCRIPT_SUFFIXES)
    )
    return [directory / name for name in [*output_paths, *source_paths]]


def _match_subpath(exports: Any, subpath: str) -> str | None:
    """Return the target of `subpath` in `exports`. Try the exact key, then the pattern with the longest prefix."""
    if not isinstance(exports, dict):
        return None
    if subpath in exports:
        return _resolve_export_target(exports[subpath])
    for pattern in sorted(exports, key=lambda key: -key.find("*")):
        if "*" in pattern and (match := re.fullmatch(re.escape(pattern).replace(r"\*", "(.+)", 1), subpath)):
            return (_resolve_export_target(exports[pattern]) or "").replace("*", match[1])
    return None


def _resolve_export_target(exports: Any) -> str | None:
    """Return the path in `exports` that Node selects for an `import`, or None."""
    if isinstance(exports, dict):
        targets = (
            _resolve_export_target(value) for key, value in exports.items() if key in (".", "node", "import", "default")
        )
        return next(filter(None, targets), None)
    return exports if isinstance(exports, str) else None


def _iter_source_candidates(
    directory: Path, package: Table, output_path: str, is_main: bool, suffixes: Sequence[str]
) -> Iterator[str]:
    """Yield the paths with one of `suffixes` that `output_path` may be compiled from, the most likely first."""
    if is_main and isinstance(package.get("source"), str):
        yield package["source"]
    tsconfig_path = directory / "tsconfig.json"
    # Use a regular expression, because tsconfig.json may contain comments and trailing commas.
    source_roots = re.findall(r'"rootDir"\s*:\s*"([^"]*)"', read_text(tsconfig_path)) if tsconfig_path.is_file() else []
    path_components = Path(re.sub(r"\.[cm]?js$", "", output_path)).parts
    stems = ["/".join(path_components[depth:]) for depth in range(len(path_components))]
    # The bare stem `index` is reserved for the source of the main entry.
    for stem in [*stems, "index"] if is_main else [stem for stem in stems if stem != "index"]:
        yield from (
            f"{source_root}/{stem}{suffix}" for source_root in [*source_roots, "src", "."] for suffix in suffixes
        )
