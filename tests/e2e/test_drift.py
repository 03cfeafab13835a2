"""A plugin that passes on one shape of DSH and fails on another is detected, and the difference is reported."""

import shutil

import pytest

from dshsim import Ask, CouldNotRun, NeedApproval, NotApplicable, SubjectFault, UsageError
from dshsim.host.shape_diff import list_shape_differences
from dshsim.host.shapes import SHAPES
from dshsim.reproduce.reproductions import find_reproductions
from tests.support.paths import JS_BRIDGE_DIRECTORY

SMALL_BRIDGES_DIRECTORY = JS_BRIDGE_DIRECTORY.with_name("small-bridges")
ROUND_TRIP_OPTIONS = ["-k", "(the-chosen-option or an-approved-command) and telegram"]
NEW_AGENT_EXPRESSION = "(await ctx.get('agents').create({ sessionId: 's' })).agent"


def get_verdict_by_host(run):
    """Return the verdict of each host in `run`, and assert that all of a host's cases share it."""
    host_verdict_pairs = sorted({(case["host"], case["verdict"]) for case in run.results["cases"]})
    assert len(host_verdict_pairs) == len(dict(host_verdict_pairs)), host_verdict_pairs
    return dict(host_verdict_pairs)


def get_drift_by_host(run):
    return {case["host"]: "\n".join(case["evidence"]["drift"]) for case in run.results["cases"] if case["evidence"]}


def build_host_options(*hosts):
    return [f"--host={host}" for host in hosts]


def test_events_only_defect_fails_where_session_events_is_missing_or_stale(dshsim):
    run = dshsim("run", "--defect=events-only-claim", *ROUND_TRIP_OPTIONS)
    assert get_verdict_by_host(run) == {
        **dict.fromkeys(
            ["snapshot", "both", "format-v3", "format-v4", "dsh-0.2.2", "dsh-0.3.0", "dsh-0.4.0"], "failed"
        ),
        **dict.fromkeys(["events", "api-proxy", "remote"], "passed"),
        "neither": "not-applicable",
    }
    drift_by_host = get_drift_by_host(run)
    assert drift_by_host["snapshot"].splitlines() == [
        "It passes on events. Of what the plugin touched, this differs:",
        "- it reads session.events, which is missing here",
    ]
    assert "session.events stops at the session's creation" in drift_by_host["both"]
    assert all("session.events" in text and text.splitlines()[1] in run.output for text in drift_by_host.values())


@pytest.mark.real_host
def test_events_only_defect_has_same_verdicts_on_real_releases(dshsim):
    run = dshsim(
        "run", "--defect=events-only-claim", *ROUND_TRIP_OPTIONS, *build_host_options("real:0.1.2a3", "real:0.1.2rc1")
    )
    assert get_verdict_by_host(run) == {"real:0.1.2a3": "passed", "real:0.1.2rc1": "failed"}
    assert "it reads session.events, which is missing here" in get_drift_by_host(run)["real:0.1.2rc1"]


@pytest.mark.real_host
def test_javascript_plugin_has_same_defect_and_same_fix(dshsim, tmp_path):
    command = ["run", SMALL_BRIDGES_DIRECTORY / "gateway.mjs", *ROUND_TRIP_OPTIONS]
    hosts = ["events", "snapshot", "both", "format-v4", "dsh-0.4.0", "real:0.1.2rc1"]
    run = dshsim(*command, *build_host_options(*hosts, "real:0.1.2a3"))
    assert get_verdict_by_host(run) == dict.fromkeys(hosts, "failed") | {"events": "passed", "real:0.1.2a3": "passed"}
    assert all("session.events" in text for text in get_drift_by_host(run).values())

    (tmp_path / "fixed.toml").write_text("setup.config.readsSnapshot = true")
    fixed_run = dshsim(*command, *build_host_options(*hosts, "real:0.2.1rc2"), "--profile=fixed.toml")
    assert set(get_verdict_by_host(fixed_run).values()) == {"passed"}


@pytest.mark.real_host
def test_plugin_that_creates_agents_passes_on_every_shape_and_real_host(dshsim):
    hosts = [*SHAPES, "real:0.1.0-rc.8", "real:0.2.1rc2"]
    run = dshsim("run", SMALL_BRIDGES_DIRECTORY / "ordinary.mjs", *ROUND_TRIP_OPTIONS, *build_host_options(*hosts))
    assert get_verdict_by_host(run) == dict.fromkeys(hosts, "passed")


