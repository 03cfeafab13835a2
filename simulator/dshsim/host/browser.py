"""The HTTP client of the simulated web UI. Like a browser, it logs in by opening the URL that `dsh web` prints."""

from typing import NamedTuple

from yarl import URL

from dshsim.cordis import Json
from dshsim.errors import CouldNotRun
from dshsim.kernel import Kernel
lazy from dshsim.kernel.http_client import create_client_session


class HttpResponse(NamedTuple):
    status: int
    text: str


class BrowserClient:
    """An HTTP client that logs in at `entry_url` on its first request and then reuses the cookie."""

    def __init__(self, kernel: Kernel, entry_url: str) -> None:
        self._kernel = kernel
        self._entry_url = entry_url
        self._login_headers: dict[str, str] | None = None

    async def send_request(self, method: str, path: str, body: Json | None) -> HttpResponse:
        """Send `body` as JSON to `path` on the host's web server and return the response."""
        entry_url = URL(self._entry_url)
        if self._login_headers is None:
            self._login_headers = await self._log_in(entry_url) if "token" in entry_url.query else {}
        headers = {"Content-Type": "application/json", **self._login_headers}
        async with (
            create_client_session(self._kernel) as session,
            session.request(method, f"{entry_url.origin()}{path}", json=body, headers=headers) as response,
        ):
            return HttpResponse(response.status, await response.text("utf-8", "replace"))

    async def _log_in(self, entry_url: URL) -> dict[str, str]:
        async with (
            create_client_session(self._kernel) as session,
            session.get(entry_url, allow_redirects=False) as response,
        ):
            if not (cookie := response.headers.get("Set-Cookie")):
                raise CouldNotRun(f"the web user could not log in: DSH returned {response.status} and no cookie")
            return {"Cookie": cookie.partition(";")[0]}
