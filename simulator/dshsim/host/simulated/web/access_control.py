"""Access control for the HTTP API: loopback hosts only and, in modern releases, a login cookie."""

import base64
import hashlib
import re
from email.utils import formatdate
from typing import Any
from urllib.parse import urlencode

from yarl import URL
lazy from aiohttp import web

from dshsim.cordis import JsError, create_not_simulated_error
from dshsim.host.host import PORT
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web.responses import PLAIN_TEXT_HEADERS, HttpError, Request
from dshsim.kernel.network import LOOPBACK
lazy from dshsim.host.simulated.web.node_responses import NodeBufferedResponse

_LOOPBACK_HOST_PATTERN = re.compile(r"(localhost|\[::1\]|127(\.\d{1,3}){3})(:\d+)?", re.IGNORECASE)
_REASON_BY_STATUS = {401: "unauthorized", 403: "forbidden"}
_COOKIE_MAX_AGE_SECONDS = 30 * 86400
_NO_STORE_HEADERS = {"Cache-Control": "no-store"}
_CLIENT_HINT_HEADERS = {"Accept-CH": "Sec-CH-UA-Model, Sec-CH-UA-Platform-Version, Sec-CH-UA-Full-Version-List"}
_LOGIN_PAGE_HEADERS = {
    **_NO_STORE_HEADERS,
    **_CLIENT_HINT_HEADERS,
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'unsafe-inline';"
    " connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    "Content-Type": "text/html; charset=utf-8",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class AccessControl:
    """Validates the host, origin and cookie of requests, and implements the token login."""

    def __init__(self, runtime: HostRuntime) -> None:
        self._runtime = runtime

    @property
    def entry_url(self) -> str:
        """The URL that `dsh web` prints."""
        return f"http://{LOOPBACK}:{PORT}/" + (
            f"?token={self._login_token}" if self._runtime.traits.needs_cookie else ""
        )

    def get_rejection_status(self, headers: Any, *, is_anonymous: bool = False) -> int | None:
        """Return the status that rejects a request with `headers`, or None. `is_anonymous` skips the cookie check."""
        host_header, origin = headers.get("host") or "", headers.get("origin")
        is_cross_origin = origin is not None and origin.partition("://")[2] != host_header
        if (
            not _LOOPBACK_HOST_PATTERN.fullmatch(host_header)
            or is_cross_origin
            or headers.get("sec-fetch-site") == "cross-site"
        ):
            return 403
        return 401 if self._runtime.traits.needs_cookie and not (is_anonymous or self.is_logged_in(headers)) else None

    def authorize_request(self, request: Request, policy: str = "required", *, is_upgrade: bool = False) -> None:
        """Raise `HttpError` unless `policy`, a route's `auth` ("required", "anonymous" or "deny"), allows `request`."""
        if (
            rejection_status := 403
            if policy == "deny"
            else self.get_rejection_status(request.headers, is_anonymous=policy == "anonymous")
        ):
            headers = PLAIN_TEXT_HEADERS | {"Connection": "close"} if is_upgrade else {}
            cache_headers = _NO_STORE_HEADERS if self._runtime.traits.routes_need_authentication else {}
            raise HttpError(rejection_status, _REASON_BY_STATUS[rejection_status], headers | cache_headers)

    def build_login_url(self, base_url: object) -> str:
        """Return `base_url` with the login token, as `connection.authenticatedUrl` does."""
        url = URL(base_url if isinstance(base_url, str) else "")
        if not url.absolute:
            raise JsError("Invalid URL", name="TypeError", code="ERR_INVALID_URL")
        if self._runtime.traits.login_url_keeps_path:
            return str(
                url.with_path(url.path, keep_query=True, keep_fragment=True).update_query(token=self._login_token)
            )
        return f"{url.origin()}/?{urlencode({'token': self._login_token})}"

    def handle_index_request(self, request: Request) -> web.StreamResponse:
        """Exchange the login token in `request` for the cookie. The index page itself is not simulated."""
        query_tokens, is_logged_in = request.query.getall("token", []), self.is_logged_in(request.headers)
        if not query_tokens and is_logged_in:
            raise create_not_simulated_error("the web page")
        has_login_page = self._runtime.traits.has_login_page
        if not query_tokens and has_login_page:
            if request.path == "/":
                raise HttpError(401, "<!doctype html><title>Log in</title>", _LOGIN_PAGE_HEADERS)
            self.authorize_request(request)
        if not (query_tokens and request.method == "GET" and request.path == "/"):
            raise create_login_required_error()
        redirect_path = "./" if self._runtime.traits.login_url_keeps_path else "/"
        headers = {**_NO_STORE_HEADERS, "Location": redirect_path, "Referrer-Policy": "no-referrer"}
        if query_tokens == [self._login_token]:
            expiry_date = formatdate(self._runtime.kernel.unix_ms // 1000 + _COOKIE_MAX_AGE_SECONDS, usegmt=True)
            cookie_attributes = (
                f"Max-Age={_COOKIE_MAX_AGE_SECONDS}; Path=/; Expires={expiry_date}; HttpOnly; SameSite=Strict"
            )
            headers["Set-Cookie"] = f"{self._build_cookie(request.headers)}; {cookie_attributes}"
            headers |= _CLIENT_HINT_HEADERS if has_login_page else {}
        elif not is_logged_in:
            raise create_login_required_error()
        return NodeBufferedResponse(status=303, headers=headers)

    @property
    def _login_token(self) -> str:
        storage = self._runtime.storage
        storage.login_token = storage.login_token or _encode_base64url(
            self._runtime.kernel.get_rng("login").randbytes(32)
        )
        return storage.login_token

    def _build_cookie(self, headers: Any) -> str:
        """Return the login cookie, which is valid only for the Host header in `headers`."""
        host_header = headers.get("host") or ""
        signature = _compute_digest(self._login_token + host_header)
        return f"dsh-auth-{_compute_digest(host_header)}=v1.{_encode_base64url(host_header.encode())}.{signature}"

    def is_logged_in(self, headers: Any) -> bool:
        return self._build_cookie(headers) in map(str.strip, (headers.get("cookie") or "").split(";"))


def create_login_required_error() -> HttpError:
    text = "dsh web authentication required; reopen the URL printed by dsh web.\n"
    return HttpError(401, text, _NO_STORE_HEADERS | PLAIN_TEXT_HEADERS)


def _encode_base64url(raw_bytes: bytes) -> str:
    return base64.urlsafe_b64encode(raw_bytes).decode().rstrip("=")


def _compute_digest(text: str) -> str:
    return _encode_base64url(hashlib.sha256(text.encode()).digest())
