"""Tests that a user's scenario can neither pass without a check nor be silently dropped from a run."""

import pytest

from dshsim import Say, Tool
from dshsim.errors import SubjectFault, UsageError
from dshsim.roles.registry import ROLES
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios, read_scenarios
from dshsim.runner.selection import qualify_long_keyword
from dshsim.steps.registry import StepRegistry
from tests.support.command import run_dshsim
from tests.support.paths import JS_BRIDGE_DIRECTORY

STEPS_SOURCE = """
from pytest_bdd import then
from dshsim import step

@step("the predicate is false")
def is_false():
    return False

@step("the predicate is true")
def is_true():
    return True

@step("the assertion fails")
def fail_assertion():
    assert 1 == 2, "one is not two"

@then("the other predicate is false")
def is_also_false():
    return False
"""
FEATURE_TEXT = """
Feature: Own
  Scenario: false
    Then the predicate is false
  Scenario: true
    Then the predicate is true
  Scenario: assertion
    Then the assertion fails
  @channel:slack
  Scenario: channel
    Then Ann sees "never said"
  @host:dsh-0.4.0
  Scenario: deselected
    Then Ann sees "never said"
  @for:mcp
  Scenario: role
    Then a phrase of another profile
"""
TOOL_PLUGIN_SOURCE = """
export const inject = ['tools'];
export function apply(ctx) {
  ctx.tools.register({
    name: 'lookup', description: 'Looks up.', parameters: { type: 'object' },
    output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
    async execute({ key }) {
      await new Promise((resolve) => setTimeout(resolve, 3000));
      if (key !== 'known') throw new Error('no such key');
      return 'value';
    },
  });
}
"""


def write_outline(directory, step, examples="Examples:\n| word |\n| error |", keyword="Scenario Outline"):
    path = directory / "own.feature"
    path.write_text(f"Feature: Own\n{keyword}: Words\nWhen Ann sends a request\nThen {step}\n{examples}\n")
    return path


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        ('Ann does not see "<wrod>"', {}, r"own\.feature:4: <wrod> is not a column of the Examples: word\."),
        ('Ann does not see "<Word>"', {}, "<Word> is not a column"),
        ('Ann does not see "< word >"', {}, "< word > is not a column"),
        ('Ann does not see "<wrod>"', {"keyword": "Scenario"}, "<wrod> is not a column"),
        ('Ann sees "<a>"', {"examples": "Examples:\n| a |\n| x |\nExamples:\n| b |\n| y |"}, "<a> is not a column"),
        ('Ann sees "<a>"', {"examples": "Examples:\n| a | a |\n| x | y |"}, "two columns"),
        ('Ann does not see "<word>"', {"examples": ""}, r'own\.feature:2: the outline "Words" has no Examples'),
    ],
)
def test_outline_with_an_unresolved_placeholder_is_rejected(tmp_path, step, options, message):
    with pytest.raises(UsageError, match=message):
        read_scenarios(write_outline(tmp_path, step, **options))


@pytest.mark.parametrize("text", ["<b><word></b>", r"\{u3c}br> <word>", "1 < 2 and <word>"])
def test_outline_may_contain_markup(tmp_path, text):
    assert len(read_scenarios(write_outline(tmp_path, f'Ann sees "{text}"'))) == 1


def test_scenario_without_a_check_is_rejected(dshsim, tmp_path):
    run = dshsim("run", "--features", write_outline(tmp_path, "5 seconds pass", "", "Scenario"))
    assert run.exit_code == 2
    assert 'own.feature:2: "Words" checks nothing' in run.output


def test_profile_phrase_is_a_check_if_it_contains_one():
    phrases = {"{name} waits": ["2 seconds pass"], "{name} is greeted": ["{name} waits", '{name} sees "Hello"']}
    registry = StepRegistry(ROLES.steps, phrases)
    assert [registry.is_check(text) for text in ("Ann waits", "Ann is greeted")] == [False, True]


