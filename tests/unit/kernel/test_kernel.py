"""Tests of the kernel's virtual clock, watchdog, seeded randomness, in-memory network and trace."""

import asyncio
import errno
import time
from pathlib import Path

import httpx
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from dshsim.errors import CouldNotRun, WatchdogTimeoutError
from dshsim.kernel import Kernel
from dshsim.kernel.http_server import serve_http
from dshsim.kernel.httpx_client import HttpxMemoryTransport
from dshsim.kernel.network import get_error_code
from dshsim.kernel.trace import MAX_LOG_LINES


class RecordingProtocol(asyncio.Protocol):
    def __init__(self):
        self.events = []

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.events.append(data)

    def connection_lost(self, error):
        self.events.append(get_error_code(error) if error else "closed")


def send_get_request(kernel, url, **options):
    async def send_request():
        async with httpx.AsyncClient(transport=HttpxMemoryTransport(kernel)) as client:
            return await client.get(url, **options)

    return kernel.run_until_complete(send_request(), timeout=3600)


@given(st.lists(st.integers(0, 3 * 86_400_000), max_size=20))
@settings(derandomize=True, max_examples=50, deadline=None, database=None)
def test_timers_fire_in_order_at_their_exact_time(delays_ms):
    kernel, fire_times_ms = Kernel(), []
    for delay_ms in delays_ms:
        kernel.loop.call_later(delay_ms / 1000, lambda: fire_times_ms.append(kernel.loop.now_ms))
    kernel.advance_time(3 * 86_400)
    kernel.close()
    assert fire_times_ms == sorted(delays_ms)


def test_run_until_returns_when_predicate_is_true_or_on_timeout(kernel):
    fired_flags = []
    kernel.loop.call_later(90, fired_flags.append, True)
    assert not kernel.run_until(lambda: fired_flags, timeout=60)
    assert kernel.now == 60
    assert kernel.run_until(lambda: fired_flags, timeout=60)
    assert kernel.now == 90


def test_advancing_past_virtual_deadline_raises_could_not_run(kernel):
    with pytest.raises(CouldNotRun, match="virtual deadline of 7 days"):
        kernel.advance_time(8 * 86_400)


def test_watchdog_interrupts_busy_loop_and_reports_its_location(kernel):
    async def loop_forever():
        while True:
            pass

    kernel.watchdog.timeout_seconds = 0.2
    with pytest.raises(WatchdogTimeoutError, match=r"at loop_forever \(.*test_kernel.py"):
        kernel.run_until_complete(loop_forever())


def test_watchdog_ignores_time_between_runs(kernel):
    kernel.watchdog.timeout_seconds = 0.1
    kernel.run_until_idle()
    time.sleep(0.4)
    kernel.advance_time(1)
    assert kernel.halt_error is None


@pytest.mark.parametrize(
    ("method_name", "expected_event"), [("close_clients", "closed"), ("abort_clients", "ECONNRESET")]
)
def test_server_disconnects_only_its_own_clients(kernel, method_name, expected_event):
    ports, clients = (7000, 7001), (RecordingProtocol(), RecordingProtocol())
    server, _ = [kernel.run_until_complete(kernel.loop.create_server(RecordingProtocol, port=port)) for port in ports]
    for port, client in zip(ports, clients, strict=True):
        kernel.network.connect("127.0.0.1", port, client)
    kernel.call_on_loop(getattr(server, method_name))
    assert [client.events for client in clients] == [[expected_event], []]


def test_random_streams_depend_on_seed_and_are_independent():
    first_kernel, same_seed_kernel, other_seed_kernel = Kernel(1), Kernel(1), Kernel(2)
    same_seed_kernel.generate_uuid("noise")
    assert (
        first_kernel.generate_uuid("ids")
        == same_seed_kernel.generate_uuid("ids")
        != other_seed_kernel.generate_uuid("ids")
    )
    for kernel in first_kernel, same_seed_kernel, other_seed_kernel:
        kernel.close()


def test_data_is_delivered_in_order_before_close(kernel):
    server, client = RecordingProtocol(), RecordingProtocol()
    kernel.network.listen("service.example", 80, lambda: server)
    connection = kernel.network.connect("Service.Example", 80, client)
    server.transport.pause_reading()
    connection.write(b"a")
    kernel.run_until_idle()
    assert server.events == []
    server.transport.resume_reading()
    connection.write(b"b")
    connection.close()
    kernel.run_until_idle()
    assert server.events == [b"a", b"b", "closed"]


