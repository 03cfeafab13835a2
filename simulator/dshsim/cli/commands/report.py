"""`dshsim report`: writes the Markdown and HTML reports from results, the ledger, or both."""

import argparse

from dshsim.errors import ExitStatus
from dshsim.reporting.report.generator import read_report_input, write_reports
from dshsim.results.model import RESULTS_FILE_NAME
from dshsim.utils.text import sanitize_text


def main(options: argparse.Namespace) -> ExitStatus:
    report_input = read_report_input(options.directory, options.ledger, options.plugin_version, options.dsh_version)
    results_path = options.directory / RESULTS_FILE_NAME if report_input.overview.results else "none"
    other_plugin = report_input.overview.mismatched_ledger_plugin
    ledger_note = f", left out because it is about {other_plugin}" if other_plugin else ""
    print(sanitize_text(f"Results: {results_path}\nLedger:  {report_input.ledger_path or 'none'}{ledger_note}"))
    for path in write_reports(report_input):
        print(sanitize_text(f"Wrote    {path}"))
    return ExitStatus.SUCCESS
