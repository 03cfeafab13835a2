"""Tests of the content of the Markdown reports."""

import itertools
import re
import shutil
import string
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from dshsim.acceptance.ledger import CellState
from dshsim.channels import CHANNELS
from dshsim.cli import main
from dshsim.host.shapes import SHAPES
from dshsim.reporting.report.i18n import TRANSLATIONS, list_section_keys
from dshsim.results.model import FindingKind, Verdict
from dshsim.roles.registry import ROLES
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from dshsim.simulation.outcome import CriterionStatus
from tests.support.reporting import (
    DSH_IM,
    EXAMPLE_LEDGER,
    TOKEN,
    UNTRUSTED_TEXTS,
    build_case_json,
    render_reports,
    write_ledger,
    write_results,
)

MARKDOWN_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
CLIENTS_HEADING = "The nine channels on real clients"
SMOKE_CHECKS = ["questions/asks", "approvals/approves", "replies/replies"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def get_section(markdown, title):
    """Return the body of the section of `markdown` whose heading is `title`."""
    return re.search(rf"(?ms)^(#+) {title}(?::[^\n]*)?\n(.*?)(?=^(?!\1#)#|\Z)", markdown)[2]


def parse_table(markdown, title):
    """Parse the table in the section `title`, and return the cells of each row, keyed by its first cell."""
    rows, tokens = [], MARKDOWN_PARSER.parse(get_section(markdown, title))
    for previous_token, token in itertools.pairwise(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif previous_token.type in ("td_open", "th_open"):
            rows[-1].append("".join(child.content for child in token.children))
    return {row[0]: row[1:] for row in rows[1:]}


def test_example_ledger_without_results_renders_channel_and_host_tables(directory):
    reports_by_name = render_reports(directory, "--ledger", EXAMPLE_LEDGER)
    typed_row = ["通过（回复 1）", "通过（回复“批准”）", "通过", "真实客户端已验收"]
    pending_row = ["待验收", "待验收", "待验收", "真实客户端待验收"]
    assert parse_table(reports_by_name["report.zh.md"], "九渠道真实客户端验收") == {
        **dict.fromkeys(["企业微信", "钉钉", "Telegram"], typed_row),
        "飞书": ["通过（选项按钮）", "通过（批准按钮）", "通过", "真实客户端已验收"],
        **dict.fromkeys(["微信个人号", "QQ", "Slack", "Discord", "WhatsApp"], pending_row),
    }
    assert parse_table(reports_by_name["report.md"], "Host environments") == {
        "DSH 0.1.2-rc.1": ["Real client", "passed", "passed"],
        "session.events only": ["The plugin's own tests", "automated", "automated"],
        "ctx.apiProxy": ["The plugin's own tests", "automated", "automated"],
    }
    for text in reports_by_name.values():
        assert all(
            expected_text in text
            for expected_text in ["0.1.2-rc.1", "4.9.0+unreleased", "2026-09-04 02:59–03:06 Asia/Taipei"]
        )
    assert render_reports(directory, "--ledger", EXAMPLE_LEDGER) == reports_by_name


def test_passing_run_is_pending_on_every_real_client(dshsim, directory):
    keyword_expression = "the-chosen-option or an-approved-command-runs or a-chat-keeps-its-session"
    run = dshsim(
        "run", "--host=api-proxy", f"--features={BUILT_IN_FEATURES_DIRECTORY / 'chat'}", "-k", keyword_expression
    )
    assert run.exit_code == 0
    assert all(case["story"]["chats"] and case["story"]["timeline"] for case in run.results["cases"])
    reports_by_name = render_reports(directory / "reports")
    assert len(reports_by_name) == 4
    for name, text in reports_by_name.items():
        status = "模拟通过，真实客户端待验收" if "zh" in name else "passed in simulation, pending on a real client"
        assert text.count(status) == 9
    expected_row = ["pending"] * 3 + ["partly run and passed in simulation, pending on a real client"]
    assert list(parse_table(reports_by_name["report.md"], CLIENTS_HEADING).values()) == [expected_row] * 9


@pytest.mark.parametrize(
    ("subject", "options", "cell", "status"),
    [
        (DSH_IM, [], "passed (选项按钮)", "accepted"),
        (DSH_IM | {"version": "4.9.1"}, [], "stale", "stale"),
        (DSH_IM, ["--dsh-version=0.1.5rc1"], "stale", "stale"),
        (DSH_IM | {"name": "another"}, [], "pending", "pending"),
    ],
)
def test_ledger_applies_only_to_its_plugin_and_versions(directory, subject, options, cell, status):
    write_results(directory, [build_case_json(check) for check in SMOKE_CHECKS], subject)
    text = render_reports(directory, "--ledger", EXAMPLE_LEDGER, *options)["report.md"]
    question, *_, status_cell = parse_table(text, CLIENTS_HEADING)["Feishu"]
    assert (question, status_cell) == (cell, f"passed in simulation, {status} on a real client")
    assert ("4 of 9 channels accepted" in text) == (status == "accepted")
    assert ("about another plugin" in text) == (status == "pending")


def test_example_ledger_is_used_only_with_the_ledger_option(directory):
    write_results(directory, [build_case_json(check) for check in SMOKE_CHECKS], DSH_IM)
    shutil.copytree(EXAMPLE_LEDGER, directory / EXAMPLE_LEDGER.name)
    assert parse_table(render_reports(directory)["report.md"], CLIENTS_HEADING)["Feishu"][0] == "pending"


def test_simulated_real_host_and_real_client_evidence_stay_separate(directory):
    real_host_case = build_case_json(host="real:0.1.5rc1", host_version="0.1.5rc1", verdict="failed")
    write_results(
        directory,
        [*map(build_case_json, SMOKE_CHECKS), real_host_case, build_case_json(host="real:0.1.5rc1", channel="slack")],
    )
    write_ledger(directory, {})
    text = render_reports(directory)["report.md"]
    capability_table, client_table = parse_table(text, "Channels and capabilities"), parse_table(text, CLIENTS_HEADING)
    assert capability_table["Feishu"] == ["passed (1)"] * 3 + ["failed (1)", "pending"]
    assert capability_table["Slack"] == ["pending"] * 3 + ["passed (1)", "pending"]
    assert capability_table["QQ"] == ["pending"] * 4 + ["failed"]
    assert parse_table(text, "Channels and hosts")["Feishu"] == ["passed (3)", "failed (1)"]
    assert client_table["Feishu"][-1] == "passed in simulation, failed on a real host, pending on a real client"
    assert client_table["Slack"][-1] == "partly run and passed on a real host, pending on a real client"
    assert "The automated gate fails. Acceptance on real clients has failed." in text


def test_non_passing_cases_are_grouped_by_finding_kind(directory):
    known_fields = {"known": {"reason": "see the tracker", "accepts": "failed"}}
    cases_by_heading = {
        "Confirmed defects": build_case_json("a/broken", verdict="failed"),
        "Misleading behaviour": build_case_json("a/vague", verdict="failed", finding="misleading"),
        "Performance regressions": build_case_json("a/slow", verdict="failed", finding="performance"),
        "To be verified": build_case_json("a/stuck", verdict="could-not-run"),
        "Known failures": build_case_json("a/old", verdict="known-failure", finding="defect", **known_fields),
        "Half passes": build_case_json("a/late", verdict="half-passed"),
        "Upstream limits": build_case_json(
            "a/limited", verdict="not-applicable", finding="upstream-limit", message="Scan it"
        ),
    }
    stale_entry = {"id": build_case_json()["id"], "line": 3, "why": "it passes", "reason": "lost its question"}
    write_results(directory, [*cases_by_heading.values(), build_case_json()], gate={"stale": [stale_entry]})
    text = render_reports(directory)["report.md"]
    for title, case in cases_by_heading.items():
        assert re.findall(r"(?m)^- (\w+)", get_section(text, title)) == [case["title"]]
    assert "see the tracker" in get_section(text, "Known failures")
    assert "Scan it" in get_section(text, "Upstream limits")
    assert "lost its question" in get_section(text, "Fixed in this version")


def test_limitations_of_a_run_are_labelled(directory):
    cases = [
        build_case_json(verdict="failed", stand_ins=["qq-sdk"]),
        *(build_case_json(check, channel="qq") for check in SMOKE_CHECKS),
    ]
    write_results(directory, cases, {"untested_profile": True, "defect": "drops-replies"}, complete=False)
    reports_by_name = render_reports(directory)
    for name in "report.md", "report.html":
        assert all(
            label in reports_by_name[name]
            for label in ["stand-ins: qq-sdk", "Untested profile", "drops-replies", "interrupted"]
        )
        assert "Confirmed defects" not in reports_by_name[name]
    assert parse_table(reports_by_name["report.md"], CLIENTS_HEADING)["QQ"][-1].startswith("partly run")


def test_role_without_channels_has_its_own_matrix_and_requirements(directory):
    def build_hand_over_case(check, host, verdict, requirement):
        return build_case_json(check, host, None, verdict, role="hand-over", requirements=[requirement])

    cases = [
        build_hand_over_case("ritual/a", "snapshot", "half-passed", "AC-21"),
        build_hand_over_case("ritual/b", "snapshot", "passed", "AC-19"),
        build_hand_over_case("mine/c", "format-v3", "not-applicable", "AC-01") | {"feature": "My own"},
        build_hand_over_case("mine/d", "snapshot", "could-not-run", "AC-02") | {"feature": "My own"},
    ]
    write_results(directory, cases)
    ledger_entry = {"check": "hand-over", "channel": "", "round": "B", "click": "idle", "verdict": "half-passed"}
    write_ledger(directory, ledger_entry)
    with (directory / "acceptance" / "a.toml").open("a") as file:
        file.write('criteria = [{ name = "3", status = "failed", reason = "late", evidence = ["09:39 timeout"] }]')
    reports_by_name = render_reports(directory)
    assert all("09:39 timeout" in report for report in reports_by_name.values())
    text = reports_by_name["report.md"]
    assert parse_table(text, "Hand-over") == {
        "The ritual": ["half-passed (1/2)", "pending", "pending"],
        "My own": ["could not run (1)", "n/a", "pending"],
    }
    round_states = [cell for (cell,) in parse_table(text, "Hand-overs on a real machine").values()]
    assert round_states == ["pending", "pending", "half-passed", "pending"]
    listed_ids = re.findall(r"(?m)^- (\w+-\d+)", get_section(text, "Requirements that no case exercised"))
    assert listed_ids == [f"AC-{number:02}" for number in range(1, 39) if number not in (19, 21)]
    assert CLIENTS_HEADING not in text


@pytest.mark.parametrize("untrusted_text", [*UNTRUSTED_TEXTS, "red \x1b[31m \u202e", f"key {TOKEN}", "two\n\n> lines"])
def test_untrusted_text_is_escaped_in_markdown(directory, untrusted_text):
    def render_and_parse(text):
        subdirectory = directory / str(len(text))
        subdirectory.mkdir()
        known_failure = {"reason": text, "accepts": "failed"}
        fields = {"title": text, "feature": text, "message": text, "stand_ins": [text], "known": known_failure}
        write_results(
            subdirectory, [build_case_json("own/a", f"real:{text}", verdict="known-failure", **fields)], {"name": text}
        )
        ledger_fields = dict.fromkeys(["plugin", "tester", "notes", "reply_method"], text)
        write_ledger(subdirectory, ledger_fields)
        markdown = render_reports(subdirectory)["report.md"]
        tokens = MARKDOWN_PARSER.parse(markdown)
        inline_tokens = [child for token in tokens for child in token.children or ()]
        markup_token_types = [
            token.type for token in tokens + inline_tokens if token.type not in ("text", "code_inline")
        ]
        return markdown, markup_token_types, [token.content for token in inline_tokens if token.type == "code_inline"]

    markdown, markup_token_types, code_spans = render_and_parse(untrusted_text)
    assert markup_token_types == render_and_parse("x")[1]
    assert not re.search(f"[\x1b\u202e]|{TOKEN}", markdown)
    if untrusted_text in UNTRUSTED_TEXTS:
        assert code_spans.count(untrusted_text) >= 9


def test_every_built_in_name_is_translated_in_both_languages():
    scenarios = find_scenarios([BUILT_IN_FEATURES_DIRECTORY])
    assert {*list_section_keys("channel")} == {*CHANNELS}
    assert {*list_section_keys("host")} == {*SHAPES}
    assert {*list_section_keys("role")} >= {*ROLES.profile_class.section_names_by_role}
    assert {*list_section_keys("capability")} == {scenario.id.partition("/")[0] for scenario in scenarios}
    for sections, literal_type in {
        "verdict simulated real-host": Verdict,
        "verdict": CriterionStatus,
        "state": CellState,
    }.items():
        assert all({*list_section_keys(section_name)} >= {*get_args(literal_type)} for section_name in sections.split())
    assert {*list_section_keys("findings")} >= {*list_section_keys("finding")} >= {*get_args(FindingKind)}
    assert {*list_section_keys("gate-client")} == {*get_args(CellState)} - {"automated"}
    catalogue_ids = {
        requirement_id
        for role in ROLES.profile_class.section_names_by_role
        for requirement_id in list_section_keys(f"required-{role}")
    }
    tagged_ids = {
        requirement_id
        for scenario in scenarios
        for requirement_id in scenario.requirements
        if not requirement_id.startswith("IN-")
    }
    assert tagged_ids - catalogue_ids <= {"BR-12"}, "only BR-12, a requirement on reports, may be absent"
    for key, (english_template, chinese_template, *_) in TRANSLATIONS.items():
        field_name_sets = [
            {name for _, name, _, _ in string.Formatter().parse(template) if name}
            for template in (english_template, chinese_template)
        ]
        assert field_name_sets[0] == field_name_sets[1], key


@pytest.mark.parametrize(
    ("results", "arguments", "message"),
    [
        (None, ["nowhere"], "nowhere: there is no results.json here, and no ledger"),
        (None, [".", "--ledger=nowhere"], "nowhere: there is no such ledger"),
        ('{"format": 2}', ["."], "Upgrade dshsim"),
        ('{"format": 1, "cas', ["."], "results.json: not the results of a run"),
        ("", ["results.json"], "results.json: not a directory"),
        ("", ["results.json/below", f"--ledger={EXAMPLE_LEDGER}"], "cannot be the output directory"),
    ],
)
def test_invalid_input_exits_with_code_2(directory, capsys, results, arguments, message):
    if results is not None:
        (directory / "results.json").write_text(results)
    assert main(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(directory.rglob("report.*"))
