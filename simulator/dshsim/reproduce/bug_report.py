"""Renders a `ReproductionAttempt` as a Markdown bug report that can be posted without editing."""

import platform
import re
import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path

import jinja2

from dshsim.host import REAL_HOST_PREFIX
from dshsim.host.registry import is_real_host
from dshsim.host.shapes import SHAPES
from dshsim.node.cache import get_cache_root
from dshsim.reporting.output.directory import OutputDirectory
from dshsim.reporting.provenance import format_revision
from dshsim.reproduce.attempt import ReproductionAttempt
from dshsim.reproduce.reproductions import REPRODUCTIONS_DIRECTORY
from dshsim.results.model import CaseResult
from dshsim.utils.text import format_code_span, sanitize_line, sanitize_text

_LOCAL_BUILD_PLACEHOLDER = f"{REAL_HOST_PREFIX}PATH"
_RELEASE_HOST_PATTERN = re.compile(rf"(?i){REAL_HOST_PREFIX}v?\d+\.[\w.+-]+")
_DIRECTORY_PREFIX_PATTERN = re.compile(
    r"(?:file://|(?<![\w.:/…-])(?=/|~/|\\\\|[A-Za-z]:[\\/])|(?<=…)(?=[\\/]))[^\s\"'()]*[\\/]"
)
"""Matches the directory part of an absolute path."""
_MAX_LINE_LENGTH = 600


def get_bug_report_name(language: str) -> str:
    return "bug-report.md" if language == "en" else f"bug-report.{language}.md"


def write_bug_report(attempt: ReproductionAttempt, language: str, output_directory: Path) -> Path:
    """Write the bug report for `attempt` in `language` to `output_directory`, and return its path."""
    with OutputDirectory(output_directory) as output:
        return output.write_file(get_bug_report_name(language), render_bug_report(attempt, language).encode())


def render_bug_report(attempt: ReproductionAttempt, language: str) -> str:
    build_paths = [
        host[len(REAL_HOST_PREFIX) :]
        for host in attempt.cases_by_host
        if _get_public_host_name(host) == _LOCAL_BUILD_PLACEHOLDER
    ]

    def quote_text(text: str) -> str:
        return format_code_span(sanitize_line(_redact_paths(text, build_paths), _MAX_LINE_LENGTH))

    host_summaries = [
        {
            "name": _get_public_host_name(host),
            "is_real": is_real_host(host),
            "is_local_build": _get_public_host_name(host) == _LOCAL_BUILD_PLACEHOLDER,
            "version": _get_host_version(host, cases),
            "observations": attempt.format_observations(host, language, quote_text),
            "verdicts": {case.verdict for case in cases},
            "has_unrelated_failure": any(case in attempt.unrelated_failures for case in cases),
            "output": [line for case in cases for line in _format_case_output(case, build_paths)],
        }
        for host, cases in attempt.cases_by_host.items()
    ]
    template_environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    template_environment.filters["format_code"] = quote_text
    return template_environment.get_template(f"bug-report.{language}.md.jinja").render(
        attempt=attempt,
        incident=getattr(attempt.reproduction, language),
        hosts=host_summaries,
        revision=format_revision(revision) if (revision := attempt.results.subject.revision) else "",
        platform=f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        command=_format_repro_command(attempt, language),
    )


def _get_host_version(host: str, cases: list[CaseResult]) -> str | None:
    """Return the DSH version that `cases` ran on, or the release that the simulated `host` models."""
    return (
        next(filter(None, (case.host_version for case in cases)), None) if is_real_host(host) else SHAPES[host].release
    )


def _get_public_host_name(host: str) -> str:
    return _LOCAL_BUILD_PLACEHOLDER if is_real_host(host) and not _RELEASE_HOST_PATTERN.fullmatch(host) else host


def _format_repro_command(attempt: ReproductionAttempt, language: str) -> str:
    arguments = ["dshsim", "repro", attempt.name, *["PLUGIN"] * attempt.has_real_plugin]
    arguments += [argument for host in attempt.requested_hosts for argument in ("--host", _get_public_host_name(host))]
    return shlex.join(arguments + ["--fixed"] * attempt.is_fixed + ["--lang", language] * (language != "en"))


def _format_case_output(case: CaseResult, build_paths: list[str]) -> list[str]:
    """Return the output of `case` as lines for an indented code block, which unlike a fence no text can close."""
    output_text = sanitize_text(_redact_paths("\n".join([*case.measured, case.message]), build_paths))
    return [f"{case.verdict}: {case.title}", *(f"  {line}" for line in output_text.splitlines() if line.strip())]


def _redact_paths(text: str, build_paths: Iterable[str]) -> str:
    """Replace the directory part of each absolute path in `text` with an ellipsis.

    Known directories and `build_paths` are replaced first, because their names may contain spaces.
    """
    directories = [
        REPRODUCTIONS_DIRECTORY,
        Path(__file__).parents[1],
        get_cache_root(),
        Path(tempfile.gettempdir()),
        Path.home(),
        Path.cwd(),
    ]
    directories += [Path(path).expanduser() for path in build_paths]
    absolute_paths = {
        absolute_path
        for path in directories
        for absolute_path in (path.absolute(), path.resolve())
        if absolute_path.name
    }
    path_strings = {
        path_string for path in absolute_paths for path_string in (str(path), path.as_posix(), path.as_uri())
    }
    for build_path in build_paths:
        text = text.replace(REAL_HOST_PREFIX + build_path, _LOCAL_BUILD_PLACEHOLDER)
    for path_string in sorted(path_strings, key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(path_string)}(?![\w-])", "…", text)
    return re.sub("…+/", "…/", _DIRECTORY_PREFIX_PATTERN.sub("…/", text))
