"""Temporarily replaces a method of a host object, on a simulated or a real host."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from dshsim.cordis import HostObject
from dshsim.simulation.runtime import CaseRuntime


@contextlib.contextmanager
def patch_method(
    runtime: CaseRuntime, target_object: Any, method_name: str, replacement: Callable[..., object]
) -> Iterator[None]:
    """Replace the method `method_name` of `target_object` with `replacement` inside the `with` block.

    The methods of a `HostObject` are looked up on the class, so its `__class__` is replaced with a subclass.
    """
    target_object = getattr(target_object, "_service", target_object)
    if isinstance(target_object, HostObject):
        method_name, replacement = (
            "__class__",
            type(type(target_object).__name__, (type(target_object),), {method_name: replacement}),
        )
    original_value = runtime.kernel.call_on_loop(lambda: getattr(target_object, method_name))
    runtime.kernel.call_on_loop(lambda: setattr(target_object, method_name, replacement))
    yield
    runtime.kernel.call_on_loop(lambda: setattr(target_object, method_name, original_value))
