"""Fidelity of token usage, the token meter and the context window: each shape is compared with its real release."""

import pytest

from dshsim import CouldNotRun, Fail, Say, Tool, UsageError, Use, Work
from dshsim.host.releases import RELEASE_VERSIONS, SOURCE_BUILD_VERSIONS
from tests.support.fidelity import mark_releases, open_pair

MODEL_SCRIPTS = {
    "plain": [Say("Hello 世界 😀😀😀.")],
    "fill": [Use(70_000, growth=1000), Tool(), Tool(), Say("Full.")],
    "empty": [Tool(), Use(30_000), Say("Emptied.")],
    "little": [Use(5), Say("Hardly any.")],
    "work": [Work(25, every=10), Say("Worked.")],
    "refused": [Use(50_000, growth=1000), Fail(502, times=2, seconds=7), Say("At last.")],
}

# The simulated host's prompt text differs from DSH's, so `summarizeMeasurement` subtracts its tokens from every count,
# and reports only the kind of an estimated baseline.
PROBE_PRELUDE = """
    const meter = ctx.get('tokenMeter'), id = await newSession(), { session } = ctx.agents.get(id);
    const runTurn = async (text, durationMs = 5000) => (await prompt(id, text), sleep(durationMs));
    const getEvents = (type) => eventsOf(session).filter((event) => event.type === type);
    const getInputTokens = () => getEvents('assistant/message').map((event) => event.data.usage.inputTokens);
    const isHostMessage = ({ type, data }) => type === 'system/message' || (type === 'user/message' && data.source.kind !== 'user');
    const sumTokens = (nodes) => nodes.reduce((total, node) => total + node.tokens, 0);
    function summarizeMeasurement(measurement) {
        const { logRevision, baseline, nodes, surfaceTokens, surfaceDeltaTokens, totalTokens } = measurement, events = eventsOf(session);
        const hostNodes = nodes.filter((node) => isHostMessage(events[node.seq]));
        const stepStartSeq = events.findLast((event) => event.type === 'step/start')?.seq;
        const addedHostTokens = surfaceDeltaTokens >= sumTokens(hostNodes) ? sumTokens(hostNodes.filter((node) => node.seq > stepStartSeq)) : 0;
        return {
            keys: Object.keys(measurement), logRevision, baseline: baseline.kind === 'estimated' ? 'estimated' : baseline,
            nodes: nodes.map((node) => (hostNodes.includes(node) ? node.seq : node)), surface: surfaceTokens - sumTokens(hostNodes),
            added: surfaceDeltaTokens - addedHostTokens, addsUp: totalTokens === baseline.tokens + surfaceDeltaTokens,
        };
    }
"""


def compare_with_prelude(pair, body):
    return pair.compare(PROBE_PRELUDE + body, MODEL_SCRIPTS)


def test_scripted_usage_persists_across_turns_of_one_session(pair):
    rows = compare_with_prelude(
        pair,
        """for (const text of ['plain', 'fill', 'plain', 'empty', 'plain']) await runTurn(text);
        see('inputs', getInputTokens()); see('usage', getEvents('assistant/message').at(-1).data.usage);
        const otherId = await newSession(); await prompt(otherId, 'plain'); await sleep(3000);
        see('other', eventsOf(ctx.sessions.get(otherId)).findLast((event) => event.data.usage).data.usage.inputTokens);""",
    )
    assert dict(rows)["inputs"] == [100, 70_000, 71_000, 72_000, 73_000, 74_000, 30_000, 30_000]
    assert dict(rows)["other"] == 100


def test_work_and_failures_take_their_scripted_duration(pair):
    rows = compare_with_prelude(
        pair,
        """const getDurations = (from, to) => getEvents(to).map((event, index) => Math.round((event.time - getEvents(from)[index].time) / 1000));
        await runTurn('work', 30_000); see('steps', getDurations('step/start', 'step/end'));
        await runTurn('refused', 30_000);
        const start = getEvents('turn/start').at(-1).time;
        see('refusals', getEvents('llm/retry').map((event) => Math.floor((event.time - start + 100) / 1000)));
        see('input', getInputTokens().at(-1));""",
    )
    assert dict(rows) == {"steps": [10, 10, 5, 1], "refusals": [7, 14], "input": 50_000}