@pytest.mark.parametrize(
    ("host", "port", "tls", "error_code"),
    [
        ("nowhere.example", 80, False, "ENOTFOUND"),
        ("service.example", 81, False, "ECONNREFUSED"),
        ("service.example", 80, True, "EPROTO"),
        ("localhost", 80, False, "ECONNREFUSED"),
    ],
)
def test_connecting_fails_with_real_error_codes(kernel, host, port, tls, error_code):
    kernel.network.listen("service.example", 80, RecordingProtocol)
    with pytest.raises(OSError) as error_info:  # noqa: PT011
        kernel.network.connect(host, port, RecordingProtocol(), tls=tls)
    assert get_error_code(error_info.value) == error_code


@pytest.mark.parametrize(
    ("host", "port", "expected_start", "expected_end"),
    [("cp.cloudflare.com", 80, b"HTTP/1.1 204 ", b"\r\n\r\n"), ("www.msftncsi.com", 80, b"HTTP/1.1 200 ", b"NCSI")],
)
def test_in_memory_network_answers_captive_portal_checks(kernel, host, port, expected_start, expected_end):
    client = RecordingProtocol()
    kernel.network.connect(kernel.network.query_dns(host), port, client).write(b"GET / HTTP/1.1\r\n\r\n")
    kernel.run_until_idle()
    assert client.events[0].startswith(expected_start)
    assert client.events[0].endswith(expected_end)
    assert kernel.trace.notes == []


def test_in_memory_resolver_accepts_connection_and_adds_note_on_query(kernel):
    connection = kernel.network.connect("223.5.5.5", 53, RecordingProtocol())
    kernel.run_until_idle()
    assert (connection.is_closing(), kernel.trace.notes) == (False, [])
    connection.write(b"query")
    kernel.run_until_idle()
    assert connection.is_closing()
    assert "223.5.5.5, which is not part of the simulation" in kernel.trace.notes[0]


def test_network_resets_connections_and_blocks_and_unblocks_host(kernel):
    client = RecordingProtocol()
    kernel.network.listen("service.example", 80, RecordingProtocol)
    kernel.network.connect("service.example", 80, client)
    kernel.network.reset_connections("service.example")
    kernel.network.block_host("service.example")
    kernel.run_until_idle()
    assert client.events == ["ECONNRESET"]
    with pytest.raises(OSError, match=str(errno.EHOSTUNREACH)):
        kernel.network.connect("service.example", 80, RecordingProtocol())
    kernel.network.unblock_host("service.example")
    assert not kernel.network.connect("service.example", 80, RecordingProtocol()).is_closing()


def test_http_runs_on_virtual_time(kernel):
    async def respond_after_delay(request):
        await asyncio.sleep(600)
        return web.Response(text=request.path)

    serve_http(kernel, "api.example", 443, respond_after_delay, tls=True)
    response = send_get_request(kernel, "https://api.example/a", timeout=601)
    assert (response.text, response.headers["date"]) == ("/a", "Tue, 01 Sep 2026 00:10:00 GMT")
    with pytest.raises(httpx.ReadTimeout):
        send_get_request(kernel, "https://api.example/a", timeout=30)
    assert kernel.now == 630
    with pytest.raises(httpx.ConnectError):
        send_get_request(kernel, "https://elsewhere.example/")


def test_exception_in_fake_server_raises_could_not_run(kernel):
    async def raise_key_error(request):
        raise KeyError("oops")

    serve_http(kernel, "api.example", 80, raise_key_error)
    with pytest.raises(CouldNotRun, match=r"(?s)dshsim itself failed.*KeyError"):
        send_get_request(kernel, "http://api.example/")


def test_trace_digest_covers_time_and_data_but_not_logs_or_temporary_path():
    def compute_digest(*, timestamp=0, data=1, log_text="a", temporary_root="/tmp/一"):
        kernel = Kernel()
        kernel.advance_time(timestamp)
        kernel.trace.record("host", f"cwd {Path(temporary_root)}", data)
        kernel.trace.record_log("stdout", log_text)
        kernel.close()
        return kernel.trace.compute_digest(Path(temporary_root))

    assert compute_digest() == compute_digest(log_text="b") == compute_digest(temporary_root="/other")
    assert len({compute_digest(), compute_digest(timestamp=0.001), compute_digest(data=2)}) == 3


def test_log_lines_beyond_limit_are_dropped(kernel):
    for _ in range(MAX_LOG_LINES + 5):
        kernel.trace.record_log("stdout", "x")
    assert len(kernel.trace.entries) == MAX_LOG_LINES
    assert "dropped" in kernel.trace.notes[0]
