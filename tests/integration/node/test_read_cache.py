"""Reuse of read-only host calls in the shim. A plugin must observe the same values, order and trace as without it."""

import asyncio
import itertools
import weakref
from pathlib import Path

import pytest

from dshsim.cordis import FrozenObject, HostObject, JsError, read_only, returns_promise
from dshsim.cordis.objects import ObjectSpec
from dshsim.kernel.network import LOOPBACK
from dshsim.node.process import NodeProcess
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node

POLL_COUNT = 20
MAX_HITS_AT_ONE_INSTANT = 10_000
POLL_SOURCE = """async (store, ...args) => {
    const results = [];
    for (let index = 0; index < %d; index++) {
        await new Promise((resolve) => setTimeout(resolve, 100));
        results.push(await (async () => { %s })());
    }
    return results;
}"""
READ_EXPRESSIONS = ["store.value", "store.get()", "store.getSoon()", "store.fetch()"]
"""A property, a method, a method that returns a completed promise, and a coroutine method."""
STORE_MEMBERS = dict.fromkeys(("get", "getSoon", "fetch", "request", "set", "watch"), "method") | {"value": "property"}

for_each_read = pytest.mark.parametrize("read_expression", READ_EXPRESSIONS)


class Store(HostObject):
    """A host object whose reads return `compute(*args)`, which by default is `state`."""

    def __init__(self, kernel, member_overrides=None):
        super().__init__(ObjectSpec("store", STORE_MEMBERS, member_overrides or {}), kernel.trace)
        self._state = 0
        self._compute = lambda *args: self._state
        self._read_count = 0

    def _read(self, *args):
        self._read_count += 1
        self._trace.record("host", "read")
        return self._compute(*args)

    @property
    @read_only
    def value(self):
        return self._read()

    @read_only
    def get(self, *args):
        return self._read(*args)

    @read_only
    @returns_promise
    def get_soon(self, *args):
        return self._read(*args)

    @read_only
    async def fetch(self, *args):
        return self._read(*args)

    async def _request(self, request):
        self._read_count += 1
        self._trace.record("wire", "request", (request["id"], request["payload"]))
        return {"id": request["id"], "result": request["payload"]}

    request = read_only(_request, echoed_field="id")

    def set(self, state):
        self._state = state

    def watch(self, signal):
        signal.on_abort(lambda: self.set("aborted"))


@pytest.fixture
def store(kernel):
    return Store(kernel)


@pytest.fixture
def poll(call_js, store):
    """Return a function that runs the JavaScript `body` every 100 ms, `POLL_COUNT` times, and returns its results."""
    return lambda body, *args: call_js(POLL_SOURCE % (POLL_COUNT, body), store, *args)


@pytest.fixture
def sent_frames(monkeypatch):
    frames, send = [], NodeProcess.send
    monkeypatch.setattr(NodeProcess, "send", lambda process, frame: (frames.append(frame), send(process, frame)))
    return frames


def list_entries(kernel):
    return [(entry.timestamp_ms, entry.text) for entry in kernel.trace.entries]


@for_each_read
def test_repeated_read_is_computed_once_and_traced_each_time(poll, store, kernel, sent_frames, read_expression):
    assert poll(f"return {read_expression}") == [0] * POLL_COUNT
    assert store._read_count == 1
    assert len(sent_frames) < POLL_COUNT
    access_text = f"the plugin uses {read_expression.removesuffix('()')}"
    assert list_entries(kernel) == [
        (100 * number, text) for number in range(1, POLL_COUNT + 1) for text in (access_text, "read")
    ]


def test_concurrent_reads_are_traced_in_execution_order(poll, store, kernel):
    store._compute = lambda *args: [*args]
    assert poll("return Promise.all([store.fetch(1), store.get(2), store.fetch(3)])") == [[[1], [2], [3]]] * POLL_COUNT
    assert store._read_count == 3
    texts = [text.removeprefix("the plugin uses store.") for _, text in list_entries(kernel)]
    assert texts == ["fetch", "get", "read", "fetch", "read", "read"] * POLL_COUNT


@for_each_read
def test_result_is_new_copy_and_frozen_data_keeps_identity(poll, store, read_expression):
    event = FrozenObject(seq=1)
    store._compute = lambda: {"items": [{"event": event, "__proto__": 1, 'a"b': None}], "data": {"$": []}}
    body = f"""
        const result = await {read_expression}, text = JSON.stringify(result);
        store.firstEvent = index ? store.firstEvent : result.items[0].event;
        const isSameEvent = result.items[0].event === store.firstEvent;
        result.items[0].extra = result.items.push(1) + result.data.$.push(1);
        return [text, isSameEvent];
    """
    expected_text = r'{"items":[{"event":{"seq":1},"__proto__":1,"a\"b":null}],"data":{"$":[]}}'
    assert poll(body) == [[expected_text, True]] * POLL_COUNT
    assert store._read_count == 2


