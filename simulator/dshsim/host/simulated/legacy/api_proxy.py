"""The in-process transport of the legacy API, `ctx.apiProxy`. As in DSH, it does not validate payloads."""

from collections.abc import Awaitable, Callable
from typing import Any

from dshsim.cordis import AbortSignal, HostObject, Json, Service, read_only, returns_promise
from dshsim.cordis.objects import to_python_name
from dshsim.host.simulated.api.errors import convert_malformed_request_errors
from dshsim.host.simulated.core.session import copy_as_json
from dshsim.host.simulated.js_messages import create_type_error
from dshsim.host.simulated.legacy.api import API_METHODS, LegacyApi
from dshsim.host.simulated.subscription import Subscription


def get_namespace_name(method_name: str) -> str:
    """Return the `apiProxy` namespace of `method_name`, such as `sessions` for `session.list`."""
    namespace_name = method_name.partition(".")[0]
    return (
        f"{namespace_name}s"
        if namespace_name in ("session", "subagent", "goal", "skill", "agentPreset")
        else namespace_name
    )


class _ApiNamespace(HostObject):
    def __init__(self, legacy_api: LegacyApi, transport_label: str, namespace_name: str) -> None:
        super().__init__(*legacy_api.runtime.get_host_object_args(f"apiProxy.{namespace_name}"))
        self._legacy_api = legacy_api
        self._transport_label = transport_label


def _create_proxy_method(method_name: str) -> Callable[..., Awaitable[Json]]:
    async def call_method(self: _ApiNamespace, request: Any, signal: AbortSignal | None = None) -> Json:
        payload = request.get("payload") if isinstance(request, dict) else None
        with convert_malformed_request_errors(payload, API_METHODS[method_name].payload_schema, method_name):
            rpc_id = request.get("rpcId")
            copy_as_json(payload, "the payload")
            return {
                "rpcId": rpc_id,
                "result": await self._legacy_api.call(self._transport_label, method_name, rpc_id, payload),
            }

    return read_only(call_method, echoed_field="rpcId") if API_METHODS[method_name].is_read_only else call_method


def _create_namespace_class(namespace_name: str) -> type[_ApiNamespace]:
    method_names = [method_name for method_name in API_METHODS if get_namespace_name(method_name) == namespace_name]
    return type(
        namespace_name,
        (_ApiNamespace,),
        {
            to_python_name(method_name.partition(".")[2]): _create_proxy_method(method_name)
            for method_name in method_names
        },
    )


class _EventsNamespace(_ApiNamespace):
    def mux(self, request: object, signal: AbortSignal | None = None) -> Subscription:
        subscription = self._legacy_api.client_notifier.subscribe()
        if signal:
            signal.on_abort(subscription.close)
            if signal.aborted:
                subscription.close()
        return subscription


_NAMESPACE_CLASSES = {
    namespace_name: _create_namespace_class(namespace_name) for namespace_name in map(get_namespace_name, API_METHODS)
} | {"events": _EventsNamespace}


class ApiProxy(Service):
    def __init__(self, legacy_api: LegacyApi, transport_label: str) -> None:
        super().__init__(*legacy_api.runtime.get_host_object_args("apiProxy"))
        self._legacy_api = legacy_api
        self._transport_label = transport_label
        self._namespaces: dict[str, _ApiNamespace] = {}

    def _get_namespace(self, namespace_name: str) -> _ApiNamespace:
        if namespace_name not in self._namespaces:
            self._namespaces[namespace_name] = _NAMESPACE_CLASSES[namespace_name](
                self._legacy_api, self._transport_label, namespace_name
            )
        return self._namespaces[namespace_name]

    sessions = property(read_only(lambda self: self._get_namespace("sessions")))
    workspace = property(read_only(lambda self: self._get_namespace("workspace")))
    host = property(read_only(lambda self: self._get_namespace("host")))
    llm = property(read_only(lambda self: self._get_namespace("llm")))
    agent_presets = property(read_only(lambda self: self._get_namespace("agentPresets")))
    events = property(read_only(lambda self: self._get_namespace("events")))

    @returns_promise
    def respond(self, message: Any) -> Json:
        match copy_as_json(message, "the response"):
            case {"rpcId": rpc_id, "result": dict(result)}:
                return self._legacy_api.respond(self._transport_label, rpc_id, result)
        raise create_type_error("a response needs an rpcId and a result")
