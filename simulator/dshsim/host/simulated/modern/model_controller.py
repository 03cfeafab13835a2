"""The model catalog of the API, and the `modelController` service."""

from dshsim.cordis import Json, Service, read_only, returns_promise
from dshsim.host import catalog
from dshsim.host.simulated.api.gateway import Endpoint
from dshsim.host.simulated.api.sessions import SessionApi

_TITLE_SLOT = {
    "id": "session-title",
    "label": {
        "en": "Session titles",
        "zh": "会话标题",
        "de": "Sitzungstitel",
        "es": "Títulos de sesión",
        "fr": "Titres de session",
        "ja": "セッションのタイトル",
        "pt": "Títulos de sessão",
        "ru": "Названия сессий",
    },
    "defaultModel": "auxiliary",
    "defaultEffort": "lowest",
    "notice": "sessionLog",
    "settingsNs": "auxiliary-model-session-title",
}


def build_model_catalog(session_api: SessionApi) -> Json:
    model_groups = catalog.build_model_groups(session_api.runtime.shape)
    provider_ids = [model_group["id"] for model_group in model_groups["groups"]]
    auxiliary_fields: Json = {}
    if session_api.runtime.traits.has_auxiliary_model:
        auxiliary_route = catalog.find_auxiliary_route(session_api.runtime.shape)
        auxiliary_fields = {"auxiliaryAutomatic": auxiliary_route or "primary", "auxiliarySlots": [_TITLE_SLOT]}
    return {
        "default": session_api.model_selector.default_selection,
        "routableProviders": provider_ids,
        **model_groups,
        **auxiliary_fields,
    }


class ModelController(Service):
    def __init__(self, session_api: SessionApi) -> None:
        super().__init__(*session_api.runtime.get_host_object_args("modelController"))
        self._session_api = session_api

    def _build_endpoints(self) -> dict[str, Endpoint]:
        return {"models/catalog": Endpoint(self._get_catalog, is_read_only=True)}

    @read_only
    @returns_promise
    def _get_catalog(self, signal: object = None) -> Json:
        return build_model_catalog(self._session_api)

    catalog = _get_catalog
