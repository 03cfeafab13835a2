"""Builders of synthetic results, and a driver that runs `dshsim merge` on them in process."""

import itertools
from pathlib import Path

from dshsim.cli import main
from dshsim.results.model import CaseResult, FailureSignature, Results, SubjectInfo

CHOSEN_OPTION_CHECK = "questions/the-chosen-option-resumes-the-turn"
TYPED_OPTION_CHECK = "questions/an-option-can-be-typed"
BASELINE_TEXT = f"""\
# Ours.
format: 1
plugin: bridge

# 等待上游修复
check: {CHOSEN_OPTION_CHECK}
  reason: 见 https://example.com/issues#12
  step: Then B
  failed: no B
  on: remote slack
  # Seen live too.
  on: remote telegram
"""


def build_case(
    check=CHOSEN_OPTION_CHECK,
    verdict="failed",
    host="remote",
    channel="telegram",
    step="Then B",
    symptom="no B",
    **fields,
):
    """Return a `CaseResult` of `check`. `step` and `symptom` apply only if `verdict` is a failure."""
    has_failure = verdict in ("failed", "could-not-run")
    return CaseResult(
        id=f"{check}[{'-'.join(filter(None, (host, channel)))}]",
        title=check,
        requirements=[],
        host=host,
        channel=channel,
        verdict=verdict,
        virtual_seconds=1,
        wall_seconds=0.01,
        trace_digest="",
        **{
            "message": symptom * has_failure,
            "failure": FailureSignature(step=step, symptom=symptom) if has_failure else None,
        }
        | fields,
    )


def build_results(*cases, name="bridge", version="1.0", **fields):
    """Return `Results` with `cases` for the plugin `name`. `fields` override the defaults."""
    subject_info = SubjectInfo(name=name, version=version, entry="index.js", defect=None)
    return Results(
        subject=subject_info, cases=list(cases), **{"dshsim_version": "1", "seed": 0, "complete": True} | fields
    )


class Gate:
    """A driver of `dshsim merge` in the working directory. `output` is the last command's stdout and stderr."""

    baseline = Path("baseline.txt")

    def __init__(self, capsys):
        self._capsys, self._part_numbers = capsys, itertools.count()

    def merge(self, *partial_results, options=()):
        """Write each of `partial_results` to a separate directory, merge them, and return the exit code."""
        result_directories = [Path(f"part-{next(self._part_numbers)}") for _ in partial_results]
        for partial_result, directory in zip(partial_results, result_directories, strict=True):
            directory.mkdir()
            partial_result.write(directory)
        exit_code = main(["merge", *map(str, result_directories), *options])
        self.output = "".join(self._capsys.readouterr())
        return exit_code

    def evaluate(self, *cases, options=(), add_pass=True, **fields):
        """Evaluate `cases` against the baseline, and return the exit code.

        `add_pass` adds a passing case that no baseline lists, because the gate requires at least one pass.
        """
        cases += (build_case("unrelated/passes", "passed"),) * add_pass
        return self.merge(build_results(*cases, **fields), options=[f"--baseline={self.baseline}", *options])

    def update_baseline(self, *cases, options=(), **fields):
        """Update the baseline from `cases`, and return the exit code."""
        return self.evaluate(*cases, options=["--update-baseline", *options], **fields)

    @property
    def results(self):
        return Results.read(Path("reports"))
