"""Isolation of Node process state between test cases, and the state that a host restart discards."""

import contextlib
import re
import shutil

import pytest

from dshsim.errors import UsageError
from dshsim.profile.schema import SetupSection
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from tests.support.paths import TESTS_DIRECTORY
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node

LEAKY_PLUGIN_DIRECTORY = TESTS_DIRECTORY / "plugins/leaky"
REVERSIBLE_STATE_KINDS, IRREVERSIBLE_STATE_KINDS = (
    [name.strip("'\"") for name in re.findall(r"(?m)^  (\w+|'.+?'|\".+?\"): ", part)]
    for part in (LEAKY_PLUGIN_DIRECTORY / "kinds.js")
    .read_text()
    .partition("LEAKS_BY_KIND = {")[2]
    .split("cannot be reverted")
)
ALL_STATE_KINDS = REVERSIBLE_STATE_KINDS + IRREVERSIBLE_STATE_KINDS
LIBRARY_FILES = {
    "package.json": "{}",
    "state.cjs": "module.exports = {};",
    "state.json": "{}",
    **dict.fromkeys(("state.mjs", "required.mjs", "dynamic.mjs"), "export const state = {};"),
}


@pytest.fixture(scope="module")
def leaky_plugin(tmp_path_factory):
    plugin = shutil.copytree(LEAKY_PLUGIN_DIRECTORY, tmp_path_factory.mktemp("isolation") / "leaky")
    (library_directory := plugin / "node_modules/library").mkdir(parents=True)
    for name, source in LIBRARY_FILES.items():
        (library_directory / name).write_text(source)
    # `plugin.stateless` is accepted, but has no effect.
    (plugin / "dshsim.toml").write_text("plugin.stateless = true")
    return plugin


@pytest.fixture(scope="module")
def shared_context(leaky_plugin):
    with contextlib.closing(WorkerContext(ROLES, Settings(plugin=leaky_plugin))) as worker_context:
        yield worker_context


@pytest.fixture(scope="module")
def isolated_digest(leaky_plugin):
    with contextlib.closing(WorkerContext(ROLES, Settings(plugin=leaky_plugin, isolate=True))) as worker_context:
        (first_report,), digest = run_case(worker_context)
        (second_report,), _ = run_case(worker_context)
    assert first_report["pid"] != second_report["pid"]
    return digest


def run_case(worker_context, kinds=(), actions=(), host="api-proxy"):
    """Return the plugin's reports and the trace digest of a case that leaks state of `kinds` and calls `actions`."""
    with contextlib.closing(World(worker_context, MatrixEntry(host, None))) as world:
        world.lifecycle.override_setup(SetupSection(config={"kinds": list(kinds)}))
        world.start()
        for action in actions:
            world.wait(1)
            action(world)
        return get_reports(world), world.kernel.trace.compute_digest(worker_context.temporary_directories.root)


@pytest.mark.parametrize("kind", ALL_STATE_KINDS)
def test_state_does_not_leak_into_next_case(shared_context, isolated_digest, kind):
    (leaking_report,), leaking_digest = run_case(shared_context, [kind])
    replacement_reason = shared_context.subject.process_pool.replacement_reason
    (next_report,), next_digest = run_case(shared_context)
    assert (leaking_report["found"], next_report["found"]) == ([], [])
    assert leaking_digest == next_digest == isolated_digest
    is_process_reused = leaking_report["pid"] == next_report["pid"]
    assert is_process_reused == (kind in REVERSIBLE_STATE_KINDS), replacement_reason


@pytest.mark.real_host
@pytest.mark.parametrize("host", ["real:0.1.0-rc.8", "real:0.2.1rc2"])
def test_state_does_not_leak_into_next_case_on_a_real_host(leaky_plugin, shared_context, host):
    with contextlib.closing(WorkerContext(ROLES, Settings(plugin=leaky_plugin, isolate=True))) as worker_context:
        _, isolated_digest = run_case(worker_context, host=host)
    (leaking_report,), leaking_digest = run_case(shared_context, REVERSIBLE_STATE_KINDS, host=host)
    assert shared_context.subject.process_pool.replacement_reason is None
    (next_report,), next_digest = run_case(shared_context, ["non-configurable global"], host=host)
    assert next_report == leaking_report == {"found": [], "pid": leaking_report["pid"]}
    assert leaking_digest == next_digest == isolated_digest
    assert "isLocked" in shared_context.subject.process_pool.replacement_reason


