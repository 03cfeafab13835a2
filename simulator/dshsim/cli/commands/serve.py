"""`dshsim serve`: prints the endpoints, and then the trace entries, until it is interrupted."""

import argparse
import sys

from dshsim.cordis import Json
from dshsim.errors import ExitStatus
from dshsim.serve.main_loop import serve_until_interrupted
from dshsim.serve.wall_clock import WallClockKernel
from dshsim.utils.text import escape_control_characters, format_elapsed_time, sanitize_line

_MAX_LINE_LENGTH = 200


def main(options: argparse.Namespace) -> ExitStatus:
    serve_until_interrupted(
        options.channel,
        options.host,
        options.port,
        on_start=lambda description: print(_format_endpoints(description), flush=True),
        on_tick=_flush_trace,
    )
    return ExitStatus.SUCCESS


def _format_endpoints(server_description: Json) -> str:
    host = server_description["host"]
    lines = [f"Control API: {server_description['control']}", f"Host:        {host['url']} ({host['name']})"]
    if host["login"]:
        lines.append(f"             Its API needs the cookie that you get from {host['login']}")
    for channel_name, channel in server_description["channels"].items():
        values_by_label = channel["origins"] | {f"bot.{label}": value for label, value in channel["bot"].items()}
        label_width = max(map(len, values_by_label))
        lines += ["", channel_name, *(f"  {label:{label_width}}  {value}" for label, value in values_by_label.items())]
    return "\n".join([*lines, "", "All endpoints use plain http and ws. Press Ctrl-C to stop."])


def _flush_trace(kernel: WallClockKernel) -> None:
    """Print the trace entries and errors of `kernel`, and clear them to bound the memory of a long run."""
    entries = kernel.trace.entries.copy()
    kernel.trace.entries.clear()
    errors, kernel.errors = kernel.errors, []
    for entry in entries:
        if not entry.is_routine:
            elapsed_time = format_elapsed_time(entry.timestamp_ms / 1000)
            print(f"{elapsed_time:>10}  {entry.category:4}  {sanitize_line(entry.text, _MAX_LINE_LENGTH)}", flush=True)
    for error in errors:
        print(f"could-not-run: {escape_control_characters(str(error))}", file=sys.stderr, flush=True)
