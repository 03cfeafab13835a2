"""Issuing and validation of Feishu's tenant access tokens."""

from urllib.parse import parse_qsl

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.feishu.directory import APP_ID, APP_SECRET, generate_id
from dshsim.channels.feishu.errors import ErrorCode
from dshsim.channels.wire.decoding import Json, convert_value
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.tokens import OverlappingTokenStore


class _Credentials(msgspec.Struct):
    app_id: str = ""
    app_secret: str = ""


class FeishuTokenStore(OverlappingTokenStore):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, lambda: generate_id(channel, "t-"))
        # Issue the first token eagerly: the Node SDK caches its token per process, and a process may span test cases.
        self.get_current_token()

    def issue_tenant_token(self, call: ApiCall) -> Json:
        credentials = _parse_credentials(call)
        if credentials.app_id != APP_ID:
            raise ErrorCode.INVALID_APP_ID.to_api_error(status=200)
        if credentials.app_secret != APP_SECRET:
            raise ErrorCode.INVALID_SECRET.to_api_error(status=200)
        token = self.get_current_token()
        return {
            "code": 0,
            "msg": "ok",
            "tenant_access_token": token,
            "expire": round(self.get_remaining_seconds(token)),
        }

    def issue_app_token(self, call: ApiCall) -> Json:
        """Return the tenant token as both the app token and the tenant token, as Feishu does for a custom app."""
        response_body = self.issue_tenant_token(call)
        return response_body | {"app_access_token": response_body["tenant_access_token"]}

    def authenticate_call(self, call: ApiCall) -> None:
        token = call.request.headers.get("Authorization", "").removeprefix("Bearer").strip()
        if not token:
            raise ErrorCode.MISSING_TOKEN.to_api_error()
        if self.get_remaining_seconds(token) <= 0:
            raise ErrorCode.INVALID_TOKEN.to_api_error()


def _parse_credentials(call: ApiCall) -> _Credentials:
    if call.body.startswith(b"app_"):
        return convert_value(dict(parse_qsl(call.body.decode(errors="replace"))), _Credentials)
    return call.decode_body(_Credentials)