@pytest.mark.parametrize(
    ("defect", "keyword", "host", "expected_text"),
    [
        (
            "plugin-source-context",
            "a-plain-reply",
            "format-v4",
            'agent.inject; here, unlike there, a message whose source.kind is "plugin"',
        ),
        ("chunks-only-stream", "while-it-is-written", "format-v3", "there, unlike here, streamed text is logged"),
        ("snapshot-only-claim", "the-chosen-option", "events", "it reads session.snapshotEvents, which is missing"),
    ],
)
@pytest.mark.slow
def test_drift_is_reported_with_parallel_workers(dshsim, defect, keyword, host, expected_text):
    run = dshsim("run", "--defect", defect, "-k", keyword, "--channel=telegram", "--jobs=2")
    assert expected_text in get_drift_by_host(run)[host]


def test_failure_on_every_host_reports_no_drift(dshsim):
    run = dshsim("run", "--defect=reply-sent-twice", "-k", "a-plain-reply-arrives.1 and telegram")
    assert set(get_drift_by_host(run).values()) == {""}


@pytest.mark.real_host
def test_nearest_passing_host_is_reported_even_without_differences(dshsim, write_plugin):
    plugin = write_plugin(f"""
        import * as bridge from '{(SMALL_BRIDGES_DIRECTORY / "ordinary.mjs").as_uri()}';
        export const inject = bridge.inject;
        export const apply = (ctx, config) =>
            process.argv.includes('web') ? void ctx.on('session/event', () => {{}}) : bridge.apply(ctx, config);""")
    options = [
        f"--profile={SMALL_BRIDGES_DIRECTORY / 'dshsim.toml'}",
        *build_host_options("format-v4", "snapshot", "real:0.1.2rc1"),
    ]
    assert get_drift_by_host(dshsim("run", plugin, "-k", "a-plain-reply-arrives.1", *options)) == {
        "real:0.1.2rc1": "It passes on snapshot, but nothing that it was seen to use differs there."
    }


@pytest.mark.node
def test_plugin_that_never_reads_the_log_still_fails_on_host_without_log(dshsim, tmp_path):
    plugin = shutil.copytree(SMALL_BRIDGES_DIRECTORY, tmp_path / "plugin") / "ordinary.mjs"
    plugin.write_text(plugin.read_text().replace("prepend: true", "prepend: false"))
    assert get_verdict_by_host(dshsim("run", plugin, "-k", "an-approved-command", "--host=neither")) == {
        "neither": "failed"
    }


def test_web_approval_check_ignores_approval_of_another_turn_in_chat(open_world):
    world = open_world(host="snapshot", defect="keeps-web-requests")
    world.user("Ann").send(NeedApproval("ls"))
    world.user("Ann").expect_approval()
    world.web.send(NeedApproval("npm publish"))
    with pytest.raises(SubjectFault, match="the web page to show a waiting approval"):
        world.web.reject()


def test_pytest_plugin_reports_drift(pytester):
    pytest_result = pytester.runpytest_subprocess("--dshsim", "--dshsim-defect=events-only-claim", *ROUND_TRIP_OPTIONS)
    pytest_result.stdout.fnmatch_lines(
        ["*differences between hosts*", "*- it reads session.events, which is missing here"]
    )


@pytest.mark.real_host
def test_doctor_reports_missing_service_for_each_host(dshsim, write_plugin):
    plugin = write_plugin("export const inject = ['sessionController']; export function apply() {}")
    run = dshsim("doctor", plugin, *build_host_options("api-proxy", "snapshot", "real:0.1.0-rc.8"))
    assert run.exit_code == 1
    assert run.output.count("waits for ever on sessionController") == 2
    assert "snapshot: loads, activates" in run.output


@pytest.mark.node
@pytest.mark.parametrize(
    ("call_expression", "expected_text"),
    [
        ("ctx.get('jobs').list()", "jobs.list"),
        ("ctx.get('subagents').start()", "subagents.start"),
        ("ctx.get('sessions').fork()", "sessions.fork"),
        ("ctx.get('agents').create('abc')", "cannot make sense of the plugin's call agents.create('abc')"),
        (f"{NEW_AGENT_EXPRESSION}.followup('hello')", "a message with no content array"),
        (f"{NEW_AGENT_EXPRESSION}.steer({{ content: [], source: 'user' }})", "a message with no source object"),
        (
            f"{NEW_AGENT_EXPRESSION}.inject({{ content: [{{ type: 'text' }}], source: {{}} }})",
            "a text block with no text",
        ),
        (
            "ctx.get('typertGateway').invoke({ namespace: 'goals', method: 'clear', args: { agentId: 'a', ref: {} } })",
            "goals/clear",
        ),
    ],
)
def test_unsimulated_call_exits_with_code_3_even_if_error_is_caught(
    dshsim, write_plugin, call_expression, expected_text
):
    plugin = write_plugin(f"export async function apply(ctx) {{ try {{ await {call_expression}; }} catch {{}} }}")
    run = dshsim("doctor", plugin, *build_host_options("snapshot"))
    assert run.exit_code == 3
    assert expected_text in run.output
    assert "Try the real release: --host real:0.1.2rc1" in run.output


