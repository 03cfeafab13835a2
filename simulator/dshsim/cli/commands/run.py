"""`dshsim run`: runs scenarios against a plugin."""

import argparse
import sys
from pathlib import Path

from dshsim.errors import ExitStatus
from dshsim.loader.default_plugin import apply_default_plugin
from dshsim.reporting.output.directory import OutputDirectory
from dshsim.runner.launcher import run_selected_cases
from dshsim.settings import GateSettings, RunOptions, Settings


def main(options: argparse.Namespace) -> ExitStatus:
    # Invalidate the earlier results before validating the input, so that a usage error leaves no outdated verdict.
    with OutputDirectory(options.out) as output:
        output.begin_run()
    settings = apply_default_plugin(Settings.from_options(options), Path.cwd(), options.features or ())
    run_options, gate_settings = RunOptions.from_options(options), GateSettings.from_options(options)
    return run_selected_cases(run_options, settings, options.out, sys.stdout, gate=gate_settings).run_exit_status
