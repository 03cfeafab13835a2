"""Marshals values to and from Node. The counterpart of `shim/mirror.cjs`."""

import asyncio
import base64
import functools
import inspect
import itertools
import types
import weakref
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from dshsim.cordis import (
    AbortSignal,
    AppendOnlyLog,
    AwaitableFunction,
    Context,
    FrozenObject,
    HostObject,
    IdentityObject,
    JsError,
    Json,
    LossyObject,
    await_value,
)
from dshsim.cordis.objects import call_with_js_arity
from dshsim.cordis.values import DisposableObject
from dshsim.node.js_object import DeferredCallback, JsObject, JsRecord, JsRequest, JsSignal, PendingEffect
from dshsim.node.link import NodeLink
from dshsim.node.members import describe_host_object, get_constant_values
from dshsim.utils.compact_json import JSON_SCALAR_TYPES

_get_identity = object.__hash__
"""Like `id`, which raises an audit event and so calls the Python hooks of filelock and of the sandbox."""


class Mirror:
    """Encodes plain data by value, and everything else by handle.

    A handle's value is sent once and keeps its identity in both directions. A handle is valid until the case ends,
    except for the two kinds that each poll creates: a call's promise, and a JavaScript abort signal.
    """

    # Handles are never reused, so that a stale handle from an earlier case cannot refer to an object of this case.
    _handle_counter = itertools.count(1)

    def __init__(self, link: NodeLink, create_context: Callable[[JsObject], Context]) -> None:
        self._link = link
        self._kernel = link.kernel
        self._create_context = create_context
        self._python_values: dict[int, Any] = {}
        self._js_proxies: dict[int, Any] = {}
        self._references: dict[int, Json] = {}
        self._sent_lengths: dict[int, int] = {}
        self._signal_references: dict[int, weakref.ref[JsSignal]] = {}
        link.handlers.update(
            call=lambda handle, args: self.capture_outcome(
                lambda: call_with_js_arity(self._python_values[handle], self.from_js(args))
            ),
            callDeferred=lambda handle, args: self._python_values[handle](*self.from_js(args)),
            settle=self._settle_promise,
            abort=lambda signal, reason: self.from_js(signal).abort(self.from_js(reason)),
        )

    def get_value(self, handle: int) -> Any:
        return self._python_values[handle]

    def bind_handle(self, handle: int, value: object) -> None:
        self._python_values[handle] = value
        self._references[_get_identity(value)] = {"$": "senderRef", "id": handle}

    def release_handle(self, handle: int) -> None:
        del self._references[_get_identity(self._python_values.pop(handle))]

    def send_request(self, *request: object) -> Any:
        """Send `request` to Node and return the decoded result. Raise `JsError` if JavaScript throws."""
        outcome = self._link.send_request(*request)
        if "error" in outcome:
            raise self._decode_error(outcome["error"])
        return self.from_js(outcome["value"])

    def to_js(self, value: Any) -> Any:
        """Encode `value` for Node."""
        # Plain data is the most frequent, and an exact type is the fastest to test.
        value_type: type = type(value)
        if value_type in JSON_SCALAR_TYPES:
            return value
        if value_type is dict and "$" not in value:
            return self._encode_fields(value)
        if value_type is list:
            return [self.to_js(item) for item in value]
        if value_type is AppendOnlyLog:
            return self._encode_append_only_log(value)
        return self._references.get(_get_identity(value)) or _find_encoder(value_type)(self, value)

    def from_js(self, value: Any) -> Any:
        """Decode `value`, as received from Node."""
        if type(value) is list:
            return [self.from_js(item) for item in value]
        if type(value) is not dict:
            return value
        match value.get("$"):
            case None:
                return self._decode_fields(value)
            case "data":
                return self._decode_fields(value["data"])
            case "lossy":
                return LossyObject(self._decode_fields(value["data"]), value["lossyKeys"])
            case "request":
                return JsRequest(self._decode_fields(value["data"]), self.from_js(value["assign"]))
            case "bytes":
                return base64.b64decode(value["base64"])
            case "receiverRef":
                return self._python_values[value["id"]]
            case "senderRef":
                return self._js_proxies[value["id"]]
            case "signal":
                return self._decode_signal(value)
        proxy = self._js_proxies[value["id"]] = self._create_proxy(value)
        self._references[_get_identity(proxy)] = {"$": "receiverRef", "id": value["id"]}
        return proxy

    def _allocate_handle(self, value: object) -> int:
        # A result that contains a new handle must not be reused, because each copy would have the same identity.
        self._kernel.loop.count_volatile_read()
        self.bind_handle(handle := next(self._handle_counter), value)
        return handle

    def _encode_fields(self, fields: Mapping[str, Any]) -> Json:
        return {key: item if type(item) in JSON_SCALAR_TYPES else self.to_js(item) for key, item in fields.items()}

    def _encode_mapping(self, fields: Mapping[str, Any]) -> Json:
        encoded_fields = self._encode_fields(fields)
        return {"$": "data", "data": encoded_fields} if "$" in encoded_fields else encoded_fields

    def _encode_disposable(self, value: DisposableObject) -> Json:
        return {"$": "disposable", "data": self._encode_fields(value), "dispose": self.to_js(value.dispose)}

    def _encode_js_signal(self, signal: JsSignal) -> Json:
        signal.retain()
        return {"$": "receiverRef", "id": signal.handle}

    def _encode_frozen_object(self, value: FrozenObject) -> Json:
        return {"id": self._allocate_handle(value), "$": "frozen", "data": value}

    def _encode_identity_object(self, value: IdentityObject) -> Json:
        return {"id": self._allocate_handle(value), "$": "identity", "data": self._encode_fields(value)}

    def _encode_host_object(self, host_object: HostObject) -> Json:
        descriptor_ids, host_class = self._link.process.class_descriptor_ids, type(host_object)
        class_descriptor = None if host_class in descriptor_ids else describe_host_object(host_object)
        return {
            "id": self._allocate_handle(host_object),
            "$": "object",
            "descriptorId": descriptor_ids.setdefault(host_class, len(descriptor_ids)),
            "definition": class_descriptor,
            "constants": self.to_js(get_constant_values(host_object)),
        }

    def _encode_error(self, error: JsError) -> Json:
        return {
            "id": self._allocate_handle(error),
            "$": "error",
            "name": error.name,
            "message": str(error),
            "properties": self.to_js(error.properties),
        }

    def _encode_signal(self, signal: AbortSignal) -> Json:
        handle = self._allocate_handle(signal)
        # Send a blocking request, because abort listeners must run before abort() returns.
        signal.on_abort(lambda: self._link.send_request("abort", handle, self.to_js(signal.reason)))
        return {"id": handle, "$": "signal", "aborted": signal.aborted, "reason": self.to_js(signal.reason)}

    def _encode_future(self, future: asyncio.Future[Any]) -> Json:
        if future.done():
            # Not a volatile read: the shim creates a new promise for each reuse of the result.
            self.bind_handle(handle := next(self._handle_counter), future)
            return {"id": handle, "$": "settled", "outcome": self.encode_future_outcome(future)}
        handle = self._allocate_handle(future)
        future.add_done_callback(
            lambda _: self._link.post_message("settle", handle, self.encode_future_outcome(future))
        )
        return {"id": handle, "$": "promise"}

    def _encode_iterator(self, iterator: AsyncIterator[Any]) -> Json:
        async def advance_iterator() -> Json:
            try:
                return {"value": await anext(iterator), "done": False}
            except StopAsyncIteration:
                return {"done": True}

        async def close_iterator() -> Json:
            if close_method := getattr(iterator, "aclose", None):
                await await_value(close_method())
            return {"done": True}

        handle = self._allocate_handle(iterator)
        return {
            "id": handle,
            "$": "iterator",
            "next": self.to_js(advance_iterator),
            "close": self.to_js(close_iterator),
        }

    def _encode_function(self, function: object) -> Json:
        if isinstance(function, AwaitableFunction):
            return {"id": self._allocate_handle(function), "$": "thenable", "promise": self.to_js(function.future)}
        if isinstance(function, DeferredCallback):
            return {"id": self._allocate_handle(function), "$": "deferredCallback"}
        kind = "asyncFunction" if inspect.iscoroutinefunction(function) else "function"
        return {"id": self._allocate_handle(function), "$": kind}

    def _encode_append_only_log(self, event_log: AppendOnlyLog) -> Json:
        handle = (
            self._references[_get_identity(event_log)]["id"]
            if _get_identity(event_log) in self._references
            else self._allocate_handle(event_log)
        )
        sent_length = self._sent_lengths.get(handle)
        if sent_length == len(event_log):
            return self._references[_get_identity(event_log)]
        self._sent_lengths[handle] = len(event_log)
        self._kernel.loop.count_volatile_read()
        return {"$": "log", "id": handle, "newItems": self.to_js(event_log[sent_length:])}

    def _decode_fields(self, encoded_fields: Json) -> Json:
        """Decode `encoded_fields` in place."""
        has_js_object = False
        for key, item in encoded_fields.items():
            if type(item) not in JSON_SCALAR_TYPES:
                encoded_fields[key] = decoded_item = self.from_js(item)
                has_js_object |= type(decoded_item) is JsObject
        return JsRecord(encoded_fields) if has_js_object else encoded_fields

    def _decode_signal(self, descriptor: Json) -> JsSignal:
        """Return the proxy of a signal. Node sends `descriptor` each time, because the proxy may have been freed."""
        handle, reason = descriptor["id"], self.from_js(descriptor["reason"])
        if descriptor["aborted"]:
            self._kernel.loop.count_volatile_read()
        if (reference := self._signal_references.get(handle)) and (signal := reference()):
            return signal
        signal = JsSignal(handle, self._retain_signal)
        signal.aborted, signal.reason = descriptor["aborted"], reason
        self._signal_references[handle] = weakref.ref(signal, functools.partial(self._release_signal, handle))
        self._link.released_handles.discard(handle)
        return signal

    def _retain_signal(self, signal: JsSignal) -> None:
        self._kernel.loop.count_volatile_read()
        self._js_proxies[signal.handle] = signal

    def _release_signal(self, handle: int, reference: object) -> None:
        if self._signal_references.get(handle) is reference:
            del self._signal_references[handle]
            self._link.released_handles.add(handle)

    def _create_proxy(self, descriptor: Json) -> object:
        match descriptor["$"]:
            case "promise":
                future = self._kernel.loop.create_future()
                # JavaScript tracks unhandled rejections, so asyncio must not report them.
                future.add_done_callback(lambda _: future.cancelled() or future.exception())
                return future
            case "error":
                error = JsError(descriptor["message"], name=descriptor["name"], stack=descriptor["stack"])
                error.properties, error.class_names = descriptor["properties"], descriptor["classes"]
                return error
            case "context":
                return self._create_context(JsObject(self, descriptor["id"]))
        return JsObject(self, descriptor["id"])

    def _decode_error(self, encoded_error: object) -> JsError:
        error = self.from_js(encoded_error)
        return error if isinstance(error, JsError) else JsError(str(error))

    def capture_outcome(self, operation: Callable[[], object]) -> Json:
        """Call `operation`, and return its encoded result or error."""
        try:
            return {"value": self.to_js(operation())}
        except JsError as error:
            return {"error": self.to_js(error)}
        except Exception as error:
            if not self._kernel.is_subject_error(error):
                self._kernel.halt_on_internal_error(error)
            return {"error": self.to_js(JsError(str(error), name=type(error).__name__))}

    def encode_future_outcome(self, future: asyncio.Future[Any]) -> Json:
        if future.cancelled():
            return {"error": self.to_js(JsError("This operation was aborted", name="AbortError"))}
        return self.capture_outcome(future.result)

    def _settle_promise(self, handle: int, outcome: Json) -> None:
        future: asyncio.Future[Any] = self._js_proxies[handle]
        # Decode even if the future is done, because a later message may refer to a handle that `outcome` defines.
        settled_value = self._decode_error(outcome["error"]) if "error" in outcome else self.from_js(outcome["value"])
        if not future.done():
            future.set_exception(settled_value) if "error" in outcome else future.set_result(settled_value)