@pytest.mark.node
@pytest.mark.parametrize(
    ("variation", "expected_output"),
    [("is missing", "undefined"), ("throws", "the scenario makes this member throw"), ("returns no array", "{}")],
)
def test_vary_overrides_one_host_member(js_world, variation, expected_output):
    plugin_source = """const inspect = ctx.sessionController.inspect?.bind(ctx.sessionController);
        console.log(inspect ? await failure(() => console.log(inspect('x'))) ?? '' : 'undefined');"""
    world = js_world(plugin_source, inject=["sessionController"], host="snapshot")
    world.vary("sessionController.inspect", variation)
    world.wait()
    assert f"stdout: {expected_output}" in [entry.text for entry in world.kernel.trace.entries]


@pytest.mark.real_host
def test_invalid_variation_raises_with_reason(open_world):
    with pytest.raises(UsageError, match=r'Did you mean "session\.snapshotEvents"'):
        open_world().vary("session.snapshotEvent", "throws")
    with pytest.raises(NotApplicable, match="has no sessionController"):
        open_world().vary("sessionController.inspect", "throws")
    with pytest.raises(NotApplicable, match="real host"):
        open_world(host="real:0.1.2rc1").vary("session.snapshotEvents", "throws")
    world = open_world(host="snapshot")
    world.user("Ann").send(Ask("Why?"))
    with pytest.raises(UsageError, match="after the host has started"):
        world.vary("session.snapshotEvents", "throws")


@pytest.mark.node
def test_listener_of_unsimulated_event_raises_could_not_run(js_world):
    world = js_world("ctx.on('llm/stream', (_, next) => next());", host="format-v4")
    with pytest.raises(CouldNotRun, match="llm/stream"):
        world.web.send()


@pytest.mark.node
@pytest.mark.parametrize("name", [name for name in find_reproductions() if name != "session-list-slow"])
def test_incident_is_reproduced(dshsim, name):
    """`name` excludes `session-list-slow`, which the MCP role's scenario tests run with duration assertions."""
    run = dshsim("repro", name)
    assert run.exit_code == 0
    assert "Reproduced. With the mistake" in run.output


@pytest.mark.node
def test_dsh_im_70_fails_four_cases_and_passes_on_older_host(dshsim):
    assert "4 of 8 cases fail (on both, snapshot). Without it, 8 of 8 pass." in dshsim("repro", "dsh-im-70").output
    older_host_run = dshsim("repro", "dsh-im-70", "--host=events")
    assert (older_host_run.exit_code, "Not reproduced" in older_host_run.output) == (1, True)
    misspelled_run = dshsim("repro", "dsh-im-7")
    assert (misspelled_run.exit_code, 'Did you mean "dsh-im-70"' in misspelled_run.output) == (2, True)


@pytest.mark.node
@pytest.mark.parametrize(
    ("plugin_source", "host", "older_host", "expected_difference"),
    [
        ("ctx.on('agent/request-error', () => {})", "dsh-0.4.0", "dsh-0.3.0", "agent/request-error is never sent"),
        ("ctx.on('agent/request', () => {})", "dsh-0.2.2", "format-v4", "a listener of agent/request cannot change it"),
        ("ctx.get('tools').schemas", "dsh-0.3.0", "dsh-0.2.2", "it reads tools.schemas, which is missing here"),
        (
            f"{NEW_AGENT_EXPRESSION}.session.append('a/b', {{}})",
            "dsh-0.2.2",
            "format-v4",
            "throws during session/created",
        ),
    ],
)
def test_agent_loop_difference_is_reported(js_world, plugin_source, host, older_host, expected_difference):
    world = js_world(plugin_source, host=host)
    world.wait(1)
    lines = list_shape_differences(SHAPES[host], SHAPES[older_host], world.kernel.trace.accessed_names, "")
    assert expected_difference in "\n".join(lines)
