"""The server object that `loop.create_server` returns for a port of the in-memory network."""

import asyncio
from collections.abc import Callable

from dshsim.kernel.network import LOOPBACK, MemoryConnection, MemoryNetwork


class MemoryServer(asyncio.AbstractServer):
    """An in-memory asyncio server. It also acts as its own socket, because callers read the port with `getsockname`."""

    def __init__(
        self, network: MemoryNetwork, port: int, protocol_factory: Callable[[], asyncio.Protocol], *, tls: bool
    ) -> None:
        self.port = network.listen(LOOPBACK, port, protocol_factory, tls=tls)
        self.sockets = [self]
        self._network = network
        self._loop = asyncio.get_running_loop()
        self._closed_event = asyncio.Event()

    def getsockname(self) -> tuple[str, int]:
        return LOOPBACK, self.port

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    def is_serving(self) -> bool:
        return not self._closed_event.is_set()

    def close(self) -> None:
        if self.is_serving():
            self._network.stop_listening(LOOPBACK, self.port)
            self._closed_event.set()

    def close_clients(self) -> None:
        for connection in self._get_client_connections():
            connection.close()

    def abort_clients(self) -> None:
        for connection in self._get_client_connections():
            connection.reset()

    async def start_serving(self) -> None:
        """Do nothing: the server listens from construction."""

    async def serve_forever(self) -> None:
        try:
            await self.wait_closed()
        finally:
            self.close()

    async def wait_closed(self) -> None:
        await self._closed_event.wait()

    def _get_client_connections(self) -> list[MemoryConnection]:
        connections = self._network.list_connections(LOOPBACK)
        return [connection for connection in connections if connection.get_extra_info("sockname") == self.getsockname()]
