"""The MCP client, run against a JavaScript plugin whose tool and field names differ from the reference plugin's."""

import functools
import re

import pytest

from dshsim import NeedApproval, Say
from dshsim.errors import NotApplicable, SubjectFault
from dshsim.roles.registry import ROLES
from tests.support.command import run_dshsim
from tests.support.paths import REPOSITORY_ROOT
from tests.support.scenarios import run_role_cases

# Unlike the reference plugin, this plugin has MCP sessions, responds with event streams, and reads `session.log`.
PLUGIN_SOURCE = r"""
import { createHmac, randomUUID } from 'node:crypto';
import { stat, writeFile } from 'node:fs/promises';
import http from 'node:http';
export const inject = ['agents'];
export function apply(ctx, { hasRace, key, isStale }) {
  const runTask = async ({ job, cwd }) => {
    const agentOptions = { provider: 'deepseek-official', model: 'deepseek-v4-pro' };
    const { agent } = await ctx.agents.create({ sessionId: randomUUID(), meta: { cwd }, agentOptions });
    const content = [{ type: 'text', text: job }];
    agent.followup({ id: randomUUID(), role: 'user', content, source: { kind: 'user' } });
    await agent.whenIdle();
    const messages = agent.session.log.filter(({ type }) => type === 'assistant/message');
    return { sessionId: agent.id, output: messages.map(({ data }) => data.message.content[0].text).join() };
  };
  const tools = {
    run_job: runTask,
    queue_job(args) {
      const taskId = randomUUID();
      runTask(args).then((result) => {
        const [body, time] = [JSON.stringify({ taskId, status: 'finished', result }), isStale ? 1 : Date.now()];
        const headers = { 'x-at': time, 'x-mac': createHmac('sha256', key).update(`${body}@${time}`).digest('hex') };
        return fetch(args.callback.url, { method: 'POST', headers, body });
      });
      return { taskId };
    },
    async put({ path, content }) {
      if (hasRace && (await stat(path).catch(() => null))) return { error: 'EEXIST' };
      return writeFile(path, content, { flag: hasRace ? 'w' : 'wx' }).then(() => ({}), () => ({ error: 'EEXIST' }));
    },
    sleep: ({ seconds }) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds, { sleeps: [{ seconds }] })),
    refuse: () => ({ error: 'no' }),
    crash: () => Promise.reject(new Error('boom')),
  };
  const buildResult = (text, isError) => ({ result: { content: [{ type: 'text', text }], isError } });
  const respond = async ({ method, params }) => {
    if (method === 'initialize')
      return { result: { protocolVersion: '2025-06-18', capabilities: {}, serverInfo: { name: 'x', version: '1' } } };
    if (params.name === 'strict') return buildResult('MCP error -32602: Input validation error', true);
    if (params.name === 'typed') return { result: { ...buildResult('One.').result, structuredContent: { count: 1 } } };
    if (params.name === 'malformed') return { result: { content: 7 } };
    if (!tools[params.name]) return { error: { code: -32602, message: 'Unknown tool' } };
    return Promise.resolve(tools[params.name](params.arguments)).then(
      (value) => buildResult(JSON.stringify(value)),
      (error) => buildResult(error.message, true),
    );
  };
  const session = randomUUID();
  const server = http.createServer(async (req, res) => {
    if ((req.headers['mcp-session-id'] ?? session) !== session) return res.writeHead(404).end();
    if (req.method !== 'POST') return res.writeHead(405).end();
    const message = JSON.parse(Buffer.concat(await req.toArray()));
    if (message.id === undefined) return res.writeHead(202).end();
    if (message.params.name === 'disconnect') return res.destroy();
    res.writeHead(200, { 'content-type': 'text/event-stream', 'mcp-session-id': session }).flushHeaders();
    res.end(`data: ${JSON.stringify({ jsonrpc: '2.0', id: message.id, ...(await respond(message)) })}\n\n`);
  });
  server.listen(7000);
  ctx.effect(() => () => (server.close(), server.closeAllConnections()));
}
"""
PROFILE_TEXT = """
[mcp]
url = "http://127.0.0.1:7000/"
tools = { run = "run_job", queue = "queue_job", write_file = "put" }
names = { task = "job", assistantText = "output", done = "finished" }
settings.callback_secret = "config.key"

[mcp.callbacks]
timestamp_header = "x-at"
signature_header = "x-mac"
signed_text = "{{ body }}@{{ timestamp }}"
signature = "{{ hmac }}"
"""
REFERENCE_PLUGIN = ROLES.get_role("mcp").reference_directory
MANUAL_TEXT = (REPOSITORY_ROOT / "docs/guides/mcp.md").read_text()

run_mcp_cases = functools.partial(run_role_cases, "mcp", host="format-v4")


@pytest.fixture
def world(write_plugin, open_world):
    return open_world(write_plugin(PLUGIN_SOURCE, PROFILE_TEXT), "format-v4")


