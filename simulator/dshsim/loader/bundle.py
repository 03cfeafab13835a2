"""The loader rows of a plugin, from the patch files that its package.json names as `dsh.bundle.patch`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.loader.package import check_build, find_entry, find_export, find_installed_export, get_dependencies
from dshsim.loader.stale_builds import StaleBuild
from dshsim.profile.section import Table
lazy from dshsim.loader.patch_file import parse_patch_file

_GROUP_ROW_NAME = "cordis:group"
_GROUP_PACKAGE = "@deepseek-ai/cordis-plugin-group"
_RELATIVE_PREFIXES = ("./", "../")


@dataclass(frozen=True)
class Bundle:
    """A plugin's loader rows, and the files that they load."""

    rows: list[Table] = field(default_factory=list)
    """The loader options of each row that dshsim mounts. The child rows of a group are in its `config`."""
    main_id: str = ""
    """The id of the row that loads the plugin's entry file and receives the profile's config."""
    main_name: str = ""
    files: dict[str, Path | None] = field(default_factory=dict)
    """The file of each row, by row name. None if missing, which is an error only if a `!!js` value enables the row."""
    unconditional_names: tuple[str, ...] = ()
    """The names of the rows that are always enabled, and of the main row."""
    host_rows: tuple[tuple[str, str], ...] = ()
    """The id and package of each row that mounts a DSH package. The host provides these packages."""
    required_host_packages: tuple[str, ...] = ()
    """The packages of the `host_rows` that are always enabled, except the plugin's own dependencies."""
    stale_builds: tuple[StaleBuild, ...] = ()

    def describe_stale_builds(self, directory: Path) -> Iterator[str]:
        """Yield a warning for each stale build, with paths relative to `directory`."""
        for stale_build in self.stale_builds:
            loading_note = (
                "--entry selects it" if stale_build.output in self.files.values() else "the source is loaded instead"
            )
            yield f"{_describe_stale_build(stale_build, directory)}; {loading_note}"

    @property
    def entry(self) -> Path:
        entry_path = self.files[self.main_name]
        assert entry_path
        return entry_path


def read_bundle(
    directory: Path,
    package_name: str,
    package: Table,
    entry_override: Path | None,
    profile_entries: str | list[str],
    tarball: Path | None,
) -> Bundle:
    """Return the bundle of the package `package_name` in `directory`.

    `entry_override` (--entry) or `profile_entries` (plugin.entry) replaces the file of the main row.
    """
    override_path = (
        find_entry(directory, package, entry_override, profile_entries, tarball)
        if entry_override or profile_entries
        else None
    )
    patch_names = _get_patch_names(directory, package)
    rows = _compose_rows(directory, patch_names, tarball)
    enabled_names = {row["name"] for row, is_disabled in _walk_rows(rows) if not is_disabled}
    host_rows = tuple(_remove_host_rows(rows, package_name))
    dependency_prefixes = tuple(f"{dependency}/" for dependency in get_dependencies(package))
    host_packages = tuple(
        specifier
        for _, specifier in host_rows
        if specifier in enabled_names and not f"{specifier}/".startswith(dependency_prefixes)
    )

    def find_file(row_name: str) -> Path | None:
        if row_name.startswith(_RELATIVE_PREFIXES):
            return find_export(directory, {}, row_name, tarball)
        if f"{row_name}/".startswith(f"{package_name}/"):
            return find_export(directory, package, f".{row_name.removeprefix(package_name)}", tarball)
        return find_installed_export(directory, row_name)

    plugin_rows = [(row, is_disabled) for row, is_disabled in _walk_rows(rows) if not row["name"].startswith("cordis:")]
    files_by_row_name = {row["name"]: find_file(row["name"]) for row, _ in plugin_rows}
    package_rows = [
        row for row, _ in plugin_rows if f"{row['name']}/".startswith((f"{package_name}/", *_RELATIVE_PREFIXES))
    ]
    package_rows.sort(key=lambda row: (row.get("disabled") is True, row["name"] != package_name))
    candidate_rows = package_rows
    if override_path:
        candidate_rows = [row for row in package_rows if files_by_row_name[row["name"]] == override_path]
        candidate_rows += [row for row in package_rows if row["name"] == package_name]
    if candidate_rows:
        main_row = candidate_rows[0]
        # If the bundle disables its main row by default, enable it as a user would.
        if main_row.get("disabled") is True:
            del main_row["disabled"]
    elif patch_names and not override_path:
        raise UsageError(
            f'{tarball or directory}: no row of its bundle patch has the name "{package_name}",'
            " so DSH would not load it."
            " Insert such a row, or specify the file to load with --entry."
        )
    else:
        main_row = {"id": re.sub(r".*/|:", "", package_name) or "plugin", "name": package_name, "config": {}}
        if package_rows:
            rows, files_by_row_name = [], {}
        rows.append(main_row)
    if override_path or main_row["name"] == package_name:
        files_by_row_name[main_row["name"]] = override_path or find_entry(directory, package, None, [], tarball)
    required_rows = [
        row
        for row, is_disabled in _walk_rows(rows)
        if row["name"] in files_by_row_name and (not is_disabled or row is main_row)
    ]
    for row in required_rows:
        if files_by_row_name[row["name"]] is None:
            raise UsageError(
                f'{tarball or directory}: the bundle row "{row["id"]}" loads {row["name"]}, which was not found.'
                ' Build the plugin, install its dependencies, and check "exports" in its package.json.'
            )
    unconditional_names = tuple(dict.fromkeys(row["name"] for row in required_rows))
    stale_builds = []
    listed_files = (
        [(directory / entry_name).resolve() for entry_name in profile_entries]
        if isinstance(profile_entries, list)
        else []
    )
    package_files = {
        row["name"]: file_path
        for row in (main_row, *package_rows)
        if not tarball and (file_path := files_by_row_name.get(row["name"]))
    }
    for row_name, file_path in package_files.items():
        is_main = row_name == main_row["name"]
        alternative_paths = listed_files[listed_files.index(file_path) + 1 :] if file_path in listed_files else []
        if stale_build := check_build(directory, package, file_path, alternative_paths, is_main=is_main):
            stale_builds.append(stale_build)
            files_by_row_name[row_name] = (
                file_path if entry_override and is_main else _require_source_entry(stale_build, directory)
            )
    return Bundle(
        rows,
        main_row["id"],
        main_row["name"],
        files_by_row_name,
        unconditional_names,
        host_rows,
        host_packages,
        tuple(stale_builds),
    )


