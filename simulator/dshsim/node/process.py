"""A Node process that runs the shim, and the framing of its messages."""

import contextlib
import json
import os
import secrets
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from dshsim.kernel.kernel import DEADLINE_DAYS, EPOCH_MS
from dshsim.node.installation import SHIM_DIRECTORY, ShimInstallation
from dshsim.node.landlock import spawn_confined
from dshsim.utils.compact_json import decode_json_bytes, encode_json_bytes
from dshsim.utils.text_files import require_utf8_names

_SHIM_ENTRY_PATH = SHIM_DIRECTORY / "main.cjs"
_RESOLVER_OPTION = "--experimental-import-meta-resolve"
"""The option with which the shim's module loader can call Node's resolver."""
_GC_OPTIONS = (
    *("--single-threaded-gc", "--no-parallel-scavenge", "--no-incremental-marking"),
    *("--no-flush-bytecode", "--heap-growing-percent=100"),
)
"""Options that minimize the CPU time of garbage collection, whose pauses take no virtual time.

Without the last one, V8 accumulates the garbage of about a hundred cases before it collects.
"""
_INHERITED_VARIABLES = ("PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC")


def get_base_env() -> dict[str, str]:
    """Return the base of a plugin's environment, without its temporary directories and its profile's variables."""
    return {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ} | {"TZ": "UTC"}


@dataclass(frozen=True)
class ProcessOptions:
    """The parameters of a Node process that cannot change after it has started."""

    installation: ShimInstallation
    cwd: Path
    env: Mapping[str, str]
    programs: Sequence[str]
    watchdog_seconds: float
    command: tuple[str, ...] = ()
    """The Node program into which the shim is preloaded. If this is empty, the shim runs alone."""

    @property
    def temporary_root(self) -> Path:
        """The parent of all of the case's temporary directories. `cwd` is the workspace."""
        return self.cwd.parent


class NodeProcess:
    """A Node child process. Frames use standard input and output, because Windows inherits no other descriptor."""

    def __init__(self, options: ProcessOptions, *, is_reusable: bool) -> None:
        """Start the process. With `is_reusable`, the shim can restore it after a case."""
        installation = options.installation
        require_utf8_names(options.cwd, _SHIM_ENTRY_PATH, installation.packages_directory)
        self.options = options
        self.is_handshake_complete = False
        self.class_descriptor_ids: dict[object, int] = {}
        frame_marker = secrets.token_hex(4)
        self._frame_marker = frame_marker.encode()
        packages_directory = installation.packages_directory
        cache_directories = [
            packages_directory / "generated",
            packages_directory.with_name("compiled"),
            packages_directory.with_name("addons"),
        ]
        shim_settings = {
            "cacheDirectories": list(map(str, cache_directories)),
            "frameMarker": frame_marker,
            "packagesDirectory": str(installation.packages_directory),
            "epochMs": EPOCH_MS,
            "deadlineMs": DEADLINE_DAYS * 86_400_000,
            "programs": options.programs,
            "parentPid": os.getpid(),
            "watchdogSeconds": options.watchdog_seconds,
            "isPreloaded": bool(options.command),
            "isReusable": is_reusable,
        }
        arguments, node_env = _build_command(options, is_reusable)

        def spawn_node() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                arguments,
                cwd=options.cwd,
                env={
                    **get_base_env(),
                    "NODE_COMPILE_CACHE": str(installation.packages_directory.with_name("compiled")),
                    **options.env,
                    **node_env,
                    "DSHSIM_SHIM": json.dumps(shim_settings),
                },
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )

        self._popen = spawn_confined(spawn_node, [options.temporary_root, *cache_directories])
        assert self._popen.stdin
        assert self._popen.stdout
        self._stdin, self._stdout = self._popen.stdin, self._popen.stdout
        self._tracked_processes = [psutil.Process(self._popen.pid)]

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    @property
    def memory_bytes(self) -> int:
        return self._tracked_processes[0].memory_info().rss

    def send(self, frame: object) -> None:
        try:
            self._stdin.write(encode_json_bytes(frame) + b"\n")
            self._stdin.flush()
        except OSError:
            # Node has exited. The next `receive` call reads its last output, which contains the cause.
            pass

    def receive(self, on_unframed_output: Callable[[str], None]) -> Any:
        """Return the next frame, or None once Node has exited. Pass any other output to `on_unframed_output`."""
        while line := self._stdout.readline():
            unframed_output, frame_marker, frame_bytes = line.partition(self._frame_marker)
            if unframed_output:
                on_unframed_output(unframed_output.decode(errors="replace"))
            if frame_marker and frame_bytes.endswith(b"\n"):
                return decode_json_bytes(frame_bytes)
        return None

    def track_child_process(self, pid: int) -> None:
        """Record the `pid` of a process that the plugin started, so that it is killed even if Node exits first."""
        with contextlib.suppress(psutil.Error):
            self._tracked_processes.append(psutil.Process(pid))

    def kill(self) -> None:
        """Kill Node, the tracked processes and their descendants. Thread-safe."""
        _kill_process_trees(self._tracked_processes)

    def kill_children(self) -> None:
        """Kill the tracked processes and their descendants, but not Node."""
        _kill_process_trees(self._tracked_processes[1:])
        del self._tracked_processes[1:]

    def kill_and_wait(self) -> int:
        """Kill the processes, and return Node's exit code."""
        self.kill()
        return self._popen.wait()

    def close(self) -> None:
        self.kill_and_wait()
        self._stdout.close()
        with contextlib.suppress(OSError):
            self._stdin.close()


def _build_command(options: ProcessOptions, is_reusable: bool) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment variables that start the shim."""
    node_executable, entry_path = str(options.installation.node_executable), str(_SHIM_ENTRY_PATH)
    if not options.command:
        reuse_options = [_RESOLVER_OPTION, *_GC_OPTIONS, "--min-semi-space-size=32", "--max-semi-space-size=32"]
        return [node_executable, *(reuse_options if is_reusable else ()), entry_path], {}
    executable, *arguments = options.command
    # DSH's single executables take Node's options only from the variable, which allows few of V8's.
    gc_options = _GC_OPTIONS if is_reusable and executable == node_executable else ()
    node_options = f"{_RESOLVER_OPTION} --max-semi-space-size=16" if is_reusable else "--max-semi-space-size=64"
    preload_env = {"NODE_OPTIONS": f"{node_options} --require {json.dumps(entry_path, ensure_ascii=False)}"}
    return [executable, *gc_options, *arguments], preload_env


def _kill_process_trees(root_processes: Sequence[psutil.Process]) -> None:
    for root_process in root_processes:
        with contextlib.suppress(psutil.Error):
            for process in [root_process, *root_process.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
