"""`dshsim explore` finds defects, saves them as reproducible features, and reports nothing in correct subjects."""

import contextlib
import re

import pytest

from dshsim.explore import worker
from dshsim.explore.causes import FailureCause, merge_causes
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.steps.trial import Trial, TrialFailure, TrialRunner
from tests.support.explored_defects import DEFECTS
from tests.support.paths import JS_BRIDGE_DIRECTORY

MAX_STEP_COUNT = 8
SYMPTOMS_BY_DEFECT = {
    "claims-all-interactions": "to be put to the web user alone",
    "any-reply-approves": "to wait for",
    "ignores-cancel": "to end when they stopped it",
    "never-reconnects": "turn to end as completed",
    "no-continued-latch": "no card for a session that was handed over",
    "ignores-cooldown": "minutes after a hand-over",
    "resume-after-stop": "a turn that had not failed",
}
"""The defects that a short search finds, each with a fragment of its failure message."""


def run_search(max_case_count, role=None, **settings):
    """Search in this process until the first cause or `max_case_count` cases, and return the progress.

    The search has no deadline, so the result does not depend on the speed of the machine.
    """

    def should_stop():
        return search_worker.progress.causes or search_worker.progress.evaluated_count >= max_case_count

    with contextlib.closing(WorkerContextRegistry(ROLES, Settings(**settings))) as worker_contexts:
        search_worker = worker.SearchWorker(worker_contexts, float("inf"), should_stop, lambda progress: None)
        search_worker.run([role] if role else worker.list_explorable_roles(worker_contexts), "quick")
    return search_worker.progress


def replay_steps(steps, defect):
    """Run `steps` on the reference bridge with `defect`, and return the failure or None."""
    with contextlib.closing(WorkerContextRegistry(ROLES, Settings(defect=defect))) as worker_contexts:
        trial_runner = TrialRunner(ROLES.steps, worker_contexts.main_context)
        return trial_runner.replay_steps(MatrixEntry("snapshot", "telegram"), steps)


def test_listed_defects_exist():
    assert set(DEFECTS) >= set(SYMPTOMS_BY_DEFECT)
    assert set(DEFECTS) <= set(ROLES.list_defects())


@pytest.mark.slow
@pytest.mark.parametrize(("defect", "symptom"), SYMPTOMS_BY_DEFECT.items(), ids=SYMPTOMS_BY_DEFECT)
def test_search_finds_and_shrinks_defect(defect, symptom):
    # The host determines which case is generated first, and shrinking finds only a local minimum of that case.
    hosts = ["format-v3"] if defect == "ignores-cooldown" else []
    [cause] = run_search(600, defect=defect, host=hosts).causes
    assert symptom in cause.minimal_failure.message
    assert len(cause.minimal_failure.steps) <= MAX_STEP_COUNT


@pytest.mark.slow
@pytest.mark.parametrize("role", ["chat", "hand-over", "resume"])
def test_search_finds_nothing_in_correct_subject(role):
    progress = run_search(60, role)
    assert (progress.causes, progress.blocking_reasons, progress.evaluated_count) == ([], {}, 60)


@pytest.mark.slow
def test_finding_fails_under_any_name_and_seed_and_passes_without_defect(dshsim, tmp_path):
    explore_run = dshsim("explore", "--defect=no-splitting", "--findings=1", "--seconds=200", "--seed=5")
    assert explore_run.exit_code == 1
    feature = next((tmp_path / "reports" / "findings").iterdir())
    renamed_feature = feature.rename(tmp_path / "my regression.feature")
    replay_run = dshsim("run", "--defect=no-splitting", "--features", renamed_feature, "--seed=9")
    [case] = replay_run.results["cases"]
    assert case["verdict"] == "failed"
    assert all(line in explore_run.output for line in case["message"].splitlines())
    assert dshsim("run", "--features", renamed_feature).exit_code == 0


@pytest.mark.real_host
def test_explore_finds_defect_on_real_host(dshsim):
    options = ["--host=real:0.1.2rc1", "--channel=slack", "--findings=1", "--jobs=1", "--seconds=200"]
    run = dshsim("explore", "--defect=keeps-listening", *options)
    assert run.exit_code == 1
    assert re.search(r"On real:0\.1\.2rc1-slack\n.*--host=real:0\.1\.2rc1", run.output)


@pytest.mark.node
def test_failure_not_reproduced_in_new_process_is_not_a_finding(dshsim, write_plugin, tmp_path):
    # The search runs in a multiprocessing worker, and the confirmation in a `dshsim run`.
    source = """
        import { readFileSync } from 'node:fs';
        export function apply() {
          if (readFileSync(`/proc/${process.ppid}/cmdline`, 'utf8').includes('multiprocessing')) throw Error('x');
        }
    """
    plugin = write_plugin(source, "[resume]\ntext = 'go on'")
    run = dshsim("explore", plugin, "--host=api-proxy", "--findings=1", "--jobs=1", "--seconds=200")
    assert "did not fail again" in run.output
    assert run.exit_code == 3
    assert not list((tmp_path / "reports" / "findings").iterdir())


