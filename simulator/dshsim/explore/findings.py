"""Writes a cause as a feature file, and confirms it by running that file in a new process."""

import hashlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.explore.causes import FailureCause
from dshsim.host.registry import is_real_host
from dshsim.reporting.ci import github_summary
from dshsim.results.model import CaseResult, Results
from dshsim.settings import Settings
from dshsim.steps.trial import compute_trial_symptom
from dshsim.utils import gherkin_text

_GIVEN_STEP_PATTERN = re.compile(r"\bwill\b|^that is |\bis [\d.AB]|are in a group|^the host's")


@dataclass(frozen=True)
class Finding:
    """A confirmed cause, with its feature file and the result of running that file."""

    cause: FailureCause
    path: Path
    case: CaseResult


def confirm_cause(cause: FailureCause, settings: Settings, output_directory: Path) -> Finding | None:
    """Write `cause` as a feature file in `output_directory`, and run it.

    If the run does not reproduce the symptom, return None and leave no new file.
    """
    failure, feature_text = cause.minimal_failure, render_feature(cause, settings.seed)
    check_match = re.search(r'the check "(\w+)"', failure.message)
    file_stem = (
        f"{check_match[1] if check_match else 'failure'}-{hashlib.sha256(feature_text.encode()).hexdigest()[:6]}"
    )
    # Never overwrite the file of an earlier search, because the user may have edited it.
    candidate_paths = (
        output_directory / f"{file_stem}{f'-{suffix_number}' if suffix_number > 1 else ''}.feature"
        for suffix_number in itertools.count(1)
    )
    feature_path = next(
        candidate_path
        for candidate_path in candidate_paths
        if not os.path.lexists(candidate_path)
        or (candidate_path.is_file() and candidate_path.read_bytes() == feature_text.encode())
    )
    if is_new_file := not feature_path.exists():
        feature_path.write_bytes(feature_text.encode())
    channel_names = list(filter(None, [failure.matrix_entry.channel]))
    cli_arguments = replace(settings, host=[failure.matrix_entry.host], channel=channel_names).to_arguments()
    case_result = _run_feature(feature_path, cli_arguments)
    if (
        case_result
        and case_result.verdict == "failed"
        and compute_trial_symptom(case_result.message) == failure.symptom
    ):
        return Finding(cause, feature_path, case_result)
    if is_new_file:
        feature_path.unlink()
    return None


def render_feature(cause: FailureCause, seed: int) -> str:
    """Return the text of a feature file that reproduces `cause` with `seed`."""
    failure = cause.minimal_failure
    (host, channel), (*action_steps, check_step) = failure.matrix_entry, failure.steps
    gherkin_steps = [f"{'Given' if _GIVEN_STEP_PATTERN.search(step) else 'When'} {step}" for step in action_steps]
    # A real host is selected only by `--host`, never by a tag.
    tags = [f"for:{cause.role}", *[f"host:{host}"] * (not is_real_host(host)), *[f"channel:{channel}"] * bool(channel)]
    scenario_title = re.sub(r'"[^"]*"?(?: \(.* characters\))?', "…", failure.message.partition("\n")[0])
    return gherkin_text.render_feature(
        scenario_title[:1].upper() + scenario_title[1:100],
        [*gherkin_steps, f"Then {check_step}"],
        tags=[*tags, f"seed:{seed}"],
    )


def _run_feature(feature_path: Path, cli_arguments: list[str]) -> CaseResult | None:
    env = {name: value for name, value in os.environ.items() if name != github_summary.ENVIRONMENT_VARIABLE}
    with tempfile.TemporaryDirectory() as output_directory:
        command = [
            sys.executable,
            "-m",
            "dshsim",
            "run",
            *cli_arguments,
            f"--features={feature_path}",
            f"--out={output_directory}",
        ]
        subprocess.run(command, env=env, capture_output=True, check=False, start_new_session=True)
        try:
            return next(iter(Results.read(Path(output_directory)).cases), None)
        except UsageError:
            return None
