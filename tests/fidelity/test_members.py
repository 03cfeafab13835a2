"""Fidelity of the host members that current public plugins read, of model error codes and of I/O ordering."""

import pytest

from dshsim import Fail, Say, Tool

pytestmark = pytest.mark.node

MODEL_SCRIPTS = {
    "plain": [Say("Hello world.")],
    "slow": [Say("Hello world.", seconds=1.6)],
    "tool": [Tool(), Say("Done.")],
}
CREATE_AGENT_SOURCE = """
    const { agent, dispose } = await newAgent(), { session, inbox } = agent;
    const runTurn = async (text = 'plain') => (agent.followup(message(text)), sleep(2000));
"""
# A revision is opaque. The projections that depend on the host's prompt text differ by design.
OBSERVE_HELPERS = """
    const summarize = ({ events, projections, revision, data, ...otherFields }) => ({
        ...otherFields, revision: typeof revision, data: typeof data, isFrozen: Object.isFrozen(events),
        events: events.map((event) => event.type), asOfSeq: projections?.asOfSeq,
        values: projections && ['goal', 'title', 'sessionListMetadata'].map((key) => projections.values[key]) });
    const observe = (label, ...args) => attempt(label, () => ctx.sessionQuery.observeSession(...args).then(summarize));
"""

PROBE_BODIES = {
    "inherited-event-count": f"""{CREATE_AGENT_SOURCE}
        await runTurn(); see('new', session.inheritedEventCount); await dispose();
        see('resumed', (await ctx.agents.resume({{ resumeSessionId: agent.id }})).agent.session.inheritedEventCount);""",
    "settings-describe": """
        const { settings } = ctx, z = (await load('@deepseek-ai/schemastery')).default;
        const getRow = (ns, options) => {
            const row = settings.describe(options).find((row) => row.ns === ns);
            return { ...row, schema: Object.values(row.schema.refs).map((node) => [node.type, node.meta]).sort() };
        };
        see('namespaces', settings.describe().map((row) => row.ns).sort());
        see('locale', [getRow('locale'), getRow('locale', { redactSecrets: true }), settings.get?.('locale')]);
        for (const name of ['settings/updated', 'settings/document-updated'])
            ctx.on(name, (...args) => args[0] === 'locale' && see(name, args));
        await attempt('update', () => settings.update('locale', { preference: 'zh' }));
        see('chosen', [getRow('locale'), settings.get?.('locale')]);
        if (!settings.register) return;
        const scope = settings.register('described', z.object({ size: z.number().default(3) }), { base: { size: 4 }, applies: 'restart' });
        see('registered', getRow('described')); await scope.update({ size: 5 }); see('updated', getRow('described'));""",
    "profile-context": """
        const profile = ctx.get('profileContext'), { statSync } = await load('node:fs');
        see('type', typeof profile);
        if (!profile) return;
        for (const key of ['name', 'dir', 'patchPath', 'cwd', 'home', 'runtimeVersion', 'packageManager']) see(key, profile[key]);
        see('is a directory', statSync(profile.dir).isDirectory());""",
    "goals": f"""{CREATE_AGENT_SOURCE}
        const goals = ctx.get('goals');
        for (const argument of [agent, undefined, {{ id: agent.id }}]) await attempt('get', () => goals.get(argument));
        await dispose(); await attempt('disposed', () => goals.get(agent));""",
    "inbox-edits": f"""{CREATE_AGENT_SOURCE}
        const getTexts = () => [inbox.nextTurn, inbox.nextStep].map((queue) => queue.map((item) => item.content[0].text));
        ctx.on('session/event', (_, event) => event.type === 'agent/inbox/spliced' && see('logged', [event.data, getTexts()]));
        for (const name of ['inserted', 'discarded']) ctx.on(`agent/inbox/${{name}}`, ({{ message }}) => see(name, [message, getTexts()]));
        const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((text) => message(text));
        for (const [method, ...args] of [
            ['append', 'next-turn', a], ['prepend', 'next-turn', b], ['append', 'next-step', c], ['append', 'next-step', a],
            ['replace', b.id, d], ['replace', b.id, d], ['replace', d.id, d], ['remove', c.id], ['remove', c.id],
            ['splice', 'next-turn', -1, 5, [b, c]], ['splice', 'next-turn', 9, -1, []], ['splice', 'next-step', 0, 0, [a, a]], ['clear'],
        ]) {{
            await attempt(method, () => inbox[method](...args));
            see('state', [inbox.hasPending, agent.status, inbox === agent.inbox]);
        }}""",
    "inbox-reorder-on-insertion": f"""{CREATE_AGENT_SOURCE}
        const urgentMessage = message('plain'); let isMoved = false;
        ctx.on('agent/inbox/inserted', ({{ message }}) => {{
            if (message.id !== urgentMessage.id || isMoved) return;
            isMoved = true; see('removed', inbox.remove(message.id)); inbox.prepend('next-turn', message);
        }});
        ctx.on('agent/inbox/claimed', ({{ message, turn }}) => see('claimed', [message.content, turn]));
        inbox.append('next-turn', message('tool')); agent.followup(urgentMessage); await sleep(5000);""",
    "projection-cache": f"""{CREATE_AGENT_SOURCE}
        const cache = ctx.get('sessionProjectionCache'), keys = ['sessionListMetadata', 'goal'];
        see('member', typeof cache.cachedSnapshot);
        if (!cache.cachedSnapshot) return;
        const summarize = (snapshot) => snapshot && [snapshot.asOfSeq, Object.keys(snapshot.values).length > 2, keys.map((key) => snapshot.values[key])];
        async function readSnapshot(label, header = session.header) {{
            for (const args of [[keys], [0, keys], [1], [['unknown']]])
                if (Array.isArray(args[0]) || hasOffset) await attempt(label, () => summarize(cache.cachedSnapshot(header, ...args)));
        }}
        let hasOffset = false;
        try {{ cache.cachedSnapshot(session.header); }} catch {{ hasOffset = true; }}
        await readSnapshot('before the write'); await sleep(10); await readSnapshot('new');
        agent.followup(message('slow')); await sleep(500); await readSnapshot('in a turn');
        await sleep(3000); await readSnapshot('after the turn'); await readSnapshot('another lifecycle', {{ ...session.header, createdAt: 1 }});
        await dispose(); await sleep(10); await readSnapshot('disposed'); await readSnapshot('unknown', {{ ...session.header, id: 'unknown' }});""",
    "observe-session": f"""{CREATE_AGENT_SOURCE}
        see('member', typeof ctx.sessionQuery.observeSession);
        if (!ctx.sessionQuery.observeSession) return;
        {OBSERVE_HELPERS}
        await runTurn(); await observe('live', agent.id); await observe('no projections', agent.id, {{ projectionMode: 'none' }});
        const lease = await ctx.sessionQuery.observeSession(agent.id), retainedLease = lease.retain();
        await runTurn('tool'); see('immutable', summarize(lease));
        lease[Symbol.dispose](); await attempt('disposed', () => lease.retain()); see('retained', retainedLease.retain().cursor);
        await dispose(); await sleep(1000); await observe('stored', agent.id, {{ projectionMode: 'all' }});
        await observe('missing', 'missing'); await observe('aborted', agent.id, {{ signal: AbortSignal.abort() }});""",
}


