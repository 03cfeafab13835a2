"""Serves JavaScript's calls to host objects and to coroutine functions."""

import asyncio
import functools
import inspect
import reprlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

from dshsim.cordis import HostObject, Json
from dshsim.cordis.objects import call_with_js_arity, record_absent_member, use_caller_context
from dshsim.errors import NotSimulated
from dshsim.node.link import NodeLink
from dshsim.node.members import access_member, assign_member
from dshsim.node.mirror import Mirror
from dshsim.node.read_recorder import AsyncRead, ReadRecorder

_ARGUMENT_ERRORS = (AttributeError, KeyError, TypeError)


class HostCallHandler:
    """The handlers of member reads, calls and assignments. Node posts the call of a coroutine without waiting."""

    def __init__(self, link: NodeLink, mirror: Mirror) -> None:
        self._link = link
        self._mirror = mirror
        self._trace = link.kernel.trace
        self._recorder = ReadRecorder(link.kernel)
        link.handlers.update(
            accessMember=self._access_member,
            readMember=lambda handle, name, args: self._recorder.run_read(
                lambda: self._access_member(handle, name, args, None)
            ),
            callAsyncMethod=self._call_async_method,
            callAsyncFunction=lambda handle, args, promise_handle: self._start_task(
                call_with_js_arity(mirror.get_value(handle), mirror.from_js(args)), promise_handle
            ),
            repeatReads=self._recorder.trace_repeats,
            assignMember=lambda handle, name, value: mirror.capture_outcome(
                lambda: assign_member(mirror.get_value(handle), name, mirror.from_js(value))
            ),
            recordAbsentMember=lambda label, name: record_absent_member(self._trace, f"{label}.{name}"),
        )
        link.read_only_handler_names.update(("readMember", "callAsyncMethod", "repeatReads", "recordAbsentMember"))

    def _prepare_access(self, handle: int, name: str, args: object) -> Callable[[], Any]:
        """Decode `args`, trace the use of the member `name`, and return a function that accesses it."""
        host_object: HostObject = self._mirror.get_value(handle)
        member_name = f"{host_object._object_spec.label}.{name}"
        self._trace.record("host", f"the plugin uses {member_name}", is_routine=True)
        self._trace.record_access(member_name)
        return functools.partial(_access_checked, host_object, name, member_name, self._mirror.from_js(args) or [])

    def _access_member(self, handle: int, name: str, args: object, encoded_caller_context: object) -> Json:
        def access_in_context() -> object:
            access = self._prepare_access(handle, name, args)
            if encoded_caller_context is None:
                return access()
            with use_caller_context(self._mirror.from_js(encoded_caller_context)):
                return access()

        return self._mirror.capture_outcome(access_in_context)

    def _call_async_method(
        self, handle: int, name: str, args: object, promise_handle: int, is_read_only: bool, repeat: object
    ) -> None:
        if is_read_only:
            read = AsyncRead(self._recorder, lambda: self._prepare_access(handle, name, args), repeat)
            self._start_task(read.run(), promise_handle, read)
        else:
            self._start_task(self._prepare_access(handle, name, args)(), promise_handle)

    def _start_task(
        self, coroutine: Coroutine[Any, Any, object], promise_handle: int, read: AsyncRead | None = None
    ) -> None:
        """Run `coroutine` as a task, and settle Node's promise `promise_handle` with its outcome."""

        def settle_promise(task: asyncio.Task[object]) -> None:
            self._mirror.release_handle(promise_handle)
            encode_outcome = functools.partial(self._mirror.encode_future_outcome, task)
            self._link.post_message("settle", promise_handle, read.finish(encode_outcome) if read else encode_outcome())

        task = self._link.kernel.loop.create_task(coroutine)
        self._mirror.bind_handle(promise_handle, task)
        task.add_done_callback(settle_promise)


def _access_checked(host_object: HostObject, name: str, member_name: str, args: list[object]) -> object:
    """Call `access_member`, and convert the errors that malformed `args` cause to `NotSimulated`."""
    try:
        return_value = access_member(host_object, name, args)
    except _ARGUMENT_ERRORS as error:
        _raise_not_simulated(member_name, args, error)
    return _await_result(return_value, member_name, args) if inspect.iscoroutine(return_value) else return_value


async def _await_result(awaitable: Awaitable[object], member_name: str, args: list[object]) -> object:
    try:
        return await awaitable
    except _ARGUMENT_ERRORS as error:
        _raise_not_simulated(member_name, args, error)


def _raise_not_simulated(member_name: str, args: list[object], error: Exception) -> NoReturn:
    call_text = f"{member_name}({reprlib.repr(args)[1:-1]})"
    raise NotSimulated(f"the simulated host cannot make sense of the plugin's call {call_text}: {error!r}") from None
