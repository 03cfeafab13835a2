"""Redirects the path arguments of `os`, `open` and `sqlite3` through the case's `FileOverlay`."""

import contextlib
import functools
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from dshsim.errors import CouldNotRun
from dshsim.loader.overlay import AccessMode
from dshsim.loader.python_sandbox.scope import SandboxScope, activate_scope

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NO_FOLLOW_FLAGS = os.O_EXCL | getattr(os, "O_NOFOLLOW", 0)

type _Function = Callable[..., Any]


class _PathParameter(NamedTuple):
    access: AccessMode
    follows_symlink: bool = True
    name: str = "path"
    position: int = 0
    dir_fd_name: str = "dir_fd"


_PATH_PARAMETERS_BY_FUNCTION = {
    "access getxattr listxattr stat statvfs": [_PathParameter("read")],
    "lstat readlink": [_PathParameter("read", False)],
    "listdir": [_PathParameter("list")],
    "chmod chown removexattr setxattr truncate utime": [_PathParameter("write")],
    "lchmod lchown": [_PathParameter("write", False)],
    "mkdir mkfifo mknod": [_PathParameter("create", False)],
    "remove rmdir unlink": [_PathParameter("replace", False)],
    "rename replace": [
        _PathParameter("replace", False, "src", 0, "src_dir_fd"),
        _PathParameter("replace", False, "dst", 1, "dst_dir_fd"),
    ],
    "link": [
        _PathParameter("write", True, "src", 0, "src_dir_fd"),
        _PathParameter("create", False, "dst", 1, "dst_dir_fd"),
    ],
    "symlink": [_PathParameter("create", False, "dst", 1)],
}


def resolve_path(scope: SandboxScope, absolute_path: str, access: AccessMode, follows_symlink: bool = True) -> str:
    """Return the physical path for `access` to `absolute_path`. Abort the case if the overlay cannot provide one."""
    if access in ("read", "list") and not scope.overlay.affected_names:
        return absolute_path
    try:
        return scope.overlay.resolve(absolute_path, access, follows_symlink)
    except CouldNotRun as error:
        scope.abort_case(str(error))


def get_absolute_path(scope: SandboxScope, path: object, dir_fd: int | None = None) -> str | None:
    """Return `path` as an absolute path, or None for an unknown descriptor or an invalid `path`."""
    if isinstance(path, int):
        return scope.paths_by_descriptor.get(path)
    if not isinstance(path, str | bytes | os.PathLike) or not (text := os.fsdecode(path)) or "\0" in text:
        return None
    base_directory = scope.working_directory if dir_fd is None else scope.paths_by_descriptor.get(dir_fd)
    return base_directory and os.path.join(base_directory, text)  # noqa: PTH118 pathlib drops a trailing separator


def _call_redirected(
    parameters: list[_PathParameter], scope: SandboxScope, original_function: _Function, *args: Any, **kwargs: Any
) -> Any:
    redirected_args, original_paths = list(args), {}
    for access, follows_symlink, parameter_name, position, dir_fd_name in parameters:
        path: Any = (
            args[position] if position < len(args) else kwargs.get(parameter_name, "." if access == "list" else None)
        )
        absolute_path = get_absolute_path(scope, path, kwargs.get(dir_fd_name))
        if absolute_path is None or (isinstance(path, int) and access == "read"):
            continue
        resolved_path = resolve_path(scope, absolute_path, access, kwargs.get("follow_symlinks", follows_symlink))
        physical_path = os.fsencode(resolved_path) if isinstance(path, bytes) else resolved_path
        original_paths[physical_path] = path if isinstance(path, int) else os.fspath(path)
        kwargs.pop(dir_fd_name, None)
        if position < len(args):
            redirected_args[position] = physical_path
        else:
            kwargs[parameter_name] = physical_path
    try:
        return original_function(*redirected_args, **kwargs)
    except OSError as error:
        for attribute_name in "filename", "filename2":
            if (filename := getattr(error, attribute_name)) in original_paths:
                setattr(error, attribute_name, original_paths[filename])
        raise


def _open_descriptor(
    scope: SandboxScope, original_function: _Function, path: Any, flags: int, *args: Any, **kwargs: Any
) -> int:
    parameter = _PathParameter("write" if flags & WRITE_FLAGS else "read", not flags & _NO_FOLLOW_FLAGS)
    descriptor: int = _call_redirected([parameter], scope, original_function, path, flags, *args, **kwargs)
    if absolute_path := get_absolute_path(scope, path, kwargs.get("dir_fd")):
        scope.paths_by_descriptor[descriptor] = absolute_path
    return descriptor


