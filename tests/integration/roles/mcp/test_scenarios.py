"""The MCP scenarios pass on the reference plugin, and each fails under the defect that it is designed to detect."""

import functools
import re
import subprocess
import sys

import pytest

from dshsim.errors import SubjectFault
from dshsim.host.shapes import SHAPES
from dshsim.roles.mcp.reference.defects import DEFECTS
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY
from tests.support.command import run_dshsim
from tests.support.scenarios import load_case_steps, run_role_cases

FEATURES_DIRECTORY = BUILT_IN_FEATURES_DIRECTORY / "mcp"
UPSTREAM_LIMIT_ID_FRAGMENT = "where-dsh-s-search-works.2"
ID_FRAGMENTS_BY_DEFECT = {
    "token-unchecked": ["right-token"],
    "tool-unlisted": ["claimed-tool", "says-that-dsh-chooses"],
    "bounds-unchecked": ["break-a-schema", "an-offset-is", "limit-on-lines"],
    "keeps-serving": ["claimed-tool"],
    "unregistered-provider-silent": ["provider-that-dsh-lacks"],
    "ids-repeat-after-reload": ["loaded-again"],
    "reply-cut-short": ["comes-back", "is-fetched"],
    "task-lines-joined": ["pass-through-a-task"],
    "session-id-ignored": ["second-task", "goes-on-in-a-stored"],
    "preset-not-mounted": ["tools-of-its-preset"],
    "failed-turn-is-done": ["turn-fails"],
    "cancel-leaves-turn": ["cancelling"],
    "model-hard-coded": ["runs-on-dsh-s-default"],
    "model-omitted": ["runs-on-dsh-s-default"],
    "resume-not-kept-live": ["policy-can-be-set"],
    "rename-not-logged": ["is-renamed"],
    "rename-error-suffix": ["error-of-renaming"],
    "set-policy-error-prefix": ["error-of-setting"],
    "unknown-session-throws": ["error-s-head"],
    "approval-timeout-120s": ["unanswered-approval"],
    "approval-timeout-allows": ["unanswered-approval"],
    "approval-outcome-swapped": ["the-client-decides."],
    "approval-listener-appended": ["the-client-decides."],
    "approval-mode-ignored": ["by-a-file", "approvals-off"],
    "signs-other-bytes": ["is-signed"],
    "empty-events-rejected": ["empty-list"],
    "callback-events-ignored": ["by-default-a-task"],
    "schema-default-masks-preset": ["task-leaves-out"],
    "preset-masks-task": ["task-gives-wins"],
    "no-callback-preset": ["need-not-repeat", "with-no-url"],
    "callback-url-required": ["only-its-reply-context", "with-no-url"],
    "read-offset-from-zero": ["begins-at-line-1", "limit-on-lines"],
    "read-offset-silent-empty": ["past-the-end"],
    "list-cut-silently": ["stops-at-the-cap"],
    "list-total-capped": ["capped-listing"],
    "create-new-overwrites": ["file-that-exists"],
    "create-new-race": ["of-two-calls"],
    "updated-at-is-created-at": ["time-of-its-log"],
    "updated-at-from-locate": ["last-written"],
    "legacy-mtime-missed": ["last-written"],
    "project-name-unescaped": ["last-written"],
    "missing-log-throws": ["cannot-be-found"],
    "old-sessions-skipped": ["list-is-whole"],
    "per-session-stat": ["no-call-of-stat", "gives-up.1"],
    "eager-log-read": ["brief-list", "gives-up.2"],
    "slow-listing": ["gives-up"],
    "details-of-all": ["full-list"],
    "skipped-counted-twice": ["counted-once"],
    "index-error-leaks": ["broken-index", UPSTREAM_LIMIT_ID_FRAGMENT],
    "index-never-used": ["search-works.1", "gets-past"],
    "backend-misreported": ["with-no-index"],
    "total-is-hits": ["counted-apart"],
    "index-total-is-hits": ["same-with-the-index", "with-the-index-too"],
    "limit-is-scan-depth": ["small-limit", "depth-of-the-scan"],
    "boilerplate-ranks-first": ["is-put-last."],
    "boilerplate-needs-80-percent": ["exactly-the-minimum"],
    "boilerplate-needs-equal-text": ["their-start-is.1"],
    "boilerplate-overeager": ["below-either-bound", "their-start-is.2"],
    "boilerplate-dropped": ["true-hits"],
    "noise-filter-stuck-on": ["original-order"],
}


run_mcp_cases = functools.partial(run_role_cases, "mcp", host="format-v4")


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return run_dshsim(tmp_path_factory.mktemp("mcp"), "run", "--features", FEATURES_DIRECTORY, "--watchdog=60")


@pytest.mark.slow
def test_reference_passes_on_every_shape_and_upstream_limit_exits_with_0(reference_run):
    [upstream_limit_case] = [case for case in reference_run.results["cases"] if case["verdict"] != "passed"]
    assert UPSTREAM_LIMIT_ID_FRAGMENT in upstream_limit_case["id"]
    assert (upstream_limit_case["verdict"], upstream_limit_case["finding"]) == ("not-applicable", "upstream-limit")
    assert "workaround" in upstream_limit_case["message"]
    assert set(reference_run.get_case_values("host").values()) == set(SHAPES)
    assert reference_run.exit_code == 0


