"""Checks that the plugin backs off when a service rejects its calls or is unreachable."""

from collections.abc import Iterator

from dshsim.channels.channel import Channel

MAX_REJECTED_CALLS_PER_MINUTE = 40
MAX_FAILED_CONNECTIONS_PER_MINUTE = 150
"""High enough to permit one attempt per second, which is common and puts no load on the service."""


def find_excessive_retries(channel: Channel) -> Iterator[str]:
    """Yield an error message if the rate of rejected calls or failed connections on `channel` exceeds its limit."""
    failure_timestamps = [
        timestamp for host, timestamp in channel.kernel.network.failed_connection_attempts if host in channel.hosts
    ]
    if _is_rate_exceeded(channel.rejection_timestamps, MAX_REJECTED_CALLS_PER_MINUTE):
        rejection_description = f"{channel.title} refused over {MAX_REJECTED_CALLS_PER_MINUTE} of its calls"
        yield f"expected the bot to back off\nbut {rejection_description} within a minute"
    if _is_rate_exceeded(failure_timestamps, MAX_FAILED_CONNECTIONS_PER_MINUTE):
        yield (
            "expected the bot to back off"
            f"\nbut it failed to connect over {MAX_FAILED_CONNECTIONS_PER_MINUTE} times a minute"
        )


def _is_rate_exceeded(timestamps: list[float], max_per_minute: int) -> bool:
    return any(
        window_end - window_start < 60
        for window_start, window_end in zip(timestamps, timestamps[max_per_minute:], strict=False)
    )
