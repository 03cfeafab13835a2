"""The web user's HTTP requests carry the login cookie."""

import pytest

pytestmark = pytest.mark.node

ROUTE_SOURCE = """
    ctx.webServer.register({ kind: 'exact', path: '/state', async handler(req, res) {
        const rejection = ctx.connection.requestRejection?.(req);
        res.writeHead(rejection ?? 200);
        res.end(`${req.method} ${(await req.toArray()).join('')}`);
    } });
"""


@pytest.mark.parametrize(
    "host", ["api-proxy", "snapshot", "dsh-0.4.0", pytest.param("real:0.2.1rc2", marks=pytest.mark.real_host)]
)
def test_authenticated_route_accepts_the_web_user(js_world, host):
    world = js_world(ROUTE_SOURCE, inject=["connection", "webServer"], host=host)
    world.start()
    response = world.kernel.run_until_complete(world.host.web.send_request("POST", "/state", {"a": 1}))
    assert response == (200, 'POST {"a": 1}')
