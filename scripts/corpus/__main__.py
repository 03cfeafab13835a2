"""`make corpus`: runs the corpus on existing checkouts, and compares the actual verdicts with the expected verdicts."""

import argparse
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from dshsim.errors import CouldNotRun, ExitStatus, UsageError
from dshsim.host.registry import is_real_host, resolve_installed_shape
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE
from dshsim.reporting.output.directory import PREVIOUS_RUN_DIRECTORY
from dshsim.results.model import RESULTS_FILE_NAME, Results
from dshsim.utils.text import escape_control_characters
from scripts.corpus.jobs import Job, build_jobs
from scripts.corpus.outcomes import Outcome, collect_outcome, find_mismatches
from scripts.corpus.records import write_record
from scripts.corpus.schema import CORPUS_DIRECTORY, REPOSITORY_ROOT, read_corpus


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m scripts.corpus", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="ENTRY", help="PLUGIN, PLUGIN/ENTRY, or a glob (default: all)")
    source_group = parser.add_mutually_exclusive_group(required=True)
    source_group.add_argument(
        "--plugins", type=Path, metavar="DIRECTORY", help="contains the checkouts, each named NAME@VERSION"
    )
    source_group.add_argument(
        "--results",
        type=Path,
        action="append",
        metavar="PATH",
        help="check this results.json, or all under this directory, without running cases; may be repeated",
    )
    parser.add_argument(
        "--real",
        action="append",
        default=[],
        metavar="HOST",
        help="also run the entries that use this real host's shape on the host, and compare verdicts; may be repeated",
    )
    parser.add_argument("--record", action="store_true", help="store the verdicts of the jobs that have no mismatch")
    parser.add_argument("--out", type=Path, default=REPOSITORY_ROOT / "reports" / "corpus", metavar="DIRECTORY")
    parser.add_argument("--corpus", type=Path, default=CORPUS_DIRECTORY, metavar="DIRECTORY")
    parser.add_argument("--jobs", type=int, metavar="N", help="passed to dshsim run")
    parser.add_argument("--isolate", action="store_true", help="passed to dshsim run")
    parser.add_argument("--shuffle", type=int, metavar="SEED", help="passed to dshsim run")
    parser.add_argument("--watchdog", type=float, default=60, metavar="SECONDS", help="passed to dshsim run")
    return parser


def select_jobs(jobs: list[Job], patterns: list[str]) -> list[Job]:
    """Return the `jobs` that match any glob in `patterns`, or all of them if `patterns` is empty."""

    def matches_pattern(job: Job, pattern: str) -> bool:
        job_selectors = job.plugin_name, f"{job.plugin_name}/{job.entry_name}", job.name
        return any(fnmatchcase(name, pattern) for name in job_selectors)

    for pattern in patterns:
        if not any(matches_pattern(job, pattern) for job in jobs):
            entry_names = ", ".join(dict.fromkeys(f"{job.plugin_name}/{job.entry_name}" for job in jobs))
            raise UsageError(f"no corpus entry matches {pattern!r}. The entries are: {entry_names}")
    return [job for job in jobs if not patterns or any(matches_pattern(job, pattern) for pattern in patterns)]


def read_results(paths: list[Path]) -> list[Results]:
    """Read the results files at or below `paths`, in the order of `paths`, and oldest first within a directory."""
    results_paths = [
        results_path
        for path in paths
        for results_path in sorted(path.rglob(RESULTS_FILE_NAME), key=lambda results_path: results_path.stat().st_mtime)
        or [path]
        if results_path.parent.name != PREVIOUS_RUN_DIRECTORY
    ]
    return [Results.read(results_path) for results_path in results_paths]


