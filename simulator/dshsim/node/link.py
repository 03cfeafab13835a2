"""Runs Node in lock-step with the kernel for one case. The counterpart of `shim/link.cjs` and `shim/lockstep.cjs`."""

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

from dshsim.errors import CouldNotRun, DshsimError, NotSimulated, SubjectFault
from dshsim.kernel import Kernel
from dshsim.node.stack_traces import find_first_plugin_frame, strip_internal_frames
lazy from dshsim.node.process import NodeProcess


class NodeLink:
    """The message channel to a Node process.

    Each side serves incoming requests while it waits for a response, so calls can nest to any depth.
    """

    def __init__(self, kernel: Kernel, process: NodeProcess) -> None:
        self.kernel = kernel
        self.process = process
        self.is_interrupted = False
        self.next_timer_ms: int | None = None
        self.handlers: dict[str, Callable[..., object]] = {
            "recordLog": self._record_log,
            "addNote": kernel.trace.add_note,
            "trackChildProcess": process.track_child_process,
            "reportOpenHandles": self._handle_open_handles,
            "reportProgress": kernel.watchdog.reset_timeout,
            "reportStall": self._handle_stall,
            "reportCrash": self._handle_crash,
            "reportUnsimulatedUse": self._handle_unsimulated_use,
            "reportDisallowedProgram": self._handle_disallowed_program,
            "incrementRevision": lambda: None,  # `_handle_message` increments it.
            "hostIoDone": lambda io_id: self._io_callbacks.pop(io_id)(),
        }
        self.read_only_handler_names = {"recordLog", "reportProgress"}
        """The handlers that do not increment the loop's revision, unless their own code does."""
        self.released_handles: set[int] = set()
        """The handles of JavaScript values that Python no longer references. They are sent with the next frame."""
        self._queued_messages: list[tuple[object, ...]] = []
        self._io_callbacks: dict[int, Callable[[], object]] = {}
        self._io_ids = itertools.count()
        self._has_sent_request = False
        self._is_stalled = False
        self._stall_cause: DshsimError | None = None
        self._last_unframed_output = ""
        kernel.loop.peer = self
        kernel.on_stall = self._kill_stalled_process

    def post_message(self, *message: object) -> None:
        """Queue `message` for the next time that Node has control."""
        self._queued_messages.append(message)

    def send_request(self, *message: object) -> Any:
        """Send `message` to Node, and return the response."""
        self.is_interrupted = self._has_sent_request = True
        self.kernel.loop.revision += 1
        response = self._exchange_frames("request", message)
        # The caller may now change what Node has read during the request.
        self.kernel.loop.revision += 1
        return response

    def skip_request(self) -> None:
        """Deliver the queued messages at the next `await`, as after a request, although none has been sent."""
        self.is_interrupted = True
        self.kernel.loop.revision += 1

    def queue_io(self, operation_count: int | None, on_done: Callable[[], object]) -> None:
        """Queue `operation_count` simulated I/O operations in Node, then call `on_done`. See `VirtualLoop.queue_io`."""
        self._io_callbacks[io_id := next(self._io_ids)] = on_done
        self.post_message("queueHostIo", io_id, operation_count)

    def has_work_by(self, limit_ms: int) -> bool:
        """Return whether Node has work to do at or before the virtual time `limit_ms`."""
        due_ms = self.next_timer_ms
        return self.is_interrupted or bool(self._queued_messages) or (due_ms is not None and due_ms <= limit_ms)

    def run(self, limit_ms: int | None) -> None:
        """Let Node run until it yields, at most to the virtual time `limit_ms`. None allows only microtasks."""
        if limit_ms is not None or self._has_sent_request or self._queued_messages:
            self.next_timer_ms = self._exchange_frames("return", (limit_ms, self.kernel.loop.is_stop_condition_stable))
        self.is_interrupted = self._has_sent_request = False

    def _exchange_frames(self, frame_kind: str, frame_body: object) -> Any:
        if self.kernel.halt_error:
            raise self.kernel.halt_error
        loop = self.kernel.loop
        if not self.process.is_handshake_complete:
            self._receive_frame()
            self.process.is_handshake_complete = True
        while True:
            queued_messages, self._queued_messages = self._queued_messages, []
            while self.released_handles:
                queued_messages.append(("releaseHandle", self.released_handles.pop()))
            self.process.send((loop.get_timestamp_ms(), loop.revision, queued_messages, frame_kind, frame_body))
            frame_kind, frame_body = self._receive_frame()
            if frame_kind != "request":
                return frame_body
            frame_kind, frame_body = "return", self._handle_message(*frame_body)

    def _receive_frame(self) -> tuple[str, Any]:
        while frame := self.process.receive(self._record_unframed_output):
            now_ms, posted_messages, frame_kind, frame_body = frame
            self.kernel.loop.advance_clock(now_ms)
            for message in posted_messages:
                self._handle_message(*message)
            if frame_kind != "notify":
                self._stall_cause = None
                return frame_kind, frame_body
            self._handle_message(*frame_body)
        return self._halt_with_error(self._create_exit_error())

    def _handle_message(self, handler_name: str, *args: object) -> object:
        if handler_name not in self.read_only_handler_names:
            self.kernel.loop.revision += 1
        return self.handlers[handler_name](*args)

    def _create_exit_error(self) -> DshsimError:
        if self._is_stalled:
            return self._stall_cause or self.kernel.create_stall_error(None)
        message = f"Node died with exit status {self.process.kill_and_wait()}\n{self._last_unframed_output}".strip()
        return (
            SubjectFault(message)
            if self.process.is_handshake_complete
            else CouldNotRun(f"before the plugin ran, {message}")
        )

    def _halt_with_error(self, error: DshsimError) -> NoReturn:
        self.process.kill_and_wait()
        self.kernel.halt(error)
        raise self.kernel.halt_error or error

    def _kill_stalled_process(self) -> None:
        self._is_stalled = True
        self.process.kill()

    def _record_log(self, source: str, text: str) -> None:
        self.kernel.trace.record_log(source, strip_internal_frames(text))

    def _record_unframed_output(self, text: str) -> None:
        self._last_unframed_output = (self._last_unframed_output + text)[-1000:]
        self._record_log("stdout", text)

    def _handle_open_handles(self, handle_descriptions: list[str]) -> None:
        if handle_descriptions:
            self._stall_cause = CouldNotRun(
                f"Node did not become idle in {self.kernel.watchdog.timeout_seconds:g} s of real time, because of real"
                f" work that virtual time cannot wait for: {', '.join(sorted(set(handle_descriptions)))}"
            )

    def _handle_stall(self, stack: str) -> None:
        self._stall_cause = self.kernel.create_stall_error(find_first_plugin_frame(stack))

    def _handle_crash(self, description: str, crash_details: str) -> NoReturn:
        self._halt_with_error(SubjectFault(f"the plugin {description}\n{strip_internal_frames(crash_details)}".strip()))

    def _handle_unsimulated_use(self, description: str, stack: str, is_part_of_dsh: bool = False) -> NoReturn:
        error_class = NotSimulated if is_part_of_dsh else CouldNotRun
        self._halt_with_error(
            error_class(
                f"the plugin used something that dshsim does not simulate: {description}{_format_stack_location(stack)}"
            )
        )

    def _handle_disallowed_program(self, program: str, stack: str) -> NoReturn:
        self._halt_with_error(
            CouldNotRun(
                f'the plugin starts the program "{program}", which would run outside the simulation.'
                f' To allow that, add it to "programs" in dshsim.toml.{_format_stack_location(stack)}'
            )
        )


def _format_stack_location(stack: str) -> str:
    frame = find_first_plugin_frame(stack)
    return f"\nat {frame}" if frame else ""
