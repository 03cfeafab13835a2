"""Reuse of Node processes across the cases of a worker. The counterpart of `shim/isolation.cjs`."""

import contextlib
import os
import re
from pathlib import Path

from dshsim.errors import DshsimError
from dshsim.kernel import Kernel
from dshsim.node.link import NodeLink
lazy from dshsim.node.process import NodeProcess, ProcessOptions

_MAX_IDLE_PROCESS_COUNT = 2
_MAX_MEMORY_BYTES = 475 * 2**20
_DSH_MEMORY_BYTES = 100 * 2**20
"""The additional memory that a process may use if it also runs real DSH."""


class ProcessPool:
    """Starts Node processes, and keeps those that could be restored to their initial state."""

    def __init__(self, *, is_enabled: bool = True) -> None:
        self.is_enabled = is_enabled
        """Whether a case may run in the process of an earlier case."""
        self.replacement_reason: str | None = None
        """The reason for closing the process that was released last, or None if it was kept."""
        self._idle_processes: dict[tuple[str, ...], NodeProcess] = {}
        """One process for each command, from the least to the most recently used."""

    def acquire(self, options: ProcessOptions) -> NodeProcess:
        """Return an idle process that was started with `options`, or else a new one."""
        if process := self._idle_processes.pop(options.command, None):
            if process.options == options and process.is_alive:
                return process
            process.close()
        while len(self._idle_processes) >= _MAX_IDLE_PROCESS_COUNT:
            self._idle_processes.pop(next(iter(self._idle_processes))).close()
        return NodeProcess(options, is_reusable=self.is_enabled)

    def release(self, link: NodeLink, *, is_restart: bool = False) -> None:
        """Restore the process of `link` and keep it, or close it if that is impossible.

        The case observes the same as if the process had been killed. With `is_restart`, the case continues.
        """
        process = link.process
        link.kernel.loop.peer = None
        self.replacement_reason = self._find_blocking_reason(link, is_restart) or _restore_process(process)
        if self.replacement_reason:
            process.close()
            return
        if previous_process := self._idle_processes.pop(process.options.command, None):
            previous_process.close()
        self._idle_processes[process.options.command] = process

    def close(self) -> None:
        """Close the idle processes. The pool remains usable."""
        while self._idle_processes:
            self._idle_processes.popitem()[1].close()

    def _find_blocking_reason(self, link: NodeLink, is_restart: bool) -> str | None:
        if not self.is_enabled:
            return "each case is isolated"
        if link.kernel.halt_error:
            return str(link.kernel.halt_error)
        if is_restart and (pid_file := _find_pid_file(link.process.options.temporary_root, link.process.pid)):
            # The owner of a lock file must not be alive after a restart.
            return f"{pid_file} contains the process id"
        return None


def _restore_process(process: NodeProcess) -> str | None:
    """Restore `process` to its initial state. Return None on success, otherwise the reason for replacing it."""
    process.kill_children()
    # A separate kernel hides from the case the code that runs while the sockets close.
    with contextlib.closing(Kernel(watchdog_seconds=process.options.watchdog_seconds)) as kernel:
        link = NodeLink(kernel, process)
        try:
            kernel.call_on_loop(lambda: link.send_request("end"))
            replacement_reason: str | None = link.send_request("restore")
        except DshsimError as error:
            return str(error)
    max_bytes = _MAX_MEMORY_BYTES + (_DSH_MEMORY_BYTES if process.options.command else 0)
    if not replacement_reason and process.memory_bytes > max_bytes:
        return f"the process uses more than {max_bytes >> 20} MiB"
    return replacement_reason


def _find_pid_file(root_directory: Path, pid: int) -> Path | None:
    """Return a file under `root_directory` whose name, content or link target may hold `pid`."""
    pid_pattern = re.compile(rb"(?<![0-9])%d(?![0-9])" % pid)
    for path in root_directory.rglob("*"):
        try:
            content = (
                os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
            )
        except OSError:
            return path
        if pid_pattern.search(os.fsencode(path.name)) or pid_pattern.search(content):
            return path
    return None
