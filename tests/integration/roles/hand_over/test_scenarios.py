"""The hand-over scenarios pass on the reference plugin, on simulated and real DSH, and each fails under a defect."""

import functools
import re

import pytest

from dshsim import SubjectFault
from dshsim.errors import NotApplicable
from dshsim.reproduce.reproductions import REPRODUCTIONS_DIRECTORY
from dshsim.roles.hand_over.reference.variants import VARIANTS
from dshsim.roles.registry import ROLES
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from tests.support.command import run_dshsim
from tests.support.scenarios import load_case_steps, run_role_cases

FEATURE_OPTIONS = ["--features", BUILT_IN_FEATURES_DIRECTORY / "hand-over"]
REFERENCE_PLUGIN_DIRECTORY = ROLES.get_role("hand-over").reference_directory
REAL_HOST_OPTION = "--host=real:0.1.5rc1"
# One case for each host behavior that the role depends on.
REAL_HOST_ID_FRAGMENTS = (
    "the-level-is-a-share",
    "the-card-waits",
    "five-times",
    "the-latch-outlasts",
    "retries-and-an-error",
    "a-ritual-that-does-not-end",
    "the-files-decide.2",
    "the-unfinished-text",
    "round-a-running",
    "round-b-running",
    "queued-behind",
    "carries-on",
    "really-fills-up",
)
# The tags or id fragments of the scenarios that detect each defect.
SELECTORS_BY_DEFECT = {
    "ignores-switch": "AC-01 or AC-37",
    "handoff-coupled": "AC-02",
    "config-read-once": "AC-37",
    "notes-rejected": "AC-22",
    "stop-not-logged": "AC-13",
    "no-continued-latch": "AC-34",
    "latch-in-memory": "AC-34",
    "arms-on-unknown-model": "AC-05 or it-arms or the-level",
    "threshold-moves-advisory": "AC-04",
    "ignores-window-override": "AC-04",
    "ignores-cooldown": "no-card-comes-just or spaces-a-chain",
    "cooldown-never-ends": "no-card-comes-just or a-smaller-cooldown or a-restart-does or really-fills-up",
    "chained-continuation": "is-not-handed-over",
    "arms-only-mid-turn": "AC-06",
    "countdown-never-ends": "AC-08 or is-not-handed-over",
    "countdown-cuts-in": "AC-08",
    "countdown-restarts": "five-times",
    "rejection-ignored": "AC-10",
    "old-turn-not-stopped": "agreeing-does or AC-15",
    "queue-runs-on": "AC-16",
    "status-read-after-cancel": "AC-15",
    "stale-material": "AC-28",
    "stops-every-session": "AC-17",
    "inheritance-lost": "AC-31",
    "successor-misnamed": "AC-30",
    "stamp-only-criterion": "AC-19",
    "any-event-is-an-answer": "AC-20 or a-slow-ritual",
    "interrupted-text-is-an-answer": "the-unfinished-text",
    "ritual-timeout-aborts": "AC-23",
    "ritual-timeout-fixed": "AC-24",
    "ritual-timeout-unbounded": "AC-24",
    "needs-inspect": "AC-21",
    "silent-carrier-downgrade": "AC-26",
    "leaks-disabled-ledger": "AC-27",
    "expands-dollar-patterns": "special-characters",
    "packs-wrong-session": "AC-17",
}


def get_variant_profile_path(variant):
    return REFERENCE_PLUGIN_DIRECTORY / "variant_profiles" / f"{variant}.toml"


def get_verdicts(run):
    return {name.partition("[")[0]: verdict for name, verdict in run.get_case_values("verdict").items()}


@functools.cache
def run_defect_cases(defect):
    """Run the cases selected for `defect`. Return the exception of each case, or None, by case id."""
    selectors, scenarios = (
        SELECTORS_BY_DEFECT[defect].split(" or "),
        find_scenarios([BUILT_IN_FEATURES_DIRECTORY / "hand-over"]),
    )
    scenario_ids = {
        scenario.id
        for scenario in scenarios
        if any(selector in scenario.id or selector in scenario.tags for selector in selectors)
    }
    case_ids = [case_id for case_id in load_case_steps("hand-over") if case_id.rpartition(".")[0] in scenario_ids]
    errors = run_role_cases("hand-over", *case_ids, host="format-v3", defect=defect)
    return dict(zip(case_ids, errors, strict=True))


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return run_dshsim(tmp_path_factory.mktemp("correct"), "run", *FEATURE_OPTIONS, "--host=format-v3")


def test_every_requirement_is_a_scenario_tag():
    tags = {
        tag
        for scenario in find_scenarios([BUILT_IN_FEATURES_DIRECTORY, REPRODUCTIONS_DIRECTORY])
        for tag in scenario.requirements
    }
    assert {f"AC-{number:02}" for number in range(1, 39)} | {"IN-32", "IN-33", "IN-35"} <= tags