def _open_file(
    scope: SandboxScope, original_function: _Function, *args: Any, opener: _Function | None = None, **kwargs: Any
) -> Any:
    """Replace `open`. Redirect through an opener, so that the file object's `name` remains the plugin's path."""

    def open_in_scope(path: Any, flags: int) -> Any:
        with activate_scope(scope):
            return opener(path, flags) if opener else os.open(path, flags, 0o666)

    return original_function(*args, opener=open_in_scope, **kwargs)


def _change_metadata(
    function_name: str, scope: SandboxScope, original_function: _Function, fd: int, *args: Any, **kwargs: Any
) -> Any:
    """Replace `os.fchmod` or `os.fchown`, which can change metadata even through a read-only descriptor."""
    return _call_redirected([_PathParameter("write")], scope, getattr(os, function_name), fd, *args, **kwargs)


def _change_directory(scope: SandboxScope, original_function: _Function, path: Any) -> None:
    _call_redirected([_PathParameter("read")], scope, os.chdir, get_absolute_path(scope, path) or path)
    scope.working_directory = scope.overlay.get_virtual_path(str(Path.cwd()))


class _DirectoryEntry:
    """An `os.DirEntry` that reads its status through the overlay."""

    def __init__(self, name: Any, directory: Any, absolute_directory: str) -> None:
        self.name = name
        self.path = name if isinstance(directory, int) else os.path.join(directory, name)  # noqa: PTH118
        self._absolute_path = Path(absolute_directory, os.fsdecode(name))

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._absolute_path.stat(follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._absolute_path.is_dir(follow_symlinks=follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._absolute_path.is_file(follow_symlinks=follow_symlinks)

    def is_symlink(self) -> bool:
        return self._absolute_path.is_symlink()

    def is_junction(self) -> bool:
        return False


class _DirectoryIterator(contextlib.AbstractContextManager["_DirectoryIterator"]):
    def __init__(self, entries: list[_DirectoryEntry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[_DirectoryEntry]:
        return self

    def __next__(self) -> _DirectoryEntry:
        return next(self._entries)

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _scan_directory(scope: SandboxScope, original_function: _Function, path: Any = ".") -> Any:
    if not scope.overlay.affected_names or not (absolute_path := get_absolute_path(scope, path)):
        return original_function(path)
    entry_names = _call_redirected([_PathParameter("list")], scope, os.listdir, path)
    return _DirectoryIterator([_DirectoryEntry(name, path, absolute_path) for name in entry_names])


def _connect_database(
    scope: SandboxScope, original_function: _Function, database: Any, *args: Any, **kwargs: Any
) -> Any:
    uri = urlsplit(database_text) if (database_text := os.fsdecode(database)).startswith("file:") else None
    database_path = unquote(uri.path) if uri else database_text
    if database_path != ":memory:" and (absolute_path := get_absolute_path(scope, database_path)):
        for suffix in "-wal", "-shm", "-journal":
            resolve_path(scope, absolute_path + suffix, "write")
        physical_path = resolve_path(scope, absolute_path, "write")
        database = f"file:{quote(physical_path)}?{uri.query}" if uri else physical_path
    connection = original_function(database, *args, **kwargs)
    connection.set_authorizer(functools.partial(_authorize_statement, scope))
    return connection


def _authorize_statement(scope: SandboxScope, action_code: int, database_path: str | None, *details: object) -> int:
    """Reject ATTACH and VACUUM INTO outside the temporary directory, because they open a file in native code.

    `database_path` is the file name, or None if the statement binds it as a parameter.
    """
    if action_code == sqlite3.SQLITE_ATTACH and database_path not in ("", ":memory:"):
        with activate_scope(None):
            path = get_absolute_path(scope, database_path and database_path.removeprefix("file:"))
            if not (path and Path(path).resolve().is_relative_to(scope.overlay.temporary_root)):
                scope.reject_unsimulated_feature(
                    "ATTACH or VACUUM INTO, except on a literal path in a temporary directory"
                )
    return sqlite3.SQLITE_OK


REPLACEMENTS: dict[_Function, _Function] = {
    **{
        getattr(os, function_name): functools.partial(_call_redirected, parameters)
        for function_names, parameters in _PATH_PARAMETERS_BY_FUNCTION.items()
        for function_name in function_names.split()
        if hasattr(os, function_name)
    },
    **{
        getattr(os, f"f{function_name}"): functools.partial(_change_metadata, function_name)
        for function_name in ("chmod", "chown")
        if hasattr(os, f"f{function_name}")
    },
    open: _open_file,
    os.open: _open_descriptor,
    os.scandir: _scan_directory,
    os.chdir: _change_directory,
    os.getcwd: lambda scope, original: scope.working_directory,
    sqlite3.connect: _connect_database,
}
"""The replacement of each built-in function, for `wrap_in_scope`."""
