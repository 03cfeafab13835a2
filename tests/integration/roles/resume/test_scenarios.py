"""The resume scenarios pass on correct plugins, each fails under a defect, and all read the profile's parameters."""

import functools

import pytest

from dshsim.errors import NotApplicable, SubjectFault
from dshsim.host.shapes import SHAPES
from dshsim.roles.resume.reference.defects import DEFECTS
from dshsim.roles.resume.reference.scheduler import ResumeScheduler
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY
from tests.support.scenarios import load_case_steps, run_role_cases

FEATURES_DIRECTORY = BUILT_IN_FEATURES_DIRECTORY / "resume"
ID_FRAGMENTS_BY_DEFECT = {
    "without-grace": ["resumed-after-the-grace"],
    "late": ["resumed-after-the-grace"],
    "with-wrong-text": ["resumed-after-the-grace"],
    "after-success": ["completes-is-left-alone"],
    "after-stop": ["user-stops"],
    "after-retry": ["own-retries"],
    "after-permanent-error": ["permanent-error"],
    "over-the-user": ["own-message-during-the-grace"],
    "shares-state": ["two-sessions", "in-another-session"],
    "without-cooldown": ["before-the-cooldown"],
    "cools-from-failure": ["after-the-cooldown", "after-the-back-off"],
    "without-back-off": ["before-the-back-off", "before-the-ceiling"],
    "without-ceiling": ["after-the-ceiling"],
    "for-ever": ["at-its-limit", "outage"],
    "counts-past-success": ["success-resets"],
    "counts-past-user": ["message-resets"],
    "knows-echo-by-text": ["typed-continue"],
    "misses-loops": ["repeats-itself"],
    "counts-any-call-as-progress": ["is-restarted.1"],
    "sees-loops-early": ["under-the-threshold"],
    "disarms-on-failed-cancel": ["agent-is-gone", "cancel-throws"],
    "after-unloading": ["unloaded-during"],
    "dies-on-reload": ["reloaded-plugin", "before-a-reload"],
    "scans-live-sessions": ["before-a-restart"],
}

# Unlike the reference plugin, this plugin ignores a failure during the cooldown, increases the resume delay with each
# attempt, and reads the attempt limit from the settings.
PLUGIN_SOURCE = """
import z from '@deepseek-ai/schemastery';
export const inject = ['agents', 'settings', 'webServer'];
export function apply(ctx, { delays = [2, 4], cooldown = 10 }) {
  const settings = ctx.settings.register('resumer', z.object({ limit: z.number().default(2) }));
  const states = new Map();
  const resumeTurn = (id, state) => {
    Object.assign(state, { attempts: state.attempts + 1, resumedAt: Date.now() });
    const content = [{ type: 'text', text: `Go on (${state.attempts})` }];
    ctx.agents.get(id).followup({ id: `${id}-${state.resumedAt}`, role: 'user', content, source: { kind: 'resumer' } });
  };
  ctx.effect(() => () => states.forEach((state) => clearTimeout(state.timer)));
  ctx.on('session/event', ({ id }, { type, data }) => {
    const state = states.get(id) ?? states.set(id, { attempts: 0, resumedAt: 0 }).get(id);
    if (type === 'turn/start') clearTimeout(state.timer);
    if (data.source?.kind === 'user' || data.reason?.kind === 'completed') state.attempts = 0;
    const hasCooldownEnded = Date.now() - state.resumedAt >= 1000 * Math.min(cooldown * 2 ** state.attempts, 50);
    if (data.reason?.kind === 'error' && hasCooldownEnded && state.attempts < settings.get().limit)
      state.timer = setTimeout(resumeTurn, 1000 * (delays[state.attempts] ?? delays.at(-1)), id, state);
  });
}
"""
PROFILE_TEXT = """
[resume]
text = "Go on"
grace_seconds = [2, 4]
cooldown_seconds = 10
backoff_factor = 2
backoff_ceiling_seconds = 50
max_in_a_row = 2
raised_limit = { max_in_a_row = 4, files."settings.yaml".resumer.limit = 4 }
"""


run_resume_cases = functools.partial(run_role_cases, "resume", host="api-proxy")


@pytest.mark.slow
def test_reference_passes_on_every_shape(dshsim):
    run = dshsim("run", "--features", FEATURES_DIRECTORY)
    assert set(run.get_case_values("verdict").values()) == {"passed"}
    assert set(run.get_case_values("host").values()) == set(SHAPES)


