"""The HTTP layer of the control API: access control, routing and error responses."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from aiohttp import web

from dshsim.channels.channel import Channel
from dshsim.channels.wire.decoding import MalformedInputError, parse_json
from dshsim.cordis import Json, await_value
from dshsim.errors import NotApplicable, UsageError, create_unknown_name_error
from dshsim.kernel.http_server import BufferedResponse, build_json_response
from dshsim.serve.chat_controller import ChatController, ClickButtonRequest, ReadMessagesRequest, SendMessageRequest
from dshsim.serve.queued_model import QueuedModel, ScriptRequest

_LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_MAX_BODY_BYTES = 2**20


class ControlApi:
    def __init__(self, get_server_info: Callable[[], Json], channels: Iterable[Channel], model: QueuedModel) -> None:
        self._get_server_info = get_server_info
        self._post_routes: dict[str, tuple[type, Callable[[Any], object]]] = {
            "/agent/script": (ScriptRequest, model.enqueue_script)
        }
        for channel in channels:
            chat_controller = ChatController(channel)
            self._post_routes |= {
                f"/channels/{channel.name}/say": (SendMessageRequest, chat_controller.send_message),
                f"/channels/{channel.name}/click": (ClickButtonRequest, chat_controller.click_button),
                f"/channels/{channel.name}/read": (ReadMessagesRequest, chat_controller.read_messages),
            }

    async def handle_request(self, request: web.BaseRequest) -> BufferedResponse:
        # Reject browsers: a cross-origin request has an Origin header, and DNS rebinding yields a non-loopback Host.
        if "Origin" in request.headers or not _LOOPBACK_HOST_PATTERN.fullmatch(request.headers.get("Host", "")):
            return _build_error_response(
                403, "the control API rejects browser requests: omit the Origin header, and set Host to 127.0.0.1"
            )
        if request.path != "/" and request.path not in self._post_routes:
            return _build_error_response(
                404, str(create_unknown_name_error("path", request.path, ["/", *self._post_routes]))
            )
        if request.method != (allowed_method := "GET" if request.path == "/" else "POST"):
            response = _build_error_response(405, f"{request.path} requires {allowed_method}, got {request.method}")
            response.headers["Allow"] = allowed_method
            return response
        return (
            build_json_response(self._get_server_info())
            if allowed_method == "GET"
            else await self._handle_post(request)
        )

    async def _handle_post(self, request: web.BaseRequest) -> BufferedResponse:
        if request.content_type != "application/json":
            return _build_error_response(415, "send the header Content-Type: application/json")
        request_class, handler = self._post_routes[request.path]
        try:
            body_bytes = await request.clone(client_max_size=_MAX_BODY_BYTES).read()
            return build_json_response(
                await await_value(handler(msgspec.convert(parse_json(body_bytes), request_class)))
            )
        except web.HTTPRequestEntityTooLarge:
            return _build_error_response(413, f"the body is larger than {_MAX_BODY_BYTES} bytes")
        except web.RequestPayloadError:
            return _build_error_response(400, "the body cannot be read")
        except (MalformedInputError, msgspec.ValidationError, UsageError, NotApplicable) as error:
            return _build_error_response(400, str(error))


def _build_error_response(http_status: int, error_message: str) -> BufferedResponse:
    return build_json_response({"error": error_message}, http_status)
