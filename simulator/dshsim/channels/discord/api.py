"""Discord's REST API."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import msgspec

from dshsim.channels.chat import Chat
from dshsim.channels.discord import objects
from dshsim.channels.discord.conversation import DiscordConversation
from dshsim.channels.discord.errors import (
    build_api_error,
    build_http_error,
    build_invalid_form_error,
    build_rate_limit_error,
)
from dshsim.channels.discord.gateway import GATEWAY_HOST, DiscordGateway
from dshsim.channels.discord.interactions import InteractionApi
from dshsim.channels.discord.objects import BOT_ID, TOKEN, SnowflakeGenerator
from dshsim.channels.discord.requests import parse_body
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi, Route, guard_routes
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay
from dshsim.kernel.http_server import BufferedResponse, build_json_response

API_HOST = "discord.com"

_ROOT_PATH = "/api/{version}"
_MESSAGE_PATH = "/channels/{channel_id}/messages/{message}"
_WEBHOOK_PATH = _ROOT_PATH + "/webhooks/{application}/{token}"


class _DirectChatRequest(msgspec.Struct):
    recipient_id: int | str


@dataclass
class _Quota:
    """A fixed-window quota, which resets completely at `refill_at`, as the rate limit headers specify."""

    remaining: float = 0
    refill_at: float = 0


class DiscordApi(HttpApi):
    def __init__(
        self, gateway: DiscordGateway, interaction_api: InteractionApi, id_generator: SnowflakeGenerator
    ) -> None:
        super().__init__(gateway.channel)
        self.conversations: dict[Chat, DiscordConversation] = {}
        self._conversations_by_id: dict[str, DiscordConversation] = {}
        self._gateway = gateway
        self._id_generator = id_generator
        self._quotas: defaultdict[tuple[str, DiscordConversation], _Quota] = defaultdict(_Quota)
        self.serve_routes(GATEWAY_HOST, Route("GET", "", gateway.handle_connection))
        authenticated_routes = guard_routes(
            self._validate_call,
            Route("POST", "/channels/{channel_id}/messages", self._create_message, is_routine=True),
            Route("PATCH", _MESSAGE_PATH, self._edit_message, is_routine=True),
            Route("POST", "/channels/{channel_id}/typing", self._acknowledge_call, is_routine=True),
            Route("GET", "/users/@me", lambda _: objects.build_user(None) | {"mfa_enabled": False, "locale": "en-US"}),
            Route("GET", "/gateway/bot", self._get_gateway_info),
            Route(
                "GET",
                _MESSAGE_PATH,
                lambda call: self._get_conversation(call).get_post(call.path_parameters["message"]).payload,
            ),
            Route("DELETE", _MESSAGE_PATH, self._delete_message),
            Route("PUT", _MESSAGE_PATH + "/reactions/{emoji}/@me", self._acknowledge_call),
            Route("DELETE", _MESSAGE_PATH + "/reactions/{emoji}/@me", self._acknowledge_call),
            Route("POST", _MESSAGE_PATH + "/threads", self._start_thread),
            Route("POST", "/channels/{channel_id}/threads", self._start_thread),
            Route("GET", "/channels/{channel_id}", lambda call: self._get_conversation(call).channel_object),
            Route("POST", "/users/@me/channels", self._open_direct_chat),
            Route("GET", "/oauth2/applications/@me", lambda _: objects.build_application()),
            Route("GET", "/applications/@me", lambda _: objects.build_application()),
            Route("PUT", "/applications/{application}/commands", self._set_commands),
            path_prefix=_ROOT_PATH,
        )
        self.serve_routes(
            API_HOST,
            *authenticated_routes,
            Route("GET", _ROOT_PATH + "/gateway", lambda _: {"url": gateway.url}),
            Route("POST", _ROOT_PATH + "/interactions/{id}/{token}/callback", interaction_api.handle_callback),
            Route("POST", _WEBHOOK_PATH, interaction_api.create_follow_up),
            Route("PATCH", _WEBHOOK_PATH + "/messages/{message}", interaction_api.edit_message),
        )

    def add_conversation(self, chat: Chat) -> DiscordConversation:
        conversation = DiscordConversation(self._gateway, self._id_generator, chat)
        self.conversations[chat] = self._conversations_by_id[conversation.id] = conversation
        return conversation

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        if call.request.body_exists and not call.body:
            return ApiError("40005 too large", 413, {"message": "Request entity too large", "code": 40005})
        return build_invalid_form_error("", "MODEL_TYPE_CONVERT", str(error))

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        return (
            build_rate_limit_error(injected_error.retry_after)
            if injected_error.retry_after
            else build_http_error(500, "Internal Server Error")
        )

    @cached_property
    def _global_rate_limiter(self) -> TokenBucket:
        return TokenBucket(self.channel.get_limit("overall_burst"), self.channel.get_limit("overall_rate"))

    def _start_thread(self, call: ApiCall) -> Json:
        """Halt the case as unmodelled. The bot would post all later messages in the thread, affecting every verdict."""
        self.channel.halt_unmodelled("threads")
        raise build_http_error(501, "Not Implemented")

    def _validate_call(self, call: ApiCall) -> None:
        if call.request.headers.get("Authorization") != f"Bot {TOKEN}":
            raise build_http_error(401, "Unauthorized")
        if retry_after := acquire_or_get_delay(self.channel.kernel.now, self._global_rate_limiter):
            raise build_rate_limit_error(retry_after, is_global=True)

    def _get_conversation(self, call: ApiCall) -> DiscordConversation:
        if call.path_parameters["channel_id"] not in self._conversations_by_id:
            raise build_api_error(10003)
        return self._conversations_by_id[call.path_parameters["channel_id"]]

    async def _create_message(self, call: ApiCall) -> BufferedResponse:
        conversation, body = self._get_conversation(call), parse_body(call)
        headers = self._consume_quota("send", conversation)
        async with self.channel.faults.intercept_delivery("api: create"):
            return _build_json_response(conversation.create_message(body).payload, headers)

    async def _edit_message(self, call: ApiCall) -> BufferedResponse:
        conversation, body = self._get_conversation(call), parse_body(call)
        headers = self._consume_quota("edit", conversation)
        async with self.channel.faults.intercept_delivery("api: edit"):
            return _build_json_response(
                conversation.edit_message(conversation.get_post(call.path_parameters["message"]), body).payload, headers
            )

    def _delete_message(self, call: ApiCall) -> BufferedResponse:
        conversation = self._get_conversation(call)
        conversation.delete_message(conversation.get_post(call.path_parameters["message"]))
        return BufferedResponse(status=204)

    def _acknowledge_call(self, call: ApiCall) -> BufferedResponse:
        """Validate a typing or reaction request and return 204. The chat model stores neither."""
        conversation = self._get_conversation(call)
        if "message" in call.path_parameters:
            conversation.get_post(call.path_parameters["message"])
        return BufferedResponse(status=204)

    def _get_gateway_info(self, call: ApiCall) -> Json:
        return {"url": self._gateway.url, "shards": 1, "session_start_limit": self._gateway.get_session_start_limit()}

    def _open_direct_chat(self, call: ApiCall) -> Json:
        chat = self.channel.find_direct_chat(str(call.decode_body(_DirectChatRequest).recipient_id))
        if chat is None:
            raise build_api_error(10013)
        return self.conversations[chat].channel_object

    def _set_commands(self, call: ApiCall) -> list[Json]:
        default_fields = {"application_id": BOT_ID, "type": 1, "version": "1", "description": ""}
        return [
            default_fields | command | {"id": self._id_generator.generate_id()}
            for command in call.decode_body(list[Json])
        ]

    def _consume_quota(self, bucket_name: str, conversation: DiscordConversation) -> dict[str, str]:
        """Count one call against the quota `bucket_name` of `conversation`, and return the rate limit headers."""
        kernel, quota_size, quota = (
            self.channel.kernel,
            self.channel.get_limit("chat_quota"),
            self._quotas[bucket_name, conversation],
        )
        if round(quota.refill_at - kernel.now, 3) <= 0:
            quota.remaining, quota.refill_at = quota_size, kernel.now + self.channel.get_limit("chat_period")
        quota.remaining -= 1
        reset_after_seconds = round(quota.refill_at - kernel.now, 3)
        headers = {
            "X-RateLimit-Limit": f"{quota_size:g}",
            "X-RateLimit-Remaining": f"{max(quota.remaining, 0):g}",
            "X-RateLimit-Reset": f"{kernel.unix_ms / 1000 + reset_after_seconds:.3f}",
            "X-RateLimit-Reset-After": f"{reset_after_seconds:.3f}",
            "X-RateLimit-Bucket": bucket_name,
        }
        if quota.remaining < 0:
            raise build_rate_limit_error(reset_after_seconds, headers=headers)
        return headers


def _build_json_response(body: Json, headers: dict[str, str]) -> BufferedResponse:
    response = build_json_response(body)
    response.headers.update(headers)
    return response
