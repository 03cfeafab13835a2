"""The mirror: proxying of objects, calls, errors and promises between Python and JavaScript."""

import asyncio

import pytest

from dshsim.cordis import (
    AbortSignal,
    AppendOnlyLog,
    FrozenObject,
    HostObject,
    JsError,
    Service,
    get_caller_context,
    returns_promise,
)
from dshsim.cordis.objects import ObjectSpec
from dshsim.errors import CouldNotRun
from dshsim.kernel.trace import Trace

pytestmark = pytest.mark.node

COUNTER_MEMBERS = dict.fromkeys(("add", "addSoon", "register", "reset"), "method") | {
    "currentValue": "property",
    "history": "property",
}


class Counter(Service):
    def __init__(self):
        super().__init__(ObjectSpec("counter", COUNTER_MEMBERS), Trace(int))
        self.count = 0
        self.registrations = []

    @property
    def current_value(self):
        return self.count

    def add(self, amount):
        self.count += amount or 1
        return self.count

    @returns_promise
    def add_soon(self):
        return self.add(1)

    def register(self):
        self.registrations.append("item")
        return get_caller_context().effect(lambda: self.registrations.clear)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        0,
        1.5,
        "字😀\ud83d\n",
        b"\x00\xff",
        [1, [None]],
        {"a": {"b": None}},
        {"$": "receiverRef", "id": 1},
        {"__proto__": 1},
    ],
    ids=ascii,
)
def test_plain_data_round_trips_unchanged(call_js, value):
    assert call_js("(value) => value", value) == value


def test_none_maps_to_undefined_as_argument_and_null_inside_data(call_js):
    assert call_js("(argument, data) => [argument === undefined, data.key === null]", None, {"key": None}) == [
        True,
        True,
    ]
    assert call_js("() => ({ undefinedKey: undefined, nullKey: null })") == {"nullKey": None}


def test_circular_data_raises_js_error(call_js):
    with pytest.raises(JsError, match="circular"):
        call_js("() => { const cycle = {}; cycle.self = cycle; return cycle; }")


def test_calls_nest_in_both_directions(call_js):
    def recurse_in_python(depth, recurse_in_js):
        return recurse_in_js(depth - 1) + 1 if depth else 0

    source = "(callPython) => { const recurse = (depth) => callPython(depth, recurse); return recurse(40); }"
    assert call_js(source, recurse_in_python) == 40


def test_errors_preserve_name_code_and_identity_across_languages(call_js):
    def raise_error():
        raise JsError("no", name="CustomError", code="E_NO")

    catching_source = """(raiseError) => {
        try { raiseError(); } catch (error) { return [error instanceof Error, error.name, error.message, error.code]; }
    }"""
    assert call_js(catching_source, raise_error) == [True, "CustomError", "no", "E_NO"]
    with pytest.raises(JsError, match="broken") as exc_info:
        call_js("async () => { throw Object.assign(new RangeError('broken'), { code: 7 }); }")
    assert (exc_info.value.name, exc_info.value.properties) == ("RangeError", {"code": 7})
    round_trip_source = """(callThroughPython) => {
        const error = new Error();
        try { callThroughPython(() => { throw error; }); } catch (caughtError) { return caughtError === error; }
    }"""
    assert call_js(round_trip_source, lambda throw_error: throw_error())


def test_promises_settle_in_virtual_time_in_both_directions(call_js, kernel):
    async def call_after_delay(callback):
        await asyncio.sleep(10)
        return await callback()

    source = """async (callAfterDelay) => {
        const promise = callAfterDelay(() => new Promise((resolve) => setTimeout(resolve, 5000, 'x')));
        return [promise instanceof Promise, await promise];
    }"""
    assert call_js(source, call_after_delay) == [True, "x"]
    assert kernel.now == 15


def test_timer_set_during_call_fires_at_its_deadline(call_js, kernel):
    fire_times = []
    call_js("(recordTime) => void setTimeout(recordTime, 1000)", lambda: fire_times.append(kernel.now))
    kernel.advance_time(60)
    assert fire_times == [1]


def test_node_clock_does_not_skip_python_timer_scheduled_by_callback(call_js, kernel):
    fire_times = []

    def schedule_timer():
        kernel.loop.call_later(5, lambda: fire_times.append(kernel.now))

    call_js("(scheduleTimer) => { setTimeout(scheduleTimer, 1000); setTimeout(() => {}, 59_000); }", schedule_timer)
    kernel.advance_time(60)
    assert fire_times == [6]


def test_abort_signals_propagate_synchronously_in_both_directions(call_js, kernel):
    signal, abort_reasons = AbortSignal(), []
    source = """(signal, recordReason) => {
        signal.onabort = () => recordReason(signal.reason);
        return signal instanceof AbortSignal;
    }"""
    assert call_js(source, signal, lambda reason: abort_reasons.append(reason))
    assert kernel.call_on_loop(lambda: (signal.abort({"kind": "user"}), list(abort_reasons))[1]) == [{"kind": "user"}]
    js_signal = call_js("() => AbortSignal.timeout(1000)")
    assert not js_signal.aborted
    kernel.advance_time(1)
    assert js_signal.reason.name == "TimeoutError"


