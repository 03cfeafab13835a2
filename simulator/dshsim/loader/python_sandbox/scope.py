"""Tracks the sandbox scope of the running code. Outside a scope, patched functions call their originals."""

import contextlib
import functools
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from dshsim.errors import CouldNotRun
from dshsim.kernel import Kernel
from dshsim.loader.overlay import FileOverlay


@dataclass
class SandboxScope:
    """The state of one simulated process. A host restart replaces it."""

    kernel: Kernel
    overlay: FileOverlay
    programs: Sequence[str]
    is_subject_file: Callable[[str], bool]
    working_directory: str
    paths_by_descriptor: dict[int, str] = field(default_factory=dict)
    imported_names: set[str] = field(default_factory=set)
    cleanups: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def abort_case(self, message: str) -> NoReturn:
        """End the case as `could-not-run` with `message`, even if the plugin catches the error."""
        with activate_scope(None):
            subject_frames = [frame for frame in traceback.extract_stack() if self.is_subject_file(frame.filename)]
        location_suffix = (
            f"\nat {subject_frames[-1].name} ({subject_frames[-1].filename}:{subject_frames[-1].lineno})"
            if subject_frames
            else ""
        )
        error = CouldNotRun(message + location_suffix)
        self.kernel.halt(error)
        raise error

    def reject_unsimulated_feature(self, feature: str) -> NoReturn:
        self.abort_case(f"the plugin used something that dshsim does not simulate: {feature}")


class _ThreadState(threading.local):
    scope: SandboxScope | None = None


thread_state = _ThreadState()


@contextlib.contextmanager
def activate_scope(scope: SandboxScope | None) -> Iterator[None]:
    """Make `scope` the thread's current scope within the context. None deactivates the sandbox."""
    previous_scope, thread_state.scope = thread_state.scope, scope
    try:
        yield
    finally:
        thread_state.scope = previous_scope


def wrap_in_scope(
    original_function: Callable[..., Any], replacement_function: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a wrapper of `original_function` that calls `replacement_function` instead while a scope is active.

    The call is `replacement_function(scope, original_function, ...)`, and it runs with the scope deactivated.
    """

    @functools.wraps(original_function)
    def dispatch_call(*args: Any, **kwargs: Any) -> Any:
        if (scope := thread_state.scope) is None:
            return original_function(*args, **kwargs)
        thread_state.scope = None
        try:
            return replacement_function(scope, original_function, *args, **kwargs)
        finally:
            thread_state.scope = scope

    return dispatch_call
