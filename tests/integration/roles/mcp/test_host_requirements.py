"""The kernel and host behavior that the MCP role depends on."""

import asyncio
import contextlib

import httpx2
import pytest
from aiohttp import web

from dshsim import Say
from dshsim.errors import SubjectFault
from dshsim.kernel.http_server import serve_http
from dshsim.kernel.httpx2_client import Httpx2MemoryTransport
from dshsim.profile.schema import SetupSection
from tests.support.fidelity import open_pair


def test_python_subject_listens_in_memory_and_must_close_its_server(write_plugin, open_world):
    source = """
import asyncio
async def apply(ctx, config):
    server = await asyncio.start_server(lambda reader, writer: (writer.write(b"hello"), writer.close()), port=7000)
    if config:
        ctx.effect(lambda: server.close)
"""

    async def read_greeting():
        reader, writer = await asyncio.open_connection("localhost", 7000)
        with contextlib.closing(writer):
            return await reader.read()

    plugin = write_plugin(source, name="plugin.py")
    world = open_world(plugin)
    world.lifecycle.override_setup(SetupSection(config={"stops": True}))
    world.start()
    assert world.kernel.run_until_complete(read_greeting()) == b"hello"
    world.finish_case()
    with pytest.raises(SubjectFault, match="still listened on port 7000"):
        open_world(plugin).finish_case()


def test_httpx2_receives_a_response_in_chunks_until_its_read_timeout(kernel):
    async def stream_slowly(request):
        await (response := web.StreamResponse()).prepare(request)
        for delay in 1, 2, 60:
            await asyncio.sleep(delay)
            await response.write(b"x")

    async def record_arrival_times():
        client = httpx2.AsyncClient(transport=Httpx2MemoryTransport(kernel), timeout=10)
        async with client, client.stream("GET", "http://slow.example/") as response:
            async for _ in response.aiter_raw():
                arrival_times.append(kernel.now)  # noqa: PERF401

    arrival_times = []
    serve_http(kernel, "slow.example", 80, stream_slowly)
    with pytest.raises(httpx2.ReadTimeout):
        kernel.run_until_complete(record_arrival_times())
    assert (arrival_times, kernel.now) == ([1, 3], 13)


@pytest.mark.real_host
def test_private_session_log_matches_real_dsh():
    body = """const { agent } = await newAgent(), { session } = agent, initialLength = session.log.length;
        agent.followup(message('plain')); await agent.whenIdle(); await sleep(2000);
        see('whole', [Array.isArray(session.log), session.log.length === session.seq]);
        see('same events', session.log.every((event, seq) => event === eventsOf(session)[seq]));
        see('new', session.log.slice(initialLength));"""
    with open_pair("0.2.1rc2") as pair:
        assert pair.compare(body, {"plain": [Say("Hello.")]})[0] == ["whole", [True, True]]
