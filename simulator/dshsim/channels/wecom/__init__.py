"""WeCom's intelligent robot, over its long connection."""

from dshsim.channels.wecom.service import Wecom

CHANNEL = Wecom

__all__ = ["Wecom"]
