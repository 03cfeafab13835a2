"""Fault injection for the plugin's channel: failed sends, duplicate deliveries, disconnects and outages."""

from collections.abc import Mapping, Sequence
from typing import get_args

from dshsim.channels.faults import SendFaultKind
from dshsim.errors import SubjectFault, UnfiredFaultError, UsageError, create_unknown_name_error
from dshsim.simulation.request import Request
from dshsim.simulation.runtime import CaseRuntime
from dshsim.simulation.users.chat_user import ChatUser

FAULT_KINDS = get_args(SendFaultKind)
_RECOVERY_SECONDS = 180
_SILENT_RECOVERY_SECONDS = 600
_IN_FLIGHT_SECONDS = 5
_LOG_WINDOW_SECONDS = 1
"""The interval after a rejected call in which a log entry is attributed to the rejection instead of the next poll."""


class FaultInjector:
    """Injects faults into the channel of one test case. A "send" is any API call that posts or edits chat text."""

    def __init__(self, runtime: CaseRuntime, requests: Sequence[Request], users: Mapping[str, ChatUser]) -> None:
        self._runtime = runtime
        self._requests = requests
        self._users = users
        self.has_blackholed_connections = False
        self._disruption_intervals: list[tuple[float, float]] = []

    @property
    def has_injected_faults(self) -> bool:
        return bool(self._disruption_intervals or self._runtime.channel.faults.registered_faults)

    @property
    def is_in_outage(self) -> bool:
        """Whether the chat service is currently unreachable for the bot."""
        return any(
            start_time <= self._runtime.now < end_time for start_time, end_time in self._runtime.channel.faults.outages
        )

    def record_disruption(self, seconds: float = _RECOVERY_SECONDS) -> None:
        """Tolerate lost inbound messages for the next `seconds`."""
        self._disruption_intervals.append((self._runtime.now - _IN_FLIGHT_SECONDS, self._runtime.now + seconds))

    def is_disrupted_at(self, timestamp: float) -> bool:
        """Return whether a user action at `timestamp` may have been lost in a disruption or an outage."""
        outages = self._runtime.channel.faults.outages
        return any(
            start_time <= timestamp <= end_time for start_time, end_time in (*self._disruption_intervals, *outages)
        )

    def get_recovery_time(self, timestamp: float) -> float:
        """Return the earliest time at or after `timestamp` that is outside the recorded disruptions."""
        for start_time, end_time in self._disruption_intervals:
            timestamp = end_time if start_time <= timestamp < end_time else timestamp
        return timestamp

    def vary_channel(self, variant: str) -> None:
        """Enable the chat service's behaviour variant `variant`. Raise `UsageError` if the host has started."""
        if self._runtime.lifecycle.is_started:
            raise UsageError(f'cannot apply the channel variant "{variant}" after the host has started. Do that first.')
        self._runtime.channel.apply_variant(variant)

    def aim_at_send(self, mishap: SendFaultKind, number: int = 1) -> None:
        """Inject the fault `mishap` into the `number`-th send from now.

        Raise `UsageError` if `mishap` is not in `FAULT_KINDS` or `number` is less than 1.
        """
        if number < 1:
            raise UsageError(f"number must be >= 1, got {number}")
        channel_faults = self._runtime.channel.faults
        target_delivery_count = channel_faults.delivery_count + number
        channel_faults.schedule_send_fault(
            _validate_fault_kind(mishap),
            f"send {number}",
            lambda: channel_faults.delivery_count >= target_delivery_count,
        )

    def aim_at_final_send(self, mishap: SendFaultKind) -> None:
        """Inject the fault `mishap` into the first send after the agent has written the latest request's last text.

        Raise `UsageError` if `mishap` is not in `FAULT_KINDS`.
        """

        def is_final_send_due() -> bool:
            request = next(reversed(self._requests), None)
            return bool(
                request and request.turn and request.reply_texts and request.reply_texts[-1] in request.turn.texts
            )

        self._runtime.channel.faults.schedule_send_fault(
            _validate_fault_kind(mishap), "the final send", is_final_send_due
        )

    def deliver_next_message_twice(self) -> None:
        """Make the chat service deliver the next user message to the bot twice."""
        self._runtime.channel.faults.duplicate_next_message()

    def break_connections(self, *, silently: bool = False) -> None:
        """Reset the bot's connections to the chat service or, if `silently`, drop their traffic without closing them.

        Raise `UnfiredFaultError` if the bot has no open connection.
        """
        runtime = self._runtime
        runtime.start()
        network = runtime.kernel.network
        self.record_disruption(_SILENT_RECOVERY_SECONDS if silently else _RECOVERY_SECONDS)
        self.has_blackholed_connections |= silently
        runtime.channel.faults.disconnect_count += 1
        break_host_connections = network.blackhole_connections if silently else network.reset_connections
        if not runtime.kernel.call_on_loop(
            lambda: sum(
                break_host_connections(host) for host in runtime.channel.hosts if network.list_connections(host)
            )
        ):
            raise UnfiredFaultError("the bot had no connection to break")

    def cut_off(self, seconds: float) -> None:
        """Simulate an outage of `seconds`, and advance the virtual clock to its end.

        Open connections are reset, and new ones fail with EHOSTUNREACH. Raise `UnfiredFaultError` if the bot has no
        open connection.
        """
        runtime = self._runtime
        runtime.start()
        for host in runtime.channel.hosts:
            runtime.kernel.network.block_host(host)
        self.break_connections()
        runtime.channel.faults.outages.append((runtime.now, runtime.now + seconds))
        self.record_disruption(seconds + _RECOVERY_SECONDS)
        runtime.wait(seconds)
        for host in runtime.channel.hosts:
            runtime.kernel.network.unblock_host(host)

    def expect_refusal_noticed(self) -> None:
        """Assert that the plugin retries, or logs a warning for, the first rejected call after the latest turn.

        Raise `SubjectFault` if the plugin ignores the rejection, `UnfiredFaultError` if no call is rejected, and
        `UsageError` if no request has been sent.
        """
        runtime, channel = self._runtime, self._runtime.channel
        if not self._requests:
            raise UsageError("expect_refusal_noticed(): no request has been sent. Send a request first.")
        ended_at = self._requests[-1].expect_ending().ended_at

        def list_rejection_timestamps() -> list[float]:
            return [timestamp for timestamp in channel.rejection_timestamps if timestamp >= ended_at]

        if not runtime.try_wait_until(list_rejection_timestamps):
            raise UnfiredFaultError("no call was refused after the turn")
        first_rejected_at, initial_delivery_count = list_rejection_timestamps()[0], channel.faults.delivery_count

        final_texts, sent_at = self._requests[-1].reply_texts[-1:], self._requests[-1].sent_at

        def is_delivered() -> bool:
            return any(user.can_see_text(text, since=sent_at) for user in self._users.values() for text in final_texts)

        def is_rejection_handled() -> bool:
            log_timestamps = (
                trace_entry.timestamp_ms / 1000
                for trace_entry in runtime.kernel.trace.entries
                if trace_entry.category == "log" and not trace_entry.is_routine
            )
            return (
                channel.faults.delivery_count > initial_delivery_count
                or any(
                    first_rejected_at <= timestamp <= first_rejected_at + _LOG_WINDOW_SECONDS
                    for timestamp in log_timestamps
                )
                or any(user.tolerance.is_unknown_outcome_reported(self._requests[-1]) for user in self._users.values())
            )

        if not (is_delivered() or is_rejection_handled() or runtime.try_wait_until(is_rejection_handled)):
            raise SubjectFault(
                "expected the plugin to send again, or to log a warning, when its reply was refused\n"
                "but it went on as if the reply had been delivered"
            )
        self._requests[-1].is_loss_reported = True

    def expire_token(self) -> None:
        """Expire the bot's access token on the chat service."""
        self._runtime.start()
        self.record_disruption()
        self._runtime.kernel.call_on_loop(self._runtime.channel.expire_token)


def _validate_fault_kind(fault_kind: SendFaultKind) -> SendFaultKind:
    if fault_kind not in FAULT_KINDS:
        raise create_unknown_name_error("fault", fault_kind, FAULT_KINDS)
    return fault_kind
