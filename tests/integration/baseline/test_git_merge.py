"""Tests that git merges concurrent updates of a baseline without a conflict."""

import subprocess
from pathlib import Path

from tests.support.gate import BASELINE_TEXT, TYPED_OPTION_CHECK, build_case


def test_git_merges_the_updates_of_two_branches(gate):
    gate.baseline.write_text(BASELINE_TEXT)
    for name, new_case in (
        ("ours", build_case(TYPED_OPTION_CHECK)),
        ("theirs", build_case("zoo/last", source="zoo.feature")),
    ):
        gate.update_baseline(new_case)
        gate.baseline.rename(name)
        gate.baseline.write_text(BASELINE_TEXT)
    subprocess.run(["git", "merge-file", "ours", gate.baseline, "theirs"], check=True)
    Path("ours").replace(gate.baseline)
    assert gate.evaluate(build_case(), build_case(TYPED_OPTION_CHECK), build_case("zoo/last")) == 0
