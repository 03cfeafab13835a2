"""Fidelity of the host services outside the agent loop: persistence, commands, settings, attachments and credentials."""

import base64
import contextlib
import dataclasses
import io
import json

import pytest
from PIL import ExifTags, Image

from dshsim import NeedApproval, Say, Tool
from dshsim.errors import CouldNotRun
from dshsim.host.releases import INSTALLABLE_VERSIONS
from dshsim.session_files import LogReader
from tests.support.fidelity import ComparisonSide, mark_releases, open_pair

pytestmark = pytest.mark.node

MODEL_SCRIPTS = {
    "plain": [Say("Hello world.")],
    "slow": [Say("Hello world.", seconds=1.6)],
    "tool": [Tool(), Say("Done.")],
    "approve": [NeedApproval("ls"), Say("Done.")],
}
CREATE_AGENT_SOURCE = "const { agent, dispose } = await newAgent(), { session } = agent;"
RUN_TURN_SOURCE = "const runTurn = async (agent, text = 'plain') => (agent.followup(message(text)), sleep(2000));"
RECORD_EVENTS_SOURCE = "ctx.on('session/event', (session, event) => see('logged', event));"
CREATE_CHILD_SOURCE = "const createChildFiber = async (...inject) => await ctx.plugin({ inject, apply() {} });"
# A command id contains a random part that each host generates at startup.
COMMAND_HELPERS = """
    const { commands } = ctx, signal = new AbortController().signal;
    const maskCommandIds = (value) => value && JSON.parse(JSON.stringify(value).replace(/cmd-[0-9a-f]{8}-/g, 'cmd-'));
    const buildCommand = (overrides) => ({ name: 'mine', description: 'Mine.', handler: () => ({ kind: 'success' }), ...overrides });
    const execute = (agent, line, extraArgs = [[], signal]) => attempt(line, () => commands.execute(agent, line, ...extraArgs).then(maskCommandIds));
    ctx.on('session/event', (session, event) => see('logged', maskCommandIds(event)));
"""
# `filterOwnSessions` drops the sessions of earlier cases. `maskMetadata` masks the revision, which is opaque, and the
# size, which depends on the compressor.
STORAGE_HELPERS = """
    const store = ctx.sessionPersistence, query = ctx.sessionQuery, prefix = `${idPrefix}-`;
    const createAgent = (name, meta = { cwd: '/' }) => newAgent({ sessionId: prefix + name, meta });
    const maskMetadata = (item) => item?.header && 'revision' in item ? { ...item, revision: typeof item.revision, sizeBytes: typeof item.sizeBytes } : item;
    const filterOwnSessions = (items) => items.filter((item) => (item.header ?? item).id.startsWith(prefix)).map(maskMetadata);
    const listSessions = () => attempt('list', () => store.list().then(filterOwnSessions));
    async function readSession(id) {
        if (!store.open) return attempt('readFrom', () => store.readFrom(id, 1));
        await attempt('stat', () => store.stat(id).then(maskMetadata));
        await attempt('read', async () => {
            const handle = await store.open(id, 'read');
            return [handle.id, handle.header, handle.access, handle.inheritedEventCount, await handle.read(), await handle.close()];
        });
    }
    async function inspect(id) { if (store.inspect) for (const method of ['inspect', 'load']) await attempt(method, () => store[method](id)); }
"""
SETTINGS_PRELUDE = """
    const { settings } = ctx, z = (await load('@deepseek-ai/schemastery')).default;
    see('members', ['register', 'get', 'update', 'installSection'].map((name) => typeof settings[name]));
    if (!settings.register) return;
    const schema = z.object({ size: z.number().min(1).default(3), name: z.string(), inner: z.object({ a: z.number(), b: z.array(z.string()) }) });
    for (const name of ['settings/updated', 'settings/document-updated']) ctx.on(name, (...args) => see(name, args));
"""