def _require_source_entry(stale_build: StaleBuild, directory: Path) -> Path:
    if not stale_build.source_entry:
        raise UsageError(
            f"{directory}: {_describe_stale_build(stale_build, directory)}."
            " Build the plugin, or specify the file to load with --entry."
        )
    return stale_build.source_entry


def _describe_stale_build(stale_build: StaleBuild, directory: Path) -> str:
    output_path, source_path = (
        path.relative_to(directory, walk_up=True).as_posix() for path in (stale_build.output, stale_build.newer_source)
    )
    return f"{output_path} is older than {source_path}"


def _walk_rows(rows: list[Table], is_in_disabled_group: bool = False) -> Iterator[tuple[Table, bool]]:
    """Yield `rows` recursively, each with a flag that is true if the row or an enclosing group has `disabled` set."""
    for row in rows:
        is_disabled = is_in_disabled_group or bool(row.get("disabled"))
        yield row, is_disabled
        yield from _walk_rows(_get_children(row), is_disabled)


def _get_children(row: Table) -> list[Table]:
    config = row.get("config")
    is_group = row.get("group") or row.get("name") in (_GROUP_ROW_NAME, _GROUP_PACKAGE)
    return config if is_group and isinstance(config, list) else []


def _get_patch_names(directory: Path, package: Table) -> list[object]:
    match package:
        case {"dsh": {"bundle": {"patch": str(file_name)}}}:
            return [file_name]
        case {"dsh": {"bundle": {"patch": list(file_names)}}}:
            return file_names
        case {"dsh": {"bundle": {"patch": _}}}:
            raise UsageError(f'{directory / "package.json"}: "dsh.bundle.patch" must be a path or an array of paths')
    return []


def _compose_rows(directory: Path, file_names: list[object], tarball: Path | None) -> list[Table]:
    rows: list[Table] = []
    for file_name in file_names:
        if not (path := directory / str(file_name)).is_file():
            if tarball:
                raise UsageError(
                    f"{tarball}: the tarball lacks the bundle patch {file_name}."
                    ' Add it to "files" in its package.json, and pack it again.'
                )
            raise UsageError(
                f"{path}: the bundle patch is missing, so DSH would not load the plugin."
                ' Build the plugin, or correct "dsh.bundle.patch" in its package.json.'
            )
        try:
            for patch in parse_patch_file(path):
                _apply_patch(rows, patch)
                _normalize_rows(rows, path.parent.relative_to(directory, walk_up=True), patch.get("insert") or [])
        except ValueError as error:
            raise UsageError(f"{path}: {error}. DSH would not load this bundle.") from None
    return rows


def _apply_patch(rows: list[Table], patch: Table) -> None:
    """Apply `patch` to `rows`. Ignore an override of a host row, and insert rows for a host group at the top level."""
    target_row = next((row for row, _ in _walk_rows(rows) if row["id"] == patch.get("id")), None)
    if inserted_rows := patch.get("insert"):
        _validate_rows(inserted_rows)
        if target_row is None:
            rows += inserted_rows
        elif target_row.get("group"):
            target_row["config"] = [*_get_children(target_row), *inserted_rows]
    elif target_row and patch.get("name") in (None, target_row["name"]):
        target_row.update(patch)
        _validate_rows([target_row])


def _validate_rows(rows: object) -> None:
    if not isinstance(rows, list):
        raise ValueError('"insert" must be an array of rows')
    for row in rows:
        if not (isinstance(row, dict) and isinstance(row.get("name"), str) and isinstance(row.get("id", ""), str)):
            raise ValueError('each row must be a mapping with a string "name", and its "id" must be a string')
        _validate_rows(_get_children(row))


def _normalize_rows(rows: list[Table], patch_directory: Path, inserted_rows: list[Table]) -> None:
    """Assign the missing ids in `rows`, and make relative names in `inserted_rows` relative to the package."""
    for row, _ in _walk_rows(inserted_rows):
        if row["name"].startswith(_RELATIVE_PREFIXES):
            row["name"] = f"./{(patch_directory / row['name']).as_posix()}"
    for row_index, (row, _) in enumerate(_walk_rows(rows)):
        row["id"] = row.get("id") or f"row-{row_index}"
        if row["name"] == _GROUP_PACKAGE:
            row["name"] = _GROUP_ROW_NAME


def _remove_host_rows(rows: list[Table], package_name: str) -> Iterator[tuple[str, str]]:
    """Remove the rows that mount DSH packages from `rows`, and yield the id and package of each enabled one."""
    for row in list(rows):
        if row["name"].startswith("@deepseek-ai/") and not f"{row['name']}/".startswith(f"{package_name}/"):
            rows.remove(row)
            if row.get("disabled") is not True:
                yield row["id"], row["name"]
        else:
            yield from _remove_host_rows(_get_children(row), package_name)
