"""The methods of the legacy API, shared by both transports: HTTP and `ctx.apiProxy`."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from dshsim.cordis import JsError, Json, await_value
from dshsim.host import catalog
from dshsim.host.simulated.api.errors import serialize_legacy_error, to_remote_error
from dshsim.host.simulated.api.projections import get_agent_preset
from dshsim.host.simulated.api.sessions import DEFAULT_PAGE_SIZE, SessionApi
from dshsim.host.simulated.js_messages import create_remote_error
from dshsim.host.simulated.legacy import payloads
from dshsim.host.simulated.legacy.client_notifier import ClientNotifier
from dshsim.host.simulated.web.workspace_store import WorkspaceStore


class ApiMethod(NamedTuple):
    handler: Callable[..., Any]
    payload_schema: type
    is_read_only: bool


API_METHODS: dict[str, ApiMethod] = {}


def _register_method[F: Callable[..., Any]](
    method_name: str, payload_schema: type = payloads.EmptyPayload, *, is_read_only: bool = False
) -> Callable[[F], F]:
    def register_handler(handler: F) -> F:
        API_METHODS[method_name] = ApiMethod(handler, payload_schema, is_read_only)
        return handler

    return register_handler


class LegacyApi:
    def __init__(
        self, session_api: SessionApi, workspace_store: WorkspaceStore, client_notifier: ClientNotifier
    ) -> None:
        self.runtime = session_api.runtime
        self.client_notifier = client_notifier
        self._session_api = session_api
        self._workspace_store = workspace_store

    async def call(self, transport_label: str, method_name: str, rpc_id: str, payload: Any) -> Json:
        """Call `method_name` with `payload` and return its RPC result. `transport_label` prefixes the trace entries."""
        api_method = API_METHODS[method_name]
        trace = self.runtime.kernel.trace
        trace.record("wire", f"{transport_label} {method_name}", (rpc_id, payload), is_routine=api_method.is_read_only)
        try:
            return {"ok": True, "value": await await_value(api_method.handler(self, payload, rpc_id))}
        except JsError as error:
            serialized_error = serialize_legacy_error(error)
            trace.record("wire", f"{transport_label} {method_name} → {serialized_error['code']}")
            return {"ok": False, "error": serialized_error}

    def respond(self, transport_label: str, rpc_id: object, rpc_result: Json) -> Json:
        """Pass a client's `rpc_result` to the pending question or approval `rpc_id`, and return the receipt."""
        trace = self.runtime.kernel.trace
        cancel_suffix = "" if rpc_result.get("ok") else " to cancel: " + str(rpc_result.get("error", {}).get("message"))
        trace.record("wire", f"{transport_label} respond{cancel_suffix}", (rpc_id, rpc_result))
        receipt = self.client_notifier.interaction_broker.respond(rpc_id, rpc_result)
        if not receipt["accepted"]:
            trace.record("wire", f"{transport_label} respond → {receipt['reason']}")
        return receipt

    @_register_method("host.describe", is_read_only=True)
    def _describe_host(self, payload: Json, rpc_id: str) -> Json:
        return {
            "version": "0.0.1",
            "cwd": str(self.runtime.directories.cwd),
            **self._session_api.model_selector.agent_options,
            "attachedSessions": len(self._session_api.sessions.drivers),
            "home": str(self.runtime.directories.home),
            "canOpenPath": False,
        }

    @_register_method("llm.models", is_read_only=True)
    def _list_models(self, payload: Json, rpc_id: str) -> Json:
        return catalog.build_model_groups(self.runtime.shape)

    @_register_method("agentPreset.list", is_read_only=True)
    def _list_presets(self, payload: Json, rpc_id: str) -> Json:
        presets = [
            {"id": preset_id, "trust": "system", "isDefault": preset_id == catalog.DEFAULT_PRESET, "name": display_name}
            for preset_id, display_name in catalog.get_preset_names_by_id(self.runtime.shape).items()
        ]
        return {"presets": presets, "authorable": True, "hasDocument": False}

    @_register_method("workspace.list", is_read_only=True)
    def _list_workspaces(self, payload: Json, rpc_id: str) -> Json:
        return self._workspace_store.build_baseline()

    @_register_method("workspace.create", payloads.CreateWorkspacePayload)
    def _create_workspace(self, payload: Json, rpc_id: str) -> Json:
        path = payload["path"]
        try:
            workspace, is_created = self._workspace_store.create(path)
        except JsError as error:
            message = f'cannot create a workspace at "{path}": {error}'
            raise create_remote_error("workspace/invalid-path", message, path=path) from None
        return {"workspace": workspace.build_view(), "created": is_created}

    @_register_method("session.create", payloads.CreateSessionPayload)
    def _create_session(self, payload: Json, rpc_id: str) -> Awaitable[Json]:
        return self._session_api.create_session(payload)

    @_register_method("session.list", is_read_only=True)
    def _list_sessions(self, payload: Json, rpc_id: str) -> Json:
        summaries = self._session_api.list_summaries()
        for summary in summaries:
            if preset := get_agent_preset(self._session_api.sessions.logs[summary["sessionId"]]):
                summary["agentPreset"] = preset
        return {"items": summaries}

    @_register_method("session.history", payloads.HistoryPayload, is_read_only=True)
    def _get_history(self, payload: Json, rpc_id: str) -> Json:
        session_id = payload.get("sessionId")
        try:
            log = self._session_api.session_resolver.resolve_log(session_id)
        except JsError as error:
            raise to_remote_error(error, f'history unavailable for session "{session_id}"') from None
        events = log.get_page(payload.get("beforeSeq"), payload.get("maxMessages", DEFAULT_PAGE_SIZE))
        page = {"events": [{"event": event} for event in events], "hasMore": bool(events) and events[0]["seq"] > 0}
        return (
            page
            if "beforeSeq" in payload
            else {**page, "projections": self._session_api.projections.build_snapshot(log)}
        )

    @_register_method("session.prompt", payloads.PromptPayload)
    def _send_prompt(self, payload: Json, rpc_id: str) -> Awaitable[Json]:
        return self._session_api.send_prompt(payload, rpc_id)

    @_register_method("session.cancel", payloads.SessionPayload)
    def _cancel_turn(self, payload: Json, rpc_id: str) -> Json:
        return self._session_api.cancel_turn(payload)

    @_register_method("session.models", payloads.SessionPayload, is_read_only=True)
    async def _list_session_models(self, payload: Json, rpc_id: str) -> Json:
        driver, model_selector = (
            await self._session_api.session_resolver.resolve_driver(payload.get("sessionId")),
            self._session_api.model_selector,
        )
        model_selector.attach_driver(driver)
        selection = model_selector.get_current_selection(driver)
        return {
            "current": selection,
            "routable": model_selector.is_provider_available(selection),
            **self._list_models(payload, rpc_id),
        }

    @_register_method("session.selectModel", payloads.SelectModelPayload)
    def _select_model(self, payload: Json, rpc_id: str) -> Awaitable[Json]:
        return self._session_api.select_model(payload)

    @_register_method("session.rename", payloads.RenamePayload)
    def _rename_session(self, payload: Json, rpc_id: str) -> Awaitable[Json]:
        return self._session_api.rename_session(payload)
