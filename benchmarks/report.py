"""Benchmarks of rendering and opening a report of 10,000 cases. docs/guides/reports.md has the current figures.

Usage: python benchmarks/report.py DIR, where DIR contains the results of a default run.
Requires Chromium and the `dev` dependency group.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from measurement import measure_seconds, print_duration, print_row
from playwright.sync_api import Page, sync_playwright

from dshsim.results.model import Results

CASE_COUNT = 10_000


def replicate_cases(results: Results) -> Results:
    """Return `results` with `CASE_COUNT` cases. Each copy has distinct texts, to defeat caching and compression."""
    encoded_results, cases = msgspec.json.encode(results), []
    while len(cases) < CASE_COUNT:
        copied_cases = msgspec.json.decode(encoded_results, type=Results).cases
        for case in copied_cases:
            case.id = case.id.replace("/", f"/{len(cases)}-", 1)
            for story_entry in (
                [*case.story.timeline, *(message for chat in case.story.chats for message in chat.messages)]
                if case.story
                else ()
            ):
                story_entry.text += f" {len(cases)}"
        cases += copied_cases
    return msgspec.structs.replace(results, cases=cases[:CASE_COUNT])


def benchmark_page(page: Page, report_url: str) -> None:
    def wait_for_selector(selector: str) -> None:
        page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=5)

    def click_link(selector: str, expected_selector: str) -> None:
        page.eval_on_selector(selector, "link => link.click()")
        wait_for_selector(expected_selector)

    def search_cases() -> None:
        page.fill("[name=q]", "no such case")
        wait_for_selector("#list:empty")

    print_duration("Opening the page", measure_seconds(lambda: page.goto(report_url)))
    print_duration(
        "Listing every case, for the first time", measure_seconds(lambda: click_link("#to-cases", "#list a"))
    )
    print_duration("Opening a case", measure_seconds(lambda: click_link("#list a", "#detail h1")))
    page.keyboard.press("Escape")
    wait_for_selector("#cases:not([hidden])")
    print_duration("Searching", measure_seconds(search_cases))


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name, sync_playwright() as playwright:
        report_directory = Path(directory_name)
        replicate_cases(Results.read(Path(sys.argv[1]))).write(report_directory)
        command = [sys.executable, "-m", "dshsim", "report", directory_name]
        print_duration(
            f"Drawing {CASE_COUNT:,} cases, four files",
            measure_seconds(lambda: subprocess.check_output(command, cwd=directory_name)),
        )
        for file_name in "results.json", "report.html":
            print_row(file_name, f"{(report_directory / file_name).stat().st_size / 1e6:>9,.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        benchmark_page(browser.new_page(bypass_csp=True), (report_directory / "report.html").as_uri())


if __name__ == "__main__":
    main()
