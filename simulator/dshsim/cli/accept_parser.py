"""The argument parser of `dshsim accept` and its actions."""

import argparse
from collections.abc import Sequence
from pathlib import Path

_ACTION_HELP = {
    "channels": "test the pending channels on real clients, or record a verdict from options (the default)",
    "status": "print the accepted and the pending checks in the ledger",
    "judge": "evaluate a real machine's hand-overs from its log and its session files",
    "config": "back up a JSON config, change some keys, and restore it afterwards",
    "restore": "restore a config that was left changed",
}


def insert_default_action(arguments: Sequence[str]) -> list[str]:
    """Return `arguments`, with the action `channels` inserted if they run `accept` without an action."""
    is_action_omitted = [*arguments[:1]] == ["accept"] and not {*arguments[1:2]} & {*_ACTION_HELP, "-h", "--help"}
    return ["accept", "channels", *arguments[1:]] if is_action_omitted else [*arguments]


def add_actions(accept_parser: argparse.ArgumentParser) -> None:
    """Add a subparser for each action to `accept_parser`, the parser of `dshsim accept`."""
    action_subparsers = accept_parser.add_subparsers(required=True, metavar="ACTION", dest="action")
    parsers_by_action = {
        action_name: action_subparsers.add_parser(action_name, help=help_text, description=help_text)
        for action_name, help_text in _ACTION_HELP.items()
    }
    for action_name in "channels", "status", "judge":
        _add_subject_options(parsers_by_action[action_name])
    for action_name in "channels", "judge":
        _add_entry_options(parsers_by_action[action_name])
    _add_channels_options(parsers_by_action["channels"])
    _add_judge_options(parsers_by_action["judge"])
    for action_name in "config", "restore":
        parsers_by_action[action_name].add_argument(
            "file", type=_parse_path, metavar="FILE", help="the plugin's JSON config"
        )
    add_argument = parsers_by_action["config"].add_argument
    add_argument("--set", action="append", required=True, metavar="KEY=VALUE", help="a key to change; may be repeated")
    add_argument("--keep", action="store_true", help="exit at once, and keep the changes until `dshsim accept restore`")


def _parse_path(text: str) -> Path:
    return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)


def _add_subject_options(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "plugin",
        nargs="?",
        type=_parse_path,
        metavar="PLUGIN",
        help="the plugin's directory or tarball; it need not be built",
    )
    add_argument(
        "--ledger", type=_parse_path, default=Path("acceptance"), metavar="DIR", help="the ledger (default: acceptance)"
    )
    add_argument("--profile", metavar="FILE", help="a profile, or the name of a built-in one")
    add_argument(
        "--plugin-name", metavar="NAME", help="the plugin's name (default: from the package, the profile or the ledger)"
    )
    add_argument("--plugin-version", metavar="VERSION", help="the plugin's version (default: from the package)")
    add_argument("--dsh-version", metavar="VERSION", help="the version of DSH under test")


def _add_entry_options(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--tester", metavar="NAME", help="the tester's name")
    add_argument(
        "--zone",
        metavar="ZONE",
        help="the time zone of entries, and of times without one, such as Asia/Taipei or +08:00",
    )
    add_argument("--notes", metavar="TEXT", help="notes for the entry")
    add_argument(
        "--attach",
        type=_parse_path,
        action="append",
        default=[],
        metavar="FILE",
        help="a file to copy into the ledger; may be repeated",
    )


def _add_channels_options(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--channel",
        type=str.lower,
        action="append",
        default=[],
        metavar="NAME",
        help="a channel to test; may be repeated",
    )
    add_argument(
        "--check",
        type=str.lower,
        action="append",
        choices=["question", "approval", "final-reply"],
        help="a check to perform; may be repeated",
    )
    add_argument("--again", action="store_true", help="also repeat the checks that have a verdict")
    add_argument("--lang", choices=["en", "zh"], help="the language of the prompts (default: the system's)")
    add_argument(
        "--verdict",
        type=str.lower,
        choices=["passed", "failed", "not-applicable"],
        help="record this verdict without prompting",
    )
    add_argument("--reply-method", metavar="TEXT", help="the text that was typed or the button that was pressed")
    add_argument("--time", metavar="TIME", help="the time of the test, such as 2026-09-04T02:59+08:00 (default: now)")
    add_argument(
        "--automated-host", metavar="NAME", help="instead of a channel: a host that only automated tests covered"
    )


def _add_judge_options(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--home",
        type=_parse_path,
        metavar="DIR",
        help="DSH's home directory (default, without --log: DSH_HOME or ~/.dsh)",
    )
    add_argument("--log", type=_parse_path, metavar="FILE", help="the plugin's diagnostic log, or a part of it")
    add_argument(
        "--session",
        type=_parse_path,
        action="append",
        default=[],
        metavar="PATH",
        help="a session file, or a directory of them",
    )
    add_argument("--config", type=_parse_path, metavar="FILE", help="the plugin's config, to diagnose a missing card")
    add_argument("--since", metavar="TIME", help="only the hand-overs at or after TIME")
    add_argument("--last", type=int, metavar="N", help="only the last N hand-overs (default: 20; at most 1000)")
    add_argument("--no-card", action="store_true", help="diagnose a missing card, even if the log has earlier cards")
    add_argument("--record", action="store_true", help="add the verdicts to the ledger")
