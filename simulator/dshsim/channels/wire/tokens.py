"""Access tokens with overlapping lifetimes, configured by the limits `token_lifetime` and `token_overlap`."""

from collections.abc import Callable

from dshsim.channels.channel import Channel


class OverlappingTokenStore:
    def __init__(self, channel: Channel, generate_token: Callable[[], str]) -> None:
        self._channel = channel
        self._generate_token = generate_token
        self._expiry_by_token: dict[str, float] = {}
        self._latest_token = ""

    def get_current_token(self) -> str:
        """Return the latest token, first issuing a new one if it expires in under `token_overlap` seconds."""
        channel = self._channel
        if self.get_remaining_seconds(self._latest_token) < channel.get_limit("token_overlap"):
            self._latest_token = self._generate_token()
            self._expiry_by_token[self._latest_token] = channel.kernel.now + channel.get_limit("token_lifetime")
            channel.secrets.add(self._latest_token)
        return self._latest_token

    def get_remaining_seconds(self, token: str) -> float:
        return round(self._expiry_by_token.get(token, 0) - self._channel.kernel.now, 3)

    def expire_all_tokens(self) -> None:
        self._expiry_by_token.clear()
