"""Tests of the HTML report in Chromium."""

import re
import shlex
import shutil
from urllib.parse import urlencode

import pytest
lazy from playwright.sync_api import expect, sync_playwright

from dshsim.channels.telegram.service import SECRET
from tests.support.command import run_dshsim
from tests.support.reporting import (
    EXAMPLE_LEDGER,
    TOKEN,
    UNTRUSTED_TEXTS,
    build_case_json,
    render_reports,
    write_ledger,
    write_results,
)

pytestmark = pytest.mark.browser

USER_TEXT = " ".join(UNTRUSTED_TEXTS[:2] + UNTRUSTED_TEXTS[3:5])
FEATURE_TEXT = f"""
Feature: <b>Mine</b>
  Scenario: A reply arrives
    Given the agent will say "All done."
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: <i>Markup</i> is said
    Given the agent will say "Noted."
    When Ann says "{USER_TEXT} \x1b[31m {TOKEN}"
    Then Ann sees "something else"
    And Ann sees the whole reply, once

  Scenario: An error is logged
    Given the agent will say "All done."
    And the bot's connections are reset
    And 1 minute passes
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: Much is said
    Given the agent will work for 10 minutes, with a step every 2 seconds
    And the agent will say 20000 characters in English
    When Ann sends a request
    Then Ann sees the whole reply, once
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    (directory / "mine.feature").write_text(FEATURE_TEXT)
    matrix_options = "--host=snapshot", "--channel=telegram"
    run = run_dshsim(directory, "run", *matrix_options, "--defect=logs-credentials", "--features=mine.feature")
    assert run.exit_code == 1, run.output
    render_reports(directory / "reports")
    return run


@pytest.fixture(scope="module")
def browser():
    """Launch the Chromium on PATH, or else Playwright's build. `make chromium` installs either."""
    executable_path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_report(browser):
    """Return a function that opens a report. Fail the test on any page error, console message or subrequest."""
    page, page_errors = browser.new_page(offline=True), []
    page.set_default_timeout(20_000)
    page.on("pageerror", page_errors.append)
    page.on("console", lambda message: page_errors.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or page_errors.append(request.url))

    def open_page(directory, name="report.html", **query):
        page.goto(f"{(directory / name).as_uri()}#{urlencode(query)}")
        return page

    yield open_page
    assert page.evaluate("window.broken") is None
    page.close()
    assert page_errors == []


def find_case_id(run, prefix):
    return next(case_id for case_id in run.get_case_values("id") if case_id.startswith(f"mine/{prefix}"))


def test_keyboard_navigates_from_matrix_cell_to_case_transcript(run, open_report):
    page = open_report(run.working_directory / "reports")
    expect(page.get_by_role("heading", level=1)).to_contain_text("The automated gate fails")
    cell = page.locator(".matrix").first.get_by_role("link", name="failed 2/4")
    expect(cell).to_be_in_viewport()
    cell.press("Enter")
    expect(page.locator("#list a .state")).to_have_text(["failed", "failed", "passed", "passed"])
    expect(page.get_by_label("Channel").locator("visible=true")).to_have_value("telegram")
    page.locator("#list a").nth(1).press("Enter")
    expect(page.locator("#detail h1")).to_be_focused()
    expect(page.locator(".failing")).to_contain_text('Then Ann sees "something else"')
    page.keyboard.press("j")
    expect(page.locator("ol.chat .bot p")).to_have_text("All done.")
    expect(page.locator(".failing")).to_have_count(0)
    chat_box, timeline_box = (page.locator(selector).bounding_box() for selector in (".chats", ".timeline"))
    assert chat_box["x"] + chat_box["width"] <= timeline_box["x"]
    page.get_by_label("wire").uncheck()
    expect(page.locator("li.wire").first).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("#list a").nth(2)).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", level=1)).to_contain_text("The automated gate fails")


def test_repeat_command_reproduces_a_passed_case(run, open_report, tmp_path):
    case_id = find_case_id(run, "a-reply")
    command = open_report(run.working_directory / "reports", case=case_id).locator(".repeat code").inner_text()
    repeated_run = run_dshsim(tmp_path, *shlex.split(command)[1:])
    assert repeated_run.get_case_values("trace_digest") == {case_id: run.get_case_values("trace_digest")[case_id]}


def test_markup_in_a_chat_message_is_escaped(run, open_report):
    page = open_report(run.working_directory / "reports", case=find_case_id(run, "i-markup"))
    expect(page.locator("#detail h1")).to_have_text("failed <i>Markup</i> is said")
    expect(page.locator(".person p")).to_have_text(f"{USER_TEXT} \\x1b[31m [redacted]")
    expect(page.locator(".facts")).to_contain_text("<b>Mine</b>")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_credentials_are_redacted_in_every_output(run, open_report):
    file_texts = [path.read_text() for path in (run.working_directory / "reports").rglob("*.*")]
    assert len(file_texts) >= 7
    # The random name of a temporary directory can start with the same 8 characters as `SECRET`.
    output_texts = [re.sub(r"/dshsim-\w{8}\b", "", text) for text in [run.output, *file_texts]]
    assert not [secret for secret in (SECRET[:8], TOKEN) for text in output_texts if secret in text]
    page = open_report(run.working_directory / "reports", case=find_case_id(run, "an-error"))
    expect(page.locator(".message")).to_contain_text('the check "credentials"')
    expect(page.locator("li.log").first).to_contain_text("[redacted]")
    expect(page.locator(".failing")).to_contain_text("Outside the steps")


