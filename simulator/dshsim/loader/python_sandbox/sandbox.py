"""Switches the process between the real environment and a case's. The subject runs only within the kernel's loop."""

import asyncio
import contextlib
import functools
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType
from typing import Any, NamedTuple
from unittest import mock

from dshsim.kernel import Kernel
from dshsim.loader.local_state import find_local_state
from dshsim.loader.python_sandbox import files, guards, network
from dshsim.loader.python_sandbox.modules import ImportRecorder, SubjectModuleRegistry, discard_dependencies
from dshsim.loader.python_sandbox.scope import SandboxScope, thread_state, wrap_in_scope
from dshsim.loader.subject import PluginSource
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.node.process import get_base_env

_UNPATCHED_MODULES = frozenset({"posix", "nt", "_io", "_sqlite3"})
"""The modules whose functions stay unpatched. The import system uses the first three, also for dshsim's imports."""
_ENVIRONMENTS: list[Any] = [os.environ, *([os.environb] if os.supports_bytes_environ else [])]
_METHOD_REPLACEMENTS: list[tuple[type, str, Callable[..., Any]]] = [
    (subprocess.Popen, "__init__", guards.start_program),
    (logging.Logger, "addHandler", guards.add_log_handler),
    *network.METHOD_REPLACEMENTS,
]


class _ProcessState(NamedTuple):
    environment_variables: dict[Any, Any]
    working_directory: str
    temporary_directory: str | None
    search_path: list[str]
    should_skip_bytecode: bool

    @staticmethod
    def capture_current() -> _ProcessState:
        try:
            working_directory = os.getcwd()  # noqa: PTH109 faster than pathlib, and runs twice per step
        except FileNotFoundError:
            working_directory = tempfile.gettempdir()
        return _ProcessState(
            _ENVIRONMENTS[0]._data, working_directory, tempfile.tempdir, sys.path, sys.dont_write_bytecode
        )

    def apply_to_process(self) -> None:
        """Apply this state to the process.

        Replacing the dictionary behind `os.environ` takes constant time, and does not change the C environment.
        """
        environment_variables, working_directory, tempfile.tempdir, sys.path, sys.dont_write_bytecode = self
        for environment in _ENVIRONMENTS:
            environment._data = environment_variables
        os.chdir(working_directory)


class PythonSandbox:
    """The sandbox of one subject. `install_patches` must be in effect from `start` to the end of the case."""

    _inner_state: _ProcessState

    def __init__(self, source: PluginSource, programs: Sequence[str], is_subject_file: Callable[[str], bool]) -> None:
        self._source = source
        self._programs = programs
        self._is_subject_file = is_subject_file
        self._subject_modules = SubjectModuleRegistry(is_subject_file)
        self._scope: SandboxScope | None = None
        self._outer_state: _ProcessState | None = None
        """The state to restore when the scope is exited. None outside the scope."""

    def start(self, kernel: Kernel, temporary_directories: TemporaryDirectories, env: Mapping[str, str]) -> None:
        """Start a simulated process, which inherits only the files of the previous one."""
        self._subject_modules.discard_modules()
        if self._scope:
            discard_dependencies(self._scope.imported_names - self._subject_modules.module_names)
        temporary_directories.overlay.on_note = kernel.trace.add_note
        temporary_directories.overlay.hide_paths(find_local_state(self._source.directory))
        workspace_path, environment = str(temporary_directories.workspace), _ENVIRONMENTS[0]
        self._scope = SandboxScope(
            kernel, temporary_directories.overlay, self._programs, self._is_subject_file, workspace_path
        )
        environment_variables = {**get_base_env(), **temporary_directories.env, **env}
        encoded_variables = {
            environment.encodekey(name): environment.encodevalue(value) for name, value in environment_variables.items()
        }
        search_path = [*sys.path, str(self._source.entry.parent)]
        self._inner_state = _ProcessState(
            encoded_variables, workspace_path, environment_variables["TMPDIR"], search_path, should_skip_bytecode=True
        )
        network.patch_loop(self._scope)
        kernel.loop.isolate_run = self._isolate_run

    def stop(self) -> None:
        """Stop the simulated process: its tasks, timers, servers, programs and log handlers."""
        self._exit_scope()
        if not self._scope or (loop := self._scope.kernel.loop).is_closed():
            return
        for task in asyncio.all_tasks(loop):
            if self._is_subject_code(getattr(task.get_coro(), "cr_code", None)):
                task.cancel()
        for timer in vars(loop)["_scheduled"]:
            if self._is_subject_code(getattr(timer._callback, "__code__", None)):
                timer.cancel()
        for server in loop.servers:
            server.close()
        self._scope.cleanups.close()
        loop.run_until_condition(bool, loop.now_ms)

    def _is_subject_code(self, code_object: Any) -> bool:
        return code_object is not None and self._is_subject_file(code_object.co_filename)

    @contextlib.contextmanager
    def _isolate_run(self, condition: Callable[[], object]) -> Iterator[Callable[[], object]]:
        def evaluate_outside_scope() -> object:
            self._exit_scope()
            condition_value = condition()
            self._enter_scope()
            return condition_value

        is_builtin = condition is bool or isinstance(condition, BuiltinFunctionType)
        is_test_code = not (is_builtin or getattr(condition, "__module__", "").startswith("dshsim."))
        try:
            self._enter_scope()
            yield evaluate_outside_scope if is_test_code else condition
        finally:
            self._exit_scope()

    def _enter_scope(self) -> None:
        self._outer_state = _ProcessState.capture_current()
        self._subject_modules.swap_modules()
        self._inner_state.apply_to_process()
        thread_state.scope = self._scope

    def _exit_scope(self) -> None:
        """Restore the outer state. Idempotent, because Ctrl-C or the watchdog may interrupt an entry or an exit."""
        thread_state.scope = None
        if self._outer_state:
            self._inner_state = _ProcessState.capture_current()
            self._outer_state.apply_to_process()
            self._outer_state = None
            self._subject_modules.swap_modules()


@contextlib.contextmanager
def install_patches() -> Iterator[None]:
    """Patch the standard library and the HTTP clients within the context. The patches apply only inside a scope."""
    guards.install_audit_hook()
    wrappers = _create_wrappers()
    with contextlib.ExitStack() as exit_stack:
        # Modules such as tarfile keep their own references to built-in functions.
        for module_name, module in list(sys.modules.items()):
            if module_name.partition(".")[0] in sys.stdlib_module_names and module_name not in _UNPATCHED_MODULES:
                for attribute_name, value in list(getattr(module, "__dict__", {}).items()):
                    if type(value) is BuiltinFunctionType and value in wrappers:
                        exit_stack.enter_context(mock.patch.object(module, attribute_name, wrappers[value]))
        for owner_class, attribute_name, replacement in _METHOD_REPLACEMENTS:
            exit_stack.enter_context(
                mock.patch.object(
                    owner_class, attribute_name, wrap_in_scope(getattr(owner_class, attribute_name), replacement)
                )
            )
        sys.meta_path.insert(0, ImportRecorder)
        exit_stack.callback(sys.meta_path.remove, ImportRecorder)
        yield


@functools.cache
def _create_wrappers() -> dict[object, Any]:
    wrappers: dict[object, Any] = {}
    for original_function, replacement in (files.REPLACEMENTS | guards.REPLACEMENTS).items():
        # Like a built-in function, the wrapper must not become a bound method when it is stored in a class.
        wrappers[original_function] = staticmethod(wrap_in_scope(original_function, replacement))
        for supported_functions in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if original_function in supported_functions:
                supported_functions.add(wrappers[original_function])
    return wrappers