def test_result_with_new_identity_is_not_reused(poll, store):
    store._compute = lambda: FrozenObject(seq=1)
    body = "const first = store.get(); return first === store.get()"
    assert poll(body) == [False] * POLL_COUNT


@for_each_read
def test_host_timer_invalidates_result(poll, store, kernel, read_expression):
    kernel.loop.call_at(0.55, store.set, 1)
    assert poll(f"return {read_expression}") == [0] * 5 + [1] * (POLL_COUNT - 5)
    assert store._read_count == 2


@for_each_read
def test_plugin_call_invalidates_result(poll, read_expression):
    assert poll(f"if (index === 5) store.set(1); return {read_expression}") == [0] * 5 + [1] * (POLL_COUNT - 5)


@for_each_read
def test_change_between_calls_into_javascript_invalidates_result(call_js, store, kernel, read_expression):
    read = call_js(f"(store) => () => {read_expression}", store)

    async def read_around_change():
        results = []
        for state in 0, 0, 1:
            store.set(state)
            results.append(await result if asyncio.isfuture(result := read()) else result)
        return results

    assert kernel.run_until_complete(read_around_change()) == [0, 0, 1]


def test_change_between_runs_invalidates_result(call_js, store, kernel):
    call_js("(store) => void setInterval(() => (globalThis.lastValue = store.value), 100)", store)
    kernel.advance_time(0.55)
    store.set(1)
    kernel.advance_time(0.1)
    assert call_js("() => lastValue") == 1


def test_coroutine_sees_later_change_in_same_task_but_not_in_its_arguments(poll, store):
    store._compute = lambda options: [store._state, options["limit"]]
    body = """
        const options = { limit: 1 }, promise = store.fetch(options);
        options.limit = 2;
        if (index === 5) store.set(1);
        return promise;
    """
    assert poll(body) == [[0, 1]] * 5 + [[1, 1]] * (POLL_COUNT - 5)


@for_each_read
def test_result_that_depends_on_clock_is_not_reused(poll, store, kernel, read_expression):
    store._compute = lambda: kernel.loop.now_ms
    assert poll(f"return {read_expression}") == [100 * number for number in range(1, POLL_COUNT + 1)]


@for_each_read
def test_random_result_is_not_reused(poll, store, kernel, read_expression):
    store._compute = lambda: kernel.generate_uuid("store")
    assert len(set(poll(f"return {read_expression}"))) == POLL_COUNT


@for_each_read
def test_result_that_depends_on_javascript_is_not_reused(poll, call_js, store, read_expression):
    store._compute = call_js("() => { let count = 0; return () => count++; }")
    assert poll(f"return {read_expression}") == [*range(POLL_COUNT)]


@for_each_read
def test_error_is_not_reused(poll, store, read_expression):
    def raise_error():
        raise JsError(str(store._read_count))

    store._compute = raise_error
    body = f"try {{ await {read_expression}; }} catch (error) {{ return Number(error.message); }}"
    assert poll(body) == [*range(1, POLL_COUNT + 1)]


@for_each_read
def test_injected_fault_is_not_reused(call_js, kernel, read_expression):
    member_overrides = dict.fromkeys(STORE_MEMBERS, itertools.count().__next__)
    source = POLL_SOURCE % (POLL_COUNT, f"return {read_expression}")
    assert call_js(source, Store(kernel, member_overrides)) == [*range(POLL_COUNT)]


def test_read_that_schedules_callback_is_not_reused(poll, store, kernel):
    timestamps = []
    store._compute = lambda: bool(kernel.loop.call_soon(lambda: timestamps.append(kernel.loop.now_ms)))
    poll("return store.get()")
    assert timestamps == [100 * number for number in range(1, POLL_COUNT + 1)]


