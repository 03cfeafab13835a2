"""Fidelity of the session API (gateway, controller and legacy API): each shape is compared with its real release."""

import pytest

from dshsim import Ask, Fail, NeedApproval, Say, Think, Tool
from dshsim.errors import CouldNotRun
from dshsim.host.releases import RELEASE_VERSIONS, RELEASES_BY_VERSION
from tests.support.fidelity import mark_releases

pytestmark = pytest.mark.node

MODEL_SCRIPTS = {
    "plain": [Think("Let me see."), Say("Hello world.")],
    "slow": [Say("Hello world.", seconds=1.6)],
    "wordy": [Say("many  words " * 20)],
    "read": [Tool(), Say("Done.")],
    "ask": [Ask("Which?", ["a", "b"]), Say("Done.")],
    "approve": [NeedApproval("ls"), Say("Done.")],
    "refused": [Fail(401)],
    "overloaded": [Fail(503)],
}

# `normalize` drops contextBreakdown and contextPressure.projectedTokens, which depend on the host's prompt text and so
# differ by design. It also rounds durations, because those of real DSH can deviate by a millisecond.
# `recordListing` keeps only the given session ids, because the hosts persist between test cases.
PROBE_PRELUDE = """
    const legacyApi = ctx.get('apiProxy'), controller = ctx.get('sessionController'), signal = new AbortController().signal;
    const normalize = (value) => JSON.parse(JSON.stringify(value), (key, field) =>
        ['contextBreakdown', 'projectedTokens'].includes(key) ? undefined : key.endsWith('Ms') ? Math.round(field / 50) * 50 : field);
    const buildContent = (text) => [{ type: 'text', text }];
    async function callApi(method, request, rpcId = crypto.randomUUID()) {
        const [namespace, name] = method.includes('/') ? method.split('/') : ['session', method];
        if (legacyApi) {
            const { result } = await legacyApi[namespace === 'session' ? 'sessions' : namespace][name]({ rpcId, payload: request });
            return result.ok ? result.value : result;
        }
        if (name === 'prompt') request = { requestId: rpcId, mode: 'queue', ...request };
        return gateway(`${namespace}/${name}`, { [name === 'list' ? '_request' : 'request']: request });
    }
    const attemptCall = (method, ...args) => attempt(method, () => callApi(method, ...args));
    const runTurn = async (id, promptText) => (await prompt(id, promptText), sleep(3000));
    const recordEvents = (id, ...types) => see('log', eventsOf(ctx.sessions.get(id))
        .filter((event) => types.includes(event.type)).map((event) => [event.seq, event.type, event.data]));
    const recordListing = async (...ids) =>
        see('list', normalize((await callApi('list', {})).items.filter((item) => ids.includes(item.sessionId))));
    async function createStoredSession(promptText, options) {
        const { agent, dispose } = await newAgent(options);
        if (promptText) agent.followup(message(promptText));
        await sleep(3000); await dispose(); await sleep(1000);
        return agent.id;
    }
    const pageMethod = controller?.events ? 'events' : 'page';
    const buildAddress = (sessionId) => ({ kind: 'session', sessionId });
    const flashModel = { provider: 'deepseek-official', model: ctx.agentDefaultModel.currentSelection().model };
    const proModel = { ...flashModel, model: 'deepseek-v4-pro' }, cwd = process.cwd();
"""
RESTORE_DEFAULT_MODEL_SOURCE = "await ctx.agentDefaultModel.saveSelection(flashModel);"

