"""The routes of Feishu's OpenAPI, with their shared authentication, rate limiting and response envelope."""

import functools

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.feishu.cards import FeishuCardApi
from dshsim.channels.feishu.connections import SOCKET_HOST, SOCKET_PATH, ConnectionManager
from dshsim.channels.feishu.directory import BOT_NAME, BOT_OPEN_ID, create_rate_limiter
from dshsim.channels.feishu.errors import ErrorCode
from dshsim.channels.feishu.messages import FeishuMessageApi
from dshsim.channels.feishu.slash_commands import SlashCommandApi
from dshsim.channels.feishu.tokens import FeishuTokenStore
from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi, Route, RouteHandler, await_if_needed
from dshsim.channels.wire.rate_limiters import SlidingWindow, TokenBucket, acquire_or_get_delay

API_HOSTS = ("open.feishu.cn", "open.larksuite.com")
SETUP_HOST = "accounts.feishu.cn"

_MESSAGE_PATH = "im/v1/messages/{message}"
_CARD_PATH = "cardkit/v1/cards/{card}"
_SLASH_COMMANDS_PATH = "application/v7/app_slash_commands"


class FeishuApi(HttpApi):
    def __init__(
        self,
        channel: Channel,
        token_store: FeishuTokenStore,
        connection_manager: ConnectionManager,
        message_api: FeishuMessageApi,
        card_api: FeishuCardApi,
    ) -> None:
        super().__init__(channel)
        self._token_store = token_store
        self._rate_limiters: dict[RouteHandler, tuple[TokenBucket, SlidingWindow]] = {}
        slash_command_api = SlashCommandApi(channel)
        routes = (
            Route("POST", "/callback/ws/endpoint", connection_manager.issue_endpoint),
            Route("POST", "/open-apis/auth/v3/tenant_access_token/internal", token_store.issue_tenant_token),
            Route("POST", "/open-apis/auth/v3/app_access_token/internal", token_store.issue_app_token),
            Route("GET", "/open-apis/bot/v3/info", self._get_bot_info),
            self._build_guarded_route("POST", "im/v1/messages", message_api.send_message),
            self._build_guarded_route("POST", f"{_MESSAGE_PATH}/reply", message_api.reply_to_message),
            self._build_guarded_route("GET", _MESSAGE_PATH, message_api.get_message),
            self._build_guarded_route("PUT", _MESSAGE_PATH, message_api.edit_text),
            self._build_guarded_route("PATCH", _MESSAGE_PATH, message_api.edit_card),
            self._build_guarded_route("DELETE", _MESSAGE_PATH, message_api.recall_message),
            self._build_guarded_route("POST", f"{_MESSAGE_PATH}/reactions", message_api.add_reaction),
            self._build_guarded_route("DELETE", f"{_MESSAGE_PATH}/reactions/{{reaction}}", message_api.remove_reaction),
            self._build_guarded_route("POST", "cardkit/v1/cards", card_api.create_card),
            self._build_guarded_route("PUT", _CARD_PATH, card_api.replace_card),
            self._build_guarded_route("PATCH", f"{_CARD_PATH}/settings", card_api.update_settings),
            self._build_guarded_route("PUT", f"{_CARD_PATH}/elements/{{element}}/content", card_api.stream_text),
            self._build_guarded_route("GET", _SLASH_COMMANDS_PATH, slash_command_api.list_commands),
            self._build_guarded_route("POST", _SLASH_COMMANDS_PATH, slash_command_api.create_command),
            self._build_guarded_route(
                "DELETE", f"{_SLASH_COMMANDS_PATH}/{{command_id}}", slash_command_api.delete_command
            ),
        )
        for host in API_HOSTS:
            self.serve_routes(host, *routes)
        self.serve_routes(SOCKET_HOST, Route("GET", SOCKET_PATH, connection_manager.handle_connection))
        self.serve_routes(SETUP_HOST)

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        return ErrorCode.INVALID_FIELD.to_api_error(str(error))

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        if injected_error.retry_after:
            return ErrorCode.API_RATE_LIMITED.to_api_error(status=429, retry_after=injected_error.retry_after)
        return ErrorCode.INTERNAL.to_api_error(status=500)

    def _get_bot_info(self, call: ApiCall) -> Json:
        self._token_store.authenticate_call(call)
        bot_info = {"app_name": BOT_NAME, "open_id": BOT_OPEN_ID, "activate_status": 2, "avatar_url": ""}
        return {"code": 0, "msg": "ok", "bot": bot_info}

    def _build_guarded_route(self, method: str, path: str, handler: RouteHandler) -> Route:
        return Route(
            method, f"/open-apis/{path}", functools.partial(self._run_guarded_handler, handler), is_routine=True
        )

    async def _run_guarded_handler(self, handler: RouteHandler, call: ApiCall) -> Json:
        self._token_store.authenticate_call(call)
        if handler not in self._rate_limiters:
            self._rate_limiters[handler] = (
                create_rate_limiter(self.channel, "api_rate"),
                SlidingWindow(self.channel.get_limit("api_minute_rate"), 60),
            )
        if retry_after := acquire_or_get_delay(self.channel.kernel.now, *self._rate_limiters[handler]):
            raise ErrorCode.API_RATE_LIMITED.to_api_error(status=429, retry_after=retry_after)
        return {"code": 0, "msg": "success", "data": await await_if_needed(handler(call))}
