"""A DingTalk robot in Stream mode, with session webhooks and cards."""

from dshsim.channels.dingtalk.service import DingTalk

CHANNEL = DingTalk

__all__ = ["DingTalk"]