COMMON_CASES = {
    "list-without-live-agent": "await recordListing(await createStoredSession('plain'));",
    "create": """const { sessionId } = await attemptCall('create', {}), agent = ctx.agents.get(sessionId);
        see('agent', [agent.options, agent.session.header]);
        await attemptCall('create', { sessionId }); await attemptCall('create', { sessionId, cwd: `${cwd}/other` });
        await attemptCall('create', { sessionId, agentPreset: 'minimal' }); recordEvents(sessionId, 'agent-preset/selected');
        await runTurn(sessionId, 'plain'); await attemptCall('create', { sessionId });
        await attemptCall('create', { sessionId: 'mine', cwd: `${cwd}/new/folder`, agentPreset: 'minimal' });
        see('folder', (await load('node:fs')).existsSync(`${cwd}/new/folder`));
        await attemptCall('create', { agentPreset: 'nothing' }); await attemptCall('create', { sessionId: 'near', cwd: 'here' });
        see('relative cwd', ctx.sessions.get('near')?.header);
        see('twice at once', await Promise.all([0, 1].map(() => callApi('create', { sessionId: 'twice' }))));""",
    "create-with-existing-id": """
        for (const sessionId of [await createStoredSession('plain'), await createStoredSession(), (await newAgent()).agent.id, (await newAgent({ meta: {} })).agent.id]) {
            await attemptCall('create', { sessionId, cwd: `${cwd}/other`, agentPreset: 'minimal' });
            await attemptCall('create', { sessionId, agentPreset: 'minimal' }); await attemptCall('create', { sessionId });
            see('live', ctx.agents.get(sessionId));
        }""",
    "workspaces": """const path = `${cwd}/project`; (await load('node:fs')).mkdirSync(path);
        const { workspaceId } = (await attemptCall('workspace/create', { path })).workspace;
        await attemptCall('workspace/create', { path: `${cwd}/missing` });
        const { sessionId } = await attemptCall('create', { workspaceId }); await attemptCall('create', { workspaceId, sessionId });
        await attemptCall('create', { workspaceId, sessionId: (await callApi('create', { cwd: path })).sessionId });
        await attemptCall('create', { workspaceId: 'nowhere' }); await attemptCall('create', { workspaceId, cwd });
        await attemptCall('workspace/create', { path });
        if (legacyApi) await attemptCall('workspace/list', {});
        else for await (const frame of await gateway('workspace/follow', {}, 'stream')) { see('frame', frame); break; }""",
    "queue-steer-cancel": """const sessionId = await newSession();
        await attemptCall('cancel', { sessionId }); await prompt(sessionId, 'slow');
        see('status', ctx.agents.get(sessionId).status); await sleep(450); await recordListing(sessionId);
        await prompt(sessionId, 'plain'); await prompt(sessionId, 'plain too', 'steer'); await sleep(5000);
        await prompt(sessionId, 'slow'); await sleep(450); await prompt(sessionId, 'plain');
        await attemptCall('cancel', { sessionId }); await sleep(3000);
        recordEvents(sessionId, 'agent/inbox/spliced', 'turn/end'); await recordListing(sessionId);""",
    "prompt-edge-cases": """const sessionId = await newSession();
        for (const delayMs of [0, 3000, 3000]) { await attemptCall('prompt', { sessionId, content: buildContent('plain') }, 'same'); await sleep(delayMs); }
        for (const content of [[], buildContent(' '), [{ type: 'text', text: 'plain', extra: 1 }]]) {
            await attemptCall('prompt', { sessionId, content }); await sleep(3000);
        }
        for (const clientTimeZone of ['UTC', 'Asia/Shanghai', 'asia/shanghai', 'Etc/UTC', 'CST', 'No/Where', '']) {
            await attemptCall('prompt', { sessionId, content: buildContent('plain'), clientTimeZone }); await sleep(3000);
        }
        see('prompts', eventsOf(ctx.sessions.get(sessionId)).flatMap((event) => event.data.inserted ?? []));
        await callApi('selectModel', { sessionId, ...proModel });
        await attemptCall('prompt', { sessionId, content: [{ type: 'image', mediaType: 'image/png', data: 'AAAA' }] });"""
    + RESTORE_DEFAULT_MODEL_SOURCE,
    "unknown-and-subagent-sessions": """
        const childId = (await newAgent({ meta: { cwd, origin: 'subagent' } })).agent.id;
        for (const sessionId of ['nobody', childId, await createStoredSession('', { meta: {} })]) {
            await attemptCall('prompt', { sessionId, content: buildContent('plain') }); await attemptCall('cancel', { sessionId });
            await attemptCall('rename', { sessionId, title: 'x' }); await attemptCall('selectModel', { sessionId, ...proModel });
            await attempt('commands', () => gateway('commands/list', { agentId: sessionId }));
            if (!legacyApi) await attemptCall(pageMethod, { address: buildAddress(sessionId), throughSeq: -1 });
        }
        await attemptCall('create', { sessionId: childId }); await recordListing(childId);""",
    "resume": """const sessionId = await createStoredSession('plain'), blankId = await createStoredSession();
        await recordListing(sessionId, blankId); await attemptCall('cancel', { sessionId });
        await Promise.all([prompt(sessionId, 'plain'), prompt(sessionId, 'plain')]); await sleep(5000);
        see('options', ctx.agents.get(sessionId).options);
        recordEvents(sessionId, 'session/end-seed', 'request/header', 'turn/end'); await recordListing(sessionId, blankId);""",
    "log-with-custom-event": """const { agent, dispose } = await newAgent(), sessionId = agent.id;
        agent.session.append('own/note', {}); agent.followup(message('plain')); await sleep(3000); await dispose();
        // The error message ends with the log path, which contains the name of the temporary directory.
        const summarizeError = ({ error, name, code, message } = {}) => error ? summarizeError(error) : [name, code, message?.split('(raw log')[0]];
        for (const [method, request] of [['prompt', { sessionId, content: buildContent('plain') }], ['create', { sessionId }],
                legacyApi ? ['history', { sessionId }] : [pageMethod, { address: buildAddress(sessionId), throughSeq: 0 }]])
            see(method, await callApi(method, request).then(summarizeError, summarizeError));
        if (controller?.inspect) see('inspect', await controller.inspect(sessionId).catch(summarizeError));""",
    "rename": """const sessionId = await newSession();
        await attemptCall('rename', { sessionId, title: '  A   name ' }); await attemptCall('rename', { sessionId, title: ' ' });
        await runTurn(sessionId, 'plain'); recordEvents(sessionId, 'session/title');""",
    "select-model": """const sessionId = await newSession(), idleSessionId = await newSession();
        await runTurn(sessionId, 'plain'); await runTurn(sessionId, 'plain');
        for (const selection of [proModel, { ...proModel, reasoningEffort: 'low' }, flashModel, flashModel]) {
            await attemptCall('selectModel', { sessionId, ...selection }); await recordListing(sessionId);
            await runTurn(sessionId, 'read');
        }
        for (const selection of [{ provider: 'nobody' }, { model: 'unlisted' }, { reasoningEffort: 'extreme' }])
            await attemptCall('selectModel', { sessionId, ...proModel, ...selection });
        await callApi('selectModel', { sessionId, ...proModel, reasoningEffort: 'max' }); await runTurn(idleSessionId, 'plain');
        see('options', ctx.agents.get(await newSession()).options);
        for (const id of [sessionId, idleSessionId]) recordEvents(id, 'model/selection', 'request/header', 'request/context', 'user/message');"""
    + RESTORE_DEFAULT_MODEL_SOURCE,
    "agent-model": """const { agent, dispose } = await newAgent(), { model } = agent, apiAgent = ctx.agents.get(await newSession());
        see('present', Boolean(model));
        if (!model) return;
        const recordState = () => see('current', [agent.model.current(), apiAgent.model.current()]);
        recordState(); await ctx.agentDefaultModel.saveSelection({ ...proModel, reasoningEffort: 'low' }); recordState();
        for (const selection of [flashModel, flashModel, { ...flashModel, reasoningEffort: 'max', more: 1 }]) {
            await attempt('select', () => model.select(selection)); recordState(); await runTurn(agent.id, 'plain'); recordState();
        }
        await attempt('select nothing', () => model.select());
        await dispose(); const resumedHandle = await ctx.agents.resume({ resumeSessionId: agent.id, agentOptions: proModel });
        see('resumed', resumedHandle.agent.model.current());
        see('no options', (await newAgent({ agentOptions: {} })).agent.model.current());
        recordEvents(agent.id, 'model/selection', 'request/header');"""
    + RESTORE_DEFAULT_MODEL_SOURCE,
    "prompt-plugin-agent": """const { agent } = await newAgent();
        await runTurn(agent.id, 'plain'); recordEvents(agent.id, 'request/header');""",
    "unknown-default-provider": """await ctx.agentDefaultModel.saveSelection({ provider: 'nobody', model: 'x' });
        await attemptCall('prompt', { sessionId: await newSession(), content: buildContent('plain') }); await sleep(3000);"""
    + RESTORE_DEFAULT_MODEL_SOURCE,
    "projections": """const sessionId = await newSession(), session = ctx.sessions.get(sessionId);
        const recordState = (keys) => see('snapshot', normalize(ctx.get('sessionProjections').snapshot(session, keys)));
        recordState();
        for (const promptText of ['plain', 'read', 'refused', `wordy ${'and more '.repeat(9)}`]) { await runTurn(sessionId, promptText); recordState(); }
        await prompt(sessionId, 'ask'); await sleep(3000); recordState(); await cancel(sessionId); await sleep(1000); recordState();
        ctx.permissionPresets.set(session, 'read-only'); recordState(['permissions']);
        session.append('approval/policy', { policy: 'never' }); recordState(['permissions', 'title']);""",
    "commands": """const agentId = await createStoredSession('plain'), line = '/echo hi';
        ctx.commands.register({ name: 'echo', description: 'Echo.', handler: ({ rawInput }) => ({ kind: 'success', text: rawInput }) });
        for (const extraArgs of [{ images: [] }, { submittedAttachments: [] }])
            for (const line of ['/echo hi', '/nothing'])
                await attempt('execute', async () => (await gateway('commands/execute', { agentId, line, ...extraArgs }))?.result);
        await attempt('list', async () => (await gateway('commands/list', { agentId })).map(({ name }) => name));
        await attempt('no agent', () => gateway('commands/list', {}));
        see('failure', await gateway('commands/list', { agentId: 'nobody' }).catch((error) => error.failure));""",
    "invalid-calls": """
        for (const [endpoint, args] of [['session/history', {}], ['commands/list', { agentId: 'x', more: 1 }], ['commands/list', []],
                ['commands/list'], ['session/list', { request: {} }], ['session/fork', { wrong: 1 }]]) {
            await attempt(endpoint, () => gateway(endpoint, args));
            see('where', await gateway(endpoint, args).catch(({ endpoint, field }) => [endpoint, field]));
        }
        await attempt('no call', () => ctx.typertGateway.invoke());
        await attempt('positional', () => ctx.typertGateway.invoke('session', 'create'));""",
}

