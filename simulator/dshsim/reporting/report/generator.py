"""Reads the results and the ledger of a directory, and writes the Markdown and HTML reports into it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dshsim.acceptance import ledger
from dshsim.errors import UsageError
from dshsim.reporting.output.directory import OutputDirectory, require_complete
from dshsim.reporting.report.content.overview import ReportOverview
from dshsim.reporting.report.html_report import render_html_reports
from dshsim.reporting.report.i18n import get_report_file_name
from dshsim.reporting.report.markdown_report import render_markdown_report
from dshsim.results.model import RESULTS_FILE_NAME, Results

_DEFAULT_LEDGER_DIRECTORY = Path("acceptance")
"""The default ledger directory of `dshsim accept`."""


@dataclass(frozen=True)
class ReportInput:
    directory: Path
    overview: ReportOverview
    ledger_path: Path | None
    results_mtime: int | None
    """The modification time of results.json when it was read, in nanoseconds."""


def read_report_input(
    directory: Path, ledger_path: Path | None, plugin_version: str | None, dsh_version: str | None
) -> ReportInput:
    """Read the results in `directory`, and the ledger at `ledger_path` or else at a default location."""
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"{directory}: not a directory. Specify the directory that contains {RESULTS_FILE_NAME}.")
    require_complete(directory)
    results_mtime = _get_results_mtime_ns(directory)
    results = Results.read(directory) if (directory / RESULTS_FILE_NAME).exists() else None
    ledger_path = ledger_path or _find_ledger(directory, has_results=results is not None)
    ledger_content = ledger.read_ledger(ledger_path) if ledger_path else None
    if results is None and not (ledger_content and ledger_content.entries):
        raise UsageError(
            f"{directory}: there is no {RESULTS_FILE_NAME} here, and no ledger with an entry."
            ' Specify the --out directory of a "dshsim run", or a ledger with --ledger.'
        )
    if results and results.subject.version and plugin_version not in (None, results.subject.version):
        raise UsageError(
            f"{directory / RESULTS_FILE_NAME}: is about version {results.subject.version}, not {plugin_version}."
            " Omit --plugin-version."
        )
    overview = ReportOverview(results, ledger_content, plugin_version=plugin_version, dsh_version=dsh_version)
    return ReportInput(directory, overview, ledger_path, results_mtime)


def write_reports(report_input: ReportInput) -> Iterator[Path]:
    """Write each report into the directory of `report_input`, and yield its path."""
    directory, texts_by_name = report_input.directory, dict(_render_reports(report_input.overview))
    with OutputDirectory(directory) as output:
        if _get_results_mtime_ns(directory) != report_input.results_mtime:
            raise UsageError(f"{directory}: a run has replaced {RESULTS_FILE_NAME} meanwhile. Run this command again.")
        output.require_writable(texts_by_name)
        for file_name, text in texts_by_name.items():
            yield output.write_file(file_name, text.encode())


def _render_reports(overview: ReportOverview) -> Iterator[tuple[str, str]]:
    """Yield the file name and the text of each report."""
    for language, html_text in render_html_reports(overview):
        yield get_report_file_name(language, "html"), html_text
        yield get_report_file_name(language, "md"), render_markdown_report(overview, language)


def _get_results_mtime_ns(directory: Path) -> int | None:
    path = directory / RESULTS_FILE_NAME
    return path.stat().st_mtime_ns if path.exists() else None


def _find_ledger(directory: Path, *, has_results: bool) -> Path | None:
    if not has_results and any(directory.glob("*.toml")):
        return directory
    return next(filter(Path.is_dir, (directory / _DEFAULT_LEDGER_DIRECTORY, _DEFAULT_LEDGER_DIRECTORY)), None)
