"""`dshsim init`: writes a profile, a first feature and a CI workflow into a plugin's directory."""

import argparse

from dshsim.errors import ExitStatus
from dshsim.reporting.terminal.heading import format_heading
from dshsim.scaffold.generator import ScaffoldGenerator
from dshsim.utils.text import escape_control_characters


def main(options: argparse.Namespace) -> ExitStatus:
    generator = ScaffoldGenerator(options.plugin, options.entry)
    default_hosts = None if generator.has_profile else generator.default_hosts
    print(format_heading(generator.source, default_hosts), end="\n\n", flush=True)
    if not generator.has_profile:
        generator.infer_profile()
        print(escape_control_characters(generator.format_probe_results()), flush=True)
    for path, is_created in generator.write_files():
        print(escape_control_characters(f"Wrote {path}" if is_created else f"Kept {path}, which is there already"))
    print(escape_control_characters(generator.format_next_steps()), end="")
    return ExitStatus.SUCCESS if generator.is_profile_complete else ExitStatus.INCOMPLETE
