"""The model catalog and agent presets of each release, including the models declared in the user's settings."""

from collections.abc import Mapping
from dataclasses import replace

from dshsim.cordis import Json
from dshsim.errors import CouldNotRun
from dshsim.host.releases.record import CatalogModel
from dshsim.host.shapes import Shape
from dshsim.host.traits import Traits

PROVIDER = "deepseek-official"
DEFAULT_EFFORT = "high"
MAX_TOKENS = 256_000
REASONING_EFFORTS = ("off", "low", "high", "max")

DEFAULT_PRESET = "standard"
_AUXILIARY_MODEL_ID = "deepseek-flash"


def apply_declared_models(shape: Shape, context_windows: Mapping[str, int]) -> Shape:
    """Return a copy of `shape` whose catalog lists the models in `context_windows` (token counts by model id)."""
    return replace(shape, trait_overrides=(*shape.trait_overrides, ("declared_models", (*context_windows.items(),))))


def get_preset_names_by_id(shape: Shape) -> dict[str, str]:
    """Return the names of the agent presets of `shape`, by preset id."""
    code_preset_id = "code" if shape.is_legacy else "ptc"
    chat_presets = {"chat": "对话模式"} if shape.traits.has_chat_preset else {}
    return {
        DEFAULT_PRESET: "标准模式",
        **chat_presets,
        code_preset_id: "PTC 模式",
        "minimal": "极简模式",
        "cordis": "创造模式",
    }


def build_preset_commands(traits: Traits) -> list[Json]:
    """Return stubs for the commands of the built-in presets. No host implements these commands.

    A stub raises `CouldNotRun`, because an "unknown command" error would be attributed to the plugin.
    """

    def create_stub(name: str) -> Json:
        def raise_unsupported_command_error() -> None:
            raise CouldNotRun(f"the plugin used the command /{name}, which dshsim leaves out of every host")

        return {"name": name, "description": f"Stands in for /{name}", "handler": raise_unsupported_command_error}

    return [create_stub(name) for name in ("compact", "plan", *["goal"] * (not traits.goal_command_is_global))]


def get_provider_names_by_id(shape: Shape) -> dict[str, str]:
    """Return the names of the model providers of `shape`, by provider id."""
    return {PROVIDER: shape.traits.provider_name, **shape.release_record.signed_out_providers}


def list_models(shape: Shape, provider: str) -> list[Json]:
    return [model.build_list_entry(provider) for model in _get_models(shape)] if provider == PROVIDER else []


def build_model_info(shape: Shape, route: Json) -> Json:
    """Return the result of `llm.resolveModelInfo` for the provider and model in `route`."""
    model = _resolve_model(shape, route)
    token_limits = {"context": {"contextWindow": model.context_window}, "defaultMaxTokens": MAX_TOKENS}
    return {
        **model.build_list_entry(route["provider"]),
        **token_limits,
        "reasoning": _build_reasoning_info(shape),
        **model.update_modes,
    }


def build_model_groups(shape: Shape) -> Json:
    """Return the `groups` and `failures` of `session/modelCatalog` and the legacy `llm.models` and `session.models`."""
    models = [{**model.summary_fields, "reasoning": _build_reasoning_info(shape)} for model in _get_models(shape)]
    return {
        "groups": [{"id": PROVIDER, "name": get_provider_names_by_id(shape)[PROVIDER], "models": models}],
        "failures": [],
    }


def find_auxiliary_route(shape: Shape) -> Json | None:
    """Return the route for auxiliary tasks such as titles, or None if each session uses its own model."""
    is_listed = shape.traits.has_auxiliary_model and any(
        model.id == _AUXILIARY_MODEL_ID for model in _get_models(shape)
    )
    return {"provider": PROVIDER, "model": _AUXILIARY_MODEL_ID} if is_listed else None


def is_image_input_supported(shape: Shape, route: Json) -> bool:
    return "image" in _resolve_model(shape, route).modalities


def get_default_selection(shape: Shape) -> Json:
    return {"provider": PROVIDER, "model": _get_models(shape)[0].id}


def find_reasoning_effort_error(route: Json) -> str | None:
    """Return DSH's error message if the `reasoningEffort` of `route` is unsupported, otherwise None."""
    if (effort := route.get("reasoningEffort", DEFAULT_EFFORT)) in REASONING_EFFORTS:
        return None
    return f'provider "{route["provider"]}" model "{route["model"]}" does not support reasoning effort "{effort}"'


def get_request_defaults(shape: Shape, route: Json) -> Json:
    """Return the default request fields that the adapter of `route`'s provider adds."""
    is_known_provider = route["provider"] in get_provider_names_by_id(shape)
    return {"reasoningEffort": DEFAULT_EFFORT, "maxTokens": MAX_TOKENS} if is_known_provider else {}


def build_request_context(shape: Shape, route: Json) -> Json:
    """Return the data of the `request/context` event for `route`."""
    route_fields = {"provider": route["provider"], "model": route["model"]}
    if route["provider"] not in get_provider_names_by_id(shape):
        return route_fields
    model = _resolve_model(shape, route)
    update_fields = {key: value for key, value in model.update_modes.items() if key == "systemPromptUpdate"}
    return {**route_fields, "contextWindow": model.context_window, **update_fields}


def _get_models(shape: Shape, provider: str = PROVIDER) -> tuple[CatalogModel, ...]:
    """Return the models that the user has declared for `provider`, or else the release's default models."""
    declared_models = shape.traits.declared_models if provider == PROVIDER else ()
    return (
        tuple(
            CatalogModel(model_id, model_id, context_window=context_window)
            for model_id, context_window in declared_models
        )
        or shape.release_record.models
    )


def _resolve_model(shape: Shape, route: Json) -> CatalogModel:
    """Return the catalog entry for `route`. As in DSH, an unlisted id resolves to a text-only model."""
    model_id, models = route["model"], _get_models(shape, route["provider"])
    return next((model for model in models if model.id == model_id), None) or CatalogModel(model_id, model_id)


def _build_reasoning_info(shape: Shape) -> Json:
    effort_options = [{"id": effort, "name": effort.title()} for effort in REASONING_EFFORTS]
    if shape.traits.describes_efforts:
        effort_options = [
            {**effort, "description": f"Reasoning is set to {effort['id']}."} for effort in effort_options
        ]
    return {"efforts": effort_options, "defaultEffort": DEFAULT_EFFORT}
