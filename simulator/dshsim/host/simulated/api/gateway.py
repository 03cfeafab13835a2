"""The part of the `typertGateway` service that every release has: call validation and dispatch to an endpoint."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from dshsim.cordis import (
    AbortSignal,
    JsError,
    Json,
    LossyObject,
    Service,
    await_value,
    create_not_simulated_error,
    read_only,
)
from dshsim.host.missing_endpoints import record_missing_endpoint
from dshsim.host.simulated.api import requests
from dshsim.host.simulated.api.errors import serialize_legacy_error
from dshsim.host.simulated.api.sessions import SessionApi
from dshsim.host.simulated.core.agent import Agent
from dshsim.host.simulated.core.session import copy_as_json, copy_as_lossless_json
from dshsim.host.simulated.js_messages import (
    create_remote_error,
    create_type_error,
    create_undefined_property_error,
    to_js_string,
)
from dshsim.host.simulated.services.commands import CommandService
from dshsim.utils.compact_json import encode_compact_json

WEB_PAGE_TRANSPORT = "web page:"
"""The transport label of calls made by DSH's web page rather than by the plugin."""
_AGENT_ID_FIELD = "agentId"


class Endpoint(NamedTuple):
    handler: Callable[..., Any]
    """Called with the arguments, then the abort signal. An `agentId` argument is replaced by its agent."""
    schemas: Sequence[Any] = ()
    is_read_only: bool = False
    is_stream: bool = False


def build_command_endpoints(command_service: CommandService) -> dict[str, Endpoint]:
    return {
        "commands/execute": Endpoint(command_service._execute_command, [str, str, list[Json]]),
        "commands/list": Endpoint(
            lambda agent, signal: command_service._list_commands(agent), [str], is_read_only=True
        ),
    }