@pytest.mark.parametrize("name", PROBE_BODIES)
def test_member_matches_release(pair, name):
    pair.compare(PROBE_BODIES[name], MODEL_SCRIPTS)


@pytest.mark.parametrize("host", ["format-v4", pytest.param("real:0.2.1rc2", marks=pytest.mark.real_host)])
def test_settings_describe_returns_saved_locale(run_js, host):
    body = "await sleep(100); report(ctx.settings.describe().find((row) => row.ns === 'locale').value);"
    profile = 'setup.files."settings.yaml".locale.preference = "zh"'
    assert run_js(body, inject=["settings"], profile=profile, host=host, seconds=1) == [{"preference": "zh"}]


MODEL_ERRORS = [
    *((status, "refused") for status in (400, 401, 402, 403, 404, 408, 413, 422, 429, 500, 503)),
    *((status, "Insufficient Balance") for status in (400, 401, 402, 413, 429, 500)),
    *((status, "This model's maximum context length is 1024 tokens") for status in (400, 402, 413, 422, 429, 500)),
    *((429, text) for text in ("usage_limit_reached", "You exceeded your current quota", "credits depleted")),
    *((429, text) for text in ("out of budget", "余额insufficient quota", "quota", "insufficient_balances")),
    *((400, text) for text in ("context_length_exceeded", "messages are too long for the model's context")),
    *((400, text) for text in ("Prompt is too large for this model", "input of 9 tokens exceeds the context")),
    *((400, text) for text in ("context", "subcontext_length_exceeded", "")),
]


