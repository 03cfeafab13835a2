"""Fidelity of the in-process agent, session and tool APIs: each shape is compared with its real release."""

import pytest

from dshsim import Ask, NeedApproval, Say, Think, Tool, Work

pytestmark = pytest.mark.node

MODEL_SCRIPTS = {
    "plain": [Think("Let me see."), Say("Hello world.")],
    "slow": [Say("Hello world.", seconds=1.6)],
    "ask": [Ask("Which?", ["a", "b"]), Say("Done.")],
    "approve": [NeedApproval("ls"), Say("Done.")],
    "echo": [Tool("echo", {"text": "hi"}), Say("Done.")],
    "novel": [Tool("never_heard_of", {}), Say("Done.")],
    "read": [Tool(), Say("Done.")],
    "thrice": [Tool(), Tool(), Tool(), Say("Done.")],
    "long": [Work(660), Say("Done.")],
}
CREATE_AGENT_SOURCE = "const { agent, dispose } = await newAgent(); watch();"
TOOL_HELPERS = """
    const createEchoTool = (overrides) => ({
        name: 'echo', description: 'Echo.', parameters: { type: 'object' },
        output: { schema: { type: 'string' }, render: (args, value) => [{ type: 'text', text: value }] },
        execute: async (args, exec) => (see('execute', [args, exec]), `echo: ${args.text}`),
        ...overrides,
    });
    const runTurn = async (agent, text) => (agent.followup(message(text)), agent.whenIdle());
"""