def test_script_matching_prefers_prefix_over_quoted_prompt(pair):
    rows = compare_with_prelude(
        pair,
        """await runTurn('fill, after "empty"'); await runTurn('[wrapped] fill, after "empty"'); await runTurn('fill again');
        see('inputs', getInputTokens());""",
    )
    assert dict(rows)["inputs"] == [70_000, 71_000, 72_000, 73_000, 30_000, 70_000, 71_000, 72_000]


def test_measurement_at_pre_step_and_turn_stopping_matches_release(pair):
    rows = compare_with_prelude(
        pair,
        """const recordState = (label, { agent }) => see(label, {
            measure: summarizeMeasurement(agent.ctx.get('tokenMeter').measure(agent.session)), header: session.requestHeader(),
            context: session.requestContext(), log: eventsOf(session).map((event) => event.type).join(' '),
        });
        ctx.on('agent/pre-step', (step, next) => (recordState('pre-step', step), next()));
        ctx.on('agent/turn-stopping', (turn) => recordState('stopping', turn));
        await runTurn('fill'); await runTurn('plain');""",
    )
    assert [label for label, _ in rows] == [*["pre-step"] * 3, "stopping", "pre-step", "stopping"]
    assert [state["measure"]["baseline"]["tokens"] for _, state in rows] == [0, 70_010, 71_010, 72_010, 72_010, 73_010]
    assert rows[0][1].keys() == {"measure", "log"}


def test_baseline_falls_back_from_usage_to_estimate(pair):
    rows = compare_with_prelude(
        pair,
        """const recordEstimate = (label, header) => {
            const { baseline, surfaceTokens, surfaceDeltaTokens } = meter.measure(session, header);
            const { system, tools } = header ?? session.requestHeader();
            const headerTokens = sumTokens([system, tools && JSON.stringify(tools)].filter(Boolean).map((text) => ({ tokens: Math.ceil(text.length / 4) + 4 })));
            see(label, [baseline.kind, baseline.tokens + surfaceDeltaTokens - surfaceTokens - headerTokens]);
        };
        await runTurn('little'); recordEstimate('usage below the estimate');
        await runTurn('fill'); recordEstimate('another header', { config: { provider: 'p', model: 'm' } });
        see('the same header', meter.measure(session, structuredClone(session.requestHeader())).baseline.kind);""",
    )
    assert [value for _, value in rows] == [["estimated", 0], ["estimated", 0], "usage"]


def test_replaced_range_is_removed_from_measurement(pair):
    rows = compare_with_prelude(
        pair,
        """await runTurn('fill');
        const initialMeasurement = meter.measure(session), seqs = initialMeasurement.nodes.slice(-5).map((node) => node.seq);
        const [start, end] = session.header.version >= 3 ? ['startSeq', 'endSeq'] : ['start', 'end'];
        const surfaceOp = { op: 'replace', [start]: seqs[0], [end]: seqs.at(-1) };
        session.append('user/message', message('In short.'), { surfaceOp, sourceEventSeqs: seqs });
        see('after', summarizeMeasurement(meter.measure(session))); see('before', summarizeMeasurement(initialMeasurement));""",
    )
    assert dict(rows)["after"]["added"] < 0
    assert len(dict(rows)["before"]["nodes"]) == len(dict(rows)["after"]["nodes"]) + 4


def test_message_estimates_match_release(pair):
    compare_with_prelude(
        pair,
        """const text = { type: 'text', text: '你好 😀😀😀' }, call = { type: 'tool-call', id: 'a', name: 'write', arguments: '{"a":1}' };
        for (const role of ['user', 'system']) for (const content of [[], [text, text], [call, { ...text, type: 'reasoning' }], [{ type: 'other', é: '😀\\n' }]])
            see(role, meter.estimateMessage({ role, content }));""",
    )