def run_dshsim(job: Job, hosts: list[str], output_directory: Path, options: argparse.Namespace) -> Results:
    """Run `job` on `hosts` in a subprocess with `options`, and return the results written to `output_directory`."""
    shutil.rmtree(output_directory, ignore_errors=True)
    command = [
        *(sys.executable, "-m", "dshsim", "run", str(options.plugins / job.checkout_name)),
        *(f"--host={host}" for host in hosts),
        *(f"--channel={channel}" for channel in job.entry.channels),
        *(f"--features={path}" for path in job.feature_paths),
        *([f"--entry={options.plugins / job.checkout_name / job.entry.entry}"] if job.entry.entry else []),
        *([f"-k={job.select}"] if job.select else []),
        *([f"--jobs={options.jobs}"] if options.jobs else []),
        *(["--isolate"] if options.isolate else []),
        *([f"--shuffle={options.shuffle}"] if options.shuffle is not None else []),
        f"--watchdog={options.watchdog}",
        f"--out={output_directory}",
    ]
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if not (output_directory / RESULTS_FILE_NAME).exists():
        raise CouldNotRun(f"dshsim run wrote no results:\n{process.stdout.strip()}")
    results = Results.read(output_directory)
    if not results.complete:
        raise CouldNotRun(f"the run is incomplete; see {output_directory}")
    return results


def run_job(job: Job, options: argparse.Namespace) -> Outcome:
    """Run `job` on its shapes, and on each host in `options.real` that has one of those shapes.

    Each real host needs a separate run, because a `@one-host` scenario runs only on the first host of a run.
    """
    checkout_directory = options.plugins / job.checkout_name
    if not (checkout_directory / "package.json").is_file():
        raise CouldNotRun(f"there is no checkout at {checkout_directory}")
    all_results = [run_dshsim(job, job.entry.hosts, options.out / job.name / "simulated", options)]
    if not collect_outcome(job, all_results).simulated:
        subject = all_results[0].subject
        raise CouldNotRun(f"no selected case ran; {checkout_directory} contains {subject.name} {subject.version}")
    for host_number, host in enumerate(options.real, start=1):
        if SHAPE_NAME_BY_RELEASE[resolve_installed_shape(host).release] in job.entry.hosts:
            all_results.append(run_dshsim(job, [host], options.out / job.name / f"real-{host_number}", options))
            if not collect_outcome(job, all_results[-1:]).real:
                raise CouldNotRun(f"{host} ran no case; see {options.out / job.name}")
    return collect_outcome(job, all_results)


def format_counts(outcome: Outcome) -> str:
    verdict_counts = Counter(outcome.simulated.values())
    count_texts = [", ".join(f"{case_count} {verdict}" for verdict, case_count in verdict_counts.most_common())]
    count_texts += [f"{len(verdicts)} on {host}" for host, verdicts in outcome.real.items()]
    return "; ".join(count_texts)


def run_corpus(options: argparse.Namespace) -> ExitStatus:
    """Run or check the jobs that `options` selects, print each job's status, and return the exit code."""
    if not all(map(is_real_host, options.real)):
        raise UsageError(f"--real takes real:PATH or real:VERSION, got {', '.join(options.real)}")
    if options.real and options.results:
        raise UsageError("--real needs --plugins. With --results, pass the results of the real host too.")
    all_jobs = list(build_jobs(read_corpus(options.corpus)))
    all_results = read_results(options.results or [])
    status_counts = Counter[str]()
    for job in select_jobs(all_jobs, options.patterns):
        try:
            outcome = collect_outcome(job, all_results) if options.results else run_job(job, options)
            if not outcome.simulated:
                raise CouldNotRun("the results contain no case of this job on a simulated host")
        except CouldNotRun as error:
            job_status, summary, mismatches = "not run", str(error), []
        else:
            mismatches = list(find_mismatches(job, outcome))
            job_status, summary = "unexpected" if mismatches else "as expected", format_counts(outcome)
            if options.record and not mismatches:
                write_record(options.corpus, job, outcome, {job.name for job in all_jobs})
        status_counts[job_status] += 1
        print(
            escape_control_characters("\n    ".join([f"{job_status:<12} {job.name}: {summary}", *mismatches])),
            flush=True,
        )
    print(
        ", ".join(
            f"{status_counts[job_status]} {job_status}" for job_status in ("as expected", "unexpected", "not run")
        )
    )
    if status_counts["unexpected"]:
        return ExitStatus.FAILURE
    return ExitStatus.INCOMPLETE if status_counts["not run"] or not status_counts["as expected"] else ExitStatus.SUCCESS


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return run_corpus(build_parser().parse_args(arguments))
    except UsageError as error:
        print(escape_control_characters(f"corpus: {error}"), file=sys.stderr)
        return ExitStatus.USAGE_ERROR


if __name__ == "__main__":
    sys.exit(main())
