"""Parsing of the request heads that the buffered HTTP server handles."""

import functools
from typing import NamedTuple

import httptools
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

END_OF_HEAD = b"\r\n\r\n"
MAX_HEAD_BYTES = 4096

_MAX_HEADER_COUNT = 64
_SUPPORTED_METHODS = frozenset({"GET", "POST", "PUT", "PATCH", "DELETE"})
_UNSUPPORTED_HEADERS = ("Content-Encoding", "Transfer-Encoding", "Upgrade")


class RequestHead(NamedTuple):
    """A request line with its headers. Every field is immutable, because equal requests share one instance."""

    method: str
    rel_url: URL
    headers: CIMultiDictProxy[str]
    content_length: int
    should_close: bool


class _HeadParser:
    """An adapter that stores the results of httptools' callbacks."""

    def __init__(self, head_bytes: bytes) -> None:
        self.target = ""
        self.header_items: list[tuple[str, str]] = []
        self.method = self.http_version = ""
        self.should_close = False
        self._parser = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(head_bytes + END_OF_HEAD)
        finally:
            del self._parser

    def on_url(self, target: bytes) -> None:
        self.target += target.decode()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.header_items.append((name.decode(), value.decode().rstrip(" \t")))

    def on_headers_complete(self) -> None:
        self.method, self.http_version = self._parser.get_method().decode(), self._parser.get_http_version()
        self.should_close = not self._parser.should_keep_alive()


@functools.lru_cache(maxsize=1024)
def parse_request_head(head_bytes: bytes) -> RequestHead | None:
    """Parse `head_bytes`, which excludes `END_OF_HEAD`.

    Return None unless it is an ordinary HTTP/1.1 request whose body, if any, is plain data of a stated length.
    """
    if not head_bytes.isascii():
        return None
    try:
        parser = _HeadParser(head_bytes)
    except httptools.HttpParserError, httptools.HttpParserUpgrade:
        return None
    headers = CIMultiDictProxy(CIMultiDict(parser.header_items))
    is_supported = (
        parser.http_version == "1.1"
        and parser.method in _SUPPORTED_METHODS
        and parser.target.startswith("/")
        and "#" not in parser.target
        and "Host" in headers
        and len({name.lower() for name in headers}) == len(headers) <= _MAX_HEADER_COUNT
        and not any(name in headers for name in _UNSUPPORTED_HEADERS)
        and "multipart/" not in headers.get("Content-Type", "").lower()
    )
    if not is_supported:
        return None
    path, _, query_string = parser.target.partition("?")
    rel_url = URL.build(path=path, query_string=query_string, encoded=True)
    return RequestHead(parser.method, rel_url, headers, int(headers.get("Content-Length", 0)), parser.should_close)