def test_turn_pending_across_restart_causes_no_failure():
    steps = [ASK_STEP, "the web user sends a request", "1 second passes", "the host restarts"]
    assert replay_steps(steps, "keeps-web-requests") is None


@pytest.mark.node
def test_crash_finding_is_redacted_and_edited_file_is_not_overwritten(dshsim, write_plugin, tmp_path):
    source = "throw new Error('\\x1b[31m bad key sk-abcdefghijklmnop1234567890');"
    options = [write_plugin(source, "[resume]\ntext = 'go on'"), "--host=api-proxy", "--findings=1", "--jobs=1"]
    first_run = dshsim("explore", *options)
    [feature] = (tmp_path / "reports" / "findings").iterdir()
    assert first_run.exit_code == 1
    assert not re.search("\x1b|abcdefghijklmnop", first_run.output + feature.read_text())
    feature.write_text("edited")
    assert dshsim("explore", *options).exit_code == 1
    assert (feature.read_text(), len(list(feature.parent.iterdir()))) == ("edited", 2)


@pytest.mark.node
@pytest.mark.parametrize(
    ("profile", "options", "expected_message"),
    [
        ("", [], "nothing to explore"),
        ("[resume]\ntext = 'a'", ["--seconds=0"], "--seconds must be"),
        ("[resume]\ntext = 'a'\n[setup.config]\nkey = '{{ nobody }}'", [], "nobody"),
    ],
    ids=["no-role", "zero-seconds", "undefined-template-variable"],
)
def test_explore_with_invalid_input_exits_with_code_2(dshsim, write_plugin, profile, options, expected_message):
    run = dshsim("explore", write_plugin("export function apply() {}", profile), *options)
    assert (run.exit_code, expected_message in run.output) == (2, True)


def test_causes_are_merged_by_symptom_and_step_kinds():
    def build_cause(channel, message, *steps):
        matrix_entry = MatrixEntry("events", channel)
        return FailureCause("chat", TrialFailure(matrix_entry, (*steps, "every check holds"), message), {matrix_entry})

    message = 'expected Ann to get the final reply "One."'
    causes = [
        build_cause("slack", message, "the agent will work for 601 seconds", "Ann sends a request"),
        build_cause("qq", message.replace("Ann", "Bo"), "the agent will work for 601 seconds", "Bo sends a request"),
        build_cause("qq", message, "the agent will work for 700 seconds", "Ann sends a request", "Ann approves"),
        build_cause("qq", message, "the agent will work for 301 seconds", "Ann sends a request", "Ann approves"),
        build_cause("qq", "expected Ann's turn to go on", "the agent will work for 601 seconds", "Ann sends a request"),
    ]
    case_and_entry_counts = [(cause.case_count, len(cause.failing_matrix_entries)) for cause in merge_causes(causes)]
    assert sorted(case_and_entry_counts) == [(1, 1), (1, 1), (3, 2)]


ASK_STEP = 'the agent will ask "Which branch is it?" with the options "main" and "develop"'
APPROVAL_STEP = 'the agent will need approval to run "npm publish"'
WORK_STEP = "the agent will work for 45 seconds"
SEND_STEP = "Ann sends a request"


@pytest.mark.parametrize(
    ("defect", "check", "steps"),
    [
        ("claims-no-interactions", "asked", [ASK_STEP, SEND_STEP]),
        ("keeps-web-requests", "ownership", [APPROVAL_STEP, "the web user sends a request"]),
        ("broadcasts", "ownership", ["Bo sends a request", ASK_STEP, SEND_STEP]),
        ("sticker-answers", "decisions", [ASK_STEP, SEND_STEP, "Ann sends a sticker"]),
        ("keeps-stray-replies", "decisions", ["Ann approves", APPROVAL_STEP, SEND_STEP]),
        ("expires-questions", "answers", [ASK_STEP, SEND_STEP, "301 seconds pass", 'Ann chooses "main"']),
        ("no-deduplication", "requests", ["the next message will be delivered twice", SEND_STEP]),
        ("drops-while-busy", "requests", [WORK_STEP, SEND_STEP, SEND_STEP, "60 seconds pass"]),
        ("cancels-every-chat", "stop", [WORK_STEP, SEND_STEP, "Bo cancels the turn"]),
    ],
)
def test_invariant_check_fails_only_with_defect(defect, check, steps):
    assert f'the check "{check}"' in replay_steps(steps, defect).message
    assert replay_steps(steps, None) is None


