"""Rate limiters that run on the virtual clock."""

import math
from collections import deque


class TokenBucket:
    """A rate limiter that allows a burst of `capacity` calls, then `refill_rate` calls per second."""

    def __init__(self, capacity: float, refill_rate: float) -> None:
        self._capacity = self._token_count = capacity
        self._refill_rate = refill_rate
        self._refilled_at = 0.0

    def compute_delay(self, now: float) -> float:
        self._token_count = min(self._capacity, self._token_count + (now - self._refilled_at) * self._refill_rate)
        self._refilled_at = now
        return (1 - self._token_count) / self._refill_rate

    def record_call(self, now: float) -> None:
        self._token_count -= 1


class SlidingWindow:
    """A rate limiter that allows `capacity` calls in any window of `window_seconds`."""

    def __init__(self, capacity: float, window_seconds: float) -> None:
        self._capacity = capacity
        self._window_seconds = window_seconds
        self._timestamps: deque[float] = deque(maxlen=int(capacity))

    def compute_delay(self, now: float) -> float:
        return self._timestamps[0] + self._window_seconds - now if len(self._timestamps) >= self._capacity else 0

    def record_call(self, now: float) -> None:
        self._timestamps.append(now)


def acquire_or_get_delay(now: float, *rate_limiters: TokenBucket | SlidingWindow) -> float:
    """Count one call against all `rate_limiters` and return 0, or count none and return the retry delay in seconds."""
    # Round up to the clock's resolution, so that a retry after exactly the reported delay succeeds.
    delay_seconds = (
        math.ceil(round(max(rate_limiter.compute_delay(now) for rate_limiter in rate_limiters) * 1000, 3)) / 1000
    )
    if delay_seconds > 0:
        return delay_seconds
    for rate_limiter in rate_limiters:
        rate_limiter.record_call(now)
    return 0
