"""The host behavior that resume plugins depend on: settings files, and routes across a reload or a restart."""

import pytest

from dshsim.errors import SubjectFault, UsageError
from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.profile.schema import SetupSection
from tests.support.fidelity import open_pair


@pytest.mark.real_host
def test_settings_are_read_from_their_file_as_on_real_dsh():
    with open_pair(RELEASE_VERSIONS[0]) as pair:
        for side in pair.real, pair.simulated:
            side.world.lifecycle.override_setup(SetupSection(files={"settings.yaml": "mine:\n  size: 7\nflat: 3\n"}))
        observations = pair.compare("""
            const z = (await load('@deepseek-ai/schemastery')).default;
            const schema = z.object({ size: z.number().default(3), name: z.string().default('n') });
            see('mine', ctx.settings.register('mine', schema, { base: { size: 5 } }).get());
            await attempt('flat', () => ctx.settings.register('flat', schema));
        """)
    assert observations[0] == ["mine", {"name": "n", "size": 7}]


@pytest.mark.node
def test_settings_file_that_is_not_a_mapping_is_rejected(js_world):
    with pytest.raises(UsageError, match="YAML mapping"):
        js_world("", profile='setup.files."settings.yaml" = "- a"').start()


@pytest.mark.node
def test_leaked_route_survives_a_reload_but_not_a_restart(write_plugin, open_world):
    source = """
        export const inject = ['webServer'];
        export const apply = (ctx) => void ctx.webServer.register({ kind: 'exact', path: '/left', handler() {} });
    """
    world = open_world(write_plugin(source))
    world.restart_host()
    with pytest.raises(SubjectFault, match="duplicate exact route"):
        world.reload()
