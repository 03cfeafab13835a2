"""The user's cache directory, into which packages are installed on first use."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import platformdirs
lazy from filelock import FileLock

from dshsim.errors import CouldNotRun

_INSTALL_TIMEOUT_SECONDS = 900
_MAX_MODULE_CACHE_BYTES = 512 << 20
_PRUNE_INTERVAL_SECONDS = 3600


def get_cache_root() -> Path:
    """Return the directory in `DSHSIM_CACHE`, or else the platform's user cache directory for dshsim."""
    return Path(os.environ.get("DSHSIM_CACHE") or platformdirs.user_cache_path("dshsim")).absolute()


def ensure_cached_directory(directory_name: str, populate_directory: Callable[[Path], None]) -> Path:
    """Return the cache subdirectory `directory_name`, calling `populate_directory` if it does not exist.

    Creation is atomic, even if workers call this concurrently or one of them is killed.
    """
    directory = get_cache_root() / directory_name
    if directory.exists():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_name(f"{directory_name}.lock")):
            if not directory.exists():
                # While the lock is held, any staging directory belongs to a process that was killed.
                for stale_directory in directory.parent.glob(f"{directory_name}.partial-*"):
                    shutil.rmtree(stale_directory, ignore_errors=True)
                with tempfile.TemporaryDirectory(
                    prefix=f"{directory_name}.partial-", dir=directory.parent
                ) as temporary_directory:
                    staging_directory = Path(temporary_directory, "content")
                    staging_directory.mkdir()
                    populate_directory(staging_directory)
                    staging_directory.rename(directory)
    except OSError as error:
        raise CouldNotRun(
            f"cannot use the cache directory: {error}. Set DSHSIM_CACHE to a writable directory."
        ) from None
    return directory


def prune_module_cache(max_bytes: int = _MAX_MODULE_CACHE_BYTES) -> None:
    """Delete the least recently used files of `shim/esm/disk-cache.cjs` beyond `max_bytes`, at most once per hour.

    Entries accumulate when a build puts a content hash into its file names, or a plugin's directory changes.
    """
    directory = get_cache_root() / "compiled" / "modules"
    timestamp_file = directory.with_suffix(".pruned")
    # The directory may be missing or read-only, and another worker may rename a file.
    with contextlib.suppress(OSError):
        if timestamp_file.exists() and time.time() - timestamp_file.stat().st_mtime < _PRUNE_INTERVAL_SECONDS:
            return
        timestamp_file.touch()
        total_bytes = 0
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.stat().st_atime, reverse=True):
            total_bytes += entry.stat().st_size
            if total_bytes > max_bytes:
                Path(entry).unlink()


def run_installer(
    installer_name: str,
    command: Sequence[str],
    directory: Path,
    description: str,
    *,
    env: Mapping[str, str] | None = None,
    progress_stream: IO[str] | None = None,
) -> None:
    """Run `command` in `directory`.

    On failure or timeout, raise `CouldNotRun` with a message that contains `installer_name` and `description`.
    """
    error_prefix = f"could not install {description} (a one-time step)"
    try:
        completed_process = subprocess.run(
            command,
            cwd=directory,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=progress_stream or subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            timeout=_INSTALL_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise CouldNotRun(
            f"{error_prefix}: {installer_name} did not finish in {_INSTALL_TIMEOUT_SECONDS} s."
            " Check its registry setting."
        ) from None
    if completed_process.returncode:
        raise CouldNotRun(
            f"{error_prefix}. Check {installer_name}'s registry setting and the network.\n"
            f"{completed_process.stderr.strip()[-1500:]}"
        )
