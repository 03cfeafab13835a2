"""DingTalk's error formats: an HTTP status and a `code` under /v1.0, an `errcode` with HTTP 200 on the legacy API."""

import msgspec

from dshsim.channels.faults import InjectedSendError
from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.channels.wire.http import ApiCall, ApiError, HttpApi


class CamelCaseBody(msgspec.Struct, rename="camel"):
    """The base class of request bodies, whose JSON keys are in camel case."""


def build_api_error(status: int, error_code: str, message: str, **extra_fields: object) -> ApiError:
    return ApiError(
        f"{status} {error_code}",
        status,
        {"code": error_code, "message": message, "requestid": "dshsim", **extra_fields},
    )


def build_legacy_api_error(errcode: int, errmsg: str) -> ApiError:
    return ApiError(f"{errcode} {errmsg}", 200, {"errcode": errcode, "errmsg": errmsg})


def build_call_rate_error() -> ApiError:
    return build_api_error(403, "Forbidden.AccessDenied.QpsLimitForAppkeyAndApi", "the app calls this API too often")


def build_message_rate_error(messages_per_minute: float) -> ApiError:
    return build_legacy_api_error(130101, f"send too fast, exceed {messages_per_minute:g} times per minute")


class DingTalkApi(HttpApi):
    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        return build_api_error(400, "InvalidParameter", str(error))

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        if injected_error.retry_after is None:
            return build_api_error(503, "ServiceUnavailable", "the service is unavailable for the moment")
        return build_call_rate_error()


class DingTalkLegacyApi(HttpApi):
    def build_malformed_response(self, call: ApiCall, error: MalformedInputError) -> ApiError:
        return build_legacy_api_error(40035, "缺少参数 json")

    def build_fault_response(self, call: ApiCall, injected_error: InjectedSendError) -> ApiError:
        if injected_error.retry_after is None:
            return build_legacy_api_error(-1, "系统繁忙")
        return build_message_rate_error(self.channel.get_limit("webhook_rate"))
