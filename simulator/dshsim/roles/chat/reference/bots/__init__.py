"""The bridge's API clients, one module per chat service."""

import importlib

from dshsim.roles.chat.reference.bots.bot import Bot


def load_bot_class(channel_name: str) -> type[Bot]:
    """Import the module named `channel_name` and return its `BOT` class."""
    bot_class: type[Bot] = importlib.import_module(f"{__name__}.{channel_name}").BOT
    return bot_class