def test_context_projections_match_release(pair):
    rows = compare_with_prelude(
        pair,
        """function recordState(label) {
            const { contextPressure, contextBreakdown } = ctx.get('sessionProjections').snapshot(session).values;
            const { systemTokens, toolsTokens, messageTokens } = contextBreakdown;
            const { baseline } = meter.measure(session, { ...session.requestHeader(), config: {} });
            see(label, [contextPressure, [systemTokens, toolsTokens].map(Boolean), baseline.tokens - systemTokens - toolsTokens - messageTokens]);
        }
        recordState('blank');
        ctx.on('agent/pre-step', ({ turn, step }, next) => (turn === 1 && step > 1 && recordState('step'), next()));
        await runTurn('fill'); recordState('filled');
        ctx.systemPrompt.section({ name: 'more', order: 5, text: 'A longer prompt.' });
        await runTurn('plain'); recordState('with another prompt');""",
    )
    pressure, _, unaccounted_tokens = dict(rows)["filled"]
    context_window = 2**20 if pair.release in SOURCE_BUILD_VERSIONS else 1_000_000
    assert pressure == {"contextWindow": context_window, "pressureTokens": 72_000, "projectedTokens": 72_010}
    assert unaccounted_tokens == 0


@pytest.mark.parametrize("release", mark_releases(RELEASE_VERSIONS))
def test_declared_model_and_session_usage_persist_across_restart(release):
    body = """const { provider, model } = ctx.agentDefaultModel.currentSelection(), legacyApi = ctx.get('apiProxy');
        see('listed', await ctx.llm.listModels(provider)); see('info', await ctx.llm.resolveModelInfo(provider, model));
        see('unlisted', await ctx.llm.resolveModelInfo(provider, 'deepseek-v4-pro'));
        see('catalog', legacyApi ? (await legacyApi.llm.models({ rpcId: 'a', payload: {} })).result : await gateway(ctx.get('modelController') ? 'models/catalog' : 'session/modelCatalog', {}));
        const fs = await load('node:fs'), home = process.env.DSH_HOME;
        see('files', fs.readdirSync(home).filter((name) => name.startsWith('settings')).map((name) => [name, fs.readFileSync(`${home}/${name}`, 'utf8')]));
        const storedId = (await ctx.sessionQuery.listSessions())[0]?.header.id, id = storedId ?? await newSession();
        await prompt(id, storedId ? 'plain' : 'fill'); await sleep(5000);
        const session = ctx.sessions.get(id);
        see('context', session.requestContext()); see('header', session.requestHeader());
        see('baseline', ctx.get('tokenMeter').measure(session).baseline.tokens);"""
    with open_pair(release) as pair:
        worlds = [side.world for side in pair.sides]
        for world in worlds:
            world.host.declare_model("small", 8000)
            world.host.declare_model("vendor/large-1.5", 200_000)
        before_restart = dict(pair.compare(body, MODEL_SCRIPTS))
        for world in worlds:
            world.restart_host()
        after_restart = dict(pair.compare(body))
    assert after_restart["context"] == {
        "provider": "deepseek-official",
        "model": "vendor/large-1.5",
        "contextWindow": 200_000,
    }
    assert "- id: vendor/large-1.5\n    contextWindow: 200000\n" in after_restart["files"][0][1]
    assert (before_restart["baseline"], after_restart["baseline"]) == (72_010, 73_010)


def test_python_subject_accesses_token_meter_through_agent(open_world):
    world, totals = open_world(host="format-v3"), []

    def record_total_tokens(turn):
        agent = turn["agent"]
        totals.append(agent.ctx.get("tokenMeter").measure(agent.session)["totalTokens"])

    world.start()
    world.ctx.on("agent/turn-stopping", record_total_tokens)
    world.web.send(Use(70_000, growth=500), Work(120), Say("Done."))
    world.wait(130)
    assert totals == [71_010]
    with pytest.raises(UsageError, match="too late"):
        world.host.declare_model("late", 1000)


@pytest.mark.node
def test_estimating_malformed_message_raises_could_not_run(run_js):
    with pytest.raises(CouldNotRun, match="malformed message"):
        run_js("ctx.tokenMeter.estimateMessage('text');", inject=["tokenMeter"], host="format-v3")


@pytest.mark.parametrize("create_action", [lambda: Use(-1), lambda: Work(60, every=0), lambda: Fail(seconds=300)])
def test_invalid_script_action_raises_usage_error(create_action):
    with pytest.raises(UsageError):
        create_action()
