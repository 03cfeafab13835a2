"""Virtual time and seeded randomness in Node's timers, clocks and random number sources."""

import pytest

from dshsim import CouldNotRun
from dshsim.kernel import EPOCH_MS
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node

HOUR_MS = 3_600_000


@pytest.mark.parametrize(
    "wait_expression",
    [
        "sleep(ms)",
        "new Promise((resolve) => { const timer = setInterval(() => resolve(clearInterval(timer)), ms); })",
        "new Promise((resolve) => require('node:timers').setTimeout(resolve, ms).unref())",
        "require('node:timers/promises').setTimeout(ms)",
        "require('node:timers/promises').scheduler.wait(ms)",
        "require('node:timers/promises').setInterval(ms)[Symbol.asyncIterator]().next()",
        "(await import('node:timers/promises')).setTimeout(ms)",
        "require('node:util').promisify(setTimeout)(ms)",
        "require('node:events').once(AbortSignal.timeout(ms), 'abort')",
    ],
)
def test_timers_wait_in_virtual_time(run_js, wait_expression):
    assert run_js(f"const ms = {HOUR_MS}; await {wait_expression}; report(elapsed());", seconds=3601) == [HOUR_MS]


def test_all_clocks_return_virtual_time(run_js):
    body = """
        await sleep(3_600_000);
        const hour = new Intl.DateTimeFormat('en', { hour: 'numeric', hourCycle: 'h23' }).format();
        report([Date.now(), +new Date(), performance.timeOrigin + performance.now()]);
        report([require('node:perf_hooks').performance.now(), process.hrtime()[0], Number(process.hrtime.bigint())]);
        report([process.uptime(), require('node:os').uptime(), hour, new Date().getTimezoneOffset()]);
    """
    assert run_js(body, seconds=3601) == [[EPOCH_MS + HOUR_MS] * 3, [HOUR_MS, 3600, 3600e9], [3600, 3600, "01", 0]]


def test_file_timestamps_use_virtual_time(run_js):
    body = """
        const fs = require('node:fs');
        fs.writeFileSync('a', 'x');
        await sleep(1500);
        await fs.promises.writeFile('b', 'x');
        await sleep(1500);
        await new Promise((resolve) => fs.createWriteStream('c').end('x', resolve));
        const handle = await fs.promises.open('d', 'a');
        await sleep(1000);
        await handle.write('x');
        const stats = [fs.statSync('a'), await fs.promises.stat('b'), fs.lstatSync('c'), await handle.stat()];
        await handle.close();
        report(stats.map((stat) => stat.mtimeMs - start));
        report([stats[1].mtime - start, stats[1].birthtimeMs - start, fs.statSync('..').mtimeMs - start]);
    """
    assert run_js(body) == [[0, 1500, 3000, 4000], [1500, 1500, 0]]


def test_microtasks_run_between_timers_with_same_deadline(run_js):
    body = """
        setTimeout(() => { report('a'); Promise.resolve().then(() => report('a.then')); }, 10);
        setTimeout(() => report('b'), 10);
    """
    assert run_js(body) == ["a", "a.then", "b"]


@pytest.mark.parametrize("yield_expression", ["sleep(0)", "new Promise(setImmediate)"])
def test_polling_loop_that_yields_advances_virtual_time(run_js, yield_expression):
    body = f"""
        let isDone = false;
        setTimeout(() => (isDone = true), 2000);
        while (!isDone) await {yield_expression};
        report(elapsed());
    """
    (elapsed_ms,) = run_js(body)
    assert 2000 <= elapsed_ms <= 2001


def test_timers_support_async_context_close_refresh_and_abort(run_js):
    body = """
        const store = new (require('node:async_hooks').AsyncLocalStorage)();
        store.run('kept', () => setTimeout((argument) => report([store.getStore(), argument]), 5, 'argument'));
        setTimeout(() => report('closed'), 5).close();
        const refreshedTimer = setTimeout(() => report(elapsed()), 100);
        await sleep(60);
        refreshedTimer.refresh();
        const signal = AbortSignal.timeout(200);
        report(await require('node:timers/promises').setTimeout(9000, 0, { signal }).catch((error) => error.code));
    """
    assert run_js(body) == [["kept", "argument"], 160, "ABORT_ERR"]


