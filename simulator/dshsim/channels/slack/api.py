"""Routing, authentication and per-method rate limiting of the Slack Web API."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.slack.arguments import MethodArguments, parse_arguments
from dshsim.channels.slack.directory import SlackDirectory
from dshsim.channels.slack.errors import build_api_error, build_rate_limit_error
from dshsim.channels.slack.messages import SlackMessageApi
from dshsim.channels.slack.socket_mode import SocketModeServer
from dshsim.channels.slack.streams import SlackStreamApi
from dshsim.channels.slack.workspace import API_HOST, APP_TOKEN, BOT_TOKEN, FILE_HOST, SOCKET_HOST, WEBHOOK_HOST
from dshsim.channels.wire.decoding import Json, MalformedInputError, UnmodelledFeatureError
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi, Route, await_if_needed
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay


class _ApiMethod(NamedTuple):
    handler: Callable[[MethodArguments], Json | Awaitable[Json]]
    tier: str | None
    """The name of the rate tier's limit, or None if the method's rate limit is separate or too high to be reached."""
    token: str = BOT_TOKEN
    is_routine: bool = True


class SlackApi(HttpApi):
    """The HTTP endpoints of all Slack hosts."""

    def __init__(self, channel: Channel, directory: SlackDirectory, socket_server: SocketModeServer) -> None:
        super().__init__(channel)
        self._rate_limiters: dict[str, TokenBucket] = {}
        message_api = SlackMessageApi(channel, directory, socket_server)
        stream_api = SlackStreamApi(channel, directory, message_api)
        methods_by_name = {
            "apps.connections.open": _ApiMethod(
                lambda _: {"url": socket_server.issue_url()}, "tier_3", APP_TOKEN, False
            ),
            "auth.test": _ApiMethod(directory.get_bot_identity, None),
            "users.info": _ApiMethod(directory.get_user_info, "tier_4"),
            "conversations.info": _ApiMethod(directory.get_conversation_info, "tier_3"),
            "conversations.open": _ApiMethod(directory.open_chat, "tier_3"),
            "chat.postMessage": _ApiMethod(message_api.post_message, None),
            "chat.update": _ApiMethod(message_api.update_message, "tier_3"),
            "chat.delete": _ApiMethod(message_api.delete_message, "tier_3"),
            "chat.startStream": _ApiMethod(stream_api.start_stream, "tier_2"),
            "chat.appendStream": _ApiMethod(stream_api.append_stream, "tier_4"),
            "chat.stopStream": _ApiMethod(stream_api.stop_stream, "tier_2"),
            "reactions.add": _ApiMethod(partial(message_api.set_reaction, should_add=True), "tier_3", is_routine=False),
            "reactions.remove": _ApiMethod(
                partial(message_api.set_reaction, should_add=False), "tier_2", is_routine=False
            ),
            "assistant.threads.setStatus": _ApiMethod(message_api.set_status, None, is_routine=False),
        }
        routes = [
            Route(
                http_method, f"/api/{method_name}", partial(self._call_method, method_name, method), method.is_routine
            )
            for method_name, method in methods_by_name.items()
            for http_method in ("POST", "GET")
        ]
        self.serve_routes(API_HOST, *routes)
        self.serve_routes(SOCKET_HOST, Route("GET", "/link", socket_server.handle_connection))
        # Events contain URLs on these hosts. They have no routes, so a request is reported as not modelled.
        self.serve_routes(FILE_HOST)
        self.serve_routes(WEBHOOK_HOST)

    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        if call.request.rel_url.path.startswith("/link"):
            return ApiError(str(error), 400, {"ok": False, "error": "bad_request"})
        return build_api_error("invalid_arguments", str(error))

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        return (
            build_rate_limit_error(injected_error.retry_after)
            if injected_error.retry_after
            else build_api_error("service_unavailable")
        )

    async def _call_method(self, method_name: str, method: _ApiMethod, call: ApiCall) -> Json:
        try:
            arguments = parse_arguments(call)
            _authenticate_call(call, arguments, method)
            if method.tier:
                self._enforce_rate_limit(method_name, self.channel.get_limit(method.tier))
            return {"ok": True, **await await_if_needed(method.handler(arguments))}
        except UnmodelledFeatureError as error:
            self.channel.halt_unmodelled(str(error))
            raise build_api_error("fatal_error") from None

    def _enforce_rate_limit(self, method_name: str, calls_per_minute: float) -> None:
        rate_limiter = self._rate_limiters.setdefault(
            method_name, TokenBucket(calls_per_minute * self.channel.get_limit("tier_burst"), calls_per_minute / 60)
        )
        if retry_after := acquire_or_get_delay(self.channel.kernel.now, rate_limiter):
            raise build_rate_limit_error(retry_after)


def _authenticate_call(call: ApiCall, arguments: MethodArguments, method: _ApiMethod) -> None:
    auth_scheme, _, bearer_token = call.request.headers.get("Authorization", "").partition(" ")
    token = bearer_token.strip() if auth_scheme.lower() == "bearer" else arguments.token
    if not token:
        raise build_api_error("not_authed")
    if token != method.token:
        raise build_api_error("not_allowed_token_type" if token in (BOT_TOKEN, APP_TOKEN) else "invalid_auth")
