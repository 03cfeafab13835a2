"""`dshsim repro`: reproduces a known incident, or with `--from-session` converts a session log to a feature."""

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dshsim.errors import ExitStatus, UsageError
from dshsim.host.registry import is_real_host
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.reproduce.attempt import ReproductionAttempt
from dshsim.reproduce.bug_report import write_bug_report
from dshsim.reproduce.execution import ReproductionRequest, run_reproduction
from dshsim.reproduce.reproductions import find_reproductions
from dshsim.results.model import CaseResult
from dshsim.utils.text import align_columns, escape_control_characters, format_code_span
lazy from dshsim.session_import.feature_file import create_feature_file, require_new_feature_path
lazy from dshsim.session_import.importer import ALL_TURNS, import_session

_DEFAULT_FEATURE_PATH = Path("session.feature")
_EXIT_STATUS_BY_CONCLUSION = {
    "reproduced": ExitStatus.SUCCESS,
    "did not reproduce": ExitStatus.FAILURE,
    "could not run": ExitStatus.INCOMPLETE,
}
_CONCLUSION_LABELS = {"reproduced": "Reproduced", "did not reproduce": "Not reproduced"}
_VERDICT_VERBS = {"failed": "fail", "half-passed": "only half pass"}


def main(options: argparse.Namespace) -> ExitStatus:
    if options.from_session or options.feature or options.turns or options.keep_text or options.web_user:
        return _import_session(options)
    if options.name is None:
        rows = [(name, reproduction.summary) for name, reproduction in find_reproductions().items()]
        print(*align_columns(rows), sep="\n")
        return ExitStatus.SUCCESS
    request = ReproductionRequest(
        options.name, options.host or [], options.plugin, options.fixed, options.lang, options.out
    )
    attempt = run_reproduction(request, sys.stdout)
    printer = TerminalPrinter(sys.stdout)
    printer.print_line(
        escape_control_characters(
            "\n".join(["", *_format_expected_and_observed(attempt), "", _format_outcome(attempt)])
        )
    )
    printer.print_line(escape_control_characters(f"Bug report: {write_bug_report(attempt, options.lang, options.out)}"))
    printer.print_line(attempt.conclusion)
    return _EXIT_STATUS_BY_CONCLUSION[attempt.conclusion]


def _format_expected_and_observed(attempt: ReproductionAttempt) -> Iterator[str]:
    yield f"Expected:\n  {attempt.reproduction.en.expected}"
    for host, cases in attempt.cases_by_host.items():
        yield f"Observed on {host}{'' if is_real_host(host) else ' (simulated)'}:"
        unrelated_results = (_describe_unrelated_result(case, attempt) for case in cases)
        sentences = [
            *attempt.format_observations(host, "en", format_code_span),
            *dict.fromkeys(filter(None, unrelated_results)),
        ]
        if all(case.verdict == "passed" for case in cases):
            sentences.append("All is as expected.")
        yield from (f"  {sentence}" for sentence in sentences)


def _describe_unrelated_result(case: CaseResult, attempt: ReproductionAttempt) -> str:
    if case in attempt.unrelated_failures:
        return f'"{case.title}" has a failure that is unrelated to the incident.'
    reason = case.message.partition("\n")[0]
    return f"A case did not run: {reason}" if case.verdict in ("not-applicable", "could-not-run") else ""


def _format_outcome(attempt: ReproductionAttempt) -> str:
    if attempt.conclusion == "could not run":
        return "Not known: some cases could not run."
    results, expected_verdict, fixed_results = attempt.results, attempt.reproduction.shows_as, attempt.fixed_results
    failing_hosts = dict.fromkeys(case.host for case in results.cases if case.verdict == expected_verdict)
    subject_label = (
        f"{results.subject.name} {results.subject.version}".strip() if attempt.has_real_plugin else "the mistake"
    )
    outcome_text = (
        f"{_CONCLUSION_LABELS[attempt.conclusion]}. {'Without' if attempt.is_fixed else 'With'} {subject_label},"
    )
    outcome_text += (
        f" {results.verdict_counts[expected_verdict]} of {len(results.cases)} cases {_VERDICT_VERBS[expected_verdict]}"
    )
    outcome_text += f" (on {', '.join(failing_hosts)})." if failing_hosts else "."
    return outcome_text + (
        f" Without it, {fixed_results.verdict_counts['passed']} of {len(fixed_results.cases)} pass."
        if fixed_results
        else ""
    )


def _import_session(options: argparse.Namespace) -> ExitStatus:
    feature_path: Path = options.feature or _DEFAULT_FEATURE_PATH
    if options.from_session is None:
        raise UsageError("--feature, --turns, --keep-text and --web-user need --from-session FILE")
    if options.name or options.host:
        raise UsageError(
            '--from-session takes no NAME and no --host. Run its feature file with "dshsim run --features".'
        )
    require_new_feature_path(feature_path)
    imported_session = import_session(
        Path(os.path.expanduser(options.from_session)),  # noqa: PTH111 Path.expanduser raises for an unknown user
        turns=_parse_turn_range(options.turns),
        should_keep_text=options.keep_text,
        should_use_web_page=options.web_user,
    )
    create_feature_file(feature_path, imported_session.feature_text)
    print(f"Wrote {feature_path}: {imported_session.summary}.")
    for warning in imported_session.warnings:
        print(f"  {warning}")
    if options.keep_text:
        print(
            "The file contains the session's own text, paths and any credentials in them. Read it before you share it."
        )
    else:
        print("Its text is generated. Sizes, punctuation, timing and the names of DSH's own tools are the session's.")
    arguments = ["dshsim", "run", "PLUGIN", f"--features={feature_path}"]
    print(f"Run it with: {subprocess.list2cmdline(arguments) if os.name == 'nt' else shlex.join(arguments)}")
    return ExitStatus.SUCCESS


def _parse_turn_range(text: str | None) -> range:
    if text is None:
        return ALL_TURNS
    if match := re.fullmatch(r"(\d{1,9})(?:(-)(\d{1,9})?)?", text.strip()):
        first_turn, last_turn = int(match[1]), int(match[3] or (ALL_TURNS[-1] if match[2] else match[1]))
        if 1 <= first_turn <= last_turn:
            return range(first_turn, last_turn + 1)
    raise UsageError(f'--turns takes 7, 5-9 or 5-, counted from 1, and not "{text}"')
