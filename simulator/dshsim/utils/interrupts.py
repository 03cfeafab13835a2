"""Handles SIGTERM and SIGHUP like Ctrl-C, so that an interrupted command saves its results and cleans up."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass

_INTERRUPT_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@dataclass
class _InterruptState:
    signal_number: int | None = None
    is_deferred: bool = False


_interrupt_state = _InterruptState()


@contextlib.contextmanager
def handle_interrupts() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on the first signal. An ignored signal stays ignored, as under `nohup`."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    default_handlers = signal.SIG_DFL, signal.default_int_handler
    signal_numbers = [
        signal_number
        for signal_number in _INTERRUPT_SIGNALS
        if is_main_thread and signal.getsignal(signal_number) in default_handlers
    ]
    previous_handlers = {
        signal_number: signal.signal(signal_number, _handle_signal) for signal_number in signal_numbers
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if signal_numbers:
            _interrupt_state.signal_number = None


@contextlib.contextmanager
def defer_interrupts() -> Iterator[None]:
    """Record a signal for `is_interrupted` without raising. A repeated Ctrl-C still raises."""
    was_deferred, _interrupt_state.is_deferred = _interrupt_state.is_deferred, True
    try:
        yield
    finally:
        _interrupt_state.is_deferred = was_deferred


def ignore_interrupts() -> None:
    """Ignore SIGINT, SIGTERM and SIGHUP. Used in a worker process, which its parent terminates."""
    for signal_number in _INTERRUPT_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)


def is_interrupted() -> bool:
    return _interrupt_state.signal_number is not None


def get_interrupt_status() -> int:
    """Return the exit code by the shell's convention: 130 for SIGINT, 143 for SIGTERM, 129 for SIGHUP."""
    return 128 + (_interrupt_state.signal_number or signal.SIGINT)


def _handle_signal(signal_number: int, _frame: object) -> None:
    previous_signal_number, _interrupt_state.signal_number = (
        _interrupt_state.signal_number,
        _interrupt_state.signal_number or signal_number,
    )
    # The `timeout` command signals both the process and its group. The second delivery must not abort the cleanup.
    if (
        previous_signal_number is None and not _interrupt_state.is_deferred
    ) or previous_signal_number == signal_number == signal.SIGINT:
        raise KeyboardInterrupt
