"""The `typertGateway` service of the newer releases, which adds streams and the RPC entry point for browsers."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

from dshsim.cordis import AbortedError, AbortSignal, JsError, Json
from dshsim.host.simulated.api.errors import serialize_error
from dshsim.host.simulated.api.gateway import Endpoint, Gateway
from dshsim.host.simulated.api.sessions import SessionApi
from dshsim.host.simulated.modern.js_async_generator import JsAsyncGenerator
from dshsim.host.simulated.modern.remote_events import RemoteEventBroker
from dshsim.host.simulated.subscription import Subscription


class ModernGateway(Gateway):
    def __init__(
        self,
        session_api: SessionApi,
        endpoints: Mapping[str, Endpoint],
        event_broker: RemoteEventBroker,
        transport_label: str,
    ) -> None:
        super().__init__(session_api, endpoints, transport_label)
        self._event_broker = event_broker

    async def stream(self, remote_call: Any) -> JsAsyncGenerator:
        endpoint_name, args, signal = self._parse_call(remote_call)
        return JsAsyncGenerator(
            self._iter_until_aborted(
                endpoint_name, await self._call_endpoint(endpoint_name, args, signal, as_stream=True), signal
            )
        )

    def open_remote_events(self, payload: Json, signal: AbortSignal, peer: object = None) -> Subscription:
        return self._event_broker.subscribe()

    async def dispatch_rpc(
        self, endpoint_name: str, payload: Any, signal: AbortSignal | None, peer: object = None
    ) -> Json:
        try:
            self._validate_peer(peer, endpoint_name)
            if not (isinstance(payload, dict) and [*payload] == ["args"] and isinstance(payload["args"], dict)):
                raise JsError("Remote payload must contain exactly one plain-object args field")
            args = payload["args"]
            if endpoint_name == "$events/result":
                self._event_broker.resolve_event(args["eventId"], args["outcome"])
                return {"ok": True}
            return_value = await self._call_endpoint(endpoint_name, args, signal or AbortSignal())
        except JsError as error:
            return {"ok": False, "error": serialize_error(error)}
        return {"ok": True} | ({} if return_value is None else {"value": return_value})

    async def _iter_until_aborted(
        self, endpoint_name: str, frame_iterator: Any, signal: AbortSignal
    ) -> AsyncGenerator[Json]:
        try:
            while not signal.aborted:
                if (frame := await signal.race(anext(frame_iterator, None))) is not None:
                    yield frame
                elif not signal.aborted:
                    return
        except AbortedError:
            pass
        finally:
            await frame_iterator.aclose()
        raise self._create_cancelled_error(endpoint_name)
