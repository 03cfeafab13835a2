"""Sandboxing of a Node subject: in-memory sockets and DNS, child processes, output capture and the environment."""

import asyncio
import select
import socket

import httpx
import pytest
from aiohttp import web

from dshsim.errors import CouldNotRun, SubjectFault
from dshsim.kernel.http_server import serve_http
from dshsim.kernel.httpx_client import HttpxMemoryTransport
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node


async def handle_request(request):
    if request.path == "/socket":
        connection = web.WebSocketResponse()
        await connection.prepare(request)
        async for message in connection:
            await connection.send_str(message.data.upper())
        return connection
    await asyncio.sleep(float(request.query.get("wait", 0)))
    return web.Response(body=await request.read() or b"hello")


@pytest.fixture
def open_world_with_server(js_world):
    """Factory for a world whose plugin runs `body`, with an in-memory HTTPS server at api.example."""

    def create_world(body):
        world = js_world(body)
        serve_http(world.kernel, "api.example", 443, handle_request, tls=True)
        return world

    return create_world


def test_fetch_https_and_websocket_reach_fake_server_by_host_name(open_world_with_server):
    world = open_world_with_server("""
        const largeBody = '字'.repeat(1_000_000);
        report((await (await fetch('https://api.example/', { method: 'POST', body: largeBody })).text()) === largeBody);
        const https = require('node:https');
        const response = await new Promise((resolve) => https.get('https://api.example/?wait=4', resolve));
        report([await require('node:stream/consumers').text(response), elapsed(), response.socket?.encrypted ?? true]);
        const socket = new WebSocket('wss://api.example/socket');
        socket.onopen = () => socket.send('ping');
        socket.onmessage = ({ data }) => (report(data), socket.close(1000));
        socket.onclose = ({ code }) => report(code);
    """)
    world.wait(60)
    assert get_reports(world) == [True, ["hello", 4000, True], "PING", 1000]


def test_request_timeouts_use_virtual_time(open_world_with_server):
    world = open_world_with_server("""
        const request = require('node:https').get('https://api.example/?wait=999', { timeout: 20_000 });
        request.on('timeout', () => (report(elapsed()), request.destroy())).on('error', () => {});
        report([await failure(() => fetch('https://api.example/?wait=999')), Math.floor(elapsed() / 10_000)]);
    """)
    world.wait(400)
    assert get_reports(world) == [20_000, ["UND_ERR_HEADERS_TIMEOUT", 30]]


def test_log_output_does_not_advance_clock_before_pending_connection(open_world_with_server):
    world = open_world_with_server("""
        await sleep(1000);
        const socket = require('node:tls').connect(443, 'api.example', () => report(elapsed()));
        console.log('connecting');
        await sleep(30_000);
        socket.destroy();
    """)
    world.wait(60)
    assert get_reports(world) == [1000]


def test_socket_errors_have_node_error_codes(open_world_with_server):
    world = open_world_with_server("""
        report(await failure(() => fetch('https://nowhere.example/')));
        report(await failure(() => fetch('https://api.example:444/')));
        report(await failure(() => fetch('https://api.example/?wait=999')));
        report(await failure(() => fetch('https://api.example/')));
    """)
    world.wait(10)
    world.kernel.network.block_host("api.example")
    world.kernel.network.reset_connections("api.example")
    world.wait(10)
    assert get_reports(world) == ["ENOTFOUND", "ECONNREFUSED", "ECONNRESET", "EHOSTUNREACH"]
    assert any("nowhere.example" in note for note in world.kernel.trace.notes)


def test_socket_reset_without_error_listener_raises_subject_fault(open_world_with_server):
    world = open_world_with_server("require('node:tls').connect(443, 'api.example').resume();")
    world.wait(1)
    world.kernel.network.reset_connections("api.example")
    with pytest.raises(SubjectFault, match=r"(?s)uncaught error.*read ECONNRESET"):
        world.wait(1)


def test_subject_server_listens_in_memory_and_binds_no_real_port(js_world):
    with socket.create_server(("127.0.0.1", 0)) as real_socket:
        port = real_socket.getsockname()[1]
        world = js_world(f"""
            const http = require('node:http');
            const server = http.createServer((request, response) => response.end(`got ${{request.url}}`));
            await new Promise((resolve) => server.listen({port}, '127.0.0.1', resolve));
            report([server.address().port, await (await fetch('http://localhost:{port}/self')).text()]);
            http.createServer().listen({port}).on('error', (error) => report(error.code));
            await sleep(10_000);
            server.close(() => report('closed'));
        """)
        world.wait(1)

    async def fetch_hook():
        async with httpx.AsyncClient(transport=HttpxMemoryTransport(world.kernel)) as client:
            response = await client.get(f"http://127.0.0.1:{port}/hook")
            return response.text, response.headers["date"]

    assert world.kernel.run_until_complete(fetch_hook()) == ("got /hook", "Tue, 01 Sep 2026 00:00:01 GMT")
    world.wait(60)
    assert get_reports(world) == [[port, "got /self"], "EADDRINUSE", "closed"]
    with pytest.raises(httpx.ConnectError):
        world.kernel.run_until_complete(fetch_hook())


