"""The host's listeners and services on real Cordis, and the number of exchanges that they take."""

import asyncio

import pytest

from dshsim.cordis import await_value
from dshsim.node.process import NodeProcess
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node


@pytest.fixture
def sent_frames(monkeypatch):
    """Return the list of the frames that are sent to Node."""
    frames, send_frame = [], NodeProcess.send
    monkeypatch.setattr(NodeProcess, "send", lambda process, frame: (frames.append(frame), send_frame(process, frame)))
    return frames


def test_host_start_does_not_take_an_exchange_per_listener(write_plugin, open_world, sent_frames):
    open_world(write_plugin("export function apply() {}"), host="dsh-0.4.0").start()
    assert len(sent_frames) <= 15


def test_host_listeners_keep_their_order_among_the_listeners_of_a_plugin(js_world):
    body = """
        ctx.on('tick', () => report('plugin'));
        ctx.provide('reporter', { report, emitTick: () => ctx.emit('tick') });
    """
    world = js_world(body)
    world.start()

    def emit_ticks():
        reporter = world.ctx.get("reporter")
        remove_last_listener = world.ctx.on("tick", lambda: reporter.report("last"))
        world.ctx.on("tick", lambda: reporter.report("first"), prepend=True)
        reporter.emit_tick()
        remove_last_listener()
        world.ctx.emit("tick")

    world.kernel.call_on_loop(emit_ticks)
    assert get_reports(world) == ["first", "plugin", "last", "first", "plugin"]


@pytest.mark.parametrize("host", ["api-proxy", "dsh-0.4.0"])
def test_provided_services_activate_and_deactivate_the_fibers_that_inject_them(js_world, host):
    body = """
        ctx.inject(['first', 'second'], (child) => {
            report(child.first + child.second);
            child.effect(() => () => report('disposed'));
        });
    """
    world = js_world(body, host=host)
    world.start()

    async def provide_then_dispose():
        provider = await world.ctx.create_sibling(())
        provider.provide({"first": 1, "second": 2})
        await world.kernel.loop.queue_io(None)
        await provider.dispose()

    world.kernel.run_until_complete(provide_then_dispose())
    assert get_reports(world) == [3, "disposed"]


@pytest.fixture
def run_waterfall(js_world):
    """Return a function that runs the waterfall "count" with two host listeners, beside the plugin code `body`."""

    def run_with_plugin(body, on_dispatch=lambda: None):
        world = js_world(body)
        world.start()

        async def add_one(value, call_next):
            return [*await await_value(call_next()), value + 1]

        async def dispatch():
            on_dispatch()
            return await world.ctx.waterfall("count", 10, default_handler=lambda: [0])

        world.ctx.on("count", add_one)
        world.ctx.on("count", lambda value, call_next: add_one(value * 2, call_next), prepend=True)
        world.kernel.run_until_idle()
        return world.kernel.run_until_complete(dispatch()), get_reports(world)

    return run_with_plugin


def test_event_that_only_the_host_listens_to_takes_no_request(run_waterfall, sent_frames):
    assert run_waterfall("", sent_frames.clear) == ([0, 11, 21], [])
    assert [frame for frame in sent_frames if "request" in frame] == []


@pytest.mark.parametrize(
    ("body", "expected_result", "expected_reports"),
    [
        ("ctx.on('count', () => ['plugin']);", ["plugin", 21], []),
        ("ctx.on('internal/dispatch', (_, name) => name === 'count' && report(name));", [0, 11, 21], ["count"]),
    ],
)
def test_plugin_observes_an_event_that_the_host_listens_to(run_waterfall, body, expected_result, expected_reports):
    assert run_waterfall(body) == (expected_result, expected_reports)


@pytest.mark.parametrize("body", ["", "ctx.on('tick', () => {});"], ids=["in-python", "in-node"])
def test_settled_promise_resumes_the_plugin_at_the_same_await_on_both_dispatch_paths(js_world, body):
    world = js_world(f"{body} ctx.provide('waiter', (promise, callback) => void promise.then(callback));")
    world.start()
    calls = []

    async def settle_then_emit():
        future = world.kernel.loop.create_future()
        world.ctx.on("tick", lambda: calls.append("listener"))
        world.ctx.get("waiter")(future, lambda: calls.append("plugin"))
        future.set_result(None)
        await asyncio.sleep(0)
        world.ctx.emit("tick")
        await asyncio.sleep(0)
        calls.append("host")

    world.kernel.run_until_complete(settle_then_emit())
    assert calls == ["listener", "plugin", "host"]


ROUTE_SOURCE = """
    const registerRoute = (owner, path) =>
        owner.connection.fetch.register({ path, methods: ['POST'], requestBody: 'buffered', fetch() {} });
"""


def test_route_registration_and_removal_take_no_nested_request(js_world, sent_frames):
    body = f"""{ROUTE_SOURCE}
        await sleep(1000);
        const child = await ctx.inject(['connection'], (owner) => {{
            for (let index = 0; index < 50; index++) registerRoute(owner, `/api/route${{index}}`);
        }});
        await child.dispose();
        report(await failure(() => void registerRoute(ctx, '/api/route0')));
    """
    world = js_world(body, inject=["connection"], host="dsh-0.4.0")
    world.start()
    sent_frames.clear()
    world.wait()
    assert get_reports(world) == [None]
    # Each registration reads `fetch` and calls `register`.
    assert 100 < len(sent_frames) < 110


def test_route_is_removed_before_the_next_call_and_needs_an_active_context(run_js):
    body = f"""{ROUTE_SOURCE}
        const removeRoute = registerRoute(ctx, '/api/route');
        report(await failure(() => registerRoute(ctx, '/api/route')));
        removeRoute();
        registerRoute(ctx, '/api/route');
        let registry;
        const child = await ctx.inject(['connection'], (owner) => void (registry = owner.connection.fetch));
        await child.dispose();
        report(await failure(() => registerRoute({{ connection: {{ fetch: registry }} }}, '/api/late')));
    """
    assert run_js(body, inject=["connection"], host="dsh-0.4.0") == [
        'connection: exact Fetch route "/api/route" is already registered',
        "INACTIVE_EFFECT",
    ]