@pytest.mark.real_host
def test_reference_passes_the_most_host_dependent_cases_on_real_dsh():
    assert run_resume_cases("agent-is-gone", "cancel-throws", "before-a-restart", host="real:0.1.0-rc.8") == [None] * 3


@pytest.mark.parametrize("defect", DEFECTS)
def test_defect_fails_each_of_its_cases(defect):
    errors = run_resume_cases(*ID_FRAGMENTS_BY_DEFECT[defect.removeprefix("resume-")], defect=defect)
    assert {type(error) for error in errors} == {SubjectFault}
    assert all(str(error).startswith("expected the ") for error in errors)


def test_every_case_is_assigned_to_a_defect():
    all_fragments = [fragment for fragments in ID_FRAGMENTS_BY_DEFECT.values() for fragment in fragments]
    assert [
        case_id for case_id in load_case_steps("resume") if not any(fragment in case_id for fragment in all_fragments)
    ] == []


def test_echo_defect_still_resets_the_count_on_other_text():
    assert run_resume_cases("message-resets", defect="resume-knows-echo-by-text") == [None]


def test_loop_guard_that_counts_a_new_tool_call_as_progress_passes(monkeypatch):
    class ResetsOnNewCall(ResumeScheduler):
        seen_calls = frozenset()

        def handle_event(self, event_type, data):
            if event_type == "tool/call" and data["arguments"] not in self.seen_calls:
                self.seen_calls |= {data["arguments"]}
                self.repetitions_by_kind.pop("message", None)
            super().handle_event(event_type, data)

    monkeypatch.setitem(DEFECTS, "resume-misses-loops", ResetsOnNewCall)
    assert run_resume_cases("loop-guard/", defect="resume-misses-loops") == [None] * 6


@pytest.mark.node
def test_javascript_plugin_requires_only_a_profile(dshsim, write_plugin):
    run = dshsim("run", write_plugin(PLUGIN_SOURCE, PROFILE_TEXT), "--host=api-proxy")
    assert run.exit_code == 0
    unclaimed_fragments = ("loop-guard/", "a-permanent-error", "a-failure-from-before")
    for case_id, verdict in run.get_case_values("verdict").items():
        assert verdict == (
            "not-applicable" if any(fragment in case_id for fragment in unclaimed_fragments) else "passed"
        ), case_id
    assert "resumes in an outage of status 502: 1" in run.output


@pytest.mark.node
@pytest.mark.parametrize(
    ("original", "replacement", "id_fragment", "error_type", "expected_message"),
    [
        ("[2, 4]", "[2, 6]", "after-the-back-off", SubjectFault, "but it did after 4.0 s"),
        ("cooldown_seconds = 10", "cooldown_seconds = 14", "before-the-cooldown", SubjectFault, "set resume.defers"),
        ("seconds = 50", "seconds = 45", "after-the-ceiling", SubjectFault, "it had sent nothing"),
        ("raised_limit", "# ", "after-the-ceiling", NotApplicable, "4 resumes in a row"),
        ("text", "transient = [502]\ntext", "after-the-cooldown", NotApplicable, "DSH does not retry"),
    ],
)
def test_expected_timings_and_limits_come_from_the_profile(
    write_plugin, original, replacement, id_fragment, error_type, expected_message
):
    [error] = run_resume_cases(
        id_fragment, plugin=write_plugin(PLUGIN_SOURCE, PROFILE_TEXT.replace(original, replacement))
    )
    assert type(error) is error_type
    assert expected_message in str(error)


@pytest.mark.node
def test_plugin_that_sometimes_defers_fails_only_for_an_early_resume(write_plugin, tmp_path):
    claim, profile = 'defers = "sometimes"', tmp_path / "sometimes.toml"
    profile.write_text(f"resume.{claim}")
    assert run_resume_cases("before-the-cooldown", profile=profile) == [None]
    assert run_resume_cases("before-the-cooldown", plugin=write_plugin(PLUGIN_SOURCE, PROFILE_TEXT + claim)) == [None]
    [error] = run_resume_cases("before-the-cooldown", profile=profile, defect="resume-without-cooldown")
    assert "but it did after 5.0 s" in str(error)


@pytest.mark.node
def test_endless_resuming_without_a_claimed_limit_fails(write_plugin):
    profile = """
        resume.text = "Go on"
        setup.config = { delays = [0], cooldown = 0 }
        setup.files."settings.yaml".resumer.limit = 1e9
    """
    [error] = run_resume_cases("outage", plugin=write_plugin(PLUGIN_SOURCE, profile))
    assert "to give up after 50 resumes in a row" in str(error)
