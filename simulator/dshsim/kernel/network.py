"""In-memory TCP, addressed by host name. This module opens no real socket."""

import asyncio
import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any, cast

from dshsim.kernel.connectivity_probes import create_probe_server, is_public_host_name
from dshsim.kernel.trace import Trace

LOOPBACK = "127.0.0.1"
_LOOPBACK_NAMES = frozenset({LOOPBACK, "localhost", "::1", "0.0.0.0", "::", ""})
_FIRST_EPHEMERAL_PORT = 49152
_FIRST_PUBLIC_ADDRESS = IPv4Address("198.18.0.1")


def create_socket_error(code: str) -> OSError:
    """Return the `OSError` (or the subclass) that the operating system raises for `code`, such as ECONNRESET."""
    error_number = getattr(errno, code, None)
    return OSError(error_number, os.strerror(error_number)) if error_number else OSError(None, code)


def get_error_code(error: OSError) -> str:
    """Return the code of `error`, without the WSA prefix of Windows. The inverse of `create_socket_error`."""
    return errno.errorcode[error.errno].removeprefix("WSA") if error.errno else str(error.strerror)


def _normalize_name(host: str) -> str:
    return host.lower().strip("[]").removesuffix(".")


class MemoryConnection(asyncio.Transport):
    """One end of a connection. Data is delivered in order and in zero virtual time."""

    def __init__(self, loop: asyncio.AbstractEventLoop, protocol: asyncio.Protocol, extra_info: dict[str, Any]) -> None:
        super().__init__(extra_info)
        self.peer = self
        self._loop = loop
        self._protocol = protocol
        self._is_closed = False
        self._has_sent_eof = False
        self.is_dropping_data = False
        self._paused_buffer: list[bytes | None] | None = None

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if data and not self._has_sent_eof:
            self._loop.call_soon(self.peer._receive_data, bytes(data))

    def write_eof(self) -> None:
        if not self._has_sent_eof:
            self._has_sent_eof = True
            self._loop.call_soon(self.peer._receive_data, None)

    def close(self) -> None:
        self.write_eof()
        self._mark_connection_lost(None)

    abort = close

    def reset(self, code: str = "ECONNRESET") -> None:
        """Abort the connection, so that the peer receives the socket error `code`."""
        self._mark_connection_lost(None)
        self._loop.call_soon(self.peer._mark_connection_lost, create_socket_error(code))

    def pause_reading(self) -> None:
        if self._paused_buffer is None:
            self._paused_buffer = []

    def resume_reading(self) -> None:
        self._loop.call_soon(self._flush_paused_buffer)

    def is_closing(self) -> bool:
        return self._is_closed

    def can_write_eof(self) -> bool:
        return True

    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._protocol

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = cast(asyncio.Protocol, protocol)

    def get_write_buffer_size(self) -> int:
        return 0

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        """Do nothing: writes are never buffered."""

    def _flush_paused_buffer(self) -> None:
        buffered_chunks, self._paused_buffer = self._paused_buffer or [], None
        for chunk in buffered_chunks:
            self._receive_data(chunk)

    def _receive_data(self, data: bytes | None) -> None:
        if self._is_closed or self.is_dropping_data:
            return
        if self._paused_buffer is not None:
            self._paused_buffer.append(data)
        elif data is not None:
            self._protocol.data_received(data)
        elif not self._protocol.eof_received():
            self.close()

    def _mark_connection_lost(self, error: OSError | None) -> None:
        if not self._is_closed:
            self._is_closed = self._has_sent_eof = True
            self._loop.call_soon(self._protocol.connection_lost, error)


@dataclass
class _Listener:
    protocol_factory: Callable[[], asyncio.Protocol]
    is_tls: bool