GATEWAY_CASES = {
    "catalog": """await attempt('gateway', () => gateway('session/modelCatalog', {}));
        await attempt('controller', () => controller.modelCatalog());
        await attempt('models', () => gateway('models/catalog', {}));
        await attempt('model controller', () => ctx.get('modelController')?.catalog());
        await attempt('permissions', () => gateway('permissionPresets/catalog', {}));
        const sessionId = await newSession();
        await attempt('projections', async () => normalize(await gateway('session/projections', { request: { sessionId } })));""",
    "pagination": """const id = await newSession(); await runTurn(id, 'plain'); await runTurn(id, 'read');
        const lastSeq = ctx.sessions.get(id).seq - 1;
        for (const window of [{}, { maxMessages: 1 }, { maxMessages: 3, beforeSeq: lastSeq - 4 }, { throughSeq: 16, maxMessages: 1 },
                { throughSeq: -1 }, { beforeSeq: 0 }, { throughSeq: lastSeq + 1 }, { throughSeq: -2 }, { throughSeq: 1.5 },
                { maxMessages: 0 }, { beforeSeq: -1 }])
            await attemptCall(pageMethod, { address: buildAddress(id), throughSeq: lastSeq, ...window });
        for (const method of ['page', 'events']) {
            const request = { address: buildAddress(id), maxMessages: 1 };
            await attemptCall(method, request); await attemptCall(method, { ...request, throughSeq: lastSeq });
            if (controller.events) await attempt(method, () => controller[method](request, signal));
        }""",
    "follow-with-activate": """for (const activate of [true, false]) {
            const id = await createStoredSession('plain'), abortController = new AbortController(), request = { address: buildAddress(id), maxMessages: 1, activate };
            const frames = await gateway('session/follow', { request }, 'stream', abortController.signal);
            await frames.next(); await sleep(500); see('live', ctx.agents.get(id)); abortController.abort();
        }""",
    "retry-with-empty-prompt": """const sessionId = await newSession();
        const sendEmptyPrompt = async (mode = 'queue') => { await attemptCall('prompt', { sessionId, mode, content: [] }); await sleep(60000); };
        const recordState = () => see('continuation', ctx.get('sessionProjections').snapshot(ctx.sessions.get(sessionId), ['conversationContinuation']).values);
        await runTurn(sessionId, 'refused'); recordState(); await sendEmptyPrompt();
        await prompt(sessionId, 'overloaded'); await sendEmptyPrompt(); recordState(); await sendEmptyPrompt('steer'); await sendEmptyPrompt();
        recordEvents(sessionId, 'user/message', 'turn/end');""",
    "follow": """
        for (const id of [await newSession(), await createStoredSession('plain')]) {
            const abortController = new AbortController(), request = { address: buildAddress(id), maxMessages: 1 };
            const frames = await attempt('open', () => gateway('session/follow', { request }, 'stream', abortController.signal));
            see('snapshot', normalize(await frames.next())); await sleep(500); see('live', ctx.agents.get(id));
            const readTask = attempt('reading', async () => { for await (const frame of frames) see('frame', frame); });
            await sleep(500); see('live', ctx.agents.get(id));
            await runTurn(id, 'plain'); abortController.abort(); await readTask;
            await attempt('after', () => frames.next());
        }""",
    "stream-termination": """const request = { address: buildAddress(await newSession()) };
        for (const [endpoint, args] of [['session/follow', { request }], ['workspace/follow', {}]]) {
            const openStream = async (abortController) => (await gateway(endpoint, args, 'stream', abortController?.signal))[Symbol.asyncIterator]();
            let abortController = new AbortController(), frames = await openStream(abortController);
            await frames.next(); abortController.abort();
            await attempt('return', () => frames.return()); await attempt('next', () => frames.next());
            frames = await openStream(abortController); await attempt('aborted before', () => frames.next());
            frames = await openStream(abortController = new AbortController()); await frames.next();
            const pendingRead = attempt('waiting', () => frames.next()), pendingReturn = frames.return();
            see('return behind a read', await Promise.race([pendingReturn, sleep(1000).then(() => 'hangs')]));
            abortController.abort(); await pendingRead; await pendingReturn;
            await attempt('invoke', () => gateway(endpoint, args));
        }
        await attempt('unary', () => gateway('session/list', { _request: {} }, 'stream'));
        const missingSessionFrames = await gateway('session/follow', { request: { address: buildAddress('nobody') } }, 'stream');
        await attempt('missing', () => missingSessionFrames.next());""",
    "controller": """const { sessionId } = await attempt('create', () => controller.create({}));
        const buildRequest = () => ({ sessionId, requestId: crypto.randomUUID(), mode: 'queue', content: buildContent('plain') });
        await attempt('no signal', () => controller.prompt(buildRequest()));
        await attempt('aborted', () => controller.prompt(buildRequest(), AbortSignal.abort(new Error('stop'))));
        await attempt('aborted', () => gateway('session/prompt', { request: buildRequest() }, 'invoke', AbortSignal.abort()));
        await attempt('no requestId', () => controller.prompt({ ...buildRequest(), requestId: undefined }, signal));
        await attempt('no session', () => controller.prompt({ ...buildRequest(), sessionId: undefined }, signal));
        await attempt('prompt', () => controller.prompt(buildRequest(), signal)); await sleep(3000);
        await attempt('cancel', () => controller.cancel({ sessionId })); await attempt('cancel', () => controller.cancel({ sessionId: 'nobody' }));
        await attempt('rename', () => controller.rename({ sessionId, title: 'x' }));
        await attempt('select', () => controller.selectModel({ sessionId, ...flashModel }));
        see('list', (await controller.list()).items.some((item) => item.sessionId === sessionId));
        const page = { address: buildAddress(sessionId), throughSeq: 2 };
        await attempt('page', () => controller[pageMethod](page)); await attempt('page', () => controller[pageMethod](page, signal));
        await attempt('follow', () => controller.follow(page).next());
        const abortController = new AbortController(), frames = await attempt('follow', () => controller.follow(page, abortController.signal));
        await frames.next(); const pendingRead = attempt('waiting', () => frames.next()); abortController.abort(); await pendingRead;
        for (const id of [sessionId, await createStoredSession('plain'), 'nobody']) {
            await attempt('inspect', () => controller.inspect(id)); await attempt('resolve', () => controller.resolveAgent(id));
        }"""
    + RESTORE_DEFAULT_MODEL_SOURCE,
    "argument-validation": """const sessionId = await newSession();
        for (const request of [{ sessionId, mode: 'queue', content: buildContent('plain') }, { sessionId, requestId: 'a', content: buildContent('plain') },
                { sessionId, requestId: 'b', mode: 'queue', content: buildContent('plain'), clientTimeZone: undefined }])
            { await attempt('prompt', () => gateway('session/prompt', { request })); await sleep(3000); }
        for (const request of [{ sessionId, keepInbox: true }, { sessionId, more: undefined }, { sessionId: 7 }, {}])
            await attempt('cancel', () => gateway('session/cancel', { request }));
        await attempt('list', async () => Object.keys(await gateway('session/list', {})));""",
    "peers": """const callWithoutPeer = { namespace: 'session', method: 'create', args: { request: {} } };
        await attempt('none', () => ctx.typertGateway.invoke(callWithoutPeer));
        await attempt('forged', () => ctx.typertGateway.invoke({ ...callWithoutPeer, peer: { principal: { kind: 'owner' } } }));
        await peer?.dispose(); await attempt('disposed', () => gateway('session/create', callWithoutPeer.args));""",
    "envelopes": """const request = { sessionId: await newSession() };
        for (const payload of [{ args: { request } }, { args: { request: { sessionId: 'nobody' } } }, { args: request }, request])
            await attempt('rpc', () => ctx.typertGateway.dispatchRpc('session/cancel', payload, signal, peer));""",
    "api-session-events": """
        for (const name of ['added', 'removed', 'status', 'error', 'activity'])
            ctx.on(`api-session/${name}`, (...args) => see(name, normalize(args)));
        for (const name of ['session/created', 'agent/created', 'agent/status', 'agent/disposed', 'session/disposed'])
            ctx.on(name, () => see(name, true));
        await runTurn(await newSession(), 'refused'); await runTurn(await createStoredSession('plain'), 'plain');""",
}

