"""Waits on the wall clock for the state of another process."""

import time


def wait_until(predicate, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline, f"`predicate` is still false after {timeout_seconds} s"
        time.sleep(0.05)
