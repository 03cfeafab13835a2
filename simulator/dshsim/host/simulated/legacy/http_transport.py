"""The HTTP and WebSocket transport of the legacy API. It runs DSH's request checks in DSH's order."""

import asyncio
from collections.abc import Mapping
from typing import Any

import msgspec
lazy from aiohttp import WSCloseCode, web

from dshsim.cordis import Json, create_not_simulated_error
from dshsim.host.missing_endpoints import record_missing_endpoint
from dshsim.host.simulated.legacy import payloads
from dshsim.host.simulated.legacy.api import API_METHODS, LegacyApi
from dshsim.host.simulated.legacy.api_proxy import get_namespace_name
from dshsim.host.simulated.subscription import Subscription
from dshsim.host.simulated.web import rpc
from dshsim.host.simulated.web.responses import (
    FETCH_TEXT_HEADERS,
    TRACE_LABEL,
    Handler,
    HttpError,
    Request,
    build_json_response,
)
from dshsim.utils.compact_json import encode_json_bytes

_UPGRADE_HEADERS = {**FETCH_TEXT_HEADERS, "Connection": "Upgrade", "Upgrade": "websocket"}


class LegacyHttpTransport:
    def __init__(self, legacy_api: LegacyApi) -> None:
        self.websocket_handlers: Mapping[str, Handler] = dict.fromkeys(
            ("/api/events.mux", "/api/events.host"), self._handle_stream
        )
        self._legacy_api = legacy_api
        self._runtime = legacy_api.runtime
        self._kernel = legacy_api.runtime.kernel

    async def handle_request(self, request: Request) -> web.StreamResponse:
        if request.method == "GET" and request.path in self.websocket_handlers:
            raise HttpError(426, "upgrade required", _UPGRADE_HEADERS)
        if request.path == "/api":
            raise rpc.create_not_found_error()
        method_name, request_body = request.path.removeprefix("/api/"), await rpc.read_json(request)
        if method_name == "respond":
            return build_json_response(await self._handle_client_response(request_body))
        self._require_simulated(method_name)
        return await rpc.handle_rpc_request(
            self._runtime,
            request,
            request_body,
            method_name,
            lambda envelope, _: self._call_method(request, envelope),
            name_label="path",
        )

    def _require_simulated(self, method_name: str) -> None:
        if method_name in API_METHODS:
            return
        surface = self._runtime.shape.surface
        if method_name in surface.endpoints or surface.has_member(
            f"apiProxy.{get_namespace_name(method_name)}.{method_name.partition('.')[2]}"
        ):
            raise create_not_simulated_error(f"the API method {method_name}")
        if "/" in method_name:  # A gateway endpoint: legacy method names are separated by a dot.
            record_missing_endpoint(self._kernel.trace, method_name)
        raise rpc.create_not_found_error()

    async def _call_method(self, request: Request, envelope: Json) -> Json:
        method_name = envelope["method"]
        api_method = API_METHODS[method_name]
        try:
            payload = payloads.validate_payload(envelope["payload"], api_method.payload_schema)
        except msgspec.ValidationError as error:
            return rpc.build_bad_request_result(
                self._runtime, request, f"invalid payload for {method_name}", [{"message": str(error)}]
            )
        rpc_result = await self._legacy_api.call(TRACE_LABEL, method_name, envelope["rpcId"], payload)
        if not api_method.is_read_only:
            await _yield_to_frame_senders()
        return rpc_result

    async def _handle_client_response(self, request_body: Any) -> Json:
        try:
            response: Any = msgspec.convert(request_body, payloads.ClientResponse)
        except msgspec.ValidationError as error:
            self._kernel.trace.record("wire", f"{TRACE_LABEL} respond → bad-response: {error}")
            return {"accepted": False, "reason": "bad-response"}
        receipt = self._legacy_api.respond(TRACE_LABEL, response["rpcId"], response["result"])
        await _yield_to_frame_senders()
        return receipt

    async def _handle_stream(self, request: Request) -> web.StreamResponse:
        websocket = web.WebSocketResponse(compress=False)
        if request.path != "/api/events.mux":
            raise create_not_simulated_error(f"the stream {request.path}")
        await websocket.prepare(request)
        self._kernel.trace.record("wire", f"{TRACE_LABEL} events.mux opens")
        subscription = self._legacy_api.client_notifier.subscribe()
        self._kernel.spawn_task(_forward_frames(subscription, websocket))
        try:
            async for _ in websocket:
                await websocket.close(code=WSCloseCode.POLICY_VIOLATION, message=b"downlink only")
        finally:
            subscription.close()
            self._kernel.trace.record("wire", f"{TRACE_LABEL} events.mux closes")
        return websocket


async def _yield_to_frame_senders() -> None:
    """Yield to the event loop, so that the frames that a call queued precede its HTTP response, as on real DSH."""
    await asyncio.sleep(0)


async def _forward_frames(subscription: Subscription, websocket: web.WebSocketResponse) -> None:
    try:
        async for frame in subscription:
            envelope = {"type": "server-request", "method": frame["payload"]["type"], **frame}
            await websocket.send_str(encode_json_bytes(envelope).decode())
    except ConnectionError:
        subscription.close()