MUX_HELPERS = """const frames = [], abortController = new AbortController();
    const subscribe = async (sessionId) => {
        for await (const frame of legacyApi.events.mux({ rpcId: 'mux', payload: {} }, abortController.signal))
            if ((sessionId ?? frame.payload.sessionId) === frame.payload.sessionId) frames.push(frame);
    };
    // The token estimates change with almost every message, so the context projections are skipped.
    const recordFrames = () => {
        for (const { payload } of frames.splice(0)) if (!payload.key?.startsWith('context')) see('frame', payload);
    };
"""
LEGACY_CASES = {
    "presets": "await attemptCall('agentPresets/list', {});",
    "mux-jobs-and-custom-projection": MUX_HELPERS
    + """const jobs = ctx.get('jobs'), jobCallbacks = [], sessionId = 'with-jobs';
        const startJob = () => jobs.start({ kind: 'sync', label: 'Sync', run: () => ({ cancel() {}, done: new Promise((...callbacks) => jobCallbacks.push(callbacks)) }) });
        jobs.attachController('mine'); startJob(); subscribe(sessionId);
        ctx.get('sessionProjections').register({ key: 'turns', stateVersion: 0, init: () => 0, schema: { parse: (view) => view },
            apply: (count, { type }) => count + (type === 'turn/end'), view: (count) => ({ count }) });
        await callApi('create', { sessionId }); startJob(); await runTurn(sessionId, 'plain');
        jobCallbacks[0][0]({ status: 'completed', detail: 'all of it' }); await sleep(10); jobCallbacks[1][1](new Error('no disk')); await sleep(10);
        recordFrames(); subscribe(sessionId); await sleep(10); recordFrames(); abortController.abort();""",
    "host-and-models": """const sessionId = await newSession();
        await attemptCall('host/describe', {}); await attemptCall('llm/models', {});
        await attemptCall('models', { sessionId }); await runTurn(sessionId, 'plain'); await attemptCall('models', { sessionId });
        await attemptCall('models', { sessionId: 'nobody' });""",
    "history": """const sessionId = await createStoredSession('plain'), liveSessionId = await newSession(); await runTurn(liveSessionId, 'read');
        for (const request of [{ sessionId }, { sessionId: 'nobody' }, { sessionId: liveSessionId, maxMessages: 2 }, { sessionId: liveSessionId, maxMessages: 1, beforeSeq: 20 }])
            see('history', normalize(await callApi('history', request)));
        see('live', ctx.agents.get(sessionId));""",
    "mux": MUX_HELPERS
    + """subscribe('muxed'); const { sessionId } = await callApi('create', { sessionId: 'muxed' });
        await prompt(sessionId, 'read'); await sleep(100); await prompt(sessionId, 'plain'); await sleep(5000);
        await callApi('rename', { sessionId, title: 'x' }); await sleep(10); recordFrames(); abortController.abort();""",
    "mux-interactions": MUX_HELPERS
    + """for (const promptText of ['ask', 'approve']) {
            const sessionId = await newSession(); await runTurn(sessionId, promptText); await prompt(sessionId, 'plain');
            subscribe(sessionId); await sleep(10);
            const { rpcId, payload: { approvalId, questions } } = frames.find(({ payload }) => payload.type.endsWith('/requested'));
            for (const label of ['neither', 'a', 'a']) {
                const value = questions ? { answer: { answers: [{ id: questions[0].id, selected: [label] }] } }
                    : { approvalId, outcome: label === 'a' ? 'rejected' : label };
                see('receipt', await legacyApi.respond({ type: 'client-response', rpcId, result: { ok: true, value: { sessionId, ...value } } }));
            }
            await sleep(3000); recordFrames();
        }
        abortController.abort();""",
}