@pytest.mark.parametrize("defect", ROLES.get_role("hand-over").load_defects().classes_by_name)
def test_defect_fails_at_least_one_case(defect):
    assert any(isinstance(error, SubjectFault) for error in run_defect_cases(defect).values())


def test_every_case_fails_under_some_defect():
    failed_ids = {
        case_id
        for defect in SELECTORS_BY_DEFECT
        for case_id, error in run_defect_cases(defect).items()
        if isinstance(error, SubjectFault)
    }
    assert load_case_steps("hand-over").keys() - failed_ids == set()


@pytest.mark.parametrize("host", ["dsh-0.2.2", "dsh-0.3.0", "dsh-0.4.0"])
def test_reference_passes_on_hosts_without_inspect_and_with_a_larger_window(host):
    id_fragments = "it-arms-at", "the-threshold-moves", "round-b-running", "carries-on"
    assert set(run_role_cases("hand-over", *id_fragments, host=host)) == {None}


@pytest.mark.slow
def test_only_the_weak_criterion_half_passes_and_the_exit_code_is_0(reference_run):
    assert reference_run.exit_code == 0
    non_passing_verdicts = {
        name: verdict for name, verdict in get_verdicts(reference_run).items() if verdict != "passed"
    }
    assert [(name.rpartition("events-")[2], verdict) for name, verdict in non_passing_verdicts.items()] == [
        ("the-files-decide.2", "half-passed")
    ]


@pytest.mark.real_host
def test_real_dsh_gives_the_same_verdicts_and_chains(reference_run, dshsim):
    real_run = dshsim("run", *FEATURE_OPTIONS, REAL_HOST_OPTION, "-k", " or ".join(REAL_HOST_ID_FRAGMENTS))
    real_verdicts = get_verdicts(real_run)
    assert len(real_verdicts) == len(REAL_HOST_ID_FRAGMENTS)
    assert real_verdicts.items() <= get_verdicts(reference_run).items()
    simulated_times, real_times = (
        {
            name.partition("[")[0]: [round(link["at_seconds"]) for link in chain]
            for name, chain in run.get_case_values("chain").items()
        }
        for run in (reference_run, real_run)
    )
    assert real_times.items() <= simulated_times.items()


@pytest.mark.parametrize("variant", VARIANTS)
def test_correct_variant_fails_no_case(variant):
    case_ids = [
        case_id for case_id in load_case_steps("hand-over") if "chains/" not in case_id or "really-fills-up" in case_id
    ]
    errors = run_role_cases(
        "hand-over",
        *case_ids,
        host="format-v3",
        plugin=REFERENCE_PLUGIN_DIRECTORY,
        profile=get_variant_profile_path(variant),
    )
    assert {
        case_id: error for case_id, error in zip(case_ids, errors, strict=True) if isinstance(error, SubjectFault)
    } == {}
    inapplicable_ids = [
        case_id for case_id, error in zip(case_ids, errors, strict=True) if isinstance(error, NotApplicable)
    ]
    expected_fragments = {"no-ritual": ("ritual/", "set-by-hand"), "no-log": ("the-log-has", "set-by-hand")}.get(
        variant, ()
    )
    assert inapplicable_ids == [
        case_id for case_id in case_ids if any(fragment in case_id for fragment in expected_fragments)
    ]


@pytest.mark.parametrize(
    ("variant", "profile_table", "case_id_fragment"),
    [
        ("other-timings", "", "left-alone-runs-out"),
        ("other-timings", "[hand_over.timings]\ncountdown_seconds = 120", "five-times"),
        ("other-timings", "", "does-not-end"),
        ("no-ritual", "[hand_over.marks]\nopening = '[hand-over]'", "round-b-idle"),
    ],
)
def test_variant_fails_if_its_profile_does_not_describe_it(tmp_path, variant, profile_table, case_id_fragment):
    (profile := tmp_path / "profile.toml").write_text(f"setup.config.variant = '{variant}'\n{profile_table}")
    [error] = run_role_cases(
        "hand-over", case_id_fragment, host="format-v3", plugin=REFERENCE_PLUGIN_DIRECTORY, profile=profile
    )
    assert isinstance(error, SubjectFault)


def test_missing_opening_marker_is_named_in_the_fault(tmp_path):
    (profile := tmp_path / "profile.toml").write_text("hand_over.marks.opening = '[other]'")
    [error] = run_role_cases(
        "hand-over", "round-a-idle", host="format-v3", plugin=REFERENCE_PLUGIN_DIRECTORY, profile=profile
    )
    assert "does not begin with hand_over.marks.opening" in str(error)


