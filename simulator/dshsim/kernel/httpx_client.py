"""The transport that sends httpx requests over the in-memory network."""

import re
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from types import ModuleType
from typing import Any

import aiohttp
import httpx
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError, RawResponseMessage

from dshsim.kernel.kernel import Kernel

type _Origin = tuple[str, int, bool]
"""A host name, a port, and whether the connection uses TLS."""

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})
_READ_ERRORS = (aiohttp.ClientError, HttpProcessingError)
_FORBIDDEN_BYTE_PATTERN = re.compile(b"[\0\r\n]")


class ResponseByteStream:
    """An asynchronous stream of a response body's chunks."""

    def __init__(
        self, body: aiohttp.StreamReader, connection: ResponseHandler, translate_error: Callable[[Exception], Exception]
    ) -> None:
        self._body = body
        self._connection = connection
        self._translate_error = translate_error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._body.readany():
                yield chunk
        except _READ_ERRORS as error:
            raise self._translate_error(error) from error
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        # After the end of the body, the connection is back in the pool.
        if not self._body.is_eof():
            self._connection.close()


class BaseTransport[Response]:
    """Sends real HTTP bytes, applies the read timeout in virtual time, and raises the client library's exceptions.

    An idle connection stays in the pool until the server closes it.
    """

    _library: ModuleType
    """The module httpx or its fork httpx2. They have the same API, but each accepts only its own classes."""
    _stream_class: type[ResponseByteStream]

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._idle_connections: defaultdict[_Origin, deque[ResponseHandler]] = defaultdict(deque)
        self._connections: list[ResponseHandler] = []

    async def handle_async_request(self, request: Any) -> Response:
        request_bytes = self._serialize_request(request, await request.aread())
        try:
            try:
                head, body, connection = await self._send_request(request, request_bytes)
            except aiohttp.ClientOSError, aiohttp.ServerDisconnectedError:
                # RFC 9112 allows one retry, because the server may close an idle connection at any time.
                if request.method not in _IDEMPOTENT_METHODS:
                    raise
                head, body, connection = await self._send_request(request, request_bytes)
        except _READ_ERRORS as error:
            raise self._translate_error(request, error) from error
        body_stream = self._stream_class(body, connection, partial(self._translate_error, request))
        response: Response = self._library.Response(head.code, headers=head.raw_headers, stream=body_stream)
        return response

    async def aclose(self) -> None:
        self.close_connections()

    def close_connections(self) -> None:
        for connection in self._connections:
            connection.close()

    async def _send_request(
        self, request: Any, request_bytes: bytes
    ) -> tuple[RawResponseMessage, aiohttp.StreamReader, ResponseHandler]:
        """Send `request_bytes` to the origin of `request`, and return the response's head, body and connection."""
        url = request.url
        is_tls = url.scheme in ("https", "wss")
        origin = url.raw_host.decode(), url.port or (443 if is_tls else 80), is_tls
        try:
            connection = self._acquire_connection(origin)
        except OSError as error:
            raise self._library.ConnectError(str(error), request=request) from error
        connection.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_timeout=request.extensions.get("timeout", {}).get("read"),
        )
        assert connection.transport
        connection.transport.write(request_bytes)
        connection.start_timeout()
        try:
            head, body = await connection.read()
            while head.code < 200 and head.code != 101:
                head, body = await connection.read()
        except BaseException:
            connection.close()
            raise
        body.on_eof(partial(self._release_connection, origin, connection))
        return head, body, connection

    def _acquire_connection(self, origin: _Origin) -> ResponseHandler:
        idle_connections = self._idle_connections[origin]
        while idle_connections:
            if (connection := idle_connections.popleft()).is_connected():
                return connection
        host, port, is_tls = origin
        connection = ResponseHandler(self._kernel.loop)
        self._kernel.network.connect(host, port, connection, tls=is_tls)
        self._connections = [*filter(ResponseHandler.is_connected, self._connections), connection]
        return connection

    def _release_connection(self, origin: _Origin, connection: ResponseHandler) -> None:
        if connection.should_close:
            connection.close()
        else:
            self._idle_connections[origin].append(connection)

    def _serialize_request(self, request: Any, body: bytes) -> bytes:
        lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        lines += map(b": ".join, request.headers.raw)
        if _FORBIDDEN_BYTE_PATTERN.search(b"".join(lines)):
            raise self._library.LocalProtocolError("a header contains a line break or a null byte", request=request)
        if "Transfer-Encoding" in request.headers:
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        return b"\r\n".join([*lines, b"", body])

    def _translate_error(self, request: Any, error: Exception) -> Exception:
        translated_error: Exception = (
            self._library.ReadTimeout("timed out", request=request)
            if isinstance(error, TimeoutError)
            else self._library.ReadError(str(error), request=request)
        )
        return translated_error


class _HttpxByteStream(ResponseByteStream, httpx.AsyncByteStream):
    pass


class HttpxMemoryTransport(BaseTransport[httpx.Response], httpx.AsyncBaseTransport):
    _library, _stream_class = httpx, _HttpxByteStream
