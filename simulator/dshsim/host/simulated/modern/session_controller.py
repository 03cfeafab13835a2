"""The `sessionController` service, and the gateway endpoints that call it."""

from collections.abc import Awaitable
from typing import Any

from dshsim.cordis import AbortSignal, JsError, Json, Service, create_not_simulated_error, read_only, returns_promise
from dshsim.host.simulated.api import requests
from dshsim.host.simulated.api.errors import convert_malformed_request_errors, create_bad_request_error, is_remote_error
from dshsim.host.simulated.api.gateway import Endpoint
from dshsim.host.simulated.api.session_resolver import get_session_header
from dshsim.host.simulated.api.sessions import SessionApi
from dshsim.host.simulated.js_messages import require_not_aborted
from dshsim.host.simulated.modern.history_reader import HistoryReader
from dshsim.host.simulated.modern.js_async_generator import JsAsyncGenerator
from dshsim.host.simulated.modern.model_controller import build_model_catalog


class SessionController(Service):
    def __init__(self, session_api: SessionApi) -> None:
        super().__init__(*session_api.runtime.get_host_object_args("sessionController"))
        self._session_api = session_api
        self._traits = session_api.runtime.traits
        self._history_reader = HistoryReader(session_api)
        self._page_schema = requests.EventsRequest if self._traits.history_page_has_cursor else requests.PageRequest

    def _build_endpoints(self) -> dict[str, Endpoint]:
        return {
            "session/create": Endpoint(self._create_session, [requests.CreateSessionRequest]),
            "session/prompt": Endpoint(self._send_prompt, [requests.PromptRequest]),
            "session/cancel": Endpoint(self._cancel_turn, [requests.SessionRequest]),
            "session/rename": Endpoint(self._rename_session, [requests.RenameRequest]),
            "session/selectModel": Endpoint(self._select_model, [requests.SelectModelRequest]),
            "session/modelCatalog": Endpoint(self._get_model_catalog, is_read_only=True),
            "session/list": Endpoint(self._list_sessions, [requests.ListSessionsRequest], is_read_only=True),
            "session/page": Endpoint(self._get_page, [self._page_schema], is_read_only=True),
            "session/events": Endpoint(self._get_page, [self._page_schema], is_read_only=True),
            "session/follow": Endpoint(
                self._follow_session, [requests.FollowRequest], is_read_only=True, is_stream=True
            ),
            "session/projections": Endpoint(self._get_projections, [requests.SessionRequest], is_read_only=True),
        }

    async def resolve_agent(self, session_id: str) -> Json:
        try:
            return {"agent": (await self._session_api.session_resolver.resolve_driver(session_id)).agent}
        except JsError as error:
            return {"error": error}

    @read_only
    @returns_promise
    def inspect(self, session_id: str) -> Json:
        try:
            log = self._session_api.session_resolver.resolve_log(session_id)
        except JsError as error:
            raise (JsError(str(error)) if is_remote_error(error) else error) from None
        inheritance_fields = {"inheritedEventCount": 0} if self._traits.reports_inherited_event_count else {}
        return {
            "meta": get_session_header(log),
            "events": log.events if log.agent and inheritance_fields else [*log.events],
            **inheritance_fields,
        }

    async def _create_session(self, request: Any, signal: object = None) -> Json:
        with convert_malformed_request_errors(request, requests.CreateSessionRequest, "create"):
            return await self._session_api.create_session(request)

    def _send_prompt(self, request: Any, signal: AbortSignal | None = None) -> Awaitable[Json]:
        async def send_prompt() -> Json:
            require_not_aborted(signal)
            with convert_malformed_request_errors(request, requests.PromptRequest, "prompt"):
                return await self._session_api.send_prompt(request, request.get("requestId"))

        if self._traits.prompt_throws_synchronously:
            require_not_aborted(signal)
        return send_prompt()

    def _cancel_turn(self, request: Any, signal: object = None) -> Json:
        with convert_malformed_request_errors(request, requests.SessionRequest, "cancel"):
            return self._session_api.cancel_turn(request)

    async def _rename_session(self, request: Any, signal: object = None) -> Json:
        with convert_malformed_request_errors(request, requests.RenameRequest, "rename"):
            return await self._session_api.rename_session(request)

    async def _select_model(self, request: Any, signal: object = None) -> Json:
        with convert_malformed_request_errors(request, requests.SelectModelRequest, "selectModel"):
            return await self._session_api.select_model(request)

    @read_only
    @returns_promise
    def _get_model_catalog(self, signal: object = None) -> Json:
        return build_model_catalog(self._session_api)

    @read_only
    @returns_promise
    def _list_sessions(self, request: object = None, signal: AbortSignal | None = None) -> Json:
        require_not_aborted(signal or AbortSignal())
        return {"items": self._session_api.list_summaries()}

    @read_only
    @returns_promise
    def _get_page(self, request: Any, signal: AbortSignal | None = None) -> Json:
        with convert_malformed_request_errors(request, self._page_schema, "page"):
            return self._history_reader.get_page(request, signal)

    def _follow_session(self, request: Any, signal: AbortSignal | None = None) -> JsAsyncGenerator:
        return JsAsyncGenerator(self._history_reader.stream_session_events(request, signal))

    @read_only
    @returns_promise
    def _get_projections(self, request: Any, signal: AbortSignal | None = None) -> Json:
        with convert_malformed_request_errors(request, requests.SessionRequest, "projections"):
            if not request["sessionId"]:
                raise create_bad_request_error("sessionId must not be empty")
        require_not_aborted(signal)
        if not (log := self._session_api.sessions.logs.get(request["sessionId"])):
            # DSH returns null here, but a result of None would reach JavaScript as undefined.
            raise create_not_simulated_error("the projections of a session that does not exist")
        return {"kind": "sequenced", **self._session_api.projections.build_snapshot(log)}

    create, prompt, cancel, rename, select_model = (
        _create_session,
        _send_prompt,
        _cancel_turn,
        _rename_session,
        _select_model,
    )
    model_catalog, list, page, follow, projections = (
        _get_model_catalog,
        _list_sessions,
        _get_page,
        _follow_session,
        _get_projections,
    )
    events = _get_page