@pytest.mark.node
def test_call_outcome_distinguishes_each_kind_of_response(world):
    tool_names = "refuse", "strict", "unknown", "crash", "malformed", "disconnect"
    expected_outcomes = ["error", "invalid", "invalid", "exception", "exception", "disconnected"]
    assert [world.mcp.call(tool).outcome for tool in tool_names] == expected_outcomes
    assert world.mcp.call("sleep", {"seconds": 3}).field("sleeps.0.seconds") == 3
    assert world.mcp.call("typed").field("count") == 1
    timed_out_call = world.mcp.call("sleep", {"seconds": 31}, timeout=20)
    assert (timed_out_call.outcome, timed_out_call.seconds, world.now) == ("timeout", 20, 23)
    with pytest.raises(SubjectFault, match="gave no answer after 20 s"):
        timed_out_call.expect_success()
    trace_texts = [entry.text for entry in world.kernel.trace.entries]
    assert {"the client calls crash {}", "crash threw after 0 s: boom"} <= set(trace_texts)


@pytest.mark.node
def test_calls_run_concurrently_and_the_client_survives_a_plugin_reload(world):
    slow_call, quick_call = (world.mcp.send("sleep", {"seconds": seconds}) for seconds in (10, 4))
    assert (quick_call.wait().seconds, slow_call.outcome) == (4, None)
    assert slow_call.wait().seconds == 10
    world.reload()
    assert world.mcp.call("refuse").expect_error() == "no"
    world.finish_case()


@pytest.mark.node
def test_scenarios_use_the_profile_and_skip_unclaimed_tools(write_plugin):
    *passing_results, not_applicable_error = run_mcp_cases(
        "comes-back",
        "is-signed",
        "file-that-exists",
        "of-two-calls",
        "past-the-end",
        plugin=write_plugin(PLUGIN_SOURCE, PROFILE_TEXT),
    )
    assert passing_results == [None] * 4
    assert (type(not_applicable_error), str(not_applicable_error)) == (
        NotApplicable,
        "the profile does not claim mcp.tools.read_file",
    )


@pytest.mark.node
@pytest.mark.parametrize("timestamp_source", ["'yesterday'", "1e300"])
def test_invalid_session_timestamp_is_a_subject_fault(write_plugin, timestamp_source):
    row_expression = f"({{ ...header, updatedAt: {timestamp_source} }})"
    rows_expression = f"(await ctx.get('sessionQuery').listSessions()).map(({{ header }}) => {row_expression})"
    source = PLUGIN_SOURCE.replace(
        "const tools = {", f"const tools = {{ all: async () => ({{ sessions: {rows_expression} }}),"
    )
    profile = PROFILE_TEXT.replace("run =", 'list_sessions = "all", run =')
    [error] = run_mcp_cases("last-written", plugin=write_plugin(source, profile))
    assert re.search(r'the time of its .*\nbut it gave ("yesterday"|1e\+300 ms)$', str(error))


@pytest.mark.node
def test_stale_callback_timestamp_is_detected(write_plugin):
    [error] = run_mcp_cases(
        "is-signed", plugin=write_plugin(PLUGIN_SOURCE, f"setup.config.isStale = true\n{PROFILE_TEXT}")
    )
    assert "its x-at was 1," in str(error)


@pytest.mark.node
@pytest.mark.parametrize("host", ["format-v4", pytest.param("real:0.1.5rc1", marks=pytest.mark.real_host)])
def test_file_creation_race_in_javascript_is_detected(write_plugin, host):
    racy_plugin = write_plugin(PLUGIN_SOURCE, f"setup.config.hasRace = true\n{PROFILE_TEXT}")
    [error] = run_mcp_cases("of-two-calls", plugin=racy_plugin, host=host, watchdog=60)
    assert "expected exactly one call to create" in str(error)


@pytest.mark.node
def test_wrong_url_or_field_name_reports_the_profile_key(write_plugin, open_world):
    world = open_world(write_plugin(PLUGIN_SOURCE, PROFILE_TEXT.replace("7000", "7001")))
    with pytest.raises(SubjectFault, match=r"nothing listened there. Check mcp.url"):
        world.mcp.call("refuse")
    [error] = run_mcp_cases(
        "comes-back", plugin=write_plugin(PLUGIN_SOURCE, PROFILE_TEXT.replace('assistantText = "output",', ""))
    )
    assert re.search(r"assistantText.*mcp\.names", str(error), re.DOTALL)


def test_manual_examples_pass(tmp_path, open_world):
    feature, python_source = (
        re.search(f"```{language}\n(.*?)```", MANUAL_TEXT, re.DOTALL)[1] for language in ("gherkin", "python")
    )
    failing_scenario = feature.replace("Scenario:", "Scenario: Wrongly,").replace("is 2", "is 3").partition("\n\n")[2]
    (tmp_path / "a.feature").write_text(f"{feature}\n{failing_scenario}")
    run = run_dshsim(tmp_path, "run", "--features=a.feature", "--host=snapshot", "--watchdog=60")
    assert list(run.get_case_values("verdict").values()) == ["passed", "failed"]
    exec(python_source, namespace := {})
    namespace["test_a_task"](open_world(REFERENCE_PLUGIN))


def test_shared_mode_lets_either_side_decide_and_withdraws_the_other_prompt(open_world):
    world = open_world(REFERENCE_PLUGIN, "format-v4")
    world.mcp.tasks.run(sessionId="unknown").call.expect_error()
    task = world.mcp.tasks.queue(NeedApproval("ls"), NeedApproval("pwd"), Say("Done."))
    assert world.request_log.open_requests == [task.request]
    world.mcp.approvals.expect_listed()
    world.web.decide(allow=False)
    world.wait()
    world.mcp.approvals.submit_decision(allow=True)
    assert [call.decision for call in task.request.expect_ending().calls] == ["rejected", "allowed-once"]
    assert world.host.web.pending_interactions == []