@pytest.mark.slow
def test_every_requirement_is_covered_by_a_passing_case(reference_run):
    passed_cases = [case for case in reference_run.results["cases"] if case["verdict"] == "passed"]
    assert {requirement for case in passed_cases for requirement in case["requirements"]} >= {
        f"BR-{requirement:02}" for requirement in range(6, 42)
    }


@pytest.mark.slow
def test_trace_digests_are_equal_in_another_process(reference_run, dshsim):
    selection_option = "-k=is-signed or of-two-calls or last-written or broken-index or by-a-file or loaded-again"
    digests = dshsim(
        "run", "--features", FEATURES_DIRECTORY, "--host=dsh-0.4.0", selection_option, "--watchdog=60"
    ).get_case_values("trace_digest")
    assert len(digests) == 6
    assert digests.items() <= reference_run.get_case_values("trace_digest").items()


@pytest.mark.real_host
def test_reference_passes_the_most_host_dependent_cases_on_real_dsh():
    assert run_mcp_cases("the-client-decides.1", "policy-can-be-set", host="real:0.2.1rc2", watchdog=60) == [None] * 2


@pytest.mark.parametrize("defect", DEFECTS)
def test_defect_fails_each_of_its_cases(defect):
    errors = run_mcp_cases(*ID_FRAGMENTS_BY_DEFECT[defect], defect=defect)
    assert [error for error in errors if not isinstance(error, SubjectFault)] == []
    assert all(str(error).startswith("expected ") for error in errors)


def test_every_case_is_assigned_to_a_defect():
    all_fragments = [fragment for fragments in ID_FRAGMENTS_BY_DEFECT.values() for fragment in fragments]
    assert [
        case_id for case_id in load_case_steps("mcp") if not any(fragment in case_id for fragment in all_fragments)
    ] == []


@pytest.mark.parametrize(
    ("defect", "failing_rows"),
    [("updated-at-from-locate", [3, 4, 5, 6]), ("legacy-mtime-missed", [5, 6]), ("project-name-unescaped", [4, 6])],
)
def test_each_log_format_and_path_kind_has_a_separate_verdict(defect, failing_rows):
    errors = run_mcp_cases("time-of-its-log", defect=defect)
    assert [row_number for row_number, error in enumerate(errors, start=1) if error] == failing_rows


@pytest.mark.parametrize(
    ("defect", "id_fragment", "expected_message"),
    [
        ("model-omitted", "runs-on-dsh-s-default", "a turn had failed before it logged any message: .*model"),
        ("approval-listener-appended", "the-client-decides.1", "only the web page showed it.*prepend: true"),
        ("index-total-is-hits", "with-the-index-too", "but it marked 0 of them, and 0 other hits"),
    ],
)
def test_failure_message_names_the_cause(defect, id_fragment, expected_message):
    [error] = run_mcp_cases(id_fragment, defect=defect)
    assert re.search(expected_message, str(error))


def test_boilerplate_thresholds_come_from_the_profile(tmp_path):
    profile = tmp_path / "strict.toml"
    profile.write_text("mcp.search.boilerplate.min_percent = 80")
    assert run_mcp_cases("mcp-boilerplate/", defect="boilerplate-needs-80-percent", profile=profile) == [None] * 10
    [error] = run_mcp_cases("below-either-bound-nothing-is-marked.1", profile=profile)
    assert isinstance(error, SubjectFault)


def test_slow_listing_passes_the_correctness_cases():
    assert run_mcp_cases("list-is-whole", "last-written", defect="slow-listing") == [None, None]


def test_plugin_that_demotes_no_true_hit_passes():
    assert run_mcp_cases("true-hits", defect="boilerplate-ranks-first") == [None]


def test_slow_listing_reproduces_with_the_reported_durations(dshsim):
    run = dshsim("repro", "session-list-slow")
    assert run.exit_code == 0
    single_session_case, fifty_sessions_case, timeout_case = run.results["cases"]
    assert single_session_case["virtual_seconds"] == pytest.approx(13, abs=1)
    assert fifty_sessions_case["virtual_seconds"] == pytest.approx(31, abs=1)
    assert timeout_case["measured"] == ['session_list {"limit": 50} gave no answer in 20 s']
    assert {case["finding"] for case in run.results["cases"]} == {"performance"}


def test_mcp_sdk_is_imported_lazily():
    probe_source = """
import sys, dshsim.cli.commands.run, dshsim.loader.python_subject, dshsim.roles.registry as registry
registry.ROLES.steps, registry.ROLES.list_defects()
sys.exit(str({"mcp", "httpx2", "uvicorn"} & sys.modules.keys() or "") or 0)
"""
    subprocess.run([sys.executable, "-c", probe_source], check=True)
