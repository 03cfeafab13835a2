"""Checks that the plugin leaks no connection, timer or listener after it is unloaded."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from dshsim.loader.subject import Subject
from dshsim.simulation.base_world import BaseWorld

GRACE_PERIOD_SECONDS = 60
"""The time after unloading in which a final long poll may complete."""
_MAX_AWAITED_TIMER_SECONDS = 24 * 3600
"""The longest pending timeout that is awaited to detect whether it is rescheduled."""
_SIDE_EFFECT_WAIT_SECONDS = 0.5
_MIN_RECHECK_DELAY_SECONDS = 600
"""The time within which a finite series of retries is assumed to end."""


def find_resource_leaks(world: BaseWorld, subject: Subject) -> Iterator[str]:
    """Yield an error message for each resource that the unloaded `subject` still holds after the grace period."""
    for leak_description in _iter_leak_descriptions(world, subject):
        yield f"expected nothing of the plugin to be left a minute after it was unloaded\nbut {leak_description}"


def _iter_leak_descriptions(world: BaseWorld, subject: Subject) -> Iterator[str]:
    def is_connected() -> bool:
        return world.has_bot and world.channel.is_listening

    kernel, activity_start_time = world.kernel, world.now + GRACE_PERIOD_SECONDS / 2
    # A single listener may be a singleton. One listener per activation is a leak that grows with every reload.
    if (activation_count := len(world.lifecycle.unload_timestamps)) > 1:
        yield from kernel.call_on_loop(lambda: subject.list_process_listeners(activation_count))
    timeout_seconds: float = GRACE_PERIOD_SECONDS
    for _ in range(2):
        if kernel.run_until(lambda: subject.is_idle and not is_connected(), timeout=timeout_seconds):
            return
        yield from ["its bot was still connected"] * is_connected() + kernel.call_on_loop(
            lambda: subject.list_leaked_resources(activity_start_time)
        )
        for timer_description, fire_timer in kernel.call_on_loop(
            lambda: subject.list_background_timers(activity_start_time)
        ):
            if side_effect := _find_side_effect(world, fire_timer):
                yield f"a timer still ran: {timer_description}, and it {side_effect}"
        due_times = kernel.call_on_loop(subject.list_timeout_due_times)
        if not (
            delays_seconds := [
                due_at - world.now for due_at in due_times if due_at - world.now <= _MAX_AWAITED_TIMER_SECONDS
            ]
        ):
            return
        timeout_seconds = max(max(delays_seconds) + GRACE_PERIOD_SECONDS, _MIN_RECHECK_DELAY_SECONDS)


def _find_side_effect(world: BaseWorld, fire_timer: Callable[[], object]) -> str | None:
    """Call `fire_timer`, and describe its externally visible side effect. Return None if there is none."""
    trace_entries = world.kernel.trace.entries
    read_file_states = functools.partial(_read_file_states, world.temporary_directories.root)
    entry_count, file_states = len(trace_entries), read_file_states()
    # While a turn is running, host events cannot be attributed to the plugin.
    host_categories = () if any(turn.ending is None for turn in world.turns) else ("host",)
    world.kernel.call_on_loop(fire_timer)
    world.kernel.advance_time(_SIDE_EFFECT_WAIT_SECONDS)
    new_entry_categories = {trace_entry.category for trace_entry in trace_entries[entry_count:]}
    if new_entry_categories & {"chat", "wire", *host_categories}:
        return "called the host or a service"
    if "log" in new_entry_categories:
        return "wrote to the log"
    return "wrote to a file" if host_categories and read_file_states() != file_states else None


def _read_file_states(directory: Path) -> dict[Path, tuple[int, int]]:
    stats_by_path = {
        parent_directory / file_name: (parent_directory / file_name).lstat()
        for parent_directory, _, file_names in directory.walk()
        for file_name in file_names
    }
    return {path: (stat_result.st_mtime_ns, stat_result.st_size) for path, stat_result in stats_by_path.items()}
