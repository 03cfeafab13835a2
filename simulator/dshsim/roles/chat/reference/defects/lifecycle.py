"""Defects in reconnection, deduplication, error handling and shutdown."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dshsim.roles.chat.reference.bots.bot import IncomingMessage
from dshsim.roles.chat.reference.bridge import ChatBridge

LIFECYCLE_DEFECTS: dict[str, type[ChatBridge]] = {}


class _LifecycleDefect(ChatBridge):
    def __init_subclass__(cls, name: str) -> None:
        LIFECYCLE_DEFECTS[name] = cls


class _NoDeduplication(_LifecycleDefect, name="no-deduplication"):
    """A message that is delivered twice starts two turns."""

    def is_first_delivery(self, incoming_message: IncomingMessage) -> bool:
        return True


class _LosesStateOnRestart(_LifecycleDefect, name="dedups-in-memory"):
    """The IDs of received messages and each chat's session ID are lost on restart."""

    async def start(self, config: Mapping[str, Any]) -> None:
        Path(config["state_file"]).unlink(missing_ok=True)
        await super().start(config)


class _NeverReconnects(_LifecycleDefect, name="never-reconnects"):
    """The bot never reconnects, so it receives no messages after its connection is lost."""

    async def run_reconnect_loop(self) -> None:
        await self.receive_messages()


class _CrashesOnConnectionError(_LifecycleDefect, name="crashes-on-reset"):
    """A connection error is raised as an uncaught exception."""

    def log_error(self, error: Exception) -> None:
        def raise_error() -> None:
            raise error

        asyncio.get_running_loop().call_soon(raise_error)


class _LogsCredentials(_LifecycleDefect, name="logs-credentials"):
    """An error is logged with the request's credentials."""

    def log_error(self, error: Exception) -> None:
        self.ctx.log("error", f"{error!r} as {self.bot.account}")


class _LeaksConnection(_LifecycleDefect, name="keeps-listening"):
    """Unloading leaves the bot connected, so two bots receive messages after a reload."""

    async def stop(self) -> None:
        pass
