"""Base classes and helpers for the objects that a simulated host exposes to plugins.

Public methods and properties are exposed as members: `when_idle` in Python is `whenIdle` in JavaScript. A plain method
is synchronous in JavaScript, and a method that returns an awaitable returns a promise.
"""

import asyncio
import contextlib
import functools
import inspect
import re
import types
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

from dshsim.cordis.context import Context
from dshsim.cordis.values import JsError, await_value
from dshsim.errors import DshsimError, NotSimulated
from dshsim.kernel.trace import Trace

MemberKinds = Mapping[str, Literal["method", "property"]]

_caller_context: ContextVar[Context] = ContextVar("caller")


@functools.cache
def to_js_name(name: str) -> str:
    return re.sub(r"(?<=[a-z])_([a-z])", lambda match: match[1].upper(), name)


@functools.cache
def to_python_name(name: str) -> str:
    return re.sub(r"(?<=[a-z])([A-Z])", lambda match: "_" + match[1].lower(), name)


def create_not_simulated_error(description: str) -> NotSimulated:
    return NotSimulated(f"the plugin used {description}, which real DSH has and dshsim does not simulate")


def record_absent_member(trace: Trace, member: str) -> None:
    """Record in `trace` that the plugin read `member`, which this host does not have."""
    trace.record("host", f"the plugin reads {member}, which is absent", is_routine=True)
    trace.add_note(f"The plugin read {member}, which this host does not have.")
    trace.record_access(member)


@dataclass(frozen=True, eq=False)
class ObjectSpec:
    """The members of a real DSH object, used to distinguish an absent member from an unsimulated one."""

    label: str
    members: MemberKinds | None
    """The real members. If None (unknown), every member that is not modelled is treated as unsimulated."""
    member_overrides: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    """Replacement implementations, by member name, that a scenario has set for fault injection."""
    methods_requiring_receiver: Collection[str] = ()
    """The methods that throw if JavaScript calls them without a `this` receiver."""


class HostObject:
    """A simulated DSH object. The class models every release; an instance has only the members in its `ObjectSpec`."""

    def __init__(self, object_spec: ObjectSpec, trace: Trace) -> None:
        self.__class__ = _specialize_class(type(self), object_spec)  # type: ignore[arg-type]
        self._object_spec = object_spec
        self._trace = trace

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            object_spec = self._object_spec
            if object_spec.members is None or to_js_name(name) in object_spec.members:
                raise create_not_simulated_error(f"{object_spec.label}.{to_js_name(name)}")
            record_absent_member(self._trace, f"{object_spec.label}.{to_js_name(name)}")
        raise AttributeError(name)


class Service(HostObject):
    """A host object provided on a context. Inside its members, `get_caller_context()` returns the calling context."""


class constant(property):
    """A property whose value never changes, so it is sent to JavaScript with the object instead of on each access."""


@dataclass(frozen=True)
class ReadOnlyDeclaration:
    echoed_field: str | None = None
    """A field of the first argument, such as a request ID, that is only copied to the result and to trace data."""


def read_only[F: Callable[..., Any]](function: F, *, echoed_field: str | None = None) -> F:
    """Declare that the method or getter `function` changes no state and does not use the caller's context.

    The shim then reuses its result for equal arguments while `VirtualLoop.revision` is unchanged. A call that throws,
    suspends, calls JavaScript, or uses the clock or a random generator is detected, and its result is not reused. If
    only some calls change state, those must increment the revision.
    """
    vars(function)["read_only_declaration"] = ReadOnlyDeclaration(echoed_field)
    return function


class _AbsentMember:
    def __get__(self, instance: object, owner: type | None = None) -> None:
        raise AttributeError


@functools.cache
def get_public_members(host_class: type) -> dict[str, Any]:
    members = {name: inspect.getattr_static(host_class, name) for name in dir(host_class) if not name.startswith("_")}
    return {name: member for name, member in members.items() if not isinstance(member, _AbsentMember)}


@functools.cache
def _specialize_class(host_class: type, object_spec: ObjectSpec) -> Any:
    def build_override(name: str, override: Callable[[], object]) -> object:
        def invoke_override(self: HostObject, *args: object) -> object:
            self._trace.record_access(f"{object_spec.label}.{name}")
            return override()

        return property(invoke_override) if (object_spec.members or {}).get(name) == "property" else invoke_override

    real_members = object_spec.members
    class_namespace: dict[str, object] = {
        name: _AbsentMember()
        for name in get_public_members(host_class)
        if real_members is not None and to_js_name(name) not in real_members
    }
    class_namespace |= {
        to_python_name(name): build_override(name, override) for name, override in object_spec.member_overrides.items()
    }
    return type(host_class.__name__, (host_class,), class_namespace)


def get_caller_context() -> Context:
    """Return the context through which the current `Service` member was accessed."""
    return _caller_context.get()


@contextlib.contextmanager
def use_caller_context(context: Context) -> Iterator[None]:
    reset_token = _caller_context.set(context)
    try:
        yield
    finally:
        _caller_context.reset(reset_token)


def returns_promise[**P, T](function: Callable[P, T]) -> Callable[P, asyncio.Future[T]]:
    """Wrap `function` like a JavaScript async function without `await`: it runs synchronously and returns a promise."""

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            future.set_result(function(*args, **kwargs))
        except JsError as error:
            future.set_exception(error)
        return future

    # `call_with_js_arity` needs only `__wrapped__`. A turn creates many wrappers, and `functools.wraps` would be
    # slower than the wrapped calls.
    wrapper.__wrapped__ = function  # type: ignore[attr-defined]
    return wrapper


def starts_eagerly[**P](function: Callable[P, Any]) -> Callable[P, Awaitable[Any]]:
    """Wrap `function` like `returns_promise`, and also await the remaining work that it returns as an awaitable."""

    async def await_remainder(initial_result: Awaitable[Any]) -> Any:
        return await await_value(await initial_result)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Awaitable[Any]:
        return await_remainder(returns_promise(function)(*args, **kwargs))

    return wrapper


def call_with_js_arity(function: Callable[..., Any], args: Sequence[object]) -> Any:
    """Call `function` with `args` as JavaScript does: extra arguments are dropped, and missing ones are None."""
    is_method = type(function) is types.MethodType
    original_function = function.__func__ if is_method else function  # type: ignore[attr-defined]
    while wrapped_function := getattr(original_function, "__wrapped__", None):
        original_function = wrapped_function
    code_object = getattr(original_function, "__code__", None)
    if code_object is None or code_object.co_flags & inspect.CO_VARARGS:
        return function(*args)
    parameter_count = code_object.co_argcount - is_method
    return function(*args[:parameter_count], *[None] * (parameter_count - len(args)))


def call_plugin(function: Any, *args: object) -> Any:
    """Call a plugin's Python or JavaScript `function` with `args`. Convert the plugin's exceptions to `JsError`."""
    try:
        return call_with_js_arity(function, args)
    except Exception as error:
        _raise_as_js_error(error)


async def await_plugin(function: Any, *args: object) -> Any:
    """Call `function` with `args` like `call_plugin`, and await its result."""
    try:
        return await await_value(call_with_js_arity(function, args))
    except Exception as error:
        _raise_as_js_error(error)


def _raise_as_js_error(error: Exception) -> NoReturn:
    if isinstance(error, JsError | DshsimError):
        raise error
    raise JsError(str(error), name=type(error).__name__) from error
