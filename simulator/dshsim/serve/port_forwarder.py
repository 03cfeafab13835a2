"""Forwards real ports on 127.0.0.1 to listeners of the in-memory network."""

import asyncio
import errno
import os
import socket
from typing import cast

from dshsim.errors import UsageError
from dshsim.kernel import Kernel
from dshsim.kernel.network import LOOPBACK

_MAX_PORT = 65535


class _RelayProtocol(asyncio.Protocol):
    """A protocol that writes received data to the transport of `peer`, and closes that transport on disconnect."""

    transport: asyncio.Transport
    peer: _RelayProtocol

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self.peer.transport.is_closing():
            self.peer.transport.write(data)

    def connection_lost(self, error: Exception | None) -> None:
        self.peer.transport.close()


class PortForwarder:
    def __init__(self, kernel: Kernel, first_port: int) -> None:
        """Allocate consecutive ports from `first_port`. If it is 0, the operating system selects each port."""
        self._kernel = kernel
        self._first_port = first_port
        self._servers: list[asyncio.Server] = []
        self._client_transports: set[asyncio.Transport] = set()

    async def forward_port(self, host: str, port: int, *, tls: bool = False) -> str:
        """Forward a new real port to `host`:`port`, and return its `address:port`. The real port never uses TLS."""
        network, client_transports = self._kernel.network, self._client_transports

        class ClientProtocol(_RelayProtocol):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                client_transports.add(self.transport)
                self.peer = _RelayProtocol()
                self.peer.peer = self
                network.connect(host, port, self.peer, tls=tls)

            def connection_lost(self, error: Exception | None) -> None:
                client_transports.remove(self.transport)
                super().connection_lost(error)

        listening_socket = self._bind_socket()
        self._servers.append(
            await self._kernel.loop.create_server(ClientProtocol, sock=listening_socket, start_serving=False)
        )
        return f"{LOOPBACK}:{listening_socket.getsockname()[1]}"

    async def start_serving(self) -> None:
        """Start accepting connections. Until this call, clients cannot reach the partly initialized server."""
        for server in self._servers:
            await server.start_serving()

    def close(self) -> None:
        for server in self._servers:
            server.close()
        for client_transport in self._client_transports:
            client_transport.abort()

    def _bind_socket(self) -> socket.socket:
        port = self._first_port and self._first_port + len(self._servers)
        if not 0 <= port <= _MAX_PORT:
            raise _build_port_error(port, f"the port must be between 1 and {_MAX_PORT}")
        try:
            return socket.create_server((LOOPBACK, port))
        except OSError as error:
            is_in_use = error.errno == errno.EADDRINUSE
            raise _build_port_error(port, "it is in use" if is_in_use else os.strerror(error.errno or 0)) from None


def _build_port_error(port: int, reason: str) -> UsageError:
    return UsageError(f"cannot listen on port {port}: {reason}. Choose another --port, or omit it.")