def test_async_iterators_work_in_both_directions(call_js, kernel):
    close_times = []

    async def generate_numbers():
        try:
            for number in range(9):
                await asyncio.sleep(1)
                yield number
        finally:
            close_times.append(kernel.now)

    assert (
        call_js("async (numbers) => { for await (const n of numbers) if (n === 2) return n; }", generate_numbers()) == 2
    )
    assert close_times == [3]

    async def collect_items():
        iterator = await call_js.call_async("async function* generate() { yield 'a'; yield 'b'; }; generate")
        return [item async for item in iterator]

    assert kernel.run_until_complete(collect_items()) == ["a", "b"]


def test_javascript_objects_preserve_identity_and_this_binding(call_js, kernel):
    instance = call_js(
        "() => globalThis.instance = new (class { itemCount = 1; addOne() { return ++this.itemCount; } })()"
    )
    assert call_js("() => globalThis.instance") is instance
    kernel.call_on_loop(lambda: setattr(instance, "item_count", 5))
    assert kernel.call_on_loop(lambda: (instance.add_one(), instance.item_count, instance.missing)) == (6, 6, None)
    plain_object = call_js("() => ({ text: 'value', getText() { return this.text; } })")
    assert kernel.call_on_loop(plain_object["getText"]) == "value"


def test_append_only_log_is_mirrored_as_frozen_array(call_js):
    log = AppendOnlyLog([FrozenObject(data={"n": [1]})])
    source = """(read, append) => {
        const oldLog = read(), isCached = read() === oldLog;
        append();
        const newLog = read();
        return [isCached, newLog !== oldLog, oldLog.length, newLog.length, newLog[0] === oldLog[0],
                Object.isFrozen(newLog), Object.isFrozen(newLog[0].data.n)];
    }"""
    assert call_js(source, lambda: log, lambda: log.append(FrozenObject())) == [True, True, 1, 2, True, True, True]


def test_host_objects_behave_as_native_objects(call_js):
    counter = Counter()
    source = """async (counter, sameCounter) => {
        const promise = counter.addSoon(), valueAfterCall = counter.currentValue;
        const { add } = counter;
        return [counter === sameCounter, Object.hasOwn(counter, 'add'), promise instanceof Promise,
                valueAfterCall, add(), add(2, 'extra')];
    }"""
    assert call_js(source, counter, counter) == [True, True, True, 1, 2, 4]


def test_host_calls_method_wrapper_installed_by_plugin(call_js, kernel):
    counter = Counter()
    kernel.call_on_loop(lambda: call_js.ctx.provide({"counter": counter}))
    call_js("() => { const counter = ctx.get('counter'), { add } = counter; counter.add = (n) => add(n * 10); }")
    assert kernel.call_on_loop(lambda: counter.add(2)) == 20


def test_registrations_are_disposed_when_plugin_unloads(call_js, kernel):
    counter = Counter()
    kernel.call_on_loop(lambda: call_js.ctx.provide({"counter": counter}))
    call_js("() => void ctx.get('counter').register()")
    assert counter.registrations == ["item"]
    call_js.plugin.unload()
    assert counter.registrations == []


def test_absent_member_is_undefined_and_adds_trace_note(call_js, kernel):
    assert call_js("(counter) => [counter.events === undefined, 'events' in counter]", Counter()) == [True, False]
    assert kernel.trace.notes == ["The plugin read counter.events, which this host does not have."]


@pytest.mark.parametrize(
    ("host_object", "expression", "expected_message"),
    [
        (Counter(), "typeof target.reset === 'function' && target.reset()", "counter.reset"),
        (Counter(), "target.history", "counter.history"),
        (HostObject(ObjectSpec("llm", None), Trace(int)), "target.listModels", "llm.listModels"),
    ],
)
def test_unsimulated_member_raises_could_not_run_even_if_plugin_catches_it(
    call_js, host_object, expression, expected_message
):
    with pytest.raises(CouldNotRun, match=expected_message):
        call_js(f"(target) => {{ try {{ {expression}; }} catch {{}} }}", host_object)


def test_microtasks_run_between_emits_only_across_await(call_js, kernel):
    call_order = []
    source = """(record) => void ctx.on('tick', (name) => {
        record(name);
        Promise.resolve().then(() => record(`${name}.then`));
    })"""
    call_js(source, lambda name: call_order.append(name))

    async def emit_ticks():
        call_js.ctx.emit("tick", "A")
        call_js.ctx.emit("tick", "B")
        await asyncio.sleep(0)
        call_js.ctx.emit("tick", "C")

    kernel.run_until_complete(emit_ticks())
    assert call_order == ["A", "B", "A.then", "B.then", "C", "C.then"]


def test_listener_error_is_logged_and_next_listener_is_called(call_js, kernel):
    calls = []
    call_js(
        "(listener) => { ctx.on('tick', () => { throw new Error('oops'); }); ctx.on('tick', listener); }",
        lambda: calls.append(1),
    )
    kernel.call_on_loop(lambda: call_js.ctx.emit("tick"))
    assert calls == [1]
    assert any("oops" in entry.text for entry in kernel.trace.entries)


def test_waterfall_calls_listeners_of_both_languages_in_order(call_js, kernel):
    async def wrap_result(payload, call_next):
        return f"python({await call_next()})"

    async def return_default():
        return "last"

    kernel.call_on_loop(lambda: call_js.ctx.on("ask", wrap_result))
    call_js("() => void ctx.on('ask', async (payload, next) => `after(${await next()})`)")
    call_js("() => void ctx.on('ask', async (payload, next) => `${payload}(${await next()})`, { prepend: true })")
    assert (
        kernel.run_until_complete(call_js.ctx.waterfall("ask", "first", default_handler=return_default))
        == "first(python(after(last)))"
    )
