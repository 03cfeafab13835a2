"""Uses Linux Landlock to deny the writes that bypass the file overlay: those of child processes and native add-ons."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dshsim.node.seccomp import skip_disk_sync

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
"""Landlock's system call numbers, which are the same on every architecture."""
_GET_ABI_VERSION = 1
_MIN_ABI_VERSION = 3
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_ACCESS = 0b111_1111_1111_0010
"""WRITE_FILE, and every right from REMOVE_DIR to TRUNCATE. Linux 6.2 is the first release that has them all."""


def spawn_confined[T](spawn_process: Callable[[], T], writable_directories: Iterable[Path]) -> T:
    """Call `spawn_process` so that the processes it starts can write only below `writable_directories` and /dev.

    Without Landlock, the processes are not restricted. Their `fsync` calls do not wait for the disk.
    """

    def restrict_and_spawn() -> T:
        _restrict_current_thread([*writable_directories, Path("/dev")])
        skip_disk_sync()
        return spawn_process()

    # A restriction applies to one thread and its child processes, and cannot be lifted.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(restrict_and_spawn).result()


def has_landlock() -> bool:
    """Return whether Landlock is available, permitted by the container, and supports all of `_WRITE_ACCESS`."""
    if sys.platform != "linux":
        return False
    abi_version: int = ctypes.CDLL(None).syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _GET_ABI_VERSION)
    return abi_version >= _MIN_ABI_VERSION


def _restrict_current_thread(writable_directories: Iterable[Path]) -> None:
    if sys.platform != "linux" or not has_landlock():
        return
    libc = ctypes.CDLL(None)
    ruleset_descriptor = libc.syscall(_CREATE_RULESET, struct.pack("=Q", _WRITE_ACCESS), ctypes.c_size_t(8), 0)
    if ruleset_descriptor < 0:
        return
    for directory in writable_directories:
        with contextlib.suppress(OSError):
            directory.mkdir(exist_ok=True)
        if not directory.is_dir():
            continue
        directory_descriptor = os.open(directory, os.O_PATH)
        libc.syscall(
            _ADD_RULE,
            ruleset_descriptor,
            _RULE_PATH_BENEATH,
            struct.pack("=Qi", _WRITE_ACCESS, directory_descriptor),
            0,
        )
        os.close(directory_descriptor)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    libc.syscall(_RESTRICT_SELF, ruleset_descriptor, 0)
    os.close(ruleset_descriptor)
