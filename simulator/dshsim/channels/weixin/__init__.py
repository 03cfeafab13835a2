"""WeChat's iLink bot API, with long polling."""

from dshsim.channels.weixin.service import Weixin

CHANNEL = Weixin

__all__ = ["Weixin"]
