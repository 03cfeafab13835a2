"""The bridge's plugin entry point."""

from collections.abc import Mapping
from typing import Any

from dshsim.cordis import Context
from dshsim.roles.chat.reference.bridge import BridgeComponents, ChatBridge

inject = ("credentials", "webServer")


async def apply(ctx: Context, config: Mapping[str, Any]) -> None:
    await ChatBridge(ctx, BridgeComponents()).start(config)
