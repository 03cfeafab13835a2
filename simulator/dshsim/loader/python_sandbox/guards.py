"""Guards against operations that bypass the simulation: real sockets, programs, threads and unredirected writes."""

import atexit
import functools
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from dshsim.loader.python_sandbox.files import WRITE_FLAGS, get_absolute_path, resolve_path
from dshsim.loader.python_sandbox.scope import SandboxScope, activate_scope, thread_state
from dshsim.node.landlock import spawn_confined

type _Function = Callable[..., Any]

_NETWORK_HINT = "Use asyncio, aiohttp, websockets or httpx.AsyncClient, which get the in-memory network"
_ADDRESS_INDEXES = {
    **dict.fromkeys(("socket.bind", "socket.connect", "socket.sendmsg", "socket.sendto"), 1),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyaddr", "socket.gethostbyname", "socket.getnameinfo"), 0),
}
_WRITTEN_PATH_INDEXES = {
    **dict.fromkeys(("open", "os.chmod", "os.chown", "os.mkdir", "os.remove", "os.rmdir", "os.truncate"), (0,)),
    **dict.fromkeys(("os.utime", "sqlite3.connect"), (0,)),
    **dict.fromkeys(("os.link", "os.rename"), (0, 1)),
    "os.symlink": (1,),
}
_UNSIMULATED_EVENTS = {
    **dict.fromkeys(("_thread.start_new_thread", "_thread.start_joinable_thread"), "a thread. Use asyncio.to_thread"),
    **{f"os.{name}": f"os.{name}. Use subprocess" for name in ("exec", "fork", "forkpty", "posix_spawn", "spawn")},
    "_posixsubprocess.fork_exec": "multiprocessing. Use subprocess",
}
_AUDITED_EVENTS = frozenset({*_ADDRESS_INDEXES, *_WRITTEN_PATH_INDEXES, *_UNSIMULATED_EVENTS})
_IPV6_PROBE_ADDRESS = ("::1", 0)
"""The address that urllib3 binds on import to detect IPv6 support. urllib3 handles a failure."""
_SHELL_SEPARATORS = ";&|(`\n"


@functools.cache
def install_audit_hook() -> None:
    """Install the audit hook permanently. Unlike a patch, it also intercepts calls through earlier references."""
    sys.addaudithook(_handle_audit_event)


def reject_socket(scope: SandboxScope, address: object) -> NoReturn:
    """Abort the case because the plugin used a real socket for `address`."""
    address_text = ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address)
    scope.reject_unsimulated_feature(f"a blocking or raw socket, for {address_text}. {_NETWORK_HINT}")


def _handle_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in _AUDITED_EVENTS or (scope := thread_state.scope) is None:
        return
    if event in _UNSIMULATED_EVENTS:
        scope.reject_unsimulated_feature(_UNSIMULATED_EVENTS[event])
    if event == "socket.bind" and args[1] == _IPV6_PROBE_ADDRESS:
        raise OSError("IPv6 is not simulated")
    if event in _ADDRESS_INDEXES:
        if (address := args[_ADDRESS_INDEXES[event]]) is not None:
            reject_socket(scope, args[:2] if event == "socket.getaddrinfo" else address)
    elif event != "open" or args[2] & WRITE_FLAGS:
        for path in (
            args[argument_index]
            for argument_index in _WRITTEN_PATH_INDEXES[event]
            if not isinstance(args[argument_index], int)
        ):
            with activate_scope(None):
                _require_unredirected_path(scope, event, get_absolute_path(scope, path))


def _require_unredirected_path(scope: SandboxScope, event: str, absolute_path: str | None) -> None:
    if absolute_path and resolve_path(scope, absolute_path, "write") != os.path.realpath(absolute_path):
        scope.reject_unsimulated_feature(
            f"{event} on {absolute_path}, by a route that bypasses open() and the os module"
        )


def _list_programs(command: list[str], is_shell: bool) -> list[str]:
    """Return the program name of `command`, or of each command in it if it is a shell command line."""
    if not is_shell and not (Path(command[0]).stem in ("sh", "bash") and command[-2:-1] == ["-c"]):
        return [Path(command[0]).stem]
    lexer = shlex.shlex(command[0] if is_shell else command[-1], punctuation_chars=_SHELL_SEPARATORS + "<>")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    tokens = list(lexer)
    return [
        Path(token.strip("'\"")).stem
        for previous_token, token in zip([";", *tokens], tokens, strict=False)
        if previous_token[0] in _SHELL_SEPARATORS and token[0] not in _SHELL_SEPARATORS
    ]


def start_program(
    scope: SandboxScope, original_function: _Function, popen: Any, args: Any, *extra_args: Any, **options: Any
) -> None:
    """Replace `subprocess.Popen.__init__`: start only the programs in `scope.programs`, and confine their writes."""
    popen._child_created = False
    command = [os.fsdecode(argument) for argument in ([args] if isinstance(args, str | bytes | os.PathLike) else args)]
    for program in _list_programs(command, bool(options.get("shell"))):
        if program not in scope.programs:
            scope.abort_case(
                f'the plugin starts the program "{program}", which would run outside the simulation.'
                ' To allow that, add it to "programs" in dshsim.toml.'
            )
        scope.kernel.trace.add_note(
            f"The plugin ran {program}, which is outside the simulation and takes no virtual time."
        )
    resolved_arguments = [
        resolve_path(scope, argument, "argument") if Path(argument).is_absolute() else argument
        for argument in command[1:]
    ]
    working_directory = get_absolute_path(scope, options.get("cwd")) or scope.working_directory
    options["cwd"] = resolve_path(scope, working_directory, "argument")
    if options.get("env") is None:
        options["env"] = dict(os.environ)
    spawn_confined(
        lambda: original_function(popen, [command[0], *resolved_arguments], *extra_args, **options),
        [scope.overlay.temporary_root],
    )
    scope.cleanups.callback(popen.wait)
    scope.cleanups.callback(popen.kill)


def add_log_handler(
    scope: SandboxScope, original_function: _Function, logger: logging.Logger, handler: logging.Handler
) -> None:
    """Replace `logging.Logger.addHandler`: remove `handler` when `scope` ends, because loggers outlive a case."""
    original_function(logger, handler)
    if not isinstance(handler, logging.NullHandler):
        scope.cleanups.callback(handler.close)
        scope.cleanups.callback(logger.removeHandler, handler)


def _run_shell(scope: SandboxScope, original_function: _Function, command: Any) -> int:
    with activate_scope(scope):
        exit_code = subprocess.call(command, shell=True)
    return exit_code << 8 if os.name == "posix" else exit_code


def _register_exit_handler(
    scope: SandboxScope, original_function: _Function, handler: _Function, /, *args: Any, **kwargs: Any
) -> Any:
    """Replace `atexit.register`: ignore the plugin's handlers, as a killed process does.

    Otherwise the handlers would run when dshsim exits, outside any scope.
    """
    # Frame 0 is this function, frame 1 is the wrapper of `wrap_in_scope`, and frame 2 is the caller.
    caller_package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return (
        original_function(handler, *args, **kwargs)
        if caller_package in (*sys.stdlib_module_names, "dshsim")
        else handler
    )


REPLACEMENTS: dict[_Function, _Function] = {
    os.system: _run_shell,
    atexit.register: _register_exit_handler,
    # `os.environ` calls these, which would change the real environment.
    **dict.fromkeys((os.putenv, os.unsetenv), lambda scope, original_function, *args: None),
}
"""The replacement of each built-in function, for `wrap_in_scope`."""
