"""Fixtures and pytest hooks for all tests."""

import contextlib
import itertools
import json
import os
import signal

import pytest

from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.kernel import Kernel
from dshsim.node.cache import get_cache_root
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from tests.support.command import run_dshsim
from tests.support.fidelity import mark_releases, open_pair
from tests.support.fidelity_recordings import RECORDER
from tests.support.gate import Gate
from tests.support.plugin_output import get_reports

# A background job ignores SIGINT. The commands that tests interrupt would inherit that disposition.
signal.signal(signal.SIGINT, signal.default_int_handler)
# pytester changes HOME, and with it the default cache directory.
os.environ["DSHSIM_CACHE"] = str(get_cache_root())


def pytest_addoption(parser):
    parser.addoption("--record", metavar="real:PATH", help="record the fidelity probes' results on the build at PATH")


def pytest_xdist_auto_num_workers():
    """Return one worker more than there are CPUs, because tests also wait for downloads and for the wall clock."""
    return os.process_cpu_count() + 1


def pytest_configure(config):
    config.pluginmanager.register(RECORDER)
    # The test workers use every core, so limit each child command to one core. xdist has already read the CPU count.
    os.environ["PYTHON_CPU_COUNT"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Make Node unavailable to `item` unless it has the marker `node` or `real_host`, so a missing marker fails."""
    with pytest.MonkeyPatch.context() as patch:
        if not any(map(item.get_closest_marker, ("node", "real_host"))):
            patch.setenv("DSHSIM_NODE", "this test needs the marker node or real_host")
        return (yield)


@pytest.fixture
def kernel():
    kernel = Kernel()
    yield kernel
    kernel.close()


@pytest.fixture
def write_plugin(tmp_path):
    """Return a function that writes a one-file plugin and returns its directory."""
    directory_numbers = itertools.count()

    def write_files(source, profile=None, name="index.mjs"):
        directory = tmp_path / f"插件 {next(directory_numbers)}"
        directory.mkdir()
        (directory / name).write_text(source)
        (directory / "package.json").write_text(json.dumps({"name": "fixture", "main": name}))
        if profile is not None:
            (directory / "dshsim.toml").write_text(profile)
        return directory

    return write_files


@pytest.fixture
def open_world():
    """Return a function that closes the previous world and returns a new one, without dshsim's pytest plugin.

    Consecutive worlds with the same plugin and settings share a `WorkerContext`.
    """
    contexts, worlds = {}, []

    def create_world(plugin=None, host="api-proxy", **settings):
        if worlds:
            worlds.pop().close()
        context_key = (plugin, *settings.items())
        context = contexts[context_key] = contexts.get(context_key) or WorkerContext(
            ROLES, Settings(plugin=plugin, **settings)
        )
        for other_context in contexts.values():
            if other_context is not context:
                other_context.subject.restore_patches()
        worlds.append(World(context, MatrixEntry(host, next(iter(context.channels), None))))
        return worlds[-1]

    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [context.close() for context in contexts.values()])
        stack.callback(lambda: [world.close() for world in worlds])
        yield create_world


@pytest.fixture
def js_world(write_plugin, open_world):
    """Return a function that opens a world whose plugin runs the JavaScript `body` in the background."""

    def create_world(body, *, inject=(), profile=None, **options):
        source = f"""
            import {{ createRequire }} from 'node:module';
            const require = createRequire(import.meta.url);
            const report = (value) => console.log('report', JSON.stringify(value ?? null));
            const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
            const failure = async (action) => {{
                try {{ await action(); }} catch (error) {{ return error.cause?.code ?? error.code ?? error.message; }}
            }};
            export const inject = {json.dumps(list(inject))};
            export function apply(ctx, config) {{
                const start = Date.now(), elapsed = () => Date.now() - start;
                (async () => {{ {body} }})();
            }}
        """
        return open_world(write_plugin(source, profile), **options)

    return create_world


@pytest.fixture
def run_js(js_world):
    """Return a function that runs the JavaScript `body` for `seconds` and returns the reported values."""

    def run_body(body, *, seconds=60, **options):
        world = js_world(body, **options)
        world.wait(seconds)
        return get_reports(world)

    return run_body


@pytest.fixture
def dshsim(tmp_path):
    """Return a function that runs the `dshsim` command in `tmp_path`."""
    return lambda *arguments, env=None: run_dshsim(tmp_path, *arguments, env=env)


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    return Gate(capsys)


@pytest.fixture(scope="module", params=mark_releases(RELEASE_VERSIONS))
def pair(request):
    """Return a real DSH release and the shape that simulates it."""
    with open_pair(request.param) as pair:
        yield pair
