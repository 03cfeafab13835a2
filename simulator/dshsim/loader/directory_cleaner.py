"""Empties directories between cases without waiting for the disk."""

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from dshsim.loader.overlay import remove_tree

_MAX_OPEN_DIRECTORIES = 64


class DirectoryCleaner:
    """Keeps each directory open while removing it, and closes it on another thread.

    With the mount option `discard`, ext4 may wait for the disk when it frees a directory, which is at the last close.
    """

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "dshsim-cleaner")
        self._close_future: Future[None] | None = None

    def empty_directories(self, *directories: Path) -> None:
        """Remove the contents of each of `directories`, without following symbolic links."""
        descriptors: list[int] = []
        try:
            for directory in directories:
                _empty_directory(directory, descriptors)
        finally:
            # Waiting for the previous batch limits the number of open descriptors.
            if self._close_future:
                self._close_future.result()
            self._close_future = self._executor.submit(_close_descriptors, descriptors)

    def close(self) -> None:
        self._executor.shutdown()


def _empty_directory(directory: Path | str, descriptors: list[int]) -> None:
    """Remove the contents of `directory`, and append the descriptors of removed directories to `descriptors`."""
    for entry in list(os.scandir(directory)):
        try:
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry)  # noqa: PTH108
            elif sys.platform == "linux" and len(descriptors) < _MAX_OPEN_DIRECTORIES:
                descriptors.append(os.open(entry, os.O_PATH))
                _empty_directory(entry.path, descriptors)
                os.rmdir(entry)  # noqa: PTH106
            else:
                remove_tree(Path(entry))
        except OSError:
            # The plugin may have made a directory read-only, or nested paths beyond the system's maximum length.
            remove_tree(Path(entry))


def _close_descriptors(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