PROBE_BODIES = {
    "lifecycle": """watch();
        const { agent, dispose } = await attempt('create', () => newAgent());
        see('agent', [agent.options, agent.status, agent.session.header, ctx.agents.get(agent.id) === agent]);
        agent.followup(message('plain'));
        see('after followup', [agent.status, agent.session.seq]);
        await agent.whenIdle(); await sleep(2000);
        see('request', [agent.session.requestHeader(), agent.session.requestContext()]);
        await attempt('flush', () => ctx.sessions.flush(agent.session));
        await attempt('create again', () => newAgent({ sessionId: agent.id }));
        await attempt('resume a live one', () => ctx.agents.resume({ resumeSessionId: agent.id }));
        await attempt('dispose', dispose);
        see('gone', [ctx.agents.get(agent.id), ctx.sessions.get(agent.id)]);
        await attempt('flush', () => ctx.sessions.flush(agent.session));
        const resumedHandle = await attempt('resume', () => ctx.agents.resume({ resumeSessionId: agent.id, agentOptions: agent.options }));
        see('header', resumedHandle.agent.session.header);
        resumedHandle.agent.followup(message('plain')); await sleep(2000);""",
    "resume-unknown-session": "await attempt('resume', () => ctx.agents.resume({ resumeSessionId: 'nobody' }));",
    "create-with-stored-session-id": """const { agent, dispose } = await newAgent();
        agent.followup(message('plain')); await sleep(2000); await dispose();
        await attempt('create', () => newAgent({ sessionId: agent.id }));""",
    "resume-after-custom-event": """const { agent, dispose } = await newAgent();
        agent.session.append('probe/note', {}); await sleep(1000); await dispose();
        await attempt('resume', () => ctx.agents.resume({ resumeSessionId: agent.id }));""",
    "no-session-id": "await attempt('create', () => newAgent({ sessionId: undefined }));",
    "message-without-id": f"""{CREATE_AGENT_SOURCE} const {{ id, ...messageWithoutId }} = message('plain');
        agent.followup(messageWithoutId); await sleep(2000);""",
    "event-without-data": f"{CREATE_AGENT_SOURCE} await attempt('append', () => agent.session.append('probe/note'));",
    "unknown-reasoning-effort": f"""{CREATE_AGENT_SOURCE}
        ctx.on('agent/request', async (_, next) => ({{ ...(await next()), reasoningEffort: 'bogus' }}));
        agent.followup(message('plain')); await sleep(2000);""",
    "unbound-methods": f"""{CREATE_AGENT_SOURCE}
        const canCall = (method, ...args) => {{ try {{ return method(...args), true; }} catch {{ return false; }} }};
        see('detached', [canCall(agent.inject, message('plain')), canCall(agent.session.requestHeader), canCall(ctx.agents.list)]);
        see('needs none', canCall(ctx.get('sessionTitle').get, agent.session));
        see('copied', typeof {{ ...agent }}.followup);
        see('wrapped', new Proxy(agent.session, {{}}).requestHeader());""",
    "session-instanceof": f"""{CREATE_AGENT_SOURCE} const {{ Session }} = await import('@deepseek-ai/dsh-session');
        see('instances', Session && [agent.session, agent, {{}}, null].map((value) => value instanceof Session));""",
    "relative-cwd": "await attempt('create', () => newAgent({ meta: { cwd: 'here' } }));",
    "dispose-during-turn": f"{CREATE_AGENT_SOURCE} agent.followup(message('slow')); await sleep(825); await attempt('dispose', dispose);",
    "no-model": """const { agent } = await newAgent({ agentOptions: undefined }); watch();
        agent.followup(message('plain')); await sleep(2000);""",
    "no-cwd": "const { agent } = await newAgent({ meta: {} }); watch(); agent.followup(message('plain')); await sleep(2000);",
    "unknown-provider": """const { agent } = await newAgent({ agentOptions: { provider: 'nobody', model: 'x' } });
        agent.followup(message('plain')); await sleep(2000); see('end', eventsOf(agent.session).findLast((e) => e.type === 'turn/end').data);""",
    "no-preset-no-question-tool": """const { agent } = await newAgent({ setup: undefined }); watch();
        agent.followup(message('ask')); await sleep(3000);""",
    "setup": """
        const otherHandle = await newAgent();
        const { agent } = await newAgent({ setup(agentCtx, secondArgument) {
            const readMemberType = (name) => { try { return typeof agentCtx[name]; } catch (error) { return error.message; } };
            see('setup', [readMemberType('agent'), secondArgument, readMemberType('tools'), readMemberType('credentials'), typeof agentCtx.get('credentials')]);
            agentCtx.on('agent/status', (change) => see('own', change));
            agentCtx.on('session/event', (session, event) => see('own', [session, event.type]));
            agentCtx.on('agent/status', (change) => see('global', change), { global: true });
            agentCtx.effect(() => () => see('effect undone', true));
        } });
        see('scope', (await load('@deepseek-ai/dsh-scope')).scopeOf(agent.ctx));
        otherHandle.agent.followup(message('plain')); await sleep(2000);
        agent.followup(message('plain')); await sleep(2000);""",
    "setup-fails": """watch();
        await attempt('create', () => newAgent({ setup() { throw new Error('no'); } }));
        await attempt('create', () => newAgent({ setup: (agentCtx) => ctx.agentPresets.mount(agentCtx) }));""",
    "created-listener-throws": """ctx.on('agent/created', () => { throw new Error('no'); }); watch();
        await attempt('create', () => newAgent());""",
    "model-selection": """const { installModelSelection } = await load('@deepseek-ai/dsh-agent');
        const selection = { current: { provider: 'deepseek-official', model: 'deepseek-v4-pro', reasoningEffort: 'low' } };
        const { agent } = await newAgent({ agentOptions: {}, setup: (agentCtx) => void installModelSelection(agentCtx, selection) });
        agent.model?.select(selection.current);
        watch(); agent.followup(message('plain')); await sleep(2000);""",
    "agent-model": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} const flashModel = {{ provider: 'deepseek-official', model: 'deepseek-flash' }};
        see('members', [agent.model?.current(), agent.lifetimeSignal]);
        await runTurn(agent, 'plain'); await sleep(2000);
        agent.model?.select(agent.model.current()); agent.model?.select(flashModel); see('selected', agent.model?.current());
        await runTurn(agent, 'plain'); await dispose(); see('lifetime', agent.lifetimeSignal);""",
    "request-listener-changes-model": f"""{CREATE_AGENT_SOURCE}
        ctx.on('agent/request', async (_, next) => ({{ ...(await next()), model: 'other' }}));
        agent.followup(message('plain')); await sleep(2000);""",
    "retry-finished-request": f"""{CREATE_AGENT_SOURCE} let retryCount = 0;
        ctx.on('agent/request-finish', (_, next) => (retryCount++ ? next() : {{ kind: 'retry', beforeResend: () => see('resend', true) }}));
        agent.followup(message('plain')); await sleep(3000);""",
    "pre-step-throws": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} const remove = ctx.on('agent/pre-step', () => {{ throw new Error('no'); }});
        await runTurn(agent, 'plain'); remove(); await runTurn(agent, 'plain');""",
    "append-during-creation": """watch();
        ctx.on('session/created', (session) => void attempt('append', () => session.append('probe/note', {})));
        await newAgent({ setup: (agentCtx, agent = agentCtx.agent) => see('registered', [ctx.sessions.get(agent.id), ctx.agents.get(agent.id)]) });""",
    "append-after-disposal": f"""{CREATE_AGENT_SOURCE} await dispose(); await attempt('append', () => agent.session.append('probe/note', {{}}).type);""",
    "append-batch": f"""{CREATE_AGENT_SOURCE} const {{ session }} = agent; see('has batches', Boolean(agent.model));
        if (agent.model) for (const batch of [[], [['probe/a', {{}}], ['probe/b', {{ n: 1 }}]], [['probe/c', {{}}], ['probe/d']]])
            await attempt('append', () => session.append(batch));
        await attempt('read', () => session.readEvents?.(session.seq - 2));""",
    "replace-tool-during-step": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} const remove = ctx.tools.register(createEchoTool());
        const removeListener = ctx.on('agent/request', (_, next) => (removeListener(), remove(), ctx.tools.register(createEchoTool()), next()));
        await runTurn(agent, 'echo');""",
    "prompt-section-changes": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} let text = 'First.';
        const remove = ctx.systemPrompt.section({{ name: 'probe', order: 1, text: () => text }});
        await runTurn(agent, 'plain'); await sleep(2000);
        text = 'Second.'; await runTurn(agent, 'plain'); remove(); await runTurn(agent, 'plain');""",
    "turn-in-workspace": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} const workspace = await ctx.workspaceRegistry.create(process.cwd());
        await workspace.attachSession(agent.id); await runTurn(agent, 'plain'); await sleep(2000); await runTurn(agent, 'plain');""",
    "recompose": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} await attempt('unknown', () => ctx.agentPresets.recompose(agent.ctx, 'nope').catch(() => 'refused'));
        see('preset', (await ctx.agentPresets.recompose(agent.ctx, 'minimal')).id); await runTurn(agent, 'plain');""",
    "plugin-source": f"""{CREATE_AGENT_SOURCE} agent.followup(message('plain', {{ kind: 'plugin', plugin: 'probe' }})); await sleep(2000);
        await attempt('flush', () => ctx.sessions.flush(agent.session));
        agent.followup(message('plain')); await sleep(2000); await attempt('dispose', dispose);""",
    "custom-source": f"{CREATE_AGENT_SOURCE} agent.followup(message('plain', {{ kind: 'probe' }})); await sleep(2000); agent.followup(message('plain')); await sleep(2000);",
    "inject": f"{CREATE_AGENT_SOURCE} agent.inject(message('aside')); await sleep(1000); agent.followup(message('plain')); await sleep(2000);",
    **{
        f"cancel-with-{name}": f"""{CREATE_AGENT_SOURCE} agent.followup(message('slow')); agent.followup(message('plain')); await sleep(825);
            await attempt('cancel', () => agent.cancel({arguments})); await sleep(3000); see('status', agent.status);"""
        for name, arguments in {
            "user": "{ kind: 'user', extra: 1 }",
            "keep-inbox": "{ kind: 'user' }, { keepInbox: true }",
            "a-string": "'stop'",
            "nothing": "",
        }.items()
    },
    "cancel-before-the-first-chunk": f"""{CREATE_AGENT_SOURCE} agent.followup(message('slow')); await sleep(125);
        agent.cancel({{ kind: 'user' }}); await sleep(2000);""",
    "maintenance": f"""{CREATE_AGENT_SOURCE} const job = agent.runMaintenance(() => sleep(1000)); agent.followup(message('plain'));
        see('status', agent.status); await job; await sleep(2000);""",
    "step-rejected": f"ctx.on('agent/pre-step', () => ({{ kind: 'reject' }})); {CREATE_AGENT_SOURCE} agent.followup(message('plain')); await sleep(2000);",
    "turn-stopping-throws": f"""ctx.on('agent/turn-stopping', () => {{ throw new Error('no'); }});
        {CREATE_AGENT_SOURCE} agent.followup(message('plain')); await sleep(2000);""",
    "append": f"""{CREATE_AGENT_SOURCE} const {{ session }} = agent;
        await attempt('append', () => session.append('probe/note', {{ a: 1 }}));
        await attempt('undefined', () => session.append('probe/note', {{ a: undefined }}));
        await attempt('no marker', () => session.append('user/message', message('x')));
        const log = eventsOf(session);
        see('log', [Object.isFrozen(log), log === eventsOf(session), 'events' in session, session.snapshotEvents?.(1, 3), session.eventAt?.(99)]);""",
    "long-turn": """const { agent } = await newAgent(); agent.followup(message('long')); await agent.whenIdle();
        see('log', eventsOf(agent.session));""",
    "tools": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE}
        await attempt('register', () => ctx.tools.register(createEchoTool()));
        await attempt('again', () => ctx.tools.register(createEchoTool()));
        await attempt('no output', () => ctx.tools.register(createEchoTool({{ name: 'x', output: undefined }})));
        see('found', [ctx.tools.get('echo').name, ctx.tools.get('bash'), ctx.tools.get('bash', agent).name]);
        await runTurn(agent, 'echo');""",
    "agent-scoped-tools": f"""{TOOL_HELPERS} const otherHandle = await newAgent(); {CREATE_AGENT_SOURCE}
        await runTurn(agent, 'plain'); await sleep(2000);
        const remove = agent.ctx.tools.register(createEchoTool());
        await attempt('again', () => agent.ctx.tools.register(createEchoTool()));
        see('visible', [agent, otherHandle.agent].map((targetAgent) => ctx.tools[ctx.tools.getAll ? 'getAll' : 'schemas'](targetAgent).some((tool) => tool.name === 'echo')));
        await runTurn(agent, 'echo'); remove(); await runTurn(agent, 'plain');""",
    "define-tool": f"""{TOOL_HELPERS} const {{ defineTool }} = await load('@deepseek-ai/dsh-tools'); {CREATE_AGENT_SOURCE}
        ctx.tools.register(defineTool(createEchoTool({{ parameters: {{ count: {{ type: 'number', required: true }} }} }})));
        await runTurn(agent, 'echo');""",
    "tool-throws": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} ctx.tools.register(createEchoTool({{ execute() {{ throw Object.assign(new Error('no'), {{ code: 'X' }}); }} }}));
        await runTurn(agent, 'echo');""",
    "tool-output-violates-schema": f"""{TOOL_HELPERS} const {{ agent }} = await newAgent(); ctx.tools.register(createEchoTool({{ execute: () => 7 }}));
        await runTurn(agent, 'echo'); see('error', eventsOf(agent.session).find((event) => event.type === 'tool/result').data.error);""",
    "tool-concludes-turn": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE}
        ctx.tools.register(createEchoTool({{ execute: (args, exec) => (exec.concludeTurn(), 'over') }})); await runTurn(agent, 'echo');""",
    "tool-adds-context": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE}
        ctx.tools.register(createEchoTool({{ execute: (args, exec) => (exec.deferContext(message('more', {{ kind: 'probe' }})), 'ok') }}));
        await runTurn(agent, 'echo');""",
    "unregistered-tool": f"{TOOL_HELPERS} {CREATE_AGENT_SOURCE} await runTurn(agent, 'novel');",
    "repeated-calls": f"{TOOL_HELPERS} {CREATE_AGENT_SOURCE} await runTurn(agent, 'thrice');",
    "tool-pre-execute-decisions": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} let decision;
        ctx.on('tools/pre-execute', () => decision); ctx.on('approval/request', () => 'rejected', {{ prepend: true }});
        for (decision of [{{ kind: 'deny', reason: 'no' }}, {{ kind: 'ask', reason: 'sure?' }}]) await runTurn(agent, 'read');
        decision = {{ kind: 'allow' }}; ctx.tools.guard(() => 'guarded'); await runTurn(agent, 'read');""",
    "system-prompt": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE}
        ctx.systemPrompt.context({{ name: 'probe', order: 1, text: (context) => (see('context', context), 'Context.') }});
        await attempt('again', () => ctx.systemPrompt.context({{ name: 'probe', order: 1, text: '' }}));
        await attempt('no order', () => ctx.systemPrompt.section({{ name: 'probe', text: '' }}));
        await runTurn(agent, 'plain'); await sleep(2000);
        ctx.systemPrompt.section({{ name: 'probe', order: 1, text: 'On {{{{model}}}}.' }}); await runTurn(agent, 'plain');
        agent.ctx.systemPrompt.section({{ name: 'bad', order: 1, text: '{{{{cwd}}}} {{{{nope}}}}' }}); await runTurn(agent, 'plain');""",
    "approval-policy": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE}
        await attempt('outside a turn', () => ctx.approval.request({{ agent, toolName: 'x' }}));
        await attempt('never', () => ctx.approval.setPolicy(agent, 'never')); await runTurn(agent, 'approve');""",
    "listener-order": f"""{CREATE_AGENT_SOURCE} const addListener = (name, options) => ctx.on('approval/request', (request, next) => (see(name, true), next()), options);
        addListener('appended'); addListener('true', true); addListener('prepended', {{ prepend: true }}); addListener('global', {{ global: true }});
        agent.followup(message('approve')); await sleep(2000); agent.cancel({{ kind: 'user' }}); await sleep(100);""",
    "direct-ask-call": """
        await attempt('no questions', () => ctx.userQuestions.ask({ questions: [] }));
        await attempt('no agent', () => ctx.userQuestions.ask({ questions: [{ id: 'q', question: 'Why?' }] }));
        await attempt('provider', () => ctx.userQuestions.registerProvider({}));""",
    "wrapped-ask-method": f"""{TOOL_HELPERS} {CREATE_AGENT_SOURCE} const service = ctx.userQuestions, {{ ask }} = service;
        service.ask = async (request) => (see('wrapped', request), {{ answers: [{{ id: 'q1', selected: ['b'] }}] }});
        await runTurn(agent, 'ask'); service.ask = ask;""",
}


@pytest.mark.parametrize("case", PROBE_BODIES)
def test_agent_api_matches_release(pair, case):
    pair.compare(PROBE_BODIES[case], MODEL_SCRIPTS)
