"""Connects Node's sockets and servers to the in-memory network. The counterpart of `shim/network.cjs`."""

import asyncio
import binascii
import functools
import itertools
from collections.abc import Callable
from typing import cast

from dshsim.kernel.network import LOOPBACK, MemoryConnection, get_error_code
from dshsim.node.link import NodeLink


class _NodeSocket(asyncio.Protocol):
    def __init__(
        self, link: NodeLink, socket_id: int, connections: dict[int, MemoryConnection], open_message_type: str
    ) -> None:
        self._link = link
        self._id = socket_id
        self._connections = connections
        self._open_message_type = open_message_type
        self.is_web_socket = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._connections[self._id] = cast(MemoryConnection, transport)
        self._link.post_message(
            self._open_message_type, self._id, *map(transport.get_extra_info, ("sockname", "peername"))
        )

    def data_received(self, data: bytes) -> None:
        self.is_web_socket |= data.startswith(b"HTTP/1.1 101 ")
        self._link.post_message("data", self._id, binascii.b2a_base64(data, newline=False).decode())

    def eof_received(self) -> bool:
        self._link.post_message("eof", self._id)
        return True

    def connection_lost(self, error: Exception | None) -> None:
        del self._connections[self._id]
        if isinstance(error, OSError):
            self._link.post_message("socketError", self._id, get_error_code(error))


class SocketBridge:
    """Handles the socket and DNS messages of one Node process."""

    def __init__(self, link: NodeLink) -> None:
        self.listening_ports: set[int] = set()
        self._link = link
        self._network = link.kernel.network
        self._connections: dict[int, MemoryConnection] = {}
        # Node assigns positive ids to its outgoing sockets, so accepted sockets use negative ids.
        self._accepted_ids = itertools.count(-1, -1)
        self._remote_socket_ids: set[int] = set()
        link.read_only_handler_names.update(("connect", "write", "end", "close"))
        link.handlers.update(
            connect=self._handle_connect,
            write=functools.partial(self._run_socket_operation, self._handle_write),
            end=functools.partial(self._run_socket_operation, self._handle_end),
            close=functools.partial(self._run_socket_operation, self._handle_close),
            listen=self._handle_listen,
            unlisten=self._stop_listening,
            resolve=self._resolve_host,
        )

    @property
    def has_web_socket(self) -> bool:
        """Whether a WebSocket is open. Other connections are ignored, because they may be idle in a library's pool."""
        return any(
            cast(_NodeSocket, connection.get_protocol()).is_web_socket for connection in self._connections.values()
        )

    def close(self) -> None:
        for port in sorted(self.listening_ports):
            self._stop_listening(port)
        for connection in self._connections.values():
            connection.reset()

    def _run_socket_operation(self, operation: Callable[..., None], socket_id: int, *args: object) -> None:
        """Call `operation`. Traffic with a remote service cannot change the host, so it keeps cached reads valid."""
        loop = self._link.kernel.loop
        if socket_id in self._remote_socket_ids:
            loop.run_outside_host(operation, socket_id, *args)
        else:
            loop.revision += 1
            operation(socket_id, *args)

    def _handle_connect(self, socket_id: int, host: str, port: int, tls: bool) -> None:
        if self._network.is_remote_service(host):
            self._remote_socket_ids.add(socket_id)
        self._run_socket_operation(self._connect_socket, socket_id, host, port, tls)

    def _connect_socket(self, socket_id: int, host: str, port: int, tls: bool) -> None:
        try:
            self._network.connect(host, port, self._create_socket(socket_id, "connected"), tls=tls)
        except OSError as error:
            self._link.post_message("socketError", socket_id, get_error_code(error))

    def _handle_write(self, socket_id: int, base64_data: str) -> None:
        if connection := self._connections.get(socket_id):
            connection.write(binascii.a2b_base64(base64_data))

    def _handle_end(self, socket_id: int) -> None:
        if connection := self._connections.get(socket_id):
            connection.write_eof()

    def _handle_close(self, socket_id: int, should_reset: bool | None) -> None:
        if connection := self._connections.get(socket_id):
            connection.reset() if should_reset else connection.close()

    def _handle_listen(self, port: int, tls: bool) -> dict[str, object]:
        try:
            port = self._network.listen(
                LOOPBACK, port, lambda: self._create_socket(next(self._accepted_ids), "accept"), tls=tls
            )
        except OSError as error:
            return {"error": get_error_code(error)}
        self._link.kernel.trace.record("wire", f"a server listens on port {port}")
        self.listening_ports.add(port)
        return {"port": port}

    def _stop_listening(self, port: int) -> None:
        self.listening_ports.discard(port)
        self._network.stop_listening(LOOPBACK, port)

    def _resolve_host(self, host: str) -> str | None:
        try:
            return self._network.query_dns(host)
        except OSError:
            return None

    def _create_socket(self, socket_id: int, open_message_type: str) -> _NodeSocket:
        return _NodeSocket(self._link, socket_id, self._connections, open_message_type)
