"""Tests that a call to a missing gateway endpoint is reported, even if the plugin catches the error."""

import pytest

from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node

ENDPOINT_CALLS_SOURCE = """
    const peer = ctx.connection.createPeer?.({ principal: { kind: 'owner' } });
    const base = `http://127.0.0.1:${ctx.webServer.port}`;
    const loginUrl = ctx.connection.authenticatedUrl?.(base);
    const login = loginUrl && await fetch(loginUrl, { redirect: 'manual' });
    const cookie = login?.headers.get('set-cookie').split(';')[0] ?? '';
    const headers = { 'content-type': 'application/json', cookie };
    const postRequest = async (method, payload) => (await fetch(`${base}/api/${method}`, {
        method: 'POST', headers, body: JSON.stringify({ type: 'client-request', rpcId: 'r1', method, payload }),
    })).status;
    const callGateway = (namespace, method, args, operation = 'invoke') =>
        failure(() => ctx.typertGateway[operation]({ namespace, method, args, peer }));
    await callGateway('session', 'events', { request: {} });
    if (login) await callGateway('session', 'observeEvent', { request: {} }, 'stream');
    await callGateway('commands', 'list', { agentId: 'nobody' });
    const validRequest = login ? ['session/list', { args: { _request: {} } }] : ['session.list', {}];
    report([await postRequest('models/catalog', { args: {} }), await postRequest(...validRequest)]);
"""


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("format-v4", ["session/events", "session/observeEvent", "models/catalog"]),
        pytest.param(
            "real:0.2.1rc2", ["session/events", "session/observeEvent", "models/catalog"], marks=pytest.mark.real_host
        ),
        ("api-proxy", ["session/events", "models/catalog"]),
        pytest.param("real:0.1.0-rc.8", ["session/events", "models/catalog"], marks=pytest.mark.real_host),
    ],
)
def test_only_missing_endpoints_are_traced_in_process_and_over_http(js_world, host, expected):
    world = js_world(ENDPOINT_CALLS_SOURCE, inject=["typertGateway", "connection", "webServer"], host=host)
    world.wait(5)
    assert get_reports(world) == [[404, 200]]
    note_prefix = "The plugin called the gateway endpoint "
    notes = [note.removeprefix(note_prefix) for note in world.kernel.trace.notes if note.startswith(note_prefix)]
    assert [note.partition(",")[0] for note in notes] == expected
    assert set(expected) <= world.kernel.trace.accessed_names.keys()


def test_failure_message_names_the_endpoint_and_the_hosts_that_have_it(dshsim, write_plugin):
    plugin = write_plugin("""
        export const inject = ['typertGateway'];
        export async function apply(ctx) {
            await ctx.typertGateway.invoke({ namespace: 'session', method: 'projections', args: {} })
                .catch(() => { throw new Error('history is unavailable'); });
        }
    """)
    run = dshsim("doctor", plugin, "--host", "format-v3")
    assert run.exit_code == 1
    expected_message = "gateway endpoint session/projections, which this host does not have. It exists on format-v4"
    assert expected_message in " ".join(run.output.split())
