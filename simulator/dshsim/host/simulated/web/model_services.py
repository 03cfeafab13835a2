"""The `agentDefaultModel` and `llm` services."""

from typing import Any

from dshsim.cordis import JsError, Json, Service, read_only, returns_promise
from dshsim.host import catalog
from dshsim.host.simulated.js_messages import create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime


class DefaultModelStore:
    """The default model selection for new sessions. As in DSH, the model is not required to exist."""

    def __init__(self, runtime: HostRuntime) -> None:
        self._runtime = runtime

    @property
    def selection(self) -> Json:
        """The current selection. `save_selection` replaces the object instead of mutating it."""
        return self._runtime.storage.default_selection

    def save_selection(self, selection: Json) -> None:
        runtime = self._runtime
        route = {
            field_name: self._validate_field(field_name, selection.get(field_name))
            for field_name in ("provider", "model")
        }
        runtime.require_no_listeners("settings/updated", "settings/document-updated")
        reasoning_effort = selection.get("reasoningEffort")
        runtime.storage.default_selection = route | (
            {} if reasoning_effort is None else {"reasoningEffort": to_js_string(reasoning_effort)}
        )

    def _validate_field(self, field_name: str, field_value: object) -> object:
        is_strict = self._runtime.traits.requires_complete_selection
        if isinstance(field_value, str):
            return field_value
        if field_value is None and not is_strict:
            return catalog.get_default_selection(self._runtime.shape)[field_name]
        error_message = f"$.{field_name} " + (
            "missing required value" if field_value is None else f"expected string but got {to_js_string(field_value)}"
        )
        raise JsError(
            f"invalid config:\n  - {error_message} (at {field_name})" if is_strict else error_message,
            name="ValidationError",
        )


class AgentDefaultModelService(Service):
    def __init__(self, runtime: HostRuntime, default_model_store: DefaultModelStore) -> None:
        super().__init__(*runtime.get_host_object_args("agentDefaultModel"))
        self._default_model_store = default_model_store

    @read_only
    def current_selection(self) -> Json:
        return dict(self._default_model_store.selection)

    @returns_promise
    def save_selection(self, selection: Any) -> None:
        if selection is None:
            raise create_undefined_property_error("provider")
        self._default_model_store.save_selection(selection if isinstance(selection, dict) else {})


class LlmService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("llm"))
        self._shape = runtime.shape

    @read_only
    def list_providers(self) -> list[Json]:
        return [
            {"id": provider_id, "name": display_name}
            for provider_id, display_name in catalog.get_provider_names_by_id(self._shape).items()
        ]

    @read_only
    @returns_promise
    def list_models(self, provider: object) -> list[Json]:
        return catalog.list_models(self._shape, self._require_known_provider(provider))

    @read_only
    @returns_promise
    def resolve_model_info(self, provider: object, model: object) -> Json:
        return self._get_model_info(provider, model)

    def _get_model_info(self, provider: object, model: object) -> Json:
        route = {"provider": self._require_known_provider(provider), "model": model}
        if not (isinstance(model, str) and model):
            message = (
                f'adapter returned invalid exact model metadata for provider "{provider}" model "{to_js_string(model)}"'
            )
            raise JsError(message, name="LlmError", code="INVALID_MODEL_INFO")
        return catalog.build_model_info(self._shape, route)

    @returns_promise
    def resolve_call_config(self, config: Any) -> Json:
        if config is None:
            raise create_undefined_property_error("provider")
        self._get_model_info(config.get("provider"), config.get("model"))
        if message := catalog.find_reasoning_effort_error(config):
            raise JsError(message, name="LlmError", code="UNSUPPORTED_REASONING_EFFORT")
        return catalog.get_request_defaults(self._shape, config) | dict(config)

    def _require_known_provider(self, provider: object) -> str:
        if isinstance(provider, str) and provider in catalog.get_provider_names_by_id(self._shape):
            return provider
        raise JsError(
            f'no adapter registered for provider "{to_js_string(provider)}"', name="LlmError", code="NO_ADAPTER"
        )
