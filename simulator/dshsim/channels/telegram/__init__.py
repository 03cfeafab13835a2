"""The Telegram Bot API, with long polling."""

from dshsim.channels.telegram.service import Telegram

CHANNEL = Telegram

__all__ = ["Telegram"]
