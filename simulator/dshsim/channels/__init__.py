"""Wire-level fakes of chat services, on one shared chat model."""

import importlib

lazy from dshsim.channels.channel import Channel

CHANNELS = ("weixin", "feishu", "dingtalk", "wecom", "qq", "slack", "telegram", "discord", "whatsapp")


def load_channel_class(name: str) -> type[Channel]:
    """Import and return the channel class for `name`. A run imports only the channels that it uses."""
    channel_class: type[Channel] = importlib.import_module(f"{__name__}.{name}").CHANNEL
    return channel_class
