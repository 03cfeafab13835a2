"""A copy-on-write view of the file system, which confines a plugin's writes to the case's temporary directory."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

from dshsim.errors import CouldNotRun

type AccessMode = Literal["read", "list", "list-tree", "read-tree", "create", "write", "replace", "argument"]
"""The operation that the caller performs on a path.

`create` fails on an existing path, `write` changes one file or one directory's metadata, `replace` may change a
whole tree, and `argument` passes the path to a program.
"""
type _Listing = tuple[tuple[Path, Literal["directory", "symlink", "file"]], ...]

MAX_COPY_BYTES = 256 * 2**20
MAX_COPY_COUNT = 20_000
_MAX_SYMLINK_COUNT = 40
_PSEUDO_FILE_PATTERN = re.compile(r"/(dev(?!/shm\b)|proc|sys)(/|$)")


class FileOverlay:
    """Maps the virtual paths that a plugin uses to the physical paths that are passed to the operating system.

    A redirected path and its descendants exist only under `directory`. If missing from it, they count as deleted.
    """

    def __init__(self, temporary_root: Path) -> None:
        self.temporary_root = temporary_root
        self.directory = temporary_root / "overlay"
        self.affected_names: set[str] = set()
        """The changed file names. A read is redirected only if its path or real path has one as a component."""
        self.on_note: Callable[[str], object] = lambda text: None
        self._listing_directory = temporary_root / "listings"
        self._listings: dict[_Listing, Path] = {}
        self._redirected_paths: set[Path] = set()
        self._changed_directories: set[Path] = set()
        self._hidden_paths: set[Path] = set()
        self._copied_bytes = self._copied_count = 0

    def reset(self) -> None:
        """Discard every change."""
        if self.affected_names:
            remove_tree(self.directory)
            remove_tree(self._listing_directory)
            for collection in (
                self.affected_names,
                self._listings,
                self._redirected_paths,
                self._changed_directories,
                self._hidden_paths,
            ):
                collection.clear()
            self._copied_bytes = self._copied_count = 0

    def hide_paths(self, paths: Iterable[Path]) -> None:
        """Make the canonical `paths` appear not to exist until the plugin creates them."""
        for path in paths:
            self._hidden_paths.add(path)
            self._redirect_path(path)

    def resolve(self, absolute_path: str, access: AccessMode, follows_symlink: bool = True) -> str:
        """Return the physical path for `access` to `absolute_path`, after copying the files that it may change."""
        if (
            absolute_path.startswith(f"{self.temporary_root}{os.sep}")
            and os.path.realpath(absolute_path) == absolute_path
        ):
            return absolute_path
        path = self._canonicalize_path(Path(absolute_path), follows_symlink)
        try:
            physical_path = path if path.is_relative_to(self.temporary_root) else self._prepare_path(path, access)
        except OSError as error:
            raise CouldNotRun(f"the plugin changes {path}, which cannot be copied for the case: {error}") from None
        return f"{physical_path}{os.sep if absolute_path.endswith(os.sep) and physical_path.name else ''}"

    def get_virtual_path(self, physical_path: str) -> str:
        """Return the virtual path of the file at `physical_path`. This is the inverse of `resolve`."""
        if not Path(physical_path).is_relative_to(self.directory):
            return physical_path
        path_components = Path(physical_path).relative_to(self.directory).parts
        return str(
            Path(f"{path_components[0]}:\\", *path_components[1:]) if os.name == "nt" else Path("/", *path_components)
        )

    def _prepare_path(self, path: Path, access: AccessMode) -> Path:
        current_path = self._get_physical_path(path)
        is_existing_path = os.path.lexists(current_path)
        match access:
            case "read-tree" if self._has_redirected_descendant(path):
                return self._copy_up(path)
            case "list" | "list-tree" if current_path == path and self._has_redirected_descendant(path):
                return self._build_listing(path, is_recursive=access == "list-tree")
            case "read" if path in self._changed_directories:
                return self._get_overlay_path(path)
            case "write" if _is_pseudo_file(path) or (is_existing_path and _is_special_file(current_path)):
                return current_path
            case "write" if current_path == path and stat.S_ISDIR(_get_mode(path)):
                self._changed_directories.add(path)
                self.affected_names.add(path.name)
                return self._make_directories(path)
            case "write" | "replace":
                return self._copy_up(path)
            case "create" if not is_existing_path:
                return self._copy_up(path)
            # A program's output file. An argument such as "/v1/users" or "/c" is not treated as a path.
            case "argument" if (
                not is_existing_path and path.parent.name and self._get_physical_path(path.parent).is_dir()
            ):
                return current_path if _is_pseudo_file(path) else self._copy_up(path)
        if not is_existing_path and not self._hidden_paths.isdisjoint((path, *path.parents)) and os.path.lexists(path):
            self.on_note(
                f"The plugin looked for {path}, which is hidden from cases because git ignores it and an installed copy"
                ' would not have it. If the package includes it, list it under "files" in package.json.'
            )
        return current_path

    def _canonicalize_path(self, path: Path, follows_symlink: bool) -> Path:
        """Resolve `path` like `Path.resolve`, but using the symbolic links of the overlay."""
        current_path, pending_names, symlink_count = Path(path.anchor), list(reversed(path.parts[1:])), 0
        while pending_names:
            name = pending_names.pop()
            current_path = current_path.parent if name == ".." else current_path / name
            # /dev/stdout and /proc/self depend on the process that opens them.
            is_followed = (pending_names or follows_symlink) and not _is_pseudo_file(current_path)
            if (
                is_followed
                and symlink_count < _MAX_SYMLINK_COUNT
                and (symlink_path := self._get_physical_path(current_path)).is_symlink()
            ):
                target_path = current_path.parent / symlink_path.readlink()
                current_path, symlink_count = Path(target_path.anchor), symlink_count + 1
                pending_names += reversed(target_path.parts[1:])
        return current_path

    def _get_physical_path(self, path: Path) -> Path:
        is_redirected = self._redirected_paths and not self._redirected_paths.isdisjoint((path, *path.parents))
        return self._get_overlay_path(path) if is_redirected else path

    def _get_overlay_path(self, path: Path) -> Path:
        return self.directory.joinpath(path.drive.strip(":\\"), *path.parts[1:])

    def _has_redirected_descendant(self, directory: Path) -> bool:
        return any(directory in path.parents for path in self._redirected_paths)

    def _redirect_path(self, path: Path) -> None:
        self._redirected_paths.add(path)
        self.affected_names.add(path.name)

    def _make_directories(self, directory: Path) -> Path:
        overlay_path = self._get_overlay_path(directory)
        overlay_path.mkdir(parents=True, exist_ok=True)
        return overlay_path

    def _copy_up(self, path: Path) -> Path:
        if self.temporary_root.is_relative_to(path):
            raise CouldNotRun(f"the plugin moves, removes or copies {path}, which contains the case's own directory")
        # Below a missing directory, the operation must still fail with ENOENT.
        for candidate_path in *reversed(path.parents[:-1]), path:
            is_redirected = candidate_path in self._redirected_paths
            if is_redirected or candidate_path == path or not candidate_path.is_dir():
                self._make_directories(candidate_path.parent)
                if not is_redirected and os.path.lexists(candidate_path):
                    self._copy_tree(candidate_path)
                    self.on_note(
                        f"The plugin changed a copy of {candidate_path}, which existed before the case."
                        " If it holds state from a real run, delete it or have git ignore it."
                    )
                self._redirect_path(candidate_path)
                break
        return self._get_overlay_path(path)

    def _copy_tree(self, path: Path) -> None:
        stat_result, overlay_path = path.lstat(), self._get_overlay_path(path)
        self._copied_bytes += stat_result.st_size
        self._copied_count += 1
        if self._copied_bytes > MAX_COPY_BYTES or self._copied_count > MAX_COPY_COUNT:
            raise CouldNotRun(
                f"the plugin changes more than {MAX_COPY_BYTES >> 20} MiB or {MAX_COPY_COUNT:,} existing files outside"
                f" its temporary directories, including {path}. Move those files, or configure another location."
            )
        if stat.S_ISDIR(stat_result.st_mode):
            overlay_path.mkdir(exist_ok=True)
            for child in path.iterdir():
                if child not in self._redirected_paths:
                    self._copy_tree(child)
        elif _is_special_file(path):
            overlay_path.touch()
        else:
            shutil.copy2(path, overlay_path, follow_symlinks=False)

    def _build_listing(self, directory: Path, *, is_recursive: bool) -> Path:
        """Return a directory of empty entries with the names and types that `directory` has in the overlay."""
        listing: _Listing = tuple(
            (
                path.relative_to(directory),
                "symlink" if stat.S_ISLNK(mode) else "directory" if stat.S_ISDIR(mode) else "file",
            )
            for path, mode in self._list_entries(directory, is_recursive)
        )
        if listing not in self._listings:
            listing_root = self._listings[listing] = self._listing_directory / str(len(self._listings))
            listing_root.mkdir(parents=True)
            for relative_path, file_type in listing:
                if file_type == "symlink":
                    target_path = self._canonicalize_path(directory / relative_path, True)
                    is_listed = target_path.is_relative_to(directory)
                    (listing_root / relative_path).symlink_to(
                        listing_root / target_path.relative_to(directory)
                        if is_listed
                        else self._get_physical_path(target_path)
                    )
                else:
                    (listing_root / relative_path).mkdir() if file_type == "directory" else (
                        listing_root / relative_path
                    ).touch()
        return self._listings[listing]

    def _list_entries(self, directory: Path, is_recursive: bool) -> Iterator[tuple[Path, int]]:
        entry_names = {path.name for path in self._get_physical_path(directory).iterdir()}
        for name in sorted(entry_names | {path.name for path in self._redirected_paths if path.parent == directory}):
            if file_mode := _get_mode(self._get_physical_path(directory / name)):
                yield directory / name, file_mode
                if is_recursive and stat.S_ISDIR(file_mode):
                    yield from self._list_entries(directory / name, is_recursive)


def remove_tree(path: Path) -> None:
    """Remove `path` if it exists, including directories that the plugin made read-only."""
    if not stat.S_ISDIR(_get_mode(path)):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for child in path.iterdir():
            remove_tree(child)
        path.rmdir()


def _get_mode(path: Path) -> int:
    """Return the `st_mode` of `path`, or 0 if it does not exist."""
    try:
        return path.lstat().st_mode
    except OSError:
        return 0


def _is_special_file(path: Path) -> bool:
    return stat.S_IFMT(_get_mode(path)) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _is_pseudo_file(path: Path) -> bool:
    return _PSEUDO_FILE_PATTERN.match(str(path)) is not None
