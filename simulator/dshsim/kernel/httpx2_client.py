"""The in-memory transport for httpx2, which the MCP SDK uses. A separate module, so httpx2 is imported on demand."""

import httpx2

from dshsim.kernel.httpx_client import BaseTransport, ResponseByteStream


class _Httpx2ByteStream(ResponseByteStream, httpx2.AsyncByteStream):
    pass


class Httpx2MemoryTransport(BaseTransport[httpx2.Response], httpx2.AsyncBaseTransport):
    _library, _stream_class = httpx2, _Httpx2ByteStream
