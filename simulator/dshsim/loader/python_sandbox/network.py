"""Connects the asynchronous clients that open their own sockets to the in-memory network."""

import socket
from collections.abc import Callable
from typing import Any

import aiohttp
import httpx
import httpx2

from dshsim.kernel.http_client import MemoryConnector
from dshsim.kernel.httpx2_client import Httpx2MemoryTransport
from dshsim.loader.python_sandbox.guards import reject_socket
from dshsim.loader.python_sandbox.scope import SandboxScope

type _Function = Callable[..., Any]


def patch_loop(scope: SandboxScope) -> None:
    """Patch the DNS, socket and subprocess methods of the loop of `scope`.

    The original methods raise `OSError` or never complete, which would be reported as a failure of the plugin.
    """

    async def get_addresses(host: Any, port: Any, **options: Any) -> list[tuple[Any, ...]]:
        try:
            address = scope.kernel.network.query_dns(host.decode() if isinstance(host, bytes) else host or "")
        except OSError:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known") from None
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, int(port or 0)))]

    def reject_subprocess(*args: Any, **kwargs: Any) -> None:
        scope.reject_unsimulated_feature("an asyncio subprocess. Use subprocess.run")

    vars(scope.kernel.loop).update(
        getaddrinfo=get_addresses,
        sock_connect=lambda sock, address: reject_socket(scope, address),
        subprocess_exec=reject_subprocess,
        subprocess_shell=reject_subprocess,
    )


def _connect_aiohttp(scope: SandboxScope, original_function: _Function, connector: Any, *args: Any) -> Any:
    return MemoryConnector._create_connection(connector, *args)


async def _send_httpx2(scope: SandboxScope, original_function: _Function, transport: Any, request: Any) -> Any:
    if "_memory_transport" not in vars(transport):
        transport._memory_transport = Httpx2MemoryTransport(scope.kernel)
        scope.cleanups.callback(lambda: scope.kernel.loop.call_soon(transport._memory_transport.close_connections))
    return await transport._memory_transport.handle_async_request(request)


def _reject_sync_httpx(
    scope: SandboxScope, original_function: _Function, client: Any, request: httpx.Request, **options: Any
) -> None:
    reject_socket(scope, request.url.netloc.decode())


METHOD_REPLACEMENTS: list[tuple[type, str, _Function]] = [
    (aiohttp.TCPConnector, "_create_connection", _connect_aiohttp),
    (httpx2.AsyncHTTPTransport, "handle_async_request", _send_httpx2),
    (httpx.Client, "send", _reject_sync_httpx),
]