@pytest.mark.parametrize(
    "write_statement",
    [
        "fs.writeFileSync(path, 'new')",
        "await fs.promises.writeFile(path, 'new')",
        "fs.writeSync(store.descriptor, 'new', 0)",
        "fs.renameSync(path + '.next', path)",
        "await Promise.all([fs.promises.rename(path + '.next', path), store.get()])",
        "await new Promise((resolve) => (fs.rename(path + '.next', path, resolve), store.get()))",
        "await Promise.all([fs.promises.cp(path + '.next', path), store.get()])",
        "process.getBuiltinModule('child_process').execFileSync(process.execPath, ['-e', args[1], path])",
    ],
)
def test_file_write_invalidates_result(poll, call_js, store, write_statement):
    path = Path(call_js("() => process.cwd()"), "state")
    path.write_text("old")
    path.with_suffix(".next").write_text("new")
    store._compute = path.read_text
    body = f"""
        const fs = process.getBuiltinModule('fs'), [path] = args;
        if (index === 0) store.descriptor = fs.openSync(path, 'r+');
        if (index === 5) {write_statement};
        if (index === 10) fs.closeSync(store.descriptor);
        return store.get();
    """
    child_source = "fs.writeFileSync(process.argv[1], 'new')"
    assert poll(body, str(path), child_source) == ["old"] * 5 + ["new"] * (POLL_COUNT - 5)


def test_file_write_after_call_of_coroutine_invalidates_result(poll, call_js, store):
    path = Path(call_js("() => process.cwd()"), "state")
    path.write_text("old")
    store._compute = path.read_text
    body = """
        const promise = store.fetch();
        if (index === 5) process.getBuiltinModule('fs').writeFileSync(args[0], 'new');
        return promise;
    """
    assert poll(body, str(path)) == ["old"] * 5 + ["new"] * (POLL_COUNT - 5)


@pytest.mark.parametrize("read_expression", ["store.get()", "await store.fetch()"])
def test_busy_loop_bypasses_cache_until_clock_advances(call_js, store, sent_frames, read_expression):
    """Otherwise, an endless loop would buffer gigabytes of repeats before the watchdog ends it."""
    source = f"""async (store, readCount) => {{
        await new Promise((resolve) => setTimeout(resolve, 1));
        for (let index = 0; index < readCount; index++) {read_expression};
    }}"""
    call_js(source, store, MAX_HITS_AT_ONE_INSTANT + 200)
    assert len(sent_frames) >= 190
    sent_frames.clear()
    call_js(source, store, 200)
    assert len(sent_frames) < 50


