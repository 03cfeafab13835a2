"""Measures the time and step count in which `dshsim explore` finds each reference defect that violates an invariant."""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.explored_defects import DEFECTS

TIME_LIMIT_SECONDS = 30
MAX_STEP_COUNT = 8


def explore_defect(defect_name: str, seed: int) -> tuple[int, int | None]:
    """Search for `defect_name` with `seed` on one core. Return the elapsed seconds, and the step count or None."""
    command_options = [
        f"--defect={defect_name}",
        f"--seed={seed}",
        f"--seconds={TIME_LIMIT_SECONDS}",
        "--findings=1",
        "--jobs=1",
    ]
    with tempfile.TemporaryDirectory() as working_directory:
        command = [sys.executable, "-m", "dshsim", "explore", *command_options]
        stdout_text = subprocess.run(
            command, cwd=working_directory, capture_output=True, encoding="utf-8", check=False
        ).stdout
        feature_texts = [path.read_text() for path in Path(working_directory).glob("reports/findings/*")]
    elapsed_seconds = int(re.findall(r"hours in (\d+) s", stdout_text)[-1])
    return elapsed_seconds, min(
        (len(re.findall(r"(?m)^ +(Given|When|Then|And) ", feature_text)) for feature_text in feature_texts),
        default=None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    for seed in parser.parse_args().seeds:
        with ThreadPoolExecutor(2) as thread_pool:
            measurements_by_defect = dict(
                zip(DEFECTS, thread_pool.map(explore_defect, DEFECTS, [seed] * len(DEFECTS)), strict=True)
            )
        measurements_within_limit = {
            defect_name: measurement
            for defect_name, measurement in measurements_by_defect.items()
            if measurement[1] and measurement[0] <= TIME_LIMIT_SECONDS
        }
        for defect_name, (elapsed_seconds, step_count) in measurements_by_defect.items():
            print(f"  {defect_name:<30}{elapsed_seconds:>3} s  {f'{step_count} steps' if step_count else 'not found'}")
        short_finding_count = sum(
            step_count <= MAX_STEP_COUNT for _, step_count in measurements_within_limit.values() if step_count
        )
        print(
            f"Seed {seed}: {len(measurements_within_limit)} of {len(DEFECTS)} within {TIME_LIMIT_SECONDS} s,"
            f" {short_finding_count} in {MAX_STEP_COUNT} steps",
            flush=True,
        )


if __name__ == "__main__":
    main()