def test_timers_fire_by_due_time_then_by_scheduling_order(run_js):
    """Clearing and refreshing move timers within the queue."""
    body = """
        const firedIndexes = [], delays = Array.from({ length: 300 }, (_, index) => 1 + ((index * 37) % 41));
        const timers = delays.map((delay, index) => setTimeout(() => firedIndexes.push(index), delay));
        timers.forEach((timer, index) => index % 3 === 0 && clearTimeout(index % 2 ? timer : Number(timer)));
        timers.forEach((timer, index) => index % 5 === 0 && timer.refresh());
        await sleep(100);
        report(firedIndexes);
    """
    remaining_indexes = [index for index in range(300) if index % 3]
    assert run_js(body) == [sorted(remaining_indexes, key=lambda index: (index * 37 % 41, index % 5 == 0))]


def test_interval_and_fired_timeout_can_be_refreshed(run_js):
    body = """
        const timeout = setTimeout(() => report(['timeout', elapsed()]), 10);
        const interval = setInterval(function () {
            report(['interval', elapsed()]);
            if (elapsed() > 100) clearInterval(this);
        }, 40);
        await sleep(50);
        timeout.refresh();
        interval.refresh();
    """
    assert run_js(body) == [["timeout", 10], ["interval", 40], ["timeout", 60], ["interval", 90], ["interval", 130]]


def test_timer_can_be_used_through_recursive_proxy(run_js):
    """A reactive state library wraps each object that it stores."""
    body = """
        const wrap = (target) => new Proxy(target, {
            get: (_, key) => (target[key] && typeof target[key] === 'object' ? wrap(target[key]) : target[key]),
        });
        const state = wrap({ timer: setInterval(() => report(elapsed()), 10) });
        state.timer.unref();
        await sleep(15);
        clearInterval(state.timer);
        await sleep(100);
    """
    assert run_js(body) == [10]


def test_timer_has_fields_of_native_timer(run_js):
    """As in Node, state that contains a pending timer can be neither cloned nor serialized."""
    body = """
        const getErrorName = (action) => { try { action(); return null; } catch (error) { return error.name; } };
        const timeout = setTimeout(() => report('original'), 10), interval = setInterval(() => {}, 5);
        const getFields = (timer) => [timer._idleTimeout, timer._repeat, timer._destroyed];
        report([getFields(timeout), getFields(interval)]);
        report([getErrorName(() => structuredClone({ timeout })), getErrorName(() => JSON.stringify({ timeout }))]);
        timeout._onTimeout = () => report(['replacement', timeout._destroyed]);
        await sleep(20);
        clearInterval(interval);
        report([getFields(timeout), getFields(interval), getErrorName(() => JSON.stringify([timeout, interval]))]);
    """
    assert run_js(body) == [
        [[10, None, False], [5, 5, False]],
        ["DataCloneError", "TypeError"],
        ["replacement", False],
        [[10, None, True], [-1, 5, True], None],
    ]


def test_date_behaves_as_native_class(run_js):
    body = """
        class Deadline extends Date {}
        const date = new Date(), deadline = new Deadline();
        report([date.constructor === Date, Object.getPrototypeOf(date) === Date.prototype, Date.name, Date.length]);
        report([deadline instanceof Deadline, deadline instanceof Date, date instanceof Deadline]);
        report([structuredClone(date) instanceof Date, require('node:fs').statSync('.').mtime instanceof Date]);
        report([deadline.toISOString(), Date().slice(0, 15), +new Date(undefined), +new Date(Date.UTC(1970, 0, 2))]);
    """
    assert run_js(body) == [
        [True, True, "Date", 7],
        [True, True, False],
        [True, True],
        ["2026-09-01T00:00:00.000Z", "Tue Sep 01 2026", None, 86_400_000],
    ]


def test_before_exit_event_is_not_emitted_to_subject(run_js):
    assert run_js("process.on('beforeExit', () => report('exit')); await sleep(1000); report('done');") == ["done"]


