"""The bridge's HTTP client. It omits httpx's work on cookies and URLs, which is a third of the cost of a request."""

import functools
from typing import Any

import httpx

from dshsim.roles.chat.reference.bots.bot import REQUEST_TIMEOUT_SECONDS, TLS_CONTEXT

_parse_url = functools.lru_cache(maxsize=256)(httpx.URL)


class _DiscardingCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """Ignore the cookies of `response`."""


class CookielessClient(httpx.AsyncClient):
    """An httpx client that stores no cookies and parses each URL once."""

    cookies: Any = _DiscardingCookies()

    def __init__(self) -> None:
        super().__init__(verify=TLS_CONTEXT, trust_env=False, timeout=REQUEST_TIMEOUT_SECONDS)

    def build_request(self, method: str, url: httpx.URL | str, **options: Any) -> httpx.Request:
        return super().build_request(method, _parse_url(url), **options)
