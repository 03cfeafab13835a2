"""A fixture that calls JavaScript inside a minimal plugin, without a host."""

import asyncio

import pytest

from dshsim.host.releases import RELEASES_BY_VERSION
from dshsim.kernel import Kernel
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.roles.registry import ROLES

PLUGIN_SOURCE = """
export function apply(ctx) {
    ctx.provide('compile', (source) => eval(source));
}
"""


class JsCaller:
    """Calls the JavaScript function `source` inside `plugin` and awaits it. `source` can use the plugin's `ctx`."""

    def __init__(self, kernel, plugin, ctx):
        self.kernel, self.plugin, self.ctx = kernel, plugin, ctx

    def __call__(self, source, *args):
        return self.kernel.run_until_complete(self.call_async(source, *args))

    async def call_async(self, source, *args):
        result = self.ctx.get("compile")(source)(*args)
        return await result if asyncio.isfuture(result) else result


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    entry_path = tmp_path_factory.mktemp("mirror") / "index.mjs"
    entry_path.write_text(PLUGIN_SOURCE)
    entry_path.with_name("dshsim.toml").write_text('[plugin]\nprograms = ["node"]\n')
    subject, temporary_directories = (
        ROLES.find_subject(entry_path, entry=None, profile=None, defect=None),
        TemporaryDirectories(),
    )
    temporary_directories.reset({})
    yield subject, temporary_directories
    subject.process_pool.close()
    temporary_directories.close()


@pytest.fixture
def call_js(subject, kernel: Kernel):
    plugin, temporary_directories = subject
    ctx = plugin.boot(kernel, temporary_directories, {}, RELEASES_BY_VERSION["0.1.0-rc.8"].cordis_runtime)
    plugin.activate({})
    yield JsCaller(kernel, plugin, ctx)
    if not kernel.halt_error:
        plugin.unload()
    plugin.release()
