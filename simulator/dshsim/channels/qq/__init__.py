"""QQ's bot platform, API v2, with its WebSocket gateway."""

from dshsim.channels.qq.service import QQ

CHANNEL = QQ

__all__ = ["QQ"]
