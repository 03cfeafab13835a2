"""Issuing and validation of QQ's access tokens."""

import math

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.qq.errors import build_api_error
from dshsim.channels.qq.identity import APP_ID, SECRET, generate_id
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.tokens import OverlappingTokenStore

_AUTHORIZATION_SCHEME = "QQBot "


class _Credentials(msgspec.Struct, rename="camel"):
    app_id: str | int
    client_secret: str


class QQTokenStore(OverlappingTokenStore):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, lambda: generate_id(channel.kernel))

    def issue_token(self, call: ApiCall) -> Json:
        credentials = call.decode_body(_Credentials)
        if (str(credentials.app_id), credentials.client_secret) != (APP_ID, SECRET):
            raise build_api_error(100016)
        token = self.get_current_token()
        return {"access_token": token, "expires_in": str(math.floor(self.get_remaining_seconds(token)))}

    def is_authorized(self, authorization: str) -> bool:
        return (
            authorization.startswith(_AUTHORIZATION_SCHEME)
            and self.get_remaining_seconds(authorization.removeprefix(_AUTHORIZATION_SCHEME)) > 0
        )

    def authenticate_call(self, call: ApiCall) -> None:
        authorization = call.request.headers.get("Authorization", "")
        if not authorization.startswith(_AUTHORIZATION_SCHEME):
            raise build_api_error(11241)
        if not self.is_authorized(authorization):
            raise build_api_error(11244, status=500 if "expired-token-500" in self._channel.active_variants else None)
