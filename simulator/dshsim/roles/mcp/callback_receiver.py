"""The MCP client's HTTP server, which receives the plugin's callbacks."""

import asyncio
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from dshsim.kernel.http_server import BufferedResponse, build_json_response, serve_http
from dshsim.roles.mcp.call import try_parse_json
from dshsim.roles.mcp.profile import CallbacksSection
from dshsim.simulation.base_world import BaseWorld

RECEIVER_HOST = "receiver.example"
RECEIVER_URL = f"http://{RECEIVER_HOST}/callback"
_TIMESTAMP_TOLERANCE_MS = 300_000


@dataclass
class CallbackDelivery:
    """One HTTP request from the plugin to the callback receiver."""

    method: str
    headers: Mapping[str, str]
    body: bytes
    unix_ms: int
    disconnected_after_seconds: float | None = None
    """The seconds after which the plugin disconnected from a receiver that does not respond."""

    @property
    def value(self) -> Any:
        """The body parsed as JSON, or None if it is invalid."""
        return try_parse_json(self.body)


class CallbackReceiver:
    """Records each callback in `deliveries`. Requests get no response while `should_respond` is false."""

    def __init__(self, world: BaseWorld) -> None:
        self.deliveries: list[CallbackDelivery] = []
        self.should_respond = True
        self._world = world
        serve_http(world.kernel, RECEIVER_HOST, 80, self._handle_request)

    def find_signature_error(self, delivery: CallbackDelivery, secret: str, scheme: CallbacksSection) -> str | None:
        """Return why the signature of `delivery` is invalid for `secret` and `scheme`, or None if it is valid.

        The signature is an HMAC-SHA256 over the raw body bytes. The timestamp may be in milliseconds or seconds.
        """
        signature, timestamp = (
            delivery.headers.get(name) for name in (scheme.signature_header, scheme.timestamp_header)
        )
        if signature is None:
            return f"it had no header {scheme.signature_header}"
        if scheme.timestamp_header and not _is_recent(timestamp or "", delivery.unix_ms):
            return f"its {scheme.timestamp_header} was {timestamp}, at {delivery.unix_ms} ms"
        body = delivery.body.decode(errors="surrogateescape")
        signed_text = self._world.render_template(scheme.signed_text, timestamp=timestamp, body=body)
        digest = hmac.new(secret.encode(), signed_text.encode(errors="surrogateescape"), "sha256").hexdigest()
        expected_signature = self._world.render_template(scheme.signature, timestamp=timestamp, hmac=digest)
        return (
            None
            if signature == expected_signature
            else f"its signature was {signature}, and its body gives {expected_signature}"
        )

    async def _handle_request(self, request: web.BaseRequest) -> BufferedResponse:
        kernel = self._world.kernel
        delivery = CallbackDelivery(request.method, request.headers, await request.read(), kernel.unix_ms)
        self.deliveries.append(delivery)
        kernel.trace.record("wire", f"the receiver is called back by {request.method}", delivery.value)
        if not self.should_respond:
            try:
                await asyncio.Event().wait()
            finally:
                delivery.disconnected_after_seconds = (kernel.unix_ms - delivery.unix_ms) / 1000
        return build_json_response({})


def _is_recent(timestamp: str, now_ms: int) -> bool:
    is_number = timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 20
    return is_number and any(
        abs(int(timestamp) * ms_per_unit - now_ms) <= _TIMESTAMP_TOLERANCE_MS for ms_per_unit in (1, 1000)
    )
