"""End-to-end tests of `dshsim run`, `dshsim doctor` and `dshsim list`."""

import json
import shlex

import pytest

from tests.support.paths import JS_BRIDGE_DIRECTORY

FEATURE_TEXT = """Feature: Mine
  Scenario: A greeting
    Given the agent will say "你好"
    When Ann sends a request
    Then Ann sees "你好"
"""


@pytest.fixture
def run_feature(dshsim, tmp_path):
    """Return a function that runs the feature `text`, on the JavaScript bridge if `profile` is given."""

    def run_feature_text(text, *arguments, profile=None):
        (tmp_path / "mine.feature").write_bytes(text if isinstance(text, bytes) else text.encode())
        if profile:
            (tmp_path / "extra.toml").write_text(profile)
            arguments += (JS_BRIDGE_DIRECTORY, "--profile=extra.toml")
        return dshsim("run", "--features=mine.feature", "--host=remote", "--channel=telegram", *arguments)

    return run_feature_text


def test_results_contain_the_public_fields(dshsim):
    run = dshsim("run", "-k", "IM-05 and IM-06", "--host", "REMOTE", "--channel", "Telegram")
    (case,) = run.results["cases"]
    assert (run.exit_code, run.results["format"], run.results["complete"]) == (0, 1, True)
    assert (
        case.items()
        >= {
            "id": "approvals/a-rejected-command-does-not-run[remote-telegram]",
            "requirements": ["IM-03", "IM-05", "IM-06"],
            "host": "remote",
            "channel": "telegram",
            "verdict": "passed",
            "message": "",
        }.items()
    )
    assert case["virtual_seconds"] > case["wall_seconds"] > 0
    assert "1/1  passed" in run.output


def test_failure_prints_evidence_and_its_rerun_command_reproduces_it(dshsim, tmp_path):
    matrix_options = "--host=api-proxy", "--channel=telegram"
    run = dshsim("run", "--defect=reply-deadline", "--seed=3", *matrix_options, "-k", "delivers-its-result")
    for expected_text in (
        "waiting.feature:10: Then Ann sees the whole reply, once",
        'expected Ann to see "The migration has finished."',
        "What Ann saw:",
        "0:01.000  chat  Ann → bot",
        "wire  apiProxy session.prompt",
        "host  session 1: turn 1 ends: completed",
    ):
        assert expected_text in run.output
    case = next(case for case in run.results["cases"] if "67" in case["id"])
    assert len(case["evidence"]["timeline"]) < 20
    assert "assistant/chunk" in (tmp_path / case["evidence"]["trace_file"]).read_text()
    repeated_run = dshsim(*shlex.split(case["evidence"]["repeat"])[1:])
    assert (repeated_run.exit_code, repeated_run.get_case_values("trace_digest")) == (
        1,
        {case["id"]: case["trace_digest"]},
    )


@pytest.mark.slow
def test_keyword_not_long_deselects_long_scenarios(dshsim):
    run = dshsim("run", "--host=remote", "--channel=telegram", "-k", "not long")
    assert run.exit_code == 0
    assert not any(case_id.startswith("waiting/") for case_id in run.get_case_values("verdict"))


def test_run_without_cases_exits_with_code_3(dshsim):
    run = dshsim("run", "-k", "nothing-matches")
    assert (run.exit_code, run.results["cases"]) == (3, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent"], "absent: no such plugin"),
        (["run", "."], "entry file is missing"),
        (["run", JS_BRIDGE_DIRECTORY, "--entry=lib/index.js"], "index.js: the plugin's entry file is missing"),
        (["run", JS_BRIDGE_DIRECTORY, "--defect=broadcasts"], "reference subjects only"),
        (["run", "--defect=broadcast"], 'Did you mean "broadcasts"?'),
        (["run", "--host=apiproxy"], 'Did you mean "api-proxy"?'),
        (["run", "--channel=irc"], "Choose from: weixin, feishu"),
        (["run", "--features=absent"], "absent: neither a .feature file"),
        (["run", "-k", "("], "-k"),
        (["run", "-k", "(", "--jobs=2"], "-k"),
        (["run", "-k", "reply(to=1)"], "call parameters"),
        (["run", "--jobs=0"], "--jobs"),
        (["run", "--out", JS_BRIDGE_DIRECTORY / "index.js"], "cannot be the output directory"),
        (["doctor", "absent"], "absent: no such plugin"),
    ],
)
def test_usage_error_exits_with_code_2_and_names_the_cause(dshsim, arguments, message):
    run = dshsim(*arguments)
    assert run.exit_code == 2
    assert message in run.output


