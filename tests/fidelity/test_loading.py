"""Fidelity of Cordis and the plugin loader: each shape is compared with its real release."""

import contextlib

import pytest

from dshsim.host.releases import RELEASE_VERSIONS
from tests.support.fidelity import HostPair, mark_releases
from tests.support.paths import TESTS_DIRECTORY

pytestmark = pytest.mark.node

BUNDLE_PROBE_DIRECTORY = TESTS_DIRECTORY / "plugins" / "bundle"

CORDIS_BODIES = {
    "root": "await attempt('ctx.root', () => typeof ctx.root);",
    "timer": """
        for (const name of ['timer', 'std:timer', 'std.timer']) {
            see(name, typeof ctx.get(name));
            const fiber = ctx.inject([name], async (ctx) => {
                const start = Date.now();
                await ctx.timeout(50);
                see('slept', Date.now() - start);
                await attempt('ctx.std', () => typeof ctx.std.timer);
            });
            await sleep(100);
            await fiber.dispose();
        }""",
    "prepend": """
        for (const [label, options] of [['plain'], ['boolean', true], ['object', { prepend: true }]])
            ctx.on('probe/order', () => see('called', label), options);
        ctx.emit('probe/order');""",
    "emit-error": """
        ctx.on('probe/error', () => { throw new Error('first'); });
        ctx.on('probe/error', () => see('second listener', true));
        await attempt('emit', () => ctx.emit('probe/error'));""",
    "removed-listener": """
        ctx.on('probe/removed', () => void remove());
        const remove = ctx.on('probe/removed', () => see('removed listener', true));
        ctx.emit('probe/removed');
        see('done', true);""",
    "next-twice": """
        ctx.on('probe/next', (next) => [next(), next()]);
        await attempt('waterfall', () => ctx.waterfall('probe/next', () => 1));""",
    "dotted-service": """
        const { Service } = await load('@deepseek-ai/cordis');
        await ctx.plugin(class extends Service { constructor(ctx) { super(ctx, 'outer'); } });
        await ctx.plugin({ apply: (ctx) => void ctx.provide('outer.inner', 7) });
        for (const name of ['outer.inner', 'outer:inner']) see(name, ctx.get(name));
        await ctx.inject(['outer', 'outer.inner'], (ctx) => {
            see('inject', Object.keys(ctx.fiber.inject));
            see('read', [ctx['outer.inner'], ctx.outer.inner, 'outer:inner' in ctx]);
        });""",
    "fiber-task": """
        const fiber = await ctx.plugin((ctx) => {
            see('members', [typeof ctx.fiber.signal, typeof ctx.fiber.task]);
            ctx.effect(() => () => see('effect disposed', true));
            ctx.fiber.signal?.addEventListener('abort', () => see('aborted', true));
            ctx.fiber.task?.(() => sleep(50).then(() => see('task finished', true)));
        });
        await fiber.dispose();
        await attempt('late task', () => fiber.task?.(() => {}));""",
    "imported-classes": """
        const { Context, Service } = await load('@deepseek-ai/cordis');
        see('context', ctx instanceof Context);
        see('service', (await load('@deepseek-ai/dsh-system-prompt')).default.prototype instanceof Service);""",
}


@pytest.fixture(scope="module", params=mark_releases(RELEASE_VERSIONS))
def pair(request):
    with contextlib.closing(HostPair(request.param, BUNDLE_PROBE_DIRECTORY)) as pair:
        yield pair


@pytest.mark.parametrize("name", CORDIS_BODIES)
def test_cordis_matches_release(pair, name):
    pair.compare(CORDIS_BODIES[name])


def test_bundle_row_inherits_launcher_services(pair):
    observed_rows = pair.compare("""
        for (const name of ['loader', 'profileContext', 'dshHomePath', 'dshPath', 'appExit', 'appReady', 'cmdlineArgs',
                'launchEnvironment', 'pluginPackages', 'storage'])
            await attempt(name, () => ctx[name] !== undefined);
        see('entry', [ctx.fiber.entry.id, ctx.fiber.entry.options, ctx.loader.locate()]);
        see('baseUrl', ctx.baseUrl.endsWith('/profiles/web/'));""")
    assert observed_rows[0] == ["loader returns at once", True]


def test_every_enabled_bundle_row_is_mounted(pair):
    observed_rows = dict(
        pair.compare("""
        see('rows', globalThis.probeRows);
        const entries = [...ctx.loader.entries()].filter((entry) => entry.options.id.startsWith('probe-'));
        see('disabled', entries.filter((entry) => entry.disabled).map((entry) => entry.options.id));
        see('isolated service', ctx.get('probeSecret'));""")
    )
    assert observed_rows == {
        "rows": {
            "include:probe-subpath": {
                "config": {"scalars": ["on", "12:30", 10, 1000, None], "inHome": True},
                "inject": ["agents"],
            },
            "include:probe-provider": {"config": {"provide": "probeSecret"}, "inject": []},
            "include:probe-consumer": {"config": {"size": 2}, "inject": ["probeSecret"]},
        },
        "disabled": ["probe-disabled", "probe-disabled-by-expression"],
        "isolated service": "$undefined",
    }
