"""Runs the benchmarks, and prints ratios measured in one run. docs/internals/speed.md has the method and figures."""

import argparse
import platform
import sys
from pathlib import Path

import cases
import commands
import default_run
import gate
import long_cases
import scaling
import telegram_round_trip
from measurement import BENCHMARKS_DIRECTORY, run_command

from dshsim.node.installation import find_node


def benchmark_plugins(plugin_paths: list[Path]) -> None:
    for plugin_path in plugin_paths:
        commands.benchmark_plugin_commands(plugin_path)


BENCHMARKS_BY_NAME = {
    "gate": (gate.benchmark_gate, ["dsh_im"]),
    "short-case": (cases.benchmark_short_case, ["dsh_im"]),
    "real-case": (cases.benchmark_real_case, ["dsh_im", "dsh"]),
    "long-turn": (long_cases.benchmark_long_turn, ["dsh_im"]),
    "chain": (long_cases.benchmark_chain, ["auto_memory"]),
    "init": (commands.benchmark_init, ["dsh_im"]),
    "small-case": (cases.benchmark_small_case, ["dsh"]),
    "default-run": (default_run.benchmark_default_run, []),
    "telegram": (telegram_round_trip.benchmark_round_trip, []),
    "plugins": (benchmark_plugins, ["plugin"]),
    "commands": (commands.benchmark_other_commands, ["dsh"]),
    "scaling": (scaling.benchmark_scaling, []),
}
"""Each benchmark's function, and the options whose values it takes."""


def parse_checkout_path(path_text: str) -> Path:
    if not Path(path_text, "package.json").is_file():
        raise argparse.ArgumentTypeError(f"{path_text} has no package.json. Pass the root directory of the checkout")
    return Path(path_text).resolve()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, action, help_text in (
        ("--dsh-im", "store", "xmanrui/dsh-im, with its tests and development dependencies"),
        ("--auto-memory", "store", "Aik358/dsh-auto-memory"),
        ("--dsh", "store", "a built checkout of DSH 0.4.0, with agent-loop-testkit"),
        ("--plugin", "append", "any chat bridge that has a profile; may be repeated"),
    ):
        parser.add_argument(flag, type=parse_checkout_path, action=action, metavar="DIR", help=help_text)
    parser.add_argument("--only", choices=BENCHMARKS_BY_NAME, action="append", help="may be repeated")
    return parser


def main() -> int:
    """Run the selected benchmarks. Return 3 if one lacks a checkout, otherwise 0."""
    options, exit_code = build_parser().parse_args(), 0
    node_version = run_command(BENCHMARKS_DIRECTORY, find_node(), "--version").strip()
    print(f"Python {platform.python_version()}, Node {node_version}")
    for benchmark_name in options.only or BENCHMARKS_BY_NAME:
        print(f"\n{benchmark_name}", flush=True)
        run_benchmark, option_names = BENCHMARKS_BY_NAME[benchmark_name]
        if missing_flags := [f"--{name.replace('_', '-')}" for name in option_names if not getattr(options, name)]:
            print(f"Not run: it needs {' and '.join(missing_flags)}.")
            exit_code = 3
        else:
            run_benchmark(*(getattr(options, name) for name in option_names))
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