@pytest.mark.node
def test_plugin_without_profile_is_accepted_by_doctor_but_not_by_run(dshsim, write_plugin):
    plugin = write_plugin("export const inject = ['apiProxy']; export function apply() {}")
    assert "Run `dshsim init` on it" in dshsim("run", plugin).output
    run = dshsim("doctor", plugin)
    assert run.exit_code == 1
    assert "api-proxy: loads, activates" in run.output
    assert "remote: failed\n    the plugin does not activate: it waits for ever on apiProxy" in run.output


@pytest.mark.node
def test_doctor_passes_a_working_plugin(dshsim):
    run = dshsim("doctor", JS_BRIDGE_DIRECTORY, "--host=remote")
    assert run.exit_code == 0
    assert "remote: loads, activates, connects to telegram" in run.output


@pytest.mark.parametrize(
    ("category", "name"),
    [
        ("hosts", "remote"),
        ("channels", "telegram"),
        ("defects", "last-step-only"),
        ("steps", "{duration}"),
        ("scenarios", "cancel/a-running-turn-is-stopped"),
    ],
)
def test_list_prints_names_in_the_first_column(dshsim, category, name):
    assert name in [line.split()[0] for line in dshsim("list", category).output.splitlines()]


@pytest.mark.parametrize(
    "content",
    [
        FEATURE_TEXT.encode("utf-8-sig"),
        FEATURE_TEXT.replace("\n", "\r\n"),
        FEATURE_TEXT.replace("\n", "  \n\n").replace("    ", "\t"),
        FEATURE_TEXT.replace('"你好"', "“你好”"),
        FEATURE_TEXT.replace("the agent will", "The Agent will"),
        FEATURE_TEXT.replace("你好", r"say \"hi\""),
        FEATURE_TEXT.replace("When ", "When\u00a0"),
    ],
    ids=["bom", "crlf", "blank rows and tabs", "curly quotes", "letter case", "escaped quotes", "no-break"],
)
def test_feature_formatting_variants_are_accepted(run_feature, content):
    assert run_feature(content).get_case_values("verdict") == {"mine/a-greeting[remote-telegram]": "passed"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FEATURE_TEXT.encode("gbk"), "mine.feature: not UTF-8"),
        (FEATURE_TEXT.encode("utf-16"), "mine.feature: not UTF-8"),
        ("# nothing\n", "mine.feature: the file is empty"),
        ("#" * 2**21, "larger than the limit"),
        (FEATURE_TEXT + "  oops\n", "mine.feature:6: not valid Gherkin"),
        (FEATURE_TEXT.replace("Scenario", "scenario"), "is parsed as a description"),
        ("Feature: Mine\n", "no scenario found"),
        (FEATURE_TEXT.replace("Given", "given"), "is not a step"),
        (FEATURE_TEXT + "      | a |\n", "takes no table"),
        (FEATURE_TEXT + "    Examples:\n      | a |\n", "have no rows"),
        (FEATURE_TEXT + "    @skip\n    Examples:\n      | a |\n      | 1 |\n", "tags on Examples"),
        (FEATURE_TEXT + "    Examples:\n      | a |\n      | 1 |\n      | 1 |\n", "is there twice"),
        (FEATURE_TEXT + '    And Ann does not see "a" or "你好"\n', "unknown step"),
        (FEATURE_TEXT.replace('sees "你好"', 'sees "no"') + "    And nonsense\n", "mine.feature:6: And nonsense"),
        (FEATURE_TEXT + FEATURE_TEXT.partition("\n")[2], 'another scenario is called "A greeting"'),
        (FEATURE_TEXT.replace("Then", "And"), "checks nothing"),
        ("@host:remot\n" + FEATURE_TEXT, 'Did you mean "remote"?'),
        (FEATURE_TEXT.replace("sends a", "send a"), "{person} sends a request"),
        (FEATURE_TEXT + '    And the agent will say "late"\n', "never executed"),
        (FEATURE_TEXT + "    And Bo's turn completes\n", "Bo has not sent a request"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_invalid_feature_exits_with_code_2(run_feature, text, message):
    run = run_feature(text)
    assert run.exit_code == 2
    assert message in run.output


def test_skip_and_xfail_tags_do_not_suppress_a_failure(run_feature):
    assert run_feature("@skip @xfail\n" + FEATURE_TEXT.replace('sees "你好"', 'sees "再见"')).exit_code == 1


@pytest.mark.node
def test_profile_defines_step_phrases(run_feature):
    profile = (
        (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text()
        + """
        [steps]
        '{name} gets "{text}" back' = ['the agent will say "{text}"', '{name} sends a request', '{name} sees "{text}"']
        'it recurses' = ['it recurses']
    """
    )
    assert run_feature('Feature: F\nScenario: S\nThen 小王 gets "pong" back', profile=profile).exit_code == 0
    assert (
        "more than 10 levels deep" in run_feature("Feature: F\nScenario: S\nThen it recurses", profile=profile).output
    )


@pytest.mark.node
def test_unclaimed_capabilities_are_not_applicable(dshsim, tmp_path):
    (tmp_path / "claims.toml").write_text(
        'claims = { approvals = false, queue = false, mirrors_web_turns = true }\nwords.cancel = ""'
    )
    run = dshsim(
        "run",
        JS_BRIDGE_DIRECTORY,
        "--profile=claims.toml",
        "--host=remote",
        "-k",
        "approvals/ or in-a-web-owned or cancel/ or replies/a-request-sent-during or a-plain-reply",
    )
    assert run.exit_code == 0
    not_applicable_ids = [
        case_id for case_id, verdict in run.get_case_values("verdict").items() if verdict == "not-applicable"
    ]
    assert {case_id.split("/")[0] for case_id in not_applicable_ids} == {"approvals", "cancel", "replies", "web-page"}
    assert (
        dshsim("run", JS_BRIDGE_DIRECTORY, "--profile=claims.toml", "--host=remote", "-k", "approvals").exit_code == 3
    )


@pytest.mark.node
def test_control_characters_from_a_plugin_are_escaped(dshsim, write_plugin):
    source = r"export function apply() { console.log('\x1b[2J\ud83d'); throw new Error('\x1b]0;title\x07\ud83d'); }"
    plugin = write_plugin(source, (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text())
    for command in ["run", plugin, "-k", "plain-reply", "--jobs=2"], ["doctor", plugin]:
        run = dshsim(*command, "--host=api-proxy", "--host=format-v4")
        assert (run.exit_code, "\x1b" in run.output, r"\x1b]0;title\x07" in run.output) == (1, False, True)
    assert "\\u001b" not in json.dumps(run.results)


def test_ascii_console_prints_chinese_as_escapes(dshsim):
    run = dshsim(
        "run", "--defect=hides-options", "-k", "chosen-option and remote-telegram", env={"PYTHONIOENCODING": "ascii"}
    )
    assert run.exit_code == 1
    assert "\\u90e8\\u7f72" in run.output


def test_same_named_scenarios_in_several_directories_have_separate_verdicts(dshsim, tmp_path):
    for name, expected in ("a/first", "hello"), ("b/fails", "goodbye"), ("b/passes", "hello"):
        steps = f'Given the agent will say "hello"\nWhen Ann sends a request\nThen Ann sees "{expected}"'
        (path := tmp_path / f"{name}.feature").parent.mkdir(exist_ok=True)
        path.write_text(f"Feature: F\nScenario: One\n{steps}\n")
    run = dshsim("run", "--features=a", "--features=b", "--host=remote", "--channel=telegram")
    assert (run.exit_code, [*run.get_case_values("verdict").values()]) == (1, ["failed", "passed", "passed"])
