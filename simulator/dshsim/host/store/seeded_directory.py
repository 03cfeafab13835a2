"""A generated store on disk. It is written once, then moved into DSH_HOME for each case that uses it."""

import contextlib
import hashlib
import os
import shutil
from array import array
from pathlib import Path

from dshsim.host.store.generated_sessions import GeneratedSessionSequence
from dshsim.host.store.log_generator import generate_log
from dshsim.session_files import create_log
from dshsim.session_files.paths import create_private_directory, encode_project_directory_name, list_entry_names


class SeededStoreDirectory:
    """The directory of a generated store, which is cached between cases."""

    def __init__(self, sessions: GeneratedSessionSequence, cache_path: Path) -> None:
        self.sessions = sessions
        self._cache_path = cache_path
        """The location of the store between cases."""
        self._project_fingerprints = array("q")
        """The fingerprint of each project directory when it was written."""

    def install(self) -> None:
        """Move the store into DSH_HOME, and regenerate the projects that are missing or were modified."""
        store_root, project_names = (
            self.sessions.root,
            list(map(encode_project_directory_name, self.sessions.project_directories)),
        )
        if self._cache_path.exists():
            self._cache_path.rename(store_root)
        create_private_directory(store_root)
        for extra_name in {*list_entry_names(store_root)} - {*project_names}:
            _remove_path(store_root / extra_name)
        fingerprints = array("q")
        for project_index, project_name in enumerate(project_names):
            project_directory = store_root / project_name
            if (fingerprint := _compute_fingerprint(project_directory)) not in self._project_fingerprints[
                project_index : project_index + 1
            ]:
                self._write_project(project_directory, range(project_index, len(self.sessions), len(project_names)))
                fingerprint = _compute_fingerprint(project_directory)
            fingerprints.append(fingerprint)
        self._project_fingerprints = fingerprints
        for cwd in self.sessions.project_directories:
            create_private_directory(Path(cwd))

    def move_to_cache(self) -> None:
        """Move the store from DSH_HOME to the cache path."""
        # If the plugin deleted the store, or a file is still open on Windows, the next case regenerates it.
        with contextlib.suppress(OSError):
            if not self.sessions.root.is_symlink() and self.sessions.root.is_dir():
                self.sessions.root.chmod(0o700)
                self.sessions.root.rename(self._cache_path)

    def delete_cache(self) -> None:
        _remove_path(self._cache_path)

    def _write_project(self, project_directory: Path, session_indexes: range) -> None:
        _remove_path(project_directory)
        create_private_directory(project_directory)
        for session_index in session_indexes:
            session = self.sessions[session_index]
            log_bytes = generate_log(session, self.sessions)
            create_log(session.path, log_bytes, session.modified_ms, has_lock_file=session.format != "legacy")
            os.utime(session.path.parent, ns=(session.created_ms * 10**6,) * 2)


def _compute_fingerprint(project_directory: Path) -> int:
    """Return a hash of the names, sizes, modes and timestamps in `project_directory`, or 0 if it is unreadable."""
    hasher = hashlib.blake2b(digest_size=7)

    def hash_directory(path: str) -> None:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            stat_result = entry.stat(follow_symlinks=False)
            hasher.update(
                ascii((entry.name, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns)).encode()
            )
            if entry.is_dir(follow_symlinks=False):
                hash_directory(entry.path)

    try:
        hasher.update(b"%d" % project_directory.lstat().st_mode)
        hash_directory(str(project_directory))
    except OSError:
        return 0
    return int.from_bytes(hasher.digest())


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
