"""The options of a run, defined once for the command and for pytest."""

import argparse
import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
lazy import random

from dshsim.errors import UsageError

PYTEST_PREFIX = "dshsim-"
ONLY_VERDICTS_INI_KEY = "dshsim_only_verdicts"
"""The pytest.ini key that suppresses every test report except the one with the verdict of a case."""
DETECT_PLUGIN_INI_KEY = "dshsim_detect_plugin"
"""The pytest.ini key that makes `plugin` default to the working directory."""
LAST_FAILED_INI_KEY = "dshsim_last_failed"
"""The pytest.ini key that implements the command's `--last-failed`."""
_MAX_JOB_COUNT = 256
MAX_SHARDS = 256
RANDOM_SEED = "random"


def _parse_positive_seconds(text: str) -> float:
    try:
        if 0 < float(text) <= 86_400:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not a number of seconds between 0 and 86400')


def _parse_path(text: str) -> Path:
    return Path(text).expanduser()


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if match and 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        return int(match[1]), int(match[2])
    raise argparse.ArgumentTypeError(f'"{text}" is not I/N with 1 <= I <= N <= {MAX_SHARDS}, such as 2/4')


def _parse_shuffle_seed(text: str) -> int:
    if text == RANDOM_SEED:
        return random.SystemRandom().randrange(1_000_000)
    if re.fullmatch(r"[0-9]{1,30}", text):
        return int(text)
    raise argparse.ArgumentTypeError(f'"{text}" is not a seed, such as 42. If it is a path, put it before this option')


OPTIONS: dict[str, dict[str, Any]] = {
    "plugin": {
        "type": _parse_path,
        "metavar": "PLUGIN",
        "help": "the plugin's directory or tarball (default: the working directory, else the reference subjects)",
    },
    "entry": {"type": _parse_path, "metavar": "FILE", "help": "the file to load, if not the package's own entry"},
    "profile": {
        "type": _parse_path,
        "metavar": "FILE",
        "help": "the profile (default: dshsim.toml in the plugin's directory)",
    },
    "with": {
        "type": _parse_path,
        "metavar": "PLUGIN",
        "action": "append",
        "help": "a plugin to load first; may be repeated",
    },
    "host": {"metavar": "NAME", "action": "append", "help": "a host to run on; may be repeated"},
    "channel": {
        "type": str.lower,
        "metavar": "NAME",
        "action": "append",
        "help": "a channel to run on; may be repeated",
    },
    "defect": {"type": str.lower, "metavar": "NAME", "help": "a defect to inject into the reference subject"},
    "seed": {"type": int, "metavar": "N", "help": "the random seed (default: 0)"},
    "isolate": {"action": "store_true", "default": None, "help": "run each case in a new process"},
    "watchdog": {
        "type": _parse_positive_seconds,
        "metavar": "SECONDS",
        "help": "the real-time timeout for a plugin that blocks the virtual clock (default: 10)",
    },
}
GATE_OPTIONS: dict[str, dict[str, Any]] = {
    "baseline": {"type": _parse_path, "metavar": "FILE", "help": "the known failures, which do not fail the gate"},
    "update-baseline": {
        "action": "store_true",
        "help": "write this run's failures to the baseline, creating it if needed",
    },
    "reason": {"metavar": "TEXT", "help": "the reason or link of the entries that the update adds"},
    "shard": {"type": _parse_shard, "metavar": "I/N", "help": "run only shard I of N, for `dshsim merge`"},
}
SHUFFLE_OPTION: dict[str, Any] = {
    "type": _parse_shuffle_seed,
    "nargs": "?",
    "const": RANDOM_SEED,
    "metavar": "SEED",
    "help": "run the cases in random order (default SEED: a random one, which is printed)",
}
_FIELD_NAMES_BY_OPTION = {name: name for name in OPTIONS} | {"with": "companions"}


@dataclass(frozen=True)
class Settings:
    """The values of `OPTIONS`, which determine the subject and how its cases run."""

    plugin: Path | None = None
    entry: Path | None = None
    profile: Path | None = None
    companions: Sequence[Path] = ()
    host: list[str] = dataclasses.field(default_factory=list)
    channel: list[str] = dataclasses.field(default_factory=list)
    defect: str | None = None
    seed: int = 0
    isolate: bool = False
    watchdog: float = 10

    @classmethod
    def from_options(cls, options: argparse.Namespace, prefix: str = "") -> Self:
        option_values = {
            option_name: getattr(options, (prefix + option_name).replace("-", "_"), None) for option_name in OPTIONS
        }
        return cls(
            **{
                _FIELD_NAMES_BY_OPTION[option_name]: option_value
                for option_name, option_value in option_values.items()
                if option_value is not None
            }
        )

    def to_arguments(self, prefix: str = "") -> list[str]:
        """Return the command-line arguments, with `prefix`, for the options that differ from their defaults."""
        arguments: list[str] = []
        defaults = Settings()
        for option_name, field_name in _FIELD_NAMES_BY_OPTION.items():
            option_value = getattr(self, field_name)
            if option_value == getattr(defaults, field_name):
                continue
            if option_name == "plugin" and not prefix:
                arguments.append(str(option_value))
            elif option_value is True:
                arguments.append(f"--{prefix}{option_name}")
            else:
                list_values = option_value if isinstance(option_value, list | tuple) else [option_value]
                arguments += [f"--{prefix}{option_name}={list_value}" for list_value in list_values]
        return arguments


@dataclass(frozen=True)
class GateSettings:
    """The values of `GATE_OPTIONS`. They affect no case, so a case's rerun command omits them."""

    baseline: Path | None = None
    update_baseline: bool = False
    reason: str | None = None
    shard: tuple[int, int] | None = None

    @classmethod
    def from_options(cls, options: argparse.Namespace, prefix: str = "") -> Self:
        option_values = {
            option_name: getattr(options, (prefix + option_name).replace("-", "_"), None)
            for option_name in GATE_OPTIONS
        }
        return cls(
            **{
                option_name.replace("-", "_"): option_value
                for option_name, option_value in option_values.items()
                if option_value is not None
            }
        )

    def to_pytest_arguments(self) -> list[str]:
        values_by_option = {
            "baseline": self.baseline,
            "reason": self.reason,
            "shard": "/".join(map(str, self.shard or ())),
        }
        arguments = [
            f"--{PYTEST_PREFIX}{option_name}={option_value}"
            for option_name, option_value in values_by_option.items()
            if option_value
        ]
        return arguments + [f"--{PYTEST_PREFIX}update-baseline"] * self.update_baseline


@dataclass(frozen=True)
class RunOptions:
    """The command's options that select, schedule and print the cases."""

    feature_paths: Sequence[Path] = ()
    """The feature files and directories to run. Empty for the built-in features."""
    keywords: str | None = None
    job_count: int | None = None
    """The number of workers, or None to derive it from the estimated run time."""
    shuffle_seed: int | None = None
    should_select_last_failed: bool = False
    should_fail_fast: bool = False
    is_verbose: bool = False

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> Self:
        return cls(
            options.features or (),
            options.keywords,
            validate_job_count(options.jobs),
            options.shuffle,
            options.last_failed,
            options.fail_fast,
            options.verbose,
        )


def validate_job_count(job_count: int | None) -> int | None:
    """Return `job_count`, the value of `--jobs`. Raise `UsageError` if it is out of range."""
    if job_count is not None and not 1 <= job_count <= _MAX_JOB_COUNT:
        raise UsageError(f"--jobs must be between 1 and {_MAX_JOB_COUNT}, got {job_count}")
    return job_count
