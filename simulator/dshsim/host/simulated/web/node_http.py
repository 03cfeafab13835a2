"""Minimal Python versions of Node's HTTP request and response, for the routes of Python subjects."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from dshsim.host.simulated.web.responses import Request
lazy from dshsim.host.simulated.web.node_responses import NodeBufferedResponse


class IncomingMessage:
    def __init__(self, request: Request, body: bytes) -> None:
        self.method = request.method
        self.url = request.raw_path
        self.headers = {name.lower(): value for name, value in request.headers.items()}
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._body:
            yield self._body


class ServerResponse:
    def __init__(self) -> None:
        self.headers_sent = False
        self.response_future: asyncio.Future[NodeBufferedResponse | None] = asyncio.get_running_loop().create_future()
        self._response = NodeBufferedResponse()

    def write_head(self, status: int, headers: Mapping[str, str] | None = None) -> None:
        self._response, self.headers_sent = NodeBufferedResponse(status=status, headers=headers), True

    def end(self, body: str | bytes = b"") -> None:
        self._response.body = body.encode() if isinstance(body, str) else body
        self._resolve_response(self._response)

    def destroy(self) -> None:
        self._resolve_response(None)

    def _resolve_response(self, response: NodeBufferedResponse | None) -> None:
        if not self.response_future.done():
            self.response_future.set_result(response)
