"""Tests of the conversion of termination signals to `KeyboardInterrupt`."""

import signal

import pytest

from dshsim.utils.interrupts import defer_interrupts, get_interrupt_status, handle_interrupts, is_interrupted


def test_only_the_first_signal_raises_unless_it_is_deferred():
    with handle_interrupts():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        assert get_interrupt_status() == 143
    assert not is_interrupted()
    with handle_interrupts(), defer_interrupts():
        signal.raise_signal(signal.SIGINT)
        assert is_interrupted()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
