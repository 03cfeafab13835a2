"""Discord's Gateway and REST API, version 10."""

from dshsim.channels.discord.service import Discord

CHANNEL = Discord

__all__ = ["Discord"]