class MemoryNetwork:
    """The hosts, listeners and connections of one test case. TLS is only a flag that both ends must match."""

    def __init__(self, loop: asyncio.AbstractEventLoop, trace: Trace) -> None:
        self._loop = loop
        self._trace = trace
        self._addresses: dict[str, str] = dict.fromkeys(_LOOPBACK_NAMES, LOOPBACK)
        self._public_addresses: dict[str, str] = {}
        """The address of each host name that resolves but has no simulated service."""
        self._listeners: dict[tuple[str, int], _Listener] = {}
        self._server_connections: list[MemoryConnection] = []
        self.lookup_notes: dict[str, str] = {}
        """The trace note for each host name that is not simulated."""
        self.failed_connection_attempts: list[tuple[str, float]] = []
        self._error_code_by_blocked_address: dict[str, str] = {}
        self._paused_address: tuple[str, int] | None = None
        self._next_port = _FIRST_EPHEMERAL_PORT

    def listen(
        self, host: str, port: int, protocol_factory: Callable[[], asyncio.Protocol], *, tls: bool = False
    ) -> int:
        """Listen on `host` and `port`, and return the port. A new `host` gets an address; port 0 allocates one."""
        address = self._addresses.setdefault(host, f"203.0.113.{len(self._addresses)}")
        port = port or self._allocate_port()
        if (address, port) in self._listeners:
            raise create_socket_error("EADDRINUSE")
        self._listeners[address, port] = _Listener(protocol_factory, tls)
        return port

    def stop_listening(self, host: str, port: int) -> None:
        self._listeners.pop((self.resolve_address(host), port), None)

    def is_remote_service(self, host: str) -> bool:
        """Return whether `host` is the name of a simulated service on another machine than DSH."""
        return self._addresses.get(_normalize_name(host), LOOPBACK) != LOOPBACK

    def is_listening(self, host: str, port: int) -> bool:
        return (self._addresses.get(host), port) in self._listeners

    @contextlib.contextmanager
    def pause_delivery(self, host: str, port: int) -> Iterator[None]:
        """Buffer all data sent to `host` and `port`, and deliver it in one loop iteration when the context exits."""
        address = self._paused_address = self.resolve_address(host), port

        def list_server_connections() -> list[MemoryConnection]:
            return [
                connection
                for connection in self._server_connections
                if connection.get_extra_info("sockname") == address
            ]

        for connection in list_server_connections():
            connection.pause_reading()
        try:
            yield
        finally:
            self._paused_address = None
            for connection in list_server_connections():
                connection.resume_reading()

    def resolve_address(self, host: str) -> str:
        """Return the address of the simulated `host`, or raise the socket error ENOTFOUND."""
        host_name = _normalize_name(host)
        if address := self._addresses.get(host_name):
            return address
        if host_name in self._addresses.values():
            return host_name
        self._record_unsimulated_host(host, "got ENOTFOUND")
        raise create_socket_error("ENOTFOUND")

    def query_dns(self, host: str) -> str:
        """Return the address of `host`. As on an online machine, a public name resolves even if it is not simulated."""
        host_name = _normalize_name(host)
        if host_name in self._addresses or not is_public_host_name(host_name):
            return self.resolve_address(host)
        return self._assign_public_address(host_name)

    def connect(self, host: str, port: int, protocol: asyncio.Protocol, *, tls: bool = False) -> MemoryConnection:
        """Connect `protocol` to `host` and `port`, and return the client's end. Raise `OSError` on failure."""
        host = next((host_name for host_name, address in self._public_addresses.items() if address == host), host)
        try:
            address, server_protocol = self._accept_connection(host, port, tls)
        except OSError as error:
            self.failed_connection_attempts.append((host, self._loop.time()))
            self._trace.record("wire", f"connect {host}:{port} failed: {get_error_code(error)}")
            raise
        self._trace.record("wire", f"connect {host}:{port}", is_routine=True)
        client_address, server_address = (LOOPBACK, self._allocate_port()), (address, port)
        client_connection = MemoryConnection(
            self._loop, protocol, {"sockname": client_address, "peername": server_address}
        )
        server_connection = MemoryConnection(
            self._loop, server_protocol, {"sockname": server_address, "peername": client_address}
        )
        client_connection.peer, server_connection.peer = server_connection, client_connection
        self._server_connections = [
            connection
            for connection in self._server_connections
            if not (connection.is_closing() and connection.peer.is_closing())
        ]
        self._server_connections.append(server_connection)
        if server_address == self._paused_address:
            server_connection.pause_reading()
        server_protocol.connection_made(server_connection)
        protocol.connection_made(client_connection)
        return client_connection

    def reset_connections(self, host: str, code: str = "ECONNRESET") -> int:
        """Reset every open connection to `host` with the socket error `code`, and return the connection count."""
        connections = self.list_connections(host)
        self._trace.record("wire", f"connections to {host} break with {code}")
        for connection in connections:
            connection.reset(code)
        return len(connections)

    def blackhole_connections(self, host: str) -> int:
        """Silently drop all data on the open connections to `host`, and return their count. New connections work."""
        connections = self.list_connections(host)
        self._trace.record("wire", f"connections to {host} go silent")
        for connection in connections:
            connection.is_dropping_data = connection.peer.is_dropping_data = True
        return len(connections)

    def list_connections(self, host: str) -> list[MemoryConnection]:
        """Return the server's end of each connection to `host` that the client has not closed."""
        address = self.resolve_address(host)
        return [
            connection
            for connection in self._server_connections
            if connection.get_extra_info("sockname")[0] == address and not connection.peer.is_closing()
        ]

    def block_host(self, host: str, code: str = "EHOSTUNREACH") -> None:
        """Fail new connections to `host` with the socket error `code`, until `unblock_host` is called."""
        self._error_code_by_blocked_address[self.resolve_address(host)] = code

    def unblock_host(self, host: str) -> None:
        self._error_code_by_blocked_address.pop(self.resolve_address(host), None)

    def close(self) -> None:
        self._listeners.clear()
        for connection in self._server_connections:
            connection.close()
            connection.peer.close()
        self._server_connections.clear()

    def _accept_connection(self, host: str, port: int, tls: bool) -> tuple[str, asyncio.Protocol]:
        """Return the address of `host` and the server protocol for a new connection to `port`."""
        host_name = _normalize_name(host)
        if host_name not in self._addresses and (
            probe_server := create_probe_server(
                host_name, port, lambda: self._record_unsimulated_host(host, "was disconnected")
            )
        ):
            return self._assign_public_address(host_name), probe_server
        address = self.resolve_address(host)
        return address, self._find_listener(address, port, tls).protocol_factory()

    def _assign_public_address(self, host_name: str) -> str:
        return self._public_addresses.setdefault(host_name, str(_FIRST_PUBLIC_ADDRESS + len(self._public_addresses)))

    def _record_unsimulated_host(self, host: str, outcome_text: str) -> None:
        if host not in self.lookup_notes:
            note = f"The plugin looked for {host}, which is not part of the simulation, and {outcome_text}."
            self.lookup_notes[host] = note
            self._trace.add_note(note)

    def _find_listener(self, address: str, port: int, tls: bool) -> _Listener:
        if error_code := self._error_code_by_blocked_address.get(address):
            raise create_socket_error(error_code)
        listener = self._listeners.get((address, port))
        if listener is None:
            raise create_socket_error("ECONNREFUSED")
        if listener.is_tls != tls:
            raise create_socket_error("EPROTO" if tls else "ECONNRESET")
        return listener

    def _allocate_port(self) -> int:
        self._next_port += 1
        return self._next_port