# `recordDirectory` records the files of a session directory, with the rows of each zstd frame mapped by `formatRow`.
FILE_HELPERS = """
    const fs = await load('node:fs'), zlib = await load('node:zlib'), { dirname } = await load('node:path');
    function decodeFrames(bytes) {
        if (!bytes.length) return [];
        const nextOffset = bytes.indexOf(bytes.subarray(0, 4), 4), end = nextOffset < 0 ? bytes.length : nextOffset, buffer = zlib.zstdDecompressSync(bytes.subarray(0, end));
        return [{ checksum: bytes[4] & 4, rows: String(buffer).trimEnd().split('\\n').map(JSON.parse) }, ...decodeFrames(bytes.subarray(end))];
    }
    function recordDirectory(header, formatRow = (row) => row.type) {
        const directory = dirname(store.locate(header).path), getMode = (path) => (fs.statSync(path).mode & 0o777).toString(8);
        if (!fs.existsSync(directory)) return see('folder', null);
        see('folder', [directory, dirname(directory), dirname(dirname(directory))].map(getMode));
        for (const name of fs.readdirSync(directory)) {
            const path = `${directory}/${name}`;
            see(name, [getMode(path), Math.round((Date.now() - fs.statSync(path).mtimeMs) / 10)]);
            try { for (const { checksum, rows } of decodeFrames(fs.readFileSync(path))) see('frame', [checksum, rows.map(formatRow)]); } catch { see('torn', true); }
        }
    }
"""


def build_storage_prelude(id_prefix):
    """Return the JavaScript helpers for session storage, with `id_prefix` at the start of each new session id."""
    return f"const idPrefix = '{id_prefix}'; {STORAGE_HELPERS} {RUN_TURN_SOURCE}"


def build_image_literal(image_format, mode="RGB", size=(3, 2), **options):
    """Return a JavaScript object literal with the data and media type of a blank image in `image_format`."""
    file = io.BytesIO()
    Image.new(mode, size).save(file, image_format, **options)
    return f"{{ data: Buffer.from('{base64.b64encode(file.getvalue()).decode()}', 'base64'), mediaType: 'image/{image_format}' }}"