def test_thread_pool_jobs_take_no_virtual_time_and_complete_in_order(run_js):
    body = """
        const fs = require('node:fs'), zlib = require('node:zlib'), crypto = require('node:crypto');
        const { promisify } = require('node:util');
        const jobs = [
            () => promisify(crypto.pbkdf2)('a', 'b', 20000, 8, 'sha1'),
            () => fs.promises.readdir('.'),
            () => promisify(zlib.gzip)(Buffer.alloc(2_000_000)),
            () => promisify(fs.stat)('.'),
            () => crypto.subtle.digest('SHA-256', Buffer.alloc(2_000_000)),
            () => fs.promises.writeFile('a', 'x'),
        ];
        for (let round = 0; round < 10; round++) {
            const order = [];
            await Promise.all(jobs.map((job, index) => job().then(() => order.push(index))));
            report([order.join(''), elapsed()]);
        }
    """
    assert run_js(body) == [["012345", 0]] * 10


def test_file_watchers_and_message_ports_do_not_block_virtual_time(run_js):
    body = """
        const fs = require('node:fs');
        const changedFileName = new Promise((resolve) => fs.watch('.', (_, name) => resolve(name)));
        const { port1, port2 } = new MessageChannel();
        const receivedMessage = new Promise((resolve) => port1.on('message', resolve));
        await sleep(1000);
        fs.writeFileSync('watched', 'x');
        port2.postMessage('hello');
        report([await changedFileName, await receivedMessage]);
    """
    assert run_js(body) == [["watched", "hello"]]


def test_random_values_are_determined_by_seed(js_world):
    body = """
        const crypto = require('node:crypto');
        const toHex = (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('hex');
        const randomBytesAsync = require('node:util').promisify(crypto.randomBytes);
        for (const value of [
            Math.random(), crypto.randomUUID(), globalThis.crypto.randomUUID(), crypto.randomInt(1e9),
            crypto.randomInt(5, 1e9), toHex(crypto.randomBytes(8)), toHex(await randomBytesAsync(8)),
            toHex(crypto.randomFillSync(Buffer.alloc(8))), toHex(crypto.getRandomValues(new Uint32Array(2))),
            toHex(globalThis.crypto.getRandomValues(new Uint8Array(8))), require('node:fs').mkdtempSync('t'),
            (await import('node:crypto')).randomUUID(), crypto.randomUUIDv7(), toHex(crypto.pseudoRandomBytes(8)),
            require('node:fs').mkdtempDisposableSync('t').path,
            (await require('node:fs').promises.mkdtempDisposable('t')).path,
        ]) report(value);
    """

    def generate_values(seed):
        world = js_world(body, seed=seed)
        world.wait(1)
        return get_reports(world)

    values, repeated_values, other_seed_values = generate_values(1), generate_values(1), generate_values(2)
    assert values == repeated_values
    assert len({*values, *other_seed_values}) == 32
    assert 0 <= values[0] < 1
    assert values[1][14] == "4"


def test_generated_timestamps_use_virtual_time(run_js):
    body = """
        await sleep(5000);
        const uuid = require('node:crypto').randomUUIDv7();
        const timestamp = parseInt(uuid.replace('-', '').slice(0, 12), 16);
        report([uuid[14], timestamp - start, new File([], 'a').lastModified - start]);
        require('node:util').debounce(() => report(elapsed()), 2000)();
    """
    assert run_js(body) == [["7", 5000, 5000], 7000]


def test_util_throttle_raises_could_not_run(js_world):
    with pytest.raises(CouldNotRun, match=r"util\.throttle"):
        js_world("require('node:util').throttle(() => {}, 1, 1000);").wait(1)


def test_edge_cases_of_patched_functions_match_node(run_js):
    body = """
        const fs = require('node:fs');
        report(await failure(() => AbortSignal.timeout(1.5)));
        report(await failure(() => require('node:crypto').randomInt(5, 5)));
        const clearedTimer = setTimeout(() => report('fired after clearTimeout'), 10);
        clearTimeout(clearedTimer);
        clearedTimer.refresh();
        await sleep(20_000);
        const handle = await fs.promises.open('lock', fs.constants.O_CREAT | fs.constants.O_WRONLY);
        report(Date.now() - fs.statSync('lock').mtimeMs);
        report(await failure(() => Promise.all([handle.write('x'), handle.close()])));
    """
    assert run_js(body) == ["ERR_OUT_OF_RANGE", "ERR_OUT_OF_RANGE", 0, None]
