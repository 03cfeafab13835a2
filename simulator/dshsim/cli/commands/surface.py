"""`dshsim surface`: records the API surface of a real release, and prints its differences from a shape."""

import argparse

from dshsim.compare.surfaces import compare_surface
from dshsim.errors import ExitStatus
from dshsim.utils.text import escape_control_characters


def main(options: argparse.Namespace) -> ExitStatus:
    comparison = compare_surface(options.host, options.against, options.out)
    print(f"DSH {comparison.real_version}, against {comparison.shape_name} (DSH {comparison.shape_release}):")
    print(escape_control_characters("\n".join(comparison.change_lines) or "Nothing has changed."))
    return ExitStatus.SUCCESS
