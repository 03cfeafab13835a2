"""Issuing and validation of the DingTalk app's access token."""

from dshsim.channels.channel import Channel
from dshsim.channels.dingtalk.directory import CLIENT_ID, CLIENT_SECRET
from dshsim.channels.dingtalk.errors import CamelCaseBody, build_api_error, build_legacy_api_error
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall


def generate_secret(channel: Channel) -> str:
    """Return a random hex string, and register it in `channel.secrets`."""
    secret = channel.kernel.get_rng(channel.name).randbytes(16).hex()
    channel.secrets.add(secret)
    return secret


class _Credentials(CamelCaseBody):
    app_key: str
    app_secret: str


class DingTalkTokenStore:
    """The store of the app's token. Requesting a token while one is valid returns it and extends its lifetime."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._token = ""
        self._expires_at = 0.0

    def issue_token(self, call: ApiCall) -> Json:
        credentials = call.decode_body(_Credentials)
        if (credentials.app_key, credentials.app_secret) != (CLIENT_ID, CLIENT_SECRET):
            raise build_api_error(400, "invalidClientIdOrSecret", "无效的clientId或者clientSecret")
        return {"accessToken": self._renew_token(), "expireIn": self._channel.get_limit("token_lifetime")}

    def issue_legacy_token(self, call: ApiCall) -> Json:
        query = call.request.query
        if (query.get("appkey"), query.get("appsecret")) != (CLIENT_ID, CLIENT_SECRET):
            raise build_legacy_api_error(40089, "不合法的corpid或corpsecret")
        lifetime_seconds = self._channel.get_limit("token_lifetime")
        return {"errcode": 0, "errmsg": "ok", "access_token": self._renew_token(), "expires_in": lifetime_seconds}

    def authenticate_call(self, call: ApiCall) -> None:
        if call.request.headers.get("x-acs-dingtalk-access-token") != self._token or self._has_expired:
            raise build_api_error(400, "InvalidAuthentication", "不合法的access_token")

    def expire_token(self) -> None:
        self._expires_at = 0.0

    @property
    def _has_expired(self) -> bool:
        return self._channel.kernel.now >= self._expires_at

    def _renew_token(self) -> str:
        if self._has_expired:
            self._token = generate_secret(self._channel)
        self._expires_at = self._channel.kernel.now + self._channel.get_limit("token_lifetime")
        return self._token