def test_long_transcript_is_truncated_with_a_notice(run, open_report):
    case_id = find_case_id(run, "much")
    assert len(str(run.get_case_values("story")[case_id])) < 10_000
    page = open_report(run.working_directory / "reports", case=case_id)
    expect(page.locator(".timeline .gap").first).to_contain_text("rows left out")
    expect(page.locator("li.step")).to_have_count(5)
    expect(page.locator("ol.chat")).to_contain_text("characters in all")


def test_old_results_and_ledger_notes_are_escaped_and_redacted(open_report, tmp_path):
    lines = [*UNTRUSTED_TEXTS, f"\x1b[2J {TOKEN}"]
    evidence = {
        "step": UNTRUSTED_TEXTS[0],
        "chats": {"Ann": lines},
        "timeline": lines,
        "notes": lines,
        "repeat": "dshsim run",
    }
    host = 'real:"><img src=x>'
    write_results(
        tmp_path,
        [build_case_json(f"own/{TOKEN}", host, verdict="failed", message=UNTRUSTED_TEXTS[1], evidence=evidence)],
    )
    write_ledger(
        tmp_path, {"notes": "\n".join(lines), "tester": UNTRUSTED_TEXTS[1], "reply_method": UNTRUSTED_TEXTS[0]}
    )
    render_reports(tmp_path)
    expected_text = "\n".join([*UNTRUSTED_TEXTS, "\\x1b[2J [redacted]"])
    page = open_report(tmp_path)
    expect(page.locator(".notes").first).to_contain_text(expected_text)
    page.get_by_role("group", name="Channels and hosts").get_by_role("link").click()
    expect(page.locator("[name=host]")).to_have_value(host)
    page.locator("#list a").click()
    expect(page.locator("#detail pre.card")).to_have_text([expected_text] * 3)
    expect(page.locator("main img, main script")).to_have_count(0)
    assert TOKEN not in page.content() + page.url


def test_hand_over_case_shows_its_criteria_and_chain(open_report, tmp_path):
    chain = [
        {"old_session": f"s{index}", "new_session": f"s{index + 1}", "at_seconds": 25 * (index + 1)}
        for index in range(3)
    ]
    criteria = [{"name": "3", "status": "failed", "reason": "it timed out", "evidence": ["09:39 timeout"]}]
    case = build_case_json(
        "chains/a", channel=None, role="hand-over", chain=chain, criteria=criteria, virtual_seconds=100
    )
    write_results(tmp_path, [case])
    render_reports(tmp_path)
    page = open_report(tmp_path, "report.zh.html", case=case["id"])
    expect(page.locator(".criteria")).to_have_text("判据 3：仪式已完成失败it timed out09:39 timeout")
    bars = page.get_by_role("img", name="共 3 次接续").locator(".session")
    boxes = bars.evaluate_all("bars => bars.map(bar => bar.getBBox()).map(box => [box.x / box.width, box.y])")
    assert [round(start, 2) for start, _ in boxes] == [0, 1, 2, 3]
    assert len({y for _, y in boxes}) == 4
    page.get_by_role("link", name="English").click()
    expect(page.get_by_role("img", name="A chain of 3 hand-overs")).to_be_visible()


def test_filters_and_search_cover_cases_beyond_the_first_page(open_report, tmp_path):
    cases = [
        build_case_json(f"replies/n{index}", channel=("qq", "slack")[index % 2], message=f"said {index}.")
        for index in range(1000)
    ]
    write_results(tmp_path, cases)
    render_reports(tmp_path)
    page = open_report(tmp_path)
    page.keyboard.press("/")
    expect(page.locator("[name=q]")).to_be_focused()
    expect(page.locator("#count")).to_have_text("1,000")
    expect(page.locator("#list a")).to_have_count(100)
    page.locator("[name=channel]").select_option("slack")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#list a")).to_have_count(500)
    page.locator("[name=q]").fill("SAID 998.")
    expect(page.locator("#no-match")).to_be_visible()
    page.locator("[name=q]").fill("SAID 999.")
    expect(page.locator("#count")).to_have_text("1")
    page.reload()
    page.locator("#list a").click()
    expect(page.locator(".message")).to_have_text("said 999.")


@pytest.mark.parametrize(("name", "scheme"), [("report.html", "dark"), ("report.zh.html", "light")])
def test_layout_fits_a_phone_viewport_in_both_color_schemes(run, open_report, tmp_path, name, scheme):
    render_reports(tmp_path, "--ledger", EXAMPLE_LEDGER)
    page = open_report(tmp_path, name)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    queries_by_selector = {
        "#overview": {},
        "#list": {"view": "cases"},
        "#detail": {"case": find_case_id(run, "i-markup")},
    }
    for directory, view in (
        (tmp_path, "#overview"),
        *((run.working_directory / "reports", selector) for selector in queries_by_selector),
    ):
        expect(open_report(directory, name, **queries_by_selector[view]).locator(view)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    red_component = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red_component < 128) == (scheme == "dark")
