"""Feishu and Lark: the long connection and the OpenAPI."""

from dshsim.channels.feishu.service import Feishu

CHANNEL = Feishu

__all__ = ["Feishu"]
