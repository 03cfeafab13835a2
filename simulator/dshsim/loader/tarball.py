"""Extracts an `npm pack` tarball into the cache, and installs its dependencies."""

import atexit
import gzip
import hashlib
import json
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path, PureWindowsPath

from dshsim.errors import CouldNotRun, UsageError
from dshsim.loader.package import get_dependencies, read_package
from dshsim.node.cache import ensure_cached_directory
from dshsim.node.installation import find_node, install_manifest
from dshsim.profile.section import Table

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_FILE_COUNT = 50_000
_MAX_NAME_BYTES = 255
_MAX_PATH_LENGTH = 1000
_PACKAGE_DIRECTORY = "package"
_NPM_PACK_HINT = "Create it with `npm pack`."


def is_tarball(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".tgz", ".tar.gz"))


def install_tarball(tarball: Path) -> tuple[Path, str | None]:
    """Install `tarball`. Return the plugin's directory, and the error message if installation failed, else None."""

    def populate_directory(install_root: Path) -> None:
        _install_dependencies(tarball, install_root, _extract_tarball(tarball, install_root / _PACKAGE_DIRECTORY))

    try:
        with tarball.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"{tarball}: {error.strerror}. Check the path.") from None
    try:
        return (
            ensure_cached_directory(f"plugin-{digest[:16]}", populate_directory) / _PACKAGE_DIRECTORY
        ).resolve(), None
    except CouldNotRun as error:
        # The plugin's profile is still needed, to report which cases could not run.
        install_root = Path(tempfile.mkdtemp(prefix="dshsim-")).resolve()
        atexit.register(shutil.rmtree, install_root, ignore_errors=True)
        _extract_tarball(tarball, install_root / _PACKAGE_DIRECTORY)
        return install_root / _PACKAGE_DIRECTORY, str(error)


def _extract_tarball(tarball: Path, directory: Path) -> Table:
    """Extract `tarball` into `directory`, and return its parsed package.json.

    As npm does, this strips the top-level directory regardless of its name, and extracts only regular files.
    """
    total_bytes = 0
    try:
        with tarfile.open(tarball) as archive:
            for member_count, member in enumerate(archive, start=1):
                total_bytes += member.size
                if total_bytes > MAX_UNPACKED_BYTES or member_count > MAX_FILE_COUNT:
                    raise UsageError(
                        f"{tarball}: the contents exceed the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
                        f" or {MAX_FILE_COUNT:,} files."
                        ' Check "files" in its package.json.'
                    )
                path_components = _parse_member_path(tarball, member.name)
                if path_components and member.isfile() and (member_stream := archive.extractfile(member)):
                    path = directory.joinpath(*path_components)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(member_stream, file)
                    path.chmod(0o644 | member.mode & 0o111)
    except tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError:
        raise UsageError(f"{tarball}: not a tarball, or a truncated one. {_NPM_PACK_HINT}") from None
    except FileExistsError, IsADirectoryError, NotADirectoryError:
        raise UsageError(
            f"{tarball}: the tarball has a file and a directory of the same name. {_NPM_PACK_HINT}"
        ) from None
    if not (directory / "package.json").is_file():
        raise UsageError(f"{tarball}: the tarball contains no package/package.json. {_NPM_PACK_HINT}")
    try:
        return read_package(directory)
    except UsageError as error:
        raise UsageError(str(error).replace(str(directory / "package.json"), f"{tarball}: its package.json")) from None


def _parse_member_path(tarball: Path, member_name: str) -> tuple[str, ...]:
    # Parse as a Windows path on every platform, because that syntax has more forms of path traversal.
    path = PureWindowsPath(member_name)
    if path.anchor or any(part == ".." or PureWindowsPath(part).drive for part in path.parts):
        raise UsageError(f'{tarball}: "{member_name[:200]}" would be extracted outside its directory. {_NPM_PACK_HINT}')
    if len(member_name) > _MAX_PATH_LENGTH or any(
        len(part.encode(errors="replace")) > _MAX_NAME_BYTES for part in path.parts
    ):
        raise UsageError(
            f'{tarball}: the path "{member_name[:60]}..." is too long. Shorten it, and pack the plugin again.'
        )
    return path.parts[1:]


def _install_dependencies(tarball: Path, install_root: Path, package: Table) -> None:
    """Install the dependencies of `package` in `install_root`, the parent of the plugin's directory.

    With cwd=`install_root`, npm ignores the plugin's package.json and .npmrc.
    """
    package_directory = install_root / _PACKAGE_DIRECTORY
    dependencies = {
        name: _rebase_file_dependency(tarball, package_directory, name, str(version))
        for name, version in get_dependencies(package).items()
        if not (package_directory / "node_modules" / name).is_dir()
    }
    if dependencies:
        optional_dependencies = {
            name: dependencies.pop(name) for name in package.get("optionalDependencies") or () if name in dependencies
        }
        manifest = json.dumps(
            {"private": True, "dependencies": dependencies, "optionalDependencies": optional_dependencies}
        )
        install_manifest(find_node(), manifest.encode(), f"the dependencies of {tarball}", install_root)


def _rebase_file_dependency(tarball: Path, directory: Path, dependency_name: str, version_specifier: str) -> str:
    if not version_specifier.startswith(("file:", ".", "/")):
        return version_specifier
    path = (directory / version_specifier.removeprefix("file:")).resolve()
    if not (path.is_relative_to(directory.resolve()) and path.exists()):
        raise UsageError(
            f'{tarball}: its dependency {dependency_name} is "{version_specifier}", which is not in the tarball.'
            " Depend on a published version, or bundle it."
        )
    if (path / "package.json").is_file():
        # npm treats a directory dependency as a checkout, and would run its `prepare` script despite any option.
        manifest = {
            key: value for key, value in read_package(path).items() if key not in ("scripts", "devDependencies")
        }
        (path / "package.json").write_text(json.dumps(manifest))
    return f"file:{_PACKAGE_DIRECTORY}/{path.relative_to(directory.resolve()).as_posix()}"
