"""The language-independent interface between a host and a subject: the context, and the values that they exchange."""

from dshsim.cordis.context import Context, Dispose, Listener
from dshsim.cordis.objects import (
    HostObject,
    Service,
    await_plugin,
    call_plugin,
    constant,
    create_not_simulated_error,
    get_caller_context,
    read_only,
    returns_promise,
    starts_eagerly,
)
from dshsim.cordis.values import (
    AbortedError,
    AbortSignal,
    AppendOnlyLog,
    AwaitableFunction,
    FrozenObject,
    IdentityObject,
    JsError,
    Json,
    LossyObject,
    await_value,
)

__all__ = [
    "AbortSignal",
    "AbortedError",
    "AppendOnlyLog",
    "AwaitableFunction",
    "Context",
    "Dispose",
    "FrozenObject",
    "HostObject",
    "IdentityObject",
    "JsError",
    "Json",
    "Listener",
    "LossyObject",
    "Service",
    "await_plugin",
    "await_value",
    "call_plugin",
    "constant",
    "create_not_simulated_error",
    "get_caller_context",
    "read_only",
    "returns_promise",
    "starts_eagerly",
]