def test_log_patterns_that_match_nothing_change_no_verdict(tmp_path):
    patterns = "armed = '^x(?P<session>)'\nstopped = '^x'\nhanded_over = '^x(?P<session>)(?P<ritual>)(?P<stopped>)'"
    (profile := tmp_path / "profile.toml").write_text(f"[hand_over.log]\n{patterns}")
    id_fragments = "round-b-running", "five-times", "the-log-has"
    *errors, log_error = run_role_cases(
        "hand-over", *id_fragments, host="format-v3", plugin=REFERENCE_PLUGIN_DIRECTORY, profile=profile
    )
    assert errors == [None, None]
    assert "hand_over.log.armed" in str(log_error)


@pytest.mark.parametrize(
    ("defect", "case_id_fragment", "expected_message"),
    [
        ("old-turn-not-stopped", "round-a-running", "ran beside the new session"),
        ("rejection-ignored", "rejecting-ends", "turn to end as completed"),
        ("no-continued-latch", "never-arms-again", "expected no card"),
    ],
)
def test_defects_are_detected_without_the_log(tmp_path, defect, case_id_fragment, expected_message):
    (profile := tmp_path / "profile.toml").write_text("hand_over.log_file = 'absent.log'")
    [error] = run_role_cases("hand-over", case_id_fragment, host="format-v3", defect=defect, profile=profile)
    assert expected_message in str(error)


@pytest.mark.parametrize(
    ("defect", "case_id_fragment", "expected_message"),
    [
        ("notes-rejected", "round-b-idle", 'returned "Rejected: a section is missing." for hand_over.notes.write_plan'),
        ("handoff-coupled", "round-a-idle", "although autoContinueEnabled is true.*handoffEnabled is false"),
        ("status-read-after-cancel", "round-b-running", "(?s)no new session followed.*the old turn is still running"),
    ],
)
def test_failure_message_names_the_cause(defect, case_id_fragment, expected_message):
    [error] = run_role_cases("hand-over", case_id_fragment, host="format-v3", defect=defect)
    assert re.search(expected_message, str(error))


@pytest.mark.parametrize(
    ("defect", "case_id_fragment", "expected_message"),
    [
        ("chained-continuation", "is-not-handed-over.2", r"(?s)have 1 link.* 2 links from 0:00:\d\d to 0:3\d"),
        ("ignores-cooldown", "spaces-a-chain", r"(?s)at least 0:30:00 apart.* 2 links from"),
        ("status-read-after-cancel", "spaces-a-chain", r"a successor for the turn that the plugin stopped at 0:3"),
    ],
)
def test_chain_stops_at_its_first_failure(defect, case_id_fragment, expected_message):
    [error] = run_role_cases("hand-over", case_id_fragment, host="format-v3", defect=defect)
    assert re.search(expected_message, str(error))


def test_endless_chain_stops_at_longest_chain(tmp_path):
    (profile := tmp_path / "profile.toml").write_text("hand_over.longest_chain = 3")
    [error] = run_role_cases(
        "hand-over", "spaces-a-chain", host="format-v3", plugin=REFERENCE_PLUGIN_DIRECTORY, profile=profile
    )
    assert "ran past the bound of 3 links (hand_over.longest_chain): 4 links" in str(error)


def test_recorded_run_half_passes_and_passes_with_a_longer_timeout(dshsim):
    run = dshsim("repro", "auto-continue-run-1")
    assert run.exit_code == 0
    assert "the ritual timed out, and was done 114 s later" in run.output
    criteria = {criterion["name"]: criterion["status"] for criterion in run.results["cases"][0]["criteria"]}
    assert [criteria[name] for name in ("1", "2", "3", "3′", "4")] == [
        *("passed", "not-applicable", "failed", "not-applicable", "passed")
    ]


@pytest.mark.parametrize("name", ["sessions-in-parallel", "unknown-window"])
def test_incident_is_reproduced(dshsim, name):
    assert dshsim("repro", name).exit_code == 0


def test_cooldown_survives_restart_claim_is_checked(dshsim, tmp_path):
    (tmp_path / "p.toml").write_text("[hand_over]\ncooldown_survives_restart = true")
    run = dshsim("run", REFERENCE_PLUGIN_DIRECTORY, "--profile=p.toml", "--host=format-v3", "-k", "a-restart-does")
    assert run.exit_code == 1
    assert "expected no card" in run.output


def test_host_without_a_session_controller_is_not_applicable(dshsim):
    assert set(
        dshsim("run", *FEATURE_OPTIONS, "--host=api-proxy", "-k", "rounds").get_case_values("verdict").values()
    ) == {"not-applicable"}
