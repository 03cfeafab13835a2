"""An aiohttp client on the in-memory network."""

from typing import Any

import aiohttp

from dshsim.kernel.kernel import Kernel


class MemoryConnector(aiohttp.BaseConnector):
    """An aiohttp connector that opens its connections on the in-memory network."""

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: Any, timeout: Any) -> Any:
        try:
            _, protocol = await self._loop.create_connection(
                self._factory, req.url.host or "", req.url.port or 0, ssl=req.is_ssl()
            )
        except OSError as error:
            raise aiohttp.ClientConnectorError(req.connection_key, error) from error
        return protocol


def create_client_session(kernel: Kernel) -> aiohttp.ClientSession:
    """Return an aiohttp session on the network of `kernel`, with no automatic headers, cookies or timeout."""
    return aiohttp.ClientSession(
        connector=MemoryConnector(loop=kernel.loop, limit=0),
        cookie_jar=aiohttp.DummyCookieJar(loop=kernel.loop),
        timeout=aiohttp.ClientTimeout(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
    )
