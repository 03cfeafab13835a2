"""The clients of the host's legacy API: in-process if the host provides `apiProxy`, otherwise over HTTP."""

import json
from collections.abc import AsyncIterator
from typing import Any, Protocol

import httpx
lazy from websockets.asyncio.client import connect

from dshsim.cordis import AbortSignal, Json


class HostClient(Protocol):
    """The bridge's interface to the host's session API."""

    async def call(self, method: str, rpc_id: str, payload: Json) -> Json:
        """Call `method` with `payload`. Return `{"ok": True, "value": ...}` or `{"ok": False, "error": ...}`."""

    async def respond(self, rpc_id: str, rpc_result: Json) -> Json:
        """Resolve the question or approval request `rpc_id` with `rpc_result`. Return `{"accepted": bool, ...}`."""

    async def subscribe(self) -> AsyncIterator[Json]:
        """Subscribe to the host's frames. The returned iterator yields every frame emitted after this call returns."""


class InProcessHostClient:
    def __init__(self, api_proxy: Any) -> None:
        self._api_proxy = api_proxy

    async def call(self, method: str, rpc_id: str, payload: Json) -> Json:
        response = await getattr(self._api_proxy.sessions, method)({"rpcId": rpc_id, "payload": payload})
        return dict(response["result"])

    async def respond(self, rpc_id: str, rpc_result: Json) -> Json:
        return dict(await self._api_proxy.respond({"type": "client-response", "rpcId": rpc_id, "result": rpc_result}))

    async def subscribe(self) -> AsyncIterator[Json]:
        abort_signal = AbortSignal()
        return _iter_frames_then_close(
            self._api_proxy.events.mux({"rpcId": "mux", "payload": {}}, abort_signal), abort_signal.abort
        )


class HttpHostClient:
    def __init__(self, http_client: httpx.AsyncClient, port: int) -> None:
        self._http_client = http_client
        self._address = f"127.0.0.1:{port}"

    async def call(self, method: str, rpc_id: str, payload: Json) -> Json:
        rpc_method = f"session.{method}"
        response = await self._post_json(
            rpc_method, {"type": "client-request", "rpcId": rpc_id, "method": rpc_method, "payload": payload}
        )
        return dict(response["result"])

    async def respond(self, rpc_id: str, rpc_result: Json) -> Json:
        return await self._post_json("respond", {"type": "client-response", "rpcId": rpc_id, "result": rpc_result})

    async def subscribe(self) -> AsyncIterator[Json]:
        socket = await connect(f"ws://{self._address}/api/events.mux", proxy=None, ping_interval=None, max_size=None)
        return _iter_frames_then_close((json.loads(frame_text) async for frame_text in socket), socket.transport.close)

    async def _post_json(self, path: str, request_body: Json) -> Json:
        response = await self._http_client.post(f"http://{self._address}/api/{path}", json=request_body)
        return dict(response.raise_for_status().json())


async def _iter_frames_then_close(frames: AsyncIterator[Json], close_stream: Any) -> AsyncIterator[Json]:
    try:
        async for frame in frames:
            yield frame
    finally:
        close_stream()
