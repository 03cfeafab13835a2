"""Makes `fsync` and `fdatasync` return immediately, because a case's files are temporary.

SQLite calls them from native code several times per transaction, and each call waits milliseconds for the disk.
"""

import ctypes
import platform
import struct
import sys
from typing import NamedTuple


class _Architecture(NamedTuple):
    audit_id: int
    seccomp_number: int
    fsync_number: int
    fdatasync_number: int


_ARCHITECTURES = {
    "x86_64": _Architecture(0xC000003E, 317, 74, 75),
    "aarch64": _Architecture(0xC00000B7, 277, 82, 83),
}
_UNFILTERED_DESCRIPTOR = 2**31 - 1
"""The descriptor that `shim/file-flushes.cjs` passes instead of a closed one, to get the kernel's `EBADF`."""

_LOAD_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _FIRST_ARGUMENT_OFFSET = 0, 4, 16
_RETURN_ZERO, _ALLOW = 0x00050000, 0x7FFF0000
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_FLAG_SPEC_ALLOW = 4
"""Before Linux 5.16, a filter without this flag enables a slow mitigation of speculative execution."""


def can_skip_disk_sync() -> bool:
    return sys.platform == "linux" and sys.maxsize > 2**32 and platform.machine() in _ARCHITECTURES


def skip_disk_sync() -> None:
    """Install the filter for the current thread and its future child processes. It cannot be removed.

    If the system does not support it, the calls wait for the disk.
    """
    if not can_skip_disk_sync():
        return
    architecture = _ARCHITECTURES[platform.machine()]
    # Each instruction has an opcode, the numbers of instructions to skip if true and if false, and an operand.
    instructions = [
        (_LOAD_WORD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, 6, architecture.audit_id),
        (_LOAD_WORD, 0, 0, _NUMBER_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, architecture.fsync_number),
        (_JUMP_IF_EQUAL, 0, 3, architecture.fdatasync_number),
        (_LOAD_WORD, 0, 0, _FIRST_ARGUMENT_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, _UNFILTERED_DESCRIPTOR),
        (_RETURN, 0, 0, _RETURN_ZERO),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code_buffer = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *fields) for fields in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code_buffer))
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    libc.syscall(architecture.seccomp_number, _SET_MODE_FILTER, _FLAG_SPEC_ALLOW, program)
