"""A pytest plugin that shuts a session down cleanly on SIGTERM and SIGHUP, in the controller and in xdist's workers."""

import contextlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from dshsim.utils.interrupts import defer_interrupts, handle_interrupts, is_interrupted


class InterruptPlugin:
    def __init__(self, config: pytest.Config) -> None:
        self._gateways: list[Any] = []
        self._signal_handlers = contextlib.ExitStack()
        self._signal_handlers.enter_context(handle_interrupts())
        config.add_cleanup(self._signal_handlers.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: object) -> None:
        self._gateways.append(gateway)

    @pytest.hookimpl(tryfirst=True, wrapper=True)
    def pytest_runtest_logreport(self) -> Generator[None]:
        """Raise `KeyboardInterrupt` after a signal, instead of reporting a case whose Node process it may have killed.

        The first `KeyboardInterrupt` can be lost, because Python discards one that is raised in a finalizer.
        """
        if is_interrupted():
            raise KeyboardInterrupt
        return (yield)

    def pytest_keyboard_interrupt(self) -> None:
        """Forward the signal to the workers, except on Windows, where `terminate` would skip their cleanup."""
        for gateway in self._gateways if os.name == "posix" else ():
            if gateway.spec.popen and not gateway.spec.via:
                gateway._io.popen.terminate()

    @pytest.hookimpl(tryfirst=True, wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """Defer signals, so that they cannot abort the writing of the results or the cleanup."""
        self._signal_handlers.enter_context(defer_interrupts())
        # The interrupt may have left the running case in any state, so its teardown can fail. It has no verdict.
        with contextlib.suppress(Exception) if is_interrupted() else contextlib.nullcontext():
            yield