TOLERATED_CASES = {
    "approval-for-request-delayed-by-fault": """chat remote wecom
        Ann sends a request
        the next send will be applied but unanswered
        the web user cancels the turn
        4 seconds pass
        the agent will need approval to run "npm publish"
        Ann sends a request""",
    "response-to-delayed-send-is-lost": """chat both discord
        the final send will be delayed
        the agent will say something
        Ann sends a request
        2 seconds pass
        the bot's connections go silent""",
    "quota-exhausted-before-reply": """chat format-v4 weixin
        Ann sends a request
        the agent will say 25000 characters in Chinese
        Bo sends a request""",
    "concurrent-message-arrives-after-question": """chat format-v3 qq
        the agent will ask "Plan?" with the options "red" and "blue"
        Ann sends a request
        the bot's connections are reset
        the next person acts at once
        Ann sends a request
        6 seconds pass""",
    "other-users-turn-consumes-queued-request": """chat events slack
        Ann and Bo are in a group
        the agent will ask "Plan?" with the options "red" and "blue"
        Ann sends a request
        the next person acts at once
        the agent will ask "Colour?" with the options "green" and "white"
        Bo sends a request
        the web user cancels the turn
        Ann steers the turn
        Bo cancels the turn
        20 seconds pass""",
    "steering-user-decides-approval-of-queued-request": """chat events whatsapp
        Ann and Bo are in a group
        the agent will need approval to run "npm publish part-1"
        Ann sends a request
        the next person acts at once
        the agent will need approval to run "npm publish part-2"
        Bo sends a request
        Ann cancels the turn
        Ann steers the turn
        Ann approves""",
    "approval-redelivered-after-later-request": """chat remote slack
        Ann sends a request
        the service cannot be reached for 10 seconds
        1 second passes
        Ann approves
        the agent will need approval to run "npm publish"
        Ann sends a request
        74 seconds pass""",
    "earlier-message-queued-while-send-hangs": """chat api-proxy feishu
        the agent will ask "Plan?" with the options "red" and "blue"
        the next send will be applied but unanswered
        Ann sends a request
        Ann approves
        Ann chooses "blue"
        30 seconds pass""",
    "new-card-concurrent-with-rejection": """hand-over format-v3
        the context will hold 800000 tokens
        the web user sends a request in the old session
        the web user rejects the hand-over
        the host restarts
        the next person acts at once
        the web user sends a request in the old session""",
    "plugin-tool-called-during-host-shutdown": """hand-over snapshot
        the web user sends a request in the old session
        the context will hold 800000 tokens
        the agent will use a tool
        the web user sends a request in the other session
        the web user sends a request in the old session
        the next person acts at once
        the web user agrees to the hand-over
        the host restarts""",
}
"""Outcomes that no plugin can prevent. The first line has the role, host and channel, and the others are steps."""


@pytest.mark.parametrize("case", TOLERATED_CASES.values(), ids=TOLERATED_CASES)
def test_unpreventable_outcome_is_not_a_failure(case):
    header, *steps = map(str.strip, case.splitlines())
    role, host, channel = [*header.split(), None][:3]
    with (
        contextlib.closing(WorkerContextRegistry(ROLES, Settings())) as worker_contexts,
        contextlib.closing(
            Trial(
                TrialRunner(ROLES.steps, worker_contexts.get_context_for_tags([f"for:{role}"])),
                MatrixEntry(host, channel),
            )
        ) as trial,
    ):
        trial.run_steps(*steps, "the plugin still serves")
        trial.finish()
    assert (trial.failure, trial.blocking_error) == (None, None)


@pytest.mark.node
@pytest.mark.parametrize(
    ("timeout_seconds", "steps", "is_attributed"),
    [
        (60, ["59 seconds pass", "Bo sends a request"], False),
        (60, ["Bo sends a request", "the plugin is reloaded"], False),
        (1, ["Bo sends a request"], True),
    ],
)
def test_rejection_on_plugin_timeout_is_not_attributed_to_bystander(
    write_plugin, timeout_seconds, steps, is_attributed
):
    insertion_marker = "const call = ctx.agents"
    timeout_source = f"""
        const reject = () => host.respond(response({{ approvalId: payload.approvalId, outcome: 'rejected' }}));
        const timer = setTimeout(reject, {timeout_seconds * 1000});
        ctx.effect(() => () => (clearTimeout(timer), reject()));
    """
    source, profile = ((JS_BRIDGE_DIRECTORY / name).read_text() for name in ("index.js", "dshsim.toml"))
    plugin = write_plugin(source.replace(insertion_marker, timeout_source + insertion_marker), profile)
    with (
        contextlib.closing(WorkerContextRegistry(ROLES, Settings(plugin))) as worker_contexts,
        contextlib.closing(
            Trial(TrialRunner(ROLES.steps, worker_contexts.main_context), MatrixEntry("api-proxy", "telegram"))
        ) as trial,
    ):
        trial.run_steps(APPROVAL_STEP, SEND_STEP, *steps)
        trial.finish()
    assert trial.world.requests[0].interactions[0].decision == "rejected"
    assert bool(trial.failure and "but Bo did" in trial.failure.message) == is_attributed
