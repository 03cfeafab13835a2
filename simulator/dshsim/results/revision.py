"""Identifies the revision of the plugin under test: its git commit, and a digest of its code."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from dshsim.loader.subject import PluginSource
from dshsim.results.model import Revision
from dshsim.utils.git import GitError, run_git

_MODULE_EXTENSIONS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx", ".json", ".wasm", ".node")
_RELATIVE_SPECIFIER_PATTERN = re.compile(rb"""\.(?<=["'`]\.)\.?/[^"'`\s\0?#]{1,200}(?=["'`?#])""")
_IMPORT_KEYWORD_PATTERN = re.compile(rb"(?:from|import|require)[\s(]*$")
_COMPUTED_SPECIFIER_PATTERN = re.compile(r"\$\{.*")
_TIMESTAMP_RESOLUTION_SECONDS = 2
"""A file that was written this recently can change again without a change of its timestamps."""
_scans_by_file_state: dict[tuple[Path, int, int, int, int], tuple[bytes, set[str]]] = {}


def read_revision(source: PluginSource) -> Revision:
    digests_by_path = _find_code_files(source)
    commit, is_dirty = _read_git_state(source.directory, digests_by_path)
    digest = _hash_files(source.directory, digests_by_path)
    return Revision(commit=commit, dirty=is_dirty, digest=digest, companion_digests=_hash_companions(source))


def has_code_changed(source: PluginSource, revision: Revision) -> bool:
    """Return whether the code of `source` or of its companions differs from `revision`."""
    return _compute_digest(source) != revision.digest or _hash_companions(source) != revision.companion_digests


def _hash_companions(source: PluginSource) -> dict[str, str]:
    return {companion.name: _compute_digest(companion) for companion in source.companions}


def _compute_digest(source: PluginSource) -> str:
    return _hash_files(source.directory, _find_code_files(source))


def _hash_files(directory: Path, digests_by_path: dict[Path, bytes]) -> str:
    """Return one digest of `digests_by_path`, independent of the location of `directory` and of line endings."""
    named_digests = (
        (file.relative_to(directory).as_posix() if file.is_relative_to(directory) else file.name, content_digest)
        for file, content_digest in digests_by_path.items()
    )
    return hashlib.sha256(
        b"".join(os.fsencode(relative_name) + file_digest for relative_name, file_digest in sorted(named_digests))
    ).hexdigest()[:16]


def _find_code_files(source: PluginSource) -> dict[Path, bytes]:
    """Return the SHA-256 of package.json, the entry files and every file that they reach by relative specifiers.

    The analysis is static: the modules that Node loads depend on the selected cases, and would differ between shards.
    """
    pending_paths = [source.directory / "package.json", source.entry, *filter(None, source.bundle.files.values())]
    if source.entry.suffix == ".py":
        pending_paths += _find_python_files(source.entry.parent)
    digests_by_path: dict[Path, bytes] = {}
    while pending_paths:
        file_path = Path(os.path.normpath(pending_paths.pop()))
        if file_path in digests_by_path or not os.path.isfile(file_path) or not os.access(file_path, os.R_OK):  # noqa: PTH113 It never raises.
            continue
        digests_by_path[file_path], specifiers = _scan_file(file_path)
        for specifier in specifiers:
            pending_paths += _iter_candidate_paths(file_path.parent, specifier)
    return digests_by_path


def _scan_file(path: Path) -> tuple[bytes, set[str]]:
    """Return the SHA-256 and the relative specifiers of `path`, which is read again only if it may have changed."""
    file_stat = path.stat()
    file_state = path, file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns
    if scan := _scans_by_file_state.get(file_state):
        return scan
    has_stable_timestamps = time.time() - max(file_stat.st_mtime, file_stat.st_ctime) > _TIMESTAMP_RESOLUTION_SECONDS
    content = path.read_bytes().replace(b"\r\n", b"\n")
    scan = (
        hashlib.sha256(content).digest(),
        set() if path.suffix in (".json", ".py") else set(_find_specifiers(content)),
    )
    if has_stable_timestamps:
        _scans_by_file_state[file_state] = scan
    return scan


def _find_specifiers(code: bytes) -> Iterator[str]:
    for match in _RELATIVE_SPECIFIER_PATTERN.finditer(code):
        # Skip JSON files that are not imported, because they may hold the plugin's runtime state.
        if not match[0].endswith(b".json") or _IMPORT_KEYWORD_PATTERN.search(
            code, max(0, match.start() - 20), match.start() - 1
        ):
            yield match[0].decode(errors="replace")


def _iter_candidate_paths(directory: Path, specifier: str) -> Iterator[Path]:
    """Yield the files that Node or a TypeScript loader may resolve `specifier` to."""
    if "${" in specifier:
        directory_prefix, _, name_prefix = _COMPUTED_SPECIFIER_PATTERN.sub("", specifier).rpartition("/")
        if specifier.endswith(_MODULE_EXTENSIONS):
            suffix = Path(specifier).suffix
            files = (directory / directory_prefix).glob(f"*{suffix}")
            yield from (file for file in files if file.name.startswith(name_prefix))
        return
    path = directory / specifier
    if path.suffix in _MODULE_EXTENSIONS:
        yield path
        yield path.with_suffix(path.suffix.replace("js", "ts"))
    else:
        yield from (Path(f"{stem}{extension}") for stem in (path, path / "index") for extension in _MODULE_EXTENSIONS)


def _find_python_files(directory: Path) -> Iterator[Path]:
    yield from directory.glob("*.py")
    for init_file_path in directory.glob("*/__init__.py"):
        yield from _find_python_files(init_file_path.parent)


def _read_git_state(directory: Path, files: Iterable[Path]) -> tuple[str | None, bool]:
    """Return HEAD and whether the plugin differs from it, or `(None, False)` if git tracks none of `files`."""
    relative_paths = {file.relative_to(directory).as_posix() for file in files if file.is_relative_to(directory)}
    try:
        file_listing = run_git(directory, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
        status_tags = {line[0] for line in file_listing if line[2:] in relative_paths}
        if not status_tags - {"?"}:
            return None, False
        status_lines = run_git(
            directory, "status", "-z", "--porcelain=v2", "--branch", "--untracked-files=no", "--", "."
        )
    except GitError:
        return None, False
    commit_match = re.fullmatch(r"# branch\.oid (\w+)", status_lines[0])
    return (
        (commit_match[1], "?" in status_tags or any(line[0] != "#" for line in status_lines))
        if commit_match
        else (None, False)
    )