def test_arguments_distinguish_results(poll, store):
    store._compute = lambda options: options["number"]
    assert poll("return store.fetch({ number: index % 2 })") == [0, 1] * (POLL_COUNT // 2)
    assert store._read_count == 2


def test_echoed_field_is_replaced_in_result_and_trace(poll, store, kernel):
    request_ids = [f"request-{index}" for index in range(POLL_COUNT)]
    results = poll("return store.request({ id: `request-${index}`, payload: 7 })")
    assert results == [{"id": request_id, "result": 7} for request_id in request_ids]
    assert store._read_count == 1
    traced_data = [entry.data for entry in kernel.trace.entries if entry.category == "wire"]
    assert traced_data == [(request_id, 7) for request_id in request_ids]


def test_new_timeout_signals_cause_no_exchange(poll, store, sent_frames):
    poll("return store.fetch({ signal: AbortSignal.timeout(250) })")
    assert store._read_count == 1
    assert len(sent_frames) < POLL_COUNT


def test_signal_and_task_of_completed_call_are_freed(poll, store):
    references = []
    store._compute = lambda request: references.extend(map(weakref.ref, (request["signal"], asyncio.current_task())))
    poll("return store.fetch({ index, signal: AbortSignal.timeout(250) })")
    assert [reference() for reference in references] == [None] * 2 * POLL_COUNT


@pytest.mark.parametrize("is_aborted_before_call", [True, False])
def test_aborted_signal_reaches_host(poll, store, is_aborted_before_call):
    store._compute = lambda request: request["signal"].aborted
    body = """
        const controller = new AbortController(), shouldAbort = index % 5 === 4;
        if (shouldAbort && args[0]) controller.abort('reason');
        const promise = store.fetch({ signal: controller.signal });
        if (shouldAbort) controller.abort('reason');
        return promise;
    """
    assert poll(body, is_aborted_before_call) == [index % 5 == 4 for index in range(POLL_COUNT)]


def test_signal_that_was_released_reaches_host_again(poll, store):
    body = """
        const { signal } = (store.controller = index ? store.controller : new AbortController());
        if (index === 5) store.watch(signal);
        if (index === 10) store.controller.abort();
        return store.fetch({ signal });
    """
    assert poll(body) == [0] * 10 + ["aborted"] * (POLL_COUNT - 10)


def test_cached_promise_settles_after_microtasks_and_before_immediates(poll):
    body = """
        const order = [];
        const immediate = new Promise((resolve) => setImmediate(() => resolve(order.push('immediate'))));
        store.fetch().then(() => order.push('read'));
        for (let count = 0; count < 10; count++) await null;
        order.push('microtasks');
        await immediate;
        return order;
    """
    assert poll(body) == [["microtasks", "read", "immediate"]] * POLL_COUNT


@pytest.mark.parametrize(
    "first_timer_source", ["setTimeout(() => store.get(), 500)", "store.get(AbortSignal.timeout(500))"]
)
def test_host_timer_runs_between_timers_of_same_instant(call_js, store, kernel, first_timer_source):
    """A read, or the abort of a signal that the host has seen, yields to the host timers that are due."""
    kernel.loop.call_at(0.5, store.set, 1)
    source = f"""(store) => {{
        setTimeout(() => store.get(), 100);
        {first_timer_source};
        return new Promise((resolve) => setTimeout(() => resolve(store.value), 500));
    }}"""
    assert call_js(source, store) == 1


@pytest.mark.parametrize(
    "is_done",
    [lambda kernel: kernel.now > 0.45, lambda kernel: len(kernel.trace.entries) >= 10],
    ids=["clock", "trace"],
)
def test_volatile_stop_condition_is_evaluated_after_each_read(call_js, store, kernel, is_done):
    call_js("(store) => void setInterval(() => store.get(), 100)", store)
    assert kernel.run_until(lambda: is_done(kernel), timeout=10)
    assert kernel.now == 0.5


@pytest.mark.parametrize(("host_name", "is_remote"), [("chat.example.com", True), (LOOPBACK, False)])
def test_only_traffic_with_remote_service_keeps_result(poll, store, kernel, host_name, is_remote):
    class EchoProtocol(asyncio.Protocol):
        def connection_made(self, transport):
            self.data_received = lambda data: kernel.loop.call_later(0.01, transport.write, data)

    kernel.network.listen(host_name, 7, EchoProtocol)
    body = """
        const promise = store.fetch();
        const socket = process.getBuiltinModule('net').connect(7, args[0]).end('ping');
        await new Promise((resolve) => socket.on('close', resolve).resume());
        return promise;
    """
    assert poll(body, host_name) == [0] * POLL_COUNT
    assert [text for _, text in list_entries(kernel)].count("read") == POLL_COUNT
    assert store._read_count == (1 if is_remote else POLL_COUNT)


def test_host_task_that_remote_traffic_resumes_invalidates_result(poll, store, kernel):
    connected_event = asyncio.Event()

    async def change_when_connected():
        await connected_event.wait()
        store.set(1)

    kernel.spawn_task(change_when_connected())
    kernel.network.listen("chat.example.com", 7, lambda: connected_event.set() or asyncio.Protocol())
    body = """
        if (index === 5) setTimeout(() => process.getBuiltinModule('net').connect(7, 'chat.example.com').end(), 50);
        return store.fetch();
    """
    assert poll(body) == [0] * 6 + [1] * (POLL_COUNT - 6)


@pytest.mark.parametrize(
    ("host", "service_name", "list_expression", "create_expression"),
    [
        (
            "snapshot",
            "typertGateway",
            "service.invoke({ namespace: 'session', method: 'list', args: { _request: {} } })",
            "service.invoke({ namespace: 'session', method: 'create', args: { request: {} } })",
        ),
        (
            "api-proxy",
            "apiProxy",
            "service.sessions.list({ rpcId: crypto.randomUUID(), payload: {} }).then(({ result }) => result.value)",
            "service.sessions.create({ rpcId: crypto.randomUUID(), payload: {} })",
        ),
    ],
    ids=["gateway", "legacy"],
)
def test_session_list_is_reused_until_session_is_created(
    js_world, sent_frames, host, service_name, list_expression, create_expression
):
    poll_count = 500
    body = f"""
        const service = ctx.{service_name};
        for (let round = 0; round < 3; round++) {{
            const counts = new Set();
            for (let index = 0; index < {poll_count}; index++) {{
                await sleep(10);
                counts.add((await {list_expression}).items.length);
            }}
            report([...counts]);
            await {create_expression};
        }}
    """
    world = js_world(body, inject=[service_name], host=host)
    world.wait(20)
    assert get_reports(world) == [[0], [1], [2]]
    assert len(sent_frames) < poll_count