LEGACY_RELEASES = [release for release in RELEASE_VERSIONS if RELEASES_BY_VERSION[release].traits.has_legacy_api]
GATEWAY_RELEASES = [release for release in RELEASE_VERSIONS if release not in LEGACY_RELEASES]
GATEWAY_PRELUDE = """
    const call = (namespace, method, args, mode = 'invoke') => ctx.typertGateway[mode]({ namespace, method, args });
    const { sessionId } = await call('session', 'create', { request: {} }), address = { kind: 'session', sessionId };
"""


@pytest.mark.parametrize("case", COMMON_CASES | GATEWAY_CASES)
@pytest.mark.parametrize("pair", mark_releases(GATEWAY_RELEASES), indirect=True)
def test_gateway_and_controller_match_release(pair, case):
    pair.compare(PROBE_PRELUDE + (COMMON_CASES | GATEWAY_CASES)[case], MODEL_SCRIPTS)


@pytest.mark.parametrize("case", COMMON_CASES | LEGACY_CASES)
@pytest.mark.parametrize("pair", mark_releases(LEGACY_RELEASES), indirect=True)
def test_legacy_api_matches_release(pair, case):
    pair.compare(PROBE_PRELUDE + (COMMON_CASES | LEGACY_CASES)[case], MODEL_SCRIPTS)


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("call('session', 'fork', { request: { sessionId } })", "session/fork"),
        ("call('session', 'page', { request: { address: { kind: 'subagent' }, throughSeq: 0 } })", "subagent"),
        (
            "(await call('session', 'follow', { request: { address, assistantStream: true } }, 'stream')).next()",
            "assistantStream",
        ),
        (
            "call('session', 'prompt', { request: { sessionId, requestId: 'a', mode: 'queue', content: [{ type: 'image' }] } })",
            "image",
        ),
    ],
)
def test_unsimulated_gateway_call_raises_could_not_run(run_js, expression, expected_message):
    with pytest.raises(CouldNotRun, match=expected_message):
        run_js(f"{GATEWAY_PRELUDE} await {expression};", inject=["typertGateway"], host="format-v3")


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("ctx.get('sessionSearch').search({ query: 'a' })", "sessionSearch.search"),
        ("ctx.webServer.register({ kind: 'exact', path: '/a', auth: () => 'anonymous' })", "a function for auth"),
        ("ctx.emit('webserver/entry-url', 'http://127.0.0.1:3080/', [])", "webserver/entry-url"),
    ],
)
def test_unsimulated_feature_of_newest_release_raises_could_not_run(run_js, expression, expected_message):
    with pytest.raises(CouldNotRun, match=expected_message):
        run_js(f"await {expression};", inject=["webServer"], host="dsh-0.4.0")


