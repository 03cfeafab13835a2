"""Fidelity of workspaces, models, presets and the web server: each shape is compared with its real release."""

import pytest

from dshsim import Say

pytestmark = pytest.mark.node

MODEL_SCRIPTS = {"plain": [Say("Hello.")], "slow": [Say("Hello world.", seconds=5)]}
WORKSPACE_HELPERS = """
    const fs = await load('node:fs'), registry = ctx.workspaceRegistry, cwd = process.cwd();
    const createDirectory = (name) => (fs.mkdirSync(name, { recursive: true }), `${cwd}/${name}`);
    const getPath = (workspace) => workspace.path ?? registry.environments.mainDirectory(workspace.defaultEnvironmentId);
    const getFields = (workspace) => [workspace.id, workspace.path, workspace.defaultEnvironmentId, getPath(workspace), workspace.title, workspace.sessionIds, workspace.createdAt, workspace.updatedAt];
    const createAgentIn = async (directory) => (await newAgent({ meta: directory ? { cwd: directory } : {} })).agent;
"""
# Framing and compression headers are excluded: the simulated host always sends Content-Length and never compresses.
HTTP_HELPERS = """
    const baseUrl = `http://${ctx.webServer.host}:${ctx.webServer.port}`, http = await load('node:http');
    const framingHeaders = ['date', 'connection', 'keep-alive', 'transfer-encoding', 'content-length', 'content-encoding', 'vary'];
    const filterHeaders = (headers) => [...headers].filter(([name]) => !framingHeaders.includes(name));
    async function send(path, options) {
        try {
            const response = await fetch(baseUrl + path, { redirect: 'manual', ...options }), text = await response.text();
            const isJson = text && response.headers.get('content-type') === 'application/json';
            see(path, [response.status, filterHeaders(response.headers), isJson ? JSON.parse(text) : text]);
        } catch (error) { see(path, [error.name, error.message, error.cause?.code]); }
    }
    const post = (path, body, headers, signal) => send(path, {
        method: 'POST', headers: { 'content-type': 'application/json', ...headers }, signal,
        body: typeof body === 'string' ? body : JSON.stringify(body),
    });
    const buildCall = (method, payload) => ({ type: 'client-request', rpcId: 'r1', method, payload });
    const upgrade = (path, extraHeaders) => new Promise((resolve) => {
        const headers = { connection: 'Upgrade', upgrade: 'websocket', 'sec-websocket-version': 13, 'sec-websocket-key': btoa('0123456789abcdef') };
        http.get(baseUrl + path, { headers: { ...headers, ...extraHeaders } })
            .on('upgrade', (response, socket) => (socket.destroy(), resolve(response.statusCode)))
            .on('response', async (response) => resolve([response.statusCode, response.headers['content-type'], (await response.toArray()).join('')]))
            .on('error', (error) => resolve([error.code, error.message]));
    }).then((outcome) => see(`upgrade ${path}`, outcome));
    const entryUrl = (await load('node:fs')).readFileSync('entry-url.txt', 'utf8'), token = new URL(entryUrl).searchParams.get('token');
    const login = token ? await fetch(entryUrl, { redirect: 'manual' }) : undefined;
    const cookie = login?.headers.get('set-cookie').split(';')[0] ?? '';
    const mountPlugin = async (inject) => { const fiber = ctx.plugin({ inject, apply() {} }); return [(await fiber).ctx, () => fiber.dispose()]; };
"""

