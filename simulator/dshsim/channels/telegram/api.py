"""The HTTP layer of the Bot API: method dispatch, response envelopes and tracing."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from types import CoroutineType

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.telegram.catalog import UNMODELLED_METHODS
from dshsim.channels.telegram.conversation import BOT_ID
from dshsim.channels.telegram.errors import TelegramApiError, TooManyRequestsError, UnreadableRequestError
from dshsim.channels.telegram.messages import TelegramMessageApi
from dshsim.channels.telegram.parameters import MethodParameters, read_parameters
from dshsim.channels.telegram.settings import BotSettingsApi
from dshsim.channels.telegram.updates import UpdateQueue
from dshsim.kernel.buffered_http_server import Request
from dshsim.kernel.http_server import BufferedResponse, build_json_response

SECRET = "dshsim-not-a-real-telegram-secret00"
TOKEN = f"{BOT_ID}:{SECRET}"

MethodHandler = Callable[[MethodParameters], object]

_DELIVERY_METHODS = ("sendmessage", "sendrichmessage", "editmessagetext")
_PATH_PATTERN = re.compile("/bot([^/]*)/(.*)")


class TelegramApi:
    def __init__(self, channel: Channel, update_queue: UpdateQueue, message_api: TelegramMessageApi) -> None:
        self._channel = channel
        settings_api = BotSettingsApi(channel.limits)
        self._routine_methods: dict[str, MethodHandler] = {
            "getupdates": update_queue.get_updates,
            "sendchataction": message_api.send_chat_action,
            "sendmessage": message_api.send_message,
            "sendrichmessage": message_api.send_rich_message,
            "editmessagetext": message_api.edit_text,
            "editmessagereplymarkup": message_api.edit_keyboard,
            "deletemessage": message_api.delete_message,
            "deletemessages": message_api.delete_messages,
        }
        self._handlers_by_method: dict[str, MethodHandler] = self._routine_methods | {
            "sendmessagedraft": message_api.send_draft,
            "sendrichmessagedraft": message_api.send_rich_draft,
            "setmessagereaction": message_api.set_reaction,
            "answercallbackquery": message_api.answer_callback_query,
            "getwebhookinfo": update_queue.get_webhook_info,
            "setwebhook": update_queue.set_webhook,
            "deletewebhook": update_queue.delete_webhook,
            "getme": settings_api.get_me,
            "getmycommands": settings_api.get_commands,
            "setmycommands": settings_api.set_commands,
            "deletemycommands": settings_api.delete_commands,
            "getchatmenubutton": settings_api.get_menu_button,
            "setchatmenubutton": settings_api.set_menu_button,
            "getmyname": partial(settings_api.get_text, "name"),
            "setmyname": partial(settings_api.set_text, "name"),
            "getmydescription": partial(settings_api.get_text, "description"),
            "setmydescription": partial(settings_api.set_text, "description"),
            "getmyshortdescription": partial(settings_api.get_text, "short_description"),
            "setmyshortdescription": partial(settings_api.set_text, "short_description"),
        }

    async def handle_request(self, request: Request) -> BufferedResponse:
        path = request.rel_url.path
        token, method_name = path_match.groups() if (path_match := _PATH_PATTERN.fullmatch(path)) else (None, path)
        trace_data = None
        try:
            method = self._get_method(token, method_name)
            params = await read_parameters(request, self._channel.limits)
            trace_data = params.redact_values(SECRET)
            method_result = (
                self._call_delivery_method(method_name, method, params)
                if method_name.lower() in _DELIVERY_METHODS
                else method(params)
            )
            if isinstance(method_result, CoroutineType):
                method_result = await method_result
        except TelegramApiError as error:
            self._channel.record_rejection(_sanitize_text(method_name), _sanitize_text(str(error)), trace_data)
            return _build_error_response(error)
        except asyncio.CancelledError:
            self._channel.record_trace(f"{method_name} → the bot hung up", trace_data)
            raise
        self._channel.record_trace(
            f"{method_name} → 200", trace_data, is_routine=method_name.lower() in self._routine_methods
        )
        return build_json_response({"ok": True, "result": method_result})

    def _get_method(self, token: str | None, method_name: str) -> MethodHandler:
        if token is None:
            raise TelegramApiError(404, "Not Found")
        if token != TOKEN:
            raise TelegramApiError(401, "Unauthorized" if ":" in token else "Unauthorized: invalid token specified")
        if method := self._handlers_by_method.get(method_name.lower()):
            return method
        if method_name.lower() in UNMODELLED_METHODS:
            self._channel.halt_unmodelled(method_name)
            raise TelegramApiError(501, "Not Implemented: dshsim does not model this method")
        raise TelegramApiError(404, "Not Found: method not found")

    async def _call_delivery_method(self, method_name: str, method: MethodHandler, params: MethodParameters) -> object:
        try:
            async with self._channel.faults.intercept_delivery(method_name.lower()):
                return method(params)
        except InjectedSendError as injected_error:
            raise (
                TooManyRequestsError(injected_error.retry_after)
                if injected_error.retry_after
                else TelegramApiError(502, "Bad Gateway")
            ) from None


def _sanitize_text(text: str) -> str:
    return text.replace(SECRET, "<secret>").encode(errors="replace").decode()


def _build_error_response(error: TelegramApiError) -> BufferedResponse:
    if isinstance(error, UnreadableRequestError):
        return BufferedResponse(error.code, should_close=True)
    envelope = {"ok": False, "error_code": error.code, "description": error.description}
    if not error.retry_after:
        return build_json_response(envelope, error.code)
    response = build_json_response(envelope | {"parameters": {"retry_after": error.retry_after}}, error.code)
    response.headers["Retry-After"] = str(error.retry_after)
    return response
