"""The HTTP transport for the gateway of a modern release."""

from collections.abc import Mapping
from typing import Any

lazy from aiohttp import web

from dshsim.cordis import AbortSignal, Json, create_not_simulated_error
from dshsim.host.missing_endpoints import record_missing_endpoint
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web import rpc
from dshsim.host.simulated.web.peer_factory import PeerFactory
from dshsim.host.simulated.web.responses import Handler, Request


class GatewayHttpTransport:
    def __init__(self, runtime: HostRuntime, gateway: Any, peer_factory: PeerFactory) -> None:
        self.websocket_handlers: Mapping[str, Handler] = {"/api/remote.mux": _reject_stream}
        self._runtime = runtime
        self._gateway = gateway
        self._peer_factory = peer_factory

    async def handle_request(self, request: Request) -> web.StreamResponse:
        runtime, endpoint_name = self._runtime, rpc.parse_endpoint("/api", request.rel_url.raw_path)
        if endpoint_name is None:
            raise rpc.create_not_found_error()
        if endpoint_name not in runtime.shape.surface.endpoints and endpoint_name != "$events/result":
            record_missing_endpoint(runtime.kernel.trace, endpoint_name)
            raise rpc.create_not_found_error()
        return await rpc.handle_rpc_request(
            runtime, request, await rpc.read_json(request), endpoint_name, self._dispatch_rpc
        )

    async def _dispatch_rpc(self, envelope: Json, signal: AbortSignal) -> object:
        return await self._gateway.dispatch_rpc(
            envelope["method"], envelope["payload"], signal, self._peer_factory.browser_peer
        )


async def _reject_stream(request: Request) -> web.StreamResponse:
    raise create_not_simulated_error(f"the stream {request.path}")
