"""The httpx transport of the in-memory network: connection reuse, streaming and errors."""

import asyncio
import time

import aiohttp.connector
import httpx
import pytest
from aiohttp import web

from dshsim.kernel.http_server import serve_http
from dshsim.kernel.httpx_client import HttpxMemoryTransport

HOST = "api.example"


@pytest.fixture
def client(kernel):
    async def handle_request(request):
        await asyncio.sleep(int(request.query.get("delay", 0)))
        if request.path != "/stream":
            return web.Response(body=b"%s:%s" % (request.path.encode(), await request.read()))
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in b"one", b"two":
            await response.write(chunk)
            await asyncio.sleep(10)
        return response

    serve_http(kernel, HOST, 443, handle_request, tls=True)
    return httpx.AsyncClient(transport=HttpxMemoryTransport(kernel), base_url=f"https://{HOST}", timeout=30)


def count_connections(kernel):
    return sum(entry.text == f"connect {HOST}:443" for entry in kernel.trace.entries)


def test_idle_connection_is_reused_until_the_server_closes_it(kernel, client):
    for idle_seconds, expected_count in (0, 1), (3000, 1), (4000, 2):
        kernel.advance_time(idle_seconds)
        assert kernel.run_until_complete(client.post("/a", content=b"b")).text == "/a:b"
        assert count_connections(kernel) == expected_count


def test_idle_connection_does_not_expire_in_real_time(kernel, client, monkeypatch):
    kernel.run_until_complete(client.get("/a"))
    get_real_seconds = time.monotonic
    for module in time, aiohttp.connector:
        monkeypatch.setattr(module, "monotonic", lambda: get_real_seconds() + 3600)
    kernel.run_until_complete(client.get("/a"))
    assert count_connections(kernel) == 1


def test_concurrent_requests_use_separate_connections(kernel, client):
    async def send_requests():
        return await asyncio.gather(client.get("/a?delay=2"), client.get("/b?delay=1"))

    assert [response.text for response in kernel.run_until_complete(send_requests())] == ["/a:", "/b:"]
    assert (kernel.now, count_connections(kernel)) == (2, 2)


def test_request_after_a_timeout_does_not_receive_the_late_response(kernel, client):
    with pytest.raises(httpx.ReadTimeout):
        kernel.run_until_complete(client.get("/late?delay=31"))
    assert kernel.run_until_complete(client.get("/next?delay=5")).text == "/next:"


def test_body_is_streamed_and_an_unfinished_one_closes_the_connection(kernel, client):
    async def read_first_chunk():
        async with client.stream("GET", "/stream") as response:
            return await anext(response.aiter_raw())

    assert (kernel.run_until_complete(read_first_chunk()), kernel.now) == (b"one", 0)
    assert kernel.network.list_connections(HOST) == []
    assert kernel.run_until_complete(client.get("/stream")).text == "onetwo"
    with pytest.raises(httpx.ReadTimeout):
        kernel.run_until_complete(client.get("/stream", timeout=5))


def test_only_an_idempotent_request_is_retried_after_a_reset(kernel, client):
    kernel.loop.call_later(1, kernel.network.reset_connections, HOST)
    assert kernel.run_until_complete(client.get("/a?delay=2")).text == "/a:"
    kernel.loop.call_later(1, kernel.network.reset_connections, HOST)
    with pytest.raises(httpx.ReadError):
        kernel.run_until_complete(client.post("/a?delay=2"))
    assert count_connections(kernel) == 2


def test_head_response_and_chunked_request_keep_the_connection_usable(kernel, client):
    async def generate_chunks():
        yield b"one"
        yield b"two"

    assert kernel.run_until_complete(client.head("/a")).content == b""
    assert kernel.run_until_complete(client.post("/a", content=generate_chunks())).text == "/a:onetwo"
    assert count_connections(kernel) == 1


def test_line_break_in_a_header_is_rejected(kernel, client):
    with pytest.raises(httpx.LocalProtocolError, match="line break"):
        kernel.run_until_complete(client.get("/a", headers={"Authorization": "token\n"}))
