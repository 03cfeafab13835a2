"""aiohttp responses that have the same headers as Node's. Import this module lazily, because it imports aiohttp."""

from aiohttp import web


class NodeStreamResponse(web.StreamResponse):
    """A response without aiohttp's default Content-Type and Server headers."""

    async def _prepare_headers(self) -> None:
        default_header_names = [name for name in ("Content-Type", "Server") if name not in self.headers]
        await super()._prepare_headers()
        for name in default_header_names:
            self.headers.popall(name, None)


class NodeBufferedResponse(NodeStreamResponse, web.Response):
    pass
