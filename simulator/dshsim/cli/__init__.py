"""The `dshsim` command. A subcommand's module is imported only when it runs, so that `--help` is fast."""

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dshsim.cli.accept_parser import insert_default_action
from dshsim.cli.parser import OUTPUT_DIRECTORY_OPTION, build_parser, insert_default_shuffle_seed
from dshsim.errors import CouldNotRun, ExitStatus, UsageError
from dshsim.utils.interrupts import get_interrupt_status, handle_interrupts
lazy from dshsim.compare.execution import invalidate_side_results
lazy from dshsim.reporting.output.directory import invalidate_earlier_results
lazy from dshsim.utils.text import escape_control_characters
lazy from dshsim.utils.text_files import require_utf8_mode


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand in `arguments` (default: `sys.argv`), and return its exit code."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Chat messages are often in Chinese, which the console's encoding may not support.
            stream.reconfigure(errors="backslashreplace")
    arguments = insert_default_shuffle_seed(insert_default_action(sys.argv[1:] if arguments is None else arguments))
    try:
        options = build_parser().parse_args(arguments)
    except SystemExit as error:
        if error.code:
            _invalidate_after_usage_error(arguments)
        raise
    with handle_interrupts():
        return _run_command(options)


def _invalidate_after_usage_error(arguments: Sequence[str]) -> None:
    """Invalidate the results in `--out`, so that a CI job cannot publish stale results after an invalid option."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--out", **OUTPUT_DIRECTORY_OPTION)
    with contextlib.suppress(argparse.ArgumentError, UsageError):
        options, remaining_arguments = parser.parse_known_args(arguments)
        input_paths = {Path(os.path.realpath(argument)) for argument in remaining_arguments[1:]}
        output_directory = options.out.resolve()
        may_be_input = any(
            path.is_relative_to(output_directory) or path == output_directory.parent for path in input_paths
        )
        if remaining_arguments[:1] == ["run"] or (remaining_arguments[:1] == ["merge"] and not may_be_input):
            invalidate_earlier_results(options.out)
        elif remaining_arguments[:1] == ["compare"]:
            invalidate_side_results(options.out)


def _run_command(options: argparse.Namespace) -> int:
    try:
        require_utf8_mode()
        return int(importlib.import_module(f"dshsim.cli.commands.{options.module}").main(options))
    except (UsageError, CouldNotRun) as error:
        print(f"dshsim: {escape_control_characters(str(error))}", file=sys.stderr)
        return ExitStatus.USAGE_ERROR if isinstance(error, UsageError) else ExitStatus.INCOMPLETE
    except KeyboardInterrupt:
        return get_interrupt_status()
    except BrokenPipeError:
        # The pipe is closed, as after `| head`. Redirect stdout, or the flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.INCOMPLETE