def build_rotated_exif():
    """Return EXIF data whose orientation rotates the image by 90 degrees."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


PROBE_BODIES = {
    "without-initiator": """for (const operation of [() => 7, () => { throw new Error('no'); }, () => Promise.reject(new Error('late'))])
            await attempt('operation', () => ctx.agents.withoutInitiator(operation));
        const { agent, dispose } = await ctx.agents.withoutInitiator(() => newAgent());
        see('live', ctx.agents.get(agent.id) === agent); await dispose(); see('gone', ctx.agents.get(agent.id));""",
    "jobs-without-owner": """const jobs = ctx.get('jobs'), jobResolvers = [], maskId = (id) => id?.replace(/[0-9a-f]{16}/, 'random');
        const run = (handle) => (see('run', maskId(handle?.id)), { cancel() {}, done: new Promise((resolve) => jobResolvers.push(resolve)) });
        const startJob = (overrides) => attempt('start', () => maskId(jobs.start({ kind: 'poll', label: 'Poll', run, ...overrides })));
        await startJob(); const detach = jobs.attachController('mine');
        for (const overrides of [{ kind: '' }, { label: '' }, { run() { throw new Error('no'); } }, { kind: 'other' }]) await startJob(overrides);
        for (let count = 0; count < 10; count++) await startJob();
        for (const resolve of jobResolvers) resolve({ status: 'completed' });
        await sleep(10); await startJob(); jobResolvers.at(-1)({ status: 'killed' }); detach(); await startJob();""",
    "custom-projection": CREATE_AGENT_SOURCE
    + RUN_TURN_SOURCE
    + """const projections = ctx.get('sessionProjections'), schema = { parse: ({ turns, given }) => ({ turns, given }) };
        const view = (state) => ({ ...state, dropped: true }), commonFields = { stateVersion: 1, stateSchema: schema,
            init: (...args) => ({ turns: 0, given: args.length }), apply: (state, { type }) => type === 'turn/end' ? { ...state, turns: state.turns + 1 } : state };
        const recordState = () => { const { old, wired } = projections.snapshot(session).values; see('values', { old, wired }); };
        await attempt('no version', () => void projections.register({ key: 'bad' }));
        await runTurn(agent); const remove = projections.register({ ...commonFields, key: 'old', schema, view });
        projections.register({ ...commonFields, key: 'wired', schema, view, wire: { viewSchema: schema, view } });
        recordState(); await runTurn(agent); recordState(); remove(); recordState();""",
    "projection-handle": CREATE_AGENT_SOURCE
    + RUN_TURN_SOURCE
    + """const projections = ctx.get('sessionProjections'), schema = { parse: (value) => value };
        const defineProjection = (key, summary) => ({ key, stateVersion: 1, stateSchema: schema, init: () => 0, schema, view: String,
            apply: (count, { type }) => count + (type === 'turn/end'), wire: { viewSchema: schema, view: String, summary } });
        const registration = projections.register(defineProjection('counted'));
        see('types', [typeof registration, typeof registration.then, typeof registration.catch, typeof registration.finally]);
        if (!registration.finally) return;
        await attempt('no version', async () => await projections.register({ key: 'bad' }));
        const handle = await registration, read = handle.readerFor(session); await projections.register(defineProjection('unlisted', false));
        const recordState = async () => {
            const { items } = await gateway('session/list', { _request: {} });
            for (const { values } of [projections.snapshot(session), items.find((item) => item.sessionId === agent.id).projections])
                see('values', [values.counted, values.unlisted]);
        };
        await runTurn(agent); see('state', [handle.stateOf(session), read()]); await recordState();
        await attempt('get', () => projections.getProjections(session, ['counted', 'title']));
        await attempt('dispose', () => handle.dispose()); await recordState();""",
    "commands-built-in": f"""{CREATE_AGENT_SOURCE} {COMMAND_HELPERS}
        const listedCommands = await attempt('list', () => commands.list(agent));
        see('listed', [Object.isFrozen(listedCommands), listedCommands.map((command) => [command.description, commands.find(agent, command.name)])]);
        see('without an agent', commands.list());
        for (const line of ['/permission', '/permission nope', '/permission  danger-full-access ']) await execute(agent, line);
        for (const line of ['permission', ' /permission', '/Permission', '/permission!', '/nope']) await execute(agent, line);""",
    "commands-register": f"""{CREATE_AGENT_SOURCE} {COMMAND_HELPERS} {CREATE_CHILD_SOURCE}
        ctx.on('commands/change', (...args) => see('change', [args, commands.list().map((command) => command.name)]));
        const input = {{ hint: '<x>', images: true, attachments: true, more: 1 }};
        const remove = await attempt('register', () => commands.register(buildCommand({{ input, definitionId: 'id', recordInput: true, more: 1 }})));
        see('found', [commands.find(agent, 'mine'), commands.find(agent, 'nope'), commands.list(agent)]);
        for (const overrides of [{{}}, {{ name: 'permission' }}, {{ name: '/x' }}, {{ name: 'X' }}, {{ description: undefined }}, {{ description: ' ' }},
            {{ handler: undefined }}, {{ input: '<x>' }}, {{ input: {{ hint: '' }} }}, {{ input: {{ hint: 'x', images: 1, attachments: 1 }} }}])
            await attempt('refused', () => commands.register(buildCommand(overrides)));
        remove(); remove();
        const fiber = await createChildFiber('commands');
        fiber.ctx.commands.register(buildCommand()); await fiber.dispose();""",
    "commands-per-agent": f"""{CREATE_AGENT_SOURCE} {COMMAND_HELPERS} const otherHandle = await newAgent();
        const buildReplyCommand = (text) => buildCommand({{ handler: () => ({{ kind: 'success', text }}) }});
        commands.register(buildReplyCommand('for all'));
        agent.ctx.get('commands').register(buildReplyCommand('for one'));
        await attempt('again', () => agent.ctx.get('commands').register(buildCommand()));
        await execute(agent, '/mine'); await execute(otherHandle.agent, '/mine');
        ctx.on('commands/change', () => see('change', true)); await dispose();""",
    "commands-execute": f"""{CREATE_AGENT_SOURCE} {COMMAND_HELPERS} let handler;
        commands.register(buildCommand({{ handler: (invocation) => handler(invocation) }}));
        commands.register(buildCommand({{ name: 'quiet', recordInput: false }}));
        handler = async ({{ commandId, ...otherFields }}) => (see('invoked', [maskCommandIds(commandId), otherFields]), await sleep(50), {{ kind: 'success', text: 'Yes.', sourceEventSeq: 1, more: 1 }});
        const execution = execute(agent, '/mine a\\nb '); see('returned', true); await execution;
        await execute(agent, '/quiet secret');
        await execute(agent, '/mine', [signal]); await execute(agent, '/mine', [undefined, signal]);
        await execute(agent, '/mine', [[{{ type: 'image', mediaType: 'image/png', data: 'AA==' }}], signal]);
        for (const result of [undefined, 'text', {{ kind: 'ok' }}, {{ kind: 'error' }}, {{ kind: 'error', text: 'No.' }}, {{ kind: 'success', text: 1 }}, {{ kind: 'success', sourceEventSeq: -1 }}])
            (handler = () => result), await execute(agent, '/mine');
        for (handler of [() => {{ throw new Error('no'); }}, async () => {{ throw new RangeError('no'); }}]) await execute(agent, '/mine');
        for (const reason of [undefined, 'enough', {{ kind: 'user' }}]) {{
            const controller = new AbortController();
            handler = async () => {{ await sleep(100); throw new Error('late'); }}; setTimeout(() => controller.abort(reason), 50);
            await execute(agent, '/mine', [[], controller.signal]); await execute(agent, '/mine', [[], controller.signal]);
        }}""",
    "titles": f"""{CREATE_AGENT_SOURCE} {RUN_TURN_SOURCE} const titles = ctx.sessionTitle;
        await attempt('none', () => titles.get(session));
        await runTurn(agent); see('automatic', [titles.get(session), Object.isFrozen(titles.get(session))]); {RECORD_EVENTS_SOURCE}
        for (const title of ['  A \\n title ', '长'.repeat(40), ' ', '\\x1b[31mred\\x07\\u200b']) await attempt('rename', () => titles.rename(session, title));
        await dispose();
        await attempt('rename', () => titles.rename(session, 'Late')); see('kept', titles.get(session));""",
    "explicit-title-is-preserved": f"""{CREATE_AGENT_SOURCE} {RUN_TURN_SOURCE} ctx.sessionTitle.rename(session, 'Mine'); await runTurn(agent);
        see('title', ctx.sessionTitle.get(session));""",
    "permissions": f"""{RECORD_EVENTS_SOURCE} {CREATE_AGENT_SOURCE} const presets = ctx.permissionPresets;
        const recordCurrentPreset = async () => {{ for (const source of [session, eventsOf(session)]) await attempt('current', () => presets.current(source)); }};
        see('table', [presets.names, presets.defaultPreset, presets.presets]);
        for (const name of ['read-only', 'read-only', 'danger-full-access', 'custom', 'nope']) {{
            for (const method of ['resolve', 'optionOf']) await attempt(method, () => presets[method](name));
            await attempt('set', () => presets.set(session, name)); await recordCurrentPreset();
        }}
        await attempt('apply', () => presets.apply(session, 'workspace-write', (policy) => see('policy', policy))); await recordCurrentPreset();""",
    "permissions-set-in-setup": """for (const name of ['read-only', 'danger-full-access']) {
            const { agent } = await newAgent({ setup: (agentCtx, agent = agentCtx.agent) => ctx.permissionPresets.set(agent.session, name) });
            see('log', eventsOf(agent.session));
        }""",
    "full-access-skips-approval": f"""{CREATE_AGENT_SOURCE} {RUN_TURN_SOURCE} await runTurn(agent); ctx.permissionPresets.set(session, 'danger-full-access');
        watch(); await runTurn(agent, 'approve');""",
    "turn-after-permission-command": f"""{CREATE_AGENT_SOURCE} {RUN_TURN_SOURCE} {COMMAND_HELPERS} await runTurn(agent);
        for (const name of ['read-only', 'danger-full-access']) await execute(agent, `/permission ${{name}}`), await runTurn(agent);""",
    "persistence-timing": f"""{build_storage_prelude("when")} const {{ agent, dispose }} = await createAgent('b');
        const recordState = async () => {{ await readSession(agent.id); await listSessions(); see('query', filterOwnSessions(await query.listSessions())); }};
        await listSessions(); await sleep(150); await recordState(); await sleep(100); await recordState();
        ctx.sessionTitle.rename(agent.session, 'One'); await sleep(150);
        ctx.sessionTitle.rename(agent.session, 'Two'); await recordState(); await sleep(100); await recordState();
        ctx.sessionTitle.rename(agent.session, 'Three'); await ctx.sessions.flush(agent.session); await recordState();
        await (await createAgent('a')).dispose(); await sleep(10); await recordState();
        await sleep(10); await newAgent({{ sessionId: prefix + 'flushed' , meta: {{}} }}).then(({{ agent }}) => ctx.sessions.flush(agent.session)); await listSessions();
        await dispose(); await ctx.agents.resume({{ resumeSessionId: agent.id }}); await sleep(10); await recordState();""",
    "read-stored-log": f"""{build_storage_prelude("read")} const {{ agent, dispose }} = await createAgent('a');
        agent.followup(message('slow')); await sleep(1000);
        if (store.load) await attempt('load in mid-turn', () => store.load(agent.id));
        await sleep(2000); await readSession(agent.id); await inspect(agent.id);
        await dispose(); await readSession(agent.id); await inspect(agent.id);
        await readSession('nobody'); await inspect('nobody');
        for (const options of [AbortSignal.abort(new Error('no')), {{ signal: AbortSignal.abort(new Error('no')) }}])
            await attempt('aborted', () => store.list(options).then(filterOwnSessions));
        if (!store.open) return;
        const handle = await store.open(agent.id, 'read');
        for (const range of [[1, 2], [999], [-1], [0, 0.5], [{{}}]]) await attempt('range', () => handle.read(...range));
        await handle.close(); await attempt('closed', () => handle.read());""",
    "api-created-session": f"""{build_storage_prelude("api")} const id = await newSession(); await sleep(300); await readSession(id);
        await prompt(id, 'plain'); await sleep(2000); await attempt('title', () => query.readTitleSnapshots([id]));""",
    "session-file": f"""{build_storage_prelude("file")} {FILE_HELPERS} const {{ agent, dispose }} = await createAgent('im:1'), {{ header }} = agent.session;
        await sleep(50); recordDirectory(header); await sleep(250); recordDirectory(header); ctx.sessionTitle.rename(agent.session, 'Mine');
        agent.followup(message('slow')); await sleep(1010); recordDirectory(header); await sleep(2000); await runTurn(agent, 'tool');
        recordDirectory(header, (row) => [row.type, row.seq ?? row.seq0, row.sourceEventSeqs, row.type.match(/^session$|-chunks$/) && row]);
        if (store.stat) see('size', (await store.stat(agent.id)).sizeBytes === fs.statSync(store.locate(header).path).size);
        ctx.sessionTitle.rename(agent.session, 'Last'); await dispose(); await sleep(10);
        await ctx.agents.resume({{ resumeSessionId: agent.id }}); await sleep(300); recordDirectory(header);""",
    "session-file-at-pre-step": f"""{build_storage_prelude("step")} {FILE_HELPERS} const {{ agent }} = await createAgent('a');
        const getLastRowType = () => decodeFrames(fs.readFileSync(store.locate(agent.session.header).path)).at(-1).rows.at(-1).type;
        ctx.on('agent/pre-step', (_, next) => (see('last', getLastRowType()), next())); await runTurn(agent, 'tool');""",
    "removed-session-directory": f"""{build_storage_prelude("gone")} {FILE_HELPERS} const {{ agent, dispose }} = await createAgent('a'); await sleep(300);
        await dispose(); await sleep(10); fs.rmSync(dirname(store.locate(agent.session.header).path), {{ recursive: true }});
        await listSessions(); await readSession(agent.id); await attempt('resume', () => ctx.agents.resume({{ resumeSessionId: agent.id }}));""",
    "duplicate-stored-id": f"""{build_storage_prelude("twice")} await (await createAgent('a')).dispose(); await sleep(300);
        await attempt('again', async () => ctx.sessions.flush((await createAgent('a')).agent.session)); await readSession(prefix + 'a');""",
    "locate": """for (const header of [{ id: 'a', cwd: '/srv//my 项目😀/' }, { id: 'im:1/~', cwd: '/' }, { id: 'a' }, 'a'])
        await attempt('locate', () => ctx.sessionPersistence.locate(header));""",
    "custom-event": f"""{build_storage_prelude("foreign")} const {{ agent, dispose }} = await createAgent('a');
        agent.session.append('mine/noted', {{}}); await sleep(300);
        const recordState = async () => {{ await listSessions(); await readSession(agent.id); await inspect(agent.id); await attempt('query', () => query.readSession(agent.id)); }};
        await recordState(); await dispose(); await recordState(); see('titles', await query.readTitleSnapshots([agent.id]));""",
    "unstorable-event": f"""{build_storage_prelude("refused")} const {{ agent, dispose }} = await createAgent('a'); await sleep(300);
        agent.inject(message('plain', {{ kind: 'plugin', plugin: 'mine' }})); await sleep(300); await readSession(agent.id);
        await dispose().catch(() => {{}}); await readSession(agent.id); await attempt('query', () => query.readSession(agent.id));""",
    "query": f"""{build_storage_prelude("query")} const storedHandle = await createAgent('cold'); await runTurn(storedHandle.agent); await storedHandle.dispose();
        const startTime = Date.now(); await createAgent('b', {{ parentSession: storedHandle.agent.id }}); const {{ agent }} = await createAgent('a'); await sleep(300);
        await attempt('list', () => query.listSessions().then(filterOwnSessions));
        const ids = [storedHandle.agent.id, agent.id, 'nobody'];
        for (const method of ['readSession', 'readTitle', 'readTitleSnapshot', 'listEvents']) for (const id of ids) await attempt(method, () => query[method](id));
        await attempt('titles', () => query.readTitleSnapshots([...ids, agent.id]));
        for (const filters of [[], [{{ kind: 'id', values: ids }}, {{ kind: 'availability', values: ['live'] }}], [{{ kind: 'cwd', values: [null] }}],
            [{{ kind: 'parent', values: ids }}], [{{ kind: 'created-at', from: startTime }}], [{{ kind: 'created-at', from: 2, to: 1 }}], {{}}, [{{}}], [{{ kind: 'title' }}],
            [{{ kind: 'cwd', values: '/' }}], [{{ kind: 'id', values: [null] }}], [{{ kind: 'availability', values: ['cold'] }}]])
            await attempt('filter', () => query.filterSessions(filters).then(filterOwnSessions));
        for (const method of ['searchSessions', 'searchEvents']) await attempt(method, () => query[method]({{ sessionId: agent.id, query: 'plain' }}));""",
    "settings": f"""{SETTINGS_PRELUDE} {CREATE_CHILD_SOURCE} const fiber = await createChildFiber('settings');
        const validate = (value) => {{ if (value.size === 13) throw new Error('unlucky'); }};
        const scope = await attempt('register', () => fiber.ctx.settings.register('mine', schema, {{ base: {{ inner: {{ a: 1, b: ['x'] }} }}, validate }}));
        see('value', [scope.get(), scope.get() === settings.get('mine'), Object.isFrozen(scope.get().inner), settings.get('nobody')]);
        const unwatch = scope.watch(async (...values) => {{ see('watched', values); await sleep(50); see('watcher ends', true); throw new Error('no'); }});
        const pendingUpdate = attempt('update', () => scope.update({{ inner: {{ b: ['y'] }}, name: 'n' }})); see('not yet', scope.get()); await pendingUpdate;
        for (const patch of [{{ size: 3 }}, {{ size: 3, name: undefined }}, {{ size: 0 }}, {{ size: 'big' }}, {{ size: 13 }}, {{ name: null, more: 1 }}, [], undefined])
            await attempt('update', () => settings.update('mine', patch));
        await sleep(200); unwatch();
        for (const revision of [0, 3]) await attempt('at a revision', () => settings.update('mine', {{ size: 4 }}, revision));
        await attempt('replace', () => scope.replace({{ size: 5 }}));
        for (const name of ['nobody', 'Not_Valid']) await attempt('update', () => settings.update(name, {{}}));
        for (const args of [['mine', schema], ['permission', schema], ['ui-chat', schema], ['Not_Valid', schema], ['plain', {{}}], ['bad', schema, {{ base: {{ size: 0 }} }}]])
            await attempt('register', () => settings.register(...args));
        await fiber.dispose(); see('gone', [settings.get('mine'), scope.get()]); await attempt('update', () => scope.update({{}}));
        see('kept', settings.register('mine', schema).get());""",
    "settings-section": f"""{SETTINGS_PRELUDE} {CREATE_CHILD_SOURCE} const helpers = await load('@deepseek-ai/dsh-settings'); let source;
        const hooks = {{ setSource: (newSource) => see('source', (source = newSource)()), onChange: () => see('change', source()) }};
        const owner = await createChildFiber();
        if (settings.installSection) owner.ctx.inject(['settings'], (innerCtx) => innerCtx.settings.installSection(owner.ctx, 'section', schema, {{ name: 'n' }}, hooks));
        else helpers.installSettingsSection(owner.ctx, helpers.settingsNamespace('section'), schema, {{ name: 'n' }}, hooks);
        await sleep(10); await attempt('update', () => settings.update('section', {{ size: 7 }}));
        await owner.dispose(); see('gone', settings.get('section'));
        if (!settings.installSection) return;
        const settingsFiber = await createChildFiber('settings');
        await attempt('install', () => settingsFiber.ctx.settings.installSection(ctx, 'section', schema, {{ name: 'm' }}, hooks)); await settingsFiber.dispose();""",
    "images": f"""const {{ attachments }} = ctx, png = {build_image_literal("png")}; see('limits', attachments.imageLimits);
        const ref = await attempt('save', () => attachments.saveImage({{ ...png, name: 'C:\\\\in/ a\\n.png ' }}));
        see('same', Buffer.from((await attempt('read', () => attachments.readImage(ref))).data).equals(png.data));
        for (const invalidRef of [ref.attachmentId, {{ ...ref, width: 9 }}, {{ attachmentId: ref.attachmentId }}, {{ ...ref, attachmentId: `sha256:${{'0'.repeat(64)}}` }}])
            await attempt('read', () => attachments.readImage(invalidRef));
        for (const overrides of [{{ mediaType: 'image/jpeg' }}, {{ mediaType: undefined }}, {{ data: undefined }}, {{ data: Buffer.alloc(0) }}, {{ data: png.data.toString('base64') }},
            {{ data: Buffer.from('<html>') }}, {{ data: png.data.subarray(0, 45) }}, {{ data: Buffer.alloc(3_700_000) }}, {build_image_literal("bmp")},
            {build_image_literal("jpeg")}, {build_image_literal("webp")}, {build_image_literal("png", "P")}, {build_image_literal("png", size=(2001, 1))}, {build_image_literal("png", size=(65536, 1))}, {build_image_literal("png", "1", (8001, 8001))}])
            await attempt('save', () => attachments.saveImage({{ ...png, ...overrides }}));
        await attempt('validate', () => attachments.validateImage(png));""",
    # The bytes of a converted image, and so its id, depend on the encoder.
    "converted-images": f"""for (const image of [{build_image_literal("gif")}, {build_image_literal("gif", "P", transparency=0)}, {build_image_literal("png", "L")}, {build_image_literal("png", "LA")},
            {build_image_literal("jpeg", exif=build_rotated_exif())}, {build_image_literal("png", "P", (1500, 3001))}, {build_image_literal("png", size=(8193, 1))}]) await attempt('save', async () => {{
            const ref = await ctx.attachments.saveImage(image), {{ attachmentId, bytes, ...metadata }} = ref;
            return [metadata, (await ctx.attachments.readImage(ref)).data.length === bytes];
        }});""",
    "credentials": """const { credentials } = ctx;
        for (const name of ['credentials/updated', 'credentials/reference-updated']) ctx.on(name, (...args) => see(name, args));
        for (const ref of ['MINE', 'DEEPSEEK_API_KEY']) {
            const recordState = async () => { for (const method of ['resolve', 'describe']) await attempt(method, () => credentials[method](ref)); };
            await recordState();
            for (const value of ['sk-0123456789abcdefgh', 'one', 'one', '', undefined]) await attempt('set', () => credentials.set(ref, value)), await recordState();
            await recordState(); await attempt('unset', () => credentials.unset(ref)); await attempt('unset', () => credentials.unset(ref)); await recordState();
        }
        const pendingSet = credentials.set('LATE', 'one'), earlyResult = credentials.resolve('LATE'); await pendingSet; see('not yet', await earlyResult);
        await attempt('no valid name', () => credentials.set('not valid', 'one')); await attempt('resolve', () => credentials.resolve('not valid'));
        const { credentialRef } = await load('@deepseek-ai/dsh-credentials'); await attempt('ref', () => credentialRef('not valid'));""",
}


@pytest.mark.parametrize("case", PROBE_BODIES)
def test_service_matches_release(pair, case):
    pair.compare(PROBE_BODIES[case], MODEL_SCRIPTS)


# `seededSessions` describes the sessions that dshsim wrote to the store.
SEEDED_CASES = {
    "list": """const sortByCreationTime = (items) => items.map(maskMetadata).sort((a, b) => (a.header ?? a).createdAt - (b.header ?? b).createdAt);
        await attempt('list', () => store.list().then(sortByCreationTime)); await attempt('query', () => query.listSessions());
        for (const seededSession of seededSessions) see('located', [seededSession.format, store.locate(seededSession).path === seededSession.path, fs.statSync(seededSession.path).mtimeMs - seededSession.modified_ms]);
        see('workspaces', ctx.workspaceRegistry.list().map(({ path, defaultEnvironmentId: id, title, sessionIds, createdAt }) => [path ?? ctx.workspaceRegistry.environments.mainDirectory(id), title, sessionIds, Date.parse(createdAt) - seededSessions[0].created_ms]));
        await attempt('api', async () => ctx.get('apiProxy') ? (await ctx.apiProxy.sessions.list({ rpcId: 'a', payload: {} })).result : gateway('session/list', { _request: {} }));""",
    "read": """for (const { id } of seededSessions) {
            await readSession(id); if (store.inspect) await attempt('inspect', () => store.inspect(id));
            for (const method of ['readSession', 'readTitle', 'listEvents']) await attempt(method, () => query[method](id));
            if (ctx.get('sessionController')?.inspect) await attempt('controller', () => ctx.sessionController.inspect(id));
        }""",
    "search": """const search = (request) => attempt('search', () => query.searchSessions(request).then((page) => ((cursor = page.nextCursor), { ...page, nextCursor: typeof cursor })));
        let cursor; await search({ query: '蓝鲸计划' });
        for (const seededSession of seededSessions) if (seededSession.is_unmigratable) fs.rmSync(dirname(seededSession.path), { recursive: true });
        for (const query of ['蓝鲸计划', '蓝鲸', ' HOUSE  rules', 'cat', 'interrupted', '"', ' ', 7]) await search({ query });
        await search({ query: 'house rules', limit: 0 }); await search({ query: 'house rules', sessionFilters: [{ kind: 'cwd', values: [seededSessions[0].cwd] }] });
        await search({ query: 'house rules', limit: 2 }); const secondPageRequest = { query: 'house rules', limit: 2, cursor };
        await search(secondPageRequest); await search({ ...secondPageRequest, query: 'cat' }); await search({ ...secondPageRequest, cursor: 'nope' });
        const { agent, dispose } = await createAgent('live'); await runTurn(agent); await search(secondPageRequest); await search({ query: 'hello world' }); await dispose();""",
    # To resume an old log, DSH starts a worker thread, which dshsim refuses.
    "resume": """for (const seededSession of seededSessions.filter((seededSession) => !seededSession.is_unmigratable && store.locate(seededSession).path === seededSession.path)) await attempt('resume', async () => {
            const { agent, dispose } = await ctx.agents.resume({ resumeSessionId: seededSession.id, agentOptions: { provider: 'deepseek-official', model: 'deepseek-v4-pro' } });
            await sleep(300); see('resumed', [agent.session.header, eventsOf(agent.session).slice(-5)]);
            see('files', fs.readdirSync(dirname(seededSession.path))); see('stored', decodeFrames(fs.readFileSync(store.locate(seededSession).path)).map(({ rows }) => rows.length));
            await runTurn(agent); see('ended', eventsOf(agent.session).findLast(({ type }) => type === 'turn/end').data); await dispose();
        });""",
}


@pytest.fixture(scope="module")
def seeded_pair(pair):
    with open_pair(pair.release) as new_pair:
        for side in new_pair.sides:
            store = side.world.store
            store.fill(v4=2, v3=3, legacy=4, projects=3)
            store.plant("蓝鲸计划", 5)
            store.plant_boilerplate("house rules", 8)
            store.tear(5)
            store.make_unmigratable(2)
            store.turn_on_search()
            side.world.start()
            # Each side has its own temporary directory, so the probe body reads the session list from a file.
            sessions_json = json.dumps([dataclasses.asdict(session) for session in store.sessions], default=str)
            (side.worker_context.temporary_directories.workspace / "seeded-sessions.json").write_text(sessions_json)
        yield new_pair


@pytest.mark.parametrize("case", SEEDED_CASES)
def test_seeded_store_matches_release(seeded_pair, case):
    load_sessions = "const seededSessions = JSON.parse(fs.readFileSync('seeded-sessions.json'));"
    seeded_pair.compare(
        f"{build_storage_prelude('seeded')} {FILE_HELPERS} {load_sessions} {SEEDED_CASES[case]}", MODEL_SCRIPTS
    )


@pytest.mark.parametrize("pair", mark_releases(INSTALLABLE_VERSIONS), indirect=True)
def test_log_reader_returns_in_memory_events_of_real_dsh(pair):
    body = f"""{build_storage_prelude("reader")} const {{ agent, dispose }} = await createAgent('a'); await runTurn(agent); await runTurn(agent, 'tool'); await dispose();
        see(ctx.sessionPersistence.locate(agent.session.header).path, eventsOf(agent.session));"""
    pair.simulated.run_probe_body(body, MODEL_SCRIPTS)
    ((path, events),) = pair.real.run_probe_body(body, MODEL_SCRIPTS)
    root = pair.real.worker_context.temporary_directories.root
    text = json.dumps(list(LogReader(root / path.lstrip("/"))))
    assert json.loads(text.replace(str(root), "").replace(root.name, "")) == events


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("ctx.commands.execute(agent, '/export', [], new AbortController().signal)", "the command /export"),
        ("ctx.commands.execute(agent, '/compact', [], new AbortController().signal)", "the command /compact"),
        ("ctx.get('jobs').start({ kind: 'a', label: 'A', owner: agent, run() {} })", "jobs.start with other than"),
        ("ctx.get('sessionProjections').register({ key: 'title', stateVersion: 1 })", "a second projection"),
        ("ctx.settings.get('ui-theme')", 'the settings of "ui-theme"'),
        ("ctx.sessionPersistence.open(agent.id, 'write')", "sessionPersistence.open"),
    ],
)
def test_unsimulated_call_raises_could_not_run_even_if_plugin_catches_it(expression, expected_message):
    with contextlib.closing(ComparisonSide("format-v3")) as side, pytest.raises(CouldNotRun, match=expected_message):
        side.run_probe_body(f"{CREATE_AGENT_SOURCE} await attempt('use', () => {expression});", {})
