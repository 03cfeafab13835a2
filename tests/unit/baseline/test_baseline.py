"""Tests of baseline matching, updating and validation, and of the symptoms that a baseline stores."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from dshsim.baseline.symptoms import compute_symptom
from dshsim.results.model import CaseSelection, FailureSignature
from dshsim.simulation.text_matching import quote_text
from tests.support.gate import BASELINE_TEXT, CHOSEN_OPTION_CHECK, TYPED_OPTION_CHECK, build_case

PASSING_CASE = build_case(TYPED_OPTION_CHECK, "passed")


@pytest.fixture
def seeded_gate(gate):
    """Return `gate` with `BASELINE_TEXT` as its baseline."""
    gate.baseline.write_text(BASELINE_TEXT)
    return gate


@pytest.mark.parametrize(
    ("case", "exit_code", "expected_message"),
    [
        (build_case(), 0, "1 known-failure"),
        (build_case(host="events"), 1, "1 newly failed"),
        (build_case(host="events", host_is_representative=True), 0, "1 known-failure"),
        (build_case(host="events", host_is_representative=True, symptom="two Bs"), 1, "1 newly failed"),
        (build_case(host="events", host_is_representative=True, channel="qq"), 1, "1 newly failed"),
        (build_case(host="events", host_is_representative=True, verdict="passed"), 1, "it now passes on events"),
        (build_case(host="events", host_is_representative=True, verdict="not-applicable"), 0, "did not cover: 2"),
        (
            build_case(host="events", host_is_representative=True, host_is_explicit=True, verdict="passed"),
            0,
            "not cover: 2",
        ),
        (build_case(channel="qq"), 1, "1 newly failed"),
        (build_case(step="Then A"), 1, "accepts a failure at the step: Then B"),
        (build_case(symptom="two Bs"), 1, "accepts only: no B"),
        (build_case(verdict="passed"), 1, f"baseline.txt:12: {CHOSEN_OPTION_CHECK}[remote-telegram]: it now passes"),
        (build_case(verdict="half-passed"), 1, "it now passes"),
        (build_case(verdict="not-applicable"), 1, "it no longer applies"),
        (build_case(verdict="could-not-run"), 3, "accepts only the verdict failed"),
        (build_case(verdict="passed", channel="qq"), 0, "did not cover: 2"),
    ],
)
def test_entry_accepts_only_the_exact_failure(seeded_gate, case, exit_code, expected_message):
    assert seeded_gate.evaluate(case, PASSING_CASE) == exit_code
    assert expected_message in seeded_gate.output
    seeded_gate.baseline.unlink()
    assert seeded_gate.results.exit_status == seeded_gate.results.gate.exit_status == exit_code
    assert bool(re.search("<(failure|error)", Path("reports/junit.xml").read_text("utf-8"))) == bool(exit_code)


def test_update_moves_an_entry_to_the_new_representative_host(seeded_gate):
    failing_case = build_case(host="events", host_is_representative=True)
    assert seeded_gate.update_baseline(failing_case) == 0
    assert re.findall(" on: (.*)", seeded_gate.baseline.read_text()) == ["events telegram", "remote slack"]
    assert seeded_gate.update_baseline(build_case(host="events", host_is_representative=True, verdict="passed")) == 0
    assert seeded_gate.evaluate(build_case(host="events", host_is_representative=True), PASSING_CASE) == 1


def test_entry_for_an_explicit_host_matches_no_other_host(gate):
    assert gate.update_baseline(build_case(host_is_explicit=True)) == 0
    assert re.findall(" on: (.*)", gate.baseline.read_text()) == ["remote telegram only"]
    assert gate.evaluate(build_case(host_is_explicit=True)) == 0
    assert gate.evaluate(build_case(host="events", host_is_representative=True, verdict="passed")) == 0
    assert gate.evaluate(build_case(host="events", host_is_representative=True)) == 1


def test_entry_accepts_only_the_listed_violations(seeded_gate):
    def build_violating_case(*check_names):
        return build_case(failure=FailureSignature(step="Then B", symptom="no B", violated_checks=list(check_names)))

    # An entry from an earlier release lists no violations, and accepts any until it is updated.
    assert [
        seeded_gate.evaluate(build_violating_case("reply")),
        seeded_gate.update_baseline(build_violating_case("reply")),
    ] == [0, 0]
    assert "  violates: reply\n" in seeded_gate.baseline.read_text()
    assert [
        seeded_gate.evaluate(case) for case in (build_violating_case("reply"), build_violating_case(), build_case())
    ] == [0, 0, 0]
    assert seeded_gate.evaluate(build_violating_case("credentials", "reply")) == 1
    assert "it now also violates: credentials" in seeded_gate.output
    assert [
        seeded_gate.update_baseline(build_violating_case()),
        seeded_gate.evaluate(build_violating_case("reply")),
    ] == [0, 1]


def test_same_named_features_in_two_directories_have_separate_entries(gate):
    def build_cases(*verdicts):
        return [
            build_case("x/mine", verdict, source=f"{directory_name}/x.feature")
            for directory_name, verdict in zip("ab", verdicts, strict=False)
        ]

    for directory_name in "ab":
        Path(directory_name).mkdir()
        Path(directory_name, "x.feature").write_text("Feature: F\nScenario: Mine\nThen B")
    assert [
        gate.update_baseline(*build_cases("failed", "passed")),
        gate.evaluate(*build_cases("failed", "passed")),
    ] == [0, 0]
    assert [gate.evaluate(build_case("x/mine", verdict, source="b/x.feature")) for verdict in ("passed", "failed")] == [
        0,
        1,
    ]
    assert gate.evaluate(*build_cases("failed", "failed")) == 1
    assert [
        gate.update_baseline(*build_cases("failed", "failed")),
        gate.evaluate(*build_cases("failed", "failed")),
    ] == [0, 0]
    assert gate.evaluate(*build_cases("failed", "passed")) == 1
    assert gate.update_baseline(*build_cases("failed", "passed")) == 0
    assert re.findall("file: (.*)", gate.baseline.read_text()) == ["a/x.feature"]


UNSTARTED_CASE = build_case(plugin_started=False)
KEYWORD_SELECTION, HOST_SELECTION = CaseSelection(keywords="chosen"), CaseSelection(hosts=["remote"])


@pytest.mark.parametrize(
    ("cases", "selection", "reason"),
    [
        ([UNSTARTED_CASE], KEYWORD_SELECTION, "the plugin failed to load, activate or connect in every case"),
        (
            [UNSTARTED_CASE, build_case(TYPED_OPTION_CHECK, "not-applicable", plugin_started=True)],
            KEYWORD_SELECTION,
            "in every case",
        ),
        (
            [UNSTARTED_CASE, build_case(TYPED_OPTION_CHECK, "passed", plugin_started=None)],
            KEYWORD_SELECTION,
            "in every case",
        ),
        (
            [UNSTARTED_CASE, build_case(TYPED_OPTION_CHECK, "passed", channel=None, plugin_started=True)],
            HOST_SELECTION,
            "every case with a channel",
        ),
        ([UNSTARTED_CASE, build_case(verdict="passed", host="events", plugin_started=True)], HOST_SELECTION, None),
        ([UNSTARTED_CASE, build_case(verdict="passed", channel="qq", plugin_started=True)], HOST_SELECTION, None),
    ],
)
def test_baseline_is_ignored_if_the_plugin_started_in_no_case(seeded_gate, cases, selection, reason):
    assert seeded_gate.evaluate(*cases, add_pass=False, selections=[selection]) == bool(reason)
    if reason:
        assert reason in seeded_gate.results.gate.baseline_ignored
        assert "The gate fails: 1 failed." in seeded_gate.output
        assert "<failure" in Path("reports/junit.xml").read_text()
    seeded_gate.baseline.unlink()
    assert seeded_gate.update_baseline(*cases, add_pass=False, selections=[selection]) == bool(reason)
    assert seeded_gate.baseline.exists() != bool(reason)


@pytest.mark.parametrize("selection", [KEYWORD_SELECTION, HOST_SELECTION, CaseSelection(features=["own"])])
def test_gate_exits_with_code_3_if_only_known_failures_ran(gate, selection):
    cases = build_case(plugin_started=True), build_case(TYPED_OPTION_CHECK, "not-applicable")
    for run_gate in gate.update_baseline, gate.evaluate:
        assert run_gate(*cases, add_pass=False, selections=[selection]) == 3
        assert gate.results.verdict_counts["known-failure"] == 1
        assert "The gate does not hold: nothing passed." in gate.output
        assert "<error" in Path("reports/junit.xml").read_text()
    assert gate.evaluate(*cases, selections=[selection]) == 0


def test_could_not_run_entry_accepts_only_that_verdict_and_is_not_a_pass(gate):
    could_not_run_case = build_case(verdict="could-not-run")
    assert gate.update_baseline(could_not_run_case, PASSING_CASE) == 0
    assert gate.evaluate(could_not_run_case, add_pass=False) == 3
    assert gate.evaluate(build_case(), PASSING_CASE) == 1
    assert gate.evaluate(build_case(verdict="could-not-run", bad_input=True), PASSING_CASE) == 2


def test_wildcard_matches_symptoms_and_update_fills_in_a_missing_symptom(gate):
    gate.baseline.write_text(BASELINE_TEXT.replace("no B", "no*"))
    assert [gate.evaluate(build_case(symptom=symptom)) for symptom in ("no C", "two Bs")] == [0, 1]
    gate.baseline.write_text(f"format: 1\ncheck: {CHOSEN_OPTION_CHECK}\nreason: mine\non: Remote Telegram")
    assert [gate.evaluate(build_case()), gate.update_baseline(build_case())] == [1, 0]
    assert gate.results.cases[0].known.reason == "mine"


@pytest.mark.parametrize("missing_check", ["questions/gone", "gone/gone", f"{CHOSEN_OPTION_CHECK}.1"])
def test_entry_for_a_missing_check_is_stale(gate, missing_check):
    gate.baseline.write_text(BASELINE_TEXT.replace(CHOSEN_OPTION_CHECK, missing_check))
    assert gate.evaluate(PASSING_CASE) == 1
    assert "there is no such check" in gate.output
    assert gate.update_baseline(PASSING_CASE) == 0
    assert missing_check not in gate.baseline.read_text("utf-8")


@pytest.mark.parametrize(
    ("file_name", "text", "check"),
    [
        ("own.feature", "Feature: F\nScenario: Mine\nThen B", "own/mine"),
        ("test_own.py", "def test_mine(world): ...", "test_own.py::test_mine"),
    ],
)
def test_entry_for_a_user_check_is_stale_only_if_its_file_is_deleted(gate, file_name, text, check):
    Path(file_name).write_text(text)
    assert [gate.update_baseline(build_case(check, source=file_name)), gate.evaluate(PASSING_CASE)] == [0, 0]
    Path(file_name).unlink()
    assert gate.evaluate(PASSING_CASE) == 1


def test_update_preserves_comments_reasons_and_unselected_entries(seeded_gate):
    assert seeded_gate.update_baseline(build_case(), PASSING_CASE) == 0
    assert seeded_gate.baseline.read_text("utf-8") == BASELINE_TEXT
    assert seeded_gate.update_baseline(build_case(symptom="two Bs"), build_case(channel="qq")) == 0
    assert "1 added, 1 changed, 0 removed" in seeded_gate.output
    assert (
        seeded_gate.update_baseline(
            build_case(TYPED_OPTION_CHECK, channel=None, step=""), options=["--reason=later,\nmaybe"]
        )
        == 0
    )
    assert seeded_gate.baseline.read_text("utf-8") == (
        BASELINE_TEXT.replace(
            "# 等", f"check: {TYPED_OPTION_CHECK}\n  reason: later, maybe\n  failed: no B\n  on: remote\n\n# 等"
        )
        .replace("  on: remote slack", "  on: remote qq\n  on: remote slack")
        .replace(
            "  on: remote telegram\n", f"\ncheck: {CHOSEN_OPTION_CHECK}\n  reason: 见 https://example.com/issues#12\n"
        )
        + "  step: Then B\n  failed: two Bs\n  on: remote telegram\n"
    )
    fixed_cases = [build_case(verdict="passed", channel=channel) for channel in ("qq", "slack", "telegram")]
    assert seeded_gate.update_baseline(*fixed_cases, build_case(TYPED_OPTION_CHECK, "passed", channel=None)) == 0
    remaining_text = seeded_gate.baseline.read_text("utf-8").replace("\n\n", "\n")
    assert remaining_text == "# Ours.\nformat: 1\nplugin: bridge\n# 等待上游修复\n  # Seen live too.\n"


@pytest.mark.parametrize(
    ("case", "fields", "exit_code"),
    [
        (build_case(verdict="passed"), {"complete": False}, 1),
        (build_case(verdict="could-not-run"), {}, 3),
        (build_case(verdict="could-not-run", bad_input=True), {}, 2),
        (build_case(verdict="passed"), {"name": "another-plugin"}, 2),
        (build_case(failure=None), {}, 1),
    ],
)
def test_unreliable_run_does_not_update_the_baseline(seeded_gate, case, fields, exit_code):
    assert seeded_gate.update_baseline(case, add_pass=False, **fields) == exit_code
    assert seeded_gate.baseline.read_text("utf-8") == BASELINE_TEXT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_baseline_saved_on_windows_is_read_and_updated(gate, encoding):
    gate.baseline.write_text(BASELINE_TEXT, encoding=encoding, newline="\r\n")
    assert gate.update_baseline(build_case(), build_case(channel="wecom")) == 0
    assert gate.baseline.read_bytes() == f"{BASELINE_TEXT}  on: remote wecom\n".replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        *(
            (line_text, f"{line_text}  # checked")
            for line_text in ("format: 1", "bridge", CHOSEN_OPTION_CHECK, "remote telegram")
        ),
        ("remote telegram", "remote-Telegram"),
        ("  on: ", "\u3000ON ：\xa0"),
    ],
)
def test_manual_formatting_variants_are_accepted(gate, old_text, new_text):
    gate.baseline.write_text(BASELINE_TEXT.replace(old_text, new_text))
    assert gate.evaluate(build_case()) == 0
    assert gate.results.cases[0].known.reason == "见 https://example.com/issues#12"


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("format: 1", "format: 2", ":2: has format 2"),
        ("format: 1\n", "", ":2: a baseline begins with"),
        ("  step", "<<<<<<< HEAD\n  step", ":8: a merge conflict"),
        ("reason", "raeson", ':7: unknown key "raeson". Did you mean "reason"?'),
        ("format", "fromat", ':2: unknown key "fromat". Did you mean "format"?'),
        ("format: 1", 'format: "1"', 'Write "format: 1"'),
        ("failed", "could_not_run", ':9: unknown key "could_not_run". Did you mean "could-not-run"?'),
        (CHOSEN_OPTION_CHECK, f"{CHOSEN_OPTION_CHECK}[remote-slack]", ":6: a check has no host or channel"),
        ("  reason", "# reason", ":6: this entry has no reason"),
        ("  on:", "# on:", ":6: this entry names no host"),
        ("remote slack", "remote telegram", "is in line 10 already"),
        ("remote slack", "remot slack", ':10: unknown host "remot"'),
        ("remote slack", "remote slak", ':10: unknown channel "slak"'),
        ("remote slack", "remote slack, qq", ':10: "on:" takes one host'),
        ("check:", "# check:", ':7: "reason:" belongs to no entry'),
        ("no B", "no B\ncould-not-run: x", ":6: this entry has both"),
        ("no B", "no B\nfailed: x", ':10: "failed:" is in line 9'),
        (": no B", " no B", ':9: "failed no B" is not of the form'),
        ("Ours", "\udcb5\udcc8", "not UTF-8 text, in line 1"),
    ],
)
def test_invalid_baseline_is_reported_and_not_overwritten(gate, old_text, new_text, expected_message):
    invalid_content = BASELINE_TEXT.replace(old_text, new_text).encode(errors="surrogateescape")
    gate.baseline.write_bytes(invalid_content)
    assert gate.update_baseline(build_case(verdict="passed")) == 2
    assert gate.output.startswith("dshsim: baseline.txt")
    assert expected_message in gate.output
    assert gate.baseline.read_bytes() == invalid_content


@pytest.mark.parametrize("host", ["real:0.1.5rc1", "real:not here/my dsh"])
def test_real_hosts_are_written_and_read_back(gate, host):
    assert gate.update_baseline(build_case(host=host), build_case(TYPED_OPTION_CHECK, host=host, channel=None)) == 0


def test_missing_baseline_exits_with_code_2(gate):
    assert gate.evaluate(PASSING_CASE) == 2
    assert "--update-baseline" in gate.output


@pytest.mark.parametrize(
    ("template", "equivalent_values", "different_value"),
    [
        ("expected A\nbut after {}", ["60 s it was not there", "4,080.5 s it was not there"], "60 s it was twice"),
        ("expected A\nbut {} again", ['"a "b" c"', '"很长…" (9,000 characters)'], "nothing"),
        ("expected A\nbut it ran in {}", ["session-3fa1-beef", "session-0c2e-77aa"], "none"),
        ("expected A\nbut it got {}", ["401 from /tmp/a/b", r"401 from C:\Temp\c"], "500 from /tmp/a/b"),
        ("it threw\n{}", ["TypeError: x\n    at f (a:1)", "TypeError: x\n    at g (b:2)"], "RangeError: x"),
        ("expected A\nbut criterion 3\n  {}", ["one line", "another"], "one line\nand criterion 4"),
    ],
)
def test_symptom_omits_only_variable_parts(template, equivalent_values, different_value):
    first_symptom, equivalent_symptom, different_symptom = (
        compute_symptom(template.format(value)) for value in (*equivalent_values, different_value)
    )
    assert first_symptom == equivalent_symptom != different_symptom


@pytest.mark.parametrize(
    "text",
    ["plain", 'a "b"\nbut c\nand d', '```py\n  token = "abc123456"\n```', "长" * 9000, "a/b/c\t\x1b[0m 12 s\r\n\u2028"],
)
def test_symptom_is_independent_of_the_agent_text(text):
    request = SimpleNamespace(reply_texts=[text], questions=[], script=[], text="request")
    actual_description = f"{quote_text(text[1:])} stood above {quote_text(text[:-1])} instead"
    failure_message = f"expected Ann to see {quote_text(text)}\nbut {actual_description}"
    assert compute_symptom(failure_message, [request]) == 'expected Ann to see <reply 1> but "..." instead'