def test_model_error_codes_and_retries_match_release(pair):
    # These three releases share their error classification code with 0.1.5rc1, so a sample is sufficient.
    model_errors = (
        [(402, "Insufficient Balance"), (429, "refused")]
        if pair.release in ("0.1.0-rc.8", "0.1.2a3", "0.1.2rc1")
        else MODEL_ERRORS
    )
    scripts = {
        f"refusal {index}.": [Fail(status, times=1, message=text), Say("Done.", seconds=0)]
        for index, (status, text) in enumerate(model_errors)
    }
    body = f"""
        for (let index = 0; index < {len(model_errors)}; index++) {{
            const {{ agent, dispose }} = await newAgent();
            agent.followup(message(`refusal ${{index}}.`)); await agent.whenIdle();
            const findData = (type) => eventsOf(agent.session).find((event) => event.type === type)?.data;
            see('retried, ended', [findData('llm/retry')?.failure, findData('turn/end').reason]);
            await dispose();
        }}"""
    outcomes = [outcome for _, outcome in pair.compare(body, scripts)]
    assert outcomes[model_errors.index((402, "Insufficient Balance"))][1]["error"]["code"] == "QUOTA"
    assert outcomes[model_errors.index((429, "refused"))][0]["code"] == "RATE_LIMIT"


# A chain of file operations runs concurrently with the host. `mark` records each event with the number of operations
# completed since the previous event.
IO_COUNTER_SOURCE = f"""{CREATE_AGENT_SOURCE}
    const {{ stat }} = await load('node:fs/promises'), MAX_COUNT = 50;
    let count = 0, isRunning = false, marks = [];
    async function runChain() {{ for (isRunning = true; count < MAX_COUNT; count++) await stat('.'); isRunning = false; }}
    function mark(label) {{ marks.push(count ? `${{count}} ${{label}}` : label); count = 0; if (!isRunning) runChain(); }}
    async function measure(action) {{
        await sleep(777); marks = []; count = 0; mark('call'); await action(); mark('done');
        return marks;
    }}
"""


def test_plugin_io_interleaves_with_a_turn_as_on_release(pair):
    body = f"""{IO_COUNTER_SOURCE}
        await sleep(10); await runTurn();
        ctx.on('session/event', (source, event) => source === session && mark(event.type));
        for (const name of ['agent/pre-step', 'agent/request', 'tools/execute'])
            for (const prepend of [true, false]) ctx.on(name, (...args) => (mark(`${{name}} ${{prepend}}`), args.at(-1)()), {{ prepend }});
        see('turn', await measure(() => (agent.followup(message('tool')), agent.whenIdle())));
        agent.followup(message('slow'));
        see('cancel', await measure(() => (agent.cancel({{ kind: 'user' }}), mark(agent.status), agent.whenIdle())));
        agent.followup(message('slow'));
        see('immediate', await measure(() => (agent.cancel({{ kind: 'user' }}), new Promise(setImmediate))));"""
    values_by_label = dict(pair.compare(body, MODEL_SCRIPTS))
    assert {"6 agent/pre-step false", "step/start", "agent/request true"} <= {*values_by_label["turn"]}
    assert {"running", "turn/end", "done"} <= {*values_by_label["cancel"]}


def test_host_calls_yield_to_plugin_io_only_where_release_does(pair):
    body = f"""{IO_COUNTER_SOURCE}
        await runTurn();
        for (const [label, action] of Object.entries({{
            create: () => newAgent(),
            'read live': () => ctx.sessionQuery.readSession(agent.id),
            'flush nothing': () => ctx.sessions.flush(session),
            flush: () => (inbox.append('next-turn', message('plain')), ctx.sessions.flush(session)),
            list: () => ctx.sessionQuery.listSessions(),
            dispose: async () => (inbox.clear(), await ctx.sessions.flush(session), mark('flushed'), dispose()),
            'read stored': () => ctx.sessionQuery.readSession(agent.id),
            resume: () => ctx.agents.resume({{ resumeSessionId: agent.id }}),
            'resolve credential': () => ctx.credentials.resolve('IO_PROBE'),
            'set credential': () => ctx.credentials.set('IO_PROBE', 'value'),
            'update settings': () => ctx.settings.update('locale', {{ preference: 'en' }}),
            'create workspace': () => ctx.workspaceRegistry.create(process.cwd()),
        }})) see(label, (await measure(action)).at(-1) !== 'done');"""
    values_by_label = dict(pair.compare(body, MODEL_SCRIPTS))
    assert (values_by_label["read stored"], values_by_label["read live"]) == (True, False)