class Gateway(Service):
    def __init__(
        self, session_api: SessionApi, endpoints: Mapping[str, Endpoint], transport_label: str = "gateway"
    ) -> None:
        super().__init__(*session_api.runtime.get_host_object_args("typertGateway"))
        self._session_api = session_api
        self._traits = session_api.runtime.traits
        self._endpoints = endpoints
        self._transport_label = transport_label

    @read_only
    async def invoke(self, remote_call: Any) -> Any:
        return await self._call_endpoint(*self._parse_call(remote_call))

    def _parse_call(self, remote_call: Any) -> tuple[str, Any, AbortSignal]:
        if remote_call is None:
            raise create_undefined_property_error("namespace")
        call_fields = remote_call if isinstance(remote_call, dict) else {}
        endpoint_name = f"{to_js_string(call_fields.get('namespace'))}/{to_js_string(call_fields.get('method'))}"
        self._validate_peer(call_fields.get("peer"), endpoint_name)
        return endpoint_name, call_fields.get("args"), call_fields.get("signal") or AbortSignal()

    def _validate_peer(self, peer: object, endpoint_name: str) -> None:
        if not self._traits.gateway_needs_peer:
            return
        if not (isinstance(peer, dict) and "signal" in peer):
            raise create_undefined_property_error("signal" if peer is None else "aborted")
        if peer["signal"].aborted:
            raise self._create_gateway_error("peer-disposed", endpoint_name, "the calling Peer has been disposed")

    async def _call_endpoint(
        self, endpoint_name: str, args: Any, signal: AbortSignal, *, as_stream: bool = False
    ) -> Any:
        if self._transport_label != WEB_PAGE_TRANSPORT:
            self._trace.record_access(endpoint_name)
        endpoint = self._endpoints.get(endpoint_name)
        is_routine = endpoint is not None and endpoint.is_read_only
        if not is_routine:
            self._session_api.runtime.kernel.loop.revision += 1
        self._trace.record(
            "wire", f"{self._transport_label} {endpoint_name}", _to_trace_value(args), is_routine=is_routine
        )
        try:
            return await self._run_handler(
                endpoint_name, await self._resolve_arguments(endpoint_name, args), signal, as_stream
            )
        except JsError as error:
            self._trace.record(
                "wire", f"{self._transport_label} {endpoint_name} → {error.properties.get('code') or error}"
            )
            raise

    async def _run_handler(self, endpoint_name: str, arguments: list[Any], signal: AbortSignal, as_stream: bool) -> Any:
        endpoint = self._endpoints[endpoint_name]
        if endpoint.is_stream != as_stream:
            message_prefix = "unary Remote methods cannot" if as_stream else "stream Remote methods must"
            raise self._create_gateway_error(
                "signature-invalid", endpoint_name, f"{message_prefix} be opened through the stream carrier"
            )
        try:
            return await await_value(endpoint.handler(*arguments, signal))
        except JsError:
            if signal.aborted:
                raise self._create_cancelled_error(endpoint_name) from None
            raise

    async def _resolve_arguments(self, endpoint_name: str, args: Any) -> list[Any]:
        argument_names = self._session_api.runtime.shape.surface.endpoints.get(endpoint_name)
        if argument_names is None:
            record_missing_endpoint(self._trace, endpoint_name)
            raise self._create_gateway_error(
                "invocation-unavailable", endpoint_name, "no active Remote method exports this endpoint"
            )
        self._validate_argument_names(endpoint_name, argument_names, args)
        if endpoint_name not in self._endpoints:
            raise create_not_simulated_error(f"the gateway endpoint {endpoint_name}")
        values_by_field = {
            field_name: self._validate_argument(endpoint_name, field_name, args[field_name], schema)
            if field_name in args
            else None
            for field_name, schema in zip(argument_names, self._endpoints[endpoint_name].schemas, strict=True)
        }
        return [
            await self._resolve_agent(value) if field_name == _AGENT_ID_FIELD else value
            for field_name, value in values_by_field.items()
        ]

    def _validate_argument_names(self, endpoint_name: str, expected_names: list[str], args: Any) -> None:
        if args is None:
            raise create_type_error("Cannot convert undefined or null to object")
        if not isinstance(args, dict):
            raise self._create_gateway_error("arguments-invalid", endpoint_name, "args must be a plain object")
        unexpected_names = [field_name for field_name in args if field_name not in expected_names]
        # The surface does not record which arguments are optional. The simulated endpoints have no optional ones.
        is_strict = self._traits.gateway_checks_values and (endpoint_name in self._endpoints or unexpected_names)
        fields_by_mismatch_kind = {
            "missing": [
                field_name
                for field_name in expected_names
                if field_name not in args and (is_strict or field_name == _AGENT_ID_FIELD)
            ],
            "unexpected": unexpected_names,
        }
        if error_clauses := [
            f"{mismatch_kind} {', '.join(map(encode_compact_json, field_names))}"
            for mismatch_kind, field_names in fields_by_mismatch_kind.items()
            if field_names
        ]:
            description = f"args fields do not match the descriptor: {'; '.join(error_clauses)}"
            raise self._create_gateway_error("arguments-invalid", endpoint_name, description)

    def _validate_argument(self, endpoint_name: str, field_name: str, value: Any, schema: Any) -> Any:
        try:
            return (
                _validate_against_schema(value, schema)
                if self._traits.gateway_checks_values
                else copy_as_lossless_json(value, field_name)
            )
        except msgspec.ValidationError, JsError:
            description = f'wire field "{field_name}" failed boundary validation'
            raise self._create_gateway_error("input-invalid", endpoint_name, description, field=field_name) from None

    async def _resolve_agent(self, session_id: str | None) -> Agent:
        try:
            return (await self._session_api.session_resolver.resolve_driver(session_id)).agent
        except JsError as error:
            if not self._traits.has_legacy_api:
                raise
            message = "Typert lookup policy rejected the requested identity"
            raise JsError(message, name="TypertLookupFailure", failure=serialize_legacy_error(error)) from None

    def _create_gateway_error(self, error_code: str, endpoint_name: str, description: str, **details: str) -> JsError:
        message, error_details = (
            f"typert gateway: {endpoint_name}: {description}",
            {"endpoint": endpoint_name, **details},
        )
        error = (
            JsError(message, code=error_code)
            if self._traits.has_legacy_api
            else create_remote_error(f"gateway/{error_code}", message, **error_details)
        )
        return JsError(message, name="TypertGatewayError", **error.properties, **error_details)

    def _create_cancelled_error(self, endpoint_name: str) -> JsError:
        message = f'Remote invocation "{endpoint_name}" was aborted'
        if self._traits.has_legacy_api:
            return JsError(message, name="RemoteInvocationCancelled")
        return create_remote_error("gateway/cancelled", message)


def _validate_against_schema(value: Any, schema: Any) -> Any:
    validated_value = msgspec.convert(value, schema)
    # An undefined field is rejected if the schema declares it.
    has_undefined_field = isinstance(value, LossyObject) and schema.__optional_keys__.intersection(value.lossy_keys)
    if has_undefined_field or (isinstance(validated_value, dict) and not requests.has_required_fields(validated_value)):
        raise msgspec.ValidationError
    return validated_value


def _to_trace_value(args: object) -> object:
    try:
        return copy_as_json(args, "the arguments")
    except JsError:
        return None