def test_every_built_in_scenario_has_a_check():
    registry = StepRegistry(ROLES.steps, {})
    for scenario in find_scenarios([BUILT_IN_FEATURES_DIRECTORY]):
        steps = scenario.template.render(next(iter(scenario.examples), {})).steps
        assert any(registry.is_check(step.name) for step in reversed(steps)), scenario.id


@pytest.fixture(scope="module")
def outcomes_by_title(tmp_path_factory):
    """Run `FEATURE_TEXT` once, and return the verdict and message of each case by title."""
    directory = tmp_path_factory.mktemp("own")
    features_directory = directory / "[draft] $HOME"
    features_directory.mkdir()
    (features_directory / "dshsim_steps.py").write_text(STEPS_SOURCE)
    (features_directory / "own.feature").write_text(FEATURE_TEXT)
    run = run_dshsim(
        directory, "run", JS_BRIDGE_DIRECTORY, "--host=api-proxy", "--features", features_directory, "--jobs=2"
    )
    return {case["title"]: (case["verdict"], case["message"]) for case in run.results["cases"]}


@pytest.mark.node
def test_step_that_returns_false_fails(outcomes_by_title):
    assert outcomes_by_title["false"] == ("failed", "expected is_false to hold\nbut it returned False")
    assert outcomes_by_title["true"][0] == "passed"


@pytest.mark.node
def test_step_assertion_message_precedes_the_location(outcomes_by_title):
    assert outcomes_by_title["assertion"][1].startswith("one is not two\n    at fail_assertion (")


@pytest.mark.node
def test_scenario_excluded_by_the_profile_is_not_applicable(outcomes_by_title):
    assert outcomes_by_title["channel"] == (
        "not-applicable",
        "it is tagged @channel:slack, and the profile claims no such channel",
    )
    assert outcomes_by_title["role"] == (
        "not-applicable",
        "it is tagged @for:mcp, and the profile does not claim that role",
    )
    assert "deselected" not in outcomes_by_title


def test_pytest_bdd_step_or_test_that_returns_false_fails(pytester):
    pytester.makeconftest(STEPS_SOURCE)
    pytester.makefile(".feature", "Feature: Own\nScenario: false\nThen the other predicate is false")
    pytester.makepyfile(
        "def test_predicate(world):\n    return False\ndef test_operand(world):\n    return [] and True"
    )
    pytest_result = pytester.runpytest_subprocess("--dshsim", "--dshsim-host=remote", "--dshsim-channel=telegram", ".")
    pytest_result.assert_outcomes(failed=3)
    pytest_result.stdout.fnmatch_lines_random(["*expected is_also_false to hold", "*expected test_predicate to hold"])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("not long", "not tag:long"),
        ("(LONG)or x", "(tag:long)or x"),
        ("a-long-reply or longer", "a-long-reply or longer"),
    ],
)
def test_keyword_long_is_rewritten_to_the_tag(expression, expected):
    assert qualify_long_keyword(expression) == expected


@pytest.mark.parametrize(
    ("key", "fails", "message"),
    [
        ("unknown", False, 'expected the tool "lookup" to succeed\nbut it returned the error ".*no such key"'),
        ("known", True, 'expected the tool "lookup" to return an error\nbut it returned "value"'),
        ("known", False, None),
        ("unknown", True, None),
        ("unknown", None, None),
    ],
)
@pytest.mark.node
def test_plugin_tool_outcome_must_match_the_script(write_plugin, open_world, key, fails, message):
    world = open_world(write_plugin(TOOL_PLUGIN_SOURCE), host="dsh-0.4.0")
    world.web.send(Tool("lookup", {"key": key}, fails=fails), Say("Looked it up."))
    world.wait(1)
    if message:
        with pytest.raises(SubjectFault, match=message):
            world.finish_case()
    else:
        world.finish_case()
        assert world.turns[0].calls[0].has_failed == (key == "unknown")