@pytest.mark.real_host
def test_importing_a_native_addon_of_real_dsh_replaces_the_process(js_world):
    world = js_world("await import('koffi');", host="real:0.1.0-rc.8")
    world.wait(1)
    js_world("")  # Closes `world`.
    assert world.lifecycle.subject.process_pool.replacement_reason == "DSH's koffi was imported"


@pytest.mark.parametrize("host", ["api-proxy", pytest.param("real:0.1.0-rc.8", marks=pytest.mark.real_host)])
def test_reload_keeps_all_state_and_restart_keeps_none(shared_context, host):
    kinds = [kind for kind in ALL_STATE_KINDS if kind != "global lexical binding"]
    apply_reports, _ = run_case(shared_context, kinds, [World.reload, World.restart_host], host)
    assert [report["found"] for report in apply_reports] == [[], kinds, []]


def test_process_is_reused_after_case_that_ends_before_plugin_loads(shared_context):
    first_reports, _ = run_case(shared_context)
    with contextlib.closing(World(shared_context, MatrixEntry("api-proxy", None))) as world:
        world.lifecycle.override_setup(SetupSection(files={"../../../outside": ""}))
        with pytest.raises(UsageError, match="is outside the temporary directory"):
            world.start()
    assert run_case(shared_context)[0] == first_reports


def test_restart_discards_services_on_root_context(js_world):
    world = js_world(
        "report(ctx.root.get('leaked') ?? false); if (!ctx.root.get('leaked')) ctx.root.provide('leaked', true);"
    )
    for action in world.start, world.reload, world.restart_host:
        action()
    assert get_reports(world) == [False, True, False]


def test_restart_runs_no_pending_timer_and_keeps_stored_data(js_world):
    body = """
        const fs = require('node:fs');
        const credential = await ctx.credentials.resolve('KEY');
        report([fs.existsSync('late'), credential?.value, ctx.workspaceRegistry.list().length]);
        await ctx.credentials.set('KEY', 'stored');
        await ctx.workspaceRegistry.create(process.cwd());
        setTimeout(() => fs.writeFileSync('late', ''), 5000);
    """
    world = js_world(body, inject=["credentials", "workspaceRegistry"])
    world.wait(1)
    world.restart_host()
    world.wait(1)
    assert get_reports(world) == [[False, None, 0], [False, "stored", 1]]


def test_restart_reuses_the_process_and_discards_writes_of_close_listeners(js_world):
    body = """
        const [fs, net] = [require('node:fs'), require('node:net')];
        const descriptor = fs.openSync('open', 'a');
        report([process.pid, descriptor, fs.readdirSync('.'), fs.readFileSync('open', 'utf8')]);
        net.createServer().listen(0).on('close', () => {
            console.log('report', '"closed"');
            failure(() => fs.writeFileSync('closed', ''));
            failure(() => fs.promises.mkdir('directory'));
            failure(() => fs.writeSync(descriptor, 'text'));
        });
    """
    world = js_world(body)
    world.start()
    world.restart_host()
    world.restart_host()
    first_report, second_report, third_report = get_reports(world)
    assert (first_report[0], first_report[2:]) == (second_report[0], [["open"], ""])
    assert second_report == third_report == [first_report[0], second_report[1], ["open"], ""]


@pytest.mark.parametrize(
    ("write_lock", "read_lock"),
    [
        ("fs.writeFileSync('lock', `pid=${process.pid}`)", "fs.readFileSync('lock', 'utf8')"),
        ("fs.mkdirSync(`lock/${process.pid}`, { recursive: true })", "fs.readdirSync('lock')[0]"),
    ],
)
def test_owner_of_a_lock_file_is_not_alive_after_a_restart(js_world, write_lock, read_lock):
    world = js_world(f"""
        const fs = require('node:fs');
        if (fs.existsSync('lock')) report(await failure(() => process.kill(Number({read_lock}.match(/\\d+/)), 0)));
        else {write_lock};
    """)
    world.restart_host()
    assert get_reports(world) == ["ESRCH"]


def test_identifier_generated_on_import_differs_after_a_restart(write_plugin, open_world):
    source = "const id = crypto.randomUUID(); export const apply = () => console.log('report', JSON.stringify(id));"
    world = open_world(write_plugin(source))
    world.restart_host()
    assert len(set(get_reports(world))) == 2


