"""Parsing of the values that a fixture plugin prints."""

import json


def get_reports(world):
    """Return the values that the plugin in `world` has passed to `report()`."""
    trace_lines = [trace_entry.text for trace_entry in world.kernel.trace.entries]
    return [
        json.loads(line.removeprefix("stdout: report ")) for line in trace_lines if line.startswith("stdout: report ")
    ]


def collect_reports(world):
    """Run `world` for 1 virtual second, and return the values that its plugin has passed to `report()`."""
    world.wait(1)
    return get_reports(world)