def test_shape_validates_gateway_arguments_unlike_defective_executable(run_js):
    body = GATEWAY_PRELUDE + "report(await failure(() => call('session', 'cancel', { request: { sessionId: 7 } })));"
    assert run_js(body, inject=["typertGateway"], host="snapshot") == ["gateway/input-invalid"]


def test_malformed_controller_request_throws_type_error_in_plugin(run_js):
    body = """const controller = ctx.sessionController, { signal } = new AbortController();
        const { sessionId } = await controller.create({});
        for (const action of [() => controller.prompt({ sessionId, content: 'hi' }, signal), () => controller.follow({ sessionId }, signal).next()])
            report(await action().catch((error) => error.name));"""
    assert run_js(body, inject=["sessionController"], host="snapshot") == ["TypeError", "TypeError"]


def test_accessed_names_include_only_gateway_calls_from_plugin(js_world):
    body = GATEWAY_PRELUDE + "await failure(() => call('session', 'cancel', { request: { sessionId: 'nobody' } }));"
    world = js_world(body, inject=["typertGateway"], host="snapshot")
    world.web.send(Say("Hello.")).expect_ending()
    trace = world.kernel.trace
    assert {"session/create", "session/cancel", "session/prompt"} & {*trace.accessed_names} == {
        "session/create",
        "session/cancel",
    }
    assert "gateway session/cancel → session/not-found" in [entry.text for entry in trace.entries]
