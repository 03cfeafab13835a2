"""The final stage of a run or a merge: updates the baseline on request, evaluates the gate and writes the outputs."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

lazy from filelock import FileLock

from dshsim.baseline.baseline import Baseline
from dshsim.baseline.evaluation import CheckExistsPredicate, evaluate_results
from dshsim.baseline.update import find_blocking_reason, update_baseline_file
from dshsim.errors import UsageError
from dshsim.reporting.ci import github_summary
from dshsim.reporting.output.directory import OutputDirectory
from dshsim.results.model import Results, SubjectInfo
from dshsim.settings import GateSettings
from dshsim.utils.text_files import translate_write_errors


def open_baseline(settings: GateSettings, subject: SubjectInfo) -> Baseline | None:
    """Return the baseline of `subject` that `settings` specifies, or None if it specifies none."""
    if settings.update_baseline and not settings.baseline:
        raise UsageError("there is no baseline to update. Specify one with --baseline FILE.")
    if settings.reason and not settings.update_baseline:
        raise UsageError(
            "--reason is for the entries that --update-baseline adds. Add --update-baseline, or omit --reason."
        )
    return (
        Baseline.read(settings.baseline, subject, allow_missing=settings.update_baseline) if settings.baseline else None
    )


def finalize_gate(
    results: Results, settings: GateSettings, baseline: Baseline | None, has_check: CheckExistsPredicate
) -> str:
    """Update `baseline` if `settings` requests it, then evaluate `results` against the baseline.

    Return a summary of the update, or an empty string if none was requested.
    """
    update_summary = ""
    if baseline and settings.update_baseline:
        if blocking_reason := find_blocking_reason(results):
            update_summary = f"{baseline.path} was not updated, because {blocking_reason}."
        else:
            # Re-read the file, because the user or another shard may have changed it during the run.
            with _create_baseline_lock(baseline.path):
                current_baseline = Baseline.read(baseline.path, results.subject, allow_missing=True)
                change_summary = update_baseline_file(current_baseline, results, has_check, settings.reason)
                update_summary = f"Cases in {baseline.path}: {change_summary}."
                baseline = Baseline.read(baseline.path, results.subject, allow_missing=True)
    evaluate_results(results, baseline, has_check)
    return update_summary


def write_outputs(results: Results, output: OutputDirectory | None) -> None:
    """Write `results` to `output`, if given, and append the job summary when running in GitHub Actions."""
    if output:
        output.finish_run(results)
    if summary_path := os.environ.get(github_summary.ENVIRONMENT_VARIABLE, ""):
        with translate_write_errors(Path(summary_path)), Path(summary_path).open("ab") as summary_file:
            # The size limit applies to the total that one workflow step writes.
            summary_file.write(b"\n" * bool(summary_file.tell()))
            summary_file.write(
                github_summary.render_job_summary(results, github_summary.MAX_BYTES - summary_file.tell()).encode()
            )


def _create_baseline_lock(path: Path) -> contextlib.AbstractContextManager[object]:
    """Return a lock for `path`. The lock file is in the temporary directory, to keep the user's repository clean."""
    path_digest = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir()) / f"dshsim-baseline-{path_digest}.lock")