PROBE_BODIES = {
    "workspaces": f"""{WORKSPACE_HELPERS}
        const firstWorkspace = await attempt('create', () => registry.create(createDirectory('first')));
        const secondWorkspace = await attempt('with a title', () => registry.create(createDirectory('second'), 'Two'));
        fs.symlinkSync(getPath(firstWorkspace), 'link'); fs.writeFileSync('file', '');
        see('fields', [getFields(firstWorkspace), getFields(secondWorkspace)]);
        see('identity', [registry.get(firstWorkspace.id) === firstWorkspace, (await registry.create(`${{cwd}}/link/`, 'No')) === firstWorkspace]);
        await attempt('list', () => registry.list());
        await attempt('get nothing', () => registry.get('nothing'));
        const paths = [getPath(firstWorkspace), 'first', `${{cwd}}/gone`, `${{cwd}}/file`, `${{cwd}}/file/x`, '', undefined, {{ path: cwd }}];
        for (const path of [createDirectory('other'), ...paths]) await attempt('resolve', () => registry.resolveByPath(path));
        for (const path of paths) await attempt('create', () => registry.create(path));""",
    "attach-session": f"""{WORKSPACE_HELPERS}
        const workspace = await registry.create(createDirectory('attached')), agent = await createAgentIn(getPath(workspace));
        const directories = [getPath(workspace), cwd, `${{cwd}}/gone`, undefined];
        const ids = [agent.id, agent.id, 'nobody', undefined];
        for (const directory of directories) ids.push((await createAgentIn(directory)).id);
        for (const id of ids) await attempt('attach', () => workspace.attachSession(id));
        see('fields', getFields(workspace));
        const otherWorkspace = await registry.create(createDirectory('second-owner'));
        await attempt('attach twice', () => otherWorkspace.attachSession(agent.id));""",
    "environments": f"""{WORKSPACE_HELPERS}
        const workspace = await registry.create(createDirectory('with-environment')), {{ environments }} = registry;
        see('present', Boolean(environments));
        if (!environments) return;
        for (const id of [workspace.defaultEnvironmentId, workspace.id, undefined])
            for (const method of ['get', 'mainDirectory']) await attempt(method, () => environments[method](id));""",
    "archive-session": f"""{WORKSPACE_HELPERS}
        const idleAgent = await createAgentIn(cwd), busyAgent = await createAgentIn(cwd);
        const getTurnEnds = (agent) => eventsOf(agent.session).filter((event) => event.type === 'turn/end').map((event) => event.data);
        busyAgent.followup(message('slow')); await sleep(1000);
        for (const id of [idleAgent.id, idleAgent.id, 'nobody', undefined, busyAgent.id]) await attempt('archive', () => registry.archiveSession(id));
        await attempt('stop', () => registry.archiveSession(busyAgent.id, {{ stopActivity: true }}));
        idleAgent.followup(message('plain')); await sleep(9000);
        see('archived', [registry.archivedSessionIds, getTurnEnds(idleAgent), getTurnEnds(busyAgent)]);""",
    "workspace-controller": f"""{WORKSPACE_HELPERS}
        const controller = ctx.get('workspaceController'), abortController = new AbortController();
        see('present', Boolean(controller));
        if (!controller) return;
        await attempt('no signal', () => controller.follow().next());
        await attempt('aborted', () => controller.follow(AbortSignal.abort()).next());
        const stream = await attempt('follow', () => controller.follow(abortController.signal)), frames = [];
        await registry.create(createDirectory('before-reading'));
        const readTask = (async () => {{ for await (const frame of stream) frames.push(frame); }})();
        await sleep(10);
        const path = createDirectory('followed');
        for (const request of [{{ path }}, {{ path }}, {{ path: 'followed' }}, {{ path: `${{path}}/gone` }}, {{}}, path, undefined])
            await attempt('create', () => controller.create(request));
        const {{ id }} = await createAgentIn(path);
        await (await registry.resolveByPath(path)).attachSession(id);
        await registry.archiveSession(id);
        await sleep(10); abortController.abort();
        await attempt('end', () => readTask);
        see('frames', frames);""",
    "default-model": """const service = ctx.agentDefaultModel;
        const defaultSelection = await attempt('current', () => service.currentSelection());
        const validSelection = { provider: 'a', model: 'b' };
        for (const selection of [undefined, {}, 'b', { provider: 'a' }, { ...validSelection, model: 1 }, { ...validSelection, reasoningEffort: 'x', more: 1 }, validSelection, defaultSelection]) {
            await attempt('save', () => service.saveSelection(selection));
            see('now', service.currentSelection());
        }""",
    "llm": """const providers = await attempt('providers', () => ctx.llm.listProviders());
        const models = ['deepseek-flash', 'deepseek-v4-flash', 'deepseek-v4-pro', 'deepseek-v4-flash-vision-exp', 'other', '', undefined];
        for (const provider of [...providers.map(({ id }) => id), 'nobody', undefined, providers[0]]) {
            await attempt('models', () => ctx.llm.listModels(provider));
            for (const model of models) await attempt('info', () => ctx.llm.resolveModelInfo(provider, model));
        }
        const route = { provider: providers[0].id, model: 'deepseek-v4-pro' };
        for (const overrides of [{}, { provider: 'nobody' }, { model: '' }, { model: 'other', maxTokens: 9, more: 1 }, { reasoningEffort: 'low' }, { reasoningEffort: 'x' }])
            await attempt('call config', () => ctx.llm.resolveCallConfig({ ...route, ...overrides }));
        await attempt('no call config', () => ctx.llm.resolveCallConfig());""",
    "presets": """const presets = ctx.agentPresets;
        see('default', presets.defaultId);
        await attempt('list', () => presets.list());
        for (const id of [undefined, null, '', 'minimal', 'nothing', { id: 'minimal' }]) await attempt('resolve', () => presets.resolve(id));
        see('fields of the error', await presets.resolve('nothing').catch((error) => [error.presetId, error.available]));
        await attempt('no scope', () => presets.mount(ctx));
        await attempt('no context', () => presets.mount());
        await newAgent({ async setup(agentCtx) {
            for (const id of ['nothing', 'minimal', 'minimal', undefined]) await attempt('mount', () => presets.mount(agentCtx, id));
        } });""",
    "legacy-client": f"""{HTTP_HELPERS}
        for (const headers of [{{}}, {{ cookie }}, {{ cookie: `${{cookie}}x` }}, {{ cookie, 'sec-fetch-site': 'cross-site' }}, {{ cookie, origin: 'null' }}]) {{
            await post('/api/llm.models', buildCall('llm.models', {{}}), headers);
            await post('/api/respond', {{}}, headers);
            await post('/api/no.such', buildCall('no.such', {{}}), headers);
            await post('/api', '{{', headers);
            await send('/api/events.mux', {{ headers }});
            await upgrade('/api/events.mux', headers);
        }}
        for (const path of ['/api/remote.mux', '/other']) await upgrade(path);
        await post('/other', {{}});""",
    "envelopes": f"""{HTTP_HELPERS}
        const name = login ? 'session/cancel' : 'session.cancel', path = `/api/${{name}}`, request = {{ sessionId: 'nobody' }};
        const bodies = ['{{', [], null, 1, {{ rpcId: 'r9' }}, {{ type: 'other', rpcId: 1, method: null, payload: 1 }}, buildCall(name), buildCall('other', {{}})];
        for (const body of bodies) await post(path, body, {{ cookie }});
        await post(path, {{}}, {{ cookie, 'content-type': 'text/plain' }});
        await send(path, {{ headers: {{ cookie }} }});
        await post('/api/session/history', buildCall('session/history', {{}}), {{ cookie }});""",
    "calls-over-http": f"""{HTTP_HELPERS}
        const name = login ? 'session/cancel' : 'session.cancel';
        for (const request of [{{ sessionId: await newSession() }}, {{ sessionId: 'nobody' }}])
            await post(`/api/${{name}}`, buildCall(name, login ? {{ args: {{ request }} }} : request), {{ cookie }});""",
    "login": f"""{HTTP_HELPERS}
        see('needed', Boolean(login));
        if (!login) return;
        const maskCookie = (text) => text.replace(/=v1[^;]+/, '').replace(/Expires=[^;]+/, 'Expires');
        see('login', [token.length, login.status, filterHeaders(login.headers).map(([name, value]) => [name, maskCookie(value)])]);
        for (const url of [baseUrl, `${{baseUrl}}/a?b=1#c`, 'nonsense', undefined])
            await attempt('url', () => ctx.connection.authenticatedUrl(url).replace(token, 'TOKEN'));
        const page = await fetch(baseUrl);
        see('/', [page.status, filterHeaders(page.headers), (await page.text()).replace(/^<!doctype html>.*/s, '<login page>')]);
        for (const path of ['/index.html', '/?token=wrong', '/connect', '/other']) await send(path);
        await send('/?token=wrong', {{ headers: {{ cookie }} }});
        const host = new URL(baseUrl).host, names = ['connection:authentication', 'connection.authentication'].filter((name) => ctx.get(name));
        const {{ authentication }} = (await mountPlugin(['connection', ...names.slice(0, 1)]))[0].connection;
        await attempt('not injected', () => typeof ctx.connection.authentication);
        for (const headers of [{{}}, {{ host }}, {{ host, cookie }}, new Headers({{ host, cookie }}), {{ host: 'localhost:3080', cookie }}]) {{
            await attempt('rejection', () => ctx.connection.requestRejection({{ headers }}));
            if (!authentication) continue;
            const result = authentication.authenticate({{ headers }});
            see('admission', [result.rejection, result.peer?.principal, result.peer?.interactions]);
        }}""",
    "routes": f"""{HTTP_HELPERS}
        const [pluginCtx, unload] = await mountPlugin(['webServer']), disposers = [];
        const addRoute = (kind, path, handler) => disposers.push(pluginCtx.webServer.register({{ kind, path, handler }}));
        const createEchoHandler = (name) => async (req, res) => {{
            const body = (await req.toArray()).join('');
            res.writeHead(201, {{ 'x-route': name, 'set-cookie': ['a=1', 'b=2'] }});
            res.end(JSON.stringify([req.method, req.url, {{ ...req.headers, cookie: undefined }}, req.socket.remoteAddress, body]));
        }};
        addRoute('exact', '/hook', createEchoHandler('exact')); addRoute('prefix', '/hook', createEchoHandler('prefix')); addRoute('prefix', '/hook/deep', createEchoHandler('deep'));
        addRoute('exact', '/api/hook', createEchoHandler('api')); addRoute(undefined, '/kindless', createEchoHandler('kindless')); addRoute('exact', '/no-handler');
        addRoute('exact', '/throws', () => {{ throw new Error('No.'); }});
        addRoute('exact', '/rejects-later', async (req, res) => {{ res.write('Some'); await sleep(10); throw new Error('No.'); }});
        addRoute('exact', '/destroys', (req, res) => void res.destroy());
        const paths = '/hook?a=%20 /hook/x /hook/deep/x /hooked /api/hook /kindless/x /no-handler /throws /rejects-later /destroys';
        for (const path of paths.split(' ')) await post(path, {{ a: '文' }}, {{ cookie }});
        for (const method of ['GET', 'HEAD']) await send('/hook', {{ method, headers: {{ cookie }} }});
        const routes = [{{ kind: 'exact', path: '/hook' }}, {{ kind: 'prefix', path: '/api' }}, {{ kind: 'prefix', path: '/plugins' }}, undefined];
        for (const route of routes) await attempt('register', () => pluginCtx.webServer.register(route));
        await unload();
        await post('/hook', 'outlives its plugin', {{ cookie }});
        await attempt('dispose', () => disposers.map((dispose) => dispose()));
        await post('/hook', 'gone'); await post('/hook', 'gone', {{ cookie }});""",
    "route-authentication": f"""{HTTP_HELPERS}
        for (const auth of [undefined, 'required', 'anonymous', 'deny']) {{
            const handler = (req, res, peer) => void res.end(JSON.stringify([peer?.principal, peer?.interactions]));
            const dispose = ctx.webServer.register({{ kind: 'exact', path: '/guarded', auth, handler }});
            for (const headers of [{{}}, {{ cookie }}, {{ cookie: `${{cookie}}x` }}, {{ cookie, 'sec-fetch-site': 'cross-site' }}, {{ origin: 'https://other.example' }}])
                await post('/guarded', {{}}, headers);
            dispose();
        }}""",
    "streaming-route": f"""{HTTP_HELPERS}
        const dispose = ctx.webServer.register({{ kind: 'exact', path: '/events', handler(req, res) {{
            res.writeHead(200, {{ 'content-type': 'text/event-stream' }});
            const timer = setInterval(() => res.write('tick'), 1000);
            res.on('close', () => (clearInterval(timer), see('closed', res.writableEnded)));
        }} }});
        const start = Date.now(), response = await fetch(`${{baseUrl}}/events`, {{ headers: {{ cookie }}, signal: AbortSignal.timeout(2500) }});
        await attempt('read', async () => {{ for await (const chunk of response.body) see('chunk', [chunk.length, Date.now() - start]); }});
        await sleep(10); dispose();""",
    "rpc-channels": f"""{HTTP_HELPERS}
        const handler = async (endpoint, payload, signal) => {{
            see('handling', [endpoint, payload, signal]);
            if (endpoint === 'throws') throw new RangeError('No.');
            if (endpoint === 'waits') await new Promise((resolve) => signal.addEventListener('abort', () => resolve(see('aborted', signal))));
            return payload.result;
        }};
        const [pluginCtx, unload] = await mountPlugin(['connection']), [ctxWithoutInject] = await mountPlugin([]), result = {{ ok: true, value: 1 }};
        for (const channel of ['/api', 'bot', '/a/b', undefined, '/plugins', '/bot', '/bot'])
            await attempt('handle', () => pluginCtx.connection.rpc.handle(channel, handler, {{}}));
        await attempt('with no options', () => ctx.connection.rpc.handle('/plain', handler));
        await attempt('through get', () => ctxWithoutInject.get('connection').rpc.handle('/got', handler, {{}})());
        for (const name of ['a/b', 'throws', 'a b']) await post(`/bot/${{name}}`, buildCall(name, {{ result }}), {{ cookie }});
        await post('/bot/nothing', buildCall('nothing', {{}}), {{ cookie }});
        await post('/bot/waits', buildCall('waits', {{}}), {{ cookie }}, AbortSignal.timeout(1000)); await sleep(10);
        await post('/bot/a', buildCall('b', {{}}), {{ cookie }});
        await post('/bot', buildCall('', {{}}), {{ cookie }});
        await post('/bot/a', buildCall('a', {{ result }}));
        await unload();
        for (const path of ['/bot/a', '/got/a']) await post(path, buildCall('a', {{ result }}), {{ cookie }});""",
    "fetch-routes": f"""{HTTP_HELPERS}
        const [pluginCtx, unload] = await mountPlugin(['connection']);
        see('present', Boolean(pluginCtx.connection.fetch));
        if (!pluginCtx.connection.fetch) return;
        const route = {{ path: '/api/bot/echo', methods: ['POST'], requestBody: 'buffered', async fetch(request) {{
            const text = await request.text();
            if (text === 'throw') throw new Error('No.');
            return text ? Response.json([request.url, request.headers.get('content-type'), text], {{ status: 202 }}) : new Response(null, {{ status: 204 }});
        }} }};
        const variants = [{{ path: '/bot' }}, {{ path: undefined }}, {{ path: '/api/session.export' }}, {{ methods: [] }}, {{ methods: undefined }}, {{ methods: ['GET', 'GET'] }}, {{}}, {{}}];
        for (const overrides of variants) await attempt('register', () => pluginCtx.connection.fetch.register({{ ...route, ...overrides }}));
        for (const body of ['text', '', 'throw']) await post(`${{route.path}}?a=1`, body, {{ cookie }});
        await post(route.path, 'no cookie');
        await send(route.path, {{ headers: {{ cookie }} }});
        await unload();
        await post(route.path, 'gone', {{ cookie }});""",
    "peers": f"""{HTTP_HELPERS}
        const [pluginCtx, unload] = await mountPlugin(['connection']), owner = {{ principal: {{ kind: 'owner' }} }};
        await attempt('no options', () => pluginCtx.connection.createPeer());
        if (!peer) return;
        const [firstPeer, secondPeer] = [pluginCtx.connection.createPeer(owner), pluginCtx.connection.createPeer({{ ...owner, interactions: 'none' }})];
        const recordPeers = () => see('peers', [firstPeer, secondPeer].map((createdPeer) => [createdPeer.id, createdPeer.principal, createdPeer.interactions, createdPeer.signal, createdPeer.signal.reason]));
        recordPeers(); await attempt('dispose', () => firstPeer.dispose());
        recordPeers(); await unload();
        recordPeers();""",
}

# These cases read the workspaces and archived sessions of earlier cases too.
HISTORY_DEPENDENT_CASES = ("workspaces", "archive-session", "workspace-controller")


@pytest.mark.parametrize("case", PROBE_BODIES)
def test_web_service_matches_release(pair, case):
    if case in HISTORY_DEPENDENT_CASES:
        pair.compare(PROBE_BODIES[case], MODEL_SCRIPTS, depends_on_history=True)
        return
    for side in pair.sides:
        side.world.start()
        (side.worker_context.temporary_directories.workspace / "entry-url.txt").write_text(
            side.world.host.web.entry_url
        )
    pair.compare(PROBE_BODIES[case], MODEL_SCRIPTS)
