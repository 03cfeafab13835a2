"""HTTP errors, and helpers for responses that have the same headers as Node's."""

from collections.abc import Awaitable, Callable, Mapping

lazy from aiohttp import web

from dshsim.kernel.trace import Trace
from dshsim.utils.compact_json import encode_json_bytes
lazy from dshsim.host.simulated.web.node_responses import NodeBufferedResponse

type Request = web.BaseRequest
type Handler = Callable[[Request], Awaitable[web.StreamResponse]]

TRACE_LABEL = "DSH"
PLAIN_TEXT_HEADERS = {"Content-Type": "text/plain; charset=utf-8"}
FETCH_TEXT_HEADERS = {"Content-Type": "text/plain;charset=UTF-8"}


class HttpError(Exception):
    """An error response with `status` and `text`. The default `headers` match a Fetch API text `Response`."""

    def __init__(self, status: int, text: str = "", headers: Mapping[str, str] = FETCH_TEXT_HEADERS) -> None:
        self.status, self.text, self.headers = status, text, headers


def build_json_response(body: object) -> NodeBufferedResponse:
    return NodeBufferedResponse(body=encode_json_bytes(body), content_type="application/json")


def trace_request(trace: Trace, request: Request, outcome: str) -> None:
    trace.record("wire", f"{TRACE_LABEL} {request.method} {request.path} → {outcome.strip()}")


def close_connection(request: Request) -> web.StreamResponse:
    """Close the connection of `request`, and return a placeholder response that is never sent."""
    if request.transport:
        request.transport.close()
    return NodeBufferedResponse()
