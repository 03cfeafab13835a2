"""The buffered HTTP server must be indistinguishable from aiohttp's, which the tests use as the oracle."""

import asyncio
import contextlib
import gzip
import subprocess
import sys

import pytest
from aiohttp import web

from dshsim.errors import CouldNotRun
from dshsim.kernel import Kernel
from dshsim.kernel.buffered_http_server import BufferedRequest, serve_buffered_http
from dshsim.kernel.http_server import KEEP_ALIVE_TIMEOUT_SECONDS, BufferedResponse, build_json_response, serve_http


def build_request(target="POST /a", body=b"", *headers, version="1.1"):
    lines = [f"{target} HTTP/{version}", "Host: api.example", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


class Conversation(asyncio.Protocol):
    """A client of a server that echoes requests. `events` has each event's virtual time and loop iteration."""

    def __init__(self, serve):
        self.kernel = Kernel()
        self.events = []
        self.request_types = []
        self._iteration = 0
        serve(self.kernel, "api.example", 80, self._handle_request)

    def run(self, actions):
        """Perform `actions`: bytes to write, seconds to wait, or the name of a method of the connection."""
        with contextlib.closing(self.kernel):
            connection = self.kernel.call_on_loop(lambda: self.kernel.network.connect("api.example", 80, self))
            for action in actions:
                self._count_iterations(0)
                if isinstance(action, bytes):
                    connection.write(action)
                elif isinstance(action, str):
                    getattr(connection, action)()
                self.kernel.advance_time(action if isinstance(action, int) else 0)
            return list(self.events)

    def data_received(self, data):
        head, _, body = data.partition(b"\r\n\r\n")
        self._record_event(sorted(head.split(b"\r\n")), body)

    def connection_lost(self, error):
        self._record_event("closed")

    def _count_iterations(self, iteration):
        self._iteration = iteration
        if iteration < 10:
            self.kernel.loop.call_soon(self._count_iterations, iteration + 1)

    def _record_event(self, *details):
        self.events.append((self.kernel.now, self._iteration, *details))

    async def _handle_request(self, request):
        self.request_types.append(type(request))
        body, query = await request.read(), request.query
        try:
            await asyncio.sleep(int(query["delay"])) if "delay" in query else None
        except asyncio.CancelledError:
            self._record_event("cancelled")
            raise
        header_items = [(name.lower(), value) for name, value in request.headers.items()]
        if "status" in query:
            return BufferedResponse(int(query["status"]), headers={"Retry-After": "3"}, should_close="close" in query)
        return build_json_response(
            [
                *(request.method, request.rel_url.path, dict(query), header_items),
                *(request.body_exists, body.decode()),
            ]
        )


BUFFERED_ACTIONS = {
    "same head with another body": [build_request(body=b"one"), build_request(body=b"two")],
    "no body": [b"GET /%E4%B8%80?a=1&b=%20 HTTP/1.1\r\nHost: api.example\r\n\r\n"],
    "content type": [build_request("PUT /", "一".encode(), "content-type: Application/JSON; charset=utf-8")],
    "padded and empty headers": [build_request("GET //a/../b?", b"", "A: \t b c \t", "B:", "C: d:e")],
    "blank line in the body": [build_request(body=b"a\r\n\r\nb")],
    "no content": [build_request("POST /?status=204")],
    "unknown status": [build_request("POST /?status=499")],
    "client closes": [build_request("POST /", b"", "Connection: close")],
    "server closes": [build_request("POST /?status=413&close")],
    "date on a later day": [build_request("GET /?delay=90061"), 90061],
    "close cancels the handler": [build_request("GET /?delay=5"), 1, "close", 10],
    "reset cancels the handler": [build_request("GET /?delay=5"), 1, "reset", 10],
    "idle connection": [build_request(), 3000, build_request(), 2 * KEEP_ALIVE_TIMEOUT_SECONDS],
    "handler outlasts the idle timeout": [build_request("GET /?delay=4000"), 3 * KEEP_ALIVE_TIMEOUT_SECONDS],
}
OTHER_ACTIONS = {
    "split head": [build_request(body=b"one")[:20], build_request(body=b"one")[20:]],
    "split body": [build_request(body=b"one")[:-1], 1, b"e"],
    "two requests in one write": [build_request(body=b"one") + build_request(body=b"two")],
    "chunked": [b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n", b"3\r\none\r\n0\r\n\r\n"],
    "compressed": [build_request("POST /", gzip.compress(b"one"), "Content-Encoding: gzip")],
    "multipart": [build_request("POST /", b"--a--", "Content-Type: Multipart/Form-Data; boundary=a")],
    "repeated header": [build_request("GET /", b"", "A: 1", "a: 2")],
    "non-ASCII header": [build_request("GET /", b"", "A: 一")],
    "absolute URL": [build_request("GET http://api.example/a")],
    "HEAD": [build_request("HEAD /")],
    "HTTP/1.0": [build_request(version="1.0")],
    "upgrade": [build_request("GET /", b"", "Connection: Upgrade", "Upgrade: websocket")],
    "large head": [build_request("GET /" + "a" * 10_000)],
    "idle connection": [build_request("HEAD /"), 3000, build_request(), 2 * KEEP_ALIVE_TIMEOUT_SECONDS],
}


@pytest.mark.parametrize(
    ("actions", "expected_type"),
    [pytest.param(actions, BufferedRequest, id=name) for name, actions in BUFFERED_ACTIONS.items()]
    + [pytest.param(actions, web.BaseRequest, id=f"aiohttp: {name}") for name, actions in OTHER_ACTIONS.items()],
)
def test_events_equal_those_of_aiohttp(actions, expected_type):
    conversation = Conversation(serve_buffered_http)
    assert conversation.run(actions) == Conversation(serve_http).run(actions)
    assert set(conversation.request_types) == {expected_type}


def test_request_during_a_handler_is_answered_after_it():
    actions = [build_request("POST /?delay=5", b"one"), build_request(body=b"two"), 10]
    events = Conversation(serve_buffered_http).run(actions)
    assert [(timestamp, body[-5:-2]) for timestamp, _, _, body in events] == [(5, b"one"), (5, b"two")]


@pytest.mark.parametrize(
    "data",
    [
        b"\x16\x03\x01\r\n\r\n",
        b"GET / HTTP/1.1\r\n\r\n",
        build_request("POST /", b"", "Content-Length: 1"),
        build_request("GET /", b"", "Host: b"),
        build_request("GET /", b"", "A b: c"),
        build_request("GET /", b"", "A: \0"),
        build_request("GET /", b"", *(f"A{index}: b" for index in range(200))),
    ],
)
def test_malformed_request_gets_status_400(data):
    response, closure = Conversation(serve_buffered_http).run([data])
    assert b"HTTP/1.0 400 Bad Request" in response[2]
    assert closure[2] == "closed"


def test_exception_in_handler_raises_could_not_run():
    with pytest.raises(CouldNotRun, match=r"(?s)dshsim itself failed.*ValueError"):
        Conversation(serve_buffered_http).run([build_request("GET /?delay=invalid")])


def test_polling_channels_serve_requests_without_importing_aiohttp():
    source = """if True:
        import asyncio, sys
        from dshsim.channels import load_channel_class
        from dshsim.kernel import Kernel
        kernel = Kernel()
        for name, path in ("telegram", b"/bot1:a/getMe"), ("weixin", b"/ilink/bot/getconfig"):
            channel = load_channel_class(name)(kernel)
            connection = kernel.network.connect(channel.hosts[0], 443, asyncio.Protocol(), tls=True)
            connection.write(b"POST %s HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n" % path)
            kernel.run_until_idle()
            print(len(channel.rejection_timestamps))
        print("aiohttp" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", source], text=True).split() == ["1", "1", "False"]
