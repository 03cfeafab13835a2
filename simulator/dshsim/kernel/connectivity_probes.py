"""In-memory simulations of the public endpoints that programs use for connectivity checks."""

import asyncio
from collections.abc import Callable
from typing import cast

_DNS_RESOLVERS = frozenset(
    """1.1.1.1 1.0.0.1 one.one.one.one 8.8.8.8 8.8.4.4 dns.google 9.9.9.9 208.67.222.222 223.5.5.5 223.6.6.6
    119.29.29.29 114.114.114.114""".split()  # noqa: SIM905
)
_CAPTIVE_PORTAL_BODIES = {
    "captive.apple.com": "<HTML><HEAD><TITLE>Success</TITLE></HEAD><BODY>Success</BODY></HTML>\n",
    "detectportal.firefox.com": "success\n",
    "www.msftconnecttest.com": "Microsoft Connect Test",
    "www.msftncsi.com": "Microsoft NCSI",
    "clients3.google.com": "",
    "connect.rom.miui.com": "",
    "connectivitycheck.gstatic.com": "",
    "connectivitycheck.platform.hicloud.com": "",
    "cp.cloudflare.com": "",
}
"""The response body for each host name. An empty body is sent with status 204."""


def is_public_host_name(host_name: str) -> bool:
    return "." in host_name and host_name.rpartition(".")[2] not in ("invalid", "local", "localhost", "internal")


def create_probe_server(host_name: str, port: int, on_unsimulated: Callable[[], object]) -> asyncio.Protocol | None:
    """Return the server protocol for one connection, or None if `host_name`:`port` is not a connectivity endpoint.

    `on_unsimulated` is called if the client sends a request that is not simulated.
    """
    if host_name in _CAPTIVE_PORTAL_BODIES and port in (80, 443):
        return _ProbeServer(_CAPTIVE_PORTAL_BODIES[host_name], on_unsimulated)
    return _ProbeServer(None, on_unsimulated) if host_name in _DNS_RESOLVERS and port in (53, 80, 443, 853) else None


class _ProbeServer(asyncio.Protocol):
    """Responds to any HTTP request with `body`. If `body` is None, accepts the connection and closes it on data."""

    def __init__(self, body: str | None, on_unsimulated: Callable[[], object]) -> None:
        self._body = body
        self._on_unsimulated = on_unsimulated

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._body is None:
            self._on_unsimulated()
        else:
            status_text = "200 OK" if self._body else "204 No Content"
            response_head = f"HTTP/1.1 {status_text}\r\nContent-Length: {len(self._body)}\r\nConnection: close\r\n\r\n"
            self._transport.write((response_head if data.startswith(b"HEAD ") else response_head + self._body).encode())
        self._transport.close()