@pytest.fixture
def run_cases(write_plugin, open_world):
    """Function that runs the async JavaScript `body` in consecutive cases and returns (results, process count)."""

    def run_body(body, *, case_count=2, seconds=1):
        plugin = write_plugin(f"""
            import {{ createRequire }} from 'node:module';
            const require = createRequire(import.meta.url);
            export function apply() {{
                (async () => {{ {body} }})()
                    .then((result) => console.log('report', JSON.stringify([result, process.pid])));
            }}
        """)
        results = []
        for _ in range(case_count):
            world = open_world(plugin)
            world.wait(seconds)
            results += get_reports(world)
            assert len([entry for entry in world.kernel.trace.entries if entry.category == "log"]) == 1
        return [result for result, _ in results], len({pid for _, pid in results})

    return run_body


def test_loading_a_native_addon_replaces_the_process(run_cases):
    body = "try { process.dlopen({ exports: {} }, 'absent.node'); } catch (error) { return error.code; }"
    assert run_cases(body) == (["ERR_DLOPEN_FAILED"] * 2, 2)


def test_module_written_by_a_case_is_not_cached_for_the_next(run_cases):
    body = """
        require('node:fs').writeFileSync('generated.mjs', `export default ${process.pid}`);
        return (await import(require('node:url').pathToFileURL('generated.mjs'))).default === process.pid;
    """
    assert run_cases(body) == ([True, True], 2)


def test_module_resolved_by_a_case_is_absent_in_the_next(run_cases):
    body = """
        const file = require('node:path').resolve('generated.cjs');
        const isFound = () => { try { return Boolean(require.resolve(file)); } catch { return false; } };
        const wasFound = isFound();
        require('node:fs').writeFileSync(file, '');
        return [wasFound, isFound()];
    """
    assert run_cases(body)[0] == [[False, True]] * 2


def test_open_files_and_databases_are_closed_after_a_case(run_cases):
    body = """
        const fs = require('node:fs');
        globalThis.handle = await fs.promises.open('file', 'w');
        fs.watch('.', () => {});
        const database = new (require('node:sqlite').DatabaseSync)('file:shared?mode=memory&cache=shared');
        database.exec('CREATE TABLE items (id)');
        return handle.fd;
    """
    (_, second_descriptor, third_descriptor), process_count = run_cases(body, case_count=3)
    assert (second_descriptor, process_count) == (third_descriptor, 1)


def test_fetch_times_out_equally_in_every_case(run_cases):
    """The second request and the timer that Node shares among all requests are both pending when the case ends."""
    body = """
        const url = `http://127.0.0.1:${require('node:net').createServer().listen(0).address().port}`;
        const start = Date.now();
        const code = await fetch(url).catch((error) => error.cause.code);
        fetch(url).catch(() => {});
        return [code, Date.now() - start];
    """
    (first_result, second_result), process_count = run_cases(body, seconds=310)
    assert (first_result[0], second_result, process_count) == ("UND_ERR_HEADERS_TIMEOUT", first_result, 1)


def test_module_semantics_and_stack_traces_are_equal_in_every_case(write_plugin, open_world):
    plugin = write_plugin("""import { count, increment } from './counter.mjs';
        export const name = 'cyclic';
        export async function apply() {
            const missingExport = await import('./broken.mjs').catch((error) => error.name);
            const frame = new Error().stack.split('\\n')[1].replace(/.*\\//, '');
            const results = [increment(), count, import.meta.url.slice(-9), frame, missingExport];
            console.log('report', JSON.stringify(results));
        }
    """)
    (plugin / "counter.mjs").write_text("""import { name } from './index.mjs';
        export let count = await Promise.resolve(0);
        export const increment = () => (count++, name);
    """)
    (plugin / "broken.mjs").write_text("import { absent } from './counter.mjs';")
    for _ in range(2):
        world = open_world(plugin)
        world.start()
        assert get_reports(world) == [["cyclic", 1, "index.mjs", "index.mjs:5:27)", "SyntaxError"]]


def test_node_internal_modules_are_hidden_from_plugin(run_cases):
    body = """
        const { builtinModules, isBuiltin } = require('node:module');
        const internalNames = builtinModules.filter((name) => name.startsWith('internal'));
        return [isBuiltin('internal/util'), isBuiltin('node:sqlite'), internalNames, process.execArgv];
    """
    assert run_cases(body, case_count=1) == ([[False, True, [], []]], 1)


def test_modules_of_earlier_cases_are_garbage_collected(write_plugin, open_world):
    """Fifteen retained copies of the array would exceed the memory limit, and the process would be replaced."""
    plugin = write_plugin("""
        export const data = new Array(4e6).fill(0.5);
        export const apply = () => console.log('report', data.length && process.pid);
    """)
    process_ids = set()
    for _ in range(15):
        world = open_world(plugin)
        world.start()
        process_ids.update(get_reports(world))
    assert len(process_ids) == 1
