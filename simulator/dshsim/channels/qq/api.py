"""QQ's HTTP API."""

from dshsim.channels.faults import InjectedSendError
from dshsim.channels.qq import errors, messages, sticker
from dshsim.channels.qq.conversation import QQConversation
from dshsim.channels.qq.errors import MALFORMED_REQUEST_CODE
from dshsim.channels.qq.gateway import QQGateway
from dshsim.channels.qq.identity import BOT_USER
from dshsim.channels.qq.streams import QQStreamApi
from dshsim.channels.qq.tokens import QQTokenStore
from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi, Route, guard_routes

API_HOSTS = ("api.sgroup.qq.com", "sandbox.api.sgroup.qq.com", "api.bot.qq.com")
TOKEN_HOST = "bots.qq.com"

_SESSION_START_LIMIT = {"total": 1500, "remaining": 1500, "reset_after": 86_400_000, "max_concurrency": 1}


class QQApi(HttpApi):
    def __init__(self, gateway: QQGateway, token_store: QQTokenStore) -> None:
        super().__init__(gateway.channel)
        self.conversations: dict[tuple[str, str], QQConversation] = {}
        """The conversations, by path segment (`users` or `groups`) and openid."""
        self.interaction_ids: set[str] = set()
        self._stream_api = QQStreamApi(self.channel)
        token_route = Route("POST", "/app/getAppAccessToken", token_store.issue_token)
        authenticated_routes = guard_routes(
            token_store.authenticate_call,
            Route("POST", "/v2/{kind}/{openid}/messages", self._send_message, is_routine=True),
            Route("POST", "/v2/users/{openid}/stream_messages", self._stream_message, is_routine=True),
            Route("DELETE", "/v2/{kind}/{openid}/messages/{id}", self._recall_message),
            Route("PUT", "/interactions/{id}", self._acknowledge_interaction),
            Route("GET", "/users/@me", lambda _: BOT_USER | {"avatar": ""}),
            Route("GET", "/gateway", lambda _: self._get_gateway_info()),
            Route(
                "GET",
                "/gateway/bot",
                lambda _: self._get_gateway_info() | {"shards": 1, "session_start_limit": _SESSION_START_LIMIT},
            ),
        )
        self.serve_routes(TOKEN_HOST, token_route)
        self.serve_routes(sticker.MEDIA_HOST, Route("GET", "/download", sticker.handle_download))
        for host in API_HOSTS:
            self.serve_routes(
                host, *authenticated_routes, Route("GET", "/websocket", gateway.handle_connection), token_route
            )

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        return errors.build_api_error(MALFORMED_REQUEST_CODE, str(error))

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        return errors.build_api_error(50002 if injected_error.retry_after else 50001)

    def _get_gateway_info(self) -> Json:
        return {"url": self.channel.build_url("wss", API_HOSTS[0], "/websocket/")}

    def _get_conversation(self, call: ApiCall) -> QQConversation:
        conversation_key = call.path_parameters.get("kind", "users"), call.path_parameters["openid"]
        if conversation_key not in self.conversations:
            raise errors.build_api_error(MALFORMED_REQUEST_CODE, "the openid is unknown")
        return self.conversations[conversation_key]

    async def _send_message(self, call: ApiCall) -> Json:
        return await messages.send_message(call, self._get_conversation(call))

    async def _stream_message(self, call: ApiCall) -> Json:
        return await self._stream_api.push_frame(call, self._get_conversation(call))

    def _recall_message(self, call: ApiCall) -> Json:
        self._get_conversation(call).recall_message(call.path_parameters["id"])
        return {}

    def _acknowledge_interaction(self, call: ApiCall) -> Json:
        call.decode_body(Json)
        if call.path_parameters["id"] not in self.interaction_ids:
            raise errors.build_api_error(MALFORMED_REQUEST_CODE, "the interaction is unknown")
        return {}