def test_no_network_api_reaches_real_socket(run_js):
    with socket.create_server(("127.0.0.1", 0)) as tcp_socket, socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.bind(("127.0.0.1", 0))
        outcomes = run_js(f"""
            const [net, tls, dns, dgram] = ['net', 'tls', 'dns', 'dgram'].map((name) => require(`node:${{name}}`));
            const [tcp, udp, host] = [{tcp_socket.getsockname()[1]}, {udp_socket.getsockname()[1]}, '127.0.0.1'];
            const waitForConnect = (socket) => require('node:events').once(socket, 'connect');
            const resolver = new dns.promises.Resolver();
            resolver.setServers([`${{host}}:${{udp}}`]);
            const datagram = dgram.createSocket('udp4');
            for (const attempt of [
                () => fetch(`http://${{host}}:${{tcp}}/`),
                () => waitForConnect(net.connect(tcp, host)),
                () => waitForConnect(new net.Socket().connect({{ port: tcp, host }})),
                () => waitForConnect(tls.connect({{ port: tcp, host }})),
                () => waitForConnect(new tls.TLSSocket().connect(tcp, host)),
                () => require('node:events').once(require('node:http').get({{ port: tcp, host }}), 'response'),
                () => resolver.resolve4('name.invalid'),
                () => require('node:util').promisify(datagram.send).call(datagram, 'x', udp, host),
            ]) report(await failure(attempt));
        """)
        assert select.select([tcp_socket, udp_socket], [], [], 0)[0] == []
    assert outcomes == ["ECONNREFUSED"] * 6 + ["ENOTFOUND", "ENETUNREACH"]


@pytest.mark.parametrize("host", ["format-v4", pytest.param("real:0.2.1rc2", marks=pytest.mark.real_host)])
def test_dns_resolves_any_host_and_only_connections_add_trace_note(js_world, host):
    world = js_world(
        """
        const dns = require('node:dns').promises, interfaces = Object.values(require('node:os').networkInterfaces());
        report(interfaces.flat().map(({ cidr, internal }) => [cidr, internal]));
        report([(await dns.lookup('probed.example')).address, ...(await dns.resolve4('probed.example'))]);
        const { address } = await dns.lookup('called.example');
        report(await failure(() => fetch(`https://${address}/`)));
        """,
        host=host,
    )
    world.wait(1)
    assert get_reports(world) == [[["127.0.0.1/8", True], ["192.0.2.10/24", False]], ["198.18.0.1"] * 2, "ENOTFOUND"]
    assert list(world.kernel.network.lookup_notes) == ["called.example"]
    assert world.kernel.network.lookup_notes["called.example"] in world.kernel.trace.notes


def test_resolved_address_connects_to_same_fake_server(open_world_with_server):
    world = open_world_with_server("""
        const dns = require('node:dns');
        const address = await new Promise((resolve) => dns.lookup('api.example', (_, result) => resolve(result)));
        report(await (await fetch(`https://${address}/`)).text());
        report((await dns.promises.lookup('localhost', { all: true }))[0].address);
    """)
    world.wait(1)
    assert get_reports(world) == ["hello", "127.0.0.1"]


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("require('node:http2').connect('https://api.example')", "HTTP/2"),
        ("new (require('node:worker_threads').Worker)('', { eval: true })", "worker thread"),
        ("require('node:child_process').spawn('git', ['--version'])", '"git"'),
        ("try { require('node:child_process').execSync('git --version') } catch {}", '"git"'),
        ("await import('@deepseek-ai/dsh-jobs')", "@deepseek-ai/dsh-jobs"),
    ],
)
def test_unsimulated_node_feature_raises_could_not_run(run_js, body, expected_message):
    with pytest.raises(CouldNotRun, match=expected_message):
        run_js(body)


def test_every_program_in_shell_command_must_be_allowed(run_js):
    body = """require('node:child_process').execSync('echo "a | b" 2>&1 && "/no such/git" status');"""
    with pytest.raises(CouldNotRun, match='"git"'):
        run_js(body, profile='plugin.programs = ["echo"]')


def test_allowed_program_takes_no_virtual_time(run_js):
    body = """
        const { execFile, spawnSync } = require('node:child_process');
        const { stdout } = await require('node:util').promisify(execFile)(process.execPath, ['-p', '6 * 7']);
        report([stdout.trim(), elapsed(), spawnSync(process.execPath, ['-p', '1'], { stdio: 'inherit' }).status]);
    """
    assert run_js(body, profile='plugin.programs = ["node"]') == [["42", 0, 0]]


def test_all_output_streams_are_recorded_in_trace(js_world):
    world = js_world("""
        console.log('to', 'stdout');
        process.stderr.write('to stderr\\n');
        ctx.logger('part').warn('%s of %d', 'one', 2);
        ctx.logger.debug('detail');
        require('node:fs').writeSync(1, 'raw, with no newline');
        await sleep(1000);
        console.log('x'.repeat(1_000_000));
    """)
    world.wait(2)
    log_lines = [
        (entry.timestamp_ms, entry.text[:40]) for entry in world.kernel.trace.entries if entry.category == "log"
    ]
    assert log_lines == [
        (0, "stdout: to stdout"),
        (0, "stderr: to stderr"),
        (0, "warn: [part] one of 2"),
        (0, "debug: [include] detail"),  # An unnamed row inherits the name of the loader's include row.
        (0, "stdout: raw, with no newline"),
        (1000, "stdout: " + "x" * 32),
    ]


def test_subject_environment_excludes_parent_variables(run_js, monkeypatch):
    monkeypatch.setenv("REAL_SECRET", "1")
    body = """
        const { env } = process, os = require('node:os');
        const directories = [os.homedir(), os.userInfo().homedir, os.tmpdir(), env.DSH_HOME, process.cwd()];
        report([env.REAL_SECRET, env.DSHSIM_SHIM, env.FROM_PROFILE]);
        report(directories.every((path) => path.includes('dshsim-')));
    """
    assert run_js(body, profile='setup.env.FROM_PROFILE = "yes"') == [[None, None, "yes"], True]
