"""Runs the `dshsim` command in a child process, and collects its exit code, output and results."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.forked_command import TIMEOUT_SECONDS, run_forked


@dataclass
class CommandResult:
    """The outcome of one invocation of the command."""

    exit_code: int
    output: str
    working_directory: Path

    @property
    def results(self):
        return json.loads((self.working_directory / "reports" / "results.json").read_bytes())

    def get_case_values(self, field_name):
        """Return the field `field_name` of every test case, keyed by case id."""
        return {case["id"]: case[field_name] for case in self.results["cases"]}


def run_dshsim(working_directory, *arguments, env=None):
    """Run `dshsim` with `arguments` in `working_directory`, and assert that it prints no traceback.

    Without `env`, the command runs in a fork with the current environment. With `env`, it runs in a new interpreter,
    which is slower but applies the variables that Python reads at start-up.
    """
    arguments = list(map(str, arguments))
    if env is None:
        exit_code, output = run_forked(working_directory, arguments)
    else:
        process = subprocess.run(
            [sys.executable, "-m", "dshsim", *arguments],
            cwd=working_directory,
            env={**os.environ, "PYTHONIOENCODING": "utf-8", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        exit_code, output = process.returncode, process.stdout
    assert "Traceback" not in output, output
    return CommandResult(exit_code, output, working_directory)
