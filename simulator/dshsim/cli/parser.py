"""The argument parser of the `dshsim` command. It imports no command module, so that `--help` is fast."""

import argparse
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dshsim.cli import accept_parser
from dshsim.errors import ExitStatus
from dshsim.settings import GATE_OPTIONS, OPTIONS, RANDOM_SEED, SHUFFLE_OPTION

_EXIT_STATUS_HELP = f"""exit status:
  {ExitStatus.SUCCESS}  the gate holds
  {ExitStatus.FAILURE}  the plugin is at fault
  {ExitStatus.USAGE_ERROR}  invalid usage or input
  {ExitStatus.INCOMPLETE}  nothing failed, but something could not run, or nothing passed"""
OUTPUT_DIRECTORY_OPTION: dict[str, Any] = {
    "type": Path,
    "default": Path("reports"),
    "metavar": "DIR",
    "help": "the output directory (default: reports)",
}


def insert_default_shuffle_seed(arguments: Sequence[str]) -> list[str]:
    """Give a seed to a `--shuffle` that an existing path follows, which argparse would otherwise parse as the seed."""
    return [
        f"{argument}={RANDOM_SEED}"
        if argument == "--shuffle" and not next_argument.isdecimal() and Path(next_argument).exists()
        else argument
        for argument, next_argument in itertools.pairwise([*arguments, ""])
    ]


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. The `module` of its result is the name of the module in `dshsim.cli.commands` to run."""
    parser = argparse.ArgumentParser(
        prog="dshsim",
        description="Test a real DSH plugin against a simulated host and chat services, on a virtual clock.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, add_arguments) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=_EXIT_STATUS_HELP,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(module="listing" if name == "list" else name)
        add_arguments(command)
    return parser


def _add_settings_options(parser: argparse.ArgumentParser) -> None:
    for name, option in OPTIONS.items():
        if name != "plugin":
            parser.add_argument(f"--{name}", **option)


def _add_selection_options(
    command: argparse.ArgumentParser, jobs_help: str, default_job_count: int | None = None
) -> None:
    command.add_argument(
        "--features", type=Path, action="append", metavar="PATH", help="your own features, instead of dshsim's"
    )
    command.add_argument(
        "-k", dest="keywords", metavar="EXPR", help='only the cases that match, as in pytest: -k "not long"'
    )
    command.add_argument("--jobs", type=int, default=default_job_count, metavar="N", help=jobs_help)
    command.add_argument("--shuffle", **SHUFFLE_OPTION)


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plugin", nargs="?", **OPTIONS["plugin"])
    _add_settings_options(parser)
    _add_selection_options(parser, "worker processes (default: up to one per core, by the estimated run time)")
    parser.add_argument(
        "--last-failed",
        "--lf",
        action="store_true",
        help="only the cases that failed when they last ran with this --out",
    )
    parser.add_argument("--fail-fast", "-x", action="store_true", help="stop after the first failure")
    parser.add_argument("--verbose", "-v", action="store_true", help="print every case, and every failure in full")
    for name, option in GATE_OPTIONS.items():
        parser.add_argument(f"--{name}", **option)
    parser.add_argument("--out", **OUTPUT_DIRECTORY_OPTION)


def _add_compare_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_STATUS_HELP.replace("the gate holds", "no regression").replace(
        "the plugin is at fault", "a regression"
    )
    plugins_help = "the old and the new version; or one plugin, or none, with --host twice"
    parser.add_argument("plugins", nargs="*", type=Path, metavar="PLUGIN", help=plugins_help)
    _add_settings_options(parser)
    _add_selection_options(parser, "worker processes for each side (default: 1)", default_job_count=1)
    # The output of each side goes to its log file.
    parser.set_defaults(last_failed=False, fail_fast=False, verbose=True)
    parser.add_argument("--out", **OUTPUT_DIRECTORY_OPTION)


def _add_merge_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", type=Path, nargs="+", metavar="DIR", help="an output directory, or a directory of them"
    )
    for name in "baseline", "update-baseline", "reason":
        parser.add_argument(f"--{name}", **GATE_OPTIONS[name])
    parser.add_argument("--out", **OUTPUT_DIRECTORY_OPTION)


def _add_doctor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plugin", nargs="?", type=Path, metavar="PLUGIN", help="the plugin's directory or tarball (default: .)"
    )
    for name in "entry", "profile", "with", "host", "watchdog":
        parser.add_argument(f"--{name}", **OPTIONS[name])


def _add_init_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plugin", type=Path, metavar="PLUGIN", help="the plugin's directory")
    parser.add_argument("--entry", **OPTIONS["entry"])


def _add_repro_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", type=str.lower, metavar="NAME", help="the reproduction to run (default: list all)"
    )
    plugin_option: dict[str, Any] = OPTIONS["plugin"] | {"help": "a real plugin to run the incident on"}
    parser.add_argument("plugin", nargs="?", **plugin_option)
    parser.add_argument("--host", **OPTIONS["host"])
    parser.add_argument(
        "--fixed", action="store_true", help="run without the defect, to verify that the incident does not reproduce"
    )
    parser.add_argument(
        "--lang", type=str.lower, choices=["en", "zh"], default="en", help="the bug report's language (default: en)"
    )
    parser.add_argument("--out", **OUTPUT_DIRECTORY_OPTION)
    session_group = parser.add_argument_group("from a user's session")
    session_group.add_argument(
        "--from-session", type=Path, metavar="FILE", help="write this session*.jsonl[.zstd] as Gherkin"
    )
    session_group.add_argument(
        "--feature", type=Path, metavar="FILE", help="the feature file to write (default: session.feature)"
    )
    session_group.add_argument("--turns", metavar="A-B", help="only these turns (default: the latest that fit)")
    session_group.add_argument("--keep-text", action="store_true", help="keep the session's own text, paths and names")
    session_group.add_argument(
        "--web-user", action="store_true", help="replay as a user of the web page, even if there is a chat"
    )


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", type=Path, metavar="DIR", help="the directory that contains results.json and receives the reports"
    )
    parser.add_argument(
        "--ledger", type=Path, metavar="PATH", help="the ledger (default: acceptance, in DIR or the working directory)"
    )
    for name, owner in ("plugin", "the plugin's"), ("dsh", "DSH's"):
        summary = f"entries are stale unless this is {owner} version (default: the newest)"
        parser.add_argument(f"--{name}-version", metavar="VERSION", help=summary)


def _add_explore_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plugin", nargs="?", **OPTIONS["plugin"])
    _add_settings_options(parser)
    parser.add_argument(
        "--seconds", type=float, default=60, metavar="N", help="the duration of the search (default: 60)"
    )
    parser.add_argument("--findings", type=int, metavar="N", help="stop after N findings")
    parser.add_argument("--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    parser.add_argument("--out", **OUTPUT_DIRECTORY_OPTION)


def _add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channel",
        type=str.lower,
        action="append",
        default=[],
        metavar="NAME",
        help="a channel to serve; may be repeated (default: all)",
    )
    parser.add_argument("--host", default="remote", metavar="NAME", help="the simulated host (default: remote)")
    parser.add_argument(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="the control API's port; the other servers use the next ports (default: free ports)",
    )


def _add_surface_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", metavar="real:VERSION", help="the release, or real:PATH")
    parser.add_argument("--against", metavar="NAME", help="the simulated host to compare with (default: the nearest)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save the recording to FILE as JSON")


def _add_list_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("category", type=str.lower, choices=["hosts", "channels", "steps", "defects", "scenarios"])
    parser.add_argument(
        "--lang", type=str.lower, choices=["en", "zh"], default="en", help="the language of the steps (default: en)"
    )


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "run": ("run scenarios against a plugin", _add_run_arguments),
    "compare": ("print the differences between two versions of a plugin, or two hosts", _add_compare_arguments),
    "merge": ("merge the results of shards or runs, and evaluate the gate on them", _add_merge_arguments),
    "accept": ("record manual acceptance tests on real clients and machines", accept_parser.add_actions),
    "doctor": ("check that the plugin loads and activates, and diagnose failures", _add_doctor_arguments),
    "init": ("write a profile, a first feature and a CI workflow for a plugin", _add_init_arguments),
    "repro": ("reproduce a known incident; exits with 0 if it reproduces and 1 if not", _add_repro_arguments),
    "report": ("write Markdown and HTML reports from results, the ledger, or both", _add_report_arguments),
    "explore": ("search for failures that no scenario describes, and shrink them", _add_explore_arguments),
    "serve": ("serve the chat fakes and a simulated host on loopback ports, until Ctrl-C", _add_serve_arguments),
    "surface": ("record the API surface of a real release, and print what changed", _add_surface_arguments),
    "list": ("list the hosts, channels, steps, defects or scenarios, one per line", _add_list_arguments),
}
"""The help text of each command, and the function that adds its arguments."""