_ENCODERS: dict[Any, Callable[[Mirror, Any], Any]] = {
    str | int | float: lambda mirror, value: value,
    JsSignal: Mirror._encode_js_signal,
    JsObject: lambda mirror, value: {"$": "receiverRef", "id": value._id},
    PendingEffect: lambda mirror, effect: {"$": "effect", "parts": mirror.to_js([effect.ctx, effect.disposer])},
    list | tuple: lambda mirror, items: [*map(mirror.to_js, items)],
    bytes: lambda mirror, value: {"$": "bytes", "base64": base64.b64encode(value).decode()},
    FrozenObject: Mirror._encode_frozen_object,
    IdentityObject: Mirror._encode_identity_object,
    DisposableObject: Mirror._encode_disposable,
    Mapping: Mirror._encode_mapping,
    types.CoroutineType: lambda mirror, coroutine: mirror.to_js(mirror._kernel.loop.create_task(coroutine)),
    HostObject: Mirror._encode_host_object,
    JsError: Mirror._encode_error,
    AbortSignal: Mirror._encode_signal,
    asyncio.Future: Mirror._encode_future,
    AsyncIterator: Mirror._encode_iterator,
    Callable: Mirror._encode_function,
}
"""The encoder of each base class. The first match is used."""


@functools.cache
def _find_encoder(value_type: type) -> Callable[[Mirror, Any], Any]:
    for base_class, encoder in _ENCODERS.items():
        if issubclass(value_type, base_class):
            return encoder
    raise TypeError(f"a {value_type.__name__} cannot be passed to JavaScript")
